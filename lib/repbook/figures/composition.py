"""Several figures in one: side by side, or one at a time behind a control."""

from collections.abc import Mapping
from typing import Any, Literal

import plotly.graph_objects as go
from plotly.io.json import to_json_plotly
from plotly.subplots import make_subplots

from repbook.figures.outputs import HEIGHT
from repbook.messages.errors import UserError
from repbook.messages.markup import MENU_HEIGHT, SLIDER_HEIGHT, plain


def selector(
    figures: Mapping[Any, go.Figure], label: str = "", *, control: Literal["menu", "slider"] = "menu", start: Any = None
) -> go.Figure:
    """Show one of `figures` at a time, `start` first. Everything is stored in the page, so no kernel is needed.

    Axes, shapes and annotations change with the choice.
    """
    names = list(figures)
    if not names or (start is not None and start not in names):
        raise UserError(f"A selector needs figures, and `start` must name one of them; it has {names}.")
    if control not in ("menu", "slider"):
        raise UserError(f"There is no control '{control}'. Use menu or slider.")
    active = 0 if start is None else names.index(start)
    owners = [position for position, figure in enumerate(figures.values()) for _ in figure.data]
    traces = [trace for figure in figures.values() for trace in figure.data]
    shown = [True if trace.visible is None else trace.visible for trace in traces]
    layouts = [figure.layout.to_plotly_json() for figure in figures.values()]
    keys = {key for layout in layouts for key in layout} - {"template", "height", "margin"}
    varying = sorted(key for key in keys if any(layout.get(key) != layouts[0].get(key) for layout in layouts))
    choices: list[dict[str, Any]] = [
        {
            "label": plain(name) if control == "slider" or not label else f"{plain(label)}: {plain(name)}",
            "method": "update",
            "args": [
                {"visible": [owner == position and state for owner, state in zip(owners, shown, strict=True)]},
                {key: layouts[position].get(key) for key in varying},
            ],
        }
        for position, name in enumerate(names)
    ]
    combined = go.Figure(traces, layouts[active])
    for trace, visible in zip(combined.data, choices[active]["args"][0]["visible"], strict=True):
        trace.visible = visible
    combined.layout.height = height = max(layout.get("height", HEIGHT) for layout in layouts)
    if control == "slider":
        return _with_slider(combined, choices, active, label)
    above = 52 if combined.layout.xaxis.side == "top" else 30 if combined.layout.annotations else 8
    corner = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "pad": {"b": above}}
    menu = {"buttons": choices, "active": active, **corner}
    return combined.update_layout(updatemenus=[menu], height=height + MENU_HEIGHT)


def slider(views: Mapping[Any, Mapping[Any, go.Figure]], label: str, *, start: Any = None) -> go.Figure:
    """A figure that the reader operates: a menu chooses an example, and a slider moves that example through its steps.

    `views[example][step]` is a figure. All examples have the same steps, and an example's figures have the same traces
    and layout, so that the marks move within fixed axes. Only what moves is stored for each step. A single example gets
    no menu. The slider keeps its place when the example changes.
    """
    steps = list(next(iter(views.values()), ()))
    if not steps or any(list(view) != steps for view in views.values()) or start not in (None, *steps):
        raise UserError(f"Every example needs the same steps, and `start` must be one of them; the first has {steps}.")
    if any(len({len(figure.data) for figure in view.values()}) > 1 for view in views.values()):
        raise UserError(
            "An example must have the same traces at every step. Give an empty trace where one has no marks."
        )
    start = steps[0] if start is None else start
    frames = [[trace.to_plotly_json() for view in views.values() for trace in view[step].data] for step in steps]
    changes = {
        (position, key)
        for frame in frames
        for position, (trace, first) in enumerate(zip(frame, frames[0], strict=True))
        for key in {*trace, *first}
        if to_json_plotly(trace.get(key)) != to_json_plotly(first.get(key))
    }
    moving, keys = sorted({position for position, _ in changes}), sorted({key for _, key in changes})
    choices = [
        {
            "label": plain(step),
            "method": "restyle",
            "args": [{key: [frame[position].get(key) for position in moving] for key in keys}, moving],
        }
        for step, frame in zip(steps, frames, strict=True)
    ]
    starts = {example: view[start] for example, view in views.items()}
    figure = selector(starts) if len(starts) > 1 else go.Figure(*starts.values())
    return _with_slider(figure, choices, steps.index(start), label)


