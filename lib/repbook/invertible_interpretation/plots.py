"""The figures and tables of chapter 2."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from torch import Tensor

from repbook import figures
from repbook.analysis import project
from repbook.evidence import Estimate, over_seeds
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.figures.style import DIVERGING
from repbook.invertible_interpretation.colouring import Pictures

LIMITS = (-1, 1)
TITLES = {
    "through T": "noise through T",
    "gaussian": "a fitted Gaussian",
    "prior": "the VAE's prior",
    **{name: f"walk in the {name} factor" for name in ("digit", "colour", "residual")},
    "real colour": "a real image's colour factor",
    "none": "no remedy",
    "flow": "T",
    "linear_flow": "linear T",
    "mean_shift": "mean shift",
    "leace": "LEACE",
    "colour_alone": "linear T's colour factor alone",
    "ceiling": "ceiling: no shortcut",
    "mean_difference": "mean differences",
    "train_on_pairs": "training on the pairs",
}
_READERS = dict.fromkeys(["accuracy", "linear"], "by a linear probe")
_READERS |= dict.fromkeys(["network_accuracy", "nonlinear"], "by a small network")
_COLUMNS = {
    "digit_transferred": ("digit swap: new digit", ".1%"),
    "style_kept": ("digit swap: style kept", ".2f"),
    "colour_drift": ("digit swap: colour moved (°)", ".1f"),
    "digit_kept": ("colour swap: digit kept", ".1%"),
    "colour_angle": ("colour swap: error (°)", ".1f"),
    "clear": ("clear midpoints", ".0%"),
    "overlap": ("overlap of the concepts", ".3f"),
    "moved": ("style changed", ".0%"),
    "kept": ("digit kept", ".1%"),
}


def summary(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each arm, from its table [seed, measure]."""

    def cell(name: str, values: Any) -> str:
        limits = (
            (-np.inf, np.inf) if name in ("moved", "style_kept") else (0, 1 if "%" in _COLUMNS[name][1] else np.inf)
        )
        return format(over_seeds(values, limits=limits), _COLUMNS[name][1])

    return pd.DataFrame(
        {arm: {_COLUMNS[name][0]: cell(name, own[name]) for name in own} for arm, own in tables.items()}
    ).T


def overview() -> go.Figure:
    """Where T sits."""
    boxes = {
        "x": Box("image", 0),
        "E": Box("E\nfrozen", 1, dashed=True),
        "z": Box("z", 2),
        "G": Box("G\nfrozen", 3, dashed=True),
        "out": Box("image", 4),
        "T": Box("T\ninvertible", 2, 1, PALETTE[1]),
        "digit": Box("digit", 1, 2, PALETTE[0]),
        "colour": Box("colour", 2, 2, PALETTE[0]),
        "residual": Box("residual", 3, 2, PALETTE[0]),
    }
    both_ways = [arrow for name in ("z", "digit", "colour", "residual") for arrow in ((name, "T"), ("T", name))]
    return figures.diagram(boxes, [*pairwise(["x", "E", "z", "G", "out"]), *both_ways])


def untangling(points: Mapping[str, Tensor], shared: Tensor) -> go.Figure:
    """Pairs [pair, side, 2] at each step of a slider, coloured by what they share. Lines join the first pairs."""
    views = {}
    for step, pairs in points.items():
        x, y = pairs.flatten(0, 1).numpy().round(2).T
        scale = {"colorscale": DIVERGING, "cmin": -2, "cmax": 2, "colorbar": {"title": "shared", "thickness": 12}}
        marker = {"color": shared.flatten().numpy().round(2), "size": 6, "line": {"width": 0.4, "color": NEUTRAL}}
        figure = go.Figure(go.Scatter(x=x, y=y, mode="markers", marker=marker | scale, hoverinfo="skip"))
        x, y = F.pad(pairs[:20], (0, 0, 0, 1), value=torch.nan).flatten(0, 1).numpy().round(2).T
        figure.add_scatter(x=x, y=y, mode="lines", line={"color": PALETTE[2], "width": 2}, hoverinfo="skip")
        figure.update_xaxes(title="first coordinate: the factor F", range=[-3.2, 3.2], constrain="domain")
        figure.update_yaxes(title="second coordinate", range=[-3.2, 3.2], constrain="domain", scaleanchor="x")
        aligned = torch.corrcoef(torch.stack([pairs[..., 0].flatten(), shared.flatten()]))[0, 1].abs()
        views[f"{step}, r = {aligned:.2f}"] = figure.update_layout(showlegend=False)
    return figures.slider({"": views}, "")


