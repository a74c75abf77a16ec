"""A figure as HTML, for where plotly's own format cannot be shown: on Colab, and from a script."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import plotly.io

PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Figure</title></head>
<body style="font-family:system-ui,sans-serif;max-width:60em;margin:1em auto">{}{}</body></html>
"""


def as_html(figure: Mapping[str, Any], plotly_js: Literal["cdn", True]) -> str:
    """HTML that draws a figure's JSON. It fetches plotly.js from plotly's own servers, or else holds it."""
    options = {"config": dict(figure["config"]), "include_plotlyjs": plotly_js, "auto_play": False}
    return plotly.io.to_html(dict(figure), full_html=False, validate=False, **options)


def open_page(figure: Mapping[str, Any], caption_html: str) -> Path:
    """Write a page that needs no network to a temporary file, and open it if plotly has found a browser."""
    with tempfile.NamedTemporaryFile(prefix="repbook-figure-", suffix=".html", delete=False) as file:
        file.write(PAGE.format(as_html(figure, True), caption_html).encode())
    page = Path(file.name)
    if plotly.io.renderers.default == "browser":
        # Plotly would wait for the browser, which on a machine without a screen may never come, or take the terminal.
        command, nothing = [sys.executable, "-I", "-m", "webbrowser", "-t", page.as_uri()], subprocess.DEVNULL
        subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)
    return page
