import ast
import re
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from zipfile import ZipFile

import pytest
from bs4 import BeautifulSoup
from docutils.core import publish_parts
from pages import with_a_lab

import repbook
from repbook.edition import notebooks, rendering
from repbook.edition.chapters import CHAPTERS
from repbook.edition.site.reference import _as_html
from repbook.evidence import read_results
from repbook.figures import PALETTE
from repbook.settings import environment

PAGES = rendering.listed_pages(environment.project_dir())
SHOWN = """box => JSON.stringify(
    box.lastElementChild._fullData.filter(t => t.visible === true).map(t => [t.index, t.x, t.z]))"""
CUT_CARDS = (
    "[...document.querySelectorAll('.repbook-claim div')].filter(own => own.scrollWidth > own.clientWidth + 1).length"
)
SMALLEST_TEXT = """Math.min(99, ...[...document.querySelectorAll('.repbook-plot:not(.repbook-thumbnail) .xtitle')].map(
    text => parseFloat(text.style.fontSize) * text.getScreenCTM().a))"""
TABLES_FIT = """[...document.querySelectorAll('.repbook-table table, article table.table')].every(
    ({ parentElement: box }) => box.scrollWidth <= box.clientWidth + 1)"""
CUT_EQUATIONS = """[...document.querySelectorAll('div.math svg')].filter(
    svg => svg.getBoundingClientRect().right > svg.closest('div.math').getBoundingClientRect().right + 1).length"""
TYPESET = "[...document.querySelectorAll('.math')].every(math => math.querySelector('svg'))"
UNFOLD_FIGURES = "document.querySelectorAll('details:has(.repbook-plot, .repbook-table)').forEach(f => f.open = true)"
every_chapter = pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)


def control_of(box, kind):
    return box.locator("xpath=preceding-sibling::p[@class='repbook-controls'][1]").locator(kind)


def drawn(page, box):
    box.scroll_into_view_if_needed()
    page.wait_for_function("box => box.dataset.state === 'drawn'", arg=box.element_handle())
    return box


@pytest.mark.parametrize("name", PAGES)
def test_every_figure_and_formula_draws_and_a_phone_needs_no_sideways_scrolling(visit, name):
    page = visit(name, width=375, scheme="dark")
    page.evaluate(UNFOLD_FIGURES)
    boxes = page.locator(".repbook-plot").all()
    assert boxes or "/guide/" in name or name in ("book/scoreboard", "book/teaching")
    for box in [*boxes, *boxes[:1]]:
        assert drawn(page, box).locator(".main-svg").count() and box.get_attribute("aria-label")
        assert box.evaluate("box => box.lastElementChild._fullLayout.font.color") == "#D5DBE3"
    page.wait_for_function(TYPESET)
    assert not page.locator("[data-mml-node=merror]").count() and not page.evaluate(CUT_EQUATIONS)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.wait_for_function(TABLES_FIT)
    assert not page.evaluate(CUT_CARDS) and page.evaluate(SMALLEST_TEXT) >= 10


def test_the_phone_menu_opens(visit):
    page = visit("book/index", width=375)
    page.locator(".bd-header-article .primary-toggle").click()
    page.locator(".bd-docs-nav a", has_text="1. Is the class token").click()
    assert page.url.endswith("01_class_token.html")


def test_a_menu_changes_the_figure_and_so_does_the_theme(visit):
    page = visit(CHAPTERS[0].page)
    page.evaluate(UNFOLD_FIGURES)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='Diamonds are']"))
    before = box.evaluate(SHOWN)
    control_of(box, "select").select_option(index=2)
    page.wait_for_function(f"([box, before]) => ({SHOWN})(box) !== before", arg=[box.element_handle(), before])
    assert box.evaluate("box => box.lastElementChild._fullLayout.font.color") == "#22272E"
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    page.wait_for_function("box => box.lastElementChild._fullLayout.font.color === '#D5DBE3'", arg=box.element_handle())


@pytest.mark.parametrize("width", [375, 1280])
def test_the_slider_over_layers_turns_the_answer_and_keeps_its_place_for_another_pair(visit, width):
    page = visit(CHAPTERS[0].page, width=width)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='not chosen ones']"))
    leader = """([box, colour]) => {
        const { x, marker } = box.lastElementChild.data.find((trace) => trace.visible && trace.type === "bar");
        return marker.color[x.indexOf(Math.max(...x))] === colour;
    }"""
    image, donor = ([box.element_handle(), colour] for colour in (PALETTE[1], PALETTE[0]))
    page.wait_for_function(leader, arg=image)
    control_of(box, "input").press("End")
    page.wait_for_function(leader, arg=donor)
    before = box.evaluate(SHOWN)
    control_of(box, "select").press("End")
    page.wait_for_function(f"([box, before]) => ({SHOWN})(box) !== before", arg=[box.element_handle(), before])
    page.wait_for_function(leader, arg=donor)


