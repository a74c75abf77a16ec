"""The Sphinx extension that `_config.yml` loads: figures, the front page, the guide's generated pages, the wheel."""

from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

from repbook.edition.site import assets, bibliography, downloads, front_page, pages, parameter_tables, reference, search


def setup(app: Sphinx) -> ExtensionMetadata:
    """Register the extension."""
    app.connect("config-inited", reference.configure)
    app.connect("builder-inited", assets.register)
    app.connect("html-page-context", assets.choose_scripts, priority=400)
    app.connect("build-finished", assets.write_templates)
    app.connect("source-read", pages.prepare_notebook)
    app.connect("doctree-read", pages.finish_page)
    app.connect("doctree-read", search.name_terms)
    app.connect("doctree-resolved", pages.fold_further_studies)
    app.connect("build-finished", search.write_index)
    app.connect("config-inited", downloads.add_button)
    app.connect("source-read", downloads.name_repository)
    app.connect("doctree-read", downloads.link_wheel)
    app.connect("build-finished", downloads.write)
    app.add_directive("chapter-answer", front_page.ChapterAnswer)
    app.add_directive("scoreboard", front_page.Scoreboard)
    app.add_directive("labs", front_page.Labs)
    app.add_directive("parameter-table", parameter_tables.ParameterTable)
    app.add_directive("library-reference", reference.LibraryReference)
    app.add_directive("chapter-references", bibliography.ChapterReferences)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
