"""The code of repbook's own that some of its names reach. A stored result and a published page both depend on it.

Names are followed through the source files, from each function, class or constant to those that it mentions, so
nothing has to be imported. Comments, annotations, layout, and what is raised or printed do not count.
"""

import ast
import hashlib
import json
import sys
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from repbook.store import verified
from repbook.store.silence import silenced
from repbook.store.syntax import plain

ROOT = Path(__file__).parents[2]

NO_BEARING = {
    *("figures", "plots", "cards", "messages", "provenance", "environment", "store"),
    *("checkpoints", "cluster", "cost", "pool", "hub", "faults", "model_files"),
}
"""Modules and packages that only show, keep, fetch or share out work. They cannot change a number."""

LOOP = "repbook.layers", "repbook.training"
"""Every run goes through these packages, so each counts as a whole, and only until a change to it has been verified."""

Definitions = dict[str, dict[str, str]]
"""By module and then by name, the hash of each function, class and constant."""

_STARTED = time.time()


class _Definition(NamedTuple):
    digest: str
    mentions: frozenset[str]


def reached(names: Iterable[str], root: Path = ROOT) -> Definitions:
    """The code that dotted names such as "repbook.analysis.project" reach."""
    return _reached(frozenset(names), root, tuple(map(_state, root.glob("repbook/*/*.py*"))))


def digest(names: Iterable[str]) -> str:
    """One hash for all that the names reach. It stays the same when a module is only renamed."""
    hashes = (
        _hash(sorted(map(verified.as_released, parts.values())))
        for module, parts in reached(names).items()
        if not (module in LOOP and verified.is_the_loop(module, parts["*"]))
    )
    return _hash(sorted(hashes))


def loop_hashes() -> dict[str, str]:
    """The hash of each package of the loop."""
    return {package: parts["*"] for package, parts in reached(LOOP).items()}


def dotted(definitions: Definitions) -> dict[str, str]:
    """The same hashes by their dotted names."""
    return {f"{module}.{name}": code for module, parts in definitions.items() for name, code in parts.items()}


def name_of(value: Any) -> str:
    """The dotted name of the top-level function or class in which a function or class was written."""
    return f"{value.__module__}.{value.__qualname__.partition('.')[0]}"


def imported(code: str) -> list[str]:
    """The dotted names that some code imports."""
    return [name for _, name in _imports(ast.parse(code), "")]


@cache
def _reached(names: frozenset[str], root: Path, states: tuple[Any, ...]) -> Definitions:
    found = _reach(names, root, whole=LOOP)
    for package in found.keys() & LOOP:
        found[package] = {"*": _hash(sorted(dotted(_reach([package], root, whole=())).values()))}
    return found


def _reach(names: Iterable[str], root: Path, whole: Collection[str]) -> Definitions:
    """Follow names to their definitions, and those to what they mention. A package in `whole` is only noted."""
    found: Definitions = defaultdict(dict)
    pending, seen = list(names), set()
    while pending:
        name = pending.pop()
        module, member = (name, None) if _file(name, root).is_file() else name.rpartition(".")[::2]
        if name in seen or not name.startswith("repbook.") or NO_BEARING & set(module.split(".")):
            continue
        seen.add(name)
        if (package := ".".join(module.split(".")[:2])) in whole:
            found[package] = {}
        elif (path := _file(module, root)).is_file():
            definitions = _definitions(module, path, *_state(path))
            if member is None:
                pending += (f"{module}.{each}" for each in definitions)
            elif definition := definitions.get(member):
                if definition.digest:
                    found[module][member] = definition.digest
                pending += definition.mentions
    return {module: dict(sorted(parts.items())) for module, parts in sorted(found.items())}


def _state(path: Path) -> tuple[float, str]:
    """When a file was last changed, and a mark that nothing stored can match if this process may hold older code."""
    changed = path.stat().st_mtime
    if not _STARTED < changed <= time.time() or not path.is_relative_to(ROOT):
        return changed, ""
    loaded = sys.modules.get(".".join(path.relative_to(ROOT).with_suffix("").parts))
    return changed, f"{_STARTED} {id(loaded.__spec__)}" if loaded else ""  # Reloading gives a module a new spec.


@cache
def _definitions(module: str, path: Path, changed: float, doubt: str) -> dict[str, _Definition]:
    """A module's top-level names. An imported one only points to its origin."""
    tree = silenced(ast.parse(path.read_bytes()))
    imports = list(_imports(tree, module if path.suffix == ".pyi" else module.rpartition(".")[0]))
    statements = defaultdict(list)
    for node in tree.body:
        for name in _defined(node):
            statements[name].append(node)
    definitions = {name: _Definition("", frozenset({origin})) for name, origin in imports}
    always = statements.pop("", [])
    for name, nodes in statements.items():
        used = {part.id for node in nodes + always for part in ast.walk(node) if isinstance(part, ast.Name)}
        mentions = frozenset(f"{module}.{each}" for each in used if each in statements or each in definitions)
        definitions[name] = _Definition(_hash([plain(nodes + always), doubt]), mentions)
    return definitions


def _defined(node: ast.stmt) -> list[str]:
    """The names that a statement defines. One that does something else bears on them all, and is filed under ""."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    inner = node.body if isinstance(node, ast.If) and not node.orelse else [node]
    if all(isinstance(part, ast.Import | ast.ImportFrom) for part in inner):
        return []
    assigned = node.targets if isinstance(node, ast.Assign) else [node.target] if hasattr(node, "target") else []
    return [part.id for target in assigned for part in ast.walk(target) if isinstance(part, ast.Name)] or [""]


def _imports(tree: ast.AST, package: str) -> Iterator[tuple[str, str]]:
    """Each name that is bound by an import, with its dotted origin."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((alias.asname or alias.name, f"{base}.{alias.name}") for alias in node.names)


def _file(module: str, root: Path) -> Path:
    """A module's source. For a package that is its stub, which lists what it exports."""
    path = root.joinpath(*module.split("."))
    return path / "__init__.pyi" if path.is_dir() else path.with_name(f"{path.name}.py")


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


NONE = _hash([])
"""The `digest` of names that reach no code, or only the verified loop."""
