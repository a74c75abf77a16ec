"""The pairs share what they are said to, and a planted shortcut is in the biased part alone."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from repbook.data import load_images
from repbook.invertible_interpretation.colouring import read_colour
from repbook.invertible_interpretation.layers import Layer, Pairs, training_pairs
from repbook.invertible_interpretation.shortcuts import digit_cases, with_casts
from repbook.training import Splits


@pytest.fixture(scope="module")
def layer():
    """Its z is an image's colour, and the height of a bar of ink that stands for its digit."""
    labels = torch.randint(10, (900,), generator=torch.Generator().manual_seed(0))
    pixels = torch.zeros(len(labels), 1, 28, 28, dtype=torch.uint8)
    for row, label in enumerate(labels):
        pixels[row, 0, 4 : 10 + label, 8 : 10 + row % 5] = 255

    def encode(pictures):
        z = torch.cat([read_colour(pictures), (pictures[:, 0] > 0).any(dim=2).sum(dim=1, keepdim=True) - 6], dim=1)
        return z, torch.zeros_like(z)

    run = SimpleNamespace(model=lambda: SimpleNamespace(encode=encode), digest="bars")
    split = {"pixels": pixels, "labels": labels}
    return Layer(run, Splits(split, test=split), 0)


def test_a_pair_shares_its_concept_and_not_the_other(layer):
    digit, colour = (layer.pairs[name].z for name in ("digit", "colour"))
    assert len(digit) > 2670 and digit[:, 0, 3].equal(digit[:, 1, 3]) and colour[:, 0, :3].equal(colour[:, 1, :3])
    assert (colour[:, 0, 3] == colour[:, 1, 3]).float().mean() < 0.15
    assert (digit[:, 0, 0] == digit[:, 1, 0]).float().mean() < 0.01
    assert len(digit[:50, 0, 3].unique()) > 7  # T starts from the first rows.


def test_other_masks_or_values_are_other_data():
    z, mask = torch.ones(4, 2, 2), torch.tensor([True, False])
    found = [training_pairs([(Pairs(each), shared)]) for each, shared in [(z, mask), (z, ~mask), (2 * z, mask)]]
    assert len({splits.fingerprint for splits in found}) == 3


@pytest.mark.parametrize("question", ["vivid", "bold"])
def test_the_digit_gives_the_answer_away_in_the_biased_part_alone(layer, question):
    biased, fair, _, test = digit_cases(layer, 300)[question]
    agree = [((part.shortcut % 2 == 0) == part.label).float().mean() for part in (biased, fair, test)]
    assert len(biased.z) == len(fair.z) == 300 and agree == pytest.approx([1, 0.5, 0.5], abs=0.08)


def test_the_cast_gives_the_class_away_in_the_biased_part_alone():
    parts = with_casts(load_images("cifar10", "smoke"), 0, 200)
    agree = {name: np.mean(labels == casts) for name, (_, labels, casts) in parts.items()}
    assert agree.pop("biased") == 1 and max(agree.values()) < 0.2
    _, labels, casts = (np.split(column, 2) for column in parts["known"])
    assert (labels[0] == labels[1]).all() and (casts[0] != casts[1]).all()


def test_no_test_image_has_a_colour_that_was_trained_on(layer):
    trained_on = torch.cat([layer.known.colours, layer.pairs["colour"].z[:, 0, :3].float()])
    nearest = torch.cdist(layer.test.colours, trained_on, p=float("inf")).amin(dim=1)
    assert nearest.min() > 5e-4  # The pairs are rounded to half precision.
