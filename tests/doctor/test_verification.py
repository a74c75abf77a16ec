"""`repbook verify` passes on a true record and fails on a false one, and `--accept` keeps a harmless change cheap."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import nbformat
import numpy as np
import pytest
import toy
from sklearn.datasets import load_digits

from repbook.analysis import project
from repbook.doctor import verification
from repbook.doctor.comparisons import compare_arrays, compare_pages, compare_runs
from repbook.edition.chapters import CHAPTERS
from repbook.evidence import read_results
from repbook.settings import environment
from repbook.store import library
from repbook.training import Splits, train

PAGE = """
import numpy as np
import toy
from repbook.analysis import mean_cosine, participation_ratio
from repbook.data import Source
from repbook.evidence import Report, mean_of
from repbook.settings import ChapterSettings
from repbook.store import measure_once
from repbook.training import train

class Settings(ChapterSettings):
    chapter = "toy"

def spread(points):
    return {"ratio": participation_ratio(points)}

def cosine(points):
    return mean_cosine(points)

points = np.random.default_rng(0).normal(1, size=(40, 8))
report = Report(Settings.resolve(profile=profile, device="cpu"))
report.add_data(Source("points", "real", "Points"))
(run,) = report.add_runs([train(toy.job(), "cpu")])
found = [report.add_measurement(measure_once(function, points)) for function in (spread, cosine)]
report.metric("mean", mean_of(points[:, 0]))
report.finish()
"""

DRIVER = """
import sys
from repbook.doctor import verification
from repbook.edition import chapters, publishing
from repbook.edition.parameters import Request
from repbook.settings import ChapterSettings

chapters.CHAPTERS = (toy := chapters.Chapter(7, "toy"),)
verification.MEASUREMENTS["toy"], verification.COSTLY = {"spread": 1}, []
for step in sys.argv[1:]:
    if step == "publish":
        request = Request(toy, ChapterSettings.resolve(profile="published"))
        print("status", publishing.publish([request], {}))
    elif step == "accept":
        print("status", verification.accept(0))
    else:
        print("unfit:", publishing.why_unfit(toy))
"""

READER = """
import contextlib, io
profile = "published"
with contextlib.redirect_stdout(io.StringIO()):
    exec(compile(open("page.py").read(), "page.py", "exec"))
