"""Guards against a stale edition, on the book as it is committed."""

import ast
import re
import symtable

import pytest

from repbook.edition import labs, notebooks, publishing, rendering
from repbook.edition.chapters import CHAPTERS
from repbook.edition.site import plots
from repbook.settings import PROFILES, environment

ROOT = environment.project_dir()
every_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)


@every_chapter
def test_outputs_and_results_come_from_the_committed_code_on_real_data(chapter):
    reason = publishing.why_unfit(chapter)
    assert reason is None, f"{chapter.notebook.name}: {reason}. Run: repbook publish {chapter.name}"


@every_chapter
def test_a_chapter_names_the_library_code_behind_its_numbers(chapter):
    notebook = notebooks.read(chapter.notebook)
    # No notebook imports either of these itself.
    assert {"repbook.evidence.questions", "repbook.settings.chapter"} <= set(notebook.metadata.repbook.library)


@every_chapter
def test_the_parameters_cell_lists_settings_and_runs_quick(chapter):
    cells = notebooks.code_cells(notebooks.read(chapter.notebook))
    (cell,) = [cell for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    values = {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(cell.source).body}
    kind = chapter.settings()
    assert set(values) == set(kind.model_fields) or labs.is_offered(notebooks.read(chapter.notebook).cells)
    assert kind.resolve(**values) == kind.resolve(profile="quick")
    # A value written into the cell would override every other profile's.
    for profile in PROFILES:
        assert kind.resolve(**{**values, "profile": profile}).changes() == {}
    assert all(field.description for field in kind.model_fields.values())


@every_chapter
def test_no_cell_rebinds_a_parameter(chapter):
    """The set-up cell reads the parameters by name, and must give the same settings when it is run again."""
    cells = notebooks.code_cells(notebooks.read(chapter.notebook))[1:]
    bound = symtable.symtable("\n".join(cell.source for cell in cells), chapter.name, "exec").get_symbols()
    assert not {name.get_name() for name in bound if name.is_local()} & set(chapter.settings().model_fields)


@every_chapter
def test_every_figure_has_a_text_alternative(chapter):
    outputs = [output for cell in notebooks.code_cells(notebooks.read(chapter.notebook)) for output in cell.outputs]
    figures = [output for output in outputs if plots.PLOTLY_MIME in output.get("data", {})]
    assert figures and all(map(plots.alternative, figures))


@every_chapter
def test_no_local_path_is_committed(chapter):
    for path in (chapter.notebook, chapter.results):
        assert not re.search(r"""["'\s=(]/(home|Users|root|tmp|var)/\w""", path.read_text(encoding="utf-8")), path


def test_the_contents_list_every_page_and_no_other():
    files = [*ROOT.glob("book/*.ipynb"), *ROOT.glob("book/*.md"), *ROOT.glob("book/guide/*.*")]
    assert set(rendering.listed_pages(ROOT)) == {path.relative_to(ROOT).with_suffix("").as_posix() for path in files}


def test_the_book_stays_small():
    sizes = {path: path.stat().st_size for path in (ROOT / "book").rglob("*") if path.is_file()}
    assert not {path.name for path, size in sizes.items() if size > publishing.LARGEST_FILE}
    assert sum(size for path, size in sizes.items() if path.is_relative_to(ROOT / "book" / "results")) < 40_000_000
