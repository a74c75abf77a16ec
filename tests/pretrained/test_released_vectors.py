"""Packs that earlier releases stored. The DistilBERT's holds another model's vectors, as a held handle could cause."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from repbook.pretrained import Encoder, embed, embed_images, tiny_image_model, tiny_model
from repbook.pretrained.image_encoder import ImageEncoder

TEXTS = ["a cat", "the dog ran to the park", "a big red ball", "what a day"]
PIXELS = np.arange(4 * 3 * 8 * 8).astype(np.uint8).reshape(4, 3, 8, 8) + np.arange(4, dtype=np.uint8).reshape(
    4, 1, 1, 1
)


@pytest.mark.parametrize(
    ("function", "items", "model", "computed"),
    [
        (embed, TEXTS, tiny_model("bert", 1), [2]),
        (embed_images, PIXELS, tiny_image_model("vit", 1), [2]),
        (embed, TEXTS, tiny_model("distilbert", 1), [2, 4]),
        (embed, TEXTS, tiny_model("albert", 1), [2]),
        (embed_images, PIXELS, tiny_image_model("dinov2", 1), [2]),
    ],
    ids=["texts", "images", "wrong", "texts of the next release", "images of the next release"],
)
def test_a_pack_is_used_if_two_of_its_rows_are_right(store, monkeypatch, function, items, model, computed):
    expected, seen = function(items, model), []
    shutil.rmtree(store)
    shutil.copytree(Path(__file__).parent / "released", store / "arrays")
    owner = Encoder if function is embed else ImageEncoder
    usual = owner.compute
    monkeypatch.setattr(owner, "compute", lambda *given: seen.append(len((pack := usual(*given))["seconds"])) or pack)
    for _ in range(2):
        assert function(items, model) == pytest.approx(expected, abs=1e-4)
    assert seen == computed
