"""The whole state of one value, as the parts that a fingerprint then follows.

For most objects that is what pickle would save, though nothing is pickled. joblib's hash also starts from there, but
it takes a function by its name and a file by its path, and so misses an edit to either.
"""

import copyreg
import dataclasses
import inspect
import io
import logging
from collections import Counter, OrderedDict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
from pydantic import BaseModel

from repbook.store.files import checksum, content_of

_PLAIN = tuple, list, set, frozenset, dict, OrderedDict, Counter, MappingProxyType
_TOLD_BY_THEIR_TEXT = {"torch.device", "_thread.lock", "_thread.RLock"}
_SHARED_GENERATOR = np.random.mtrand._rand


class HiddenState(Exception):
    """A value does not give its state away. The message is the name of its type."""


def is_plain(container: Any) -> bool:
    """Whether a container is nothing but its items. A named tuple also has names, and a subclass may have more."""
    return type(container) in _PLAIN or _type_name(container) == "torch.Size"


def is_array(value: Any) -> bool:
    """Whether a value is nothing but an array. A table also has labels, and a masked array has a mask."""
    dense_tensor = hasattr(value, "detach") and str(getattr(value, "layout", "")) == "torch.strided"
    return dense_tensor or type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic)


def array_state(value: Any) -> list[Any]:
    """An array's or a tensor's shape, type and values, whichever device it is on."""
    widened = []
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point():  # NumPy lacks some of torch's types.
            widened, value = [] if str(value.dtype) == "torch.float32" else [str(value.dtype)], value.double()
    array = np.asarray(value)
    return [array.shape, str(array.dtype), checksum(array.tobytes()), *widened]


def path_state(path: Path) -> Any:
    """A path with its file's content, or with that of every file in its folder."""
    contents = [[file.relative_to(path).as_posix(), content_of(file)] for file in sorted(_files_at(path))]
    return [repr(path), contents] if contents else repr(path)


def state_of(value: Any) -> Any:
    """What tells an object from every other of its type."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        derived = {name for name in dir(type(value)) if isinstance(getattr(type(value), name, None), cached_property)}
        return fields | {name: part for name, part in getattr(value, "__dict__", {}).items() if name not in derived}
    if isinstance(value, BaseModel | SimpleNamespace):
        return vars(value)
    if _only_names_or_reports(value):
        return {} if " at 0x" in repr(value) else {"text": repr(value)}
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # Each library refuses in its own way.
        raise HiddenState(type(value).__name__) from None
    if isinstance(reduced, str):  # A constant of its module, or a function with a cache around it.
        return getattr(value, "__dict__", None) or {"text": repr(value)}
    (maker, arguments), (state, items, pairs) = reduced[:2], (*reduced[2:], None, None, None)[:3]
    if len(arguments) == 1 and arguments[0] is type(value) and items is None and pairs is None:
        return {} if state is None else _without_the_process(state)  # An ordinary object is its attributes.
    return maker, arguments, state, list(items or ()), list(pairs or ())


def _without_the_process(state: Any) -> Any:
    """Leave out what differs in each process: SciPy's distributions point to NumPy's global generator, and
    scikit-learn's vectorisers note the address of their stop words."""
    if type(state) is not dict:
        return state
    kept = {name: part for name, part in state.items() if part is not _SHARED_GENERATOR and name != "_stop_words_id"}
    return state if len(kept) == len(state) else kept


def _only_names_or_reports(value: Any) -> bool:
    """A device or a type says what it is. A logger, a lock or a stream that is only written to changes no result."""
    if isinstance(value, io.IOBase):
        return not value.closed and not value.readable()
    named = isinstance(value, np.dtype | logging.Logger) or inspect.ismemberdescriptor(value)
    return named or _type_name(value) in _TOLD_BY_THEIR_TEXT


def _type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _files_at(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """A file, or the files below a folder. Links are followed, except those that lead back up."""
    if path.is_file():
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:
        for entry in path.iterdir():
            yield from _files_at(entry, above | {real})
