"""Arrays that are costly to compute and are not a training run: embeddings, maps, measures."""

import io
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repbook.messages.progress import notify
from repbook.settings import environment
from repbook.store import library, verified
from repbook.store.files import check_writable, checksum, write_atomically
from repbook.store.locks import locked
from repbook.store.records import arrays_dir, check_format

FORMAT = 1
_NOTES = _FORMAT, LIBRARY, FILES = "__format__", "__library__", "__files__"

_computed: set[Path] = set()


def stored_arrays(
    kind: str, key: Mapping[str, Any], compute: Callable[[], Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """What `compute` returns, computed at most once for each `key`: JSON values that determine the arrays.

    Your own `compute` is not looked into: `measure_once` does that. One of repbook's is run again when the code of its
    module has changed. The file is an `.npz` without pickles.
    """
    function = compute.func if isinstance(compute, partial) else compute
    path, code = path_of(kind, key), library.digest([str(getattr(function, "__module__", ""))])
    return once(path, partial(read, path, code), lambda: {**compute(), LIBRARY: np.array(code)})


def once(
    path: Path, find: Callable[[], dict[str, np.ndarray] | None], compute: Callable[[], Mapping[str, Any]]
) -> dict[str, np.ndarray]:
    """What `find` finds at `path`, or else what `compute` gives, which is stored there. One process does the work."""
    kind = path.name.rpartition("-")[0]
    with locked(path, lambda: notify(f"Another process is computing these {kind}. Waiting for it.")):
        if (path in _computed or not environment.fresh()) and (arrays := find()) is not None:
            return arrays
        check_writable(path.parent)
        arrays = {entry: np.asarray(values) for entry, values in compute().items()}
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **({_FORMAT: np.array(FORMAT)} | arrays))
        write_atomically(path, content.getbuffer())
        _computed.add(path)
        return {name: values for name, values in arrays.items() if name not in _NOTES}


def path_of(kind: str, key: Mapping[str, Any]) -> Path:
    """Where the arrays of that kind and key are kept."""
    name = checksum(json.dumps(key, sort_keys=True).encode())[:16]
    return arrays_dir() / f"{kind.replace('/', '-')}-{name}.npz"


def of_kind(kind: str) -> list[Path]:
    """The files of a kind that may be read: all of them, or in a fresh run those that it has computed."""
    paths = sorted(arrays_dir().glob(f"{kind}-*.npz"))
    return [path for path in paths if path in _computed or not environment.fresh()]


def read(path: Path, code: str = "", only: Sequence[str] = ()) -> dict[str, np.ndarray] | None:
    """A file's arrays, or None if it is missing or damaged, or says that other library code than `code` made it."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as entries:
            check_format(int(entries[_FORMAT]), FORMAT, path)
            if code and not verified.accepts(str(entries.get(LIBRARY, "")), code):
                return None
            names = only or [name for name in entries.files if name not in _NOTES]
            return {name: entries[name] for name in names}
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        notify(f"The stored arrays {path.name} are damaged. Computing them again.")
        return None


def note(path: Path, name: str) -> str | None:
    """One of the notes that a file has beside its arrays, such as `FILES`, if it has that one."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as entries:
        return str(entries[name]) if name in entries else None
