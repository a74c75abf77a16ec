"""Curves with bands, estimates with their intervals, and heat maps.

A `spec` is a number format that Python and plotly both read, such as ".1%" or ".2f".
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from repbook.evidence.estimate import Estimate, exact
from repbook.evidence.intervals import over_seeds
from repbook.figures import style
from repbook.figures.arrays import as_array
from repbook.messages.errors import UserError
from repbook.messages.markup import plain

SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "cross", "star")
MOST_MARKERS = 16
MOST_PRINTED_COLUMNS = 10


def curves(
    series: Mapping[str, Any],
    x: Any = None,
    *,
    x_title: str,
    y_title: str,
    colours: Mapping[str, str] | None = None,
    dashes: Mapping[str, str] | None = None,
    references: Mapping[str, float] | None = None,
    log_x: bool = False,
    log_y: bool = False,
    spec: str = "",
) -> go.Figure:
    """One line for each name, with a band for its 95% interval.

    A series is numbers [step], numbers [seed, step] (drawn as the mean with its t interval), or `Estimate`s [step].
    `x` is shared, or given by name; it counts from 1 by default. `references` are labelled horizontal lines.
    """
    figure, palette = go.Figure(), {**style.colours(series), **(colours or {})}
    for position, (name, values) in enumerate(series.items()):
        estimates = _steps(name, values, share=spec.endswith("%"))
        own = x[name] if isinstance(x, Mapping) else x
        steps = list(range(1, len(estimates) + 1)) if own is None else as_array(own).tolist()
        if len(steps) != len(estimates):
            raise UserError(f"'{name}' has {len(estimates)} values for {len(steps)} steps. Give one for each step.")
        steps = [plain(step) if isinstance(step, str) else step for step in steps]
        if any(estimate.low is not None for estimate in estimates):
            figure.add_trace(_band(steps, estimates, palette[name], log_y).update(legendgroup=plain(name)))
        figure.add_scatter(
            x=steps,
            y=[estimate.value for estimate in estimates],
            name=plain(name),
            legendgroup=plain(name),
            mode="lines+markers" if len(steps) <= MOST_MARKERS else "lines",
            line={"color": palette[name], "width": 2, "dash": (dashes or {}).get(name)},
            marker={"symbol": SYMBOLS[position % len(SYMBOLS)], "size": 7},
            text=[format(estimate, spec) for estimate in estimates],
            hovertemplate=f"{plain(name)}<br>{plain(x_title)}: %{{x}}<br>%{{text}}<extra></extra>",
        )
    _add_references(figure, references or {}, "y")
    return figure.update_layout(
        xaxis={**_axis(x_title, log_x), "showgrid": False},
        yaxis=_axis(y_title, log_y, spec),
        showlegend=len(series) > 1 or bool(references),
    )


def intervals(
    estimates: Mapping[str, Any],
    *,
    x_title: str,
    colours: Mapping[str, str] | None = None,
    references: Mapping[str, float] | None = None,
    log_x: bool = False,
    spec: str = "",
) -> go.Figure:
    """A row for each `Estimate`: a dot on its 95% interval.

    `{row: estimate}` colours by row. `{group: {row: estimate}}` sets the groups side by side in each row and colours by
    group. A plain number has no interval. `references` are labelled vertical lines, such as chance.
    """
    grouped = any(isinstance(entry, Mapping) for entry in estimates.values())
    groups = estimates if grouped else {row: {row: estimate} for row, estimate in estimates.items()}
    rows = list(dict.fromkeys(row for group in groups.values() for row in group))
    palette = {**(style.colours(groups) if grouped else dict.fromkeys(groups, style.PALETTE[0])), **(colours or {})}
    figure, abreast = go.Figure(), len(groups) if grouped else 1
    for position, (name, group) in enumerate(groups.items()):
        own = [_estimate(estimate) for estimate in group.values()]
        shift = (position % abreast - (abreast - 1) / 2) * 0.66 / abreast
        bounds = [estimate.bounds or (estimate.value, estimate.value) for estimate in own]
        figure.add_scatter(
            x=[estimate.value for estimate in own],
            y=[rows.index(row) + shift for row in group],
            error_x={
                "array": [high - estimate.value for estimate, (_, high) in zip(own, bounds, strict=True)],
                "arrayminus": [estimate.value - low for estimate, (low, _) in zip(own, bounds, strict=True)],
                "color": palette[name],
                "thickness": 2,
                "width": 0,
            },
            name=plain(name),
            showlegend=grouped,
            mode="markers",
            marker={"color": palette[name], "size": 9, "symbol": SYMBOLS[position % abreast % len(SYMBOLS)]},
            text=[f"{plain(row)}<br>{estimate:{spec}}" for row, estimate in zip(group, own, strict=True)],
            hovertemplate=(f"{plain(name)}<br>" if grouped else "") + "%{text}<extra></extra>",
        )
    _add_references(figure, references or {}, "x")
    labels = [plain(row, width=20) for row in rows]
    pitch = max(30, 13 * abreast + 14, *(17 * label.count("<br>") + 24 for label in labels))
    return figure.update_layout(
        xaxis=_axis(x_title, log_x, spec),
        yaxis={**_ticks(labels), "range": [len(rows) - 0.5, -0.5], "fixedrange": True, "showgrid": not grouped},
        showlegend=grouped or bool(references),
        height=pitch * len(rows) + (140 if grouped or references else 100),
    )


def heatmap(
    values: Any,
    *,
    x_title: str,
    y_title: str,
    value_title: str,
    rows: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    limits: tuple[float, float] | None = None,
    diverging: bool = False,
    square: bool = False,
    spec: str = ".2f",
) -> go.Figure:
    """A matrix [row, column] with its first row on top. A small one has its values printed in the cells.

    `diverging` centres the colours on zero. Give `limits` to put several maps on one scale.
    """
    matrix = as_array(values).astype(float)
    if matrix.ndim != 2 or not matrix.size:
        raise UserError(f"A heat map takes a matrix [row, column]; got the shape {matrix.shape}.")
    height, width = matrix.shape
    for labels, size, what in ((rows, height, "rows"), (columns, width, "columns")):
        if labels is not None and len(labels) != size:
            raise UserError(f"The matrix has {size} {what} and {len(labels)} labels for them. Give one for each.")
    printed = width <= MOST_PRINTED_COLUMNS and height <= 2 * MOST_PRINTED_COLUMNS
    trace = go.Heatmap(
        z=matrix,
        colorscale=style.DIVERGING if diverging else style.SEQUENTIAL,
        zmid=0 if diverging else None,
        zmin=limits[0] if limits else None,
        zmax=limits[1] if limits else None,
        xgap=2 if printed else 0,
        ygap=2 if printed else 0,
        texttemplate=f"%{{z:{spec}}}" if printed else None,
        hoverongaps=False,
        hovertemplate=f"{plain(y_title)}: %{{y}}<br>{plain(x_title)}: %{{x}}<br>"
        f"{plain(value_title)}: %{{z:{spec}}}<extra></extra>",
        colorbar={
            "title": {"text": plain(value_title), "side": "right"},
            "thickness": 12,
            "outlinewidth": 0,
            "tickformat": _tick_format(spec),
        },
    )
    bare = {"showgrid": False, "showline": False, "constrain": "domain"}
    return go.Figure(trace).update_layout(
        xaxis={**_axis(x_title), **bare, **_cells(columns, width), "constraintoward": "right"},
        yaxis={**_axis(y_title), **bare, **_cells(rows, height), "autorange": "reversed"}
        | ({"scaleanchor": "x"} if square else {}),
        height=420 if square else int(np.clip(44 * height + 120, 220, 520)),
    )


def _estimate(value: Any) -> Estimate:
    return value if isinstance(value, Estimate) else exact(np.nan if value is None else value)


def _steps(name: str, values: Any, share: bool) -> list[Estimate]:
    try:
        array = as_array(values)
    except ValueError:
        raise UserError(f"The seeds of '{name}' have different lengths. Give each the same steps.") from None
    if array.ndim not in (1, 2):
        raise UserError(f"'{name}' has the shape {array.shape}. Give values [step] or [seed, step].")
    if array.ndim == 1:
        return [_estimate(value) for value in array]
    bounded = share and array.min() >= 0 and array.max() <= 1
    return [over_seeds(step, limits=(0, 1)) if bounded else over_seeds(step) for step in array.T]


def _band(steps: list[Any], estimates: list[Estimate], colour: str, log: bool) -> go.Scatter:
    known = [(step, estimate) for step, estimate in zip(steps, estimates, strict=True) if np.isfinite(estimate.value)]
    along = [step for step, _ in known]
    low, high = np.array([estimate.bounds or (estimate.value, estimate.value) for _, estimate in known]).T
    if log:
        # A t interval can reach below zero, which a logarithmic axis cannot draw.
        low = np.where(low > 0, low, min(estimate.value for _, estimate in known) / 2)
    return go.Scatter(
        x=along + along[::-1],
        y=[*high, *low[::-1]],
        mode="lines",
        # The band of a single point has no area to fill, so it is drawn as a bar.
        line={"width": 0} if len(known) > 1 else {"width": 10, "color": style.translucent(colour)},
        fill="toself",
        fillcolor=style.translucent(colour),
        hoverinfo="skip",
        showlegend=False,
    )


def _add_references(figure: go.Figure, references: Mapping[str, float], axis: str) -> None:
    """Lines across the plot. They are named in the legend, where their labels cannot cover data or each other."""
    other = "y" if axis == "x" else "x"
    for position, (name, value) in enumerate(references.items()):
        ends = {f"{axis}0": float(value), f"{axis}1": float(value), f"{other}0": 0, f"{other}1": 1}
        figure.add_shape(
            type="line",
            **ends,
            **{f"{axis}ref": axis, f"{other}ref": f"{other} domain"},
            line={"color": style.NEUTRAL, "width": 1.5, "dash": ("dash", "dot", "dashdot", "solid")[position % 4]},
            opacity=1,
            layer="below",
            name=plain(name),
            showlegend=True,
        )


def _axis(title: str, log: bool = False, spec: str = "") -> dict[str, Any]:
    axis = {"title": {"text": plain(title, width=42)}, "tickformat": _tick_format(spec)}
    # Without a format, a logarithmic axis would label 200 and 500 as a small 2 and 5.
    return {**axis, "type": "log", "tickformat": axis["tickformat"] or "~g"} if log else axis


def _tick_format(spec: str) -> str | None:
    """Percentages without trailing zeros, however far the reader zooms in. Plotly's own ticks suit other numbers."""
    return ".2~%" if spec.endswith("%") else None


def _ticks(labels: Sequence[str]) -> dict[str, Any]:
    """Labels at 0, 1, 2 and so on. On an axis of categories, equal labels would be merged."""
    return {"tickvals": list(range(len(labels))), "ticktext": list(labels)}


def _cells(labels: Sequence[Any] | None, size: int) -> dict[str, Any]:
    if labels is None:
        return {"dtick": 1} if size <= MOST_PRINTED_COLUMNS else {}
    return _ticks([plain(label, width=18) for label in labels])
