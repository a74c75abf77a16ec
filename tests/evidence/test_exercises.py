"""The check of an exercise, and the exercises of the chapters that have checks."""

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from repbook.edition import execution, notebooks
from repbook.edition.chapters import CHAPTERS
from repbook.evidence import check


def doubles(function):
    assert function(3) == 6, "Three should give <b>six."


def stub(x):
    raise NotImplementedError


WRONG = {"Not solved yet": stub, "Not right yet. Three should give": lambda x: x, "raised TypeError": lambda: 6}


@pytest.mark.parametrize(("words", "answer"), [*WRONG.items(), ("Correct.", lambda x: 2 * x)])
def test_a_student_is_told_how_the_answer_did_and_the_page_goes_on(monkeypatch, words, answer):
    shown = []
    monkeypatch.setattr("repbook.evidence.exercises.display", shown.append)
    check(answer, doubles)
    assert words in shown[0].text and "<b>" not in shown[0].html


@pytest.mark.parametrize("answer", WRONG.values())
def test_a_wrong_solution_stops_the_page(answer):
    with pytest.raises((AssertionError, NotImplementedError, TypeError)):
        check(answer, doubles, solution=True)


def test_a_solution_serves_its_own_cell_and_then_gives_way_to_the_student_s_function():
    sources = [
        "from repbook.evidence import check\ndef test(function): assert function(3) == 6",
        "def double(x): return 'mine'\ncheck(double, test)",
        "def double(x): return 2 * x\ncheck(double, test, solution=True)\nprint(double(4))",
        "print(double(4))\ndef double(x): return 'mine again'",
        "print(double(4))",
    ]
    cells = execution.execute(new_notebook(cells=list(map(new_code_cell, sources))), {}, {}).notebook.cells
    assert cells[2].outputs[0].data["text/plain"].startswith("This solution passes")
    printed = ["".join(output.get("text", "") for output in cell.outputs) for cell in cells[2:]]
    assert printed == ["8\n", "mine\n", "mine again\n"]


def test_every_published_stub_is_unsolved_and_is_followed_by_a_solution_that_passes():
    cells = [cell for chapter in CHAPTERS for cell in notebooks.read(chapter.notebook).cells]
    solutions = [at for at, cell in enumerate(cells) if "solution" in notebooks.tags(cell)]
    assert 0 < len(solutions) == sum("exercise" in notebooks.tags(cell) for cell in cells)
    for at in solutions:
        unsolved, solved = (
            next(out.data["text/plain"] for out in cell.outputs if "repbook-check" in out.data.get("text/html", ""))
            for cell in cells[at - 1 : at + 1]
        )
        assert unsolved.startswith("Not solved") and not solved.startswith("Not")
