"""One idea of a table, from `examine` to `predict`: columns by name, a row for each row, and numbers as numbers."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from repbook import UserError
from repbook.store.spreadsheets import as_csv
from repbook.workbench import examine, read_items
from repbook.workbench.numbers import as_numbers

TEXTS = [f"the {animal} {number}" for number in range(15) for animal in ("cat cat", "dog dog")]


def gauges(count=120):
    table = pd.DataFrame(np.random.RandomState(0).randn(count, 3).round(4), columns=["x", "y", "body mass index"])
    return table.assign(kind=np.where(table["y"] > 0, "wide", "slim"))


def test_columns_are_matched_by_name_and_a_row_without_a_number_keeps_its_place():
    table = gauges()
    classifier = examine(table, label_column="kind", folds=3).classifier
    new = table[["kind", "body mass index", "y", "x"]].set_axis([f"id{row // 2}" for row in range(120)])
    new.iloc[1, 3] = np.nan
    found = classifier.predict(new)
    assert found[list(new)].equals(new) and found["predicted"].isna().tolist() == [row == 1 for row in range(120)]
    assert (found["predicted"] == found["kind"]).mean() > 0.95
    for data, message in (
        (table.drop(columns="y"), "lacks the classifier's columns 'y'"),
        (np.ones((2, 3)), "by name"),
    ):
        with pytest.raises(UserError, match=message):
            classifier.predict(data)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "index": False}])
def test_a_file_of_numbers_reads_like_its_frame_without_the_row_s_number(tmp_path, options):
    table = gauges().assign(serial=np.random.RandomState(0).permutation(120) + 500)
    table.to_csv(tmp_path / "a.csv", **options)
    for items in (read_items(tmp_path / "a.csv"), read_items(table.reset_index())):
        assert np.array_equal(items.inputs[0].layer(0), table.iloc[:, :3].to_numpy(np.float32))
        assert items.labels == table["kind"].tolist() and "serial" in items.notes[-1]


def test_a_column_is_a_feature_whatever_its_name_unless_it_repeats_the_labels():
    table = gauges().drop(columns="kind")
    assert read_items(table, table["y"] > 0).sheet.reads == list(table)
    assert read_items(table, table["y"].tolist()).sheet.reads == ["x", "body mass index"]


def test_a_column_of_names_does_not_make_numbers_a_table_of_texts():
    items = read_items(gauges().assign(sample=[f"s{row}" for row in range(120)]))
    assert items.sheet.reads == ["x", "y", "body mass index"] and "sample" in items.notes[-1]


def test_a_reader_s_column_never_takes_the_place_of_one_of_ours():
    table = gauges().assign(**{"item": "mine", "your item": "mine too"})
    found = examine(gauges(), folds=3).classifier.predict(table).iloc[0]
    assert found[["item", "your item", "your your item"]].tolist() == ["row 0", "mine", "mine too"]


def test_a_word_among_numbers_is_refused_by_its_place(tmp_path):
    table = gauges().astype(str)
    table.iloc[3, 0] = "broken"
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(UserError, match="in line 5, 'broken' under 'x' is no number"):
        read_items(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,353", "979", "NA"], [1353, 979, np.nan]),
        (["1,353", "2,5"], [1.353, 2.5]),
        (["(1.5)", "2.5-", "３"], [-1.5, -2.5, 3]),
        (["1.353", "2.100"], [1.353, 2.1]),
        (["1.234,5", "1 234,5", "−2"], [1234.5, 1234.5, -2]),
        (["$1,234,567.10", "1e-05", "0.1234567890123456"], [1234567.1, 1e-5, 0.1234567890123456]),
    ],
)
def test_numbers_are_read_as_they_were_meant(cells, numbers):
    np.testing.assert_equal(as_numbers(pd.DataFrame({"price": cells}))[:, 0], numbers)


@pytest.mark.parametrize("cells", [["1,353", "2,100"], ["1.353", "979"] * 5])
def test_a_number_in_doubt_is_refused(cells):
    with pytest.raises(UserError, match=f"'{cells[0]}' in 'price' may be"):
        as_numbers(pd.DataFrame({"price": cells}))


def test_a_csv_keeps_every_digit():
    numbers = [1700005292.985174, -1.5e-17, 3.0]
    assert list(map(float, as_csv([numbers], "ascii").split(b","))) == numbers


@pytest.mark.parametrize(
    ("labels", "kind", "classes"),
    [
        (["0", "1", "NA"] * 10, "auto", ["0", "1"]),
        (["EU", "NA"] * 15, "auto", ["EU", "NA"]),
        (["a", "A", "b"] * 10, "auto", ["A", "a", "b"]),
        (["y", "n"] * 14 + ["Y", "n"], "auto", ["n", "y"]),
        (["Polish", "polish"] * 15, "exact", ["Polish", "polish"]),
    ],
)
def test_the_classes_are_those_that_were_meant(labels, kind, classes):
    assert read_items(TEXTS, labels, label_kind=kind).classes == classes


def test_a_text_classifier_keeps_its_column_and_every_row(models, tmp_path, capsys):
    table = pd.DataFrame({"title": "a ticket", "text": TEXTS, "label": ["cat", "dog"] * 15})
    classifier = examine(table, models=models["bert"], folds=3).classifier
    with pytest.raises(UserError, match="lacks the classifier's column 'text'"):
        classifier.predict(table.rename(columns={"text": "description"}))
    texts = ["the cat cat", "", "the dog dog"]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    pd.DataFrame({"Text": texts, "title": "x"}).to_csv(tmp_path / "a.csv", index=False)
    for data in (texts, pd.Series([texts[0], None, texts[2]]), tmp_path / "a.txt", tmp_path / "a.csv"):
        assert classifier.predict(data)["predicted"].fillna("").tolist() == ["cat", "", "dog"]
    assert classifier.predict("cat cat " * 400)["predicted"].tolist() == ["cat"]
    assert "read only the start of 1 of the texts" in capsys.readouterr().err
    with pytest.raises(UserError, match="no file or folder 'new tickets"):
        classifier.predict("new tickets.csv")


def test_labels_may_follow_the_rows_or_only_the_texts():
    texts, labels = ["", *TEXTS], ["cat", "dog"] * 15
    assert read_items(texts, labels).labels == read_items(texts, ["bird", *labels]).labels == labels


def test_a_network_s_layer_is_found_by_its_name():
    layers = dict(zip(("fc1", "fc2"), np.random.RandomState(0).randn(2, 90, 4), strict=True))
    found = examine(layers, layers["fc2"][:, 0] > 0, folds=3)
    assert found.best.name == "fc2" and found.tables["scores"]["name"].tolist() == ["fc1", "fc2"]
    assert found.classifier.predict(layers).equals(found.classifier.predict(layers["fc2"]))
    with pytest.raises(UserError, match="reads the array 'fc2'"):
        found.classifier.predict({"fc1": layers["fc1"]})
    assert examine(layers, layers["fc2"][:, 0] > 0, folds=3, layer="fc1").used.name == "fc1"
    with pytest.raises(UserError, match="Layers: fc1, fc2"):
        examine(layers, layer="fc3")


def test_label_column_chooses_among_an_image_folder_s_metadata(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        rows = [(f"{row}.png", ("elm", "oak")[row % 2]) for row in range(6)]
        pd.DataFrame(rows, columns=["file_name", "tree"]).to_csv(tmp_path / split / "metadata.csv", index=False)
        for name, _ in rows:
            Image.new("L", (4, 4)).save(tmp_path / split / name)
    items = read_items(tmp_path, label_column="tree", groups="none")
    assert items.labels == ["elm", "oak"] * 6 and not items.notes
    for column, message in ((None, "Set label_column"), ("bush", "no column 'bush'")):
        with pytest.raises(UserError, match=message):
            read_items(tmp_path, label_column=column)


def test_an_array_s_size_is_checked_before_it_is_read(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**4)})
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(UserError, match=r"'x' unpacks to 40\.0 GB"):
        read_items(tmp_path / "a.npz")
