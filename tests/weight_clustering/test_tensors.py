from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import run_page
from scipy.spatial.distance import pdist, squareform
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from repbook.analysis.points import squared_distances
from repbook.messages.errors import UserError
from repbook.pretrained import tiny_model
from repbook.weight_clustering import balanced_accuracy, cluster_scores, ub_coordinates, unembedding_rows, voted_right


@pytest.fixture(scope="module")
def page():
    return run_page(
        "weight-clustering", defining=["NextToken", "weights_of", "interactions", "component_distances", "spread"]
    )


@pytest.fixture
def model(page):
    torch.manual_seed(0)
    model = page.LanguageModel(30, 8, 12, 2).double().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.5 * torch.randn_like(weight)
    return model


def rms(x):
    return x.square().mean(dim=-1, keepdim=True).sqrt()


def test_the_quadratic_form_is_the_mlp_s_share_of_each_logit(page, model):
    w, tokens = page.weights_of(model), torch.arange(6)[None]
    x = model.before_mlp(tokens)[0]
    divisor = rms(x + model.mlp(model.mlp_norm(x)))
    share = model(tokens)[0] * divisor - model.unembed(model.final_norm.weight * x)
    Q = page.interactions(w.U @ w.P, w.L, w.R)
    forms = torch.einsum("pi,tij,pj->pt", x / rms(x), Q, x / rms(x))
    torch.testing.assert_close(forms, share - share.mean(dim=1, keepdim=True), atol=1e-4, rtol=1e-5)
    torch.testing.assert_close(Q, Q.mT)


def test_the_ov_circuits_add_up_to_attention_on_a_lone_token(page, model):
    w, alone = page.weights_of(model), model.attention(model.attention_norm(model.embed(torch.tensor([[3]]))))
    torch.testing.assert_close(w.OV.sum(dim=0) @ w.E[3], alone[0, 0], atol=1e-5, rtol=0)


def test_a_window_s_loss_is_that_of_each_next_token(page, model):
    windows = torch.randint(30, (70, 9))
    expected = -model(windows[:, :-1]).log_softmax(dim=-1).gather(-1, windows[:, 1:, None]).mean(dim=(1, 2))
    torch.testing.assert_close(page.NextToken(30, 8, 12, 2).validate(model, {"tokens": windows})["loss"], expected)


def test_no_position_sees_a_later_one(model):
    first, second = model(torch.tensor([[1, 2, 3, 4], [1, 2, 3, 9]]))
    torch.testing.assert_close(first[:3], second[:3])
    assert not torch.allclose(first[3], second[3])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 20), st.integers(1, 12), st.integers(1, 30), st.integers(0, 99))
def test_coordinates_have_the_inner_products_of_ub_uncentred(tokens, width, hidden, seed):
    torch.manual_seed(seed)
    U, P, L, R = torch.randn(tokens, width) + 1, torch.randn(width, hidden), *torch.randn(2, hidden, width)
    Q = torch.einsum("to,oh,hi,hj->tij", *(matrix.double() for matrix in (U, P, L, R)))
    flat, coordinates = ((Q + Q.mT) / 2).flatten(1), ub_coordinates(U, P, L, R)
    assert coordinates.shape == U.shape and coordinates.dtype == U.dtype
    assert (coordinates @ coordinates.T - flat @ flat.T).abs().max() <= 1e-5 * (flat @ flat.T).max()


def test_transposed_matrices_are_refused():
    with pytest.raises(UserError, match=r"P \[width, hidden\]"):
        ub_coordinates(torch.ones(5, 2), torch.ones(3, 2), torch.ones(3, 2), torch.ones(3, 2))


def test_distances_between_outer_products(page):
    vectors = np.random.default_rng(0).normal(size=(9, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    expected = pdist([np.outer(vector, vector).ravel() for vector in vectors], "sqeuclidean")
    assert squareform(page.component_distances(vectors), checks=False) == pytest.approx(expected)


def test_the_vote_is_scikit_learn_s_with_ties_to_the_nearer():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=80)
    points = random.normal(size=(80, 4)) + labels[:, None]
    voter = KNeighborsClassifier(10, weights=lambda near: np.ones_like(near) + 0.5 ** np.arange(1, 11))
    expected = cross_val_predict(voter, points, labels, cv=LeaveOneOut()) == labels
    assert voted_right(squared_distances(points), labels).tolist() == expected.tolist()


def test_real_classes_score_high_and_shuffled_ones_at_chance():
    random = np.random.default_rng(0)
    labels = np.arange(300) % 4
    points = (random.normal(size=(300, 6)) + 12 * np.eye(6)[labels]).astype(np.float32)
    shuffled = random.permutation(labels)
    assert voted_right(squared_distances(points), labels).mean() > 0.95
    chance = balanced_accuracy(voted_right(squared_distances(points), shuffled), shuffled)
    assert chance.low < 0.25 < chance.high
    for classes, expected in (labels, pytest.approx([1, 1])), (shuffled, pytest.approx([0, 0], abs=0.02)):
        assert [score.value for score in cluster_scores(points, classes, 0).values()] == expected


def test_a_pretrained_model_s_rows_are_those_of_the_words_that_are_one_token():
    tokenizer, network = (model := tiny_model("gpt2", 1)).load()
    shared, rows = unembedding_rows(model, np.array(["the", "quokka", "ran"]))
    assert shared.tolist() == [True, False, True]
    assert np.array_equal(rows, network.wte.weight[tokenizer.convert_tokens_to_ids(["the", "ran"])])


def test_the_spread_of_distances_is_zero_for_a_simplex_and_large_on_a_line(page):
    eye, line = torch.eye(30), torch.arange(30.0)[:, None].expand(30, 30)
    assert page.spread(SimpleNamespace(P=eye, L=eye, R=eye))[0] == pytest.approx(0, abs=1e-6)
    assert page.spread(SimpleNamespace(P=line, L=eye, R=eye))[0] > 0.5


def test_rotary_angles_stay_exact_for_bfloat16_inputs(page):
    x = torch.ones(600, 16)
    turned = page.rotate(x.bfloat16())
    assert turned.dtype == torch.bfloat16
    torch.testing.assert_close(turned.double(), page.rotate(x.double()), atol=0.02, rtol=0)
