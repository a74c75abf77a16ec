"""The workbench's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from repbook import figures
from repbook.analysis.jackknife import subsets
from repbook.analysis.similarity import minibatch_cka
from repbook.messages.markup import plain
from repbook.workbench.choices import Choice
from repbook.workbench.features import Model
from repbook.workbench.neighbours import sample_rows
from repbook.workbench.selection import Selection

CKA_ITEMS = 2000
MOST_MODELS = 6


def by_layer(selection: Selection) -> go.Figure:
    """Each model and pooling at each layer in screening, and the leaders as stars. Of many models, the best few."""
    palette, folds = figures.colours(selection.models[:MOST_MODELS]), selection.folds
    lines: dict[str, list[Choice]] = {}
    for choice in (choice for choice in selection.screened if choice.model in palette):
        lines.setdefault(str(choice).replace(f", layer {choice.title}", ""), []).append(choice)
    references = {name: folds.score(merit).value for name, merit in selection.baselines.items()}
    if not any(choice.layer for choice in selection.screened):  # Arrays of one layer each, or a layer that was fixed.
        rows = {str(choice): selection.score(trial) for choice, trial in selection.screened.items()}
        return figures.intervals(rows, x_title=folds.measure, references=references, spec=folds.spec)
    figure = figures.curves(
        {name: [selection.score(selection.screened[choice]) for choice in own] for name, own in lines.items()},
        {name: [choice.layer for choice in own] for name, own in lines.items()},
        x_title="layer",
        y_title=folds.measure,
        colours={name: palette[own[0].model] for name, own in lines.items()},
        dashes={name: "dash" for name, own in lines.items() if own[0].pooling in ("first", "last", "class_token")},
        references=references,
        spec=folds.spec,
    )
    picks = [pick for pick in selection.tuned.values() if pick.choice.model in palette]
    stars = {"symbol": "star", "size": 11, "color": [palette[pick.choice.model] for pick in picks]}
    x, y = [pick.choice.layer for pick in picks], [pick.trial.scores[-1] for pick in picks]
    figure.add_scatter(x=x, y=y, name="tuned probe", mode="markers", marker=stars, yhoverformat=folds.spec)
    if names := {choice.layer: plain(choice.name) for choice in selection.screened if choice.name}:
        return figure.update_xaxes(tickvals=list(names), ticktext=list(names.values()))
    return figure.update_xaxes(tickformat="d", dtick=1 + max(choice.layer for choice in selection.screened) // 16)


def similarity(models: Sequence[Model], seed: int = 0) -> go.Figure:
    """CKA between every layer of the first model and every layer of the last. Both are pooled alike, by the mean."""
    first, last = models[0], models[-1]
    rows = sample_rows(len(first.partly_read), CKA_ITEMS, seed)
    down, across = ([own for own in m.choices if own.pooling == m.usual.pooling] for m in (first, last))
    one, other = [first.read(own)[rows] for own in down], [last.read(own)[rows] for own in across]
    values = minibatch_cka(one + other, subsets(len(rows), seed, smallest=100))[: len(one), len(one) :, 0]
    titles: Any = {"x_title": f"layer of {last.usual.model}", "y_title": f"layer of {first.usual.model}"}
    titles |= {"rows": [own.title for own in down], "columns": [own.title for own in across]} if down[0].name else {}
    return figures.heatmap(np.clip(values, 0, 1), value_title="CKA", limits=(0, 1), **titles)
