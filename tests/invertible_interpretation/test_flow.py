import math

import pytest
import torch
from torch.distributions import MultivariateNormal

from repbook.edition.models import page_models
from repbook.invertible_interpretation import Flow, Interpretation, factor_sizes, pair_loss


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def random_flow(size, blocks, mixing=False):
    flow = Flow(size, blocks, 8, mixing).double()
    for weight in flow.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return flow


@pytest.mark.parametrize(("size", "blocks", "mixing"), [(2, 3, False), (7, 2, False), (5, 2, True), (6, 0, False)])
def test_the_inverse_and_the_log_determinant(size, blocks, mixing):
    flow, z = random_flow(size, blocks, mixing), torch.randn(4, size, dtype=torch.float64)
    y, log_determinant = flow(z)
    torch.testing.assert_close(flow.inverse(y), z)
    jacobians = [torch.autograd.functional.jacobian(lambda row: flow(row[None])[0][0], row) for row in z]
    torch.testing.assert_close(log_determinant, torch.stack(jacobians).slogdet().logabsdet)


def test_actnorm_starts_from_the_data():
    flow, z = Flow(6, 2, 8), 5 * torch.randn(500, 6) + 3
    flow.initialise(z)
    torch.testing.assert_close(torch.std_mean(flow(z)[0], dim=0), (torch.ones(6), torch.zeros(6)), atol=1e-4, rtol=0)


def test_the_pair_loss_is_the_joint_gaussian_s_negative_log_likelihood():
    flow, sigma = random_flow(5, 1), 0.975
    first, second = (flow(torch.randn(9, 5, dtype=torch.float64)) for _ in range(2))
    coupling = torch.tensor([0, sigma, sigma, 0, 0], dtype=torch.float64).diag()
    covariance = torch.eye(10) + torch.kron(1 - torch.eye(2), coupling)
    density = MultivariateNormal(torch.zeros(10).double(), covariance).log_prob(torch.cat([first[0], second[0]], dim=1))
    constant = 5 * math.log(2 * math.pi) + math.log(1 - sigma**2)
    torch.testing.assert_close(
        pair_loss(first, second, coupling.diag() > 0, sigma) + constant, -density - first[1] - second[1]
    )
    on_page = page_models("invertible-interpretation").pair_loss(first[0][0], second[0][0], coupling.diag() > 0, sigma)
    torch.testing.assert_close(on_page + constant, -density[0])


def test_sizes_follow_the_softmax_of_the_shared_variance():
    a, b = torch.randn(2, 20_000, 64)
    half = torch.cat([a[:, :32], b[:, 32:]], dim=1)
    # softmax(0.5, 0, 1) × 64 = 19.7, 11.9 and 32.4.
    assert factor_sizes({"half": (a, half), "none": (a, b)}) == {"half": 19, "none": 11, "residual": 34}
    assert factor_sizes({"half": (a, half), "none": (a, a)}, differing=["none"]) == {
        "half": 19,
        "none": 11,
        "residual": 34,
    }


def test_a_walk_keeps_its_factor_standard_normal_and_the_others_still():
    found = Interpretation(random_flow(5, 1).float(), {"moved": 2, "residual": 3})
    start = {"moved": torch.randn(4000, 2), "residual": torch.randn(4000, 3)}
    end = found.factors(found.walk(found.latents(start), "moved", steps=5)[-1])
    torch.testing.assert_close(end["residual"], start["residual"], atol=1e-3, rtol=0)
    assert end["moved"].std().item() == pytest.approx(1, abs=0.04)
    assert (end["moved"] * start["moved"]).mean().item() == pytest.approx(0.9**5, abs=0.04)
