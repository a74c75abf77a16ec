"""The ways from the site to the library: the wheel, the repository and Colab."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from pages import with_a_lab

from repbook import cli
from repbook.edition import colab, execution, labs, notebooks
from repbook.edition.chapters import CHAPTERS
from repbook.edition.site import downloads
from repbook.settings import environment

ROOT = environment.project_dir()
ADDRESS, COMMIT, FIRST = "https://github.com/owner/book", "0123abc", CHAPTERS[0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """What plain `jupyter-book build .` makes of the page on installing and of a chapter's first cells."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "book" / "guide").mkdir(parents=True)
    shutil.copy(ROOT / f"{downloads.GUIDE}.md", folder / "book" / "guide")
    parameters = new_code_cell("seed = 0", metadata={"tags": ["parameters"]})
    lab = new_markdown_cell("You will learn.", metadata={"tags": ["lab"]})
    cells = [notebooks.read(FIRST.notebook).cells[0], new_markdown_cell("# A chapter"), lab, parameters]
    nbformat.write(new_notebook(cells=cells), folder / f"{FIRST.page}.ipynb")
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    config["sphinx"]["extra_extensions"].remove("autoapi.extension")  # It is slow, and only the reference needs it.
    contents = {"format": "jb-book", "root": downloads.GUIDE, "chapters": [{"file": FIRST.page}]}
    for name, content in {"_config.yml": config, "_toc.yml": contents}.items():
        (folder / name).write_text(yaml.safe_dump(content))
    command = [Path(sys.executable).with_name("jupyter-book"), "build", "."]
    variables = {environment.REPOSITORY: f"{ADDRESS}.git", "GITHUB_SHA": COMMIT}
    subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
    assert not list(folder.glob("book/**/*.whl"))
    return folder / "_build" / "html"


def page_of(site, name):
    return BeautifulSoup((site / f"{name}.html").read_text(encoding="utf-8"), "html.parser")


@pytest.mark.parametrize("name", [downloads.GUIDE, FIRST.page])
def test_plain_jupyter_book_gives_the_wheel_and_names_the_repository(site, name):
    page = page_of(site, name)
    wheel = (site / name).parent / page.select_one("a[href$='.whl']")["href"]
    assert "repbook/cli.py" in ZipFile(wheel).namelist()
    assert f"pip install git+{ADDRESS}" in page.article.get_text()
    assert page.article.find(href=ADDRESS) and page.select_one(".btn-source-repository-button")["href"] == ADDRESS


def test_the_workflow_puts_each_notebook_where_the_link_to_colab_points(site, tmp_path):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    job = yaml.safe_load((ROOT / ".github/workflows/book.yml").read_text())["jobs"]["colab"]
    variables = os.environ | {"RUNNER_TEMP": str(tmp_path), "GITHUB_SHA": COMMIT, "GIT_CONFIG_GLOBAL": os.devnull}

    def shell(script, folder=tmp_path):
        return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=variables)

    shell("git init --bare origin")
    shell('tar --create --file "$RUNNER_TEMP/artifact.tar" .', site)  # As actions/upload-pages-artifact packs it.
    for _ in range(2):  # The second push finds the branch of the first.
        shell("rm -rf clone; git init clone; git -C clone remote add origin ../origin")
        shell(job["steps"][-1]["run"], clone)
    names = sorted([*(chapter.notebook.name for chapter in CHAPTERS), *map(labs.file_name, with_a_lab())])
    links = {"Open in Colab": FIRST.notebook.name, "open the lab in Colab": labs.file_name(FIRST)}
    for words, expected in links.items():
        link = page_of(site, FIRST.page).find("a", string=words)["href"]
        branch, name = link.removeprefix("https://colab.research.google.com/github/owner/book/blob/").split("/")
        assert name == expected and shell(f"git ls-tree --name-only {branch}", origin).decode().split() == names
        first = nbformat.reads(shell(f"git show {branch}:{name}", origin).decode(), 4).cells[0]
        assert first.cell_type == "code" and first.source.endswith(f"--quiet {ADDRESS}/archive/{COMMIT}.zip")


def test_the_lab_is_the_page_s_first_download_and_only_lessons_have_one(site):
    link = page_of(site, FIRST.page).article.select_one("a[href$='.ipynb'], a[href$='.whl']")
    assert link["href"] == labs.file_name(FIRST) and link.has_attr("download")
    assert notebooks.read(site / "book" / link["href"]).cells[0].source.startswith("# Lab: ")
    assert {path.name for path in site.glob("book/*.ipynb")} == set(map(labs.file_name, with_a_lab()))


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_a_notebook_for_colab_has_the_chapter_s_code_and_links_that_lead_somewhere(chapter):
    committed = notebooks.read(chapter.notebook)
    copy = colab.notebook(committed, ADDRESS)
    nbformat.validate(copy)
    del copy.cells[0]
    for cell in filter(notebooks.is_folded, copy.cells):
        cell.source = cell.source.partition("\n")[2]  # The form's title.
    assert notebooks.fingerprint(copy) == notebooks.fingerprint(committed)
    assert not any(cell.get("outputs") for cell in copy.cells)
    prose = "".join(cell.source for cell in copy.cells if cell.cell_type == "markdown")
    assert f"]({ADDRESS}/blob/" in prose and "](guide/" not in prose and ".whl" not in prose


def test_the_first_cell_for_colab_does_nothing_where_the_library_is_installed(tmp_path):
    notebook = colab.notebook(notebooks.read(FIRST.notebook), (tmp_path / "nothing").as_uri())
    del notebook.cells[1:]
    outcome = execution.execute(notebook, {}, {})
    assert outcome.failure is None and outcome.notebook.cells[0].outputs == []


def test_only_a_repository_on_github_is_linked_to_colab(monkeypatch):
    monkeypatch.setenv(environment.REPOSITORY, "https://codeberg.org/owner/book")
    text = downloads.other_ways(FIRST)
    assert "pip install git+https://codeberg.org/owner/book" in text and "colab" not in text.lower()


@pytest.mark.parametrize("address", ["https://name:secret@github.com/owner/book", "/home/name/book"])
def test_a_private_address_never_reaches_a_page(tmp_path, monkeypatch, capsys, address):
    monkeypatch.setenv(environment.REPOSITORY, address)
    assert cli.main(["build", "--out", str(tmp_path)]) == 2
    said = capsys.readouterr().err
    assert "must be a public address" in said and "secret" not in said and not (tmp_path / "html").exists()
