"""`interpret`: what it finds, what held-out pairs keep it from, and the layers and tensors that it takes."""

import pytest
import torch

from repbook import UserError
from repbook.invertible_interpretation import interpret


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_planted_concept_is_found_and_can_be_swapped():
    mixing, concepts = torch.linalg.qr(torch.randn(4, 4)).Q, torch.randn(2, 1500, 4)
    concepts[1, :, 0] = 0.98 * concepts[0, :, 0] + 0.2 * concepts[1, :, 0]
    a, b = concepts @ mixing
    found = interpret({"first": (a, b)}, blocks=2, width=16, steps=250, device="cpu")
    edited = found.swap(a, a.flip(0), "first") @ mixing.T
    assert found.sizes == {"first": 1, "residual": 3}
    assert torch.corrcoef(torch.stack([edited[:, 0], concepts[0, :, 0].flip(0)]))[0, 1] > 0.95
    assert torch.corrcoef(torch.stack([edited[:, 1], concepts[0, :, 1]]))[0, 1] > 0.8


def test_pairs_that_differ_in_one_concept_find_it_too():
    mixing, concepts = torch.linalg.qr(torch.randn(4, 4)).Q, torch.randn(2, 1500, 4)
    concepts[1, :, 1:] = 0.98 * concepts[0, :, 1:] + 0.2 * concepts[1, :, 1:]
    a, b = concepts @ mixing
    found = interpret({"first": (a, b)}, differing=["first"], blocks=0, steps=800, device="cpu")
    edited = found.swap(a, a.flip(0), "first") @ mixing.T
    assert found.sizes == {"first": 1, "residual": 3}
    torch.testing.assert_close(edited, torch.cat([concepts[0, :, :1].flip(0), concepts[0, :, 1:]], 1), atol=0.4, rtol=0)
    with pytest.raises(UserError, match="'second', which has no pairs"):
        interpret({"first": (a, b)}, differing=["second"])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({}, "at least one concept"),
        ({"a": (torch.ones(3, 8), torch.ones(4, 8))}, "one shape"),
        ({"a": (torch.ones(30, 8), torch.ones(30, 8))}, "never varies"),
        ({"a": (torch.eye(8), torch.eye(8))}, "at least 25"),
        ({"a": (torch.eye(8), torch.eye(8) / 0)}, "NaN"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(UserError, match=message):
        interpret(pairs)


def erased(found, known, z):
    usual = found.factors(known)["cast"].mean(dim=0)
    return found.latents(found.factors(z) | {"cast": usual.expand(len(z), -1)})


def test_with_few_pairs_the_linear_map_is_kept_and_unseen_pairs_come_closer():
    content = torch.randn(600, 96) @ torch.randn(96, 96) / 10
    a, b = content + 0.1 * torch.randn(2, 600, 96) + torch.tensor([0, 1]).view(2, 1, 1) * torch.randn(96) / 2
    found = interpret({"cast": (a[:60], b[:60])}, differing="cast", blocks=1, width=32, steps=160, device="cpu")
    assert found.scores["kept"].idxmax() == "linear" and len(found.scores) > 2
    new_a, new_b = (erased(found, a[:60], side[60:]) for side in (a, b))
    assert (new_a - new_b).norm(dim=1).mean() < 0.4 * (a - b).norm(dim=1).mean()
    assert (new_a - a[60:]).var(dim=0).sum() < 0.1 * a.var(dim=0).sum()  # The content is still there.


def test_a_faint_shortcut_with_many_values_is_taken_out_whole():
    content, marks = torch.randn(1000, 64), 0.2 * torch.randn(10, 64)
    a, b = content + marks[torch.randint(10, (2, 1000))]
    found = interpret({"cast": (a, b)}, differing="cast", blocks=0)
    assert found.sizes["cast"] in (8, 9)
    assert (erased(found, a, a) - erased(found, a, b)).square().sum() < 0.05 * (a - b).square().sum()


@pytest.mark.parametrize(
    ("moved", "differing", "message"), [(1, ["cast"], "row i"), (1, [], "row i"), (0, [], "add differing")]
)
def test_pairs_that_are_out_of_step_or_of_the_other_kind_are_refused(moved, differing, message):
    a = torch.randn(500, 32)
    with pytest.raises(UserError, match=message):
        interpret({"cast": (a, (a + torch.randn(32)).roll(moved, dims=0))}, differing=differing, blocks=0)


def test_a_flow_is_kept_where_the_concept_is_bent():
    shared, free = torch.randn(3000, 1) + 0.1 * torch.randn(3000, 2), torch.randn(3000, 2, 3)
    a, b = torch.cat([(shared + (2 * free[..., 0]).sin())[..., None], free], dim=2).unbind(dim=1)
    found = interpret({"bent": (a, b)}, blocks=2, width=16, steps=300, device="cpu")
    assert found.scores["kept"].idxmax().startswith("flow")
    factor = found.factors(a)["bent"][:, 0]
    assert torch.corrcoef(torch.stack([factor, shared[:, 0]]))[0, 1].abs() > 0.9


@pytest.fixture(scope="module")
def planted():
    """Pairs that differ along one faint direction of 300, one of which never varies."""
    generator = torch.Generator().manual_seed(0)
    content, noise, marks = (
        torch.randn(size, generator=generator) for size in ((500, 300), (2, 500, 300), (2, 500, 1))
    )
    direction = torch.eye(300)[-2]
    z = content * torch.linspace(3, 0, 300) + 0.01 * noise * (torch.arange(300) < 299) + 0.3 * marks * direction
    found = interpret({"mark": tuple(z)}, differing="mark", components=8, blocks=1, width=8, steps=150, device="cpu")
    return found, z[0], direction


def test_a_faint_concept_lands_in_its_factor_and_the_rest_is_kept(planted):
    found, z, direction = planted
    edited = found.swap(z, z.flip(0), "mark")
    assert sum(found.sizes.values()) == 300 and torch.allclose(found.latents(found.factors(z)), z, atol=1e-3)
    assert torch.corrcoef(torch.stack([edited @ direction, z.flip(0) @ direction]))[0, 1] > 0.9
    assert (edited - z).square().mean() < 0.05 * z.var()


def test_the_log_determinant_is_autograd_s(planted):
    found, z, _ = planted
    jacobian = torch.autograd.functional.jacobian(lambda row: found.flow(row[None])[0][0], z[0])
    assert found.flow(z[:1])[1].item() == pytest.approx(jacobian.double().slogdet().logabsdet.item(), abs=0.05)


def test_other_precisions_and_arrays_are_taken_and_another_width_is_refused(planted):
    found, z, _ = planted
    for given in (z.double(), z.numpy()):
        assert torch.allclose(found.between(given, given, 0.5), z, atol=1e-3)
    with pytest.raises(UserError, match=r"\[n, 300\].*\[500, 10\]"):
        found.factors(z[:, :10])


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_results_come_back_on_the_device_of_the_input(planted):
    found, z, _ = planted
    assert found.walk(z.cuda(), "mark", 2).is_cuda
    assert torch.allclose(found.swap(z.cuda(), z.flip(0).cuda(), "mark").cpu(), found.swap(z, z.flip(0), "mark"))
