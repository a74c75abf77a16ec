"""The shape of a page, which every chapter that offers a lab must have, and how any page is folded."""

import ast
import json
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from pages import names_of, with_a_lab

from repbook.edition import colab, labs, notebooks
from repbook.edition.chapters import CHAPTERS
from repbook.edition.site import pages

every_lesson = pytest.mark.parametrize("chapter", with_a_lab(), ids=lambda chapter: chapter.name)


def cell(source, *tags, outputs=()):
    return new_code_cell(source, metadata={"tags": list(tags)}, outputs=list(outputs))


def kind(cell):
    """0 for the lesson, 1 for what only shows it, and 2 for what the lab leaves out. A cell may use no higher kind."""
    tags = set(notebooks.tags(cell))
    return 2 if tags & {*notebooks.RECORD, "solution"} else int(notebooks.is_folded(cell) and "setup" not in tags)


def hidden_names(cells):
    """The names that a cell takes from a kind of cell that it may not use."""
    made_by, found = {}, set()
    for each in cells:
        for statement in ast.parse(each.source).body:
            read, written = names_of(statement)
            found |= {name for name in read if made_by.get(name, 0) > kind(each)}
            loops = (node.target for node in ast.walk(statement) if isinstance(node, ast.For))
            counters = {node.id for target in loops for node in ast.walk(target) if isinstance(node, ast.Name)}
            made_by |= dict.fromkeys(written | counters, kind(each))
    return found


def test_a_name_from_a_folded_cell_is_found():
    folded = [cell("import math", "setup"), cell("report = math.pi", "record"), cell("rows = 1", "hide-input")]
    assert hidden_names([*folded, cell("def f():\n    return rows, math")]) == {"rows"}
    assert hidden_names([*folded, cell("print(report, rows)", "hide-input")]) == {"report"}
    assert not hidden_names([*folded, cell("rows = 2\nprint(rows)"), cell("print(report)", "claims")])


@every_lesson
def test_the_lesson_never_needs_the_record(chapter):
    cells = notebooks.code_cells(notebooks.read(chapter.notebook))
    assert not hidden_names(cells)
    assert not [each.id for each in cells if kind(each) < 2 and re.search(r"\breport\b", each.source)]


@every_lesson
def test_the_set_up_holds_only_imports_and_the_settings(chapter):
    (setup,) = (each for each in notebooks.read(chapter.notebook).cells if "setup" in notebooks.tags(each))
    others = [node for node in ast.parse(setup.source).body if not isinstance(node, ast.Import | ast.ImportFrom)]
    assert list(map(ast.unparse, others)) == ["settings = Settings.from_namespace(globals())"]


@every_lesson
def test_ten_parameters_at_most_are_shown_and_only_the_settings_describe_them(chapter):
    shown = notebooks.code_cells(notebooks.read(chapter.notebook))[0].source
    described = notebooks.code_cells(labs.notebook(chapter))[0].source
    names = re.findall(r"(?m)^(\w+) = ", shown)
    assert len(names) <= 10 and shown.count("#") <= 1
    assert all(chapter.settings().model_fields[name].description in described.replace("\n# ", " ") for name in names)


@every_lesson
def test_each_exercise_stands_on_the_main_path_before_its_check_and_its_solution(chapter):
    cells = notebooks.read(chapter.notebook).cells
    stubs = [at for at, each in enumerate(cells) if "exercise" in notebooks.tags(each)]
    assert len(stubs) >= 2 and stubs[-1] < len(labs.main_path(cells))
    assert all("check" in notebooks.tags(cells[at + 1]) and "solution" in notebooks.tags(cells[at + 2]) for at in stubs)
    assert any(each.source.startswith("## ") for each in cells[stubs[0] : stubs[-1]])


@every_lesson
def test_a_lab_opens_with_its_aims_and_has_no_record_solution_or_dead_link(chapter):
    lab = labs.notebook(chapter)
    nbformat.validate(lab)
    assert re.match(r"(?s)# Lab: .*will learn.*minutes.*downloads", lab.cells[0].source)
    assert max(map(kind, lab.cells)) == 1 and not any(each.get("outputs") for each in lab.cells)
    prose = "\n".join(each.source for each in lab.cells if each.cell_type == "markdown")
    assert all(re.match(r"https://|repbook-.*\.whl", link) for link in re.findall(r"\]\((.*?)\)", prose))
    assert f"## {labs.FURTHER_STUDIES}" not in prose and len(re.findall(r"(?m)^# ", prose)) == 1


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_folded_code_is_folded_in_jupyterlab_and_on_colab(chapter):
    copy = colab.notebook(notebooks.read(chapter.notebook), "https://github.com/owner/book")
    saved = json.loads(notebooks.serialise(copy))["cells"]
    for each in (each for each in saved if each["cell_type"] == "code"):
        metadata = each["metadata"]
        marks = ["jupyter" in metadata, metadata.get("cellView") == "form", each["source"][0].startswith("# @title ")]
        assert marks == [notebooks.is_folded(each)] * 3
        assert metadata.get("jupyter", {"source_hidden": True}) == {"source_hidden": True}


def test_bars_that_would_touch_become_one():
    shown = [new_output("stream", text="a figure")]
    cells = [cell("p", "parameters"), cell("a", "setup"), cell("b", "record"), cell("c", "hide-input", outputs=shown)]
    cells += [cell("d", "claims"), new_markdown_cell("e"), cell("f", "check"), cell("g", "solution"), cell("h")]
    cells = json.loads(nbformat.writes(new_notebook(cells=cells)))["cells"]
    for each in cells:
        pages._fold(each)
    joined = pages._without_stacks(cells)
    assert ["".join(each["source"]) for each in joined] == ["p", "a\n\nb\n\nc", "d", "e", "f", "g", "h"]
    assert joined[1]["outputs"]
