"""The figures of chapter 3."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle, pairwise
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from plotly.colors import hex_to_rgb
from torch import Tensor

from repbook import figures
from repbook.evidence import Estimate
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.figures.charts import SYMBOLS
from repbook.store import Record
from repbook.training import Run, Sweep
from repbook.vit_sweep.attention import rollout
from repbook.vit_sweep.settings import SOURCE_ACCURACIES, patch_count

SIDE, PATCH = 32, 4
TITLES = {"google/vit-base-patch16-224": "ViT-B/16", "facebook/dinov2-small": "DINOv2"}
Means = Mapping[Any, Estimate]
"""Each arm's accuracy. An arm is (patches, width), or (model, share of the data)."""
UNNAMED = {"showlegend": False, "hoverinfo": "skip"}
DOTTED = {"mode": "lines", "line": {"color": NEUTRAL, "dash": "dot"}, **UNNAMED}


def name_of(arm: Any) -> str:
    """An arm in words."""
    if isinstance(arm, str):
        if "/" not in arm:
            return arm
        size, stride = map(int, arm.split("/"))
        return f"{patch_count(stride, size)} patches of {size}×{size}"
    first, second = arm
    if isinstance(second, int):
        return f"{_line(first)}, width {second}"
    return first if second == 1 else f"{first}, {second}"


def patch_grids(pixels: Tensor) -> go.Figure:
    """One image as patches that touch, and as patches that overlap."""
    views = {}
    for stride in (4, 2):
        patches = pixels.unfold(1, PATCH, stride).unfold(2, PATCH, stride).movedim(0, 2)
        views[f"stride {stride}: {len(patches) ** 2} patches"] = figures.image_grid(patches)
    return figures.panels(views, height=280)


def architecture() -> go.Figure:
    """The whole ViT."""
    boxes = {
        "image": Box("image", 0),
        "patches": Box("patches", 1),
        "tokens": Box("tokens\n+ positions", 2, 0, PALETTE[0]),
        "class": Box("class token", 3, 0, PALETTE[0]),
        "attention": Box("attention\nacross tokens", 2, 1, PALETTE[1]),
        "mlp": Box("MLP\non each token", 1, 1, PALETTE[1]),
        "more": Box("more such\nblocks", 0, 1, PALETTE[1], dashed=True),
        "read": Box("class token", 0, 2, PALETTE[0]),
        "head": Box("classifier", 1, 2, PALETTE[2]),
        "logits": Box("ten logits", 2, 2),
    }
    return figures.diagram(boxes, [("class", "tokens"), *pairwise(name for name in boxes if name != "class")])


def attention_head() -> go.Figure:
    """What one head computes for one token."""
    boxes = {
        "one": Box("token i", 0),
        "all": Box("every token j", 0, 1.5),
        "query": Box("query\nwhat i looks for", 1, 0, PALETTE[0]),
        "keys": Box("keys\nwhat j matches", 1, 1, PALETTE[0]),
        "values": Box("values\nwhat j passes on", 1, 2, PALETTE[2]),
        "weights": Box("weights\nsoftmax of matches", 2, 0.5, PALETTE[1]),
        "mean": Box("average\nthe result for i", 3, 2, PALETTE[4]),
    }
    choosing = [("one", "query"), ("all", "keys"), ("query", "weights"), ("keys", "weights"), ("weights", "mean")]
    return figures.diagram(boxes, [*choosing, ("all", "values"), ("values", "mean")])


def by_width(means: Means) -> go.Figure:
    """This run beside the source's."""
    colours = figures.colours(map(_line, sorted({64, 225, *(patches for patches, _ in means)})))
    sides: dict[str, Mapping[Any, Any]] = {"our sweep": means, "the source, with its recipe": SOURCE_ACCURACIES}
    widths, panels = sorted({width for side in sides.values() for _, width in side}), {}
    for title, side in sides.items():
        panels[title] = _along(side, colours=colours).update_xaxes(tickvals=widths)
    return figures.panels(panels, height=300, share_y=True)


