"""The figures and tables of chapter 5."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from repbook import figures
from repbook.analysis import project
from repbook.analysis.points import Points, squared_distances
from repbook.analysis.projection import UMAP_NEIGHBOURS, project_graph
from repbook.figures import NEUTRAL, PALETTE
from repbook.figures.charts import SYMBOLS
from repbook.figures.style import DIVERGING
from repbook.weight_clustering.scores import Distances, nearest
from repbook.weight_clustering.themes import THEMES
from repbook.weight_clustering.word_classes import CLASSES, OTHER, Labels

TITLES = {
    "ub": "UB",
    "u": "U alone",
    "rotated": "U with a rotated G",
    "embedding": "input embedding",
    "frequency": "frequency",
    "untrained": "untrained UB",
    "shuffled": "shuffled labels",
    **{name: f"{name} component" for name in ("first", "second", "middle")},
    "negative": "most negative component",
    "classes": "word class",
    "map": "the map of UB",
    "pieces": "word or piece",
    "forms": "verb form",
    "starts": "starts or continues",
    "muon": "Muon",
    "adamw": "AdamW",
    "no_mlp": "Muon, no MLP",
}
EDITS = {
    "whole": "no edit",
    "mlp/leading": "MLP's input: leading two",
    "mlp/random": "MLP's input: random two",
    "mlp/other_tokens": "MLP's input: other tokens' two",
    "attention/leading": "attention's output: leading two",
    "attention/random": "attention's output: random two",
    "attention/other_tokens": "attention's output: other tokens' two",
    "attention/unembedding": "attention's output: U's direction",
    "head/predicted": "predicted head silenced",
    "head/other": "worst other head silenced",
}


def quadratic_form() -> go.Figure:
    """xᵀQx over the plane, for a Q with the eigenvalue 1 and another that the reader moves."""
    line, views = np.linspace(-1, 1, 21), {}
    axes = np.array([[np.sqrt(3), 1], [-1, np.sqrt(3)]]) / 2
    first, second = np.moveaxis(np.stack(np.meshgrid(line, line), axis=-1) @ axes.T, -1, 0) ** 2
    for value in np.linspace(-1, 1, 9):
        levels = {"start": -1.9, "end": 1.9, "size": 0.2}
        surface = {"x": line, "y": line, "z": (first + value * second).round(3), "contours": levels}
        look = {"colorscale": DIVERGING, "colorbar": {"title": "xᵀQx", "thickness": 12}, "line": {"width": 0.3}}
        figure = views[f"{value:+.2f}"] = go.Figure(go.Contour(**surface, **look, hoverinfo="z"))
        for name, (x, y) in zip(["v₁", "v₂"], 0.85 * axes, strict=True):
            arrow = {"ax": 0, "ay": 0, "axref": "x", "ayref": "y", "arrowhead": 2, "arrowcolor": "#000"}
            figure.add_annotation(x=x, y=y, arrowwidth=2, **arrow)
            figure.add_annotation(x=x, y=y, text=name, showarrow=False, yshift=12, font={"color": "#000", "size": 16})
        figure.update_xaxes(title="input x₁", range=[-1, 1], constrain="domain")
        figure.update_yaxes(title="input x₂", range=[-1, 1], constrain="domain", scaleanchor="x")
    return figures.slider({"": views}, "λ₂", start="-0.50")


def digit_eigenvectors(values: Any, vectors: Any, rows: int = 4) -> go.Figure:
    """Each class's most positive eigenvectors and, as a fourth row, its most negative, each on a scale of its own."""
    order = np.argsort(-np.asarray(values))[:, [0, 1, 2, -1][:rows]]
    images = np.take_along_axis(np.asarray(vectors), order[:, None], axis=2).transpose(2, 0, 1)
    images = images / np.take_along_axis(images, np.abs(images).argmax(axis=2)[..., None], axis=2)
    shades = np.array(sample_colorscale(DIVERGING, 255, colortype="tuple"))
    coloured = shades[(127 * (images + 1)).round().astype(int)].swapaxes(2, 3).reshape(rows, -1, 3, 28, 28)
    names = ["first", "second", "third", "most negative"][:rows]
    return figures.image_grid(coloured, rows=names, columns=range(len(order)), x_title="digit")


