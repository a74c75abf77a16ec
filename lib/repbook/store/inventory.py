"""Listing and clearing the store. Needs no torch."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import Timeout

from repbook.messages.errors import UserError
from repbook.messages.wording import printable
from repbook.settings import environment
from repbook.store.files import PARTIAL
from repbook.store.locks import lock_for
from repbook.store.records import RECORD, arrays_dir, checkpointed_steps, read_record, runs_dir

State = Literal["finished", "unfinished", "unreadable", "arrays"]


@dataclass(frozen=True)
class Entry:
    """A run or a set of arrays in the store. `size` is in bytes and `modified` in seconds since 1970."""

    name: str
    state: State
    description: str
    size: int
    modified: float
    path: Path


def entries() -> list[Entry]:
    """Everything in the store, oldest first."""
    paths = [*runs_dir().glob("[!.]*/"), *arrays_dir().glob("*.npz")]
    return sorted(filter(None, map(_describe, paths)), key=lambda entry: entry.modified)


def clear(names: Sequence[str] = ()) -> list[Entry]:
    """Remove the entries whose names start with one of `names`, or all, and return them. Those in use are left.

    What a killed process left half written is removed too.
    """
    stored = entries()
    for name in names:
        if not name or not any(entry.name.startswith(name) for entry in stored):
            raise UserError(f"Nothing in the store has a name that starts with '{name}'. See 'repbook store list'.")
    removed = []
    for entry in stored:
        if names and not entry.name.startswith(tuple(names)):
            continue
        with suppress(Timeout), lock_for(entry.path).acquire(blocking=False):
            shutil.rmtree(entry.path) if entry.path.is_dir() else entry.path.unlink()
            removed.append(entry)
    for partial in environment.cache_dir().glob(f"*/.*{PARTIAL}"):
        # A writer that is still alive holds the lock of the entry that the file is to become.
        target = partial.with_name(partial.stem[1:].rpartition(".")[0] or partial.name)
        with suppress(Timeout), lock_for(target).acquire(blocking=False):
            partial.unlink(missing_ok=True)
    return removed


def _describe(path: Path) -> Entry | None:
    try:
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        return Entry(path.name.removesuffix(".npz"), *_state(path), size, path.stat().st_mtime, path)
    except FileNotFoundError:  # another process has just replaced or removed it
        return None


def _state(path: Path) -> tuple[State, str]:
    if path.is_file():
        return "arrays", ""
    if not (path / RECORD).exists():
        return "unfinished", f"at step {checkpointed_steps(path):,}"
    try:
        record = read_record(path / RECORD)
    except (ValueError, UserError):
        return "unreadable", "damaged, or from a later release"
    return "finished", f"{printable(record.label)}, {record.steps:,} steps"
