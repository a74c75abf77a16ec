"""The chapters as Colab opens them: without outputs, and with a first cell that installs the library.

Colab opens a file as GitHub holds it, and a committed notebook cannot know the address of its repository. So these
copies are written with the site, and the deploy workflow pushes them to a branch of their own.
"""

import os
import re

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from repbook.edition import installing, notebooks

FOLDER = "colab"
"""Where the site has the copies."""
BRANCH = "colab-notebooks"
INSTALL = """\
# Install repbook, the book's library, unless it is here already.
from importlib.util import find_spec

if find_spec("repbook") is None:
    %pip install --quiet {archive}"""


def link(name: str, address: str) -> str:
    """The address at which Colab opens the notebook of this name, for the repository at `address`."""
    in_colab = address.replace("github.com", "colab.research.google.com/github", 1)
    return f"{in_colab}/blob/{BRANCH}/{name}"


def notebook(source: NotebookNode, address: str) -> NotebookNode:
    """A chapter or its lab for Colab. It installs the commit that it was made from, so a saved copy keeps working."""
    commit = os.environ.get("GITHUB_SHA") or installing.BRANCH
    copy = notebooks.without_outputs(source)
    install = new_code_cell(INSTALL.format(archive=f"{address}/archive/{commit}.zip"), id="install-repbook")
    copy.cells = [install, *(cell for cell in copy.cells if not notebooks.is_install_note(cell))]
    for cell in copy.cells:
        if cell.cell_type == "markdown":  # The book's other pages do not lie beside the copy.
            cell.source = re.sub(r"\]\((?=[\w/-]+\.(md|ipynb)[#)])", f"]({address}/blob/{commit}/book/", cell.source)
        elif notebooks.is_folded(cell):  # Colab folds a cell by showing it as a form, of which it needs the title.
            cell.metadata.cellView = "form"
            title = "Solution" if notebooks.SOLUTION in notebooks.tags(cell) else "Run this cell"
            cell.source = f"# @title {title}\n{cell.source}"
    return copy
