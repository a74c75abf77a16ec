"""A reader's texts, images and arrays, through `examine` and through the notebook's own cells."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import torch
from notebook_cells import define
from PIL import Image
from safetensors.torch import save_file

from repbook import UserError, cli
from repbook.data.sample_images import sample_digits
from repbook.data.sample_texts import sample_tweets
from repbook.edition import notebooks, parameters
from repbook.edition.chapters import CHAPTERS, select
from repbook.pretrained import embed, encoder
from repbook.workbench import Settings, examine, features, read_items

TWEETS = sample_tweets("sentiment")["train"]
MARKUP = '</script><img src=x onerror="document.title=1">\t$x$ __DATA__\nsecond line'
QUICKLY = {"map_layers": 1, "folds": 3, "precision": "float32", "device": "cpu"}


@pytest.fixture
def texts(tmp_path):
    rows = [*zip(TWEETS.texts[:90], TWEETS.labels[:90], strict=True), (MARKUP, "<b>two"), ("=1+1", "<b>two")]
    rows += [(TWEETS.texts[0].upper(), "-1"), ("No label here", "")]
    with (tmp_path / "texts.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return tmp_path / "texts.csv"


@pytest.fixture
def photos(tmp_path):
    pixels, labels = sample_digits(True)
    for row in np.flatnonzero(labels < 3)[:45]:
        (folder := tmp_path / "photos" / f"digit {labels[row]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[row].transpose(1, 2, 0)).save(folder / f"{row}.png")
    return tmp_path / "photos"


def planted(count=150):
    """Three layers, of which the last two know the class."""
    random, targets = np.random.RandomState(0), np.arange(count) % 3
    layers = random.randn(3, count, 8) + np.array([0, 5, 5])[:, None, None] * np.eye(8)[targets]
    return layers.astype(np.float32), targets


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Execute the notebook's code in this process, and return its names and everything that it showed."""

    def execute(every_cell=False, **given):
        shown, names = [], {"__name__": "__main__"}
        for module in ("repbook.figures.outputs", "repbook.evidence.report", "repbook.workbench.pages"):
            monkeypatch.setattr(f"{module}.display", lambda item, **_: shown.append(item))
        monkeypatch.setenv("REPBOOK_OUT", str(tmp_path))
        given |= {**QUICKLY, "data": str(given["data"]), "flip_draws": 3}
        left_out = set() if every_cell else Settings.resolve(**given).left_out()
        first, *cells = notebooks.code_cells(notebooks.read(select(["workbench"])[0].notebook))
        define(first.source, names)
        names |= given
        for cell in cells:
            if not left_out & set(notebooks.tags(cell)):
                define(cell.source, names)
        return names, "".join(getattr(item, "html", "") for item in shown)

    return execute


def reproduced(names):
    """The vectors of a second run that is held to the chosen layer and pooling."""
    used, given = names["found"].used, names["settings"].changes()
    given |= {"models": [names["found"].features.models[used.model].given]} if "models" in given else {}
    return examine(**given, layer=used.layer, pooling=used.pooling or None).vectors


def test_texts_go_through_the_notebook_and_examine_agrees(run, texts, models, tmp_path):
    given = {"models": [models["bert"], models["gpt2"]], "prefix": "query:"}
    names, page = run(data=texts, **given)
    assert "<b>two" not in page and "<img src=x" not in page and "&lt;b&gt;two" in page
    table, results = pd.read_csv(tmp_path / "results/workbench-items.csv"), names["report"].results()
    assert table["row"].tolist() == list(range(94)) and table[["x", "y"]].notna().all().all()
    assert table["item"][90:92].tolist() == [MARKUP, "'=1+1"] and table["label"][92] == "-1"
    assert table["fold"][0] == table["fold"][92] and names["pairs"]["disagree"][0]
    assert table["suspicion"].isna().tolist() == [False] * 92 + [True] * 2 and table["predicted"].notna().all()
    recalls = (table["label"] == table["predicted"])[:92].groupby(table["label"]).mean()
    assert results.metrics["best/balanced_accuracy"].value == pytest.approx(recalls.mean())
    assert "are learnt, but cannot be tested: -1." in page

    vectors = np.load(tmp_path / "results/workbench-vectors.npy")
    assert np.allclose(reproduced(names), vectors, atol=1e-5)
    assert np.array_equal(np.stack(pd.read_parquet(tmp_path / "results/workbench-atlas.parquet")["vector"]), vectors)
    assert np.allclose(np.loadtxt(tmp_path / "results/workbench-projector/vectors.tsv"), vectors, rtol=1e-5)
    lines = (tmp_path / "results/workbench-projector/metadata.tsv").read_text().splitlines()
    assert len(lines) == 95 and {line.count("\t") for line in lines} == {3}
    assert lines[92].endswith("\t'=1+1")

    found = examine(texts, **given, **QUICKLY)
    assert (found.used, found.accuracy) == (names["found"].used, results.metrics["best/balanced_accuracy"])
    for path in found.save(tmp_path / "again"):
        if path.suffix == ".html":  # It says how long the vectors took.
            continue
        same = sorted if path.suffix == ".safetensors" else bytes  # Its metadata is written in any order.
        assert same(path.read_bytes()) == same(
            (tmp_path / "results" / path.relative_to(tmp_path / "again")).read_bytes()
        )


