"""How the figures of chapter 1 are drawn. An arm may have any name, so a reader's own joins every figure."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from torch import Tensor

from repbook import figures
from repbook.evidence import Estimate, over_seeds
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.training import Batch, Sweep

Curves = Mapping[tuple[str, str], Sequence[Estimate]]
"""An estimate for each layer, by model and by readout or intervention."""
Lines = Mapping[str, tuple[str, str, str]]
"""Each curve's name in a legend, its colour and its dashes."""

GRID, PATCH = 4, 7
READOUTS = "class_token", "mean_pooling", "first_patch", "random_patch", "centre_patch"
"""In the order of their colours."""
MODELS = {
    "vit-base-patch16-224": "ViT-B/16",
    "dinov2-small": "DINOv2",
    "dinov2-with-registers-small": "DINOv2 with registers",
}
SWAPS: Lines = {
    "class_token": ("class token swapped", PALETTE[0], "solid"),
    "patch_tokens": ("patch tokens swapped", PALETTE[1], "solid"),
    "one_patch": ("control: one patch token", PALETTE[3], "dash"),
    "same_class": ("control: donor of the same class", NEUTRAL, "dash"),
}
BLOCKS: Lines = {
    "blocked_before": ("cut off before layer k", PALETTE[2], "solid"),
    "blocked_from": ("cut off from layer k on", PALETTE[5], "solid"),
    "probe": ("probe of the class token at layer k", PALETTE[0], "dash"),
}
GROUPS = {
    "large": "large tokens (5%)",
    "random": "control: random patches (5%)",
    "centre": "centre patches",
    "edge": "edge patches",
    "registers": "registers",
}
"""The groups of tokens that a head may read from."""
WHITE_NORM = 4
"""The multiple of the median norm that a map of norms draws as white."""


def title(arm: str) -> str:
    """An arm's or a model's name in words."""
    return MODELS.get(arm) or arm.replace("_no_positions", ", no positions").replace("_", " ")


def patch_grid(patches: Tensor) -> go.Figure:
    """One image's patches, each in its place."""
    places: dict[str, Any] = {"rows": range(GRID), "columns": range(GRID), "x_title": "column", "y_title": "row"}
    figure = figures.image_grid(patches.view(GRID, GRID, 1, PATCH, PATCH), size=56, **places)
    for row, column in product(range(GRID), repeat=2):  # Patches lie one pixel apart.
        x, y = column * (PATCH + 1) - 0.5, row * (PATCH + 1) - 0.5
        figure.add_shape(type="rect", x0=x, x1=x + PATCH, y0=y, y1=y + PATCH, line={"color": PALETTE[4], "width": 2})
    return figure


def architecture() -> go.Figure:
    """The model from patches to logits."""
    boxes = {
        "patches": Box("16 patches\n7×7 pixels", 0),
        "encoder": Box("encoder\n49 → 32 → 32", 1, colour=PALETTE[4]),
        "token": Box("class token\nin one arm only", 0, 1, PALETTE[0], dashed=True),
        "attention": Box("+ positions,\nself-attention", 1, 1, PALETTE[4]),
        "readout": Box("readout\npicks one vector", 1, 2, PALETTE[1]),
        "classifier": Box("classifier\nReLU, linear", 2, 2, PALETTE[4]),
    }
    path = ["patches", "encoder", "attention", "readout", "classifier"]
    return figures.diagram(boxes, [*pairwise(path), ("token", "attention")])


def three_cases() -> go.Figure:
    """The source's hypothesis, drawn with made-up points."""
    random, panels = np.random.default_rng(0), {}
    weights = np.array([[0.9, 0.45], [-0.45, 0.9]])
    kinds = {"class token": PALETTE[0], "first patch": PALETTE[2], "other patches": NEUTRAL}
    for title, pulled in (("class token", {0}), ("first patch", {1}), ("random patch", {1, 2})):
        points, labels = [], []
        for place, kind in list(enumerate(kinds))[title != "class token" :]:
            count = 48 if place == 2 else 12
            along = weights[np.arange(count) % 2] * random.uniform(0.5, 0.9, (count, 1))
            noise = random.normal(size=(count, 2))
            points.append(along + 0.05 * noise if place in pulled else [-0.1, -0.4] + noise * [0.3, 0.15])
            labels += [kind] * count
        figure = figures.class_map(np.vstack(points), labels, colours=kinds, axes="feature", sizes=6)
        _add_directions(figure, weights, ["w₁", "w₂"], [NEUTRAL] * 2)
        panels[f"read the {title}"] = figure.update_xaxes(range=[-1.1, 1.3]).update_yaxes(range=[-1, 1.3])
    return figures.panels(panels, columns=3, height=220)