def test_after_the_back_button_the_controls_agree_with_their_figure(visit, site):
    page = visit(CHAPTERS[0].page)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='not chosen ones']"))
    first = box.evaluate(SHOWN)
    for kind in ("input", "select"):
        control_of(box, kind).press("End")
    page.goto((site / "book/scoreboard.html").as_uri())
    page.go_back()
    assert drawn(page, box).evaluate(SHOWN) == first
    assert [control_of(box, kind).input_value() for kind in ("input", "select")] == ["0", "0"]


def test_the_explorer_s_slider_moves_the_points_and_hover_names_the_class(visit):
    page = visit(CHAPTERS[3].page)
    page.evaluate(UNFOLD_FIGURES)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='watch for groups']").first)
    before = box.evaluate(SHOWN)
    control_of(box, "input").click()
    page.wait_for_function(f"([box, before]) => ({SHOWN})(box) !== before", arg=[box.element_handle(), before])
    box.locator(".point").first.hover(force=True)
    assert "irony" in box.locator(".hovertext").text_content()


FOUND = """box => {
    const { data, layout } = box.lastElementChild, mark = layout.annotations.find(({ name }) => name === "found");
    const trace = data.find((own) => own.visible !== false && own.text.includes("dog")), at = trace.text.indexOf("dog");
    const [low, high] = layout.xaxis.range;
    return mark?.x === trace.x[at] && mark.y === trace.y[at] && low < mark.x && mark.x < high;
}"""


def test_a_word_is_found_with_its_neighbours_on_every_map_and_after_scrolling_away(visit):
    page = visit(CHAPTERS[4].page)
    page.evaluate(UNFOLD_FIGURES)
    rows, boxes = page.locator(".repbook-find").all(), page.locator(".repbook-find + .repbook-plot").all()
    assert (
        len(boxes) == page.locator(".repbook-plot[aria-label*='UMAP'], .repbook-plot[aria-label*='map of UB']").count()
    )
    for row, box in [*zip(rows, boxes, strict=True), (rows[0], boxes[0])]:
        drawn(page, box)
        row.locator("input").fill("Because")
        row.get_by_text("Nearest in the full space").wait_for()
    box.locator(".annotation", has_text="because").wait_for()
    for word, answer in {
        "quantum": "not in the vocabulary",
        "[END]": "Nearest",
        "<b>": "“<b>” is not",
        "[unk]": "Nearest",
    }.items():
        row.locator("input").fill(word)
        row.get_by_text(answer).wait_for()


def test_after_the_back_button_no_word_is_left_without_its_marker(visit, site):
    page = visit(CHAPTERS[4].page)
    box, field = page.locator(".repbook-find + .repbook-plot").first, page.locator(".repbook-find input").first
    drawn(page, box)
    field.fill("because")
    box.locator(".annotation", has_text="because").wait_for()
    page.goto((site / "book/scoreboard.html").as_uri())
    page.go_back()
    assert drawn(page, box).locator(".annotation", has_text="because").count() == bool(field.input_value())


def test_on_a_phone_the_map_s_labels_stay_apart_and_the_digits_are_legible(visit):
    page = visit(CHAPTERS[4].page, width=375)
    box = drawn(page, page.locator(".repbook-find + .repbook-plot").first)
    labels = box.locator(".annotation-text").evaluate_all("all => all.map(each => each.getBoundingClientRect())")
    assert len(labels) > 5
    for one, other in combinations(labels, 2):
        assert any(a["right"] < b["left"] or a["bottom"] < b["top"] for a, b in ((one, other), (other, one)))
    digits = drawn(page, page.locator(".repbook-plot[aria-label*='One eigenvector for each digit']"))
    assert digits.locator("image").first.bounding_box()["width"] / 5 > 56  # Twice the image's own 28 pixels.


