"""A chapter's lab: the lesson and the figures of its main path, with the exercises and without their solutions."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from nbformat import NotebookNode

from repbook.edition import notebooks, parameters
from repbook.edition.chapters import Chapter

LAB = "lab"
"""The tag of the Markdown cell that says what will be learned, how long that takes, and what is downloaded."""
FURTHER_STUDIES = "Further studies"
_BOOK_LINK = re.compile(r"\[([^]]+)\]\((?:#|[\w/-]+\.(?:md|ipynb))[^)]*\)")


def is_offered(cells: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a chapter has a lab. It says so by a cell with the tag `lab`."""
    return any(LAB in notebooks.tags(cell) for cell in cells)


def file_name(chapter: Chapter) -> str:
    """What the lab's notebook is called."""
    return f"{chapter.notebook.stem}_lab.ipynb"


def main_path(cells: Sequence[NotebookNode]) -> list[NotebookNode]:
    """The cells before the one that opens the further studies."""
    return list(takewhile(lambda cell: not cell.source.startswith(f"## {FURTHER_STUDIES}"), cells))


def notebook(chapter: Chapter) -> NotebookNode:
    """The lab. It stands alone, so its parameters are described in it, and links to the book become plain text."""
    lab = notebooks.without_outputs(notebooks.read(chapter.notebook))
    left_out = {*notebooks.RECORD, notebooks.SOLUTION}
    cells = [cell for cell in main_path(lab.cells) if not left_out & set(notebooks.tags(cell))]
    opening = next(cell for cell in cells if LAB in notebooks.tags(cell))
    first = next(cell for cell in cells if cell.cell_type == "markdown" and cell.source.startswith("# "))
    title, _, first.source = first.source.removeprefix("# ").partition("\n\n")
    opening.source = f"# Lab: {title}\n\n{opening.source}"
    lab.cells = [opening, *(cell for cell in cells if cell is not opening)]
    for cell in lab.cells:
        if cell.cell_type == "markdown":
            cell.source = _BOOK_LINK.sub(r"\1", cell.source)
        elif "parameters" in notebooks.tags(cell):
            described = parameters.described(cell.source, chapter.settings())
            cell.source = f"# None takes the profile's value.\n\n{described}"
    return lab
