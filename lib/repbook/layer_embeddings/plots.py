"""How the figures of chapter 4 are drawn."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go

from repbook import figures
from repbook.analysis.points import Points, centre
from repbook.evidence import Estimate
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.layer_embeddings.exports import Curves

REACH = 500
"""A map's coordinates are rounded to whole numbers from -REACH to REACH, which keeps a page small."""
MOST_LEGEND_ENTRIES = 20
TITLES = {"tsne": "t-SNE", "umap": "UMAP", "mean": "mean", "first": "single token", "source": "the source's pooling"}
TASKS = {"upos": "part of speech", "relation": "relation"}
_SHADES = PALETTE[5], PALETTE[1], PALETTE[2], PALETTE[4]
"""A colour scale whose ends both show on a light page and on a dark one."""
_COLOURS = {"mean": PALETTE[2], "first": PALETTE[3], "source": PALETTE[1]}


def pipeline() -> go.Figure:
    """From a text to a point."""
    boxes = {
        "text": Box("text\ncleaned", 0),
        "layer": Box("layer k\na vector per token", 1, colour=PALETTE[0], dashed=True),
        "pool": Box("pooling\na vector per text", 2, colour=PALETTE[1]),
        "map": Box("map\n2 dimensions", 3, -0.5, PALETTE[3]),
        "measure": Box("measures\nall dimensions", 3, 0.5, PALETTE[2]),
    }
    return figures.diagram(boxes, [*pairwise(["text", "layer", "pool", "map"]), ("pool", "measure")])


def map_grid(maps: Mapping[str, Points], columns: int, labels: Sequence[str] | None = None) -> go.Figure:
    """Maps of the same texts by title, coloured by their labels."""
    titles = (re.sub(r" (?=\d+$)", ", layer\N{NO-BREAK SPACE}", title) for title in maps)
    panels = {title: _map(points, labels) for title, points in zip(titles, maps.values(), strict=True)}
    return figures.panels(panels, columns=columns, height=200)


def shaded_grid(maps: Mapping[str, Points], columns: int, tokens: np.ndarray) -> go.Figure:
    """Maps of the same texts by title, coloured by length. The longest twentieth share the scale's last colour."""
    scale = {"color": tokens, "colorscale": _SHADES, "colorbar": {"title": "tokens", "thickness": 12}}
    scale |= {"cmin": float(tokens.min()), "cmax": float(np.quantile(tokens, 0.95))}
    return map_grid(maps, columns).update_traces(marker=scale)


def padding_slider(found: Mapping[str, Mapping[str, np.ndarray]], lengths: Sequence[int]) -> go.Figure:
    """By model, "pca" and "umap" maps [length, text, 2] with the clouds' "ratios", coloured by the texts' "tokens"."""
    views: dict[str, dict[Any, go.Figure]] = {}
    span = [-1.08 * REACH, 1.08 * REACH]
    for model, arrays in found.items():
        views[model] = {}
        for step, length in enumerate(lengths):
            maps = {"principal components": arrays["pca"][step], "UMAP": arrays["umap"][step]}
            view = shaded_grid(maps, 2, arrays["tokens"]).update_xaxes(range=span).update_yaxes(range=span)
            note = {"text": [f"PR = {arrays['ratios'][step]:.1f}"], "mode": "text", "hoverinfo": "skip"}
            view.add_scatter(x=[-0.5 * REACH], y=[0.95 * REACH], showlegend=False, **note)
            views[model][length or "none"] = view.update_layout(height=340)
    return figures.slider(views, "padded length")


def word_probes(
    curves: Mapping[tuple[str, str, str], Sequence[Estimate]], baselines: Mapping[str, Estimate]
) -> go.Figure:
    """Accuracy by task, model and line, with a menu for the task. `baselines` are by task."""
    views = {}
    for task, baseline in baselines.items():
        panels = {}
        for model in dict.fromkeys(key[1] for key in curves):
            series = {line: curve for (*which, line), curve in curves.items() if which == [task, model]}
            references = {"the word's commonest tag": baseline.value}
            panels[model] = along_layers(series, "accuracy", references=references, spec=".1%")
        views[TASKS[task]] = figures.panels(panels, height=300, share_y=True)
    return figures.selector(views, "task", start=TASKS["relation"])


def reading_and_using(accuracy: Sequence[Estimate], costs: Mapping[str, Sequence[Estimate]]) -> go.Figure:
    """A probe's accuracy at each layer, above the loss that each edit of that layer adds."""
    colours = dict(zip(["probe", *costs], [PALETTE[0], PALETTE[1], NEUTRAL], strict=True))
    views = {
        "what a probe can read": along_layers({"probe": accuracy}, "accuracy", colours=colours, spec=".1%"),
        "what an edit costs": along_layers(costs, "added loss (nats)", colours=colours, spec=".2f"),
    }
    return figures.panels(views, columns=1, height=230)


