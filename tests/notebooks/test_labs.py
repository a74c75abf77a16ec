"""Each lab runs at `smoke` as a student gets it, and each of its checks accepts the solution."""

import ast

import pytest
from nbformat.v4 import new_code_cell
from pages import with_a_lab

from repbook.edition import execution, labs, notebooks
from repbook.settings import environment


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in notebooks.tags(cell)]


def functions_of(solution):
    nodes = (node for node in ast.parse(solution.source).body if isinstance(node, ast.FunctionDef))
    return "\n".join(map(ast.unparse, nodes))


@pytest.mark.parametrize("chapter", with_a_lab(), ids=lambda chapter: chapter.name)
def test_a_lab_runs_unsolved_and_solved(chapter, tmp_path):
    """Each exercise is first solved and checked. The stub then replaces the solution, so no later cell can use that."""
    lab, solutions = labs.notebook(chapter), tagged(notebooks.read(chapter.notebook), "solution")
    for stub, check, solution in zip(tagged(lab, "exercise"), tagged(lab, "check"), solutions, strict=True):
        place = lab.cells.index(stub)
        solved = "\n".join([stub.source, functions_of(solution), check.source])
        lab.cells.insert(place, new_code_cell(solved, metadata={"tags": ["check"]}))
    variables = {environment.CACHE: str(tmp_path), environment.DATA: "", "HF_HUB_OFFLINE": "1"}
    outcome = execution.execute(lab, {"profile": "smoke", "device": "cpu"}, variables)
    assert outcome.failure is None, outcome.failure.message
    verdicts = [cell.outputs[-1].data["text/plain"].partition(".")[0] for cell in tagged(outcome.notebook, "check")]
    assert verdicts == ["Correct", "Not solved yet"] * len(solutions)
