"""What the loop reports is what happened, for models and tasks as people write them."""

import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from repbook import UserError
from repbook.layers import dropout
from repbook.settings import environment
from repbook.training import Classify, Execution, Job, Recipe, Splits, Task, sharing, sweep, train

pytestmark = pytest.mark.usefixtures("store")
RECIPE = Recipe(4, 32, 0.05)


def blobs(count, seed=0):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return {"x": x, "labels": (x[:, 0] > 0).long()}


def job(task, count=128):
    return Job(task, RECIPE, Splits(blobs(count), blobs(100, 1), blobs(257, 2)))


@dataclass(frozen=True)
class Plain(Task):
    def build(self):
        return nn.Linear(4, 2)

    def loss(self, model, batch):
        return F.cross_entropy(model(batch["x"]), batch["labels"])


class Holder(nn.Linear):
    """It keeps things that its `state_dict` does not."""

    def __init__(self):
        super().__init__(4, 2)
        self.mixing, self.parts = torch.randn(4, 4), {"shift": [torch.randn(4), np.random.rand(4)]}
        self.register_buffer("unsaved", torch.zeros(4), persistent=False)
        self.mean, self.calls, self.scale, self.history = None, 0, random.random(), []

    def forward(self, x):
        if self.training:
            self.calls += 1
            self.history.append(self.calls)
            self.unsaved += 0.01 * np.random.rand()
        shift = self.parts["shift"][0] + torch.from_numpy(self.parts["shift"][1]).float() + self.unsaved - self.mean
        return super().forward(x @ self.mixing + shift) * (self.scale + self.calls / 10)


@dataclass(frozen=True)
class Holding(Plain):
    def build(self):
        return Holder()

    def initialise(self, model, train):
        model.mean = train["x"].mean(0) + 1
        model.parts["shift"][1] += 1


def test_the_model_of_a_run_is_the_one_that_was_scored_and_resumes_as_that(monkeypatch, tmp_path):
    run = train(job(Holding()), "cpu")
    assert Plain().loss(run.model(), run.job.data.test).item() == pytest.approx(run.record.scores["test/loss"])
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "broken"))
    with pytest.raises(ZeroDivisionError):
        list(sharing.train_all([run.job], "cpu", 1, Execution(checkpoint_seconds=0), lambda _, step: 1 / (step - 7)))
    assert train(run.job, "cpu").digest == run.digest


def test_a_model_that_cannot_be_rebuilt_is_refused_and_its_scores_are_kept():
    class Scaled(nn.Linear):
        scaler = None

        def forward(self, x):
            return super().forward(torch.as_tensor(self.scaler.transform(x) if self.scaler else x).float())

    class Fitted(Plain):
        def build(self):
            return Scaled(4, 2)

        def initialise(self, model, train):
            model.scaler = StandardScaler().fit(train["x"] * 3)

    run = train(job(Fitted()), "cpu")
    with pytest.raises(UserError, match="cannot be rebuilt as it was scored"):
        run.model()
    assert run.record.scores["test/loss"] < 0.6


@dataclass(frozen=True)
class Shifting(Plain):
    in_place: bool

    def prepare(self, split):
        return split | {"x": split["x"].mul_(2) if self.in_place else split["x"] * 2}

    def loss(self, model, batch):
        return super().loss(model, batch | {"x": batch["x"].sub_(1) if self.in_place else batch["x"] - 1})


@pytest.mark.parametrize("sam", [0, 0.05])
def test_an_operation_in_place_changes_neither_the_user_s_data_nor_the_result(sam):
    data = job(Plain()).data
    before, recipe = data.fingerprint, Recipe(3, 32, 0.05, sam=sam)
    runs = sweep({own: Job(Shifting(own), recipe, data) for own in (True, False)}, "cpu", seeds=2)
    outcomes = [[(run.digest, run.record.curve, run.record.scores) for run in runs[own]] for own in runs]
    assert data.fingerprint == before and outcomes[0] == outcomes[1]


@pytest.mark.parametrize("convert", [lambda mean: mean, torch.Tensor.item, lambda mean: mean[None]])
def test_a_batch_s_one_number_counts_by_the_batch_s_size(convert):
    class Mean(Plain):
        def validate(self, model, batch):
            return {"label": convert(batch["labels"].float().mean())}

    run = train(job(Mean()), "cpu")
    assert run.record.scores["test/label"] == pytest.approx(run.job.data.test["labels"].float().mean().item())


def test_the_training_loss_is_a_mean_over_examples():
    curve = train(Job(Plain(), Recipe(2, 32, 1e-12), Splits(blobs(33), blobs(33))), "cpu").record.curve
    assert curve["train/loss"] == pytest.approx(curve["validation/loss"])


def test_ignored_labels_count_in_no_mean_and_may_fill_a_batch():
    split = blobs(200)
    split["labels"][20:] = -100
    run = train(Job(Classify(nn.Linear, 4, 2), Recipe(4, 4, 0.05), Splits(split, split)), "cpu")
    logits, labels = run.model()(split["x"][:20]), split["labels"][:20]
    expected = {"accuracy": (logits.argmax(1) == labels).float().mean(), "loss": F.cross_entropy(logits, labels)}
    assert run.record.scores == pytest.approx({f"validation/{name}": own.item() for name, own in expected.items()})


