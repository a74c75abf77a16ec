"""The chapters' notebooks and results, as they lie in the folder that is being rendered."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sphinx.environment import BuildEnvironment

from repbook.edition import notebooks
from repbook.edition.chapters import CHAPTERS, Chapter
from repbook.evidence.results import Results, read_results


@dataclass(frozen=True)
class Source:
    """A chapter with its cells, as plain JSON, and with its results if it has run to its end."""

    chapter: Chapter
    cells: list[dict[str, Any]]
    results: Results | None

    @property
    def title(self) -> str:
        """Its first heading."""
        headings = (line[2:].strip() for line in prose(self.cells).splitlines() if line.startswith("# "))
        return next(headings, self.chapter.name)

    @property
    def is_own_run(self) -> bool:
        """Whether a reader ran it. `repbook run` always injects the profile, and publishing removes that cell."""
        return any(map(notebooks.is_injected, self.cells))


def read(env: BuildEnvironment, chapter: Chapter) -> Source:
    """Read a chapter. The page that asks for it is rendered again whenever the chapter changes."""
    notebook, results = Path(env.srcdir, f"{chapter.page}.ipynb"), Path(env.srcdir, f"book/results/{chapter.name}.json")
    for path in (notebook, results):
        env.note_dependency(str(path))
    cells = json.loads(notebook.read_bytes())["cells"] if notebook.is_file() else []
    return Source(chapter, cells, read_results(results) if results.is_file() else None)


def at(env: BuildEnvironment, page: str) -> Source | None:
    """The chapter that a page shows, if it shows one."""
    return next((read(env, chapter) for chapter in CHAPTERS if chapter.page == page), None)


def prose(cells: list[dict[str, Any]]) -> str:
    """A notebook's Markdown."""
    return "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
