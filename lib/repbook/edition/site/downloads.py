"""The site's downloads: the library's wheel, the labs, and links to the repository and to Colab."""

from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.config import Config

from repbook.edition import colab, installing, labs, notebooks
from repbook.edition.chapters import CHAPTERS, Chapter
from repbook.store.files import write_atomically

GUIDE = "book/guide/installing"


def add_button(app: Sphinx, config: Config) -> None:
    """Put the theme's button for GitHub on every page."""
    if (address := installing.repository()) and installing.on_github(address):
        button = {"repository_url": address, "repository_branch": installing.BRANCH, "use_repository_button": True}
        config.html_theme_options.update(button)


def name_repository(app: Sphinx, page: str, source: list[str]) -> None:
    """Put the repository's address into the guide."""
    if page == GUIDE and (address := installing.repository()):
        named = source[0].replace("ADDRESS", address)
        source[0] = named.replace("the book's repository", f"[the repository]({address})")


def other_ways(chapter: Chapter) -> str:
    """Markdown on how to run a chapter without the wheel, if there is a way."""
    if not (address := installing.repository()):
        return ""
    text = f"Or install it from [the repository]({address}), with `%pip install git+{address}`."
    if installing.on_github(address):
        link = colab.link(chapter.notebook.name, address)
        text += f"\n\n[Open in Colab]({link}) gives you a copy whose first cell installs it."
    return text


def ways_to_the_lab(chapter: Chapter) -> str:
    """Markdown that offers a chapter's lab."""
    name, address = labs.file_name(chapter), installing.repository()
    text = f'<a href="{name}" download>Download the lab</a>'
    if address and installing.on_github(address):
        text += f" or [open the lab in Colab]({colab.link(name, address)})"
    return text


def link_wheel(app: Sphinx, document: nodes.document) -> None:
    """Keep a link to the wheel as it is written. Sphinx would look for that file among the sources."""
    for link in list(document.findall(addnodes.pending_xref)):
        if Path(link["reftarget"]).match("repbook-*.whl"):
            link.replace_self(nodes.reference("", "", *link[0].children, refuri=link["reftarget"]))


def write(app: Sphinx, error: Exception | None) -> None:
    """Write the wheel and the labs beside the chapters' pages, and the notebooks for Colab."""
    if error is not None or app.builder.format != "html" or GUIDE not in app.env.found_docs:
        return
    site, address = Path(app.outdir), installing.repository() or ""
    installing.write_wheel(site / "book")
    for chapter in (chapter for chapter in CHAPTERS if chapter.notebook.is_file()):
        notebook = notebooks.read(chapter.notebook)
        offered = {chapter.notebook.name: notebook}
        if labs.is_offered(notebook.cells):
            offered[labs.file_name(chapter)] = lab = labs.notebook(chapter)
            write_atomically(site / "book" / labs.file_name(chapter), notebooks.serialise(lab))
        if installing.on_github(address):
            for name, each in offered.items():
                write_atomically(site / colab.FOLDER / name, notebooks.serialise(colab.notebook(each, address)))