def test_the_splits_columns_are_matched_by_name():
    class Pair(nn.Linear):
        def forward(self, left, right):
            return super().forward(left)

    one = blobs(128) | {"other": blobs(128, 1)["x"]}
    scores = train(
        Job(Classify(Pair, 4, 2), RECIPE, Splits(one, one, dict(reversed(one.items())))), "cpu"
    ).record.scores
    assert scores["test/accuracy"] == scores["validation/accuracy"] > 0.8
    with pytest.raises(UserError, match="give all splits the same ones"):
        train(Job(Classify(Pair, 4, 2), RECIPE, Splits(one, blobs(9))), "cpu")


def normed():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))


LOSSES = {
    "class weights": lambda z, y: F.cross_entropy(z, y, weight=torch.tensor([1.0, 19.0])),
    "ignored labels": lambda z, y: F.cross_entropy(z, y, ignore_index=1),
    "contrastive": lambda z, y: F.cross_entropy(z @ z.T, torch.arange(len(z))),
    "a sum": lambda z, y: F.cross_entropy(z, y, reduction="sum"),
    "a root of the mean": lambda z, y: F.cross_entropy(z, y).sqrt(),
    "fine: weighted examples": lambda z, y: (F.cross_entropy(z, y, reduction="none") * (1 + 18 * y)).mean(),
    "fine: noise and dropout": lambda z, y: F.cross_entropy(dropout(F.dropout(z + torch.randn_like(z)), 0.2), y),
}


@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize("name", LOSSES)
def test_a_micro_batch_is_refused_where_its_pieces_do_not_add_up(name, size):
    class Mine(Plain):
        def loss(self, model, batch):
            return LOSSES[name](model(batch["x"]), batch["labels"])

    rare = blobs(1000) | {"labels": (torch.arange(1000) == 500).long()}
    mine = Job(Mine(), Recipe(1, 100, 0.05, max_steps=1), Splits(rare))
    if name.startswith("fine"):
        assert train(mine, "cpu", Execution(micro_batch=size)).record.micro_batch == size
    else:
        with pytest.raises(UserError, match=r"do not add up.*lower the recipe's batch_size"):
            train(mine, "cpu", Execution(micro_batch=size))


@dataclass(frozen=True)
class Frozen(Plain):
    def build(self):
        return normed()

    def initialise(self, model, train):
        model[:2].requires_grad_(False).eval()


def test_batch_normalisation_takes_a_micro_batch_only_if_it_is_frozen_and_stays_frozen():
    with pytest.raises(UserError, match="batch normalisation"):
        train(job(Classify(normed)), "cpu", Execution(micro_batch=8))
    assert train(job(Frozen()), "cpu", Execution(micro_batch=8)).model()[1].num_batches_tracked == 0


def test_batch_normalisation_trains_with_a_last_batch_of_one():
    assert train(job(Classify(normed), count=129), "cpu").record.scores["test/accuracy"] > 0.8
    with pytest.raises(UserError, match="batch_size of at least 2"):
        train(Job(Classify(normed), Recipe(1, 1, 0.1), Splits(blobs(4))), "cpu")


class Examples(Dataset):
    def __init__(self, example):
        self.example, self.split = example, blobs(64)

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.example(self.split["x"][index], self.split["labels"][index].item())


@pytest.mark.parametrize(
    "split",
    [
        {"x": blobs(64)["x"].double().numpy(), "labels": blobs(64)["labels"].int().numpy()},
        {"x": blobs(64)["x"].tolist(), "labels": blobs(64)["labels"].tolist()},
        TensorDataset(*blobs(64).values()),
        Examples(lambda x, label: (x.numpy(), label)),
        Examples(lambda x, label: {"x": x.tolist(), "labels": label}),
    ],
)
def test_arrays_and_data_sets_are_the_same_data_as_tensors(split):
    assert Splits(split, split).fingerprint == Splits(blobs(64), blobs(64)).fingerprint


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"x": ["a text"]}, "column 'x' of the train split is not an array of numbers"),
        (DataLoader(Examples(max)), "is a DataLoader"),
        (np.zeros((3, 2)), "Give arrays by name"),
        (Examples(lambda x, label: (x + torch.rand(1), label)), "random transforms"),
        (Examples(lambda x, label: (x[label:], label)), "Pad or resize"),
    ],
)
def test_data_that_cannot_be_held_as_tensors_is_refused_by_name(split, message):
    with pytest.raises(UserError, match=message):
        Splits(split)


def test_a_curve_s_suggestion_is_a_curve():
    runs = sweep({"a": job(Plain())}, "cpu")
    for name in ("loss", "test/loss"):
        with pytest.raises(UserError, match=r"Did you mean 'train/loss' or 'validation/loss'\?"):
            runs.curves(name)
