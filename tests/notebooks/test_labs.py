"""Each lab runs at `smoke`: as a student gets it, and with the solutions filled in."""

import ast

import pytest
from pages import with_a_lab

from repbook.edition import execution, labs, notebooks
from repbook.settings import environment


def verdicts(lab, store):
    """What each exercise's check says. The two runs share a store, so the second trains nothing."""
    variables = {environment.CACHE: str(store), environment.DATA: "", "HF_HUB_OFFLINE": "1"}
    outcome = execution.execute(lab, {"profile": "smoke", "device": "cpu"}, variables)
    assert outcome.failure is None, outcome.failure.message
    checks = (cell for cell in outcome.notebook.cells if "check" in notebooks.tags(cell))
    return [cell.outputs[-1].data["text/plain"].partition(".")[0] for cell in checks]


@pytest.mark.parametrize("chapter", with_a_lab(), ids=lambda chapter: chapter.name)
def test_a_lab_runs_unsolved_and_solved(chapter, tmp_path):
    lab = labs.notebook(chapter)
    stubs = [cell for cell in lab.cells if "exercise" in notebooks.tags(cell)]
    assert verdicts(lab, tmp_path) == ["Not solved yet"] * len(stubs)
    solutions = (cell for cell in notebooks.read(chapter.notebook).cells if "solution" in notebooks.tags(cell))
    for stub, solution in zip(stubs, solutions, strict=True):
        functions = (node for node in ast.parse(solution.source).body if isinstance(node, ast.FunctionDef))
        stub.source = "\n".join(map(ast.unparse, functions))
    assert verdicts(lab, tmp_path) == ["Correct"] * len(stubs)
