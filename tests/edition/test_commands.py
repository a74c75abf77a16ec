"""The command line, on a copy of the project whose chapters are a few lines long."""

import json
import os
import shutil
import subprocess
import sys
import weakref

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from repbook import cli
from repbook.edition import chapters, notebooks, parameters, publishing, sharing
from repbook.evidence.results import RESULTS_MIME
from repbook.settings import environment
from repbook.store import guard

FIRST, SECOND = chapters.CHAPTERS[0], chapters.CHAPTERS[2]
ROOT = environment.project_dir()
REPORT = """
import os, sys
print("on the way", file=sys.stderr)
print(os.environ["REPBOOK_CACHE"])
results = {{"format": 1, "chapter": "{name}", "profile": profile, "data": "{data}", "parameters": {{"seed": seed}}}}
display({{"{mime}": results}}, raw=True)
"""


def write_chapter(chapter, code="", data="real"):
    cells = [
        new_markdown_cell(f"# The {chapter.name} chapter"),
        new_code_cell('profile = "quick"\nseed = 0', metadata={"tags": ["parameters"]}),
        new_markdown_cell("## The experiment"),
        new_code_cell(code or "pass"),
        new_code_cell(REPORT.format(name=chapter.name, data=data, mime=RESULTS_MIME)),
    ]
    nbformat.write(new_notebook(cells=cells), chapter.notebook)


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "mon dépôt"
    (folder / "book").mkdir(parents=True)
    (folder / "pyproject.toml").touch()
    monkeypatch.setattr(environment, "project_dir", lambda: folder)
    monkeypatch.chdir(folder)
    for chapter in chapters.CHAPTERS:
        write_chapter(chapter)
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run class-token -p epocs=3", "Did you mean 'epochs'?"),
        ("run -p epochs=0", "epochs=0 is not valid"),
        ("run vit-sweep -p widths=16,17", "multiple of 8"),
        ("run -p seed", "NAME=VALUE"),
        ("run clas-token", "Did you mean 'class-token'?"),
        ("run --profile fast", "profile=fast is not valid"),
        ("run -p device=cuda:99", "device=cuda:99"),
        ("run layer-embeddings -p texts=absent.csv", "no such file"),
        ("run --out .", "the book's own folder"),
        ("publish --profile smoke", "never published"),
        ("fly", "invalid choice"),
    ],
)
def test_a_mistake_exits_2_with_one_line_before_any_work(project, capsys, arguments, message):
    assert cli.main(arguments.split()) == 2
    said = capsys.readouterr()
    assert message in said.err and said.err.count("\n") == 1 and "running" not in said.out


@pytest.mark.parametrize("typed", ["[16,32]", "16,32"])
def test_a_parameter_goes_typed_to_the_chapters_that_have_it(typed):
    first, second = parameters.plan([FIRST, SECOND], parameters.parse([f"widths={typed}", "learning_rates=1e-3"]))
    assert first.parameters == {"profile": "quick", "learning_rates": [0.001]}
    assert second.parameters == {"profile": "quick", "widths": [16, 32]}


def test_a_failing_chapter_names_its_cell_and_the_others_still_run_and_render(project, capsys):
    shutil.copy(ROOT / "_config.yml", project)
    for page in ROOT.glob("book/*.md"):
        shutil.copy(page, project / "book")
    shutil.copytree(ROOT / "book" / "guide", project / "book" / "guide")
    shutil.copy(ROOT / "_toc.yml", project)
    (project / "pyproject.toml").unlink()  # No wheel can be built from an empty one.
    write_chapter(FIRST, "print('so far')\n1 / 0")
    before = FIRST.notebook.read_bytes()
    _dead = weakref.proxy(set())  # A Sphinx extension trips over this, if it is built in the caller's process.
    assert cli.main(["run", FIRST.name, SECOND.name, "-p", "seed=7"]) == 1
    said = capsys.readouterr().err
    assert "under 'The experiment'" in said and "ZeroDivisionError" in said and "on the way" in said
    assert "so far" in (project / "out" / f"{FIRST.page}.ipynb").read_text()
    assert [path.name for path in (project / "out" / "results").iterdir()] == [f"{SECOND.name}.json"]
    assert json.loads((project / "out" / "results" / f"{SECOND.name}.json").read_text())["parameters"] == {"seed": 7}
    assert "stopped early" in (project / "out" / "html" / f"{FIRST.page}.html").read_text()
    assert (project / "out" / "html" / "book" / "index.html").read_text().count("Your run: ") == 2
    assert "did not build cleanly" not in said and FIRST.notebook.read_bytes() == before