def test_a_found_word_is_brought_into_view_and_follows_the_menu(visit):
    page = visit(CHAPTERS[4].page)
    page.evaluate(UNFOLD_FIGURES)
    box = drawn(page, page.locator(".repbook-find + .repbook-plot").last)
    box.evaluate("box => Plotly.relayout(box.lastElementChild, {'xaxis.range': [900, 901], 'yaxis.range': [900, 901]})")
    page.locator(".repbook-find input").last.fill("dog")
    page.wait_for_function(FOUND, arg=box.element_handle())
    before = box.evaluate(SHOWN)
    control_of(box, "select").select_option(index=1)
    page.wait_for_function(f"([box, before]) => ({SHOWN})(box) !== before", arg=[box.element_handle(), before])
    page.wait_for_function(FOUND, arg=box.element_handle())


def test_the_workbench_s_map_lists_the_neighbours_of_a_tapped_item_on_a_phone(visit):
    page = visit(CHAPTERS[5].page, width=375)
    box = drawn(page, page.locator(".repbook-explorer"))
    box.locator("[name=class]").select_option(label="card_arrival")
    assert all("card_arrival" in text for text in box.locator(".side button").all_text_contents())
    box.locator(".side button").first.click()
    box.locator("[name=zoom]").select_option("9")
    chosen = box.locator(".side button").first.text_content()
    box.locator("[name=search]").fill(" ")
    box.locator(".map canvas").click()  # Zoomed in, the first match is in the middle.
    assert box.locator(".side button").first.text_content() == chosen
    assert box.locator(".side button").count() == 7 and "Trustworthiness" in box.inner_text()


@every_chapter
def test_on_a_laptop_a_keyboard_works_every_control_no_code_wraps_and_the_page_prints(visit, chapter, site):
    page = visit(chapter.page)
    page.evaluate("document.querySelectorAll('.repbook-study').forEach(study => study.open = true)")
    for row in page.locator(".repbook-controls:visible", has_not_text="Turn the map").all():
        box = drawn(page, row.locator("xpath=following-sibling::div[contains(@class, 'repbook-plot')][1]"))
        before, control = box.evaluate(SHOWN), row.locator("select, input").first
        control.press("End" if control.input_value() == "0" else "Home")
        page.wait_for_function(f"([box, before]) => ({SHOWN})(box) !== before", arg=[box.element_handle(), before])
    page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true)")
    for code in page.locator(".cell_input pre").all():
        height = code.evaluate("own => own.clientHeight")
        assert height == code.evaluate(
            "own => (own.style.setProperty('white-space', 'pre', 'important'), own.clientHeight)"
        )
    assert "profile = 'published'" in page.locator(".tag_parameters pre").text_content()
    page.evaluate(UNFOLD_FIGURES)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.locator(".repbook-paper:visible:has(.main-svg)").count() == page.locator(".repbook-plot").count()
    labels = page.locator(".repbook-controls :is(span, select)")
    assert all(label.is_visible() for label in labels.all())
    assert not page.locator(".repbook-controls input:visible").count()


@every_chapter
def test_on_a_phone_the_contents_close_when_a_section_is_chosen(visit, chapter):
    page = visit(chapter.page, width=375)
    page.locator(".secondary-toggle").first.click()
    page.locator("dialog[open] a").nth(2).click()
    assert "#" in page.url and not page.locator("dialog[open]").count()


def test_a_wide_table_stacks_on_a_phone_and_names_each_value(visit):
    page = visit("book/guide/methods", width=375)
    value = page.locator(".repbook-stacked:visible tbody tr").first.locator("td").last
    column = value.evaluate("cell => cell.closest('table').tHead.rows[0].lastElementChild.textContent")
    assert column in value.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert value.bounding_box()["x"] < 60
    page.set_viewport_size({"width": 1280, "height": 800})
    page.wait_for_function("!document.querySelector('.repbook-stacked')")


def test_a_dark_page_prints_in_light_colours_and_is_dark_again_afterwards(visit):
    page = visit("book/scoreboard", scheme="dark")
    brightness = "Number(getComputedStyle(document.querySelector('article p')).color.match(/\\d+/)[0])"
    for event, light_ink in (("beforeprint", False), ("afterprint", True)):
        page.evaluate(f"dispatchEvent(new Event('{event}'))")
        assert (page.evaluate(brightness) > 128) == light_ink


def test_folded_code_is_not_printed_while_it_fades_in(visit):
    page = visit(CHAPTERS[2].page, scheme="dark")
    page.emulate_media(media="print")
    faint = """dispatchEvent(new Event('beforeprint')),
        [...document.querySelectorAll('article details > *')].filter(own => getComputedStyle(own).opacity < 0.5)"""
    assert page.locator(".tag_solution details").count() and not page.evaluate(f"({faint}).length")


