"""The `chapter-references` directive: the book's bibliography, collected from the chapters so that none drifts."""

import re

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from repbook.edition.chapters import CHAPTERS
from repbook.edition.site import sources


class ChapterReferences(SphinxDirective):
    """Each chapter's title, and what stands under its heading "References"."""

    def run(self) -> list[nodes.Node]:
        parts = []
        for chapter in CHAPTERS:
            source = sources.read(self.env, chapter)
            if found := re.search(r"(?ms)^#+ References\s*$(.*?)(?=^#|\Z)", sources.prose(source.cells)):
                # A link within the book is written from the chapter's folder, so only its words are kept.
                entries = re.sub(r"\[([^\]]+)\]\((?!https?:)[^)]*\)", r"\1", found[1].strip())
                parts.append(f"**{chapter.number}. {source.title}**\n\n{entries}")
        return self.parse_text_to_nodes("\n\n".join(parts))
