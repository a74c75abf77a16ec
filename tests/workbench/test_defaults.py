"""Ordinary data on which a careless analysis gives a confident, wrong answer. Each gets the default settings."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from repbook import UserError
from repbook.analysis.points import standardise
from repbook.data.entries import MINILM, MULTILINGUAL
from repbook.data.sample_texts import sample_tweets
from repbook.pretrained import embed_images, tiny_model
from repbook.workbench import Settings, examine, features, findings, plots, read_items
from repbook.workbench.choices import Choice
from repbook.workbench.features import Model

TWEETS = sample_tweets("sentiment")["train"]
TEXTS, LABELS = TWEETS.texts[:60], TWEETS.labels[:60]
THAI = [f"อาหาร{'ดี' * (1 + row % 2)} {chr(0xE01 + row)}มาก" for row in range(40)]


def noise(*shape, seed=0):
    return np.random.RandomState(seed).randn(*shape).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_chooses_the_layer_that_knows_it_and_is_not_crowded_among_the_suspects(seed):
    rare, layers = np.arange(500) % 25 == 0, noise(2, 500, 32, seed=seed)
    layers[1, rare, :4] += 1.1
    found = examine(layers, np.where(rare, "rare", "common"))
    recalls = found.tables["classes"].set_index("class")["recall"].map(float)
    assert found.best.layer == 1 and recalls.min() > 0.6 and found.accuracy.value == pytest.approx(recalls.mean())
    assert (found.tables["suspects"]["label"][:20] == "rare").sum() <= 4


def test_a_rare_class_is_recognised_in_vectors_so_wide_that_a_probe_learns_it_by_heart():
    rare, vectors = np.arange(500) % 20 == 0, noise(500, 384)
    vectors[rare, :4] += 2
    assert examine(vectors, rare).accuracy.value > 0.8


def test_a_constant_vector_is_no_candidate_and_on_noise_there_is_no_winner_and_no_suspect(models):
    found = examine(TEXTS, np.random.RandomState(0).rand(60) < 0.25, models=models["bert"])
    assert found.answer.startswith("No features are shown to beat the baseline") and "layer" not in found.answer
    assert found.best is None and found.tables["suspects"].empty
    assert found.tables["scores"].query("pooling == 'first'")["layer"].tolist() == [1, 2]
    assert examine(np.stack([np.ones((60, 8)), noise(60, 8)]), LABELS).tables["scores"]["layer"].tolist() == [1]


def test_related_items_stay_in_one_fold_and_arbitrary_labels_score_at_chance():
    people = np.arange(120) // 4
    frame = pd.DataFrame(noise(30, 40)[people] + 0.6 * noise(120, 40, seed=1)).assign(label=people % 2)
    assert examine(frame).accuracy.low > 0.85
    for found in (examine(frame.assign(patient_id=people)), examine(frame, groups=people)):
        assert found.accuracy.low < 0.5 < found.accuracy.high and "Each of the 30 groups" in found.notes[-1]
        assert found.tables["items"].groupby(people)["fold"].nunique().max() == 1
    assert examine(frame.assign(patient_id=people), groups="none").accuracy.low > 0.85


def test_groups_are_found_in_every_kind_of_table_and_the_columns_are_kept(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS, "User": np.arange(60) // 3, "site": np.arange(60) % 6})
    frame.to_csv(tmp_path / "a.csv", index=False)
    np.savez(tmp_path / "a.npz", x=noise(60, 8), y=np.array(LABELS), user=frame["User"], site=frame["site"])
    for given in ([frame], [tmp_path / "a.csv"], [tmp_path / "a.npz"], [noise(60, 8), tmp_path / "a.csv"]):
        assert read_items(*given).groups.tolist() == frame["User"].tolist()
        assert read_items(*given, groups="site").groups.tolist() == frame["site"].tolist()
    assert examine(noise(60, 8), tmp_path / "a.csv").tables["items"]["text"].tolist() == TEXTS
    same_as_the_label = read_items(frame.assign(User=LABELS))
    assert same_as_the_label.groups is None and "Did not group by 'User'" in same_as_the_label.notes[-1]
    with pytest.raises(UserError, match=r"no column 'sight' for groups\. Did you mean 'site'"):
        read_items(frame, groups="sight")
    with pytest.raises(UserError, match="only 2 groups"):
        examine(noise(60, 8), LABELS, groups=np.arange(60) % 2)


def test_a_text_that_everyone_writes_does_not_chain_the_groups_into_one():
    vectors = noise(60, 8)
    vectors[::3] = 1
    found = examine(vectors, LABELS, groups=np.arange(60) // 3)
    assert found.tables["items"]["fold"].value_counts().tolist() == [12] * 5


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("source{source}_{copy}", 12),
        ("IMG_{source}_jpg.rf.{copy}ab{copy}", 12),
        ("{word}-{copy}", 12),
        ("{word}_jpg.rf.{row}f{copy}", 12),
        ("IMG_{row}", None),
        ("{label}_{row}", None),
        ("{in_class}", None),
    ],
)
def test_file_names_that_share_a_stem_are_groups_unless_the_stem_is_the_class(tmp_path, name, groups):
    for row in range(36):
        source, copy = divmod(row, 3)
        parts = {"label": "ab"[source % 2], "word": "abcdefghijkl"[source] * 3, "in_class": source // 2 * 3 + copy}
        (folder := tmp_path / parts["label"]).mkdir(exist_ok=True)
        Image.new("L", (4, 4), row).save(folder / f"{name.format(source=source, copy=copy, row=row, **parts)}.png")
    found = read_items(tmp_path).groups
    assert found is None if groups is None else np.bincount(found).tolist() == [3] * groups


def test_a_column_of_an_image_folder_s_metadata_gives_groups_though_an_image_is_damaged(tmp_path):
    for row in range(24):
        Image.new("L", (4, 4), row).save(tmp_path / f"{row:02}.png")
    (tmp_path / "00.png").write_bytes(b"")
    rows = [(f"{row:02}.png", "ab"[row % 2], row // 4) for row in range(24)]
    pd.DataFrame(rows, columns=["file_name", "label", "patient_id"]).to_csv(tmp_path / "metadata.csv", index=False)
    assert read_items(tmp_path).groups.tolist() == [row // 4 for row in range(1, 24)]


def test_tight_classes_are_not_duplicates_even_with_a_wrong_label():
    targets = np.arange(160) // 8
    vectors = noise(20, 32)[targets] + 0.02 * noise(160, 32, seed=1)
    targets[0] = 5
    found = examine(vectors, targets)
    assert found.tables["duplicates"].empty and found.accuracy.value > 0.99 and found.tables["suspects"]["row"][0] == 0


def test_texts_that_differ_only_in_what_the_model_cannot_read_are_not_duplicates(models):
    texts = [*TEXTS, *(f"good film {sign}" for sign in "😀😡"), *(f"{'good ' * 520}{end}" for end in "ab"), TEXTS[0]]
    assert examine(texts, models=models["bert"]).tables["duplicates"].to_numpy()[:, :2].tolist() == [[0, 64]]


def test_quantities_get_a_regression_with_a_layer_and_suspects():
    layers = noise(3, 200, 8)
    ratings = (3 + layers[1, :, 0] + 0.2 * noise(200, seed=1)).round(1)
    ratings[7] += 2
    found = examine(layers, [*ratings[:-1], pd.NA])
    assert found.best.layer == 1 and "R²" in found.answer and found.accuracy.value > 0.9 and found.accuracy.n == 199
    assert found.tables["suspects"]["row"][0] == 7 and "classes" not in found.tables


@pytest.mark.parametrize(
    ("heading", "values", "quantities"),
    [
        ("rating", [1, 2, 3, 4, 5] * 12, [1, 2]),
        ("label", [1, 2, 3, 4, 5] * 12, None),
        ("label", ["3,5", "1,2", "4,9"] * 20, [3.5, 1.2]),
        ("label", [row**2 for row in range(60)], [0, 1]),
        ("label", list(range(30)) * 2, None),
        ("stars", ["N/A", *[1, 2, 3] * 19, 4, 4], [np.nan, 1]),
        ("rating", [0, 1] * 30, None),
        ("label", ["Paris, France", "Lyon, France", "France"] * 20, None),
    ],
)
def test_numbers_are_classes_or_quantities_as_they_look(heading, values, quantities):
    found = read_items(pd.DataFrame({"text": TEXTS, heading: values}))
    assert found.has_labels
    np.testing.assert_equal(None if found.quantities is None else found.quantities[:2], quantities)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b"] * 29 + ["a,b", "a"], "In line 60, 'a,b' holds several labels"),
        (["a", "b"] * 29 + ["a", "b | a"], "In line 61"),
        (["['a']", "['b']"] * 29 + ["['a', 'c']"] * 2, "In line 60"),
        (["1", "2", "1,2"] * 20, "In line 4"),
        ([f"ticket-{row}" for row in range(60)], "60 different values, as ids do"),
        (range(1000, 1060), "as ids do"),
    ],
)
def test_several_labels_and_ids_are_refused_with_the_cause(tmp_path, labels, message):
    pd.DataFrame({"text": TEXTS, "label": labels}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(UserError, match=message):
        examine(tmp_path / "a.csv")


def test_the_kind_of_labels_can_be_set():
    assert read_items(TEXTS, [1.1, 1.2, 2.1] * 20, label_kind="classes").classes == ["1.1", "1.2", "2.1"]
    assert read_items(TEXTS, ["1", "2", "1,2"] * 20, label_kind="quantities").quantities[2] == 1.2


def test_a_data_frame_is_read_with_every_kind_of_missing_value(models):
    frame = pd.DataFrame({"text": TEXTS, "label": LABELS, "id": range(60)}, index=range(60, 0, -1)).convert_dtypes()
    frame.iloc[0, 0], frame.iloc[1, 1] = pd.NA, pd.NA
    table = examine(frame, models=models["bert"], folds=3).tables["items"]
    assert table["label"].fillna("").tolist() == ["", "", *LABELS[2:]] and table["id"].equals(frame["id"])
    assert table["place"].tolist()[:2] == ["index 60", "index 59"] and table["row"].tolist() == list(range(60))
    assert read_items(TEXTS, frame["label"]).classes == sorted(set(LABELS))


@pytest.mark.parametrize("stamps", [1.7e9 + 1e5 * np.arange(150), np.full(150, 1.7e9)])
def test_one_large_column_does_not_erase_the_others(stamps):
    targets = np.arange(150) % 3
    vectors = np.column_stack([noise(150, 8) + 6 * np.eye(8)[targets], stamps])
    assert np.allclose(standardise(vectors)[:, :8].std(axis=0), 1) and examine(vectors, targets).accuracy.value > 0.98


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (TEXTS, MINILM),
        (THAI, MULTILINGUAL),
        (TEXTS + THAI[:10], MULTILINGUAL),
        ([f"Warum wurde meine Karte {row} Mal belastet?" for row in range(20)], MULTILINGUAL),
    ],
)
def test_the_default_model_is_the_multilingual_one_if_the_english_one_cannot_read(monkeypatch, texts, expected):
    monkeypatch.setattr(features, "find_model", lambda _: tiny_model("bert", 1))
    found = features.compute_features(read_items(texts), Settings.resolve(data=""))
    assert [model.given for model in found.models.values()] == [expected]
    assert any(MULTILINGUAL in note for note in found.notes) == (expected == MULTILINGUAL)


def test_the_answer_first_says_that_a_named_model_cannot_read_the_texts(models):
    found = examine(THAI, ["a", "b"] * 20, models=models["bert"])
    assert found.answer.startswith("bert cannot read 40 of the 40 texts") and found.tables["duplicates"].empty


def test_cka_compares_two_models_under_one_pooling():
    means, firsts = noise(2, 2, 200, 8)
    layers = {"mean": means, "first": firsts}

    def model(name):
        choices = [Choice(name, layer, pooling) for layer in range(2) for pooling in layers]
        return Model(name, choices, lambda choice: layers[choice.pooling][choice.layer], np.zeros(200, bool))

    values = np.array(plots.similarity([model("before"), model("after")]).data[0].z)
    assert np.allclose(values, np.eye(2), atol=0.1)


def test_no_map_is_made_until_one_is_asked_for(monkeypatch):
    monkeypatch.setattr(findings, "make_maps", lambda *_: 1 / 0)
    found = examine(noise(60, 8), LABELS, folds=3)
    with pytest.raises(ZeroDivisionError):
        _ = found.explorer


def test_deep_images_are_scaled_alike_for_the_baseline_and_the_model(tmp_path, models):
    pattern = np.random.RandomState(0).randint(100, 5000, (16, 16), np.uint16)
    for row in range(10):
        Image.fromarray(pattern * (4 if row else 1)).save(tmp_path / f"{row}.tif")
    items = read_items(tmp_path)
    assert items.pixels[1].mean() / items.pixels[0].mean() == pytest.approx(4, rel=0.02)
    dim, bright = embed_images(items.inputs[:2], models["vit"], "mean_pooling")[0]
    assert not np.allclose(dim, bright, atol=0.01)


def test_white_and_black_drawings_on_a_transparent_ground_stay_apart(tmp_path):
    for row in range(12):
        image = Image.new("RGBA", (16, 16), (255, 255, 255, 0))
        image.paste("white" if row % 2 else "black", (0, 0, 4, 2 + row // 2))
        image.save(tmp_path / f"{row:02}.png")
    items = read_items(tmp_path)
    assert len(set(items.keys)) == 12 and items.pixels[:2, [0, -1]].tolist() == [[0, 255], [255, 0]]
