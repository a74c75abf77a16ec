"""`repbook publish`: execute chapters and, where that succeeds, replace what is committed."""

import json
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from nbformat import NotebookNode

from repbook.edition import notebooks, paths
from repbook.edition.chapters import Chapter
from repbook.edition.execution import Failure
from repbook.edition.folder import OutFolder
from repbook.edition.parameters import Request
from repbook.edition.running import exit_status, run_chapter
from repbook.evidence.results import RESULTS_MIME
from repbook.messages.errors import UserError
from repbook.messages.wording import some
from repbook.settings import environment
from repbook.store import library
from repbook.store.files import write_atomically, writing

LARGEST_FILE = 4_000_000


def publish(requests: Sequence[Request], variables: Mapping[str, str]) -> int:
    """Publish each chapter that runs to its end on real data. Returns the exit status."""
    require_a_clone()
    if any(request.settings.profile == "smoke" for request in requests):
        raise UserError("smoke runs on the embedded sample, which is never published. Use quick or published.")
    return exit_status([_publish(request, {**variables, environment.PUBLISHING: "1"}) for request in requests])


def require_a_clone() -> None:
    """Refuse to change the published edition of an installed copy."""
    if not (environment.project_dir() / "pyproject.toml").is_file():
        raise UserError("This is an installed copy of the book. Change its edition in a clone of its repository.")


def why_unfit(chapter: Chapter) -> str | None:
    """Why what is committed for a chapter is not what `publish` would have left there, if it is not."""
    notebook = notebooks.read(chapter.notebook)
    if reason := notebooks.why_stale(notebook):
        return reason
    if any(map(notebooks.is_injected, notebook.cells)):
        return "it holds papermill's injected cell"
    shown = notebooks.displayed(notebook, RESULTS_MIME)
    if not shown or not chapter.results.is_file() or shown[-1] != json.loads(chapter.results.read_bytes()):
        return f"its results differ from book/results/{chapter.results.name}"
    if shown[-1]["data"] != "real":
        return "it ran on the embedded sample"
    if changed := changed_code(notebook):
        return f"code behind its numbers has changed ({some(sorted(changed))}); if no number has, run 'make accept'"
    return None


def changed_code(notebook: NotebookNode) -> set[str]:
    """The library's definitions that a page reaches, and that are new, changed or gone since it was marked."""
    then, now = notebook.metadata.get("repbook", {}).get("library", {}), _library(notebook)
    return {name for name, _ in library.dotted(then).items() ^ library.dotted(now).items()}


def mark_as_current(chapter: Chapter) -> None:
    """Note in a chapter's notebook that today's library gives its numbers."""
    notebook = notebooks.read(chapter.notebook)
    notebook.metadata.repbook.library = _library(notebook)
    write_atomically(chapter.notebook, notebooks.serialise(notebook))


def _library(notebook: NotebookNode) -> library.Definitions:
    return library.reached(library.imported("\n".join(cell.source for cell in notebooks.code_cells(notebook))))


def _publish(request: Request, variables: Mapping[str, str]) -> Failure | None:
    out = OutFolder(Path(tempfile.mkdtemp(prefix="repbook-publish-")))
    failure = None
    try:
        outcome = run_chapter(request, out, variables)
        failure = outcome.failure
        if failure is None:
            _install(request.chapter, outcome.notebook, out.root)
            print(f"{request.chapter.name}: published {request.chapter.page}.ipynb", flush=True)
    except UserError as error:
        failure = Failure(str(error), mistake=True)
        print(f"repbook: {request.chapter.name} was not published. {error}", file=sys.stderr)
    finally:
        # After a crash the partial notebook stays where the message says it is.
        if failure is None or failure.mistake:
            shutil.rmtree(out.root)
    return failure


def _install(chapter: Chapter, executed: NotebookNode, out: Path) -> None:
    notebook = paths.for_publishing(_with_outputs(notebooks.read(chapter.notebook), executed), out)
    results = notebooks.displayed(notebook, RESULTS_MIME)[-1]
    if results["data"] != "real":
        raise UserError("It ran on the embedded sample. 'repbook data' shows which data is missing.")
    notebook.metadata.repbook.library = _library(notebook)
    content = notebooks.serialise(notebook)
    runs = out / "results" / "runs" / chapter.name
    sizes = {chapter.notebook.name: len(content), **{path.name: path.stat().st_size for path in runs.rglob("*")}}
    for name, size in sizes.items():
        if size > LARGEST_FILE:
            raise UserError(f"{name} takes {size / 1e6:.1f} MB. Make it smaller than {LARGEST_FILE / 1e6:.0f} MB.")
    if runs.is_dir():
        _replace_folder(environment.committed_runs_dir() / chapter.name, runs)
    write_atomically(chapter.results, notebooks.results_file(results))
    write_atomically(chapter.notebook, content)


def _with_outputs(current: NotebookNode, executed: NotebookNode) -> NotebookNode:
    """The committed notebook as it is now, with the run's outputs: prose edited during a long run is not lost."""
    if notebooks.fingerprint(current) != notebooks.fingerprint(executed):
        raise UserError("Its code was edited while it ran. Publish it again; finished training is not repeated.")
    notebook = notebooks.without_outputs(current)
    pairs = zip(notebooks.code_cells(notebook), notebooks.code_cells(executed), strict=True)
    for count, (cell, ran) in enumerate(pairs, start=1):
        cell.outputs, cell.execution_count = ran.outputs, count
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = count
    return notebooks.tidy(notebook)


def _replace_folder(target: Path, new: Path) -> None:
    """Copy beside the target first, so that a full disk leaves the committed records whole."""
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            shutil.copytree(new, Path(scratch) / "new")
            if target.exists():
                target.rename(Path(scratch) / "old")
            (Path(scratch) / "new").rename(target)