def digits_by_rank(kept: Any, ranks: Sequence[int]) -> go.Figure:
    """Accuracy against the number of eigenvectors, from a table [seed, score]."""
    kinds = {"largest": "top", "random": "random"}
    series = {name: kept[[f"{kind}_{k}" for k in ranks]].to_numpy() for name, kind in kinds.items()}
    figure = figures.curves(series, ranks, x_title="eigenvectors kept, k", y_title="test accuracy", spec=".1%")
    return figure.update_xaxes(type="log", tickvals=list(ranks))


def loss_by_rank(curves: Mapping[str, Sequence[Any]], ranks: Sequence[int]) -> go.Figure:
    """Loss against the number of eigenvectors. The first rank, which is none, is drawn as a line."""
    largest = curves["largest"]
    figure = figures.curves(
        {name: own[1:] for name, own in curves.items()},
        ranks[1:],
        x_title="eigenvectors kept, k",
        y_title="loss (nats a token)",
        references={"no eigenvectors": largest[0].value, "whole model": largest[-1].value},
        spec=".2f",
    )
    return figure.update_xaxes(type="log", tickvals=list(ranks[1:]))


def diagonal_norms(squares: Mapping[str, np.ndarray]) -> go.Figure:
    """Each model's norms of its squared responses [token, dimension], in falling order."""
    norms = {name: np.sort(np.sqrt(each.sum(axis=0)))[::-1] for name, each in squares.items()}
    series = {name: own / np.median(own) for name, own in norms.items()}
    return figures.curves(series, x_title="rank of the dimension", y_title="norm ÷ median", log_x=True, spec=".2f")


def head_table(pushes: Any, matches: Any, tokens: np.ndarray, pair: np.ndarray) -> dict[str, dict[str, Any]]:
    """For each head, from arrays [head, token]: how hard it pushes, with which tokens, and which it looks for."""

    def top(scores: Any) -> str:
        return ", ".join(tokens[scores.topk(5).indices])

    columns = {
        "push": pushes.abs().topk(20).values.mean(dim=1).tolist(),
        f"towards '{pair[0]}'": map(top, pushes),
        f"towards '{pair[1]}'": map(top, -pushes),
        "looks for": map(top, matches),
    }
    return {name: {f"head {n}": cell for n, cell in enumerate(cells, 1)} for name, cells in columns.items()}


def ablations(right: Mapping[str, Mapping[str, Any]], added: Mapping[str, Mapping[str, Any]]) -> go.Figure:
    """By model and edit: the right token's share, and the loss that is added on other tokens."""

    def rows(models: Mapping[str, Mapping[str, Any]], **options: Any) -> go.Figure:
        named = {model: {EDITS[edit]: value for edit, value in edits.items()} for model, edits in models.items()}
        return figures.intervals(named, **options)

    views = {
        "the behaviour": rows(right, x_title="the right token's share", references={"guessing": 0.5}, spec=".0%"),
        "all other tokens": rows(added, x_title="loss added (nats a token)", spec=".2f"),
    }
    return figures.selector(views, "effect on")


def class_table(labels: Labels, counts: np.ndarray) -> list[dict[str, Any]]:
    """How many tokens each class has, and its commonest."""
    order = np.argsort(-counts, kind="stable")
    members = {name: labels.tokens[order][labels.classes[order] == name] for name in _colours(labels)}
    return [{"class": name, "tokens": len(own), "commonest": " ".join(own[:8])} for name, own in members.items()]


def map_of(
    points: Points,
    labels: Labels,
    seed: int,
    dimensions: int = 2,
    marked: Sequence[int | None] = (),
    sized: bool = False,
) -> go.Figure:
    """UMAP of a point for each token, with the `marked` rows named. If `sized`, a mark's area follows its norm."""
    places = project(points, dimensions=dimensions, seed=seed)
    options = _sized(np.linalg.norm(points, axis=1), labels) if sized else {"sizes": 4 if dimensions == 2 else 2.5}
    figure = _word_map(places, squared_distances(points), labels.tokens, labels.classes, _colours(labels), **options)
    rows = sorted((row for row in marked if row is not None), key=lambda row: places[row, 0])
    for number, row in enumerate(rows):
        x, y = places[row].tolist()
        angle = np.pi * (1 - number / max(len(rows) - 1, 1))  # Labels fan out, so that neighbours' do not meet.
        offset = {"ax": round(45 * np.cos(angle)), "ay": round(-15 - 35 * np.sin(angle))}
        text = f"<b>{figures.plain(labels.tokens[row])}</b>"
        figure.add_annotation(x=x, y=y, text=text, bgcolor="rgba(128,128,128,.25)", **offset)
    return figure