def training_curves(runs: Sweep) -> go.Figure:
    """Training loss and validation accuracy, with a band over seeds."""
    epochs, panels = runs.runs[0].record.curve["epoch"], {}
    for panel, measure, spec in (("train", "loss", ".3f"), ("validation", "accuracy", ".1%")):
        series = {title(arm): curves for arm, curves in runs.curves(f"{panel}/{measure}").items()}
        panels[panel] = figures.curves(
            series, epochs, x_title="epoch", y_title=measure, colours=_colours(runs), spec=spec
        )
    return figures.panels(panels, height=320)


def single_runs(
    table: pd.DataFrame, reported: Mapping[str, float] | None = None, x_title: str = "test accuracy"
) -> go.Figure:
    """A row for each arm: every seed's share, their mean with its interval, and what a source reported."""
    means = {str(arm): over_seeds(table[arm].dropna(), limits=(0, 1)) for arm in table}
    colours, titled = _colours(means), {title(arm): estimate for arm, estimate in means.items()}
    figure = figures.intervals(titled, x_title=x_title, colours=colours, spec=".2%")
    for row, arm in enumerate(means):
        scores = table[arm].dropna()
        marker = {"color": colours[title(arm)], "opacity": 0.4, "size": 6}
        hover = {"text": scores.index, "hovertemplate": "seed %{text}: %{x:.2%}<extra></extra>"}
        figure.add_scatter(x=scores, y=[row + 0.25] * len(scores), mode="markers", marker=marker, **hover)
    figure.update_traces(showlegend=False)
    if reported:
        rows, marker = [list(means).index(arm) for arm in reported], {"symbol": "x", "size": 10, "color": NEUTRAL}
        name = "reported by the source"
        figure.add_scatter(x=[*reported.values()], y=rows, mode="markers", marker=marker, name=name, hoverinfo="x+name")
    return figure.update_layout(showlegend=bool(reported), height=46 * len(means) + 120)


def token_planes(
    runs: Sweep, readouts: Mapping[str, Callable[[Tensor], Tensor]], test: Batch, classes: Sequence[str]
) -> go.Figure:
    """Tokens of three classes in the plane of those classes' weights, where their logits' differences are exact."""
    shown, views = test["labels"].unique()[:3], {}
    rows = torch.cat([torch.where(test["labels"] == label)[0][:25] for label in shown])
    names, palette = np.array(classes)[test["labels"][rows]], figures.colours(classes[label] for label in shown)
    for arm, (run, *_) in runs.items():
        model = run.model()
        outputs = model.outputs(test["pixels"][rows] / 255)
        weights = model.classifier.weight[shown] - model.classifier.weight[shown].mean(dim=0)
        plane = torch.linalg.svd(weights).Vh[:2].T
        read, patches = readouts[arm](outputs).relu() @ plane, outputs[:, -(GRID**2) :][:, 1::3].relu() @ plane
        labels = names.repeat(patches.shape[1])
        figure = figures.class_map(
            patches.flatten(0, 1), labels, colours=palette, axes="weight plane", sizes=4, opacity=0.5, showlegend=False
        )
        figure.add_traces(figures.class_traces(read, names, colours=palette, sizes=9, symbols=["diamond"] * len(read)))
        directions = F.normalize(weights @ plane, dim=1) * patches.norm(dim=-1).max()
        _add_directions(figure, directions.numpy(), [f"w: {name}" for name in palette], list(palette.values()))
        views[title(arm)] = figure
    return figures.selector(views, "readout")


def by_depth(estimates: Mapping[tuple[str, str, int], Estimate], y_title: str) -> go.Figure:
    """A panel for each wiring and a line for each readout, from estimates by (readout, wiring, depth)."""
    readouts, wirings, depths = (list(dict.fromkeys(level)) for level in zip(*estimates, strict=True))
    panels = {}
    for wiring in wirings:
        series = {title(name): [estimates[name, wiring, depth] for depth in depths] for name in readouts}
        figure = figures.curves(
            series, depths, x_title="layers", y_title=y_title, colours=_colours(readouts), spec=".1%"
        )
        panels[title(wiring)] = figure.update_xaxes(tickvals=depths)
    return figures.panels(panels, height=300, share_y=True)


def by_layer(probes: Curves) -> go.Figure:
    """A panel for each model and a line for each readout."""
    colours = _colours(readout for _, readout in probes)
    lines = {readout: (title(readout), colours[title(readout)], "") for _, readout in probes}
    return figures.panels(_over_layers(probes, lines, "layer", "probe accuracy", ".1%"), columns=1, height=240)


