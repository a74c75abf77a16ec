"""An edit to repbook's own code is noticed by whatever reaches that code, and by nothing else."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from repbook.store import library

PAGE = """
from repbook.analysis import participation_ratio
from repbook.evidence import Above
from repbook.figures import show
from repbook.training import sweep
"""

WORK = """
import json
import numpy as np
import torch
from repbook import analysis
from repbook.store import measure_once
from repbook.edition.models import page_models
from repbook.training import Job, Recipe, Splits, train

points = np.random.default_rng(0).normal(size=(40, 8))
split = {"pixels": torch.zeros(4, 3, 32, 32, dtype=torch.uint8), "labels": torch.arange(4)}

def spread(points):
    return {"ratio": analysis.participation_ratio(points)}

task = page_models("vit-sweep").ViTTask(24, 8, depth=1)
print(json.dumps({
    "ratio": float(measure_once(spread, points)["ratio"]),
    "map": float(np.abs(analysis.project(points, "pca")).sum()),
    "run": train(Job(task, Recipe(1, 4, 1e-3), Splits(split, split)), "cpu").origin,
}))
"""

SESSION = """
import importlib, json, pathlib
import numpy as np
from repbook.analysis import geometry
from repbook.store import measure_once

def spread(points):
    return {"ratio": geometry.participation_ratio(points)}

def ratio():
    return float(measure_once(spread, np.eye(4))["ratio"])

path = pathlib.Path(geometry.__file__)
path.write_text(path.read_text().replace("float(participation_ratios(", "float(2 * participation_ratios("))
before = ratio()
importlib.reload(geometry)
print(json.dumps([before, ratio()]))
"""


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(library.ROOT / "repbook", tmp_path / "repbook", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@contextmanager
def edited(copy, file, old, new):
    path = copy / "repbook" / file
    source = path.read_text()
    assert old in source
    path.write_text(source.replace(old, new))
    yield
    path.write_text(source)


def run(copy, script):
    (copy / "script.py").write_text(script)
    variables = os.environ | {"REPBOOK_CACHE": str(copy / "store"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, copy / "script.py"], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("evidence/rules.py", "low > ", "low >= ", True),
        ("analysis/points.py", "def as_points(", "def as_points(other, ", True),
        ("analysis/geometry.py", "import numpy as np", "import numpy as np\nnp.seterr(all='raise')", True),
        ("training/stepping.py", "optimiser.step()", "pass", True),
        ("training/stepping.py", "# The same augmentation", "# The very same augmentation", False),
        ("training/stepping.py", "Take one step", "Take a step", False),
        ("training/recipe.py", "must be above 0, not", "has to be positive, and is", False),
        ("training/recipe.py", "if not 0 <= self.warmup < 1:", "if not 0 <= self.warmup < 2:", True),
        ("training/loop.py", "Lower the ", "Try to lower the ", False),
        ("training/loop.py", "Resuming {job.title}", "Going on with {job.title}", False),
        ("training/devices.py", "no CUDA GPU is visible", "torch sees no GPU", False),
        ("training/recipe.py", "return 1.0", "print('constant')\n            return 1.0", False),
        ("figures/outputs.py", "HEIGHT = 400", "HEIGHT = 500", False),
        ("analysis/geometry.py", "as_points(points, at_least=3)", "as_points(points, at_least=4)", False),
        ("analysis/probes.py", "max_iter=1000", "max_iter=10", False),
    ],
)
def test_only_code_that_is_reached_counts(copy, file, old, new, stale):
    before = library.reached(library.imported(PAGE), copy)
    with edited(copy, file, old, new):
        assert (library.reached(library.imported(PAGE), copy) != before) == stale


def test_a_measurement_a_map_and_a_run_follow_the_code_behind_them(copy):
    (copy / "repbook" / "_project").symlink_to(library.ROOT.parent)  # Where a wheel keeps the notebooks.
    first = run(copy, WORK)
    with edited(copy, "analysis/geometry.py", "float(participation_ratios(", "float(2 * participation_ratios("):
        assert run(copy, WORK) == first | {"ratio": pytest.approx(2 * first["ratio"]), "run": "stored"}
    with (
        edited(copy, "analysis/projection.py", '{"map": compute()}', '{"map": 3 * compute()}'),
        edited(copy, "vit_sweep/patches.py", "FLOOR = 0.01", "FLOOR = 0.02"),
    ):
        assert run(copy, WORK) == first | {"map": pytest.approx(3 * first["map"]), "run": "trained"}
        with edited(copy, "training/stepping.py", "optimiser.step()", "pass"):
            assert run(copy, WORK)["run"] == "trained"


def test_an_edit_during_a_session_is_not_credited_to_the_code_that_was_loaded(copy):
    assert run(copy, SESSION) == pytest.approx([3, 6])
    assert run(copy, SESSION) == pytest.approx([6, 6])  # The file holds the edit from the start.
