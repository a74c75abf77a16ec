"""`repbook run my.ipynb`, on notebooks that have no chapter and no settings."""

import os

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

from repbook import cli
from repbook.edition import execution
from repbook.edition.own_notebooks import OwnNotebook
from repbook.evidence import read_results

DEFAULTS = "%pwd\nepochs: int = 3\nrate = 0\ncode = '007'\nwidths = [8]\nnames = ('a',)\nfast = False\nfile = None"


def write(path, *cells, parameters=None):
    tagged = [new_code_cell(parameters, metadata={"tags": ["parameters"]})] if parameters else []
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    path.parent.mkdir(exist_ok=True)
    nbformat.write(new_notebook(cells=[*tagged, *cells]), path)
    return path


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_untidy_notebook_runs_in_its_folder_and_gets_a_page(tmp_path, capsys):
    path = write(
        tmp_path / "my work" / "Try (2).ipynb",
        new_markdown_cell("### No title\n[A dead link](nowhere.md) ![a picture](red.png)"),
        "import helper\nprint(helper.twice(epochs), open('note.txt').read(), 'in', file)",
        "import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[1, 2])).show()",
        new_code_cell("1 / 0", metadata={"tags": ["raises-exception"]}),
        "from repbook.evidence import Report\nreport = Report('My study')\nreport.metric('x', epochs)\nreport.finish()",
        parameters=DEFAULTS,
    )
    (path.parent / "helper.py").write_text("def twice(number): return 2 * number")
    (path.parent / "random.py").write_text("raise SystemExit('This is not the standard library.')")
    (path.parent / "note.txt").write_text("from beside it")
    Image.new("RGB", (4, 4), "red").save(path.parent / "red.png")
    before = path.read_bytes()
    assert cli.main(["run", "my work/Try (2).ipynb", "-p", "epochs=21", "-p", f"file={path.parent}/note.txt"]) == 0
    shared = [file for file in (tmp_path / "out" / "html").rglob("*") if file.suffix in (".html", ".ipynb", ".js")]
    assert not [file.name for file in shared if str(tmp_path) in file.read_text()]
    file = tmp_path / "out" / "html" / "notebooks" / "Try-2.html"
    page = BeautifulSoup(file.read_text(), "html.parser")
    assert f"Open {file.as_uri()}" in capsys.readouterr().out and path.read_bytes() == before
    assert "42 from beside it in note.txt" in page.get_text() and page.select_one("article h1").get_text().startswith(
        "Try-2"
    )
    assert page.select(".repbook-plot") and page.select("script[src*='plotly.min.js']")
    assert page.find("img", alt="a picture")["src"].startswith("data:image/png")
    results = read_results(tmp_path / "out" / "results" / "Try-2.json")
    assert results.chapter == "My study" and results.metrics["x"].value == 21


def test_a_notebook_needs_no_parameters_and_no_report_and_its_copy_is_never_run_in_place(tmp_path, capsys):
    path = write(tmp_path / "class-token.ipynb", "print(6 * 7)")
    assert cli.main(["run", path.name, "--no-site", "--profile", "smoke"]) == 0
    copy = tmp_path / "out" / "notebooks" / "class-token-notebook.ipynb"
    whole = copy.read_bytes()
    assert [cell.outputs[0].text for cell in nbformat.read(copy, 4).cells] == ["42\n"]
    assert "running as it is written" in capsys.readouterr().out
    assert cli.main(["run", str(copy)]) == 2
    assert "Run a copy" in capsys.readouterr().err
    write(path, "1 / 0")
    assert cli.main(["run", path.name]) == 1
    assert copy.read_bytes() == whole and "ZeroDivisionError" in copy.with_suffix(".partial.ipynb").read_text()


