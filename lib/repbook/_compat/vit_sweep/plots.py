"""The figures of chapter 3."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import plotly.graph_objects as go
from repbook.vit_sweep.comparison import Repeats, accuracy, validation_accuracy
from repbook.vit_sweep.experiment import REPORTED, Cell, Grid

from repbook import figures
from repbook.figures import PALETTE, Box
from repbook.training import Run


def architecture() -> go.Figure:
    """The model from patches to logits."""
    boxes = {
        "patches": Box("patches\n48 numbers", 0),
        "embed": Box("linear\n48 → d", 1, colour=PALETTE[4]),
        "token": Box("class token\nlearned", 1, 1, PALETTE[0]),
        "positions": Box("+ positions\nlearned", 2, 0.5, PALETTE[0]),
        "blocks": Box("blocks\nin a row", 3, 0.5, PALETTE[1]),
        "head": Box("head\non class token", 4, 0.5, PALETTE[4]),
    }
    return figures.diagram(boxes, [*pairwise(name for name in boxes if name != "token"), ("token", "positions")])


def block() -> go.Figure:
    """One pre-norm block, as two branches off the residual stream."""
    boxes = {
        "in": Box("tokens", 0),
        "attention": Box("attention\nafter a norm", 1, 1, PALETTE[1]),
        "sum": Box("+", 2),
        "mlp": Box("MLP\nafter a norm", 3, 1, PALETTE[2]),
        "out": Box("+", 4),
    }
    return figures.diagram(boxes, [*pairwise(boxes), ("in", "sum", "skip"), ("sum", "out", "skip")])


def perceiver() -> go.Figure:
    """Where the Perceiver's bottleneck is."""
    boxes = {
        "pixels": Box("1,024 pixels\ncolour, position", 0),
        "latents": Box("64 latents\nlearned", 0, 1, PALETTE[0]),
        "read": Box("cross-attention\n64 × 1,024", 1, 0.5, PALETTE[2]),
        "blocks": Box("blocks\n64 × 64", 2, 0.5, PALETTE[1]),
        "head": Box("head\non their mean", 3, 0.5, PALETTE[4]),
    }
    return figures.diagram(boxes, [("pixels", "read"), *pairwise(list(boxes)[1:])])


def against_width(grid: Grid) -> go.Figure:
    """This run beside the source's."""
    colours = figures.colours(f"{patches} patches" for patches in sorted({*grid.patches, 64, 225}))
    sides: dict[str, Mapping[Cell, Any]] = {
        "this run": {cell: accuracy(runs) for cell, runs in grid.runs.items()},
        "as the source reported": REPORTED,
    }
    widths, panels = sorted({cell.width for side in sides.values() for cell in side}), {}
    for title, side in sides.items():
        rows = {f"{patches} patches": sorted(cell for cell in side if cell.patches == patches) for patches, _ in side}
        series = {name: [side[cell] for cell in cells] for name, cells in rows.items()}
        x = {name: [cell.width for cell in cells] for name, cells in rows.items()}
        panels[title] = _accuracy_curves(series, x, "width", colours).update_xaxes(tickvals=widths)
    return figures.panels(panels, height=300, share_y=True)


def against_compute(grid: Grid, matched: Mapping[Cell, Repeats]) -> go.Figure:
    """Accuracy against the arithmetic that training took. Along a line, the width grows."""
    rows = {f"{patches} patches": list(grid.row(patches).values()) for patches in grid.patches}
    rows |= {f"{cell.patches} patches, cut short": list(matched.values()) for cell in matched}
    series = {name: [accuracy(runs) for runs in row] for name, row in rows.items()}
    cost = {name: [round(runs[0].job.flops / 1e12, 4) for runs in row] for name, row in rows.items()}
    return _accuracy_curves(series, cost, "training cost (TFLOP)", figures.colours(rows)).update_xaxes(dtick="D2")


def learning_curves(grid: Grid) -> go.Figure:
    """The first seed's training loss and, where images were held out, validation accuracy."""
    names = [f"width {width}" for width in sorted({cell.width for cell in grid.runs})]
    colours, views = dict(zip(names, PALETTE[2:] * len(names), strict=False)), {}
    for measure, spec in (("validation/accuracy", ".1%"), ("train/loss", ".3f")):
        panels, title = {}, measure.replace("train/", "training/").replace("/", " ")
        for patches in grid.patches:
            curves = {f"width {width}": runs[0].record.curve for width, runs in grid.row(patches).items()}
            if series := {name: curve[measure] for name, curve in curves.items() if measure in curve}:
                epochs = {name: curve["epoch"] for name, curve in curves.items()}
                panels[f"{patches} patches"] = figures.curves(
                    series, epochs, x_title="epoch", y_title=title, colours=colours, spec=spec
                )
        if panels:
            views[title] = figures.panels(panels, height=300, share_y=True)
    return figures.selector(views)


def against_data(shares: Mapping[tuple[str, float], Repeats]) -> go.Figure:
    """Each model's accuracy against the number of training images."""
    rows = {model: [runs for (name, _), runs in shares.items() if name == model] for model, _ in shares}
    images = [runs[0].record.configuration["examples"]["train"] for runs in next(iter(rows.values()))]
    series = {name: [accuracy(runs) for runs in row] for name, row in rows.items()}
    colours = dict(zip(rows, PALETTE[2:], strict=False))
    return _accuracy_curves(series, images, "training images", colours).update_xaxes(tickvals=images, tickformat=",")


def ladder(rungs: Sequence[Run], best: Run) -> go.Figure:
    """Each rung's validation accuracy, and the final model's."""
    estimates: dict[str, Any] = {run.job.label.removeprefix("rung: "): accuracy([run]) for run in rungs}
    estimates["wider, and for longer"] = validation_accuracy(best)
    colours = {"wider, and for longer": PALETTE[1]}
    return figures.intervals(estimates, x_title="validation accuracy", colours=colours, spec=".1%")


def _accuracy_curves(series: dict[str, Any], x: Any, x_title: str, colours: dict[str, str]) -> go.Figure:
    return figures.curves(series, x, x_title=x_title, y_title="test accuracy", colours=colours, log_x=True, spec=".1%")
