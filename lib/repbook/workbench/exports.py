"""What a reader takes away: the report, the tables, the classifier, and the chosen vectors in three forms."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from repbook.messages.progress import notify
from repbook.messages.wording import counted
from repbook.store.guard import exporting
from repbook.store.spreadsheets import as_cell, as_csv
from repbook.workbench.pages import render

_PROJECTOR = 'embeddings { tensor_name: "workbench" tensor_path: "vectors.tsv" metadata_path: "metadata.tsv" }\n'


def export(folder: Path, found: Any) -> list[Path]:
    """Write the files of `Settings.exports` for some `Findings`. A user's file is never replaced."""
    names, rows = found.settings.exports, found.items.rows
    vectors = found.vectors if len(rows) == len(found.vectors) else found.vectors[rows]
    x, y = found.items.by_row(found.maps.layers[found.used].points).T
    table = found.tables["items"].assign(x=x, y=y)
    with exporting(folder, names) as stage:
        items, scores, array, atlas, probe, report, config, tensors, metadata = (stage / name for name in names)
        config.parent.mkdir()
        for path, frame in ((items, table), (scores, found.tables["scores"])):
            path.write_bytes(as_csv([list(frame), *frame.itertuples(index=False)]))
        np.save(array, found.vectors)
        if found.selection:
            found.classifier.save(probe)
        report.write_bytes(render("report.html", found=found, items=found.items).encode(errors="replace"))
        listed = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        typed = table.iloc[rows].apply(lambda own: own.astype("string") if own.dtype == object else own)
        columns = pyarrow.Table.from_pandas(typed.rename(columns=str), preserve_index=False).replace_schema_metadata()
        pyarrow.parquet.write_table(columns.append_column("vector", listed), atlas, row_group_size=5000)
        config.write_text(_PROJECTOR)
        np.savetxt(tensors, vectors, fmt="%.6g", delimiter="\t")
        # The projector splits at every tab and line break, and knows no quotes.
        described = table.iloc[rows][["row", "label", "predicted", "item"]]
        lines = [[re.sub(r"\s+", " ", as_cell(cell)) for cell in row] for row in described.itertuples(index=False)]
        metadata.write_bytes("".join("\t".join(line) + "\n" for line in [list(described), *lines]).encode())
    suspects = counted(len(found.tables.get("suspects", ())), "suspect label")
    notify(f"The report lists {suspects}: {folder / report.name}")
    if found.selection:
        notify(f"The classifier reads {found.selection.leader}: {folder / probe.name}")
    return [folder / name for name in names if found.selection or name != probe.name]
