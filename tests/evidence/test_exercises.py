"""The check of an exercise, and the exercises of the chapters that have checks."""

import pytest

from repbook.edition import notebooks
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


def test_every_published_stub_is_unsolved_and_is_followed_by_a_solution_that_passes():
    cells = [cell for chapter in CHAPTERS for cell in notebooks.read(chapter.notebook).cells]
    stubs = [at for at, cell in enumerate(cells) if "exercise" in notebooks.tags(cell)]
    assert stubs
    for at in stubs:
        unsolved, solved = (cell.outputs[0].data["text/plain"] for cell in cells[at : at + 2])
        assert (
            unsolved.startswith("Not solved") and solved == "Correct." and "solution" in notebooks.tags(cells[at + 1])
        )
