"""`attention` and `dropout` against torch's own, in double precision where rounding matters."""

import pytest
import torch
import torch.nn.functional as F

from repbook.layers import attention, dropout, kernel

SIZES = [*kernel.HEAD_SIZES, 24]


def both(qkv, upstream, reference, **options):
    """The output and the gradient, from ours and from a reference in double precision."""
    torch.manual_seed(0)
    ours = attention(*qkv, **options)
    torch.manual_seed(0)
    theirs = reference(*qkv.double()).float()
    return [(out, *torch.autograd.grad(out, qkv, upstream)) for out in (ours, theirs)]


def random_heads(tokens, size, spread=1):
    torch.manual_seed(tokens)
    return (spread * torch.randn(3, 2, 3, tokens, size)).requires_grad_(), torch.randn(2, 3, tokens, size)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("tokens", "spread"), [(1, 1), (15, 1), (16, 1), (17, 1), (65, 8), (226, 1)])
def test_outputs_and_gradients_are_torch_s(size, tokens, spread):
    results = both(*random_heads(tokens, size, spread), F.scaled_dot_product_attention)
    torch.testing.assert_close(*results, atol=2e-5 * spread**3, rtol=1e-4)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("tokens", [1, 16, 65])
@pytest.mark.parametrize("read", [slice(None), slice(3, 5), slice(0)], ids=["all", "some", "none"])
def test_dropout_matches_autograd_with_the_same_mask_whichever_tokens_are_read(size, tokens, read):
    def defined(query, key, value):
        weights = (query @ key.mT * 0.2).softmax(dim=-1)
        return weights * kernel.dropout_factors(weights.shape, 0.3) @ value

    qkv, gradient = random_heads(tokens, size)
    upstream = torch.zeros_like(gradient)
    upstream[:, :, read] = gradient[:, :, read]
    torch.testing.assert_close(*both(qkv, upstream, defined, dropout_p=0.3, scale=0.2), atol=2e-5, rtol=1e-4)


LAYOUTS = {
    "chunks of one projection": lambda x: [
        part.unflatten(-1, (4, 4)).transpose(1, 2) for part in x.view(2, 9, 48).chunk(3, dim=-1)
    ],
    "features apart": lambda x: x.view(3, 2, 4, 4, 9).mT,
    "unlike strides": lambda x: [
        x.view(6, 4, 9, 4)[:2],
        x.view(6, 9, 4, 4)[2:4].transpose(1, 2),
        x.view(6, 4, 9, 4)[4:],
    ],
    "one tensor for all images": lambda x: [x.view(6, 4, 9, 4)[1].expand(2, -1, -1, -1)] * 3,
    "keys shared by the heads": lambda x: [x.view(6, 4, 9, 4)[:2], *[x.view(6, 4, 9, 4)[2:4, :1]] * 2],
    "fewer queries": lambda x: [x.view(6, 4, 9, 4)[:2, :, :2], *x.view(3, 2, 4, 9, 4)[1:]],
    "no heads": lambda x: x.view(3, 8, 9, 4),
    "no images": lambda x: x.view(3, 2, 4, 9, 4)[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_tensors_that_torch_takes_are_taken(layout):
    x = torch.randn(864, generator=torch.Generator().manual_seed(0)).requires_grad_()
    outputs = [function(*layout(x)) for function in (attention, F.scaled_dot_product_attention)]
    results = [(out, *torch.autograd.grad(out.sum(), x)) for out in outputs]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"is_causal": True}, {"attn_mask": torch.ones(9, 9).triu().bool()}, {"dropout_p": 1}]
)
def test_masks_mean_what_torch_s_mean(options):
    qkv, _ = random_heads(9, 4)
    torch.testing.assert_close(attention(*qkv, **options), F.scaled_dot_product_attention(*qkv, **options))


@pytest.mark.parametrize("size", [4, 24])
@pytest.mark.parametrize("blind", [False, True])
def test_a_learned_bias_gets_torch_s_gradient(size, blind):
    qkv, upstream = random_heads(9, size)
    bias = torch.randn(3, 9, 9)
    bias[0, 2] = -torch.inf if blind else 0  # A query that may read nothing.
    outputs = [function(*qkv, bias.requires_grad_()) for function in (attention, F.scaled_dot_product_attention)]
    results = [(out, *torch.autograd.grad(out, (qkv, bias), upstream)) for out in outputs]
    torch.testing.assert_close(*results, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize("size", [4, 24])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("autocast", [False, True])
def test_the_result_has_torch_s_type(queries, size, dtype, autocast):
    query, *others = random_heads(9, size)[0].to(dtype)
    qkv = query[:, :, :queries], *others
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        torch.testing.assert_close(attention(*qkv), F.scaled_dot_product_attention(*qkv), atol=0.03, rtol=0.02)


def test_small_heads_take_the_kernel_and_torch_func_still_works():
    qkv, _ = random_heads(9, 4)
    out = attention(*qkv)
    assert type(out.grad_fn).__name__ == "AttentionBackward"
    by_func = torch.func.grad(lambda x: attention(*x).square().sum())(qkv)
    torch.testing.assert_close(by_func, *torch.autograd.grad(out.square().sum(), qkv), atol=2e-5, rtol=1e-4)


def test_nan_is_passed_on_to_its_own_image_only():
    qkv = torch.zeros(3, 2, 1, 5, 2)
    qkv[1, 0, 0, 3] = torch.nan
    assert attention(*qkv).isnan().all(dim=(1, 2, 3)).tolist() == [True, False]


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_each_value_independently_at_its_rate(rate):
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(10**6 + 3), rate) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).double().mean().item() == pytest.approx(rate, abs=0.002)
    others = [second, *(first.roll(lag) for lag in (1, 2, 16, 65, 226, 2**16))]
    assert torch.stack([first, *others]).corrcoef()[0, 1:].abs().max() < 0.005


def test_dropout_follows_the_seed_and_does_nothing_outside_training():
    x = torch.ones(50, requires_grad=True)
    torch.manual_seed(0)
    dropped = dropout(x)
    torch.manual_seed(0)
    assert torch.equal(dropped, dropout(x)) and torch.equal(*torch.autograd.grad(dropped.sum(), x), dropped)
    assert torch.equal(dropout(x, training=False), x) and not dropout(x, 1).any()
