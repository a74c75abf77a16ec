"""The figures and tables of chapter 5."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from repbook import figures
from repbook.analysis import project
from repbook.analysis.points import Points, squared_distances
from repbook.analysis.projection import UMAP_NEIGHBOURS, project_graph
from repbook.figures import NEUTRAL, PALETTE, Box
from repbook.figures.charts import SYMBOLS
from repbook.figures.style import DIVERGING
from repbook.weight_clustering.scores import Distances, nearest
from repbook.weight_clustering.themes import THEMES
from repbook.weight_clustering.word_classes import CLASSES, OTHER, Labels

TITLES = {
    "ub": "UB",
    "u": "U alone",
    "rotated": "U, stretched at random",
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
    "after_stop": "after a full stop",
    "after_other": "after any other token",
    "before_pronoun": "after another token, where a pronoun follows",
    "whole": "no edit",
    "plane": "both eigenvectors",
    "gender": "gender direction",
    "rest": "rest of the plane",
    "look_alike": "look-alike",
    "strong_look_alike": "look-alike, at greater strength",
    "reflected": "gender direction reflected",
    "look_alike_reflected": "look-alike reflected",
    "weights": "the MLP's weights",
    "autoencoder": "the autoencoder",
    "unembedding": "the unembedding",
    "means": "the difference of means",
    "switched_off": "two latents switched off",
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
BLUE, ORANGE = PALETTE[:2]
LABELS_ABREAST = 4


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


def digit_eigenvectors(values: Any, vectors: Any) -> dict[str, go.Figure]:
    """By its place in the spectrum, an eigenvector of each digit. Five to a row stay legible on a phone."""
    order, views = np.argsort(-np.asarray(values)), {}
    shades = np.array(sample_colorscale(DIVERGING, 255, colortype="tuple"))
    for name, place in {"most positive": 0, "second": 1, "third": 2, "most negative": -1}.items():
        images = np.asarray(vectors)[np.arange(len(order)), :, order[:, place]]
        images = images / np.take_along_axis(images, np.abs(images).argmax(axis=1)[:, None], axis=1)
        coloured = shades[(127 * (images + 1)).round().astype(int)].swapaxes(1, 2).reshape(-1, 3, 28, 28)
        figure = views[name] = figures.image_grid(coloured, per_row=5, size=100).update_xaxes(side="bottom")
        for digit in range(len(order)):
            corner = {"x": 30 * (digit % 5) + 2, "y": 30 * (digit // 5) + 3}
            figure.add_annotation(**corner, text=f"<b>{digit}</b>", showarrow=False, font={"color": "#000"})
    return views


def architecture() -> go.Figure:
    """The language model, from a token to the logits."""
    boxes = {
        "embedding": Box("embedding\nof the token", 0, colour=PALETTE[4]),
        "attention": Box("norm, attention\nreads earlier tokens", 1, 0.5, BLUE),
        "first sum": Box("+", 0, 1),
        "mlp": Box("norm, MLP\none bilinear layer", 1, 1.5, ORANGE),
        "second sum": Box("+", 0, 2),
        "unembedding": Box("norm, unembedding\na logit for each token", 0, 3, PALETTE[4]),
    }
    stream = pairwise(["embedding", "first sum", "second sum", "unembedding"])
    return figures.diagram(boxes, [*stream, *pairwise(list(boxes)[:5])])


def digits_by_rank(kept: Any, ranks: Sequence[int]) -> go.Figure:
    """Accuracy against the number of eigenvectors, from a table [seed, score]."""
    kinds = {"largest": "top", "random": "random"}
    series = {name: kept[[f"{kind}_{k}" for k in ranks]].to_numpy() for name, kind in kinds.items()}
    return _by_rank(series, ranks, y_title="test accuracy", spec=".1%")


def loss_by_rank(curves: Mapping[str, Sequence[Any]], ranks: Sequence[int]) -> go.Figure:
    """Loss against the number of eigenvectors. The first rank, which is none, is drawn as a line."""
    ends = {"no eigenvectors": curves["largest"][0].value, "whole model": curves["largest"][-1].value}
    series = {name: curve[1:] for name, curve in curves.items()}
    return _by_rank(series, ranks[1:], y_title="loss (nats a token)", references=ends, spec=".2f")


def _by_rank(series: Mapping[str, Any], ranks: Sequence[int], **options: Any) -> go.Figure:
    figure = figures.curves(series, ranks, x_title="eigenvectors kept, k", **options)
    return figure.update_xaxes(type="log", tickvals=list(ranks))


def diagonal_norms(squares: Mapping[str, np.ndarray]) -> go.Figure:
    """Each model's norms of its squared responses [token, dimension], in falling order."""
    norms = {name: np.sort(np.sqrt(each.sum(axis=0)))[::-1] for name, each in squares.items()}
    series = {name: norm / np.median(norm) for name, norm in norms.items()}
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


