"""Who wrote a piece of code: the book, an installed library, or the reader."""

import csv
import inspect
import site
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

Author = Literal["book", "library", "reader"]

_BOOK = Path(__file__).parents[1]


def author(value: Any) -> Author:
    """Who wrote a function, class or module."""
    if inspect.isfunction(value):
        return author_of_file(value.__code__.co_filename)
    module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return "reader"
    # A package without an `__init__.py` has only its folders.
    return author_of_file(getattr(module, "__file__", None) or next(iter(vars(module).get("__path__", ())), None))


@cache
def author_of_file(file: str | None) -> Author:
    """A file is a library's if it is Python's own or an installer put it there, in whichever folder that is.

    An editable install only points to its source, which thus stays the reader's.
    """
    if file is None or file.startswith("<frozen"):
        return "library"
    if file.startswith("<"):  # Code that was never in a file.
        return "reader"
    named, real = Path(file).absolute(), Path(file).resolve()
    if named.is_relative_to(_BOOK) or real.is_relative_to(_BOOK.resolve()):
        return "book"
    folders = (Path(entry).absolute() for entry in sys.path)
    installed = (named in _installed_in(folder) for folder in folders if named.is_relative_to(folder))
    return "library" if any(map(real.is_relative_to, _python_s_folders())) or any(installed) else "reader"


@cache
def _python_s_folders() -> list[Path]:
    """The standard library and the usual places for packages, where a system's own keep no list of their files."""
    standard = [Path(site.__file__ or sysconfig.get_path("stdlib")).parent, Path(sys.base_exec_prefix, "DLLs")]
    standard += (Path(sysconfig.get_path("stdlib")), Path(sysconfig.get_config_var("DESTSHARED") or standard[0]))
    # On Windows, `site` also names the root of the environment, which may be the reader's project.
    sites = (Path(folder) for folder in (site.getusersitepackages(), *site.getsitepackages()))
    return [folder.resolve() for folder in (*standard, *(each for each in sites if each.name.endswith("-packages")))]


@cache
def _installed_in(folder: Path) -> frozenset[Path]:
    """The files that installers have listed in a folder on Python's path, and the folders that hold them."""
    records = (package.read_text("RECORD") or "" for package in metadata.distributions(path=[str(folder)]))
    names = {row[0] for record in records for row in csv.reader(record.splitlines()) if row}
    return frozenset(folder / name for name in names | {name.rpartition("/")[0] for name in names} if name)
