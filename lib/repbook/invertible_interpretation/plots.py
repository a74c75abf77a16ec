"""The figures and tables of chapter 2."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
import torch.nn.functional as F
from torch import Tensor

from repbook import figures
from repbook.analysis.projection import project
from repbook.evidence import Estimate, over_seeds
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.figures.style import DIVERGING
from repbook.invertible_interpretation.colouring import Pictures
from repbook.invertible_interpretation.layers import Digits

LIMITS = (-1, 1)
TITLES = {
    "trained": "trained encoder",
    "random": "random encoder",
    "pixels": "pixels' components",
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
    "colour_alone": "colour factor alone",
    "ceiling": "ceiling: no shortcut",
    "mean_difference": "mean differences",
    "train_on_pairs": "training on the pairs",
}
_READERS = dict.fromkeys(["accuracy", "linear"], "by a linear probe")
_READERS |= dict.fromkeys(["network_accuracy", "nonlinear"], "by a small network")
_COLUMNS = {
    "digit_transferred": ("digit swap: new digit", ".1%"),
    "style_kept": ("digit swap: style kept", ".2f"),
    "colour_drift": ("digit swap: colour error (°)", ".1f"),
    "digit_kept": ("colour swap: digit kept", ".1%"),
    "colour_angle": ("colour swap: colour error (°)", ".1f"),
    "reconstruction": ("right digit with no edit", ".1%"),
    "reconstruction_angle": ("colour error with no edit (°)", ".1f"),
    **{f"{size} T": (f"new digit with the {size} T", ".1%") for size in ("linear", "tiny", "small")},
    "T": ("new digit with the full T", ".1%"),
    "clear": ("clear midpoints", ".0%"),
    "overlap": ("overlap of the concepts", ".3f"),
    "moved": ("style changed", ".0%"),
    "kept": ("digit kept", ".1%"),
}


def summary(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each arm, from its table [seed, measure]."""

    def cell(name: str, values: Any) -> str:
        usual = (0, 1 if "%" in _COLUMNS[name][1] else np.inf)
        limits = {"moved": (-np.inf, np.inf), "style_kept": (-1, 1)}.get(name, usual)
        return format(over_seeds(values, limits=limits), _COLUMNS[name][1])

    return pd.DataFrame(
        {arm: {_COLUMNS[name][0]: cell(name, table[name]) for name in table} for arm, table in tables.items()}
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
    return figures.image_grid([row[:10] for row in pictures.values()], rows=list(pictures), limits=LIMITS)


def swap_table(test: Digits, swapped: Callable[[Tensor, Tensor], Pictures], factor: str) -> go.Figure:
    """The images on the left with a factor from those on top, which `swapped(z, giver)` draws.

    Of each digit's first five images, the one with the strongest colour is shown.
    """
    strength = test.colours.amax(dim=1) - test.colours.amin(dim=1)
    firsts = [(test.labels == digit).nonzero()[:5, 0] for digit in (3, 7, 0, 1, 2, 4, 5, 6, 8, 9)]
    left, top = torch.stack([rows[strength[rows].argmax()] for rows in firsts]).tensor_split([3])
    grid = torch.full((len(left) + 1, len(top) + 1, *test.pictures.shape[1:]), torch.nan)
    grid[1:, 0], grid[0, 1:] = test.pictures[left], test.pictures[top]
    grid[1:, 1:] = swapped(*test.z[torch.cartesian_prod(left, top).T]).unflatten(0, (len(left), -1))
    rows = ["gives →", *["receives"] * len(left)]
    return figures.image_grid(grid, rows=rows, x_title=f"the top row gives its {factor}", limits=LIMITS, size=64)


def swaps_by_size(tables: Mapping[str, pd.DataFrame], weights: Mapping[str, int]) -> go.Figure:
    """For each encoder, from its table [seed, size of T], the share of swaps that work against T's weights."""
    series = {
        TITLES[kind]: [over_seeds(table[size], limits=(0, 1)) for size in weights] for kind, table in tables.items()
    }
    titles: dict[str, Any] = {"x_title": "size of T, and its weights", "y_title": "swaps that show the new digit"}
    figure = figures.curves(series, list(weights.values()), log_x=True, spec=".0%", **titles)
    ticks = [f"{size.removesuffix(' T').replace('T', 'full')}<br>{count:,}" for size, count in weights.items()]
    return figure.update_xaxes(tickvals=list(weights.values()), ticktext=ticks).update_yaxes(range=[0, 1])


def factor_maps(factors: Mapping[str, Tensor], digits: Tensor, colours: Tensor, seed: int) -> go.Figure:
    """A UMAP of each factor, coloured by digit and by the image's own colour."""
    views = {}
    shades = [f"rgb({r},{g},{b})" for r, g, b in (255 * colours).int().tolist()]
    for name, factor in factors.items():
        places = project(factor.numpy(), "umap", seed=seed).astype(float).round(2)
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
