"""A model written in a notebook: it trains like any other, and editing it is never passed over."""

import sys
from dataclasses import dataclass, replace

import notebook_cells
import pytest
import toy
from torch import nn

from repbook import UserError
from repbook.invertible_interpretation import fitting
from repbook.settings import environment
from repbook.store import measure_once
from repbook.training import Classify, Execution, Job, Recipe, Splits, Task, sharing, stepping, sweep, sweeps, train

pytestmark = pytest.mark.usefixtures("store")
MODEL, define, own_job = notebook_cells.MODEL, notebook_cells.define, notebook_cells.job

TASK = """
from dataclasses import dataclass
from repbook.training import Task

@dataclass(frozen=True)
class Mine(Task):
    name = "mine"

    def build(self):
        return Net(8)

    def loss(self, model, batch):
        return torch.nn.functional.cross_entropy(model(batch["x"]), batch["y"])
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nn.ReLU", "nn.Sigmoid"),
        ("SCALE = 2", "SCALE = 3"),
        ("x * SCALE", "x / SCALE"),
        ("power=1", "power=2"),
        ("lambda x: x + 1, lambda x: x - 1", "lambda x: x + 1, lambda x: x - 2"),
        ("lambda x: x + 1, lambda x: x - 1", "lambda x: x - 1, lambda x: x + 1"),
        ("torch.ones(4)", "torch.zeros(4)"),
        ("rate=0.1", "rate=0.2"),
        ("shift = 0", "shift = 1"),
        ("return -x", "return x"),
        ("times(1)", "times(2)"),
    ],
)
def test_any_edit_that_the_model_can_reach_changes_the_key(old, new):
    assert old in MODEL and own_job(MODEL.replace(old, new)).key != own_job().key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "\n\nSCALE = (2)  # a comment"),
        ("A small network.", "Another docstring."),
        ("def forward(self, x):", "def forward(\n        self, x: torch.Tensor,\n    ) -> torch.Tensor:"),
        ('device="cpu"', 'device="cuda"'),
        ("UNUSED = 1", "UNUSED = 2"),
    ],
)
def test_an_edit_that_cannot_change_the_result_keeps_the_key(old, new):
    assert old in MODEL and own_job(MODEL.replace(old, new)).key == own_job().key


def test_the_fingerprint_is_the_same_under_every_python():
    """This value was found under Python 3.11, 3.12, 3.13 and 3.14. Changing it retrains every reader's models."""
    assert notebook_cells.plain_fingerprint() == "9810316e94ece9ed"


def test_a_constant_that_changes_after_the_job_was_keyed_is_noticed(capsys):
    names = define(MODEL)
    job = replace(own_job(), task=Classify(names["Net"], 8))
    first = train(job, "cpu")
    names["SCALE"] = 5
    assert train(job, "cpu").digest != first.digest
    first.model()
    assert "may not suit" in capsys.readouterr().err


def test_a_model_without_source_is_still_told_from_its_edit():
    def key(source):
        exec(source, names := {"__name__": "__main__"})
        return replace(own_job(), task=Classify(names["Net"], 8)).key

    assert key(MODEL) == key(MODEL) != key(MODEL.replace("x * SCALE", "x / SCALE"))


def test_an_edited_module_beside_the_notebook_changes_the_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    keys = set()
    for use in (
        "import layers\ndef make():\n return layers.net()",
        "def make():\n from layers import net\n return net()",
    ):
        for width in (2, 30):
            (tmp_path / "layers.py").write_text(f"from torch import nn\ndef net():\n return nn.Linear(4, {width})")
            monkeypatch.delitem(sys.modules, "layers", raising=False)
            keys.add(replace(own_job(), task=Classify(define(use)["make"])).key)
    assert len(keys) == 4


def task_job(activation="nn.ReLU"):
    return toy.job(task=define(MODEL.replace("nn.ReLU", activation) + TASK)["Mine"]())


def test_an_edited_task_never_gets_the_old_run(capsys):
    first, same, edited = (train(task_job(name), "cpu") for name in ("nn.ReLU", "nn.ReLU", "nn.Sigmoid"))
    assert first.digest == same.digest != edited.digest and "has changed" in capsys.readouterr().err
    loss = edited.job.task.loss(edited.model(), edited.job.data.validation)
    assert loss.item() == pytest.approx(edited.record.scores["validation/loss"])
    with pytest.raises(UserError, match="both named 'mine'"):
        sweep([task_job(), task_job("nn.Tanh")], "cpu")


def test_a_record_without_a_fingerprint_is_used_and_says_so(capsys):
    run = train(task_job(), "cpu")
    (run.folder / "record.json").write_bytes(run.record.model_copy(update={"code": ""}).encode())
    assert train(task_job("nn.Sigmoid"), "cpu").digest == run.digest
    assert f"repbook store clear {run.job.key}" in capsys.readouterr().err


def interrupt(job, monkeypatch):
    advance = stepping.Stepper.advance
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(stepping.Stepper, "advance", lambda self: advance(self) if self.step < 3 else 1 / 0)
        train(job, "cpu", Execution(checkpoint_seconds=0))


def test_a_checkpoint_is_resumed_only_by_the_code_that_wrote_it(monkeypatch, tmp_path, capsys):
    interrupt(own_job(), monkeypatch)
    interrupt(task_job(), monkeypatch)
    digests = [train(job, "cpu").digest for job in (own_job(), task_job("nn.Sigmoid"))]
    said = capsys.readouterr().err
    assert said.count("Resuming") == said.count("starts again") == 1
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "unbroken"))
    assert digests == [train(job, "cpu").digest for job in (own_job(), task_job("nn.Sigmoid"))]


