"""The page's patching of heads, against what the model itself computes."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pages import page_functions

from repbook.class_token import load_vit
from repbook.messages.errors import UserError
from repbook.pretrained import tiny_image_model

IMAGES = np.random.default_rng(0).integers(256, size=(2, 3, 32, 32), dtype=np.uint8)
close = partial(torch.allclose, atol=1e-5)


@pytest.fixture(scope="module")
def page():
    return page_functions("class-token", OPTIONS={"size": None})


@pytest.fixture(scope="module", params=["vit", "dinov2", "dinov2_with_registers"])
def vit(request):
    return load_vit(tiny_image_model(request.param, 3), device="cpu")


def test_a_head_s_terms_add_up_to_what_it_writes(page, vit):
    image = page.read_heads(vit, IMAGES[0])
    assert close(page.run_variants(vit, IMAGES[0], [{}, page.take_heads(image, range(4))]), image.output)


@pytest.mark.parametrize("head", range(4))
def test_a_variant_changes_its_head_in_the_class_token_and_nothing_else(page, vit, head):
    layer, columns, kept = vit.blocks[1 + head // 2].attention.o_proj, slice(head % 2 * 16, head % 2 * 16 + 16), []
    with layer.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0])):
        donor, image = page.read_heads(vit, IMAGES[1]), page.read_heads(vit, IMAGES[0])
    kept[1][0, 0, columns] = kept[0][0, 0, columns]
    with layer.register_forward_pre_hook(lambda *_: kept[1]):
        expected = vit.run(IMAGES[0]).last_hidden_state[0, 0]
    untouched, patched = page.run_variants(vit, IMAGES[0], [{}, page.take_heads(donor, [head])])
    assert close(patched, expected) and close(untouched, image.output) and not close(patched, untouched)


def test_the_groups_divide_the_tokens_by_norm_and_by_place(page):
    norms = torch.ones(5 + 36).index_fill(0, torch.tensor([0, 2, 7, 40]), 9)
    groups = page.token_groups(SimpleNamespace(first_patch=5), SimpleNamespace(norms=norms), np.random.default_rng(0))
    large, control, centre, edge, registers = map(set, groups.values())
    assert large == {7, 40} and registers == {1, 2, 3, 4} and len(control - large) == 2
    assert sorted([*large, *centre, *edge]) == list(range(5, 41)) and {19, 20, 25, 26} < centre and {5, 10, 35} < edge


def test_the_groups_changes_add_up_to_the_whole_but_for_the_class_token_s_own_term(page, vit):
    image, donor = (page.read_heads(vit, pixels) for pixels in IMAGES)
    variants = page.by_source([3], vit, image, donor, np.random.default_rng(0))
    changes = {group: variant[3] - image.terms[3].sum(dim=0) for group, variant in variants.items()}
    parts = sum(change for group, change in changes.items() if group not in ("all", "random"))
    assert close(parts + donor.terms[3, 0] - image.terms[3, 0], changes["all"])
    assert ("registers" in variants) == (vit.first_patch > 1)


def test_a_shift_is_the_change_in_the_donor_s_lead(page):
    model, probe = tiny_image_model("vit", 2), np.random.default_rng(0).normal(size=(10, 32))
    images = SimpleNamespace(pixels=IMAGES, labels=np.array([3, 7]))
    shifts = page.head_shifts(model, probe, images, np.array([[0, 1, 0]]), lambda *_: {"nothing": {}}, "cpu")
    vit = load_vit(model, device="cpu")
    scores = np.array([probe @ vit.run(pixels).last_hidden_state[0, 0].numpy() for pixels in IMAGES])
    leads = scores[:, 7] - scores[:, 3]
    assert [*shifts["nothing"], *shifts["whole_image"]] == pytest.approx([0, leads[1] - leads[0]], abs=1e-4)


def test_a_model_without_a_class_token_is_refused():
    with pytest.raises(UserError, match="needs a ViT with a class token"):
        load_vit(tiny_image_model("resnet"), device="cpu")