print(run.origin, [each.committed for each in found])
"""


class Clone:
    """A copy of the library with a book of one small chapter."""

    def __init__(self, root):
        self.root = root
        shutil.copytree(library.ROOT / "repbook", root / "lib" / "repbook", copy_function=shutil.copy2)
        (root / "book" / "results").mkdir(parents=True)
        (root / "pyproject.toml").touch()
        (root / "page.py").write_text(PAGE)
        cells = [nbformat.v4.new_code_cell("profile = 'quick'", metadata={"tags": ["parameters"]})]
        page = nbformat.v4.new_notebook(cells=[*cells, nbformat.v4.new_code_cell(PAGE)])
        nbformat.write(page, root / "book" / "07_toy.ipynb")

    def edit(self, file, old, new):
        path = self.root / "lib" / "repbook" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, script, *arguments):
        shutil.rmtree(self.root / "store", ignore_errors=True)
        variables = {"PYTHONPATH": os.pathsep.join([str(self.root / "lib"), toy.ENVIRONMENT["PYTHONPATH"]])}
        variables = os.environ | variables | {environment.CACHE: str(self.root / "store")}
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=variables, cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


def test_a_harmless_change_is_accepted_without_retraining_and_one_that_alters_a_number_is_not(tmp_path):
    clone = Clone(tmp_path)
    assert "status 0" in clone.run(DRIVER, "publish")
    clone.edit("training/recipe.py", "must be above 0, not", "has to be positive, and is")
    clone.edit("analysis/points.py", "raise UserError(", "raise UserError('Sorry. ' + ")
    assert clone.run(DRIVER, "ask") == "unfit: None\n"

    clone.edit("training/recipe.py", "return 1.0", "return 2 / 2")
    clone.edit("analysis/geometry.py", "float(participation_ratios(", "float(1 * participation_ratios(")
    said = clone.run(DRIVER, "ask", "accept", "ask")
    assert "make accept" in said and "3 of 3 agree" in said and said.endswith("status 0\nunfit: None\n")
    assert clone.run(READER) == "committed [True, True]\n"

    clone.edit("training/stepping.py", '["peak"] * factor', '["peak"] * factor / 10')
    clone.edit("analysis/geometry.py", "def mean_cosine(", "def mean_cosine(_):\n    return 0.0\n\n\ndef unused(")
    clone.edit("evidence/intervals.py", "UPPER = ", "UPPER = -0.1 + ")
    said = clone.run(DRIVER, "accept", "ask")
    # The cosine is not in the sample, but nothing else reaches the change to it.
    assert said.count("DIFFERS") == 3 and "cosine DIFFERS" in said and "spread agrees" in said
    assert "status 1" in said and "has changed" in said.splitlines()[-1]


def moved(record, name, by):
    curve = record.curve | {name: [*record.curve[name][:-1], record.curve[name][-1] + by]}
    return record.model_copy(update={"curve": curve, "digest": ""})


def test_a_tenth_of_the_rate_and_shuffled_labels_are_not_taken_for_rounding():
    job = toy.job(epochs=30)
    record, arm = train(job, "cpu").record, [train(replace(job, seed=seed), "cpu").record for seed in (1, 2)]
    shuffled = Splits(job.data.train | {"y": job.data.train["y"].roll(1)}, job.data.validation)
    others = toy.job(epochs=30, learning_rate=0.002, muon_learning_rate=0.002), replace(job, data=shuffled)
    assert compare_runs(record, moved(record, "validation/loss", 1e-3), 0.7, arm).agrees
    assert not any(compare_runs(record, train(other, "cpu").record, 0.7, arm).agrees for other in others)
    assert not compare_runs(record, train(toy.job(epochs=5), "cpu").record, 0.7, arm).agrees


@pytest.mark.parametrize(
    ("name", "by", "seeds", "agrees"),
    [
        ("validation/loss", 0.09, (), True),  # Three times the loss, but under 5% of its fall from 2.03.
        ("validation/loss", 0.11, (), False),
        ("validation/accuracy", -0.024, (), True),
        ("validation/accuracy", -0.03, (), False),
        ("validation/accuracy", -0.03, (0.01, -0.03), True),
        ("validation/accuracy", -0.05, (0.01, -0.03), False),
        ("validation/accuracy", np.nan, (), False),
    ],
)
def test_a_loss_is_judged_by_its_fall_and_a_score_by_its_size_or_its_seeds(name, by, seeds, agrees):
    curve = {"validation/loss": [0.03], "validation/accuracy": [0.5]}
    record = train(toy.job(), "cpu").record.model_copy(update={"curve": curve})
    arm = [moved(record, name, each) for each in seeds]
    assert compare_runs(record, moved(record, name, by), 2.03, arm).agrees == agrees


def test_a_measured_score_may_move_by_the_range_of_its_seeds():
    seeds = [{"score": 0.19}, {"score": 0.22}]
    found = [
        compare_arrays({"score": 0.2}, {"score": now}, arm=arm).agrees for now in (0.18, 0.16) for arm in ([], seeds)
    ]
    assert found == [False, True, False, False]


def test_a_map_is_judged_by_its_neighbours_and_not_by_its_coordinates():
    points, others = np.split(load_digits().data[:400], 2)
    first, second, of_others = (
        project(own, "tsne", seed=seed) for own, seed in [(points, 0), (points, 1), (others, 0)]
    )
    assert not compare_arrays({"map": first}, {"map": second}).agrees
    assert compare_arrays({"map": first}, {"map": second}, [points]).agrees
    for clouds in ([points], [others], [points, others]):
        assert not compare_arrays({"map": np.stack([first] * 2)}, {"map": np.stack([second, of_others])}, clouds).agrees


def test_a_page_must_give_its_verdicts_and_intervals_again():
    results = read_results(CHAPTERS[2].results)
    metric = results.metrics["overlap/mean"]
    wider = results.metrics | {"overlap/mean": replace(metric, high=metric.high + 0.001)}
    changes = {"metrics": wider}, {"metrics": {}}, {"claims": results.claims[1:]}
    assert compare_pages(results, results).agrees
    assert not any(compare_pages(results, results.model_copy(update=change)).agrees for change in changes)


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
    assert all(any(environment.committed_runs_dir().glob(f"*/{name}-*.npz")) for name in verification.COSTLY)