def test_a_keyboard_turns_the_three_dimensional_map(visit):
    page = visit(CHAPTERS[4].page)
    page.wait_for_function(TYPESET)
    page.evaluate(UNFOLD_FIGURES)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='three dimensions']"))
    page.get_by_label("Turn the map").press("Home")
    turned = "box => Math.abs(box.lastElementChild._fullLayout?.scene._scene.getCamera().eye.y) < 0.01"
    page.wait_for_function(turned, arg=box.element_handle())


def test_a_finger_scrolls_past_a_map_until_it_is_handed_to_it(visit):
    page = visit(CHAPTERS[4].page, width=375, has_touch=True, is_mobile=True)
    page.wait_for_function(TYPESET)  # Formulas move the map, and a map that leaves the screen is released.
    page.evaluate(UNFOLD_FIGURES)
    box = drawn(page, page.locator(".repbook-plot[aria-label*='three dimensions']"))
    touch, eye = (
        page.context.new_cdp_session(page),
        "box => JSON.stringify(box.lastElementChild._fullLayout.scene._scene.getCamera().eye)",
    )

    def moved_by_a_drag():
        box.evaluate("box => box.scrollIntoView({block: 'center', behavior: 'instant'})")
        page.wait_for_timeout(500)
        drawn(page, box)
        before = page.evaluate("scrollY"), box.evaluate(eye)
        for kind, y in [("touchStart", 450), *(("touchMove", y) for y in range(440, 330, -20))]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 180, "y": y}]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        page.wait_for_timeout(1500)
        return page.evaluate("scrollY") != before[0], box.evaluate(eye) != before[1]

    assert moved_by_a_drag() == (True, False)
    page.get_by_label("Drag to turn").check()
    assert moved_by_a_drag() == (False, True)


@pytest.mark.parametrize(
    ("query", "address"),
    [("UMAP", "04_layer_embeddings.html#"), ("Muon", "03_vit_sweep.html#"), ("own data", "workbench.html#")],
)
def test_search_opens_the_section_that_explains_the_word(visit, query, address):
    page = visit("search", query=f"?q={query}")
    first = page.locator("#search-results li").first
    assert address in first.locator("a").get_attribute("href") and first.locator("p").text_content()
    assert not re.search(r"\\\w+|import ", page.locator("#search-results").text_content())


def test_search_ignores_quotes_hyphens_and_spelling_and_reads_captions_and_cards(visit):
    page = visit("search")

    def hits(query):
        page.goto(f"{page.url.partition('?')[0]}?q={quote(query)}")
        return [link.get_attribute("href") for link in page.locator("#search-results li a").all()]

    assert hits("Welch's") == hits("Welch’s") != []
    assert hits('"logit lens"') == hits("logit-lens") == hits("logit lens") != []
    assert hits("neighbors") == hits("neighbours") != []
    for only_in_an_output in ("outlined patch ring", "passed narrowly"):
        assert "03_vit_sweep" in hits(only_in_an_output)[0]
    assert "05_weight_clustering" in hits("UB")[0] and not hits("ublishing")


def test_teachers_are_told_of_every_lab(visit):
    page = visit("book/teaching")
    sections = page.locator("section:has(> h2):has(a[href$='_lab.ipynb'])").all_inner_texts()
    assert len(sections) == len(with_a_lab()) > 0
    assert all(re.search(r"(?s)will learn.*need.*minutes.*download", text) for text in sections)


def test_the_front_page_answers_each_question_in_about_three_screens(visit):
    page = visit("book/index")
    assert page.locator(".repbook-answer:has(h3 a):has(p):has(.repbook-plot)").count() == len(CHAPTERS)
    assert page.evaluate("document.documentElement.scrollHeight") <= 3 * 800


def test_no_link_is_broken_and_no_page_is_too_large(site):
    pages = {site / f"{name}.html": BeautifulSoup((site / f"{name}.html").read_text(), "html.parser") for name in PAGES}
    for path, page in pages.items():
        assert path.stat().st_size <= 4_000_000
        for link in (urlsplit(anchor["href"]) for anchor in page.select("a[href]")):
            if not link.scheme:
                target = (path.parent / unquote(link.path)).resolve() if link.path else path
                assert target.is_file() and not link.path.startswith("/"), (path.name, link)
                assert not link.fragment or pages[target].find(id=unquote(link.fragment)), (path.name, link)
    for chapter in CHAPTERS:
        assert pages[site / f"{chapter.page}.html"].select("a[href$='.ipynb']")


