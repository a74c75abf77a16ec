"""The files that the reader's code reads while it computes a result. The result is good only while they stay the same.

Python tells an audit hook of every file that it opens and every folder that it lists. A library that is written in C
opens files unseen, so a file also counts if the code, or a value that it uses, holds the file's name.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from repbook.settings import environment
from repbook.store.authors import author_of_file
from repbook.store.files import checksum, content_of

ABSENT = ""
_SYSTEM = "/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib"
_LOADERS = "importlib", "linecache", "inspect.py", "tempfile.py", "_dynamo", "_inductor", "numba", "huggingface_hub"
"""What these open is code, or a cache of their own."""

_watching: list["Reads"] = []
_noting = threading.local()


class Reads:
    """What one computation has read. `named` are the files that its code names, and `earlier` what it read before."""

    def __init__(self, named: Iterable[str] = (), earlier: Mapping[str, str] | None = None) -> None:
        self._named = {name: state(name) for name in named if not _is_kept_by_a_program(name)}
        self._opened, self._written = dict(earlier or {}), set[str]()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note what this process reads during the block."""
        _install()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def files(self) -> dict[str, str]:
        """The `state` of each input, by the name that the code used. What it wrote or removed itself is no input."""
        with _unseen():
            named = {name: then for name, then in self._named.items() if state(name) == then}
        opened = {name: then for name, then in self._opened.items() if then == ABSENT or os.path.lexists(name)}
        return {name: then for name, then in named.items() if name not in self._written} | opened

    def note(self, name: str, written: bool) -> None:
        """Note that a file is about to be opened."""
        if written:
            self._written.add(name)
        elif name not in self._opened and name not in self._written:
            self._opened[name] = state(name)


def state(name: str) -> str:
    """A hash of a file's content, or of the names in a folder."""
    path = Path(name)
    try:
        if path.is_dir():
            return checksum(json.dumps(sorted(entry.name for entry in path.iterdir())).encode())
        return content_of(path) if path.is_file() else ABSENT
    except OSError:
        return ABSENT


def changed(files: Mapping[str, str] | None, named: Iterable[str], stored: Path) -> str | None:
    """The name of an input that is no longer what it was for the result in `stored`, if there is one.

    Earlier releases noted no `files`. Their results are good unless a file that the code names was saved since.
    """
    if files is not None:
        return next((name for name, then in files.items() if state(name) != then), None)
    present = (name for name in named if Path(name).is_file())
    return next((name for name in present if Path(name).stat().st_mtime > stored.stat().st_mtime), None)


@cache
def _install() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir") or not _watching or getattr(_noting, "busy", False):
        return
    if isinstance(arguments[0], int):  # A file that is open already.
        return
    with _unseen(), suppress(OSError, ValueError):  # The call itself will say what is wrong with the name.
        name = os.fsdecode(arguments[0] or ".")
        if not _is_kept_by_a_program(name) and _is_for_the_reader(sys._getframe().f_back, name):
            flags = arguments[2] if event == "open" else 0
            for reads in tuple(_watching):
                reads.note(name, written=bool(flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)))


@contextmanager
def _unseen() -> Iterator[None]:
    _noting.busy = True
    try:
        yield
    finally:
        _noting.busy = False


def _is_kept_by_a_program(name: str) -> bool:
    """Whether a file is the system's, a library's, the store's, or in a program's cache in the home folder."""
    path, home = Path(name).absolute(), Path.home()
    caches = home / ".cache", home / ".config", home / "Library" / "Caches", os.environ.get("HF_HOME") or "/dev"
    folders = *_SYSTEM, *caches, environment.cache_dir(), environment.committed_runs_dir()
    return any(path.is_relative_to(str(folder)) for folder in folders) or author_of_file(str(path)) != "reader"


def _is_for_the_reader(frame: FrameType | None, name: str) -> bool:
    """Follow the calls back through the libraries to whoever asked for the file."""
    while frame and author_of_file(frame.f_code.co_filename) == "library":
        if any(loader in frame.f_code.co_filename for loader in _LOADERS):
            return False
        frame = frame.f_back
    # Where the book's own data sets lie differs between machines, and a published result must be found on all.
    by_the_book = frame is not None and author_of_file(frame.f_code.co_filename) == "book"
    return not (by_the_book and (data := environment.data_dir()) and Path(name).absolute().is_relative_to(data))