def patching(curves: Curves, controls: bool = True) -> go.Figure:
    """A panel for each model and a line for each swap.

    The last layer is shaded. No block is left there, so the architecture alone decides what a swap does.
    """
    lines = dict(list(SWAPS.items())[: None if controls else 2])
    panels = _over_layers(curves, lines, "layer of the swap", "share of pairs")
    for panel in panels.values():
        last = max(panel.data[-1].x)
        span = {"x0": last - 0.5, "x1": last + 0.5, "y0": 0, "y1": 1, "yref": "y domain"}
        look = {"fillcolor": figures.translucent(NEUTRAL), "line_width": 0, "layer": "below", "opacity": 1}
        panel.add_shape(type="rect", name="true by construction", showlegend=True, **span, **look)
    return figures.panels(panels, columns=1, height=250)


def blocking(curves: Curves, probes: Curves) -> go.Figure:
    """A panel for each model: its accuracy with attention blocked, beside the probe of its class token."""
    probed = {(model, "probe"): probes[model, "class_token"] for model, _ in curves}
    return figures.panels(_over_layers({**curves, **probed}, BLOCKS, "layer k", "accuracy"), columns=1, height=250)


def swapped_answers(
    answers: Mapping[str, np.ndarray], pixels: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> go.Figure:
    """Pairs of images above each model's probabilities [pair, layer, class], with a slider over the layers.

    `pixels` and `labels` have an image and its donor for each pair that is shown.
    """
    views = {}
    for (model, probabilities), (pair, (own, donor)) in product(answers.items(), enumerate(labels)):
        names = [f"image: {classes[own]}", f"donor: {classes[donor]}"]
        photos = figures.image_grid(pixels[pair], columns=names, size=96)
        colours = [{own: PALETTE[1], donor: PALETTE[0]}.get(label, NEUTRAL) for label in range(len(classes))]
        base = photos.update_layout(
            yaxis_domain=[0.72, 1],
            xaxis2={"anchor": "y2", "title": "the model's probability", "range": [0, 1], "tickformat": ".0%"},
            yaxis2={"anchor": "x2", "domain": [0, 0.68], "autorange": "reversed", "dtick": 1, "fixedrange": True},
            height=450,
            showlegend=False,
        )
        bars = {"y": classes, "orientation": "h", "marker_color": colours, "hovertemplate": "%{x:.1%}<extra></extra>"}
        views[f"{title(model)}, pair {pair + 1}"] = {
            layer: go.Figure(base).add_bar(x=shares.round(3).tolist(), xaxis="x2", yaxis="y2", **bars)
            for layer, shares in enumerate(probabilities[pair].astype(float))
        }
    return figures.slider(views, "class token swapped at layer")


def single_heads(shares: Mapping[str, Mapping[str, Estimate]]) -> go.Figure:
    """A panel for each model, with a bar for each head of its last two blocks, from the heads' estimates in order."""
    panels = {}
    for model, by_head in shares.items():
        figure, estimates = go.Figure(), list(by_head.values())
        blocks = np.split(np.arange(len(estimates)), 2)
        for name, heads, colour in zip(["second-last block", "last block"], blocks, PALETTE[2::3], strict=False):
            texts = [f"head {head}: {estimates[head]:.1%}" for head in heads]
            values = [estimates[head].value for head in heads]
            hover = {"hovertext": texts, "hoverinfo": "text"}
            figure.add_bar(x=heads.tolist(), y=values, name=name, marker_color=colour, **hover)
        figure.update_xaxes(title="head", showgrid=False).update_yaxes(title="share of the answer", tickformat=".0%")
        panels[title(model)] = figure
    return figures.panels(panels, columns=1, height=190).update_layout(barmode="overlay").update_yaxes(matches="y")


def joint_heads(shares: Mapping[str, Mapping[str, Estimate]]) -> go.Figure:
    """A panel for each model, from its estimates called "best_<count>", "random_<count>" and "all"."""
    names = {"best": "the best heads", "random": "control: random heads"}
    looks: dict[str, Any] = {"colours": {names["random"]: NEUTRAL}, "dashes": {names["random"]: "dash"}, "spec": ".0%"}
    looks["y_title"] = "share of the answer"
    panels = {}
    for model, found in shares.items():
        counts = [int(variant.removeprefix("best_")) for variant in found if variant.startswith("best_")]
        series = {name: [found[f"{kind}_{count}"] for count in counts] for kind, name in names.items()}
        figure = figures.curves(series, counts, x_title="heads patched together", **looks)
        line = {"color": PALETTE[1], "width": 1.5, "dash": "dot"}
        figure.add_scatter(x=counts, y=[found["all"].value] * len(counts), mode="lines", line=line, name="all heads")
        panels[title(model)] = figure.update_xaxes(tickvals=counts).update_yaxes(rangemode="tozero")
    return figures.panels(panels, columns=1, height=210)


def sources(shares: Mapping[str, Mapping[str, Estimate]]) -> go.Figure:
    """A row for each group of tokens and a colour for each model, from estimates by model and group."""
    rows = {
        title(model): {name: found[group] for group, name in GROUPS.items() if group in found}
        for model, found in shares.items()
    }
    return figures.intervals(rows, x_title="share of what they write", spec=".0%")


def attention_maps(pixels: np.ndarray, looks: Mapping[str, Mapping[str, np.ndarray]]) -> go.Figure:
    """Images above a model's "attention" and "is_large" [image, patch], with a menu of the models."""
    views = {}
    for model, found in looks.items():
        attention, large = (found[name][: len(pixels)] for name in ("attention", "is_large"))
        side = math.isqrt(attention.shape[1])
        maps = [each.reshape(-1, 1, side, side) for each in (attention / attention.max(axis=1, keepdims=True), large)]
        rows = ["image", "attention", "large tokens"]
        views[title(model)] = figures.image_grid(_same_size([pixels / 255, *maps]), rows=rows, size=88)
    return figures.selector(views, "model")


def norm_ratios(ratios: Mapping[str, Sequence[Estimate]]) -> go.Figure:
    """A line for each model, over its layers."""
    series = {title(model): values for model, values in ratios.items()}
    layers = {name: range(len(values)) for name, values in series.items()}
    return figures.curves(series, layers, x_title="layer", y_title="largest norm ÷ median norm", spec=".1f")


def norm_maps(pixels: np.ndarray, norms: Mapping[str, np.ndarray]) -> go.Figure:
    """Images above each model's relative norms [layer, image, row, column], with a menu of some layers."""
    layers, count = min(map(len, norms.values())), next(iter(norms.values())).shape[1]
    views = {}
    for layer in [*range(layers - 2, 0, -3), layers - 1]:
        rows = [pixels[:count] / 255, *(maps[layer, :, None] / WHITE_NORM for maps in norms.values())]
        views[layer] = figures.image_grid(_same_size(rows), rows=["image", *map(title, norms)], size=80)
    return figures.selector(views, "layer")


def _same_size(rows: Sequence[np.ndarray]) -> Tensor:
    """Rows of images and of maps, each [image, channel, height, width], as one grid in colour."""
    return torch.stack([F.interpolate(torch.tensor(row).float(), 64).expand(-1, 3, -1, -1) for row in rows])


def _colours(arms: Iterable[str]) -> dict[str, str]:
    """A readout has one colour throughout, with or without positions."""
    readouts = {arm: arm.removesuffix("_no_positions") for arm in arms}
    palette = figures.colours(dict.fromkeys([*READOUTS, *readouts.values()]))
    return {title(arm): palette[readout] for arm, readout in readouts.items()}


def _over_layers(curves: Curves, lines: Lines, x_title: str, y_title: str, spec: str = ".0%") -> dict[str, go.Figure]:
    """For each model, a figure with those `lines` of its curves."""
    colours = {name: colour for name, colour, _ in lines.values()}
    dashes, panels = {name: dash for name, _, dash in lines.values() if dash}, {}
    for model in dict.fromkeys(model for model, _ in curves):
        series = {name: curves[model, kind] for kind, (name, *_) in lines.items()}
        layers = range(len(next(iter(series.values()))))
        panels[title(model)] = figures.curves(
            series, layers, x_title=x_title, y_title=y_title, colours=colours, dashes=dashes, spec=spec
        )
    return panels


def _add_directions(figure: go.Figure, tips: np.ndarray, names: Sequence[str], colours: Sequence[str]) -> None:
    for (x, y), name, colour in zip(tips, names, colours, strict=True):
        figure.add_scatter(
            x=[0, x],
            y=[0, y],
            mode="lines+markers+text",
            marker={"symbol": "arrow", "angleref": "previous", "size": [0, 8], "color": colour, "opacity": 1},
            line={"color": colour, "width": 2},
            text=["", figures.plain(name)],
            textposition="top center",
            cliponaxis=False,
            showlegend=False,
            hoverinfo="skip",
        )
