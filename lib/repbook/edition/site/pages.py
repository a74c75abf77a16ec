"""Turn an executed notebook into its page. The file that readers download stays as it was written."""

import json
import re
from typing import Any

from docutils import nodes
from nbformat.v4 import new_markdown_cell
from sphinx.application import Sphinx
from sphinx.util import logging

from repbook.edition import labs, own_notebooks, parameters
from repbook.edition.notebooks import INJECTED, SOLUTION, is_folded, is_install_note, stopped_early, tags
from repbook.edition.site import downloads, sources
from repbook.edition.site.plots import PLOTLY_MIME, plot_html
from repbook.evidence.results import METRICS_MIME, RESULTS_MIME

PUBLISHED_RUN = "In the published run"
STOPPED = "This run stopped early, so the page shows outputs only as far as the cell that failed."
PARAMETERS = {"parameters": "the parameters", INJECTED: "the parameters given to this run"}
CONTENTS = {"claims": "the rule", "check": "the check"}
"""What the bar of a folded cell calls its code, by the cell's tag."""


def prepare_notebook(app: Sphinx, page: str, source: list[str]) -> None:
    """Rewrite a notebook's JSON before it is parsed: figures become HTML, and cells with certain tags are folded."""
    if not str(app.env.doc2path(page)).endswith(".ipynb"):
        return
    notebook = json.loads(source[0])
    notebook["metadata"].setdefault("language_info", {"name": "python", "pygments_lexer": "ipython3"})
    if shown := sources.at(app.env, page):
        _introduce(notebook["cells"], shown)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell["outputs"] = list(filter(None, map(_for_the_page, cell["outputs"])))
            _fold(cell)
    notebook["cells"] = _without_stacks(notebook["cells"])
    if page.startswith(f"{own_notebooks.FOLDER}/"):
        _give_a_title(notebook, page.rpartition("/")[2])
    source[0] = json.dumps(notebook)


def finish_page(app: Sphinx, document: nodes.document) -> None:
    """Make heading slugs work as links from outside, and tie a chapter's page to its results."""
    for section in document.findall(nodes.section):
        if (slug := section.get("slug")) and slug not in document.ids:
            section["ids"].append(slug)
            document.ids[slug] = section
    if (shown := sources.at(app.env, app.env.docname)) is None:
        return
    results, own = shown.results, shown.is_own_run
    for claim in results.claims if results else []:
        if claim.anchor and claim.anchor.lstrip("#") not in document.ids:
            message = f"the claim '{claim.id}' has the anchor '{claim.anchor}', which is no heading's slug"
            logging.getLogger(__name__).warning(message, location=shown.chapter.page)
    if own and results is None and (heading := document.next_node(nodes.title)):
        notice = nodes.paragraph(text=STOPPED, classes=["repbook-stopped"])
        heading.parent.insert(heading.parent.index(heading) + 1, notice)
    _mark_discussion(document, other_run=own or results is None or results.profile != "published")


def fold_further_studies(app: Sphinx, document: nodes.document, page: str) -> None:
    """Fold each section under the heading "Further studies" behind its own heading."""
    for section in document.findall(nodes.section):
        if section[0].astext() == labs.FURTHER_STUDIES:
            for study in (child for child in section.children if isinstance(child, nodes.section)):
                study.insert(0, nodes.raw("", '<details class="repbook-study"><summary>', format="html"))
                study.insert(2, nodes.raw("", "</summary>", format="html"))
                study.append(nodes.raw("", "</details>", format="html"))


def _without_stacks(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join folded cells whose bars would touch. The parameters and a solution keep a bar of their own."""

    def joins(cell: dict[str, Any]) -> bool:
        return is_folded(cell) and {*PARAMETERS, "hide-cell"}.isdisjoint(tags(cell))

    joined: list[dict[str, Any]] = []
    for cell in cells:
        if joined and joins(cell) and joins(joined[-1]) and not joined[-1]["outputs"]:
            cell["source"] = "".join([*joined.pop()["source"], "\n\n", *cell["source"]])
        joined.append(cell)
    return joined


def _introduce(cells: list[dict[str, Any]], shown: sources.Source) -> None:
    """Offer the lab, describe the parameters, and fold the first cell, which says how to install, above them."""
    chapter, values = shown.chapter, shown.results.parameters if shown.results else None
    for place, cell in enumerate(list(cells)):
        text = "".join(cell["source"])
        if labs.LAB in tags(cell):
            what = "It is a notebook with this page's lesson and exercises, and without the solutions."
            offer = f"{downloads.ways_to_the_lab(chapter)}. {what}\n\n{text}"
            cell["source"] = f":::{{admonition}} Work through this chapter as a lab\n:class: tip\n\n{offer}\n:::"
        elif "parameters" in tags(cell):
            cell["source"] = parameters.described(text, chapter.settings(), values)
            if is_install_note(cells[0]):
                note = re.sub(r"(?m)^> ?", "", "".join(cells[0]["source"]))
                ways = f"{note}\n\n{downloads.other_ways(chapter)}"
                cells.insert(place, new_markdown_cell(f":::{{dropdown}} Run this notebook yourself\n{ways}\n:::"))


def _give_a_title(notebook: dict[str, Any], name: str) -> None:
    """Without a title, a reader's page would be missing from the contents."""
    titled = re.search(r"^# ", re.sub(r"(?s)```.*?```", "", sources.prose(notebook["cells"])), re.MULTILINE)
    title = "" if titled else f"# {name}\n\n".replace("_", r"\_")
    notice = f'<p class="repbook-stopped">{STOPPED}</p>' if stopped_early(notebook) else ""
    notebook["cells"].insert(0, new_markdown_cell(title + notice))


def _for_the_page(output: dict[str, Any]) -> dict[str, Any] | None:
    data = output.get("data", {})
    if PLOTLY_MIME in data:
        return {"output_type": "display_data", "metadata": {}, "data": {"text/html": plot_html(output)}}
    if (RESULTS_MIME in data or METRICS_MIME in data) and "text/html" not in data:
        return None
    return output


def _fold(cell: dict[str, Any]) -> None:
    metadata = cell["metadata"]
    if SOLUTION in tags(cell):
        metadata["tags"] = sorted({*tags(cell), "hide-cell"})
        metadata["mystnb"] = {"code_prompt_show": "Solution", "code_prompt_hide": "Solution"}
    elif "hide-cell" not in tags(cell) and (is_folded(cell) or PARAMETERS.keys() & tags(cell)):
        metadata["tags"] = sorted({*tags(cell), "hide-input"})
        for tag, what in (PARAMETERS | CONTENTS).items():
            if tag in tags(cell):
                metadata["mystnb"] = {"code_prompt_show": f"Show {what}", "code_prompt_hide": f"Hide {what}"}


def _mark_discussion(document: nodes.document, *, other_run: bool) -> None:
    for quote in document.findall(nodes.block_quote):
        if quote.astext().startswith(PUBLISHED_RUN):
            quote["classes"].append("repbook-discussion")
            if other_run:
                text = "This page shows another run, whose results may differ."
                quote.append(nodes.paragraph(text=text, classes=["repbook-aside"]))
