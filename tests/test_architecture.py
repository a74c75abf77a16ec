"""What import-linter cannot see: lazy exports, notebooks, what is loaded, and what is declared."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from repbook.edition import notebooks
from repbook.edition.chapters import CHAPTERS

ROOT = Path(__file__).parents[1]
CHAPTER_PACKAGES = {chapter.package for chapter in CHAPTERS}
COMMANDS = {"edition", "bench", "cli", "doctor", "__main__"}
MODULES = {
    ".".join(path.relative_to(ROOT / "lib").with_suffix("").parts): path
    for pattern in ("*.pyi", "*.py")
    for path in (ROOT / "lib").rglob(pattern)
}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def imports(module: str, source: str) -> set[str]:
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            found |= {f"{base}.{alias.name}" for alias in node.names}
    return found


def exports(stub: Path) -> dict[str, str]:
    """Each name that a package exports, and the same name in the module that it is fetched from."""
    package = f"repbook.{stub.parent.name}"
    return {f"{package}.{name.rpartition('.')[2]}": name for name in imports(f"{package}.__init__", stub.read_text())}


EXPORTS = {name: home for stub in ROOT.glob("lib/repbook/*/__init__.pyi") for name, home in exports(stub).items()}


def own_exports(module: str, source: str) -> set[str]:
    """The imports that go through the module's own package, where import-linter could not follow a cycle."""
    return {name for name in imports(module, source) & EXPORTS.keys() if name.split(".")[1] == module.split(".")[1]}


def test_no_module_hides_an_import_from_import_linter():
    assert own_exports("repbook.training.loop", "from repbook.training import Job")
    modules = {name: path for name, path in MODULES.items() if path.suffix == ".py"}
    assert not {name: found for name, path in modules.items() if (found := own_exports(name, path.read_text()))}


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_a_notebook_imports_no_other_chapter_and_no_command(chapter):
    source = "\n".join(cell.source for cell in notebooks.code_cells(notebooks.read(chapter.notebook)))
    used = {name.split(".")[1] for name in imports("notebook", source) if name.startswith("repbook.")}
    assert used & {*CHAPTER_PACKAGES, *COMMANDS} == {chapter.package}


def loaded_by(code: str) -> set[str]:
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in done.stderr.split()}


def test_help_loads_nothing_slow():
    loaded = loaded_by("from repbook.cli import main\ntry: main(['--help'])\nexcept SystemExit: pass")
    assert "argparse" in loaded
    assert not loaded & {"pydantic", "numpy", "torch", "sphinx", "nbformat", "papermill"}


def test_the_edition_and_the_settings_load_no_torch():
    modules = [name for name in MODULES if re.match(r"repbook\.(edition\.|\w+\.settings$|store\.inventory)", name)]
    loaded = loaded_by("\n".join(f"import {name.removesuffix('.__init__')}" for name in modules))
    assert "sphinx" in loaded and "torch" not in loaded


def test_every_imported_library_is_declared():
    optional = [*PROJECT["optional-dependencies"]["dask"], "distributed"]
    wanted = [*PROJECT["dependencies"], *optional]
    declared = {canonicalize_name(Requirement(line).name) for line in wanted}
    used = {name.partition(".")[0] for module, path in MODULES.items() for name in imports(module, path.read_text())}
    providers = packages_distributions()
    outside = used - sys.stdlib_module_names - {"repbook"}
    assert not {name for name in outside if not declared & set(map(canonicalize_name, providers.get(name, [])))}


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_every_dependency_is_pinned_within_its_bounds(machine):
    def on_the_machine(lines):
        wanted = (Requirement(line) for line in lines if line[:1].isalpha())
        return [each for each in wanted if not each.marker or each.marker.evaluate({"platform_machine": machine})]

    pins = on_the_machine(line for path in ROOT.glob("requirements*.txt") for line in path.read_text().splitlines())
    extras = (line for extra in PROJECT["optional-dependencies"].values() for line in extra)
    for wanted in on_the_machine([*PROJECT["dependencies"], *extras]):
        versions = [spec.version for pin in pins if pin.name == wanted.name for spec in pin.specifier]
        assert len(versions) == 1 and versions[0] in wanted.specifier, wanted