@pytest.mark.parametrize("model", ["vit", "resnet"])
def test_images_go_through_the_notebook_and_a_damaged_one_is_named(run, photos, models, tmp_path, model):
    (photos / "digit 1" / "broken.jpg").write_bytes(b"no image")
    names, page = run(data=photos, models=models[model])
    assert "digit 1/broken.jpg" in page and len(names["items"]) == 45
    assert names["report"].results().metrics["baseline/balanced_accuracy/pixels"].value > 0.8
    vectors, table = np.load(tmp_path / "results/workbench-vectors.npy"), names["found"].tables["items"]
    assert np.allclose(reproduced(names), vectors, atol=1e-5, equal_nan=True)
    assert table["place"][np.isnan(vectors[:, 0])].tolist() == ["digit 1/broken.jpg"]


@pytest.mark.parametrize("every_cell", [False, True])
def test_without_labels_there_is_still_a_map_and_an_export(run, photos, models, tmp_path, every_cell):
    names, page = run(every_cell, data=photos / "digit 0", models=models["vit"])
    assert "no labels" in page and not names["report"].results().claims
    assert pd.read_csv(tmp_path / "results/workbench-items.csv")["x"].notna().all()


@pytest.mark.parametrize(("signal", "verdicts"), [(True, {"supported"}), (False, {"contradicted", "inconclusive"})])
def test_the_rules_hold_on_planted_classes_and_not_on_noise(run, tmp_path, signal, verdicts):
    layers, targets = planted(600)
    np.savez(tmp_path / "own.npz", own=layers[1] * 0.8 + layers[0] * 0.6 if signal else layers[0], labels=targets)
    names, _ = run(data=tmp_path / "own.npz")
    claims = names["report"].results().claims
    assert len(claims) == 2 and {claim.verdict for claim in claims} <= verdicts
    assert names["report"].verdict("finds-planted-errors") == ("supported" if signal else "contradicted")
    assert np.array_equal(reproduced(names), np.load(tmp_path / "results/workbench-vectors.npy"))


def test_the_rule_on_the_baseline_is_contradicted_by_features_that_are_worse(run, texts, models):
    tweets = pd.DataFrame({"text": TWEETS.texts, "label": TWEETS.labels})
    tweets.to_csv(texts, index=False)
    names, _ = run(data=texts, models=models["bert"])
    assert names["found"].best is None and names["found"].answer.startswith("No features are shown to beat")
    assert names["report"].verdict("beats-baseline") == "contradicted"


def test_the_layer_that_knows_is_chosen_and_a_wrong_label_is_the_first_suspect():
    layers, targets = planted()
    labels = np.array(["a", "b", "c"])[targets]
    labels[40] = "c"
    found = examine(layers, labels, choice_items=100, map_points=50)
    assert found.best.layer == 1 and found.tables["scores"]["ties"].tolist() == [False, True, True]
    best, other = found.tables["ties"]["less the best"]
    assert (best.value, best.low) == (0, None) and other.low < 0
    assert found.tables["scores"]["tuned"].isna().tolist() == [True, False, False]
    assert found.tables["suspects"].iloc[0].tolist()[:3] == [40, "c", "b"] and found.accuracy.n == 150
    assert found.tables["confusions"].iloc[0].tolist() == [1, "c", "b", "1 of 51", "0 of 49", 40]


def test_classes_of_two_items_can_be_predicted():
    random, targets = np.random.RandomState(0), np.arange(154) // 2
    assert examine(random.randn(77, 64)[targets] + 0.7 * random.randn(154, 64), targets).accuracy.value > 0.9


