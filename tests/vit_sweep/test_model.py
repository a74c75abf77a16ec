from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from repbook.bench.training import noise_images
from repbook.bench.vit_sweep import BaselineViT
from repbook.training import Job, Splits, train
from repbook.vit_sweep import Settings, VisionTransformer, attention, cut_patches, experiment, kernel
from repbook.vit_sweep.model import SelfAttention
from repbook.vit_sweep.task import right_answers

RENAMED = {"attention.project.": "self_attn.in_proj_", "attention.output": "self_attn.out_proj", "mlp.0": "linear1"}
RENAMED |= {"mlp.3": "linear2", "attention_norm": "norm1", "mlp_norm": "norm2"}


def stock_name(name):
    for ours, theirs in RENAMED.items():
        name = name.replace(ours, theirs)
    return name


@pytest.mark.parametrize(("width", "stride"), [(16, 4), (16, 2), (32, 4), (32, 2), (64, 4), (128, 7)])
def test_outputs_and_gradients_are_the_stock_model_s(width, stride):
    torch.manual_seed(0)
    ours, stock, images = VisionTransformer(width, stride, 3), BaselineViT(width, stride, 3), torch.randn(3, 3, 32, 32)
    theirs = dict(stock.named_parameters())
    for name, weight in ours.named_parameters():
        weight.data += 0.1 * torch.randn_like(weight)
        theirs[stock_name(name)].data.copy_(weight.view_as(theirs[stock_name(name)]))
    logits = [model(images) for model in (ours, stock)]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)
    for each in logits:
        F.cross_entropy(each, torch.arange(3)).backward()
    for name, weight in ours.named_parameters():
        torch.testing.assert_close(weight.grad, theirs[stock_name(name)].grad.view_as(weight), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("size", kernel.HEAD_SIZES)
@pytest.mark.parametrize(("tokens", "scale"), [(1, 1), (15, 1), (16, 1), (17, 1), (65, 8), (226, 1)])
def test_the_kernel_matches_attention_in_double_precision(size, tokens, scale):
    torch.manual_seed(tokens)
    qkv, upstream = (scale * torch.randn(2, tokens, 3, 3, size)).requires_grad_(), torch.randn(2, tokens, 3, size)
    query, key, value = qkv.double().permute(2, 0, 3, 1, 4)
    expected = ((query @ key.mT / size**0.5).softmax(dim=-1) @ value).transpose(1, 2).float()
    results = [(out, *torch.autograd.grad(out, qkv, upstream)) for out in (kernel.Attention.apply(qkv), expected)]
    torch.testing.assert_close(*results, atol=2e-5 * scale**3, rtol=1e-4)


@pytest.mark.parametrize("size", kernel.HEAD_SIZES)
@pytest.mark.parametrize("tokens", [1, 16, 65])
def test_dropout_in_the_kernel_matches_autograd_with_the_same_mask(size, tokens):
    qkv, upstream = torch.randn(2, tokens, 3, 3, size).requires_grad_(), torch.randn(2, tokens, 3, size)
    torch.manual_seed(tokens)
    factors = kernel.dropout_factors((2, 3, tokens, tokens), 0.3)
    query, key, value = qkv.double().permute(2, 0, 3, 1, 4)
    expected = ((query @ key.mT / size**0.5).softmax(dim=-1) * factors @ value).transpose(1, 2).float()
    torch.manual_seed(tokens)
    results = [(out, *torch.autograd.grad(out, qkv, upstream)) for out in (kernel.Attention.apply(qkv, 0.3), expected)]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_each_value_independently_at_its_rate(rate):
    torch.manual_seed(0)
    first, second = (kernel.dropout_factors((10**6 + 3,), rate) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).double().mean().item() == pytest.approx(rate, abs=0.002)
    others = [second, *(first.roll(lag) for lag in (1, 2, 16, 65, 226, 2**16))]
    assert torch.stack([first, *others]).corrcoef()[0, 1:].abs().max() < 0.005


@pytest.mark.parametrize(("size", "first_only"), [(4, False), (16, False), (32, False), (4, True)])
def test_every_path_through_attention_drops_weights_as_the_definition_does(size, first_only):
    layer, x = SelfAttention(16, size, dropout=0.3), torch.randn(2, 9, 16)
    weights = layer.weights(x)[:, :, : 1 if first_only else None]
    torch.manual_seed(0)
    mixed = weights * kernel.dropout_factors(weights.shape, 0.3) @ layer.split(x)[2]
    torch.manual_seed(0)
    torch.testing.assert_close(layer(x, first_only), layer.output(mixed.transpose(1, 2).flatten(2)))


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize(("tokens", "scale"), [(1, 1), (2, 1), (6, 1), (49, 1), (65, 8), (226, 1)])
def test_heads_as_wide_as_the_model_have_the_definition_s_gradients(tokens, scale, rate):
    """Without AVX-512 these take the kernel for shared keys."""
    torch.manual_seed(tokens)
    layer, x = SelfAttention(16, 16, rate), (scale * torch.randn(3, tokens, 16)).requires_grad_()
    exact, upstream = deepcopy(layer).double(), torch.randn_like(x)
    torch.manual_seed(0)
    weights = exact.weights(x.double()) * kernel.dropout_factors((3, 8, tokens, tokens), rate)
    expected = exact.output((weights @ exact.split(x.double())[2]).transpose(1, 2).flatten(2)).float()
    torch.manual_seed(0)
    results = [
        [each.float() for each in (out, *torch.autograd.grad(out, [x, *own.parameters()], upstream))]
        for out, own in ((layer(x), layer), (expected, exact))
    ]
    torch.testing.assert_close(*results, atol=2e-5 * scale**3, rtol=1e-4)
    torch.manual_seed(0)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), results[0][0])


