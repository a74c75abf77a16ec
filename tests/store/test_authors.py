"""A library is a library wherever it is installed, and the reader's code stays theirs."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from repbook.store import library

ASK = """
import json, sys
from importlib import import_module
from repbook.store.authors import author
from repbook.store.code import fingerprint

found = {name: author(import_module(name)) for name in sys.argv[1:]}
print(json.dumps(found | {"own": [fingerprint(getattr(sys.modules[name], "dumps", 0)).own for name in found]}))
"""


def authors(names, python=sys.executable, **variables):
    done = subprocess.run([python, "-c", ASK, *names], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def install(folder, name, files, listed, about="dist-info/RECORD"):
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("import threading\nSTATE = threading.local()\ndef dumps():\n return 1\n")
    record = folder / f"{name}-1.0.{about}"
    record.parent.mkdir()
    record.write_text("".join(f"{file},,\n" if record.name == "RECORD" else f"{file}\n" for file in listed))


@pytest.mark.parametrize("linked", [False, True])
def test_what_an_installer_put_on_the_path_is_a_library_and_what_lies_beside_it_is_not(tmp_path, linked):
    target, source = tmp_path / "target", tmp_path / "source"
    files = ["placed/__init__.py", "single.py", "spaced/part.py"]
    install(target, "placed", [*files, "beside.py"], files)
    install(target, "editable", [], ["__editable__.editable.pth"])
    install(source, "editable", ["editable/__init__.py"], ["editable/__init__.py"], "egg-info/SOURCES.txt")
    if linked:
        (target := tmp_path / "link").symlink_to(tmp_path / "target")
    names = "placed", "single", "spaced", "spaced.part", "beside", "editable"
    found = authors(names, PYTHONPATH=os.pathsep.join([str(target), str(source), str(library.ROOT)]))
    assert [found[name] for name in names] == ["library"] * 4 + ["reader"] * 2
    assert found["own"] == [False] * 4 + [True] * 2


def test_the_standard_library_is_one_when_python_s_home_is_a_link(tmp_path):
    """Homebrew names its prefix by a link, and imports the standard library by its real path."""
    (home := tmp_path / "opt").symlink_to(sys.base_prefix)
    real = Path(sysconfig.get_path("stdlib")).resolve()
    path = [str(real), sysconfig.get_path("purelib"), str(library.ROOT)]
    found = authors(
        ["json", "dataclasses", "numpy"], sys._base_executable, PYTHONHOME=str(home), PYTHONPATH=os.pathsep.join(path)
    )
    assert found == {"json": "library", "dataclasses": "library", "numpy": "library", "own": [False] * 3}
