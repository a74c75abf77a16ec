"""Figures where plotly's own format cannot be shown: from a script, and on Colab."""

import os
import subprocess
import sys

import plotly.graph_objects as go
import plotly.io
import plotly.offline
import pytest
import toy
from colab_frames import open_output

from repbook import figures
from repbook.figures.outputs import PLOTLY_MIME

MARKUP = "</script><b>$x$ é"
SCRIPT = f"""
from repbook import figures
place = figures.reserve()
figures.show(figures.intervals({{{MARKUP!r}: 1}}, x_title="x"), {MARKUP!r}, place=place)
"""


def run_script(folder, **variables):
    """What the script prints on a machine that has no screen, and no browser unless the variables name one."""
    variables = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "PATH": "", "TMPDIR": str(folder), **variables}
    command = [sys.executable, "-X", "utf8", "-c", SCRIPT]
    return subprocess.check_output(command, env=variables, encoding="utf-8", timeout=120)


def test_a_script_without_a_browser_names_a_page_that_draws_offline(tmp_path, browser):
    said, (file,) = run_script(tmp_path), tmp_path.glob("*.html")
    assert said == f"{MARKUP}\nOpen {file.as_uri()}\n"
    page = browser.new_page(offline=True)
    page.goto(file.as_uri())
    assert page.locator(".ytick").text_content() == page.locator(".repbook-caption").inner_text() == MARKUP


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for a browser is a shell script")
def test_a_script_opens_the_browser_and_does_not_wait_for_it(tmp_path):
    stand_in, opened, closed = tmp_path / "browser", tmp_path / "opened", tmp_path / "closed"
    stand_in.write_text(f'#!/bin/sh\necho "$1" > {opened}\nuntil [ -e {closed} ]; do /bin/sleep 0.1; done\n')
    stand_in.chmod(0o755)
    try:
        said = run_script(tmp_path, BROWSER=str(stand_in))
        assert said.endswith(f"Open {toy.wait_for(lambda: opened.exists() and opened.read_text())}")
    finally:
        closed.touch()


def shown_with(renderer, monkeypatch, figure):
    """A figure's output in a notebook for which plotly has chosen this renderer."""
    shown = []
    monkeypatch.setattr("repbook.figures.outputs.display", lambda item, **_: shown.append(item))
    monkeypatch.setattr(plotly.io.renderers, "default", renderer)
    figures.show(figure, "A caption.")
    return shown[0]


@pytest.mark.parametrize("renderer", ["plotly_mimetype", "plotly_mimetype+notebook", "vscode"])
def test_jupyter_gets_a_figure_only_once(renderer, monkeypatch):
    assert set(shown_with(renderer, monkeypatch, go.Figure())) == {PLOTLY_MIME, "text/plain"}


def test_colab_gets_html_whose_slider_works(monkeypatch, browser):
    steps = {step: go.Figure(go.Scatter(x=[step], y=[figures.plain(MARKUP)])) for step in (1, 2)}
    bundle = shown_with("colab", monkeypatch, figures.slider({"only": steps}, "step"))
    page = open_output(browser, bundle["text/html"], plotly.offline.get_plotlyjs())
    assert PLOTLY_MIME in bundle and page.locator(".ytick").text_content() == MARKUP
    rail = page.locator(".slider-rail-touch-rect")
    rail.click(position={"x": rail.bounding_box()["width"] - 5, "y": 10})
    page.wait_for_function("document.querySelector('.js-plotly-plot').data[0].x[0] === 2")


def test_a_logarithmic_axis_has_whole_labels(monkeypatch, browser):
    figure = figures.curves({"a": [1, 2]}, x=[100, 90_000], x_title="x", y_title="y", log_x=True)
    page = open_output(browser, shown_with("colab", monkeypatch, figure)["text/html"], plotly.offline.get_plotlyjs())
    assert {"200", "500", "2000"} <= set(page.locator(".xtick").all_text_contents())
