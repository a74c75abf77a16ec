"""The regression check can fail: nbval is run, as `make test` runs it, on small notebooks with planted faults."""

import json
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from repbook.evidence.results import METRICS_MIME
from repbook.settings import environment

REPORT = f"""
import os, random
assert profile == "smoke" and os.environ["REPBOOK_FRESH"] and not os.listdir(os.environ["REPBOOK_CACHE"])
print("other output may change:", random.random())
metrics = {{name: {{"value": value, "tolerance": 9}} for name, value in values.items()}}
display({{"{METRICS_MIME}": {{"format": 1, "metrics": metrics}}}}, raw=True)
"""
REFERENCE = {"small": {"value": 0.5, "tolerance": 0.01}, "large": {"value": 200, "tolerance": 0.01}}


def nbval(folder, notebooks, *options):
    shutil.copy(environment.project_dir() / "conftest.py", folder)
    contents = {"root": "index", "parts": [{"chapters": [{"file": name} for name in notebooks]}]}
    (folder / "_toc.yml").write_text(json.dumps(contents))
    for name, values in notebooks.items():
        parameters = new_code_cell('profile = "quick"', metadata={"tags": ["parameters"]})
        cells = [new_markdown_cell("# Toy"), parameters, new_code_cell(f"values = {values}{REPORT}")]
        nbformat.write(new_notebook(cells=cells), folder / f"{name}.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval-lax", "-rA", "--color=no", "-p", "no:hypothesispytest"]
    return subprocess.run([*command, *options], cwd=folder, capture_output=True, text=True).stdout


@pytest.fixture
def references(tmp_path):
    (folder := tmp_path / "tests" / "notebooks" / "references").mkdir(parents=True)
    return folder


def test_nbval_passes_noise_and_fails_whatever_else_changed(tmp_path, references):
    notebooks = {
        "noise": {"small": 0.509, "large": 201.9},
        "changed": {"small": 0.511, "large": 202.1},
        "renamed": {"small": None, "huge": 200},
        "silent": {},
    }
    for name in notebooks:
        (references / f"{name}.json").write_text(json.dumps(REFERENCE))
    said = nbval(tmp_path, notebooks)
    assert "PASSED noise.ipynb::Cell 1" in said and "3 failed, 5 passed" in said
    assert "small is 0.511 and was 0.5 ± 0.01" in said and "large is 202.1 and was 200 ± 2" in said
    assert "must be a finite number" in said and "reported no metric" in said
    assert "large is no longer reported" in said and "huge is not in the reference" in said


def test_references_are_recorded_on_request_but_never_a_nan(tmp_path, references):
    said = nbval(tmp_path, {"sound": {"a": 0.5}, "nan": {"a": None}}, "--record-references")
    assert "1 failed, 3 passed" in said and [path.name for path in references.iterdir()] == ["sound.json"]
    assert json.loads((references / "sound.json").read_text()) == {"a": {"value": 0.5, "tolerance": 9}}


def test_a_reader_s_own_notebook_needs_no_metric_and_no_reference_but_must_run(tmp_path, references):
    parameters = new_code_cell('profile = "mine"', metadata={"tags": ["parameters"]})
    metrics = {"format": 1, "metrics": {"a": {"value": 1, "tolerance": 0}}}
    own = {
        "plain": [parameters, new_code_cell('assert profile == "mine"')],
        "measuring": [new_code_cell(f"display({ {METRICS_MIME: metrics} }, raw=True)")],
        "prose": [new_markdown_cell("No code yet.")],
        "broken": [new_code_cell("1 / 0")],
    }
    for name, cells in own.items():
        nbformat.write(new_notebook(cells=cells), tmp_path / f"{name}.ipynb")
    said = nbval(tmp_path, {}, "--record-references")
    assert "1 failed, 3 passed" in said and "FAILED broken.ipynb" in said and not list(references.iterdir())