@pytest.mark.parametrize(("fault", "written"), [("page", True), ("contents", True), ("configuration", False)])
def test_a_faulty_build_says_why_and_keeps_the_site_only_if_one_was_written(project, capsys, fault, written):
    (project / "_toc.yml").write_text("format: jb-book\nroot: book/index\nparts:\n- chapters:\n  - file: book/more\n")
    if fault == "contents":
        (project / "_toc.yml").write_text((project / "_toc.yml").read_text() + "  - file: book/absent\n")
    (project / "book" / "index.md").write_text("# Front\n\n" + "```{absent}\n```\n" * (fault == "page"))
    (project / "book" / "more.md").write_text("# More\n")
    extensions = ["absent"] if fault == "configuration" else []
    config = {"only_build_toc_files": True, "sphinx": {"extra_extensions": extensions}}
    (project / "_config.yml").write_text(json.dumps(config))
    assert cli.main(["build"]) == 1
    said = capsys.readouterr().err
    assert "absent" in said and said.endswith("did not build cleanly; the cause is above.\n")
    assert (project / "out" / "published" / "html" / "book" / "more.html").exists() == written


def test_a_user_s_mistake_inside_a_chapter_exits_2_without_a_traceback(project, capsys):
    write_chapter(FIRST, "from repbook.messages.errors import UserError\nraise UserError('Too few texts. Add more.')")
    assert cli.main(["run", FIRST.name]) == 2
    assert capsys.readouterr().err == "repbook: class-token: Too few texts. Add more.\n"


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("REPBOOK_WORKERS")
    monkeypatch.setattr(sharing.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(sharing, "NEEDED_BYTES", 0)


def meeting(mine, other):
    """Code that ends only if another chapter runs at the same time."""
    wait = f"any(os.path.exists('{other}') or time.sleep(0.1) for _ in range(600))"
    return f"import os, sys, time\nopen('{mine}', 'w').close()\nassert {wait}\n"


def test_short_chapters_run_side_by_side_on_half_the_cores_and_messages_name_them(project, two_cores, capsys):
    write_chapter(FIRST, meeting("a", "b") + "assert os.environ['OMP_NUM_THREADS'] == '1'")
    write_chapter(SECOND, meeting("b", "a") + "print('\\r10%\\r100%', file=sys.stderr)\n1 / 0")
    assert cli.main(["run", FIRST.name, SECOND.name, "weight-clustering", "--no-site"]) == 1
    said = capsys.readouterr().err
    assert "class-token: on the way\n" in said and "vit-sweep: 100%\n" in said and "did not finish: vit-sweep." in said
    listed = json.loads((project / "out" / ".repbook-files.json").read_text())["files"]
    assert len(listed) == 5 and all((project / "out" / name).exists() for name in listed)


def test_the_longest_chapter_starts_first_and_a_failure_keeps_its_name(project, two_cores, capsys):
    write_chapter(FIRST, meeting("a", "b"))
    write_chapter(chapters.CHAPTERS[1], "import os\nassert os.path.exists('b')")
    write_chapter(SECOND, meeting("b", "a") + "1 / 0")
    assert cli.main(["run", FIRST.name, chapters.CHAPTERS[1].name, SECOND.name, "--no-site"]) == 1
    assert "did not finish: vit-sweep." in capsys.readouterr().err


def test_ctrl_c_stops_both_chapters_and_starts_no_other(project, two_cores):
    write_chapter(FIRST, meeting("a", "b") + f"os.kill({os.getpid()}, 2)\ntime.sleep(60)")
    write_chapter(SECOND, meeting("b", "a") + "time.sleep(60)")
    assert cli.main(["run", FIRST.name, SECOND.name, "weight-clustering"]) == 130
    kept = list((project / "out" / "book").iterdir())
    assert len(kept) == 2 and all("KeyboardInterrupt" in path.read_text() for path in kept)
    assert not (project / "out" / "results").exists()


def test_a_write_that_fails_stops_the_other_chapter_and_is_what_is_reported(project, two_cores, capsys):
    write_chapter(FIRST, meeting("a", "b") + "time.sleep(60)")
    write_chapter(SECOND, meeting("b", "a") + "open('out/results', 'w').close()")
    assert cli.main(["run", FIRST.name, SECOND.name]) == 2
    assert "Cannot write to" in capsys.readouterr().err
    assert "KeyboardInterrupt" in (project / "out" / f"{FIRST.page}.ipynb").read_text()


@pytest.mark.parametrize(
    ("chosen", "profile", "variables"),
    [
        ([FIRST], "quick", {}),
        ([FIRST, SECOND], "published", {}),
        ([FIRST, SECOND], "quick", {"REPBOOK_WORKERS": "1"}),
        ([FIRST, SECOND], "quick", {"OMP_NUM_THREADS": "1"}),
        ([FIRST, SECOND], "quick", {"REPBOOK_SCHEDULER": "somewhere"}),
    ],
)
def test_otherwise_a_chapter_has_every_core(two_cores, monkeypatch, chosen, profile, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert sharing.thread_limits(parameters.plan(chosen, parameters.parse([], profile)), variables) is None


@pytest.mark.parametrize("name", ["class-token.json", "layer-embeddings-measures.csv"])
def test_a_file_that_repbook_did_not_write_is_never_replaced(project, capsys, name):
    (project / "out" / "results").mkdir(parents=True)
    (mine := project / "out" / "results" / name).write_text("mine")
    assert cli.main(["run"]) == 2
    said = capsys.readouterr()
    assert "was not written by repbook" in said.err and "running" not in said.out and mine.read_text() == "mine"


def export(name, text):
    folder = "environment.out_dir() / 'results'"
    return (
        "import sys\nfrom repbook.settings import environment\nfrom repbook.store.guard import export_files\n"
        f"print('Wrote', *export_files({folder}, {{{name!r}: {text.encode()!r}}}), file=sys.stderr)\n"
    )


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in (guard.MANIFEST, guard.LOCK))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_failed_run_leaves_the_earlier_one_whole_and_its_notebook_beside_it(project, capsys):
    write_chapter(FIRST, export("table.csv", "first"))
    assert cli.main(["run", FIRST.name, "--no-site"]) == 0
    assert f"Wrote {project / 'out' / 'results' / 'table.csv'}\n" in capsys.readouterr().err
    whole, partial = contents(project / "out"), f"{FIRST.page}.partial.ipynb"
    write_chapter(FIRST, export("table.csv", "second") + "1 / 0")
    assert cli.main(["run", FIRST.name]) == 1
    after = contents(project / "out")
    assert b"ZeroDivisionError" in after.pop(partial) and after == whole and partial in capsys.readouterr().err
    write_chapter(FIRST, export("table.csv", "third"))
    assert cli.main(["run", FIRST.name, "--no-site"]) == 0
    after = contents(project / "out")
    assert after.keys() == whole.keys() and after["results/table.csv"] == b"third"


def test_whatever_a_chapter_writes_into_the_output_folder_is_guarded(project, capsys):
    (project / "out").mkdir()
    (mine := project / "out" / "notes.txt").write_text("mine")
    write_chapter(
        FIRST, "from repbook.settings import environment\n(environment.out_dir() / 'notes.txt').write_text('theirs')"
    )
    assert cli.main(["run", FIRST.name]) == 2
    assert "notes.txt was not written by repbook" in capsys.readouterr().err and mine.read_text() == "mine"
    assert contents(project / "out").keys() == {"notes.txt", f"{FIRST.page}.ipynb"}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["the same"] * 30, "has 1 different texts"),
        ([f"text number {number}" for number in range(20_001)], "the limit is 20,000"),
        (["one text", "another"], "at least 10 texts"),
    ],
    ids=["equal", "many", "few"],
)
def test_unusable_texts_are_refused_before_a_kernel_starts_or_torch_is_loaded(tmp_path, texts, message):
    (tmp_path / "texts.csv").write_text("\n".join(["text", *texts]))
    call = "main(['run', 'layer-embeddings', '-p', 'texts=texts.csv'])"
    script = f"import sys\nfrom repbook.cli import main\nprint({call}, 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "2 False\n" and message in done.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("options", "status"), [({"code": "1 / 0"}, 1), ({"data": "sample"}, 2)])
def test_publishing_replaces_nothing_unless_it_succeeds_on_real_data(project, options, status):
    write_chapter(FIRST, **options)
    before = FIRST.notebook.read_bytes()
    assert cli.main(["publish", FIRST.name]) == status
    assert FIRST.notebook.read_bytes() == before and not FIRST.results.exists()


def test_a_published_chapter_is_fit_until_its_code_or_results_change(project):
    assert "not been executed" in publishing.why_unfit(FIRST)
    assert cli.main(["publish", FIRST.name]) == 0
    assert publishing.why_unfit(FIRST) is None
    text = FIRST.notebook.read_text()
    assert "$REPBOOK_CACHE" in text and str(environment.cache_dir()) not in text and notebooks.INJECTED not in text
    FIRST.results.write_text(FIRST.results.read_text().replace('"seed": 0', '"seed": 1'))
    assert "results differ" in publishing.why_unfit(FIRST)
    FIRST.notebook.write_text(text.replace('"pass"', '"seed = 1"'))
    assert "not the code that produced" in publishing.why_unfit(FIRST)