def panels(
    figures: Mapping[Any, go.Figure], *, columns: int = 2, height: int = 260, share_y: bool = False
) -> go.Figure:
    """Two-dimensional figures in a titled grid with one legend, each `height` pixels high.

    Axis titles that all panels share appear only on the outside. Heat maps share one colour scale. More than two
    columns suit a phone only if the panels have no tick labels.
    """
    if not figures or columns < 1:
        raise UserError("Panels need at least one figure and one column.")
    columns = min(columns, len(figures))
    rows = -(-len(figures) // columns)
    parts = list(figures.values())
    same = {name: len({part.layout[name].title.text for part in parts}) == 1 for name in ("xaxis", "yaxis")}
    numbered = any(part.layout.yaxis.showticklabels is not False for part in parts) and not share_y
    grid = make_subplots(
        rows,
        columns,
        subplot_titles=[plain(name, width=48 // columns) or " " for name in figures],
        shared_yaxes="all" if share_y else False,
        horizontal_spacing=(0.08 + 0.16 * numbered + 0.1 * (not same["yaxis"])) / columns,
        vertical_spacing=(44 + 22 * numbered + 26 * (not same["xaxis"])) / (height * rows),
    )
    grid.update_annotations(font_size=13)
    lines = max(title.text.count("<br>") + 1 for title in grid.layout.annotations)
    for position, part in enumerate(parts):
        row, column = divmod(position, columns)
        place = {"row": row + 1, "col": column + 1}
        for trace in part.data:
            grid.add_trace(trace, **place)
        for shape in part.layout.shapes:
            grid.add_shape(shape, **place, exclude_empty_subplots=False)
        for annotation in part.layout.annotations:
            grid.add_annotation(annotation, **place, exclude_empty_subplots=False)
        x, y = part.layout.xaxis.to_plotly_json(), part.layout.yaxis.to_plotly_json()
        if same["xaxis"] and position + columns < len(parts):
            x.pop("title", None)
        if same["yaxis"] and column:
            y.pop("title", None)
        if "scaleanchor" in y:
            y["scaleanchor"] = f"x{position + 1 if position else ''}"
        grid.update_xaxes({**x, "constraintoward": "center"}, **place).update_yaxes(y, **place)
    _share_legend(grid)
    _share_colour_scale(grid)
    return grid.update_layout(
        height=height * rows + 80,
        margin={"t": 14 + 18 * lines},
        legend=parts[0].layout.legend,
        showlegend=False if all(part.layout.showlegend is False for part in parts) else None,
    )


def _with_slider(figure: go.Figure, steps: list[dict[str, Any]], active: int, label: str) -> go.Figure:
    """The slider sits under the horizontal axis, clear of its numbers and title."""
    axis = figure.layout.xaxis
    below = 0 if axis.side == "top" else 22 * (axis.showticklabels is not False) + 24 * bool(axis.title.text)
    readout = {"prefix": f"{plain(label)}: " if label else "", "font": {"size": 13}}
    control = {"steps": steps, "active": active, "currentvalue": readout, "pad": {"t": below + 8, "b": 8}}
    return figure.update_layout(sliders=[control], height=(figure.layout.height or HEIGHT) + SLIDER_HEIGHT)


def _share_legend(grid: go.Figure) -> None:
    listed = set()
    for item in [*grid.data, *grid.layout.shapes]:
        if item.name and item.showlegend is not False:
            item.update(legendgroup=item.legendgroup or item.name, showlegend=item.name not in listed)
            listed.add(item.name)


def _share_colour_scale(grid: go.Figure) -> None:
    if maps := [trace for trace in grid.data if trace.type == "heatmap"]:
        first = maps[0]
        scale = {"colorscale": first.colorscale, "cmin": first.zmin, "cmax": first.zmax, "cmid": first.zmid}
        grid.update_layout(coloraxis={**scale, "colorbar": first.colorbar.to_plotly_json()})
        grid.update_traces(coloraxis="coloraxis", selector={"type": "heatmap"})
