"""The library on the versions that Colab has. Colab itself cannot be reached from a test."""

import json
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest
from colab_frames import open_output
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from repbook.edition import colab, installing, notebooks
from repbook.edition.chapters import select
from repbook.evidence.results import RESULTS_MIME
from repbook.figures.outputs import PLOTLY_MIME
from repbook.settings import environment

ROOT = environment.project_dir()
VERSIONS = Path(__file__).with_name("colab.txt")
PINS = (line.split("==") for line in VERSIONS.read_text().splitlines() if not line.startswith("#"))
COLAB = {canonicalize_name(name): version for name, version in PINS}
REPLACED = {
    "sphinx": "Jupyter Book 1 needs Sphinx 7",
    "markdown-it-py": "Jupyter Book 1's parser needs version 3",
    "transformers": "chapter 1 gives the blocks of DINOv2 an attention mask, which they take from 5.18 on",
    "huggingface-hub": "that transformers needs it",
    "tokenizers": "that transformers needs it",
    "chardet": "the readers of tables call it with options that version 5 lacks",
}
(CHAPTER,) = select(["weight-clustering"])  # It has menus, sliders and the sketchpad.


def test_our_bounds_admit_colab_s_versions():
    wanted = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    bounds = [(name, each.specifier) for each in wanted if (name := canonicalize_name(each.name)) in COLAB]
    assert {name for name, bound in bounds if COLAB[name] not in bound} <= REPLACED.keys()


def archive_in(folder):
    """The working tree as GitHub serves a commit, at the place where a repository at `folder` would have it."""
    (folder / "archive").mkdir(parents=True)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    with ZipFile(folder / "archive" / f"{installing.BRANCH}.zip", "w") as archive:
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                archive.write(ROOT / name, f"book-{installing.BRANCH}/{name}")
    return folder.as_uri()


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Colab's versions have no wheels for this Python")
def test_a_chapter_installs_the_library_and_runs_and_its_figures_show(tmp_path, monkeypatch, browser):
    for name in ("PYTHONPATH", "GITHUB_SHA", environment.DATA):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    venv.create("colab", with_pip=True)
    python = tmp_path / "colab" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--no-compile", "--requirement", VERSIONS, "papermill"], check=True)
    (site_packages,) = tmp_path.glob("colab/lib/*/site-packages")
    (site_packages / "google" / "colab").mkdir()  # By this package, plotly knows that it is on Colab.
    copy = colab.notebook(notebooks.read(CHAPTER.notebook), archive_in(tmp_path / "repository"))
    Path("in.ipynb").write_bytes(notebooks.serialise(copy))

    variables = {f"JUPYTER_{kind}_DIR": str(tmp_path / ".jupyter") for kind in ("CONFIG", "DATA", "RUNTIME")}
    variables |= {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    papermill = [python, "-m", "papermill", "in.ipynb", "out.ipynb", "-p", "profile", "smoke"]
    subprocess.run(papermill, env=os.environ | variables, check=True)

    listed = json.loads(subprocess.check_output([python, "-m", "pip", "list", "--format", "json"]))
    now = {canonicalize_name(each["name"]): each["version"].partition("+")[0] for each in listed}
    assert "repbook" in now and {name for name in COLAB if now[name] != COLAB[name]} <= REPLACED.keys()
    executed = notebooks.read(Path("out.ipynb"))
    assert notebooks.displayed(executed, RESULTS_MIME)[-1]["claims"]

    plotly_js = (site_packages / "plotly" / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    outputs = [output.data for cell in notebooks.code_cells(executed) for output in cell.outputs if "data" in output]
    plots = [data["text/html"] for data in outputs if PLOTLY_MIME in data]
    assert any('"sliders"' in html for html in plots)
    for html in plots:
        with open_output(browser, html, plotly_js) as page:
            page.locator(".js-plotly-plot .main-svg").first.wait_for()
            assert not page.page_errors()
    (sketchpad,) = (html for html in notebooks.displayed(executed, "text/html") if "repbook-sketchpad" in html)
    assert "It reads a" in open_output(browser, sketchpad, plotly_js).locator("output").inner_text()
