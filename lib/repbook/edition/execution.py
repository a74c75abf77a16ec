"""Execute one notebook with papermill, in a kernel of the running Python, and say how it ended."""

import copy
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import NotebookExecutionManager
from papermill.exceptions import PapermillExecutionError
from papermill.execute import raise_for_execution_errors

from repbook.edition import notebooks

GRACE_SECONDS = 15
"""How long an interrupted kernel has to stop by itself."""


@dataclass(frozen=True)
class Failure:
    """Why a notebook stopped. `mistake` is true where the cause is a `UserError`."""

    message: str
    mistake: bool = False


@dataclass(frozen=True)
class Outcome:
    """An executed notebook, whole or as far as it got."""

    notebook: NotebookNode
    seconds: float
    failure: Failure | None
    interrupted: bool


class Interrupts:
    """Hands Ctrl-C to the running kernels, so that each stops as a cell does in Jupyter. A second ends them at once."""

    def __init__(self) -> None:
        self.seen = False
        self.kernels: set[int] = set()
        """The process group of each kernel that has begun to execute cells."""

    @contextmanager
    def passed_on(self) -> Iterator[None]:
        """Take over Ctrl-C for the length of the block. Only the main thread can, and it does so for the others."""
        if os.name != "posix" or threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGINT, self.send)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def send(self, *_: object) -> None:
        """Do what Ctrl-C does, and do it again once the kernels have had time to stop."""
        again, self.seen = self.seen, True
        for group in list(self.kernels):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGTERM if again else signal.SIGINT)
        if not again:
            deadline = threading.Timer(GRACE_SECONDS, self.send)
            deadline.daemon = True
            deadline.start()


def execute(
    source: NotebookNode,
    parameters: Mapping[str, Any],
    variables: Mapping[str, str],
    interrupts: Interrupts | None = None,
    terminal: TextIO | None = None,
    folder: Path | None = None,
) -> Outcome:
    """Run a copy of `source`, with `variables` added to the kernel's environment.

    It runs in the current folder and imports nothing from there, or else, as in Jupyter, runs in `folder` and does.
    The kernel's standard error, which carries progress bars and notices, goes to the terminal and is not kept.
    """
    notebook = notebooks.without_outputs(source)
    if parameters:
        notebooks.inject(notebook, parameters)
    interrupts = interrupts or Interrupts()
    started = time.monotonic()
    with interrupts.passed_on():
        failure = _Session(notebook, interrupts, terminal or sys.stderr).run(variables, folder)
    return Outcome(notebooks.tidy(notebook), time.monotonic() - started, failure, interrupts.seen)


class _Stopped(Exception):
    """Ctrl-C came between two cells."""


class _ThisPython(AsyncKernelManager):
    """Starts `repbook.edition.kernel`, whatever kernels Jupyter has been told of."""

    kernel_spec = KernelSpec(argv=[sys.executable, "-P", "-m", "repbook.edition.kernel", "-f", "{connection_file}"])


class _Session(PapermillNotebookClient):
    """One kernel's life."""

    def __init__(self, notebook: NotebookNode, interrupts: Interrupts, terminal: TextIO) -> None:
        notebook.metadata.papermill = {}
        super().__init__(
            NotebookExecutionManager(notebook, progress_bar=False),
            kernel_manager_class=_ThisPython,
            stderr_file=terminal,
            startup_timeout=180,
            on_cell_execute=self._before_cell,
        )
        self.interrupts, self.process, self.cell_index = interrupts, 0, 0

    def run(self, variables: Mapping[str, str], folder: Path | None) -> Failure | None:
        # With Python's -P, ignore_cwd keeps a file in the user's folder from standing in for a library.
        self.extra_arguments = [f"--InteractiveShellApp.ignore_cwd={not folder}", "--IPKernelApp.log_level=CRITICAL"]
        self.nb_man.notebook_start()
        try:
            self.execute(cwd=folder, env={**os.environ, **variables})
        except _Stopped:
            return Failure("It was interrupted.")
        except DeadKernelError:
            where = notebooks.describe_cell(self.nb, self.cell_index)
            return Failure(f"The kernel died in {where}\nThe usual cause is too little memory.")
        finally:
            self.interrupts.kernels.discard(self.process)
        return _failure(self.nb)

    def _before_cell(self, cell: NotebookNode, cell_index: int) -> None:
        self.process, self.cell_index = self.km.provisioner.pid, cell_index
        self.interrupts.kernels.add(self.process)
        if self.interrupts.seen:
            raise _Stopped


def _failure(notebook: NotebookNode) -> Failure | None:
    """What papermill finds wrong. It gets a copy, since it adds cells, and would count an error that is meant."""
    searched = copy.deepcopy(notebook)
    for cell in searched.cells:
        if "raises-exception" in notebooks.tags(cell):
            cell.outputs = []
    try:
        raise_for_execution_errors(searched, None)
    except PapermillExecutionError as error:
        # Subclasses have other names, but all share the one-line traceback of `UserError`.
        if error.traceback == [f"UserError: {error.evalue}"]:
            return Failure(error.evalue, mistake=True)
        # IPython reports some failures, such as an unknown magic, only on standard error.
        cause = f"{error.ename}: {error.evalue}" if error.traceback else "The cause is printed above."
        return Failure(f"It stopped in {notebooks.describe_cell(notebook, error.cell_index)}\n{cause}")
    return None
