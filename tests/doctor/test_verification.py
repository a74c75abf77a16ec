"""`repbook verify` passes on a true record and fails on a false one."""

import json

import nbformat
import numpy as np
import pytest
import toy

from repbook.doctor import verification
from repbook.doctor.recomputing import compare_arrays, compare_runs
from repbook.edition import publishing
from repbook.edition.chapters import CHAPTERS, Chapter
from repbook.edition.execution import execute
from repbook.settings import environment
from repbook.training import train

PAGE = """
import pathlib
import numpy as np
import torch
import toy
from repbook.evidence import Report
from repbook.settings import environment
from repbook.store import measure_once
from repbook.training import train

environment.committed_runs_dir = lambda: pathlib.Path({folder!r})

def squares(count):
    return dict(values=np.arange(count) ** 2)

report = Report()
report.add_runs([train(toy.job(), "cpu")])
report.add_measurement(measure_once(squares, 5))
if profile == "first":
    for work in (*report.runs, *report.measurements):
        work.export(environment.committed_runs_dir() / "toy")
else:
    import numba
    assert numba.get_num_threads() == torch.get_num_threads() == 1
"""


def test_a_true_edition_passes_and_each_false_record_is_named(tmp_path, monkeypatch, store, capsys):
    folder = tmp_path / "runs"
    cells = [nbformat.v4.new_code_cell("profile = 'first'", metadata={"tags": ["parameters"]})]
    page = nbformat.v4.new_notebook(cells=[*cells, nbformat.v4.new_code_cell(PAGE.format(folder=str(folder)))])
    nbformat.write(page, tmp_path / "toy.ipynb")
    monkeypatch.setenv("PYTHONPATH", toy.ENVIRONMENT["PYTHONPATH"])
    assert execute(page, {}, {}).failure is None
    monkeypatch.setattr(environment, "committed_runs_dir", lambda: folder)
    monkeypatch.setattr(Chapter, "notebook", tmp_path / "toy.ipynb")
    monkeypatch.setattr(publishing, "why_unfit", lambda chapter: None)
    monkeypatch.setitem(verification.MEASUREMENTS, "toy", {"squares": 1})
    for variable in environment.THREAD_VARIABLES:
        monkeypatch.setenv(variable, "2")

    assert verification.verify([Chapter(0, "toy")], 0) == 0
    said = capsys.readouterr().out.splitlines()
    assert "takes about" in said[0] and "identical" in said[1] and said[-1].startswith("2 of 2 agree")

    (record,), (arrays,) = folder.glob("toy/*/record.json"), folder.glob("toy/*.npz")
    written = json.loads(record.read_text())
    written["curve"]["validation/loss"][-1] /= 2
    record.write_text(json.dumps(written))
    np.savez(arrays, __format__=1, values=np.arange(5))
    assert verification.verify([Chapter(0, "toy")], 0) == 1
    said = capsys.readouterr().out
    assert "DIFFERS: 'final validation/loss'" in said and "DIFFERS: 'values'" in said and "0 of 2 agree" in said


def test_rounding_is_allowed_for_but_another_experiment_is_not():
    record = train(toy.job(epochs=30), "cpu").record
    curve = {name: [value * 1.001 for value in values] for name, values in record.curve.items()}
    assert compare_runs(record, record.model_copy(update={"curve": curve, "digest": ""})).agrees
    idle = toy.job(epochs=30, learning_rate=1e-5, optimiser="adamw")
    assert not compare_runs(record, train(idle, "cpu").record).agrees
    assert not compare_runs(record, train(toy.job(epochs=5), "cpu").record).agrees


@pytest.mark.parametrize(
    ("now", "agrees"),
    [
        ({"a": [1.01, np.nan], "b": 0}, True),
        ({"a": [1.1, np.nan], "b": 0}, False),
        ({"a": [np.nan, np.nan], "b": 0}, False),
        ({"a": [1, 1], "b": 0}, False),
        ({"a": [1, np.nan], "b": 1}, False),
        ({"a": [[1, np.nan]], "b": 0}, False),
        ({"a": [1, np.nan]}, False),
    ],
)
def test_arrays_must_have_the_same_names_shapes_gaps_and_values(now, agrees):
    assert compare_arrays({"a": [1, np.nan], "b": 0}, now).agrees == agrees


@pytest.mark.parametrize("chapter", CHAPTERS[:5], ids=lambda chapter: chapter.name)
def test_each_chapter_s_sample_is_published_work_and_follows_the_seed(chapter):
    samples = [verification.sample(chapter, seed) for seed in (0, 0, 1, 2, 3)]
    folder = environment.committed_runs_dir() / chapter.name
    assert samples[0] == samples[1] and samples[0] and all(any(folder.glob(f"{name}*")) for name in samples[0])
    assert any(other != samples[0] for other in samples[2:]) == any(folder.glob("*/record.json"))


def test_every_measurement_that_is_sampled_is_in_the_edition():
    for chapter, functions in verification.MEASUREMENTS.items():
        kept = {path.name.rpartition("-")[0] for path in (environment.committed_runs_dir() / chapter).glob("*.npz")}
        assert functions.keys() <= kept