def rows_of(pictures: Mapping[str, Pictures]) -> go.Figure:
    """The first ten pictures of each kind, in a named row."""
    return figures.image_grid([own[:10] for own in pictures.values()], rows=list(pictures), limits=LIMITS)


def swap_table(pictures: Pictures, factors: Iterable[str], swapped: Callable[..., Pictures]) -> go.Figure:
    """For each factor, the images on the left with that factor from those on top: `swapped(left, top, factor)`."""
    left, top, views = torch.arange(3), torch.arange(3, 10), {}
    rows, columns = torch.cartesian_prod(left, top).T
    labels: dict[str, Any] = {"rows": ["gives →", *["receives"] * len(left)], "limits": LIMITS, "size": 64}
    for factor in factors:
        grid = torch.full((len(left) + 1, len(top) + 1, *pictures.shape[1:]), torch.nan)
        grid[1:, 0], grid[0, 1:] = pictures[left], pictures[top]
        grid[1:, 1:] = swapped(rows, columns, factor).unflatten(0, (len(left), -1))
        views[factor] = figures.image_grid(grid, x_title=f"the top row gives its {factor} factor", **labels)
    return figures.selector(views, "factor")


def factor_maps(factors: Mapping[str, Tensor], digits: Tensor, colours: Tensor, seed: int) -> go.Figure:
    """UMAP of each factor, coloured by digit and by the image's own colour."""
    views = {}
    shades = [f"rgb({r},{g},{b})" for r, g, b in (255 * colours).int().tolist()]
    for name, factor in factors.items():
        places = project(factor.numpy(), seed=seed).astype(float).round(2)
        by_colour = figures.class_map(places, axes="UMAP").update_traces(marker_color=shades, hoverinfo="skip")
        views[f"{name} factor, by digit"] = figures.class_map(places, digits, axes="UMAP")
        views[f"{name} factor, by colour"] = by_colour
    return figures.selector(views).update_layout(height=440)


def factor_spreads(factors: Mapping[str, Tensor]) -> go.Figure:
    """Each factor's standard deviations along its principal axes, the widest first."""
    series = {name: torch.linalg.eigvalsh(own.T.cov()).clamp(min=0).sqrt().flip(0) for name, own in factors.items()}
    figure = figures.curves(
        series, x_title="principal axis", y_title="standard deviation", references={"standard normal": 1}, spec=".2f"
    )
    return figure.update_layout(height=320, yaxis_rangemode="tozero")


def walks(chances: Mapping[str, Tensor]) -> go.Figure:
    """A classifier's probabilities [step, digit] along one image's walk in each factor."""
    maps = {}
    for name, steps in chances.items():
        figure = figures.heatmap(
            steps.T.round(decimals=3), x_title="step", y_title="digit", value_title="probability", limits=(0, 1)
        )
        maps[TITLES[name]] = figure.update_yaxes(dtick=3)
    return figures.panels(maps, columns=1, height=150)


def style_edits(sketches: Sequence[Tensor], pictures: Pictures, edits: Sequence[Pictures]) -> go.Figure:
    """Some images, and under them each sketch with the images in its style."""
    rows = [F.interpolate(own, scale_factor=2) for own in (pictures, *edits)]
    side = rows[0].shape[-1]
    firsts = [torch.full((1, side, side), torch.nan), *(F.adaptive_avg_pool2d(1 - 2 * own, side) for own in sketches)]
    grid = [torch.cat([first.expand(1, 3, -1, -1), row]) for first, row in zip(firsts, rows, strict=True)]
    return figures.image_grid(grid, rows=["image", "first style", "second style"], limits=LIMITS)


def cast_examples(train: Sequence[np.ndarray], test: Sequence[np.ndarray], classes: Sequence[str]) -> go.Figure:
    """Two training photographs and one test photograph of each class, from (pixels, labels, casts)."""
    wanted = [(train, 0), (train, -1), (test, 0)]
    grid = [[part[0][part[1] == label][at] for label in range(len(classes))] for part, at in wanted]
    short = [{"airplane": "plane", "automobile": "car"}.get(name, name) for name in classes]
    return figures.image_grid(grid, rows=["training", "training", "test"], columns=short)


def shortcut_scores(scores: Mapping[str, Estimate], measures: Sequence[str], x_title: str, chance: float) -> go.Figure:
    """A row for each remedy, from estimates called "<remedy>/<measure>"."""
    groups: dict[str, dict[str, Estimate]] = {}
    for name, score in scores.items():
        remedy, measure = name.split("/")
        if measure in measures:
            groups.setdefault(_READERS[measure], {})[TITLES[remedy]] = score
    return figures.intervals(groups, x_title=x_title, references={"chance": chance}, spec=".0%")
