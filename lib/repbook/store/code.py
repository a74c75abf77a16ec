"""A fingerprint of a reader's code and values, so that a change to either is noticed and no stored result is reused.

The fingerprint follows a function or class to everything that it uses: other functions, base classes, constants,
defaults and closures. Code counts by its syntax tree, so comments, layout and the version of Python do not count.
Installed libraries count by name alone. A value counts by its whole state, and one that hides its state is refused.
Where the walk comes to repbook's own code it notes the name, and `library` follows that.
"""

import enum
import functools
import hashlib
import inspect
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from repbook.messages.errors import UserError
from repbook.store import library, syntax
from repbook.store.authors import author, author_of_file
from repbook.store.state import HiddenState, array_state, is_array, is_plain, path_state, state_of

_FILE_NAME = re.compile(r"[^\n\0]{0,1000}\w\.[A-Za-z]\w{0,11}")


class Fingerprint(NamedTuple):
    """A hash, whether it covers any code of the reader's `own`, and whether such code has `patched` repbook.

    `reached` has the dotted names of the functions and classes of repbook's that are used, and `files` the
    texts among its values that name a file.
    """

    digest: str
    own: bool
    patched: bool
    reached: frozenset[str]
    files: frozenset[str]


def fingerprint(*values: Any, names: Mapping[str, Any] | None = None) -> Fingerprint:
    """The fingerprint of some functions, classes and values, and of all that they use. A refusal uses their `names`."""
    walk = _Walk()
    walk.names = {id(value): name for name, value in (names or {}).items()}
    try:
        text = json.dumps([walk.describe(values), sorted(walk.patches)])
    except HiddenState as error:
        raise _refusal("A value", error) from None
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return Fingerprint(digest, walk.own, bool(walk.patches), frozenset(walk.reached), frozenset(walk.files))


def _refusal(name: str, error: HiddenState) -> UserError:
    return UserError(
        f"{name} cannot be part of a stored result's key, as the state of a {error} cannot be read. Use the data "
        "itself, such as a list or a file's Path, or give the object a text attribute `fingerprint` that identifies it."
    )