@pytest.mark.parametrize(
    "content",
    ["label\n{}", "{}", ",Category\n{numbered}", "id;kind\n{semicolons}", "{}\n\n\n"],
    ids=["header", "no header", "pandas", "semicolons", "blank lines"],
)
@pytest.mark.parametrize("names", [("0", "1", "2"), ("cat", "big dog", "NA")])
def test_a_file_of_labels_is_read_as_people_write_it(tmp_path, content, names):
    labels = [names[row % 3] for row in range(30)]
    rows = {"numbered": ",", "semicolons": ";"}
    rows = {kind: "\n".join(f"{row}{mark}{label}" for row, label in enumerate(labels)) for kind, mark in rows.items()}
    (tmp_path / "labels.csv").write_text(content.format("\n".join(labels), **rows) + "\n")
    assert read_items(planted(30)[0], tmp_path / "labels.csv").labels == labels


def test_safetensors_in_bfloat16_are_read_and_each_tensor_is_a_model(tmp_path):
    layers, targets = (torch.tensor(part) for part in planted())
    save_file(
        {"deep": layers.bfloat16(), "flat": layers[0].clone(), "y": targets[:, None]}, tmp_path / "own.safetensors"
    )
    found = examine(tmp_path / "own.safetensors")
    assert found.best.model == "deep" and "flat is behind" in found.answer
    assert (found.tables["disagreements"]["right in"] == "deep").mean() > 0.9


def test_bad_input_is_named(tmp_path, texts, photos, models):
    layers, targets = planted()
    damaged = layers.copy()
    damaged[2, 17, 3] = np.nan
    (tmp_path / "text.npy").write_text("1,2,3")
    cases = {
        r"layer 2 \(from 0: 17\)": (damaged, targets, {}),
        "149 values for 150 items": (layers, targets[1:], {}),
        "more layers than items": (layers.swapaxes(0, 1), None, {}),
        "several values for an item": (layers, np.eye(3)[targets], {}),
        "100,001 items": (np.zeros((100_001, 2)), None, {}),
        r"is \[2, 3, 150, 8\]": (np.stack([layers, layers]), None, {}),
        "'text.npy' cannot be read as numbers": (tmp_path / "text.npy", None, {}),
        "no file or folder": (tmp_path / "absent", None, {}),
        "holds no images": (models["bert"], None, {}),
        "no tokenizer. Give a text model": (texts, None, {"models": models["vit"]}),
        "no image processor. Give an image model": (photos, None, {"models": models["bert"]}),
        "Leave models out": (layers, targets, {"models": models["bert"]}),
        "index 1 is not a string": (["a", 2], None, {}),
    }
    for message, (data, labels, given) in cases.items():
        with pytest.raises(UserError, match=message):
            examine(data, labels, **given)


def test_too_many_items_are_refused_before_a_kernel_starts(tmp_path, capsys):
    np.save(tmp_path / "large.npy", np.zeros((100_001, 2), np.float32))
    assert cli.main(["run", "workbench", "-p", f"data={tmp_path / 'large.npy'}", "--out", str(tmp_path / "out")]) == 2
    assert "Give a sample" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_vectors_are_computed_once_in_chunks_and_texts_are_cut_only_at_the_model_s_limit(models, store, monkeypatch):
    items = read_items([f"{'good ' * 80}{word}" for word in "abcdefghijk"] + ["good " * 600])
    settings = Settings.resolve(data="", models=models["bert"], **QUICKLY)
    monkeypatch.setattr(encoder, "STEP", 5)
    parts = features.compute_features(items, settings)
    usual = parts.models["bert"].usual
    assert "start of 1 of the texts" in parts.notes[0]
    assert len(np.unique(parts[usual], axis=0)) == 12
    monkeypatch.setattr(features.Encoder, "compute", lambda *_: pytest.fail("The vectors were computed again."))
    features.compute_features(read_items(items.inputs[1:]), settings.model_copy(update={"folds": 3, "seed": 1}))
    assert np.array_equal(embed(items.inputs, models["bert"], precision=settings.precision)[-1], parts[usual])


def test_a_command_for_the_whole_book_does_not_give_the_workbench_another_chapter_s_models(texts):
    given = {"texts": str(texts), "models": "mine", "text_column": "text", "seed": "3"}
    assert parameters.plan(CHAPTERS, given)[-1].settings.changes() == {"seed": 3}
    assert parameters.plan(CHAPTERS[-1:], {"models": "mine"})[0].settings.models == ("mine",)