def test_heads_as_wide_as_the_model_take_any_batch_that_torch_does():
    layer, x = SelfAttention(16, 16, 0), torch.randn(2, 16, 5).mT
    torch.testing.assert_close(layer(x), layer(x.contiguous()))
    assert layer(x[:0]).shape == (0, 5, 16)
    x[0, 3] = torch.nan
    assert layer(x).isnan().all(dim=(1, 2)).tolist() == [True, False]
    assert layer.bfloat16()(x.bfloat16()).dtype == torch.bfloat16


def uniform(layer, x):
    return torch.full((len(x), 8, x.shape[1], x.shape[1]), 1 / x.shape[1])


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("change", ["subclass", "class", "instance", "hook"])
def test_a_changed_attention_layer_runs_as_written(monkeypatch, change, first_only):
    kind = type("Uniform", (SelfAttention,), {"weights": uniform}) if change == "subclass" else SelfAttention
    layer, x = kind(16, 2, dropout=0), 3 * torch.randn(2, 9, 16)
    values = layer.project(x)[..., 32:].mean(dim=1, keepdim=True)  # what uniform attention reads
    if change == "class":
        monkeypatch.setattr(SelfAttention, "weights", uniform)
    elif change == "instance":
        layer.weights = lambda x: uniform(layer, x)
    elif change == "hook":  # Queries of zero attend uniformly too.
        layer.project.register_forward_hook(lambda _, __, qkv: qkv * (torch.arange(48) >= 16))
    torch.testing.assert_close(layer(x, first_only), layer.output(values).expand(-1, 1 if first_only else 9, -1))


@pytest.mark.parametrize("width", [32, 128])  # with the kernel, and with torch's attention
def test_under_bfloat16_the_tokens_and_their_positions_stay_in_float32(width):
    torch.manual_seed(0)
    model, images = VisionTransformer(width, 4, 2), torch.randn(2, 3, 32, 32)
    with torch.autocast("cpu", torch.bfloat16):
        rough, tokens = model(images), model.blocks[0](model.tokens(images))
    assert (rough.dtype, tokens.dtype) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(rough.float(), model(images), atol=0.03, rtol=0)


def test_the_kernel_passes_nan_on():
    qkv = torch.zeros(1, 5, 3, 1, 2)
    qkv[0, 3, 1] = torch.nan
    assert kernel.Attention.apply(qkv).isnan().all()


@pytest.mark.parametrize("as_source", [False, True])
def test_skipping_the_last_block_s_patches_changes_nothing(as_source):
    model, images = VisionTransformer(16, 7, 2, dropout=0.1, as_source=as_source).eval(), torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(model(images), model.head(model.activations(images).tokens[:, 0]), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("stride", "count"), [(4, 64), (2, 225)])
def test_patches_are_torch_s(stride, count):
    images = torch.randn(2, 3, 32, 32)
    assert cut_patches(images, stride).shape[1] == count
    assert torch.equal(cut_patches(images, stride), F.unfold(images, 4, stride=stride).mT)


def test_the_original_profile_is_the_source_s_protocol_and_takes_a_few_steps():
    source = Settings.resolve(profile="original")
    task, recipe = experiment.task_and_recipe(256, 4, source)
    with torch.device("meta"):
        assert sum(weight.numel() for weight in task.build().parameters()) == pytest.approx(14.4e6, rel=0.02)
    assert (task.depth, task.dropout, recipe.batch_size, recipe.epochs, recipe.step_decay) == (6, 0.1, 20, 50, 1e-5)
    rates = [experiment.task_and_recipe(width, 2, source)[1].learning_rate for width in source.widths]
    assert rates == [0.002, 0.001, 0.0005, 0.00025, 0.000125] and recipe.decrement == 0.00000249
    task, recipe = experiment.task_and_recipe(16, 4, Settings.resolve(profile="original", epochs=3))
    data = noise_images(21, 3, 32)
    run = train(Job(task, recipe, Splits(data, test=data)), "cpu")
    assert run.record.steps == 6 and run.record.curve["train/loss"][-1] < 3
    assert right_answers(run).tolist() == task.validate(run.model(), data)["accuracy"].tolist()


def test_rollout_and_distance_on_known_attention():
    to_last = torch.zeros(2, 1, 8, 65, 65)
    to_last[..., -1] = 1
    assert attention.rollout(to_last)[0].tolist() == [0] * 63 + [1]
    assert not attention.attention_distance(torch.eye(65).expand(2, 1, 8, 65, 65), 4).any()
    assert attention.attention_distance(torch.ones(1, 1, 1, 65, 65), 4).item() == pytest.approx(16.5, abs=0.1)