class _Walk:
    """Turns values into JSON. The book's own code is noted by name, and searched for patches."""

    def __init__(self) -> None:
        self.own = False
        self.patches: list[str] = []
        self.reached: set[str] = set()
        self.files: set[str] = set()
        self.names: dict[int, str] = {}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._searched: set[Any] = set()

    def describe(self, value: Any) -> Any:
        try:
            return self._describe(value)
        except HiddenState as error:
            if id(value) in self.names:
                raise _refusal(f"'{self.names[id(value)]}'", error) from None
            raise

    def _describe(self, value: Any) -> Any:
        if isinstance(value, Path):
            return path_state(value)
        if isinstance(value, enum.Enum):
            return [value.name, self.describe(value.value)]
        if isinstance(value, str) and _FILE_NAME.fullmatch(value) and os.path.isfile(value):  # noqa: PTH113 (Path raises on a long name)
            self.files.add(value)
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | slice):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if inspect.ismodule(value):
            mine = author(value) == "reader" and value.__name__ != "__main__"
            return [value.__name__, self._again(value) or self.describe(_members(value))] if mine else value.__name__
        if inspect.isfunction(value) and hasattr(value, "__wrapped__") and author(value) == "library":
            return [value.__code__.co_name, self.describe(value.__wrapped__)]  # torch.no_grad, say
        if (inspect.isfunction(value) or inspect.isclass(value)) and author(value) != "reader":
            self._note(value)
            self._search(value)
            name, held = f"{str(value.__module__).partition('.')[0]}.{value.__qualname__}", _held(value)
            return [name, self._again(value) or self.describe(held)] if held else name
        if isinstance(value, tuple) and is_plain(value):
            return [self.describe(item) for item in value]
        if again := self._again(value):
            return again
        if inspect.isfunction(value) or inspect.isclass(value):
            self.own = True
            return self._function(value) if inspect.isfunction(value) else self._class(value)
        return self._object(value)

    def _again(self, value: Any) -> dict[str, int] | None:
        if id(value) in self._seen:
            return {"again": self._seen[id(value)][0]}
        self._seen[id(value)] = len(self._seen), value  # Holding the value keeps its id from being reused.
        return None

    def _function(self, function: Any) -> Any:
        code = function.__code__
        scope = {**function.__globals__, **_closure(function)}
        used, mentioned = {}, syntax.every_name(code)
        self.files |= set(filter(_FILE_NAME.fullmatch, syntax.texts(code)))
        for name, attributes in syntax.names_used(code).items():
            if name in scope:
                self.names.setdefault(id(scope[name]), name)
                used[name] = self._parts(scope[name], attributes, mentioned)
        for name in syntax.imports(code):
            if author(module := _imported(name)) == "reader":
                used[f"import {name}"] = self._parts(module, mentioned, mentioned)
            elif author(module) == "book":
                self.reached |= {f"{name}.{member}" for member in mentioned}
        return [syntax.of_function(code), self.describe((function.__defaults__, function.__kwdefaults__)), used]

    def _parts(
        self, value: Any, attributes: frozenset[str] | None, mentioned: frozenset[str], above: tuple[Any, ...] = ()
    ) -> Any:
        """Of a module or of settings, only what is read counts: `settings.width` does not depend on the device.

        In a module within a module, as in `package.metrics.scale`, that is whatever the function has `mentioned`.
        """
        holder = isinstance(value, ModuleType | BaseModel | SimpleNamespace)
        if not holder or (inspect.ismodule(value) and author(value) == "library"):
            return self.describe(value)
        if attributes is None:
            return self.describe(_members(value) if inspect.ismodule(value) else value)
        described = {}
        for name, part in ((name, getattr(value, name)) for name in sorted(attributes) if hasattr(value, name)):
            if not inspect.ismodule(part):
                described[name] = self.describe(part)
            elif part not in above:
                inner = self._parts(part, mentioned, mentioned, (*above, part))
                described[name] = part.__name__ if author(part) == "book" else inner
        return described

    def _class(self, kind: type) -> Any:
        members = {name: self.describe(member) for name, member in sorted(_members(kind).items())}
        return [[self.describe(base) for base in kind.__bases__], members]

    def _object(self, value: Any) -> Any:
        if isinstance(own := getattr(value, "fingerprint", None), str):  # Data and pretrained models know theirs.
            self._note(type(value))
            return own
        if isinstance(value, Mapping) and is_plain(value):
            return [[self.describe(key), self.describe(item)] for key, item in value.items()]
        if isinstance(value, list) and is_plain(value):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset) and is_plain(value):
            return sorted(json.dumps(self.describe(item)) for item in value)
        if is_array(value):
            objects = isinstance(value, np.ndarray) and value.dtype.hasobject
            return self.describe(value.tolist()) if objects else array_state(value)
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if inspect.ismethod(value):
            return self.describe((value.__func__, value.__self__))
        if inspect.isbuiltin(value) or inspect.ismethoddescriptor(value):
            owner = getattr(value, "__self__", None)
            free = owner is None or inspect.ismodule(owner) or type(owner).__name__ in ("type", "PyCapsule")
            return value.__name__ if free else [value.__name__, self.describe(owner)]
        return [self.describe(type(value)), self.describe(state_of(value))]

    def _note(self, value: Any) -> None:
        if author(value) == "book":
            self.reached.add(library.name_of(value))

    def _search(self, value: Any) -> None:
        """Look through a function or class of the book's, and all that it uses, for code of the reader's."""
        if author(value) != "book" or value in self._searched:
            return
        self._searched.add(value)
        if inspect.isclass(value):
            parts = {**_members(value), **{base.__name__: base for base in value.__bases__}}
        else:
            parts = {name: value.__globals__.get(name) for name in syntax.names_used(value.__code__)}
        for name, part in parts.items():
            if not (inspect.isfunction(part) or inspect.isclass(part)):
                continue
            if author(part) == "reader":
                self.patches.append(json.dumps([value.__qualname__, name, self.describe(part)]))
            else:
                self._search(inspect.unwrap(part))


def _closure(function: Any) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    return found


def _held(value: Any) -> tuple[Any, ...]:
    """What a function was given by the library's function that made it. The book's own count by their code."""
    if not inspect.isfunction(value) or "<locals>" not in value.__code__.co_qualname:
        return ()
    return tuple(part for part in _closure(value).values() if not inspect.isfunction(part) or author(part) != "book")


def _members(owner: Any) -> dict[str, Any]:
    """What the author of a class or module wrote in it, without what Python, `dataclass` or `ABC` added."""
    members = {}
    for name, member in vars(owner).items():
        if isinstance(member, property | functools.cached_property):
            member = member.fget if isinstance(member, property) else member.func
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        code = getattr(inspect.unwrap(member), "__code__", None) if inspect.isfunction(member) else None
        made = code is None or code.co_filename == "<string>" or author_of_file(code.co_filename) == "library"
        written = code is not None and code.co_qualname.endswith(f"{owner.__name__}.{name}")
        if name.startswith("__annotate"):  # From Python 3.14 on, annotations are compiled into a function.
            continue
        if written or not (made and name.startswith(("__", "_abc_"))):
            members[name] = member
    return members


def _imported(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:  # The function will say so itself, if it comes to that line.
        return sys