def test_a_task_needs_no_name():
    @dataclass(frozen=True)
    class Nameless(Task):
        build, loss = toy.Toy.build, toy.Toy.loss
        dropout, poisoned = 0.0, False

    assert train(toy.job(task=Nameless()), "cpu").job.key.startswith("Nameless-")


def test_a_subclass_or_a_patch_of_the_book_s_task_gets_a_key_of_its_own(monkeypatch):
    class Changed(fitting.FactorTask):
        def build(self):
            return nn.Identity()

    def key(kind):
        return Job(kind(4, 1, 8, 0.9), Recipe(1, 8, 0.1), toy.job().data).key

    keys = {key(fitting.FactorTask), key(Changed)}
    monkeypatch.setattr(fitting.Flow, "inverse", lambda self, y: y)
    assert len(keys | {key(fitting.FactorTask)}) == 3


def test_named_arms_come_back_paired_by_seed():
    arms = {"slow": replace(own_job(), recipe=Recipe(1, 50, 1e-5)), "fast": own_job()}
    runs = sweep(arms, "cpu", seeds=[4, 2]) | sweep({"once": replace(own_job(), seed=2)}, "cpu", seeds=1)
    loss = runs.score("validation/loss")
    assert list(loss) == ["slow", "fast", "once"] and loss["once"].isna().to_dict() == {4: True, 2: False}
    assert loss["fast"][4] == train(replace(own_job(), seed=4), "cpu").record.scores["validation/loss"]
    assert loss["fast"][2] == loss["once"][2] and runs.curves("epoch")["fast"].shape == (2, 3)
    assert runs["fast"][0].record.label == "fast, seed 4"
    with pytest.raises(UserError, match="Did you mean 'validation/accuracy'"):
        runs.score("validation/acuracy")


def test_each_arm_may_have_its_own_seeds_or_list_its_jobs():
    job, other = replace(own_job(), seed=7), replace(own_job(), recipe=Recipe(1, 50, 1e-5), seed=1)
    runs = sweep(
        {"twice": job, "named": job, "listed": [other, job]}, "cpu", seeds={"twice": 2, "named": [3], "listed": None}
    )
    seeds = {arm: [run.job.seed for run in runs[arm]] for arm in runs}
    assert seeds == {"twice": [7, 8], "named": [3], "listed": [1, 7]}
    assert runs["listed"][1].digest == runs["twice"][0].digest and runs["listed"][0].record.steps == 2
    assert not sweep({}, "cpu")


def test_a_pool_trains_a_notebook_s_model_to_the_same_bits(monkeypatch, tmp_path):
    here = sweep({"net": own_job()}, "cpu", seeds=2)
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "other"))
    monkeypatch.delenv(environment.WORKERS)
    monkeypatch.setattr(sweeps, "_threads", lambda: 2)
    monkeypatch.setattr(sweeps, "WORTH_A_POOL_SECONDS", 0)
    monkeypatch.setattr(sharing, "Loop", lambda *_: pytest.fail("it trained in this process"))
    there = sweep({"net": own_job()}, "cpu", seeds=2)
    assert [(run.record.key, run.digest) for run in there.runs] == [(run.job.key, run.digest) for run in here.runs]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Classify(nn.Linear(4, 2)), "Give it the class"),
        (lambda: Classify(nn.Linear, 4, outputs=2), "cannot be built"),
        (lambda: Classify(nn.Sequential, nn.Linear(4, 2)), "shared by every run"),
        (lambda: train(toy.job(task=Classify(nn.Linear, 4, 2)), "cpu"), "column named 'labels'"),
        (lambda: sweep([own_job()], seeds=2), "named arms"),
        (lambda: sweep({"a": own_job()}, seeds=0), "at least one seed"),
        (lambda: sweep({"a": own_job()}, seeds={"b": 1}), "every arm and no other"),
        (lambda: sweep({"a": [own_job()]}, seeds=2), "Give it no seeds"),
        (lambda: sweep({"a": [own_job(), own_job()]}), "each only once"),
        (lambda: sweep({"a": "job"}), "needs a Job"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()


def test_scoring_respects_the_micro_batch():
    class Frugal(nn.Linear):
        def forward(self, x):
            assert len(x) <= 4
            return super().forward(x)

    data = own_job().data
    job = Job(Classify(Frugal, 4, 2), Recipe(1, 16, 0.1), Splits(data.train, data.validation, data.validation))
    assert train(job, "cpu", Execution(micro_batch=4)).record.micro_batch == 4


def test_a_measurement_is_computed_again_only_after_an_edit_and_can_be_published(monkeypatch, tmp_path, capsys):
    source = "def triple(x, device):\n print(device)\n return {'y': [3 * x]}"

    def measure(text=source, x=2, device="cpu"):
        return measure_once(define(text)["triple"], x, device=device)

    found = [measure(), measure(device="cuda"), measure(x=1), measure(source.replace("3", "4"))]
    assert [result["y"][0] for result in found] == [6, 6, 3, 8] and capsys.readouterr().out == "cpu\n" * 3
    found[0].export(tmp_path / "published" / "chapter")
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "empty"))
    monkeypatch.setattr(environment, "committed_runs_dir", lambda: tmp_path / "published")
    assert measure().committed and not capsys.readouterr().out