def map_of_distances(distances: Distances, fallback: Points, labels: Labels, weights: np.ndarray) -> go.Figure:
    """UMAP under these distances. `fallback` places the parts of the graph that do not touch."""
    places = project_graph(fallback, *nearest(distances, UMAP_NEIGHBOURS - 1))
    sizes = _sized(weights, labels)["sizes"]
    return _word_map(places, distances, labels.tokens, labels.classes, _colours(labels), sizes=sizes)


def themes_on_map(points: Points, labels: Labels, seed: int) -> go.Figure:
    """`map_of`, with only the themes and the names in colour."""
    groups = np.where(labels.automatic == "Name", "names", "other").astype(object)
    for theme, words in THEMES.items():
        groups[np.isin(labels.tokens, list(words)) & (labels.automatic == "Noun")] = theme
    colours = {"other": NEUTRAL, **dict(zip(["names", *THEMES], (PALETTE[0], *PALETTE[5:7], PALETTE[2]), strict=True))}
    places, sizes = project(points, seed=seed), np.where(groups == "other", 2, 7)
    return _word_map(places, squared_distances(points), labels.tokens, groups, colours, sizes=sizes)


def virtual_map(points: Points, labels: Labels, rows: np.ndarray, paths: Sequence[str], seed: int) -> go.Figure:
    """UMAP of the tokens in `rows`, once for each path, which gives a mark its shape."""
    names = np.array([f"{token} ({path})" for path in paths for token in labels.tokens[rows]])
    shapes = [SYMBOLS[position % len(SYMBOLS)] for position in range(len(paths)) for _ in rows]
    places, classes = project(points, seed=seed), np.tile(labels.classes[rows], len(paths))
    figure = _word_map(places, squared_distances(points), names, classes, _colours(labels), sizes=7, symbols=shapes)
    return figure.update_layout(meta={"find": "Find a word", "absent": "is not among the common words on this map"})


def _sized(weights: np.ndarray, labels: Labels) -> dict[str, Any]:
    sizes = (5 * np.sqrt(weights / weights.mean())).clip(2, 12).round()
    return {"sizes": sizes, "symbols": np.where(labels.pieces, "diamond", "circle").tolist()}


def _word_map(
    places: Points, distances: Distances, names: np.ndarray, groups: np.ndarray, colours: dict[str, str], **options: Any
) -> go.Figure:
    """A map whose marks carry their nearest neighbours in the full space, for the hover and the site's search box."""
    places = places.astype(float).round(2)
    figure = figures.class_map(places, groups, axes="UMAP", colours=colours, hover=names.tolist(), **options)
    near = np.array([figures.plain(", ".join(own)) for own in names[nearest(distances, 5).indices]])
    for trace, group in zip(figure.data, (group for group in colours if group in groups), strict=True):
        template = trace.hovertemplate.replace("<extra>", "<br>nearest: %{customdata}<extra>")
        trace.update(customdata=near[groups == group].tolist(), hovertemplate=template)
    if places.shape[1] == 3:  # From further away, so that the axes' titles fit.
        figure.update_layout(scene={"aspectmode": "cube", "camera": {"eye": {"x": 1.5, "y": 1.5, "z": 1.0}}})
    return figure.update_layout(height=560, meta={"find": "Find a word", "absent": "is not in the vocabulary"})


def _colours(labels: Labels) -> dict[str, str]:
    """Other comes first, so that it is drawn underneath."""
    usual = figures.colours([OTHER, *CLASSES, *sorted(set(labels.classes) - set(CLASSES))])
    return {name: colour for name, colour in usual.items() if name in labels.classes}
