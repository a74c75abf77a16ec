"""The `library-reference` directive: what sphinx-autoapi finds in the source, cut down to the packages' exports."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from astroid.manager import AstroidManager
from docutils import nodes
from markdown_it import MarkdownIt
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util.docutils import SphinxDirective

import repbook
from repbook.edition import notebooks
from repbook.edition.chapters import CHAPTERS


class _OtherLibraries:
    """The modules that autoapi's parser is not to follow: reading torch and the rest would take most of the build."""

    def __contains__(self, module: str) -> bool:
        return module.partition(".")[0] not in {"repbook", "abc", "builtins", "functools"}


def configure(app: Sphinx, config: Config) -> None:
    """Point autoapi at the library, which may be a clone or an installed copy."""
    config.autoapi_dirs = [str(Path(repbook.__file__).parent)]
    AstroidManager.brain["module_denylist"] = _OtherLibraries()  # type: ignore[typeddict-item]


class LibraryReference(SphinxDirective):
    """A section for each package with all that it exports, and one for each module with what the chapters use of it."""

    def run(self) -> list[nodes.Node]:
        found = self.env.autoapi_all_objects  # type: ignore[attr-defined]
        exports = {package.id: _exports(package, found) for package in found.values() if package.type == "package"}
        for module, name in sorted(set(_used_through_imports())):
            if f"{module}.{name}" in found and found[module].type == "module":
                exports.setdefault(module, []).append(_original(found[f"{module}.{name}"], found))
        names = {item.id: f"{package}.{item.name}" for package, items in exports.items() for item in items}
        names |= _spelled_out(found)
        parts = []
        for package, items in sorted(exports.items()):
            if entries := "\n".join(_entry(item, found[item.id.rpartition(".")[0]], names) for item in items):
                rst = f"```{{eval-rst}}\n.. py:currentmodule:: {package}\n\n{entries}\n```"
                parts += [f"## {package}", _introduction(found[package]), rst]
        return self.parse_text_to_nodes("\n\n".join(parts), allow_section_headings=True)


def _introduction(module: Any) -> str:
    """A module's docstring. It is read and not imported, since `make read` installs few of the libraries."""
    return ast.get_docstring(ast.parse(Path(module.obj["file_path"]).read_bytes())) or ""


def _exports(package: Any, found: Mapping[str, Any]) -> list[Any]:
    return [_original(child, found) for child in package.children if child.imported and child.display]


def _used_through_imports() -> Iterator[tuple[str, str]]:
    """Where a chapter imports `plots` and writes `plots.curves`, this gives the full name of `plots`, and "curves"."""
    for chapter in (chapter for chapter in CHAPTERS if chapter.notebook.is_file()):
        # The code is searched as text, since a reader's magic would stop Python's parser.
        code = "\n".join(cell.source for cell in notebooks.code_cells(notebooks.read(chapter.notebook)))
        for package, names in re.findall(r"from (repbook\.\w+) import (\([^)]*\)|.*)", code):
            for imported in re.findall(r"\w+", names):
                yield from ((f"{package}.{imported}", name) for name in re.findall(rf"\b{imported}\.(\w+)", code))


def _original(item: Any, found: Mapping[str, Any]) -> Any:
    """An imported object where it is defined. Only there does autoapi know its lines."""
    return _original(found[item.obj["original_path"]], found) if item.imported else item


def _spelled_out(found: Mapping[str, Any]) -> dict[str, str]:
    """What each constant, and each alias of a `Literal`, stands for."""
    values = {}
    for item in (item for item in found.values() if item.type == "data"):
        original = _original(item, found)
        written = _written(original, found[original.id.rpartition(".")[0]]) or ""
        if value := written if written.startswith("Literal[") else item.value:
            values[item.id] = value
    return values


def _entry(item: Any, module: Any, names: Mapping[str, str]) -> str:
    """One export as autoapi renders it, with its types, values and text made readable."""
    item.children = [member for member in item.children if member.docstring or _is_declared(member, module)]
    for part in (item, *(member for member in item.children if not member.inherited)):
        part.docstring = _as_html(part.docstring)
        if part.type in ("data", "attribute"):
            part.value = _written(part, module)

    def name(match: re.Match[str]) -> str:
        short = re.sub(r"^(collections|jaxtyping|numpy\.typing|repbook)\.(\w+\.)*", "", match[0])
        return names.get(match[0]) or names.get(f"{module.id}.{match[0]}") or short

    def signature(match: re.Match[str]) -> str:
        types = re.sub(r"(jaxtyping\.\w+\[[^,]+), +([^\]]*)\]", r"\1, '\2']", match[2])  # Shapes lost their quotes.
        return match[1] + re.sub(r"'[^']*'|\b(\w+\.)*[A-Z]\w*\b(?!:)", name, types)

    return re.sub(r"(?m)^( *\.\. py:\w+:: \w+| *:type:| *:value:)(.*)", signature, item.render())


def _is_declared(member: Any, module: Any) -> bool:
    """Whether a member is more than a special method, a value that `__init__` keeps, or pydantic's configuration."""
    if member.type == "attribute":
        return not member.inherited and not _source(member, module).startswith(("self.", "model_config"))
    return member.name == "__init__" or not member.is_special_member


def _written(item: Any, module: Any) -> str | None:
    """A value as the source gives it, since autoapi shows only constants. Of a field, this is its default."""
    match ast.parse(_source(item, module)).body:
        case [ast.AnnAssign(value=ast.Call(ast.Name("Field" | "field"), arguments, keywords))]:
            given = {keyword.arg: ast.unparse(keyword.value) for keyword in keywords}
            made = f"{given['default_factory']}()" if "default_factory" in given else given.get("default")
            return ast.unparse(arguments[0]) if arguments else made
        case [ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value)]:
            return ast.unparse(value)
    return None


def _source(item: Any, module: Any) -> str:
    lines = Path(module.obj["file_path"]).read_text(encoding="utf-8").splitlines()
    return textwrap.dedent("\n".join(lines[item.obj["from_line_no"] - 1 : item.obj["to_line_no"]]))


def _as_html(docstring: str) -> str:
    """Docstrings are Markdown with Google's sections. As reStructuredText, a stray `*` would fail the build."""
    listed = re.sub(r"(?m)^    (\*{0,2}\w+(?:, \w+)*): ", r"- `\1`: ", docstring)
    html = MarkdownIt("commonmark", {"html": False}).render(listed)
    return html and f".. raw:: html\n\n{textwrap.indent(html, '   ')}"