def test_a_cell_that_ipython_refuses_fails_the_command_and_is_named(tmp_path, capsys):
    path = write(tmp_path / "magic.ipynb", "print('one')", "%%no_such_magic\n1", "print('three')")
    assert cli.main(["run", path.name, "--no-site"]) == 1
    assert "code cell 2:\n    %%no_such_magic" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("class Broken:\n    def _repr_html_(self): 1 / 0\ndisplay(Broken())", 1, "ZeroDivisionError"),
        ("import os\nos._exit(1)", 1, "The kernel died in code cell 2:"),
        ("raise SystemExit(3)", 1, "SystemExit: 3"),
        ("raise SystemExit(0)", 0, ""),
    ],
    ids=["display", "death", "exit", "clean exit"],
)
def test_other_ways_for_a_cell_to_end(tmp_path, capsys, code, status, message):
    path = write(tmp_path / "my.ipynb", "print('one')", code, "print('three')")
    assert cli.main(["run", path.name, "--no-site"]) == status
    assert message in capsys.readouterr().err
    assert len(nbformat.read(tmp_path / "out" / "notebooks" / "my.ipynb", 4).cells) == 3


def test_a_kernel_that_ignores_ctrl_c_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "GRACE_SECONDS", 0.5)
    deaf = f"import os, signal, time\nsignal.signal(2, signal.SIG_IGN)\nos.kill({os.getpid()}, 2)\ntime.sleep(60)"
    path = write(tmp_path / "my.ipynb", f"{deaf}\nopen('survived', 'w')")
    assert cli.main(["run", path.name, "--no-site"]) == 130 and not (tmp_path / "survived").exists()


def test_the_notebook_gets_the_value_that_the_terminal_echoes(tmp_path, capsys):
    path = write(tmp_path / "nested.ipynb", "print(repr(options))", parameters="options = {}")
    value = {"crop": (3, 4), 1: [{"a"}, None, 'it\'s \\ "so"']}
    assert cli.main(["run", path.name, "--no-site", "-p", f"options={value!r}"]) == 0
    assert f"options={value!r}" in capsys.readouterr().out
    assert nbformat.read(tmp_path / "out/notebooks/nested.ipynb", 4).cells[-1].outputs[0].text == f"{value!r}\n"


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("epochs", "1e3", 1000),
        ("rate", "1e-3", 0.001),
        ("code", "42", "42"),
        ("widths", "16", [16]),
        ("widths", "16,32", [16, 32]),
        ("widths", "[[1, 2], [3]]", [[1, 2], [3]]),
        ("names", "[max, 1]", ["max", "1"]),
        ("fast", "true", True),
        ("file", "my texts.csv", "my texts.csv"),
        ("file", "None", None),
    ],
)
def test_a_value_is_read_like_the_parameter_s_default(tmp_path, name, typed, value):
    mine = OwnNotebook.open(write(tmp_path / "my.ipynb", parameters=DEFAULTS))
    assert repr(mine.given({name: typed}).parameters) == repr({name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.ipynb", "There is no notebook"),
        ("list.ipynb", "Cannot read the notebook"),
        ("my.ipynb -p epocs=1", "Did you mean 'epochs'?"),
        ("my.ipynb -p epochs=many", "Give a number"),
        ("my.ipynb --profile fast", "profile=fast is not valid"),
        ("other/my.ipynb -p epochs=1", "tag that cell 'parameters'"),
        ("my.ipynb other/my.ipynb", "Rename one"),
        ("my.ipynb --out taken", "was not written by repbook"),
    ],
)
def test_a_mistake_exits_2_with_one_line_before_any_work(tmp_path, capsys, arguments, message):
    write(tmp_path / "my.ipynb", parameters=DEFAULTS)
    write(tmp_path / "other" / "my.ipynb", "epochs = 3")
    (tmp_path / "list.ipynb").write_text("[]")
    (tmp_path / "taken").mkdir()
    write(tmp_path / "taken" / "notebooks" / "my.ipynb")
    assert cli.main(["run", *arguments.split()]) == 2
    said = capsys.readouterr()
    assert message in said.err and said.err.count("\n") == 1 and "running" not in said.out
