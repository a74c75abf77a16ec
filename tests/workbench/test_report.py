"""The one file that a reader sends on, and the files beside it."""

import numpy as np
import pandas as pd
import pytest

from repbook.workbench import examine

MARKUP = '</script><img src=x onerror="document.title=1"> {{ 7 * 7 }}'


@pytest.mark.parametrize("width", [375, 1280])
def test_the_report_stands_alone_and_leads_to_every_suspect(browser, models, tmp_path, capsys, width):
    texts = [f"the {animal} {number}" for number in range(90) for animal in ("cat " * 9, "dog " * 9)]
    texts[0], texts[1], texts[7] = f"{texts[0]}\non two lines", "", f"={texts[7] * 8}{MARKUP}"
    wrong = np.arange(180) % 7 == 0
    labels = np.array([MARKUP, "=dog_" + "x" * 60])[(np.arange(180) + wrong) % 2]
    table = pd.DataFrame({"ticket": [f"T{row}" for row in range(180)], "text": texts, "label": labels})
    table.to_csv(tmp_path / "tickets.csv", index=False)
    found = examine(tmp_path / "tickets.csv", models=models["bert"], folds=3, flip_draws=2, map_layers=1, layer=1)
    found.save(tmp_path / "results")
    count, report = len(found.tables["suspects"]), tmp_path / "results/workbench-report.html"
    assert f"{count} suspect labels: {report}" in capsys.readouterr().err and str(tmp_path) not in report.read_text()

    page, trouble = browser.new_context(offline=True, viewport={"width": width, "height": 667}).new_page(), []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    page.goto(report.rename(tmp_path / "sent.html").as_uri())
    steps = page.locator(".steps").bounding_box()
    assert page.title() == "Report on tickets.csv" and steps["y"] + steps["height"] < 667 and not trouble
    assert f"{found.accuracy.value:.1%}" in (figures := page.locator(".figures").inner_text())
    assert f"{count} labels" in figures and page.locator(".suspects li").count() == count > 20
    page.get_by_text("Show the other").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    suspect = page.locator(".suspects li", has_text="ticket: T7 ·").text_content()
    assert texts[7] in suspect and "line 10, sheet row 9" in suspect
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all").click()
    listed = pd.read_csv(download.value.path(), encoding="utf-8-sig").set_index("ticket")
    assert len(listed) == count and listed["item"]["T7"] == f"'{texts[7]}"
    assert set(table["ticket"][wrong]) <= set(listed.index)


def test_a_report_on_noise_warns_off_the_classifier_and_a_run_without_labels_removes_it(tmp_path):
    vectors, report = np.random.RandomState(0).randn(60, 8), tmp_path / "workbench-report.html"
    examine(vectors, np.arange(60) % 2, folds=3).save(tmp_path)
    assert "Do not use this classifier" in report.read_text()
    examine(vectors).save(tmp_path)
    assert "There is no classifier" in report.read_text() and not list(tmp_path.glob("*.safetensors"))