def by_group(estimates: Mapping[str, Mapping[str, Any]], **options: Any) -> go.Figure:
    """`figures.intervals` of {group: {row: estimate}}, with each row under its title."""
    titled = {group: {TITLES[row]: value for row, value in rows.items()} for group, rows in estimates.items()}
    return figures.intervals(titled, **options)


def edits(right: Mapping[str, Mapping[str, Any]], added: Mapping[str, Mapping[str, Any]]) -> go.Figure:
    """By model and edit: the right pronoun's share, and the loss that is added on other tokens."""
    views = {
        "the pronouns": by_group(right, x_title="the right pronoun's share", references={"guessing": 0.5}, spec=".0%"),
        "all other tokens": by_group(added, x_title="loss added (nats a token)", spec=".2f"),
    }
    return figures.selector(views, "effect on")


def spectrum(values: Any) -> go.Figure:
    """Eigenvalues in rising order, with the two at the ends picked out."""
    inner = len(values) - 2
    marker = {"color": [ORANGE, *[BLUE] * inner, ORANGE], "size": [11, *[4] * inner, 11], "line": {"width": 0}}
    figure = go.Figure(go.Scatter(y=np.asarray(values), x0=1, mode="markers", marker=marker, hoverinfo="y"))
    return figure.update_layout(xaxis_title="place in the order", yaxis_title="eigenvalue", height=280)


def gate_plane(plane: Any, following: Any, pair: Sequence[int], tokens: np.ndarray) -> go.Figure:
    """Places [window, position, 2] by gender and gate: up to 300 before each token of the pair, and as many others."""
    points, after = np.asarray(plane).reshape(-1, 2), np.asarray(following).ravel()
    kinds = [("any other token", NEUTRAL, ~np.isin(after, pair))]
    kinds += [(tokens[token], colour, after == token) for token, colour in zip(pair, (ORANGE, BLUE), strict=True)]
    figure = go.Figure()
    for name, colour, here in kinds:
        x, y = np.random.default_rng(0).permutation(points[here])[:300].astype(float).round(2).T
        marker = {"color": colour, "size": 5, "opacity": 0.7}
        figure.add_scatter(x=x, y=y, name=f"next: {figures.plain(name)}", mode="markers", marker=marker)
    figure.add_hline(0, line_width=1).add_vline(0, line_width=1)
    return figure.update_layout(xaxis_title="along the gender direction", yaxis_title="along the gate direction")


def gate_by_token(gate: Any, current: Any, cue: int, tokens: np.ndarray) -> go.Figure:
    """The gate's mean value at each of the twenty commonest `current` tokens, highest first."""
    ids = np.asarray(current).ravel()
    counts = np.bincount(ids)
    means = np.bincount(ids, np.asarray(gate).ravel()) / counts.clip(min=1)
    shown = sorted(np.argsort(-counts, kind="stable")[:20], key=lambda token: -means[token])
    colours = [ORANGE if token == cue else BLUE for token in shown]
    figure = go.Figure(go.Bar(x=means[shown].round(2), orientation="h", marker_color=colours, hoverinfo="x"))
    names = (t if len(t) > 1 or t.isalnum() else f"({unicodedata.name(t, t).lower()})" for t in tokens[shown])
    ticks = {"tickvals": list(range(len(shown))), "ticktext": list(map(figures.plain, names))}
    figure.update_yaxes(title="current token", autorange="reversed", showgrid=False, **ticks)
    return figure.update_layout(xaxis_title="mean value of the gate", height=460)


