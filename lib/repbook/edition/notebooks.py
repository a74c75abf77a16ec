"""Reading, tidying and fingerprinting notebooks."""

import copy
import hashlib
import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from repbook.messages.errors import UserError

INJECTED = "injected-parameters"
SOLUTION = "solution"
RECORD = ("claims", "record")
"""The tags of the cells that keep a chapter's evidence, which its lesson never needs."""
FOLDING = frozenset({"hide-input", "hide-cell", "setup", "check", SOLUTION, *RECORD})
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
WIDGET_MIME = "application/vnd.jupyter.widget-view+json"


def read(path: Path) -> NotebookNode:
    """Read a notebook."""
    try:
        return nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"Cannot read the notebook {path} ({cause}). Restore it, or save it again.") from None


def serialise(notebook: NotebookNode) -> bytes:
    """A notebook's file. Outputs take one line each: indented, a figure's arrays would double the file's size.

    Code that the site folds is marked so that JupyterLab folds it too.
    """
    content = json.loads(nbformat.writes(notebook))
    lines: list[str] = []
    for cell in content["cells"]:
        if is_folded(cell):
            cell["metadata"].setdefault("jupyter", {})["source_hidden"] = True
        for position, output in enumerate(cell.get("outputs", [])):
            cell["outputs"][position] = f"\0{len(lines)}"
            lines.append(json.dumps(output, ensure_ascii=False, separators=(",", ":")))
    text = json.dumps(content, indent=1, ensure_ascii=False)
    return (re.sub(r'"\\u0000(\d+)"', lambda match: lines[int(match[1])], text) + "\n").encode()


def tags(cell: Mapping[str, Any]) -> list[str]:
    """A cell's tags."""
    return cell["metadata"].get("tags", [])


def is_folded(cell: Mapping[str, Any]) -> bool:
    """Whether this is code that a reader sees only on asking for it."""
    return cell["cell_type"] == "code" and not FOLDING.isdisjoint(tags(cell))


def is_injected(cell: Mapping[str, Any]) -> bool:
    """Whether this is the cell in which papermill sets the parameters."""
    return INJECTED in tags(cell)


def is_install_note(cell: Mapping[str, Any]) -> bool:
    """Whether this is the cell at the top of a chapter that says how to install the library."""
    return cell["cell_type"] == "markdown" and "remove-cell" in tags(cell) and "pip install" in "".join(cell["source"])


def inject(notebook: NotebookNode, parameters: Mapping[str, Any]) -> None:
    """Set parameters in a new cell, as papermill would, but as Python writes them: it turns a tuple into text."""
    lines = ["# Parameters", *(f"{name} = {value!r}" for name, value in parameters.items())]
    place = next((index + 1 for index, cell in enumerate(notebook.cells) if "parameters" in tags(cell)), 0)
    cell = nbformat.v4.new_code_cell("\n".join(lines), metadata={"tags": [INJECTED]})
    if notebook.nbformat_minor < 5:  # Cells have had ids only since then.
        del cell["id"]
    notebook.cells.insert(place, cell)


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The chapter's own code cells."""
    return [cell for cell in notebook.cells if cell.cell_type == "code" and not is_injected(cell)]


def fingerprint(notebook: NotebookNode) -> str:
    """A hash of the chapter's code. Prose is left out, so it can be edited without running the chapter again."""
    return hashlib.sha256(json.dumps([cell.source.strip() for cell in code_cells(notebook)]).encode()).hexdigest()


def without_outputs(notebook: NotebookNode) -> NotebookNode:
    """A copy that has never been executed."""
    blank = copy.deepcopy(notebook)
    blank.metadata = nbformat.from_dict({"kernelspec": KERNELSPEC})
    blank.cells = [cell for cell in blank.cells if not is_injected(cell)]
    for cell in code_cells(blank):
        cell.outputs, cell.execution_count = [], None
    return blank


def _is_passing(output: NotebookNode) -> bool:
    """Whether an output is only of use while the cell runs: standard error, or a progress widget."""
    return output.get("name") == "stderr" or WIDGET_MIME in output.get("data", {})


def tidy(notebook: NotebookNode) -> NotebookNode:
    """Drop progress output and papermill's records from an executed notebook, and note which code it ran."""
    notebook.metadata = nbformat.from_dict(
        {
            "kernelspec": KERNELSPEC,
            "language_info": {"name": "python", "pygments_lexer": "ipython3"},
            "repbook": {"format": 1, "code": fingerprint(notebook)},
        }
    )
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": tags(cell)} if tags(cell) else {})
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not _is_passing(output)]
    return notebook


def stopped_early(notebook: Mapping[str, Any]) -> bool:
    """Whether `repbook run` kept this notebook from a run that failed."""
    return notebook["metadata"].get("repbook", {}).get("stopped", False)


def displayed(notebook: NotebookNode, mime: str) -> list[Any]:
    """Everything that the notebook displayed under one MIME type."""
    outputs = (output for cell in code_cells(notebook) for output in cell.outputs)
    return [output.data[mime] for output in outputs if mime in output.get("data", {})]


def why_stale(notebook: NotebookNode) -> str | None:
    """Why a notebook's outputs cannot be taken for those of its code, if they cannot."""
    cells = code_cells(notebook)
    if not cells or any(cell.execution_count is None for cell in cells):
        return "it has not been executed to its end"
    if any(output.output_type == "error" for cell in cells for output in cell.outputs):
        return "one of its cells failed"
    if notebook.metadata.get("repbook", {}).get("code") != fingerprint(notebook):
        return "its code is not the code that produced its outputs"
    return None


def describe_cell(notebook: NotebookNode, index: int) -> str:
    """Name a code cell by its number, the heading above it and its code."""
    so_far = notebook.cells[: index + 1]
    number = sum(cell.cell_type == "code" for cell in so_far)
    prose = "\n".join(cell.source for cell in so_far if cell.cell_type == "markdown")
    headings = re.findall(r"^#+ +(.+)$", prose, flags=re.MULTILINE)
    under = f", under '{headings[-1]}'" if headings else ""
    return f"code cell {number}{under}:\n{textwrap.indent(so_far[-1].source, '    ')}"


def results_file(results: dict[str, Any]) -> bytes:
    """The content of `results/<chapter>.json`."""
    return (json.dumps(results, indent=1, ensure_ascii=False) + "\n").encode()
