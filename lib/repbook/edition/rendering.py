"""Render the site with Jupyter Book, from a copy of the book in which a reader's runs replace the committed ones."""

import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from repbook.edition import chapters, installing, notebooks, own_notebooks, paths, sphinx_process
from repbook.edition.folder import SITE, OutFolder
from repbook.settings import environment


def build(folder: Path) -> int:
    """Render the committed edition. Returns the exit status."""
    out = OutFolder(folder)
    out.reserve()
    return 0 if render(out, own_runs=False) else 1


def render(out: OutFolder, *, own_runs: bool, announce: Sequence[str] = ()) -> bool:
    """Write `html/` and print the pages to `announce`, or else the front page. Returns whether that succeeded.

    With `own_runs`, what was executed into `out`, now or earlier, is shown: a chapter instead of the committed one, and
    a reader's notebook as a further page. A warning is a failure, unless the site holds such a page.
    """
    installing.repository()  # A wrong address is refused here, as Sphinx would bury the reason in a traceback.
    print("Rendering the site", flush=True)
    with tempfile.TemporaryDirectory(prefix="repbook-site-") as scratch:
        source, site = Path(scratch).resolve() / "source", Path(scratch).resolve() / "html"
        _copy_book(source)
        if own_runs:
            _overlay(source, out)
            _add_own_notebooks(source, out)
        status = sphinx_process.run(source, site, strict=not (source / own_notebooks.FOLDER).exists())
        if status in (0, sphinx_process.WARNED):
            out.replace_site(site)
            for page in announce or ["index"]:
                print(f"Open {(out.root / SITE / f'{page}.html').as_uri()}", flush=True)
    if status:
        print("repbook: the site did not build cleanly; the cause is above.", file=sys.stderr)
    return not status


def _copy_book(source: Path) -> None:
    project = environment.project_dir()
    unwanted = shutil.ignore_patterns("runs", "_build", ".*")
    shutil.copytree(project / "book", source / "book", ignore=unwanted, copy_function=shutil.copyfile)
    (source / "book" / "results").mkdir(exist_ok=True)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(project / name, source / name)


def listed_pages(project: Path) -> list[str]:
    """Every page in the table of contents, as a path without its suffix."""
    contents = yaml.safe_load((project / "_toc.yml").read_text(encoding="utf-8"))
    return [contents["root"], *(entry["file"] for part in contents["parts"] for entry in part["chapters"])]


def _copy_run(notebook: Path, copy: Path) -> None:
    copy.write_bytes(notebooks.serialise(paths.for_the_site(notebooks.read(notebook))))


def _overlay(source: Path, out: OutFolder) -> None:
    for chapter in chapters.CHAPTERS:
        if notebook := out.owned(f"{chapter.page}.ipynb"):
            _copy_run(notebook, source / f"{chapter.page}.ipynb")
            name = f"results/{chapter.name}.json"
            # A run that failed has no results, and the committed ones must not be shown as if they were its own.
            (source / "book" / name).unlink(missing_ok=True)
            if results := out.owned(name):
                shutil.copyfile(results, source / "book" / name)


def _add_own_notebooks(source: Path, out: OutFolder) -> None:
    names = (f"{own_notebooks.FOLDER}/{path.name}" for path in (out.root / own_notebooks.FOLDER).glob("*.ipynb"))
    names = (name for name in names if out.owned(name) and not name.endswith(".partial.ipynb"))
    pages = sorted(name.removesuffix(".ipynb") for name in names)
    if pages:
        (source / own_notebooks.FOLDER).mkdir()
        for page in pages:
            _copy_run(out.root / f"{page}.ipynb", source / f"{page}.ipynb")
        contents = yaml.safe_load((source / "_toc.yml").read_text(encoding="utf-8"))
        contents["parts"].insert(0, {"caption": "Your notebooks", "chapters": [{"file": page} for page in pages]})
        (source / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")