def test_the_explorer_searches_filters_lists_neighbours_and_keeps_text_as_text(browser, texts, models, tmp_path):
    found = examine(texts, models=models["bert"], **QUICKLY | {"map_layers": 2})
    (tmp_path / "page.html").write_text(f"<meta charset=utf-8><title>page</title>{found.explorer.html}")
    page, errors = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", errors.append)
    page.goto((tmp_path / "page.html").as_uri())
    page.get_by_label("Class").select_option(label="<b>two")
    assert page.locator(".side button").count() == 2
    page.get_by_role("searchbox").fill("ONERROR")
    page.locator(".side button").press("Enter")
    listed = page.locator(".side button").all_text_contents()
    assert listed[0].startswith(MARKUP) and page.title() == "page"
    points = (found.vectors - found.vectors.mean(axis=0)) / found.vectors.std(axis=0)
    order = np.argsort(-(points @ points[90]) / np.linalg.norm(points, axis=1))
    assert [text.rpartition(", line ")[2] for text in listed] == [found.items.sheet.places[n][5:] for n in order[:7]]
    with page.expect_download() as download:
        page.get_by_text("Download these 7 as CSV").click()
    assert pd.read_csv(download.value.path(), encoding="utf-8-sig")["row"].tolist() == order[:7].tolist()
    data = json.loads(page.locator("script[type='application/json']").text_content())
    picture = page.locator(".map canvas").screenshot()
    page.locator("[name=layer]").select_option(str(1 - data["start"]))
    assert page.locator(".map canvas").screenshot() != picture and not errors


@pytest.mark.parametrize("width", [375, 1280])
def test_a_region_is_listed_in_full_and_downloaded_by_mouse_or_keyboard(browser, models, tmp_path, width):
    names = ['=HYPERLINK("x"), é', "long\n" + "word " * 60 + "!", *(f"a cat saw {count} balls" for count in range(78))]
    found = examine(names, ["a", "b"] * 40, models=models["bert"], **QUICKLY | {"map_layers": 2})
    (tmp_path / "page.html").write_text(f"<meta charset=utf-8>{found.explorer.html}")
    page = browser.new_context(offline=True, viewport={"width": width, "height": 1200}).new_page()
    page.goto((tmp_path / "page.html").as_uri())
    data = json.loads(page.locator("script[type='application/json']").text_content())
    across = np.array(data["layers"][data["start"]]["points"][::2])

    def downloaded():
        with page.expect_download() as download:
            page.locator("[name=download]").press("Enter")
        return pd.read_csv(download.value.path(), encoding="utf-8-sig")

    assert page.locator(".side button").count() == 30
    page.get_by_text("List all").press("Enter")
    assert page.locator(".side button").count() == 80
    assert downloaded()["item"].tolist() == [f"'{names[0]}", *names[1:]]

    box = page.locator(".map canvas").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 3)
    page.mouse.down()
    page.mouse.move(box["x"] - 5, box["y"] + box["height"] + 5, steps=3)
    page.mouse.up()
    left = set(downloaded()["row"])
    assert set(np.flatnonzero(across < 4950)) <= left <= set(np.flatnonzero(across < 5050)) and 0 < len(left) < 80
    page.locator("[name=layer]").select_option(str(1 - data["start"]))
    assert set(downloaded()["row"]) == left

    page.locator(".map canvas").press("Escape")
    page.get_by_text("Select a region").press("Enter")
    assert len(downloaded()) < 80
    for key in ["ArrowLeft", "ArrowUp"] * 14 + ["Shift+ArrowRight", "Shift+ArrowDown"] * 28:
        page.locator(".map canvas").press(key)
    assert len(downloaded()) == 80 and page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_explorer_shows_images_beside_their_neighbours(browser, photos, models, tmp_path):
    found = examine(photos, models=models["vit"], label_column="none", **QUICKLY)
    (tmp_path / "page.html").write_text(f"<meta charset=utf-8>{found.explorer.html}")
    page = browser.new_context(offline=True).new_page()
    page.goto((tmp_path / "page.html").as_uri())
    page.locator(".side button:has(canvas)").first.click()
    assert page.locator(".side button canvas").count() == 7


def test_ratings_go_through_the_notebook(run, tmp_path):
    layers, _ = planted(200)
    np.savez(tmp_path / "own.npz", own=layers[0], y=layers[0, :, 0].round(1))
    names, page = run(data=tmp_path / "own.npz")
    assert "R² is" in page and names["report"].results().metrics["best/r_squared"].value > 0.99
    assert {claim.verdict for claim in names["report"].results().claims} == {"supported"}


def test_the_page_says_that_a_model_cannot_tell_texts_apart_that_differ_past_its_limit(run, models, tmp_path):
    texts = [f"{'good ' * 520}{text}" for text in TWEETS.texts[:12]]
    pd.DataFrame({"text": texts, "label": ["a", "b"] * 6}).to_csv(tmp_path / "long.csv")
    names, page = run(data=tmp_path / "long.csv", models=models["bert"])
    assert names["found"].answer.startswith("bert cannot tell these items apart") and names["found"].best is None
    assert "No item has a copy" in page
