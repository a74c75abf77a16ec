"""The chapter's maps and measures as CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from repbook.evidence import Estimate
from repbook.layer_embeddings.settings import Settings
from repbook.layer_embeddings.study import Study
from repbook.messages.progress import notify
from repbook.settings import environment
from repbook.store.guard import export_files
from repbook.store.spreadsheets import as_csv

Curves = Mapping[tuple[str, str, str, str], Sequence[Estimate]]
"""A value for each layer, by model, weights ("trained" or "random"), pooling and measure."""


def export(settings: Settings, study: Study, maps: Iterable[tuple[str, str, int, np.ndarray]], curves: Curves) -> None:
    """Write the maps, each (model, method, layer, points), and the curves as CSV. A user's file is never replaced."""
    folder = environment.out_dir()
    if environment.publishing() or not (folder or settings.texts):
        return
    places = [
        (model, method, layer, row, x, y, study.labels[row] if study.labels else "", study.written[row])
        for model, method, layer, points in maps
        for row, (x, y) in zip(study.sample(settings.map_points), points, strict=True)
    ]
    measures = [
        (model, weights, pooling, layer, measure, at.value, at.low, at.high)
        for (model, weights, pooling, measure), curve in curves.items()
        for layer, at in enumerate(curve)
    ]
    contents = (
        as_csv([("model", "map", "layer", "row", "x", "y", "label", "text"), *places]),
        as_csv([("model", "weights", "pooling", "layer", "measure", "value", "low", "high"), *measures]),
    )
    for path in export_files((folder or Path("out")) / "results", dict(zip(settings.exports, contents, strict=True))):
        notify(f"Wrote {path}")
