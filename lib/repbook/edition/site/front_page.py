"""The directives that gather from all chapters: each one's answer, all claims, and the labs."""

from html import escape

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from repbook.edition import labs, notebooks
from repbook.edition.chapters import CHAPTERS, Chapter, select
from repbook.edition.site import downloads, sources
from repbook.edition.site.plots import PLOTLY_MIME, plot_html
from repbook.evidence.cards import SAMPLE_WARNING, badge, by_statement, effect_lines, tally
from repbook.evidence.results import Claim, Results
from repbook.messages.markup import block, warning

COVER = "cover"
"""The tag of the cell whose first figure stands for its chapter."""


class ChapterAnswer(SphinxDirective):
    """The named chapter's question, the answer that is given as content, and the chapter's figure."""

    required_arguments, has_content = 1, True

    def run(self) -> list[nodes.Node]:
        (chapter,) = select(self.arguments)
        source = sources.read(self.env, chapter)
        words = nodes.container("", _html(_heading(source)), *self.parse_content_to_nodes())
        if source.is_own_run:
            about = f"That is the published answer. Your run: {_tally(source.results)}"
            words += nodes.paragraph(text=about, classes=["repbook-aside"])
        if source.results and source.results.data == "sample":
            words += _html(warning(SAMPLE_WARNING).html)
        return [nodes.container("", words, _html(_picture(source)), classes=["repbook-answer"])]


class Scoreboard(SphinxDirective):
    """Every claim of the given kind, with what was reported, what was measured, and a link to the evidence."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        parts = []
        for chapter in CHAPTERS:
            source = sources.read(self.env, chapter)
            if (results := source.results) is None:
                parts.append(f"{_heading(source)}<p>{_tally(results)}</p>")
            elif claims := [claim for claim in results.claims if (claim.kind or "extension") == self.arguments[0]]:
                parts.append(f"{_heading(source)}<p>{_tally(results.model_copy(update={'claims': claims}))}</p>")
                parts += (_claim(chapter, scopes) for scopes in by_statement(claims))
        return [_html(block("scoreboard", "".join(parts)))]


class Labs(SphinxDirective):
    """A section for each lab, with what the lab's own first cell says of it."""

    def run(self) -> list[nodes.Node]:
        parts = []
        for chapter in CHAPTERS:
            source = sources.read(self.env, chapter)
            if about := sources.prose([cell for cell in source.cells if labs.LAB in notebooks.tags(cell)]):
                parts += [f"## Lab {chapter.number}: {source.title}", about, f"{downloads.ways_to_the_lab(chapter)}."]
        return self.parse_text_to_nodes("\n\n".join(parts), allow_section_headings=True)


def _html(html: str) -> nodes.raw:
    return nodes.raw("", html, format="html")


def _heading(source: sources.Source) -> str:
    return f'<h3><a href="{_address(source.chapter)}">{source.chapter.number}. {escape(source.title)}</a></h3>'


def _address(chapter: Chapter) -> str:
    return f"{chapter.notebook.stem}.html"


def _picture(source: sources.Source) -> str:
    outputs = (output for cell in source.cells if COVER in notebooks.tags(cell) for output in cell["outputs"])
    figures = (plot_html(output, thumbnail=True) for output in outputs if PLOTLY_MIME in output.get("data", {}))
    return next(figures, "")


def _tally(results: Results | None) -> str:
    if results is None:
        return "This run did not finish."
    return f"{tally(results.claims)} ({results.profile} profile{', embedded sample' * (results.data == 'sample')})"


def _claim(chapter: Chapter, scopes: list[Claim]) -> str:
    """One statement, and a row for each scope in which it was judged."""
    first, rows = scopes[0], []
    for claim in scopes:
        lines = effect_lines(claim) or f"<div>{escape(claim.reason)}</div>"
        planning = {True: " (planned)", False: " (exploratory)", None: ""}[claim.planned]
        rows.append(f"<div>{badge(claim)}</div><div><em>{escape(claim.scope)}</em>{planning}{lines}</div>")
    link = f'<a href="{_address(chapter)}#{escape(first.anchor)}">{escape(first.statement)}</a>'
    reported = first.reported and f"<div><small>The source: {escape(first.reported)}</small></div>"
    return f'<div class="repbook-score">{link}{reported}<div class="repbook-scopes">{"".join(rows)}</div></div>'
