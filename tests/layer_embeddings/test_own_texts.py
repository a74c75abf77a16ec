"""A reader's awkward files go through the chapter's own cells, with a tiny model from a folder."""

import csv
import json

import pytest
from notebook_cells import define

from repbook.data.sample_texts import sample_tweets
from repbook.edition import notebooks
from repbook.edition.chapters import select
from repbook.layer_embeddings import Settings
from repbook.layer_embeddings.study import hold_out, load_study
from repbook.messages.errors import UserError
from repbook.pretrained import tiny_model
from repbook.store.spreadsheets import as_csv

TWEETS = sample_tweets("irony")["train"]
NOTEBOOK = select(["layer-embeddings"])[0].notebook
MARKUP = "</script><b>bold"


def write(path, texts, labels=None):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels or [""] * len(texts), strict=True)])
    return str(path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Execute the notebook's code in this process, and return its results and everything that it showed."""

    def execute(texts, labels, architecture="bert", layers=2, every_cell=False, **parameters):
        for part in tiny_model(architecture, layers).load():
            part.save_pretrained(tmp_path / "model")
        shown, names = [], {"__name__": "__main__"}
        for module in ("repbook.figures.outputs", "repbook.evidence.report"):
            monkeypatch.setattr(f"{module}.display", lambda item, **_: shown.append(item))
        monkeypatch.setenv("REPBOOK_OUT", str(tmp_path))
        file = write(tmp_path / "<b>mine.csv", texts, labels)
        for cell in notebooks.code_cells(notebooks.read(NOTEBOOK)):
            if every_cell or "tweets" not in notebooks.tags(cell):
                define(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names |= {"profile": "smoke", "texts": file, "models": str(tmp_path / "model"), **parameters}
        return names["report"].results(), shown

    return execute


def verdicts(results):
    return {claim.id.partition("/")[0]: claim.verdict for claim in results.claims}


def test_ten_unlabelled_texts_with_duplicates_and_one_layer(run):
    results, _ = run(TWEETS.texts[:7] + TWEETS.texts[:3], None, "gpt2", 1, every_cell=True, pooling="first")
    assert len(results.claims) == 9 and set(verdicts(results).values()) == {"not tested"}
    assert "not about your texts" in results.claims[0].reason


def test_fifty_classes_some_of_one_member_and_markup_stays_text(run, tmp_path):
    texts = [MARKUP, "=1+1", *(text.lstrip("@") for text in TWEETS.texts[:58])]
    results, shown = run(texts, [MARKUP, *(f"class {number % 49}" for number in range(59))], map_points=60)
    assert results.data == "real" and list(verdicts(results)) == ["labels"]
    assert results.metrics["labels/shuffled_labels/model"].bounds
    plots = [json.dumps(item) for item in shown if isinstance(item, dict) and "text/plain" in item and len(item) == 2]
    page = "".join([*plots, *(item.html for item in shown if hasattr(item, "html"))])
    assert "&lt;/script&gt;&lt;b&gt;bold" in page and "</script>" not in page and "<b>mine" not in page
    with (tmp_path / "results" / "layer-embeddings-coordinates.csv").open(encoding="utf-8-sig") as file:
        assert {row["text"] for row in csv.DictReader(file)} == {MARKUP, "'=1+1", *texts[2:]}
    with (tmp_path / "results" / "layer-embeddings-measures.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["measure"] == "CKA with model layer 2"]
    assert [row["layer"] for row in rows] == ["0", "1", "2"] and float(rows[2]["value"]) == pytest.approx(1)
    assert "model&#x27;s best layer is layer" in page and "tweet" not in page


def test_the_page_of_a_reader_s_texts_has_no_prose_about_the_book_s(tmp_path):
    left_out = Settings.resolve(texts=write(tmp_path / "texts.csv", TWEETS.texts)).left_out()
    cells = [cell for cell in notebooks.read(NOTEBOOK).cells if not left_out & set(notebooks.tags(cell))]
    prose = " ".join(cell.source for cell in cells if cell.cell_type == "markdown").lower()
    assert "probe" in prose and not any(word in prose for word in ("tweet", "irony", "published run"))
    assert not Settings.resolve().left_out()


@pytest.mark.parametrize("asked", [None, 100, 200])
def test_map_points_reaches_the_notebook_even_if_it_is_the_profile_s_own_number(tmp_path, asked):
    given = Settings(texts=write(tmp_path / "texts.csv", TWEETS.texts), map_points=asked)
    assert Settings.resolve(**given.changes()).map_points == (asked or 1500)


def test_a_planted_label_is_found_one_class_is_not_judged_and_publishing_hides_the_texts(run, monkeypatch):
    results, _ = run(TWEETS.texts[:150], TWEETS.labels[:150])
    assert results.metrics["labels/shuffled_labels/model"].low > 0.1 and verdicts(results)["labels"] != "not tested"
    monkeypatch.setenv("REPBOOK_PUBLISHING", "1")
    results, shown = run([f"quokka {text}" for text in TWEETS.texts[:12]], ["only"] * 12)
    assert verdicts(results)["labels"] == "not tested" and "quokka" not in str(shown)


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["a", "b", "c"], "at least 10"), (["a", "b"] * 9, "2 different texts"), (["a"] * 20_001, "the limit is 20,000")],
)
def test_too_few_or_too_many_texts_are_refused_before_any_model_loads(tmp_path, texts, message):
    with pytest.raises(UserError, match=message):
        load_study(Settings.resolve(texts=write(tmp_path / "texts.csv", texts)))


def test_copies_of_a_text_stay_on_one_side_of_the_split():
    test = hold_out(TWEETS.texts[:30] * 2, None, 0)
    assert test.sum() == 20 and (test[:30] == test[30:]).all()


def test_an_exported_cell_is_never_a_formula_and_a_number_stays_one():
    content = as_csv([["=A1", " +1", "@x", "-a", -1.5, float("nan"), "a=b"]])
    assert content.decode("utf-8-sig").strip() == "'=A1,' +1,'@x,'-a,-1.5,,a=b"
