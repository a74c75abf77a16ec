"""A chapter's notebook in a folder of its own, with `repbook` installed from its wheel."""

import json
import os
import subprocess
import sys
from zipfile import ZipFile

import nbformat
import pytest
import toy
from nbformat.v4 import new_code_cell

from repbook.edition import notebooks
from repbook.edition.chapters import CHAPTERS, select
from repbook.evidence.results import RESULTS_MIME
from repbook.settings import environment

(CHAPTER,) = select(["vit-sweep"])
# On loopback, and without the news, updates and extensions for which JupyterLab would go to the internet.
LAB = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--ServerApp.port=0", "--LabApp.extension_manager=readonly"),
    *("--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
]


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_a_notebook_first_says_how_to_get_its_library(chapter):
    first = notebooks.read(chapter.notebook).cells[0]
    assert "`repbook`" in first.source and notebooks.is_install_note(first)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which pip has installed the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=environment.project_dir(), check=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, *folder.glob("*.whl")], check=True)
    return folder / "site"


@pytest.fixture
def variables(installed, tmp_path):
    own = {f"JUPYTER_{kind}_DIR": str(tmp_path / ".jupyter") for kind in ("CONFIG", "DATA", "RUNTIME")}
    own |= {environment.CACHE: str(tmp_path / "store"), environment.DATA: "", "HF_HUB_OFFLINE": "1"}
    return os.environ | own | {"PYTHONPATH": str(installed)}


@pytest.mark.slow
def test_the_installed_command_renders_the_book_with_notebooks_to_download(installed, variables, tmp_path):
    subprocess.run([installed / "bin" / "repbook", "build", "--out", "site"], cwd=tmp_path, env=variables, check=True)
    download = f"_sources/{CHAPTER.page}.ipynb"
    assert download in (tmp_path / "site" / "html" / f"{CHAPTER.page}.html").read_text()
    assert (tmp_path / "site" / "html" / download).read_bytes() == CHAPTER.notebook.read_bytes()
    (packed,), (built,) = tmp_path.glob("site/html/book/*.whl"), installed.parent.glob("*.whl")
    assert set(ZipFile(packed).namelist()) == set(ZipFile(built).namelist())
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "-t", tmp_path / "again", packed], check=True)


@pytest.mark.slow
def test_run_all_in_jupyterlab(browser, installed, variables, tmp_path):
    notebook = notebooks.without_outputs(notebooks.read(CHAPTER.notebook))
    parameters = notebooks.code_cells(notebook)[0]
    parameters.source = parameters.source.replace('profile = "quick"', 'profile = "smoke"')
    notebook.cells.append(new_code_cell("import repbook\nprint('Ran', 'from', repbook.__file__)"))
    nbformat.write(notebook, path := tmp_path / CHAPTER.notebook.name)
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *LAB], cwd=tmp_path, env=variables)
    try:
        info = tmp_path / ".jupyter" / f"jpserver-{server.pid}.json"
        lab = json.loads(toy.wait_for(lambda: info.exists() and info.read_text()))
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(600_000)
        page.goto(f"{lab['url']}lab/tree/{path.name}?token={lab['token']}")

        def choose(menu, command):
            page.locator(".lm-MenuBar-item", has_text=menu).click()
            page.locator(f".lm-Menu-item[data-command='{command}']").click()

        def saved_at_the_end():
            choose("File", "docmanager:save")
            page.wait_for_timeout(10_000)
            cells = notebooks.code_cells(notebooks.read(path))
            errors = [output.evalue for cell in cells for output in cell.outputs if output.output_type == "error"]
            assert not errors
            return cells[-1].outputs

        page.get_by_text("| Idle").wait_for()
        choose("Run", "runmenu:run-all")
        assert toy.wait_for(saved_at_the_end, 900)[0].text.startswith(f"Ran from {installed}")
        assert notebooks.displayed(notebooks.read(path), RESULTS_MIME)[-1]["claims"]
        page.screenshot(path=tmp_path / "lab.png")
        page.locator(".jp-OutputArea .js-plotly-plot .main-svg").first.wait_for(state="attached", timeout=120_000)
    finally:
        server.terminate()
        server.wait()
