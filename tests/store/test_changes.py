"""The store never serves another experiment's result after its data, its code or its files have changed."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import InitVar, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import toy
from notebook_cells import define
from sklearn.feature_extraction.text import TfidfVectorizer
from torch import nn

from repbook import UserError
from repbook.messages.progress import notify
from repbook.store import arrays, inventory, measure_once, stored_arrays
from repbook.store.code import fingerprint
from repbook.store.locks import lock_for
from repbook.training import Classify, Execution, Job, Recipe, Splits, Task, sharing, sweep, train

RECIPE = Recipe(4, 32, 0.05)


@pytest.fixture(autouse=True)
def _in_a_project(store, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in {"package", "package.metrics", "helper"} & sys.modules.keys():
        del sys.modules[name]


def blobs(seed):
    x = torch.randn(128, 4, generator=torch.Generator().manual_seed(seed))
    return {"x": x, "labels": (x[:, 0] > 0).long()}


def accuracy(job):
    return train(job, "cpu").record.scores["test/accuracy"]


@pytest.mark.parametrize("origin", [None, "computed"])
@pytest.mark.parametrize("how", ["assigned", "in place", "through NumPy", "replaced"])
def test_labels_that_are_changed_after_a_run_give_another(how, origin):
    job = Job(Classify(nn.Linear, 4, 2), RECIPE, data := Splits(blobs(0), test=blobs(1), origin=origin))
    assert accuracy(job) > 0.9
    labels = data.train["labels"]
    if how == "assigned":
        data.train["labels"] = 1 - labels
    elif how == "replaced":
        job = replace(job, data=replace(data, train=data.train | {"labels": 1 - labels}))
    else:
        (labels if how == "in place" else labels.numpy())[:] ^= 1
    assert accuracy(job) < 0.1


class FirstOnly(nn.Linear):
    def forward(self, first, second):
        return super().forward(first)


def two_inputs(*order):
    splits = (blobs(seed) | {"noise": blobs(seed + 9)["x"]} for seed in range(3))
    return Job(Classify(FirstOnly, 4, 2), RECIPE, Splits(*({name: own[name] for name in order} for own in splits)))


def as_an_earlier_release_stored_it(run, **changes):
    written = json.loads((run.folder / "record.json").read_text()) | {"key": run.job.earlier_key} | changes
    (run.folder / "record.json").write_text(
        json.dumps({name: written[name] for name in written.keys() - {"files", "columns"}})
    )
    run.folder.rename(run.folder.with_name(run.job.earlier_key))


def test_the_order_of_a_classifier_s_inputs_counts_and_an_earlier_release_s_run_is_found_only_by_its_own():
    right, wrong = two_inputs("x", "noise", "labels"), two_inputs("noise", "x", "labels")
    as_an_earlier_release_stored_it(train(right, "cpu"))
    runs = sweep([right, wrong], "cpu")
    assert [run.record.columns is None for run in runs] == [True, False] and runs[0].model()
    assert runs[0].record.scores["test/accuracy"] > 0.8 > 0.7 > runs[1].record.scores["test/accuracy"]


def test_a_task_may_take_its_columns_by_place_too():
    @dataclass(frozen=True)
    class ByPlace(Task):
        def build(self):
            return nn.Linear(4, 2)

        def loss(self, model, batch):
            return nn.functional.cross_entropy(model(next(iter(batch.values()))), batch["labels"])

    jobs = [replace(two_inputs(*order, "labels"), task=ByPlace()) for order in (("x", "noise"), ("noise", "x"))]
    assert train(jobs[0], "cpu").record.scores["test/loss"] < 0.4 < train(jobs[1], "cpu").record.scores["test/loss"]
    with pytest.raises(UserError, match="only in the order of their columns"):
        sweep(jobs, "cpu")


def test_a_measure_of_a_run_follows_its_test_split():
    def right(run):
        return (run.model()(run.job.data.test["x"]).argmax(1) == run.job.data.test["labels"]).float().mean()

    tests = blobs(1), blobs(1) | {"labels": 1 - blobs(1)["labels"]}
    runs = [train(Job(Classify(nn.Linear, 4, 2), RECIPE, Splits(blobs(0), test=test)), "cpu") for test in tests]
    assert runs[0].digest == runs[1].digest
    assert [float(measure_once(right, run)) for run in runs] == [run.record.scores["test/accuracy"] for run in runs]


@pytest.mark.parametrize(
    "use",
    [
        "import package.metrics\ndef f():\n return package.metrics.scale(1)",
        "def f():\n import package.metrics\n return package.metrics.scale(1)",
        "def f():\n from package import metrics\n return metrics.scale(1)",
        "import package.metrics\ndef f(module=package.metrics):\n return module.scale(1)",
    ],
)
@pytest.mark.parametrize("marker", ["__init__.py", "notes.txt"])
def test_a_module_within_a_package_is_followed(use, marker):
    Path("package").mkdir()
    Path("package", marker).touch()
    for factor in (2, 100):
        Path("package/metrics.py").write_text(f"def scale(x):\n return x * {factor}\n")
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module("package.metrics"))
        assert float(measure_once(define(use)["f"])) == factor


def test_a_file_that_is_saved_while_its_old_code_runs_is_not_credited_with_the_old_result():
    Path("helper.py").write_text("import math\ndef f():\n return math.sqrt(4)\n")
    helper = importlib.import_module("helper")
    Path("helper.py").write_text("import math\ndef f():\n return math.sqrt(100)\n")
    assert float(measure_once(helper.f)) == 2
    assert float(measure_once(importlib.reload(helper).f)) == 10


class Plain(Task):
    def __init__(self, width=2):
        self.width = width

    def build(self):
        return nn.Linear(4, self.width)

    def loss(self, model, batch):
        return nn.functional.cross_entropy(model(batch["x"]), batch["labels"])


class Named(Plain):
    name = "named"


@dataclass(frozen=True)
class Derived(Plain):
    half: InitVar[int]

    def __post_init__(self, half):
        object.__setattr__(self, "width", half)


@pytest.mark.parametrize("kind", [Plain, Named, Derived])
def test_a_task_s_attributes_count_however_it_got_them(kind):
    runs = sweep({width: Job(kind(width), RECIPE, Splits(blobs(0))) for width in (2, 8)}, "cpu")
    assert [run.record.parameters for run in runs.runs] == [10, 40]


READERS = {
    "by its name": "pd.read_csv('d.csv').v.sum()",
    "by a name that is put together": "pd.read_csv('.'.join('d csv'.split())).v.sum()",
    "by a library in C": "pyarrow.csv.read_csv('d.csv')['v'][0].as_py()",
    "in a thread": "ThreadPoolExecutor().submit(pd.read_csv, 'd' + str('.csv')).result().v.sum()",
    "in a measure within": "float(measure_once(inner))",
}


@pytest.mark.parametrize("expression", READERS.values(), ids=READERS)
def test_a_measure_is_computed_again_when_a_file_that_it_reads_changes_and_only_then(expression, capsys):
    source = "import pandas as pd, pyarrow.csv\nfrom concurrent.futures import ThreadPoolExecutor\n"
    source += "from repbook.store import measure_once\ndef inner():\n return pd.read_csv('d' + str('.csv')).v.sum()\n"
    names = define(f"{source}def f():\n print('computed')\n open('log.txt', 'a').write('x')\n return {expression}")
    for value in (1, 1, 100, 100):
        Path("d.csv").write_text(f"v\n{value}\n")
        assert float(measure_once(names["f"])) == value
    assert capsys.readouterr().out.count("computed") == 2


def test_a_file_that_appears_is_noticed_in_a_listing_by_its_name_and_behind_a_link():
    names = define(
        "import os\ndef listed():\n return len(os.listdir('real'))\n"
        "def named():\n return os.path.exists('real/a.txt')"
    )
    Path("real").mkdir(), Path("pets").mkdir()
    Path("pets/cat").symlink_to(Path("real").absolute())
    Path("real/up").symlink_to(Path("pets").absolute())
    before = fingerprint(Path("pets")).digest
    assert [float(measure_once(names[name])) for name in ("listed", "named")] == [1, 0]
    Path("real/a.txt").touch()
    assert [float(measure_once(names[name])) for name in ("listed", "named")] == [2, 1]
    assert fingerprint(Path("pets")).digest != before


def configured(folder="."):
    return nn.Linear(4, json.loads(next(Path(folder).glob("con*")).read_text()))


def test_a_model_that_reads_its_configuration_is_trained_again_and_does_not_resume(capsys):
    job, sizes = Job(Classify(configured), RECIPE, Splits(blobs(0))), []
    Path("config.json").write_text("5")
    with pytest.raises(ZeroDivisionError):
        list(sharing.train_all([job], "cpu", 1, Execution(checkpoint_seconds=0), lambda _, step: 1 / (step - 3)))
    for width in (2, 2, 3):
        Path("config.json").write_text(str(width))
        sizes.append(train(job, "cpu").record.parameters)
    said = capsys.readouterr().err
    assert sizes == [10, 10, 15] and said.count("The file config.json has changed") == 2 and "Resuming" not in said


def test_an_earlier_release_s_run_is_found_until_a_file_that_it_names_is_saved():
    Path("config.json").write_text("2")
    names = define("from torch import nn\ndef make():\n return nn.Linear(4, int(open('config.json').read()))")
    as_an_earlier_release_stored_it(run := train(job := Job(Classify(names["make"]), RECIPE, Splits(blobs(0))), "cpu"))
    assert train(job, "cpu").digest == run.digest and train(job, "cpu").record.files is None
    Path("config.json").write_text("3")
    os.utime("config.json", (2**32, 2**32))
    assert train(job, "cpu").record.parameters == 15


def test_an_earlier_release_s_run_is_not_used_if_its_micro_batches_changed_it(capsys):
    def normed():
        return nn.Sequential(nn.Linear(4, 2), nn.BatchNorm1d(2))

    jobs = [Job(task, RECIPE, Splits(blobs(0))) for task in (Classify(nn.Linear, 4, 2), Classify(normed))]
    for run in sweep(jobs, "cpu"):
        as_an_earlier_release_stored_it(run, micro_batch=4)
    assert [run.record.micro_batch for run in sweep(jobs, "cpu")] == [4, None]
    assert "did not add up" in capsys.readouterr().err


def test_a_partial_a_number_a_tensor_and_a_table_can_be_measured():
    def scaled(x, by):
        return x * by

    assert [float(measure_once(partial(scaled, by=by), 2)) for by in (3, 4, 3)] == [6, 8, 6]
    assert np.asarray(measure_once(scaled, torch.ones(2, requires_grad=True), 2)).tolist() == [2, 2]
    assert measure_once(scaled, pd.DataFrame({"a": [1, 2]}), 2)["a"].tolist() == [2, 4]
    with pytest.raises(UserError, match="What lambda returned for 'value' cannot be stored"):
        measure_once(lambda: None)


def test_a_fitted_vectoriser_has_the_same_key_in_every_process():
    code = "from sklearn.feature_extraction.text import TfidfVectorizer as T; from repbook.store.code import *\n"
    code += "print(fingerprint(T().fit(['aa bb', 'cc'])).digest)"
    elsewhere = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip()
    assert elsewhere == fingerprint(TfidfVectorizer().fit(["aa bb", "cc"])).digest


def test_clearing_removes_what_was_left_half_written_but_not_what_is_being_written(store):
    stored_arrays("numbers", {}, lambda: {"values": [1]})
    busy = arrays.path_of("busy", {})
    left = [
        busy.with_name(name) for name in (".0123.partial", ".dead-01.npz.0123.partial", f".{busy.name}.0123.partial")
    ]
    for path in left:
        path.touch()
    with lock_for(busy):
        inventory.clear()
    assert [path.exists() for path in left] == [False, False, True]


def test_control_characters_do_not_reach_the_terminal(capsys):
    label = "a\x1b]0;title\x07\r\x9b"
    notify(label)
    train(replace(toy.job(), label=label), "cpu")
    said = capsys.readouterr().err + str(UserError(label)) + inventory.entries()[0].description
    assert said.count(r"a\x1b]0;title\x07\r\x9b") >= 3 and "\x1b" not in said
