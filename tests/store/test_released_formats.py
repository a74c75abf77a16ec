"""What the release stored still opens. Each file in `released/` was written by its format's first release."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import toy
from notebook_cells import define

from repbook.evidence import read_results
from repbook.settings import environment
from repbook.store import Record, inventory, stored_arrays
from repbook.store.code import fingerprint
from repbook.store.records import read_record
from repbook.training import Job, Recipe, Splits, Task, train
from repbook.training.splits import digest
from repbook.workbench import Classifier

STORED = Path(__file__).with_name("released")


def pictures():
    counts = torch.arange(32 * 784)
    split = {"pixels": (counts * counts % 251).byte().view(32, 1, 28, 28), "labels": torch.arange(32) % 10}
    return Splits(split, split)


def own_job(seed):
    """A task that a reader wrote. Its data is named, since random numbers may differ between machines."""
    job = toy.job(seed)
    return Job(job.task, job.recipe, Splits(job.data.train, job.data.validation, origin="toy"), seed)


@dataclass(frozen=True)
class Named(Task):
    """A task with the name, version and settings that chapter 3's had when the keys were written down."""

    name, version = "vit-sweep", 2
    build = loss = None

    flips: bool = True
    shift: int = 0
    whiten: bool = True
    smoothing: float = 0.0
    width: int = 16
    stride: int = 4
    depth: int = 6
    dropout: float = 0.0
    as_source: bool = False
    stem: bool = False
    pooling: bool = False
    position_scale: float = 0.3


def keyed_jobs():
    muon = Recipe(2, 64, 1e-2, "muon", 0.01, schedule="warmup_linear", sam=0.1, max_steps=5)
    return [Job(Named(), muon, pictures()), own_job(0)]


def holds(new, old):
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.fixture
def released_store(store):
    return shutil.copytree(STORED / "store", store)


def test_a_released_job_keeps_its_key():
    assert [job.key for job in keyed_jobs()] == json.loads((STORED / "keys.json").read_text())[1:]


def test_code_that_calls_the_library_keeps_its_fingerprint():
    """The release gave this value. It would change if one of these gained or lost another library's decorator."""
    names = define("from repbook.training import *\nfrom repbook.layers import *\nfrom repbook.analysis import *")
    used = "evaluate shifted sweep train attention dropout layers_of project cka linear_probe ridge_probe"
    assert fingerprint([names[name] for name in used.split()]).digest == "b1018389d123ca4c"


def test_a_results_file_opens_whole():
    assert holds(read_results(STORED / "results.json").as_json(), json.loads((STORED / "results.json").read_text()))


def test_a_run_whose_model_has_left_the_library_opens_whole_with_its_weights(released_store):
    (folder,) = released_store.glob("runs/class-token-*")
    record = read_record(folder / "record.json")
    assert holds(record.model_dump(), json.loads((folder / "record.json").read_text()))
    assert digest(safetensors.torch.load_file(folder / next(iter(record.shards)))) == record.digest
    assert folder.name in [entry.name for entry in inventory.entries()]


def test_a_reader_s_run_is_found_with_its_weights(released_store):
    job = own_job(0)
    written = json.loads((released_store / "runs" / job.key / "record.json").read_text())
    run = train(job, "cpu")
    assert run.origin == "stored" and holds(run.record.model_dump(), written)
    batch = job.task.prepare(job.data.validation)
    loss = job.task.validate(run.model(), batch)["loss"].mean().item()
    assert loss == pytest.approx(written["curve"]["validation/loss"][-1], rel=0.1)


def test_a_checkpoint_is_resumed(released_store, capsys):
    run = train(own_job(1), "cpu")
    assert "Resuming toy (seed 1) at step 20" in capsys.readouterr().err and run.record.steps == 42


def test_arrays_are_read(released_store):
    assert np.array_equal(stored_arrays("numbers", {"n": 3}, pytest.fail)["values"], np.arange(3))


def test_every_committed_record_opens():
    paths = list(environment.committed_runs_dir().glob("*/*/record.json"))
    assert paths and all(Record.model_validate_json(path.read_bytes()).key == path.parent.name for path in paths)


def test_a_classifier_of_format_1_predicts_as_it_did():
    """It was fitted to points of unit spread about (-3, -3) for "low" and (3, 3) for "high"."""
    found = Classifier.load(STORED / "classifier.safetensors").predict(np.array([[-3.0, -3], [3, 3], [40, -40]]))
    assert found["predicted"][:2].tolist() == ["low", "high"] and found["confidence"][:2].min() > 0.9
    assert found["unfamiliar"].tolist() == [False, False, True]
