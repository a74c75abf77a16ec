"""The output folder's guard, as a notebook in JupyterLab and a later `repbook run` meet it."""

import os
import subprocess
import sys

import pytest

from repbook.edition.folder import OutFolder
from repbook.messages.errors import UserError
from repbook.store.guard import LOCK, export_files

MEASURES = "results/layer-embeddings-measures.csv"


def test_an_export_that_meets_a_user_s_file_writes_nothing(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / MEASURES).write_text("mine")
    with pytest.raises(UserError, match="not written by repbook"):
        export_files(tmp_path / "results", {"other.csv": b"new", "layer-embeddings-measures.csv": b"new"})
    assert {path.name for path in tmp_path.rglob("*")} - {LOCK} == {"results", "layer-embeddings-measures.csv"}
    assert (tmp_path / MEASURES).read_text() == "mine"


def test_an_export_that_the_user_has_edited_is_never_lost(tmp_path):
    export_files(tmp_path / "results", {"table.csv": b"first"})
    OutFolder(tmp_path).reserve(["results/table.csv"])
    (path,) = export_files(tmp_path / "results", {"table.csv": b"second"})
    assert path.read_bytes() == b"second"
    for number in (1, 2):
        path.write_text(f"with my notes, {number}")
        OutFolder(tmp_path).reserve(["results/table.csv"])
        export_files(tmp_path / "results", {"table.csv": b"third", "page.html": b"first"})
        assert path.with_name(f"table-edited-{number}.csv").read_text() == f"with my notes, {number}"
        assert path.read_bytes() == b"third"
    path.with_name("page.html").write_text("mine")
    with pytest.raises(UserError, match="has changed since"):
        export_files(tmp_path / "results", {"page.html": b"second"})


def command(folder, code):
    start = f"from pathlib import Path\nfrom repbook.store.guard import *\nout = GuardedFolder(Path({str(folder)!r}))\n"
    return subprocess.Popen([sys.executable, "-c", start + code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_two_commands_with_one_folder_lose_no_file_from_its_list(tmp_path):
    code = "print(flush=True); input()\nfor n in range(40): out.write({{f'{}{{n}}': b''}})"
    both = [command(tmp_path, code.format(name)) for name in "ab"]
    for process in both:
        process.stdout.readline()
    for process in both:
        os.write(process.stdin.fileno(), b"\n")
    assert [process.wait() for process in both] == [0, 0] and len(OutFolder(tmp_path).listed()) == 80


def test_a_killed_run_s_staging_folder_is_removed_and_no_other(tmp_path):
    (mine := tmp_path / ".staging-of-my-own").mkdir()
    process = command(
        tmp_path, "with out.staging() as stage:\n (stage / 'a').touch(); print(stage, flush=True); input()"
    )
    stage = tmp_path / process.stdout.readline().decode().strip()
    OutFolder(tmp_path).reserve()
    assert (stage / "a").exists()
    process.kill()
    process.wait()
    OutFolder(tmp_path).reserve()
    assert list(tmp_path.glob(".staging*")) == [mine]