def by_budget(runs: Sweep, kinds: Mapping[Any, str]) -> go.Figure:
    """Test accuracy against the cost of training. At each budget, validation accuracy picks a model."""
    table = pd.DataFrame(
        {
            "name": name_of(arm),
            "kind": kinds[arm],
            "cost": repeats[0].job.flops / 1e12,
            "test": np.mean([run.record.scores["test/accuracy"] for run in repeats]),
            "validation": np.mean([run.record.curve["validation/accuracy"][-1] for run in repeats]),
        }
        for arm, repeats in runs.items()
    )
    ends, views = np.array([table.cost.min(), table.cost.max()]), {}
    heights = [table.test.min() - 0.03, table.test.max() + 0.07]
    rising = table.sort_values("cost")
    # The slider stops wherever the choice changes, and at the largest cost.
    for budget in sorted({*rising.cost[rising.validation == rising.validation.cummax()], ends[1]}):
        best, figure = table.loc[table.validation[table.cost <= budget].idxmax()], go.Figure()
        for (kind, rows), colour, symbol in zip(table.groupby("kind", sort=False), PALETTE, SYMBOLS, strict=False):
            opacity = np.where(rows.cost <= budget, 1, 0.45).tolist()
            marker = {"color": colour, "symbol": symbol, "size": 9, "opacity": opacity}
            hover = {"text": rows["name"], "hovertemplate": "%{text}<br>%{y:.1%} for %{x:.3g} TFLOP<extra></extra>"}
            figure.add_scatter(x=rows.cost, y=rows.test, name=kind, mode="markers", marker=marker, **hover)
        figure.add_scatter(x=[budget] * 2, y=heights, **DOTTED)
        ring = {"symbol": "circle-open", "size": 20, "color": PALETTE[5], "line": {"width": 2}}
        figure.add_scatter(x=[best.cost], y=[best.test], mode="markers", marker=ring, **UNNAMED)
        figure.update_xaxes(title="training cost (TFLOP)", type="log", range=np.log10(ends * [0.7, 1.5]), dtick=1)
        figure.update_yaxes(title="test accuracy", tickformat=".0%", range=heights)
        views[f"{budget:.3g} TFLOP: {best['name']}, {best.test:.0%}"] = figure.update_layout(height=460)
    return figures.slider({"": views}, "", start=list(views)[len(views) // 2])


def layer_table(model: Any) -> dict[str, dict[str, Any]]:
    """Each convolution of a CNN's stem, with the map that it leaves."""
    side, columns = SIDE, dict[str, dict[str, Any]](channels={}, map={}, weights={})
    for layer in model.embed.modules():
        if isinstance(layer, torch.nn.Conv2d):
            name = f"convolution {len(columns['map']) + 1}"
            columns["channels"][name] = f"{layer.in_channels} to {layer.out_channels}"
            columns["weights"][name] = layer.weight.numel()
        side //= 2 if isinstance(layer, torch.nn.MaxPool2d) else 1
        if isinstance(layer, torch.nn.GELU):
            columns["map"][name] = f"{side}×{side}"
    return columns


def by_data(means: Means, images: int) -> go.Figure:
    """Each model's accuracy against the number of training images."""
    sizes = {arm: round(arm[1] * images) for arm in means}
    figure = _along(means, sizes.__getitem__, "training images")
    return figure.update_xaxes(tickvals=sorted(set(sizes.values())), tickformat=",")


def convergence(means: Means, losses: Mapping[Any, float]) -> go.Figure:
    """Test accuracy and the last training loss against width, with a line for each training set."""
    training = _along(dict(losses), y_title="training loss", spec=".3f")
    panels = {"on the test images": _along(means), "on the training images": training}
    return figures.panels(panels, height=280).update_xaxes(tickvals=sorted({width for _, width in means}))


def source_curves(records: Mapping[tuple[int, int], Sequence[Record]]) -> go.Figure:
    """Each run's test accuracy by epoch on the source's protocol, which validates on the test images."""
    views = {}
    for width in sorted({width for _, width in records}):
        series, colours, reported = {}, {}, {}
        for (patches, _), repeats in (item for item in records.items() if item[0][1] == width):
            for number, record in enumerate(repeats, start=1):
                name = f"{patches} patches, run {number}"
                series[name], colours[name] = record.curve["validation/accuracy"], PALETTE[patches != 64]
            if (patches, width) in SOURCE_ACCURACIES:
                reported[f"reported for {patches} patches"] = SOURCE_ACCURACIES[patches, width]
        views[f"width {width}"] = figures.curves(
            series, x_title="epoch", y_title="test accuracy", colours=colours, references=reported, spec=".1%"
        )
    return figures.selector(views)


def training_curves(runs: Sweep) -> go.Figure:
    """The first seed's validation accuracy and training loss."""
    names = [f"width {width}" for width in sorted({width for _, width in runs})]
    colours, views = dict(zip(names, PALETTE[2:] * len(names), strict=False)), {}
    for measure, spec in (("validation/accuracy", ".1%"), ("train/loss", ".3f")):
        panels, title = {}, measure.replace("train/", "training/").replace("/", " ")
        for line, arms in _lines(runs).items():
            curves = {f"width {arm[1]}": runs[arm][0].record.curve for arm in arms}
            series = {name: curve[measure] for name, curve in curves.items()}
            epochs = {name: curve["epoch"] for name, curve in curves.items()}
            panels[line] = figures.curves(series, epochs, x_title="epoch", y_title=title, colours=colours, spec=spec)
        views[title] = figures.panels(panels, height=300, share_y=True)
    return figures.selector(views)


def price_list(runs: Sweep, means: Means) -> list[dict[str, Any]]:
    """Each arm's size, cost and accuracy, the cheapest first."""
    rows = []
    for arm, own in sorted(runs.items(), key=lambda item: item[1][0].job.flops):
        job, record = own[0].job, own[0].record
        row: dict[str, Any] = {"model": name_of(arm), "test accuracy": means[arm], "TFLOP": job.flops / 1e12}
        rows.append(row | {"steps": job.steps, "weights": record.parameters, "seeds": len(own)})
    return rows


def position_tiles(run: Run) -> go.Figure:
    """A tile for each position, showing its similarity to every position."""
    units = F.normalize(run.model().positions[1:], dim=-1)
    side = isqrt(len(units))
    similarity = (units @ units.T).view(side, side, side, side)
    sheet = F.pad(similarity, (0, 1, 0, 1), value=np.nan).transpose(1, 2).reshape(side * (side + 1), -1)[:-1, :-1]
    titles = {"x_title": "patch column", "y_title": "patch row", "value_title": "cosine"}
    figure = figures.heatmap(sheet.round(decimals=2), diverging=True, square=True, **titles)  # type: ignore[arg-type]
    ticks = {"tickvals": np.arange(side) * (side + 1) + (side - 1) / 2, "ticktext": list(range(side))}
    return figure.update_traces(hovertemplate="cosine %{z}<extra></extra>").update_layout(xaxis=ticks, yaxis=ticks)


def rollouts(weights: Tensor, pixels: Tensor) -> go.Figure:
    """Some images, the rollout of each one's attention weights, and their product."""
    shares = rollout(weights)
    shares = F.interpolate(shares.unflatten(1, (1, isqrt(shares.shape[1]), -1)), SIDE, mode="bilinear")
    shares, images = shares / shares.amax(dim=(2, 3), keepdim=True), pixels / 255
    rows = torch.stack([images, shares.expand_as(images), images * shares])
    return figures.image_grid(rows, rows=["image", "rollout", "product"])


def head_distances(distances: Mapping[str, np.ndarray], even: float) -> go.Figure:
    """A panel for each model, with a dot for each head of each block. `even` is a head that reads everything."""
    colours = cycle(PALETTE)
    panels = {name: _head_dots(heads, even, next(colours)) for name, heads in distances.items()}
    return figures.panels(panels, height=240, share_y=True)


def forming(
    watched: Mapping[str, Mapping[str, np.ndarray]], steps: Sequence[int], pixels: Tensor, patch: int, even: float
) -> go.Figure:
    """Each head's distance at each step, beside what one `patch` reads in the head that ends up most local.

    For each model, "distance" is [step, block, head], and "weights" is [step, block, head, patch that is read].
    """
    views: dict[str, dict[int, go.Figure]] = {name: {} for name in watched}
    top, left = (PATCH * place - 0.5 for place in divmod(patch, SIDE // PATCH))
    outline = {"x": left + PATCH * np.array([0, 1, 1, 0, 0]), "y": top + PATCH * np.array([0, 0, 1, 1, 0])}
    ring = {"symbol": "circle-open", "size": 16, "color": PALETTE[1], "line": {"width": 2}}
    orange = np.reshape(hex_to_rgb(PALETTE[1]), (3, 1, 1)) / 255
    for name, found in watched.items():
        block, head = np.unravel_index(found["distance"][-1].argmin(), found["distance"][-1].shape)
        for step, heads, weights in zip(steps, found["distance"], found["weights"][:, block, head], strict=True):
            dots = _head_dots(heads, even, PALETTE[0]).update_yaxes(range=[0, 0.7])
            dots.add_scatter(x=[block + 1], y=[heads[block, head]], mode="markers", marker=ring, **UNNAMED)
            # One scale serves all steps: a weight of a quarter covers its patch.
            cover = np.kron((4 * weights).clip(max=1).reshape(SIDE // PATCH, -1), np.ones((PATCH, PATCH))) ** 0.7
            picture = figures.image_grid([(1 - cover) * (pixels.numpy() / 255).mean(axis=0) + cover * orange])
            picture.add_scatter(**outline, mode="lines", line={"color": PALETTE[0], "width": 3}, **UNNAMED)
            picture.update_layout(xaxis_range=[-0.5, SIDE - 0.5], yaxis_range=[SIDE - 0.5, -0.5])
            views[name][step] = figures.panels({"every head": dots, "the ringed head": picture}, height=260)
    return figures.slider(views, "training steps", start=steps[-1])


def silencing(accuracies: Mapping[tuple[str, int], Estimate], unchanged: Estimate) -> go.Figure:
    """The probe's accuracy for each choice of silent heads, in a row for each number of them."""
    groups: dict[str, dict[str, Estimate]] = {}
    for (choice, count), accuracy in accuracies.items():
        groups.setdefault(f"{choice} heads", {})[f"{count} silent in each block"] = accuracy
    references = {"no head silenced": unchanged.value, "guessing": 0.1}
    figure = figures.intervals(groups, x_title="accuracy of the probe", references=references, spec=".0%")
    return figure.update_layout(height=figure.layout.height + 80)  # On a phone, the legend takes five lines.


def _head_dots(heads: np.ndarray, even: float, colour: str) -> go.Figure:
    blocks, figure = np.arange(1, len(heads) + 1), go.Figure()
    dots = {"marker": {"size": 7, "opacity": 0.65, "color": colour}, "hovertemplate": "%{y:.2f}<extra></extra>"}
    figure.add_scatter(x=blocks.repeat(heads.shape[1]), y=heads.flatten(), mode="markers", showlegend=False, **dots)
    figure.add_scatter(x=[0.5, len(heads) + 0.5], y=[even] * 2, **DOTTED)
    figure.update_xaxes(title="block", dtick=1 + len(heads) // 8, range=[0.5, len(heads) + 0.5])
    return figure.update_yaxes(title="attention distance", rangemode="tozero")


def _along(
    values: Mapping[Any, Any],
    x_of: Callable[[Any], float] = lambda arm: arm[1],
    x_title: str = "width",
    colours: dict[str, str] | None = None,
    y_title: str = "test accuracy",
    spec: str = ".1%",
) -> go.Figure:
    """A line for each kind of arm, on a logarithmic axis."""
    lines = _lines(values)
    colours = colours or dict(zip(lines, PALETTE[2:], strict=False))
    series = {name: [values[arm] for arm in arms] for name, arms in lines.items()}
    x = {name: [x_of(arm) for arm in arms] for name, arms in lines.items()}
    return figures.curves(series, x, x_title=x_title, y_title=y_title, colours=colours, log_x=True, spec=spec)


def _line(first: Any) -> str:
    return f"{first} patches" if isinstance(first, int) else first


def _lines(arms: Iterable[Any]) -> dict[str, list[Any]]:
    lines: dict[str, list[Any]] = {}
    for arm in arms:
        lines.setdefault(_line(arm[0]), []).append(arm)
    return lines