@pytest.mark.parametrize("name", ["book/guide/installing", *(chapter.page for chapter in CHAPTERS)])
def test_a_reader_with_only_the_site_gets_the_wheel_and_its_command(visit, site, name):
    page = visit(name, width=375)
    if "guide" not in name:
        page.get_by_text("Run this notebook yourself").click()
    link = page.locator("a[href$='.whl']")
    wheel = (site / name).parent / link.get_attribute("href")
    assert link.is_visible() and f"pip install ./{wheel.name}" in page.inner_text("article")
    assert {"repbook/cli.py", f"repbook/_project/{CHAPTERS[0].page}.ipynb"} <= set(ZipFile(wheel).namelist())


def test_the_scoreboard_has_every_verdict(site):
    board = BeautifulSoup((site / "book/scoreboard.html").read_text(), "html.parser").select(
        ".repbook-score [data-verdict]"
    )
    verdicts = [claim.verdict for chapter in CHAPTERS for claim in read_results(chapter.results).claims]
    assert sorted(badge["data-verdict"] for badge in board) == sorted(verdicts)
    assert all(", needed " in value.parent.text for value in board[0].find_parent(class_="repbook-scoreboard")("b"))


@pytest.fixture(scope="module")
def reference(site):
    return BeautifulSoup((site / "book/guide/reference.html").read_text(), "html.parser")


def test_the_reference_has_an_anchor_for_each_export_and_none_for_an_old_path(reference):
    library, exports = Path(repbook.__file__).parent, {"repbook.UserError"}
    for stub in library.glob("*/__init__.pyi"):
        for module, name in re.findall(r"(?m)^from \.(\w+) import \w+ as (\w+)", stub.read_text()):
            if (stub.parent / f"{module}.py").is_file():
                exports.add(f"repbook.{stub.parent.name}.{name}")
    assert len(exports) > 50 and all(entry.get("id") for entry in reference.select("dt.sig"))
    in_modules = {name for chapter in CHAPTERS for name in names_from_the_library(chapter) if name.count(".") > 2}
    assert {entry["id"] for entry in reference.select("section > dl.py > dt")} - in_modules == exports


def names_from_the_library(chapter):
    """The anchor of each name that a chapter imports, and for a module, of each name that it uses through that."""
    code = "\n".join(cell.source for cell in notebooks.code_cells(notebooks.read(chapter.notebook)))
    nodes, names = list(ast.walk(ast.parse(code))), set()
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("repbook")):
        for alias in node.names:
            if find_spec(node.module).submodule_search_locations and find_spec(f"{node.module}.{alias.name}"):
                used = (each.attr for each in attributes if ast.unparse(each.value) == (alias.asname or alias.name))
                names |= {f"{node.module}.{alias.name}.{name}" for name in used} or {f"{node.module}.{alias.name}"}
            else:
                names.add(".".join([*node.module.split(".")[:2], alias.name]))
    return names


@every_chapter
def test_the_reference_lists_every_name_that_a_chapter_takes_from_the_library(reference, chapter):
    names = names_from_the_library(chapter)
    assert f"repbook.{chapter.package}.Settings" in names and any(".plots." in name for name in names)
    assert sorted(names - {entry["id"] for entry in reference.select("dt[id]")}) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("training.Task.name", "name: ClassVar[str]"),
        ("training.Recipe.optimiser", "optimiser: 'adamw' | 'muon' = 'adamw'"),
        ("layer_embeddings.Settings.max_length", "max_length: int = 50"),
        ("layer_embeddings.Settings.models", "= ('google-bert/bert-base-uncased',)"),
        ("vit_sweep.rollout", "Float[torch.Tensor, 'image patch']"),
    ],
)
def test_the_reference_spells_out_types_choices_and_defaults(reference, name, text):
    assert text in reference.find(id=f"repbook.{name}").get_text()


def test_a_docstring_s_text_stays_text():
    docstring = "Scores validation/<measure> as `Estimate`s of *args.\n\nArgs:\n    rate: The peak\n        rate."
    page = BeautifulSoup(publish_parts(_as_html(docstring), writer_name="html5")["body"], "html.parser")
    assert page.p.get_text() == "Scores validation/<measure> as Estimates of *args."
    assert page.li.get_text().split() == ["rate:", "The", "peak", "rate."]