def steering(steered: Mapping[str, Mapping[float, tuple[Any, str]]], pair: np.ndarray) -> go.Figure:
    """By prompt and strength: the pair's probabilities as bars, under the text that the model writes."""

    def view(prompt: str, probabilities: Any, written: str) -> go.Figure:
        shares = [round(share, 3) for share in probabilities.tolist()]
        bars = go.Bar(x=shares, y=[1, 0], orientation="h", marker_color=[ORANGE, BLUE], hoverinfo="skip")
        bars.update(text=[f"{share:.0%}" for share in shares], textposition="outside", cliponaxis=False)
        story = f"{figures.plain(prompt, width=38)}<br><b>{figures.plain(written, width=38)}</b>"
        words = go.Scatter(x=[0.5], y=[2.9], mode="text", text=[story], textfont={"size": 15}, hoverinfo="skip")
        figure = go.Figure([bars, words], {"height": 300, "showlegend": False})
        figure.update_xaxes(title="probability as the next token", range=[0, 1.1], tickformat=".0%", showgrid=False)
        ticks = {"tickvals": [1, 0], "ticktext": [figures.plain(token) for token in pair]}
        return figure.update_yaxes(range=[-0.6, 4.2], showgrid=False, fixedrange=True, **ticks)

    views = {
        prompt: {f"{strength:g}": view(prompt, *found) for strength, found in steps.items()}
        for prompt, steps in steered.items()
    }
    return figures.slider(views, "strength", start="0")


def superposition(vectors: Any, latents: Mapping[str, Any]) -> go.Figure:
    """Vectors in the plane, under each autoencoder's directions [latent, 2]. The last one is shown first."""
    (x, y), views = np.asarray(vectors, float).round(2).T, {}
    for name, directions in reversed(list(latents.items())):
        figure = views[name] = go.Figure()
        across, up = np.array([[[0, 0], 1.3 * row, [np.nan] * 2] for row in np.asarray(directions)]).reshape(-1, 2).T
        figure.add_scatter(x=x, y=y, name="vectors", mode="markers", marker={"color": BLUE, "size": 6, "opacity": 0.5})
        figure.add_scatter(x=across, y=up, name="latents", mode="lines", line={"color": ORANGE, "width": 2})
        figure.update_xaxes(title="first coordinate", range=[-1.5, 1.5], constrain="domain")
        figure.update_yaxes(title="second coordinate", range=[-1.5, 1.5], constrain="domain", scaleanchor="x")
    return figures.selector(views, "autoencoder")


def output_maps(points: Mapping[str, Points], seed: int) -> go.Figure:
    """UMAP of each model's output dimensions, side by side."""
    maps = {name: figures.class_map(project(each, seed=seed), axes="UMAP") for name, each in points.items()}
    return figures.panels(maps)


def class_table(labels: Labels, counts: np.ndarray) -> list[dict[str, Any]]:
    """How many tokens each class has, and its commonest."""
    order = np.argsort(-counts, kind="stable")
    members = {name: labels.tokens[order][labels.classes[order] == name] for name in _colours(labels)}
    return [{"class": name, "tokens": len(each), "commonest": " ".join(each[:8])} for name, each in members.items()]


def map_of(points: Points, labels: Labels, seed: int, marked: Sequence[int | None]) -> go.Figure:
    """UMAP of a point for each token, with the `marked` rows named. A mark's area follows its point's norm."""
    places, sizes = project(points, seed=seed), _sizes(np.linalg.norm(points, axis=1))
    shapes = np.where(labels.pieces, "diamond", "circle").tolist()
    figure = _word_map(places, squared_distances(points), labels, sizes=sizes, symbols=shapes)
    rows = sorted({row for row in marked if row is not None}, key=lambda row: -places[row, 1])
    half = (len(rows) + 1) // 2
    _name_marks(figure, places, rows[:half], labels.tokens, side=1)
    _name_marks(figure, places, rows[half:], labels.tokens, side=-1)
    return figure


