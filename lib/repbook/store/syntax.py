"""Python code in a form that comments, layout, annotations and the version of Python do not change."""

import __future__

import ast
import dis
import linecache
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any

_NO_EFFECT = {"ctx", "kind", "type_comment", "annotation", "returns", "type_ignores"}
_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}


def plain(node: Any) -> Any:
    """A syntax tree as JSON values. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [plain(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Some versions put empty strings among the parts.
        return {"JoinedStr": [part for part in plain(node.values) if part != "''"]}
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, plain(value)) for name, value in ast.iter_fields(node) if name not in _NO_EFFECT)
    return {type(node).__name__: {name: value for name, value in sorted(fields) if value not in (None, [])}}


@cache
def of_function(code: CodeType) -> Any:
    """A function's arguments and body.

    Its bytecode has to serve if there is no source, as at a bare prompt, or if the file has been saved since it was
    imported, so that the source is not what runs.
    """
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return _bytecode(code)
    for statement in tree.body:
        functions = (node for node in ast.walk(statement) if isinstance(node, ast.FunctionDef | ast.Lambda))
        found = [node for node in functions if _is_source_of(node, code)]
        # A file is compiled whole and a notebook's cell by statements, and the bytecode differs between the two.
        if found and (_compiles_to([statement], code) or _compiles_to(tree.body, code)):
            return [plain(found[-1].args), plain(found[-1].body)]
    return _bytecode(code)


@cache
def names_used(code: CodeType) -> dict[str, frozenset[str] | None]:
    """The names that a function takes from outside, each with the attributes read, or None if it is used whole."""
    used: dict[str, frozenset[str] | None] = {}
    for part in _nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for step, following in pairwise(steps):
            local = step.opname == "LOAD_DEREF" and step.argval not in code.co_freevars
            # Only some versions of Python load `__class__` for a call of super().
            if step.opname in _LOADS and not local and step.argval != "__class__":
                known = used.get(step.argval, frozenset())
                narrow = known is not None and following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                used[step.argval] = (known or frozenset()) | {following.argval} if narrow else None
    return dict(sorted(used.items()))


@cache
def imports(code: CodeType) -> list[str]:
    """The modules that a function imports for itself."""
    steps = (step for part in _nested(code) for step in dis.get_instructions(part))
    return sorted({step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval})


def every_name(code: CodeType) -> frozenset[str]:
    """Every global name and attribute that a function mentions."""
    return frozenset(name for part in _nested(code) for name in part.co_names)


def texts(code: CodeType) -> list[str]:
    """The strings that are written in a function."""
    constants = (constant for part in _nested(code) for constant in part.co_consts)
    items = (item for constant in constants for item in (constant if isinstance(constant, tuple) else [constant]))
    return [item for item in items if isinstance(item, str)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_remark(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_source_of(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    # Several lambdas can share a line. The right one is the innermost that holds all of the instructions.
    starts = [(line, column) for line, _, column, end in code.co_positions() if end]
    return all((node.lineno, node.col_offset) <= start <= (node.end_lineno, node.end_col_offset) for start in starts)  # type: ignore[operator]


def _compiles_to(statements: list[ast.stmt], code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):  # They were shown when the code was first compiled.
            module = compile(ast.Module(statements, []), code.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return False
    alike = (part for part in _nested(module) if part.co_firstlineno == code.co_firstlineno)
    return _bytecode(code) in map(_bytecode, alike)


def _bytecode(code: Any) -> Any:
    if not isinstance(code, CodeType):
        return sorted(map(ascii, code)) if isinstance(code, frozenset) else ascii(code)
    return [code.co_code.hex(), code.co_names, code.co_varnames, list(map(_bytecode, code.co_consts))]
