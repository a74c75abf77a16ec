import pytest
import torch
import torch.nn.functional as F
from pages import page_functions
from torch import nn

from repbook.bench.vit_sweep import BaselineViT
from repbook.edition.models import page_models
from repbook.vit_sweep import rollout

PAGE = page_models("vit-sweep")
RENAMED = {"attention.project.": "self_attn.in_proj_", "attention.output": "self_attn.out_proj", "mlp.0": "linear1"}
RENAMED |= {"mlp.2": "linear2", "attention_norm": "norm1", "mlp_norm": "norm2"}


def baseline_name(name):
    for ours, theirs in RENAMED.items():
        name = name.replace(ours, theirs)
    return name


@pytest.mark.parametrize(("width", "stride"), [(16, 4), (16, 2), (32, 4), (32, 2), (64, 4), (128, 7)])
def test_outputs_and_gradients_are_the_baseline_model_s(width, stride):
    torch.manual_seed(0)
    ours, baseline, images = (
        PAGE.ViT(width, stride, 3),
        BaselineViT(width, stride, 3),
        torch.randn(3, 3, 32, 32),
    )
    theirs = dict(baseline.named_parameters())
    for name, weight in ours.named_parameters():
        weight.data += 0.1 * torch.randn_like(weight)
        theirs[baseline_name(name)].data.copy_(weight.view_as(theirs[baseline_name(name)]))
    logits = [model(images) for model in (ours, baseline)]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for each in logits:
        F.cross_entropy(each, torch.arange(3)).backward()
    for name, weight in ours.named_parameters():
        torch.testing.assert_close(weight.grad, theirs[baseline_name(name)].grad.view_as(weight), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("keep", [None, 1])
def test_the_source_s_block_is_attention_with_eight_wide_heads(keep):
    torch.manual_seed(0)
    block, x = PAGE.SourceBlock(16, rate=0.1).eval(), torch.randn(2, 9, 16)
    nn.init.normal_(block.bias)
    normalised, (*inward, outward) = F.layer_norm(x, [16], eps=1e-6), block.heads
    heads = F.scaled_dot_product_attention(*(torch.einsum("hsw,itw->ihts", matrix, normalised) for matrix in inward))
    mixed = normalised + torch.einsum("hws,ihts->itw", outward, heads) + block.bias
    expected = mixed + block.mlp(block.mlp_norm(mixed))
    torch.testing.assert_close(block(x, keep), expected[:, :keep], atol=1e-5, rtol=0)


@pytest.mark.parametrize("width", [32, 128])  # with the kernel, and with torch's attention
def test_under_bfloat16_the_tokens_and_their_positions_stay_in_float32(width):
    torch.manual_seed(0)
    model, images, types = PAGE.ViT(width, 4, 2), torch.randn(2, 3, 32, 32), []
    model.blocks[0].register_forward_hook(lambda block, inputs, tokens: types.append(tokens.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        rough = model(images)
    assert (rough.dtype, *types) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(rough.float(), model(images), atol=0.03, rtol=0)


def test_the_perceiver_reads_by_cross_attention_and_can_tell_every_pixel_s_place():
    torch.manual_seed(0)
    read, images = PAGE.ReadPixels(16, latents=5, heads=2), torch.randn(3, 3, 32, 32)
    pixels = torch.cat([images.flatten(2).mT, read.waves.expand(3, -1, -1)], dim=-1)[:, None]
    queries = read.query(read.latents).view(5, 2, 32).transpose(0, 1).expand(3, -1, -1, -1)
    found = F.scaled_dot_product_attention(queries, pixels, pixels, scale=1.0).transpose(1, 2).flatten(2)
    torch.testing.assert_close(read(images), read.latents + read.output(found), atol=1e-5, rtol=0)
    assert len(read.waves.unique(dim=0)) == 1024


@pytest.mark.parametrize(("width", "stride", "n"), [(16, 4, 65), (256, 2, 226)])
def test_the_counted_cost_is_the_page_s_formula(width, stride, n):
    block, last = 8 * n * width**2 + 2 * n**2 * width, 3 * n * width**2
    expected = 6 * ((n - 1) * 48 * width + 5 * block + last)
    assert PAGE.ViTTask(width, stride, depth=6).flops() == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize("task", [PAGE.ViTTask(16, 4, 2), PAGE.LocalTask(16, 2)], ids=["sweep", "local"])
def test_the_weights_that_are_measured_are_those_that_the_model_uses(task):
    torch.manual_seed(0)
    model, images, seen = task.build(), torch.randn(2, 3, 32, 32), []
    layer = model.blocks[0].attention
    layer.register_forward_hook(lambda _, inputs, output: seen.extend([inputs[0], output]))
    weights = page_functions("vit-sweep").attention_weights(model, images)[0]
    mixed = weights @ layer.split(seen[0])[2]
    torch.testing.assert_close(layer.output(mixed.transpose(1, 2).flatten(2)), seen[1])


def test_rollout_and_distance_on_known_attention():
    distance, to_last = page_functions("vit-sweep").attention_distance, torch.zeros(2, 1, 8, 65, 65)
    to_last[..., -1] = 1
    assert rollout(to_last)[0].tolist() == [0] * 63 + [1]
    assert not distance(torch.eye(65), 1 / 8)
    # Two random points of a unit square lie 0.5214 apart on average.
    assert distance(torch.ones(901, 901), 1 / 30).item() == pytest.approx(0.5214, abs=0.001)
    assert distance(torch.eye(64)[torch.arange(64) ^ 1], 1 / 8).item() == pytest.approx(1 / 8)