def _name_marks(figure: go.Figure, places: Points, rows: Sequence[int], tokens: np.ndarray, side: int) -> None:
    """Labels in even rows above the map (1) or below it (-1), so that they stay apart however close their marks are."""
    low, high = places.min(axis=0).tolist(), places.max(axis=0).tolist()
    span = max(high[0] - low[0], 0.8 * (high[1] - low[1]))
    for number, row in enumerate(sorted(rows, key=lambda row: places[row, 0])):
        line, column = divmod(number, LABELS_ABREAST)
        across = (low[0] + high[0]) / 2 + span * ((column + 0.5) / min(len(rows), LABELS_ABREAST) - 0.5)
        up = (high if side > 0 else low)[1] + side * span * (0.06 + 0.09 * line)
        x, y = places[row].tolist()
        text = f"<b>{figures.plain(tokens[row])}</b>"
        figure.add_annotation(x=x, y=y, ax=across, ay=up, axref="x", ayref="y", arrowwidth=1, text=text)


def map_in_3d(points: Points, labels: Labels, seed: int) -> go.Figure:
    """UMAP in three dimensions, seen from far enough away for the axes' titles to fit."""
    figure = _word_map(project(points, dimensions=3, seed=seed), squared_distances(points), labels, sizes=2.5)
    return figure.update_layout(scene={"aspectmode": "cube", "camera": {"eye": {"x": 1.5, "y": 1.5, "z": 1.0}}})


def map_of_distances(distances: Distances, fallback: Points, labels: Labels, weights: np.ndarray) -> go.Figure:
    """UMAP under these distances. `fallback` places the parts of the graph that do not touch."""
    places = project_graph(fallback, *nearest(distances, UMAP_NEIGHBOURS - 1))
    return _word_map(places, distances, labels, sizes=_sizes(weights))


def themes_on_map(points: Points, labels: Labels, seed: int) -> go.Figure:
    """`map_of`, with only the themes and the names in colour."""
    groups = np.where(labels.automatic == "Name", "names", "other").astype(object)
    for theme, words in THEMES.items():
        groups[np.isin(labels.tokens, list(words)) & (labels.automatic == "Noun")] = theme
    colours = {"other": NEUTRAL, **dict(zip(["names", *THEMES], (PALETTE[0], *PALETTE[5:7], PALETTE[2]), strict=True))}
    places, sizes = project(points, seed=seed), np.where(groups == "other", 2, 7)
    return _word_map(places, squared_distances(points), replace(labels, classes=groups), colours, sizes=sizes)


def virtual_map(points: Points, labels: Labels, rows: np.ndarray, paths: Sequence[str], seed: int) -> go.Figure:
    """UMAP of the tokens in `rows`, once for each path, which gives a mark its shape."""
    names = np.array([f"{token} ({path})" for path in paths for token in labels.tokens[rows]])
    shapes = [SYMBOLS[position % len(SYMBOLS)] for position in range(len(paths)) for _ in rows]
    shown = replace(labels, tokens=names, classes=np.tile(labels.classes[rows], len(paths)))
    places = project(points, seed=seed)
    figure = _word_map(places, squared_distances(points), shown, _colours(labels), sizes=7, symbols=shapes)
    return figure.update_layout(meta={"find": "Find a word", "absent": "is not among the common words on this map"})


def _sizes(weights: np.ndarray) -> np.ndarray:
    return (5 * np.sqrt(weights / weights.mean())).clip(2, 12).round()


def _word_map(
    places: Points, distances: Distances, labels: Labels, colours: dict[str, str] | None = None, **options: Any
) -> go.Figure:
    """A map whose marks carry their nearest neighbours in the full space, for the hover and the site's search box."""
    places, colours, classes = places.astype(float).round(2), colours or _colours(labels), labels.classes
    figure = figures.class_map(places, classes, axes="UMAP", colours=colours, hover=labels.tokens.tolist(), **options)
    near = np.array([figures.plain(", ".join(tokens)) for tokens in labels.tokens[nearest(distances, 5).indices]])
    for trace, name in zip(figure.data, (name for name in colours if name in classes), strict=True):
        template = trace.hovertemplate.replace("<extra>", "<br>nearest: %{customdata}<extra>")
        trace.update(customdata=near[classes == name].tolist(), hovertemplate=template)
    return figure.update_layout(height=560, meta={"find": "Find a word", "absent": "is not in the vocabulary"})


def _colours(labels: Labels) -> dict[str, str]:
    """Other comes first, so that it is drawn underneath."""
    usual = figures.colours([OTHER, *CLASSES, *sorted(set(labels.classes) - set(CLASSES))])
    return {name: colour for name, colour in usual.items() if name in labels.classes}