def lens_slider(examples: Mapping[tuple[str, str], Mapping[str, Any]]) -> go.Figure:
    """By prompt and lens, "tokens", "chances" and "ranks" [layer, row]: the best guesses, and then the true token."""
    views: dict[str, dict[Any, go.Figure]] = {}
    for (prompt, lens), found in examples.items():
        rows = list(range(found["ranks"].shape[1]))
        base = go.Figure().update_layout(height=340, showlegend=False, margin_t=60)
        # The words stand left of zero, where no bar lies behind them.
        base.update_xaxes(title="probability", range=[-0.75, 1], tickvals=[0, 0.5, 1], tickformat=".0%")
        base.update_yaxes(range=[len(rows) - 0.3, -0.6], fixedrange=True, visible=False)
        above = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "yanchor": "bottom", "showarrow": False}
        base.add_annotation(text=figures.plain(f"{prompt} …", width=34), align="left", **above)
        base.add_hline(len(rows) - 1.5, line={"color": NEUTRAL, "width": 1, "dash": "dot"})
        name = f"{lens}: … {' '.join(prompt.split()[-2:])}"
        if name in views:
            name += f" ({len(views) + 1})"
        views[name] = {}
        layers = zip(found["tokens"], found["chances"], found["ranks"], strict=True)
        for layer, (tokens, chances, ranks) in enumerate(layers):
            labels = [figures.plain(token.replace(" ", "␣").replace("\n", "\\n")) for token in tokens]
            labels[-1] += f"<br>true, rank {ranks[-1]:,}"
            colours = [PALETTE[1] if rank == ranks[-1] else NEUTRAL for rank in ranks]
            shares = chances.astype(float).round(3).tolist()
            view = go.Figure(base).add_bar(x=shares, y=rows, marker_color=colours, orientation="h", hoverinfo="x")
            words = {"text": labels, "mode": "text", "textposition": "middle left", "hoverinfo": "skip"}
            views[name][layer] = view.add_scatter(x=[-0.02] * len(rows), y=rows, cliponaxis=False, **words)
    return figures.slider(views, "layer", start=len(found["ranks"]) // 2)


def known_maps(shapes: Mapping[str, tuple[Points, Any]], maps: Mapping[str, Points], sizes: Sequence[int]) -> go.Figure:
    """Each shape above its maps, named "<shape>/<method>/<size>", with a slider over the neighbourhood's size."""
    views = {}
    for size in sizes:
        panels = {}
        for method in ("", "tsne", "umap"):
            for name, (points, shades) in shapes.items():
                figure = _map(maps[f"{name}/{method}/{size}"] if method else points[:, :2], None)
                marker = {"color": np.round(shades, 2), "colorscale": _SHADES, "size": 4, "cmin": 0, "cmax": 1}
                panels[f"{name}: {TITLES.get(method, 'as it is')}"] = figure.update_traces(marker=marker)
        views[size] = figures.panels(panels, columns=len(shapes), height=190)
        views[size].update_xaxes(title=None).update_yaxes(title=None)
    return figures.selector(views, "perplexity and neighbours", control="slider", start=sizes[len(sizes) // 2])


def layer_slider(maps: np.ndarray, labels: Sequence[str] | None, hover: Sequence[str] | None, model: str) -> go.Figure:
    """Maps [layer, text, 2] behind a slider, which moves the points and so stores each text only once."""
    layers = [_map(points, labels, hover, size=5) for points in maps]
    moves = [{axis: [trace[axis].astype(int).tolist() for trace in layer.data] for axis in "xy"} for layer in layers]
    steps = [{"label": str(layer), "method": "restyle", "args": [move]} for layer, move in enumerate(moves)]
    prefix = f"{figures.plain(model)}, layer "
    slider = {"steps": steps, "active": 1, "currentvalue": {"prefix": prefix}, "pad": {"t": 30, "b": 8}}
    span = [-1.05 * REACH, 1.05 * REACH]
    return layers[1].update_layout(sliders=[slider], height=460, xaxis_range=span, yaxis_range=span)


def along_layers(series: Mapping[str, Sequence[Estimate]], y_title: str, **options: Any) -> go.Figure:
    """A line for each name, from layer 0."""
    layers = {name: np.arange(len(values)) for name, values in series.items()}
    return figures.curves(series, layers, x_title="layer", y_title=y_title, **options).update_traces(marker_size=4)


def by_model(curves: Curves, measure: str, **options: Any) -> go.Figure:
    """One measure, with a panel for each model, a colour for each pooling, and random weights dotted."""
    panels = {}
    for model in dict.fromkeys(key[0] for key in curves if key[3] == measure):
        series, colours, dashes = {}, {}, {}
        for (name, weights, pooling, measured), curve in curves.items():
            if (name, measured) == (model, measure):
                line = TITLES[pooling] + ", random weights" * (weights == "random")
                series[line], colours[line] = curve, _COLOURS[pooling]
                dashes[line] = "dot" if weights == "random" else "solid"
        panels[model] = along_layers(series, measure, colours=colours, dashes=dashes, **options)
    return figures.panels(panels, columns=3, height=260, share_y=True)


def layer_matrix(values: np.ndarray, names: Sequence[str]) -> go.Figure:
    """CKA between every two layers."""
    titles: dict[str, Any] = {"x_title": "model and layer", "y_title": "model and layer", "value_title": "CKA"}
    labels = [figures.plain(name) for name in names]
    figure = figures.heatmap(values, limits=(0, 1), square=True, **titles).update_traces(x=labels, y=labels)
    layers = [int(label.rpartition(" ")[2]) for label in labels]
    # A model's last layer is next to the following model's first, and their labels would overlap.
    following = [*layers[1:], 1]
    ticks = [label for label, layer, then in zip(labels, layers, following, strict=True) if layer % 4 == 0 and then]
    return figure.update_layout(height=560, xaxis_tickvals=ticks, yaxis_tickvals=ticks)


def _map(points: Points, labels: Any, hover: Sequence[str] | None = None, size: float | None = None) -> go.Figure:
    centred = centre(np.asarray(points, dtype=np.float32))
    places = np.round(REACH * centred / (np.abs(centred).max() or 1))
    size = size or float(np.clip(90 / len(points) ** 0.5, 2.2, 7))
    colours = {"": NEUTRAL} if labels is None else figures.colours(sorted(set(labels)))
    legend = len(colours) <= MOST_LEGEND_ENTRIES
    return figures.class_map(places, labels, colours=colours, hover=hover, sizes=size, showlegend=legend)
