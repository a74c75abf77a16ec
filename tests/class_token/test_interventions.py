"""The page's hooks, against the whole model as `transformers` runs it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pages import run_page

from repbook.class_token import Settings, draw_pairs, load_photos, open_vit
from repbook.class_token.vits import IMAGENET_CLASSES
from repbook.data import Source, load_images
from repbook.messages.errors import UserError
from repbook.pretrained import image_tokens, tiny_image_model

LAYERS = 3
IMAGES = np.random.default_rng(0).integers(256, size=(3, 3, 32, 32), dtype=np.uint8)


@pytest.fixture(scope="module", params=["vit", "dinov2", "dinov2_with_registers"])
def model(request):
    return tiny_image_model(request.param, LAYERS)


@pytest.fixture(scope="module")
def outputs(model):
    """The page's outputs for the first image, and for the second, with the two as each other's donors."""
    intervene, vit = run_page("class-token", defining=["intervene"]).intervene, open_vit(model, device="cpu")
    return [intervene(vit, *IMAGES[order], np.random.default_rng(0)) for order in ([0, 1, 2], [1, 0, 2])]


def close(first, second):
    return np.allclose(first, second, atol=1e-4)


def whole_pass(model, layer=None):
    """The final class tokens of the three images. In front of that layer's block, each takes the next one's."""
    processor, network = model.load()
    if layer is not None:
        blocks = [part for part in network.modules() if type(part).__name__.endswith("Layer")]
        blocks[layer].register_forward_pre_hook(
            lambda _, inputs: (torch.cat([inputs[0][:, :1].roll(-1, 0), inputs[0][:, 1:]], dim=1), *inputs[1:])
        )
    pixels = processor(list(torch.tensor(IMAGES)), return_tensors="pt")["pixel_values"]
    return network(pixels).last_hidden_state[:, 0].numpy()


def test_a_swap_is_what_the_whole_model_gives(model, outputs):
    usual, swapped = whole_pass(model), outputs[0]["class_token"]
    assert all(close(swapped[layer], whole_pass(model, layer)[0]) for layer in range(LAYERS))
    assert close(swapped[0], usual[0]) and close(swapped[-1], usual[1]) and not close(usual[0], usual[1])
    assert close(outputs[0]["same_class"][-1], usual[2])


def test_taking_the_donor_s_patches_is_giving_the_donor_the_class_token(outputs):
    assert close(outputs[0]["patch_tokens"], outputs[1]["class_token"])


def test_one_patch_matters_only_while_blocks_are_left(model, outputs):
    usual = whole_pass(model)[0]
    assert close(outputs[0]["one_patch"][-1], usual) and not close(outputs[0]["one_patch"][0], usual)


def test_a_class_token_that_never_reads_knows_nothing_of_the_image(model, outputs):
    first, second = outputs
    assert close(first["blocked_from"][0], second["blocked_from"][0])
    assert close(first["blocked_before"][-1], second["blocked_before"][-1])
    assert not close(first["blocked_from"][1], second["blocked_from"][1])
    assert close([first["blocked_from"][-1], first["blocked_before"][0]], whole_pass(model)[0])


def test_the_interventions_start_from_the_states_that_the_probes_read(model):
    size = 6 * model.load()[1].config.patch_size
    vit, (tokens,) = open_vit(model, size, "cpu"), image_tokens(IMAGES[:1], model, size, device="cpu")
    assert close(vit.stages[0](vit.embed(IMAGES[0]))[:, 0], tokens.class_token[1])


def test_the_model_s_own_classifier_sums_the_probabilities_of_each_group():
    model, vectors = tiny_image_model("vit", 1), torch.randn(5, 32, generator=torch.Generator().manual_seed(0))
    probabilities = model.load(head=True)[1].classifier(vectors).softmax(dim=1).numpy()
    sums = np.stack([probabilities[:, list(members)].sum(axis=1) for members in IMAGENET_CLASSES.values()], axis=1)
    vit = open_vit(replace(model, source=Source("trained", "real", "")), device="cpu")
    assert close(vit.classifier(vectors.numpy()), sums / sums.sum(axis=1, keepdims=True))
    assert open_vit(model, device="cpu").classifier is None  # A stand-in's would only guess.


def test_only_smoke_colours_the_photographs(monkeypatch):
    photos = load_images("cifar10", "smoke")
    monkeypatch.setattr("repbook.class_token.images.load_images", lambda *_: photos)
    assert load_photos(Settings.resolve(profile="quick")) is photos
    assert not np.array_equal(load_photos(Settings.resolve(profile="smoke")).test.pixels, photos.test.pixels)


def test_each_image_gets_a_donor_of_another_class_and_another_image_of_its_own():
    labels = np.arange(40) % 7
    image, donor, same_class = draw_pairs(labels, 30).T
    assert (labels[image] != labels[donor]).all() and (labels[image] == labels[same_class]).all()
    assert (image != same_class).all() and len(image) == 30
    with pytest.raises(UserError, match="too few"):
        draw_pairs(labels[:8], 8)
