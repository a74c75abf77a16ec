"""Putting figures, findings, tables and source code on a page. Every text is shown as text, never as markup."""

import inspect
import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral, Real
from typing import Any, Literal

import plotly.graph_objects as go
import plotly.io
from IPython import get_ipython
from IPython.display import DisplayHandle, display
from plotly.io.json import to_json_plotly
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from repbook.evidence.estimate import Estimate, format_number
from repbook.figures import standalone
from repbook.figures.arrays import compact
from repbook.figures.style import template
from repbook.messages.errors import UserError
from repbook.messages.markup import Output, block, table, warning

PLOTLY_MIME = "application/vnd.plotly.v1+json"
HTML_ONLY = ("colab", "kaggle")
"""Plotly's names for the notebook services that do not show its own format."""
HEIGHT = 400
CONFIG = {"responsive": True, "displaylogo": False, "showSendToCloud": False}


def reserve(what: Literal["figure", "finding"] = "figure") -> list[DisplayHandle]:
    """Keep a place on the page for a later cell to fill, with `show(..., place=...)` or `say(..., place=...)`."""
    texts = [f"A {what} will appear here when the cells below have run.", *[""] * (what == "figure")]
    return [display(caption_of(text), display_id=True) for text in texts] if in_notebook() else []


def show(figure: go.Figure, caption: str, *, alt: str | None = None, place: Sequence[DisplayHandle] = ()) -> None:
    """Show a figure in the book's style above a caption that says what to look at.

    `alt` describes it to a reader who cannot see it, if the caption does not. The figure takes the page's width.
    It appears below the cell, or in the `place` that `reserve` kept. A script opens it in the browser, if there is one,
    and prints the caption and the address of the page.
    """
    if not caption.strip():
        raise UserError("A figure needs a caption. Say what the reader should look at.")
    content = figure.to_dict()
    layout = {"height": HEIGHT, **content["layout"], "template": template().to_plotly_json()}
    layout.pop("width", None)
    stored = {**compact(json.loads(to_json_plotly({**content, "layout": layout}))), "config": CONFIG}
    if not in_notebook():
        print(f"{caption}\nOpen {standalone.open_page(stored, caption_of(caption).html).as_uri()}")
        return
    bundle = {PLOTLY_MIME: stored, "text/plain": "[interactive figure]"}
    if plotly.io.renderers.default in HTML_ONLY:
        bundle["text/html"] = standalone.as_html(stored, "cdn")
    put_figure, put_caption = [handle.update for handle in place if handle] or [display, display]
    put_figure(bundle, metadata={"repbook": {"alt": alt or caption}}, raw=True)
    put_caption(caption_of(caption))


def say(text: str, *, place: Sequence[DisplayHandle] = ()) -> None:
    """State a finding whose numbers were computed by this run, below the cell or in the `place` that was reserved."""
    style = "border-left:3px solid rgb(0,114,178);padding:.2em .9em;margin:.6em 0"
    put = next((handle.update for handle in place if handle), display)
    put(Output(block("finding", escape(text), style), text))


def warn(text: str) -> None:
    """Tell the reader of something that limits what this run shows."""
    display(warning(text))


def show_table(frame: Any, caption: str, *, spec: str | Mapping[Any, str] = "") -> None:
    """Show a data frame, or anything that makes one, above its caption. Row labels are shown unless they just count.

    Floats and `Estimate`s are printed in the format `spec`, which may be given by column: `{"accuracy": ".1%"}`.
    """
    import pandas as pd

    frame = frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame)
    if not isinstance(frame.index, pd.RangeIndex) and (frame.index.dtype.kind != "i" or any(frame.index.names)):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    head = [" · ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame]
    columns = [frame.iloc[:, position].tolist() for position in range(len(head))]
    columns = [[None if value is pd.NA else value for value in column] for column in columns]
    specs = [spec if isinstance(spec, str) else spec.get(name, "") for name in frame]
    cells = [[cell_text(value, own) for value in column] for column, own in zip(columns, specs, strict=True)]
    rows = list(zip(*cells, strict=True))
    numeric = [at for at, column in enumerate(columns) if all(isinstance(v, Real | Estimate | None) for v in column)]
    html = table([escape(name) for name in head], [[escape(cell) for cell in row] for row in rows], numeric)
    widths = [max(map(len, [name, *column])) for name, column in zip(head, cells, strict=True)]
    text = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in [head, *rows])
    display(Output(block("table", html, "margin:.6em 0"), text))
    display(caption_of(caption))


def show_source(*objects: Any) -> None:
    """Show functions or classes from their real source, so that the page holds no second copy."""
    try:
        code = "\n\n".join(textwrap.dedent(inspect.getsource(item)) for item in objects)
    except (OSError, TypeError) as error:
        raise UserError(f"Cannot find that source ({error}). Pass a function or class from a Python file.") from None
    # The site and JupyterLab both colour Pygments' classes under `highlight`, each in its current theme.
    coloured = highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
    html = f'<div class="highlight"><pre style="overflow-x:auto;white-space:pre;margin:0">{coloured}</pre></div>'
    display(Output(block("source", html, "margin:.6em 0"), code))


def in_notebook() -> bool:
    """Whether outputs go to a page. Those of a script and of IPython in a terminal do not."""
    return hasattr(get_ipython(), "kernel")


def caption_of(text: str) -> Output:
    return Output(block("caption", escape(text), "font-size:.9em;opacity:.85;margin:.2em 0 1em"), text)


def cell_text(value: Any, spec: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return format_number(float(value), spec)
    return format(value, spec) if isinstance(value, Estimate) else str(value)
