"""The result of a notebook's own costly function, kept under a key that covers the function's code."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.store import arrays, library, reads, verified
from repbook.store.code import Fingerprint, fingerprint
from repbook.store.files import write_atomically

VALUE = "value"
"""The name of the one array of a function that returns no dictionary."""


@dataclass(frozen=True, eq=False)
class Measurement(Mapping[str, np.ndarray]):
    """Arrays by name. `committed` says that they were read from the published edition.

    If the function returned one number or one array, its name is "value", and `float` or `np.asarray` gives it too.
    `compute` works the arrays out again from the same `arguments`, and stores nothing. `library` is the hash of the
    code of repbook's that computed them, and `reached` has the names by which the function reaches such code today.
    """

    arrays: Mapping[str, np.ndarray]
    path: Path
    committed: bool
    compute: Callable[[], Mapping[str, Any]]
    library: str
    reached: frozenset[str]
    arguments: Mapping[str, Any]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"Measurement({dict(self.arrays)})"

    def __float__(self) -> float:
        return float(self.__array__())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if list(self) != [VALUE]:
            raise TypeError(f"This measurement has the arrays {list(self)}. Take one by its name.")
        return np.array(self[VALUE], dtype, copy=copy)

    @property
    def function(self) -> str:
        """The name of the function that was measured."""
        return self.path.name.rpartition("-")[0]

    def export(self, folder: Path) -> None:
        """Copy the file into `folder`."""
        write_atomically(folder / self.path.name, self.path.read_bytes())


def measure_once(function: Callable[..., Any], *arguments: Any, device: str | None = None) -> Measurement:
    """What `function(*arguments)` returns, which is arrays by name or one array: stored, published, or else computed.

    A change to an argument, the function, anything of yours or of repbook's that it uses, or a file that it read
    computes it again. A `device` is handed on by that keyword, and is left out of the key.
    """
    names = dict(zip(inspect.signature(function).parameters, arguments, strict=False))
    code = fingerprint(function, arguments, names=names | getattr(function, "keywords", {}))
    kind, today = _name(function), library.digest(code.reached)
    call = partial(function, *arguments, **({} if device is None else {"device": device}))
    result = partial(Measurement, compute=lambda: _as_arrays(call(), kind), reached=code.reached, arguments=names)
    for path, made_with in () if environment.fresh() else _places(kind, code, today):
        if (found := _read(path, code)) is not None:
            return result(found, path, not path.is_relative_to(environment.cache_dir()), library=made_with)

    def compute() -> dict[str, Any]:
        read = reads.Reads(code.files)
        with read.watching():
            found = _as_arrays(call(), kind)
        return {**found, arrays.LIBRARY: today, arrays.FILES: json.dumps(read.files())}

    path = _path(kind, code, today)
    return result(arrays.once(path, partial(_read, path, code), compute), path, False, library=today)


def _places(kind: str, code: Fingerprint, today: str) -> Iterator[tuple[Path, str]]:
    """Where the result may be, in the store and then in the edition, each with the hash of the library's code."""
    edition, hashes = environment.committed_runs_dir(), verified.alike(today)
    if environment.on_trial():
        hashes += {arrays.note(path, arrays.LIBRARY) or today for path in edition.glob(f"*/{kind}-*.npz")}
    paths = {_path(kind, code, each): each for each in hashes}
    yield from paths.items()
    yield from ((published, each) for path, each in paths.items() for published in edition.glob(f"*/{path.name}"))


def _path(kind: str, code: Fingerprint, made_with: str) -> Path:
    return arrays.path_of(kind, {"code": code.digest} | ({} if made_with == library.NONE else {"library": made_with}))


def _read(path: Path, code: Fingerprint) -> dict[str, np.ndarray] | None:
    if (found := arrays.read(path)) is None:
        return None
    return None if reads.changed(json.loads(arrays.note(path, arrays.FILES) or "null"), code.files, path) else found


def _name(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _as_arrays(returned: Any, function: str) -> dict[str, np.ndarray]:
    """A table or a series has `items` as a dictionary does. A tensor may be on any device."""
    found = {}
    for name, values in returned.items() if hasattr(returned, "items") else [(VALUE, returned)]:
        try:
            array = np.asarray(values.numpy(force=True) if hasattr(values, "detach") else values)
        except (TypeError, ValueError, RuntimeError):
            array = np.array(None)
        if array.dtype.hasobject or not isinstance(name, str):
            raise UserError(
                f"What {function} returned for {name!r} cannot be stored. Return a number, an array of numbers or of "
                "texts, or a dictionary of those whose keys are texts."
            )
        found[name] = array
    return found
