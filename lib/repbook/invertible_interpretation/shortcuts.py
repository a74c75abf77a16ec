"""Data with a planted shortcut: something that gives the label away in training, and not in the test."""

from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from repbook.data import ImageSet
from repbook.data.casts import tinted
from repbook.evidence import Estimate, read_results
from repbook.invertible_interpretation.flow import Vectors
from repbook.invertible_interpretation.layers import Digits, Layer
from repbook.invertible_interpretation.style import stroke_width
from repbook.pretrained import ImageModel, embed_images
from repbook.settings import environment

COMPONENTS = 128


class Part(NamedTuple):
    """Some features, the label to predict from them, and the shortcut's value, from 0 to 9."""

    z: Vectors
    label: Int[Tensor, " n"]
    shortcut: Int[Tensor, " n"]


class Case(NamedTuple):
    """In `biased` the shortcut gives the label away. In the others it says nothing of it.

    `fair` is as large as `biased`, and `known` is what the remedies are fitted to, without its labels.
    """

    biased: Part
    fair: Part
    known: Part
    test: Part


def digit_cases(layer: Layer, count: int) -> dict[str, Case]:
    """Two questions about coloured digits, to which the answer in training is yes for the even digits alone.

    A colour is *vivid* if its channels lie over 0.5 apart, and a stroke is *bold* if it is above its digit's median.
    """
    widths = stroke_width((layer.known.grey + 1) / 2)
    medians = torch.stack([widths[layer.known.labels == digit].median() for digit in range(10)])

    def answers(images: Digits) -> dict[str, Tensor]:
        vivid = images.colours.amax(dim=1) - images.colours.amin(dim=1) > 0.5
        return {"vivid": vivid, "bold": stroke_width((images.grey + 1) / 2) > medians[images.labels]}

    cases = {}
    for question, answer in answers(layer.known).items():
        known = Part(layer.known.z, answer.long(), layer.known.labels)
        test = Part(layer.test.z, answers(layer.test)[question].long(), layer.test.labels)
        rows = (answer == (known.shortcut % 2 == 0)).nonzero()[:count, 0]
        biased, fair = (Part(*(column[chosen] for column in known)) for chosen in (rows, slice(len(rows))))
        cases[question] = Case(biased, fair, known, test)
    return cases


def with_casts(photos: ImageSet, seed: int, count: int) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The pixels, labels and colour casts of each part of a `Case`. Every seed draws its own photographs.

    `fair` has the photographs of `biased`. The two halves of `known` are the same photographs, under different casts.
    """
    random, parts = np.random.RandomState(seed), {}
    train, paired = random.permutation(len(photos.train))[: 2 * count].reshape(2, -1)
    unseen = random.permutation(len(photos.test))[:count]
    one = random.randint(10, size=len(paired))
    other = (one + random.randint(1, 10, size=len(paired))) % 10
    for name, (images, rows, casts) in {
        "biased": (photos.train, train, photos.train.labels[train]),
        "fair": (photos.train, train, random.randint(10, size=len(train))),
        "known": (photos.train, np.tile(paired, 2), np.concatenate([one, other])),
        "test": (photos.test, unseen, random.randint(10, size=len(unseen))),
    }.items():
        parts[name] = tinted(images.pixels[rows], casts), images.labels[rows], casts
    return parts


def cast_case(photos: ImageSet, model: ImageModel, seed: int, count: int, device: str) -> Case:
    """A model's last mean patch for each photograph of `with_casts`, on the main principal axes of the pairs."""
    parts = with_casts(photos, seed, count)
    features = {
        name: torch.tensor(embed_images(pixels, model, "mean_pooling", size=112, device=device)[-1])
        for name, (pixels, _, _) in parts.items()
    }
    centre = features["known"].mean(dim=0)
    axes = torch.linalg.svd(features["known"] - centre, full_matrices=False).Vh[:COMPONENTS]
    # NumPy's integers are int32 on Windows, which torch does not take for labels.
    labels = {name: [torch.tensor(column).long() for column in part[1:]] for name, part in parts.items()}
    return Case(**{name: Part((features[name] - centre) @ axes.T, *labels[name]) for name in parts})


def published_cast_scores() -> dict[str, Estimate]:
    """The published edition's scores on the photographs, by "<remedy>/<measure>"."""
    metrics = read_results(environment.committed_runs_dir().parent / "invertible-interpretation.json").metrics
    cast = (name for name in metrics if name.startswith("shortcut/") and name.count("/") == 2)
    return {name.removeprefix("shortcut/"): metrics[name] for name in cast}
