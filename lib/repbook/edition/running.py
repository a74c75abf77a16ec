"""One run of a chapter or of a reader's notebook: its files in the output folder, and what the terminal is told."""

import io
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from repbook.edition import notebooks, paths
from repbook.edition.execution import Failure, Interrupts, Outcome, execute
from repbook.edition.folder import OutFolder
from repbook.edition.own_notebooks import OwnNotebook
from repbook.edition.parameters import Request
from repbook.evidence.results import RESULTS_MIME
from repbook.messages.errors import UserError
from repbook.messages.wording import duration
from repbook.settings import environment
from repbook.store.files import write_atomically
from repbook.store.guard import staged


def run_chapter(
    request: Request,
    out: OutFolder,
    variables: Mapping[str, str],
    interrupts: Interrupts | None = None,
    terminal: TextIO | None = None,
) -> Outcome:
    """Execute a chapter, put its notebook, results and exports in `out`, and tell the terminal how it went."""
    _tell(f"{request.name}: running at {request.settings.profile}", sys.stdout)
    source = notebooks.read(request.chapter.notebook)
    with redirect_stderr(io.StringIO()) if terminal is None else nullcontext():  # The chapter will say it again.
        left_out = request.settings.left_out()
    source.cells = [cell for cell in source.cells if not left_out & set(notebooks.tags(cell))]
    with out.staging() as stage:
        variables = {**variables, environment.OUT: str(stage)}
        outcome = execute(source, request.parameters, variables, interrupts, _FinalPaths(terminal, stage, out))
        if not outcome.failure and not notebooks.displayed(outcome.notebook, RESULTS_MIME):
            failure = Failure("It displayed no results. Its last cell must be report.finish().")
            outcome = replace(outcome, failure=failure)
        return _conclude(request, outcome, out, stage)


def run_own(mine: OwnNotebook, out: OutFolder, variables: Mapping[str, str]) -> Outcome:
    """The same for a reader's notebook, which runs in its own folder."""
    given = ", ".join(f"{name}={value!r}" for name, value in mine.parameters.items())
    _tell(f"{mine.name}: running {f'with {given}' if given else 'as it is written'}", sys.stdout)
    # The kernel starts in the notebook's folder, where a relative path would mean another place.
    places = {environment.CACHE: str(environment.cache_dir()), environment.DATA: str(environment.data_dir() or "")}
    with out.staging() as stage:
        variables = {**variables, **places, environment.OUT: str(stage)}
        terminal = _FinalPaths(None, stage, out)
        outcome = execute(mine.read(), mine.parameters, variables, terminal=terminal, folder=mine.path.parent)
        return _conclude(mine, outcome, out, stage)


def _conclude(request: Request | OwnNotebook, outcome: Outcome, out: OutFolder, stage: Path) -> Outcome:
    """Let a whole run replace the one before it, keep the notebook of any other, and say which it was."""
    name, results = request.name, notebooks.displayed(outcome.notebook, RESULTS_MIME)
    notebook_name, results_name, partial_name = file_names(request)
    if f"results/{name}-report.html" in staged(stage):  # What is made to be sent names no folder of the reader's.
        paths.for_the_site(outcome.notebook)
    with out.locked():
        try:
            out.refuse_foreign(staged(stage))
        except UserError as error:
            outcome = replace(outcome, failure=outcome.failure or Failure(str(error), mistake=True))
        if outcome.failure is None:
            # One export replaces all of the last, so that no classifier of other data stays among the new files.
            earlier_exports = exports(request) if set(exports(request)) & set(staged(stage)) else []
            write_atomically(stage / notebook_name, notebooks.serialise(outcome.notebook))
            if results:
                write_atomically(stage / results_name, notebooks.results_file(results[-1]))
            out.take(stage, obsolete=[results_name, partial_name, *earlier_exports])
        else:
            earlier = out.owned(notebook_name)
            if out.owned(results_name) or (earlier and not notebooks.stopped_early(notebooks.read(earlier))):
                notebook_name = partial_name
            outcome.notebook.metadata.repbook.stopped = True
            out.write({notebook_name: notebooks.serialise(outcome.notebook)})
    if outcome.interrupted:
        raise KeyboardInterrupt

    if outcome.failure is None:
        sampled = results and results[-1]["data"] == "sample"
        sample = " on the embedded sample, so no claim was tested" if sampled else ""
        _tell(f"{name}: finished in {duration(outcome.seconds)}{sample}", sys.stdout)
    elif outcome.failure.mistake:
        _tell(f"repbook: {name}: {outcome.failure.message.removeprefix(f'{name}: ')}", sys.stderr)
    else:
        _tell(f"repbook: {name} failed after {duration(outcome.seconds)}. {outcome.failure.message}", sys.stderr)
        _tell(f"The notebook as far as it ran, with any traceback, is {out.root / notebook_name}", sys.stderr)
    return outcome


class _FinalPaths(io.StringIO):
    """A kernel's standard error, in which a staged file goes by the path that it will have when the run has ended."""

    def __init__(self, terminal: TextIO | None, stage: Path, out: OutFolder) -> None:
        super().__init__()
        self._terminal, self._paths = terminal or sys.stderr, (str(stage), str(out.root))

    def write(self, text: str) -> int:
        self._terminal.write(text.replace(*self._paths))
        self._terminal.flush()
        return len(text)


def exit_status(failures: Iterable[Failure | None]) -> int:
    """0 if nothing failed, 2 if only the user's mistakes did, and otherwise 1."""
    return min((2 if failure.mistake else 1 for failure in failures if failure), default=0)


def _tell(message: str, stream: TextIO) -> None:
    tqdm.write(message, file=stream)
    stream.flush()


def file_names(request: Request | OwnNotebook) -> tuple[str, str, str]:
    """A run's notebook and its results, and the notebook of a later run that failed."""
    return f"{request.page}.ipynb", f"results/{request.name}.json", f"{request.page}.partial.ipynb"


def exports(request: Request | OwnNotebook) -> list[str]:
    """The further files that a run is known to write."""
    return [f"results/{name}" for name in request.settings.exports] if isinstance(request, Request) else []
