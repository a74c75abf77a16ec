"""The classifier that a reader takes away."""

import codecs
import io
import json
import os
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from timm.models._hub import save_for_hf

from repbook import cli
from repbook.analysis import layers_of
from repbook.messages.errors import UserError
from repbook.pretrained import encoder, extraction, find_image_model, tiny_model
from repbook.settings import environment
from repbook.workbench import Classifier, examine
from repbook.workbench.choices import JOINED, Choice

FILE = "workbench-classifier.safetensors"


def clouds(count, seed, shares=(0.7, 0.2, 0.1)):
    """Gaussian classes that overlap, and the true probability of each class for each point."""
    random = np.random.RandomState(seed)
    y, centres = random.choice(len(shares), count, p=shares), 1.5 * np.eye(len(shares), 20)
    x = random.randn(count, 20) + centres[y]
    odds = shares * np.exp(x @ centres.T)
    return x, y, odds / odds.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("shares", [(0.7, 0.2, 0.1), (0.9, 0.1)])
def test_confidence_is_the_true_probability_and_a_twentieth_is_unfamiliar(shares):
    classifier = examine(*clouds(2000, 0, shares)[:2]).classifier
    x, _, truth = clouds(4000, 1, shares)
    found = classifier.predict(x)
    expected = truth[range(len(x)), found["predicted"].astype(int)]
    assert np.abs(found["confidence"] - expected).mean() < 0.04
    assert 0.03 < found["unfamiliar"].mean() < 0.07


def test_items_of_an_unseen_class_are_unfamiliar_although_every_known_one_has_a_copy():
    random, y = np.random.RandomState(0), np.arange(900) % 3
    x = random.randn(900, 20) + 8 * np.eye(20)[y]
    classifier = examine(np.vstack([x[:600]] * 2), [*y[:600]] * 2).classifier
    assert classifier.predict(x[600:])["unfamiliar"].mean() < 0.1
    assert classifier.predict(random.randn(100, 20) + 8 * np.eye(20)[7])["unfamiliar"].mean() > 0.9


def test_a_quantity_is_predicted():
    x = np.random.RandomState(0).randn(300, 10)
    found = examine(x[:200], 3.5 + 2 * x[:200, 0]).classifier.predict(x[200:])
    assert found["predicted"].to_numpy() == pytest.approx(3.5 + 2 * x[200:, 0], abs=0.05)
    assert found["confidence"].isna().all()


@pytest.fixture
def shipped(tmp_path, request):
    """A text classifier's findings and file, with its layer and pooling fixed."""
    for part in tiny_model("bert", 4).load():
        part.save_pretrained(tmp_path / "model")
    _, layer, pooling = getattr(request, "param", Choice("model", 2, "mean"))
    texts = [f"the {animal} {number}" for number in range(15) for animal in ("cat cat", "dog dog")]
    given = {"prefix": "big", "folds": 3, "layer": layer, "pooling": pooling, "precision": "float32"}
    found = examine(texts, ["=cat", "dög"] * 15, models=[tmp_path / "model"], **given)
    assert list(found.selection.screened) == [Choice("model", layer, pooling)]
    found.save(tmp_path / "results")
    return found, tmp_path / "results" / FILE


@pytest.mark.parametrize("shipped", [Choice("model", 2, "mean"), Choice("model", 4, JOINED)], indirect=True)
def test_the_command_prints_what_python_gives(shipped, tmp_path, capsysbinary, monkeypatch):
    found, file = shipped
    texts = ["the dog dog 77", "=cat cat cat"]
    pd.DataFrame({"id": ["007", "008"], "text": texts}).to_csv(tmp_path / "new.csv", sep=";", index=False)
    depths, forward = [], extraction.extract
    monkeypatch.setattr(extraction, "extract", lambda *a: depths.append(len(a[1].encoder.layer)) or forward(*a))
    assert cli.main(["predict", str(file), str(tmp_path / "new.csv")]) == 0
    table = pd.read_csv(io.BytesIO(capsysbinary.readouterr().out), dtype={"id": str})
    assert depths == [found.selection.leader.layer]
    assert table[["item", "predicted", "id"]].to_numpy().tolist() == [
        [texts[0], "dög", "007"],
        [f"'{texts[1]}", "'=cat", "008"],
    ]
    assert table["confidence"].tolist() == pytest.approx(found.classifier.predict(texts)["confidence"], abs=1e-5)
    assert next(found.classifier._vectors(found.items, "cpu")) == pytest.approx(found.vectors, abs=1e-4)


def test_a_wrong_file_model_or_input_is_refused(shipped, tmp_path):
    _, file = shipped
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert Classifier.load(file, moved).predict(["the cat cat 1"])["predicted"].tolist() == ["=cat"]
    with pytest.raises(UserError, match="reads texts, and the data holds 3 arrays"):
        Classifier.load(file, moved).predict(np.zeros((3, 32)))
    tiny_model("bert", 4).with_random_weights(1).load()[1].save_pretrained(moved)
    with pytest.raises(UserError, match="is not the one that the classifier was fitted with"):
        Classifier.load(file, moved).predict(["a cat"])
    with pytest.raises(UserError, match="is no workbench-classifier"):
        Classifier.load(moved / "model.safetensors")
    with safe_open(file, "numpy") as opened:
        metadata = opened.metadata()
    assert {name: json.loads(metadata[name]) for name in ("format", "layers", "pooling", "prefix", "classes")} == {
        "format": 2,
        "layers": [2],
        "pooling": "mean",
        "prefix": "big ",
        "classes": ["=cat", "dög"],
    }
    save_file(load_file(file), tmp_path / "later", metadata | {"format": "3"})
    with pytest.raises(UserError, match="format 3"):
        Classifier.load(tmp_path / "later")


def test_new_deep_images_get_the_scale_of_those_that_were_trained_on(models, tmp_path):
    random = np.random.RandomState(0)
    for folder, top, count in (("known/dim", 1000, 10), ("known/bright", 4000, 10), ("new", 1000, 3)):
        (tmp_path / folder).mkdir(parents=True)
        for _ in range(count):
            picture = Image.fromarray(random.randint(top // 2, top, (16, 16)).astype(np.uint16))
            picture.save(tmp_path / folder / f"{random.bytes(4).hex()}.png")
    examine(tmp_path / "known", models=[models["vit"]], groups="none").save(tmp_path / "results")
    classifier = Classifier.load(tmp_path / "results" / FILE)
    for new in (tmp_path / "new", paths := sorted((tmp_path / "new").iterdir()), [*map(Image.open, paths)]):
        assert classifier.predict(new)["predicted"].tolist() == ["dim"] * 3


def test_the_layers_of_a_reader_s_network_are_examined():
    torch.manual_seed(0)
    x = torch.randn(400, 2)
    model = torch.nn.Sequential(torch.nn.Linear(2, 50), torch.nn.ReLU(inplace=True), torch.nn.Linear(50, 1))
    found = examine(layers_of(model, x), (x[:, 0] * x[:, 1] > 0).tolist())
    assert str(found.best) == "network, layer 1" and found.accuracy.value > 0.9
    figure = found.figures["by_layer"]
    assert [line.name for line in figure.data if line.mode == "lines+markers"] == ["network"]
    assert figure.layout.xaxis.ticktext == ("0", "1", "2")
    assert len(found.classifier.predict(layers_of(model, x[:3]))) == 3


@pytest.mark.parametrize(
    "shipped", [Choice("model", 2, "mean"), Choice("model", 3, "first"), Choice("model", 4, JOINED)], indirect=True
)
def test_the_guide_s_program_gives_what_predict_gives(shipped, tmp_path):
    found, file = shipped
    guide = (environment.project_dir() / "book/guide/workbench.md").read_text(encoding="utf-8")
    program = guide.partition("without repbook")[2].split("```")[1].removeprefix("python")
    exec(program, names := {})
    texts = ["the dog dog 77", "a cat and a dog", "cat " * 600]
    classes, confidences = zip(*names["classify"](file, texts, tmp_path / "model", 512), strict=True)
    expected = found.classifier.predict(texts)
    assert "repbook" not in program and list(classes) == expected["predicted"].tolist()
    assert confidences == pytest.approx(expected["confidence"].tolist(), abs=1e-4)


def test_the_file_names_no_folder_and_keeps_its_precision(shipped, tmp_path, monkeypatch):
    _, file = shipped
    assert str(tmp_path).encode() not in file.read_bytes()
    used = []
    monkeypatch.setattr(encoder, "pick_precision", lambda precision, device: used.append(precision) or "float32")
    Classifier.load(file).predict("a cat")
    assert set(used) == {"float32"}
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "another machine"))
    with pytest.raises(UserError, match="is a folder, 'model'"):
        Classifier.load(file).predict("a cat")


def test_a_pipe_gets_no_byte_order_mark_and_a_file_does(shipped, tmp_path):
    (tmp_path / "new.txt").write_text("the dog dog")
    out, into = os.pipe()
    for target in (into, tmp_path / "predicted.csv"):
        with open(target, "w") as stream, redirect_stdout(stream):  # noqa: PTH123
            cli.main(["predict", str(shipped[1]), str(tmp_path / "new.txt")])
    with os.fdopen(out, "rb") as pipe:
        assert (tmp_path / "predicted.csv").read_bytes() == codecs.BOM_UTF8 + pipe.read()


def test_a_class_of_one_repeated_item_is_learnt_and_no_row_can_be_read_from_the_file():
    x, y, _ = clouds(200, 0)
    x[:30], y[:30], y[30] = 3.0, 7, 8
    classifier = examine(x, y, folds=3).classifier
    assert classifier.about.classes == ["0", "1", "2", "7", "8"]
    assert classifier.predict(x[:1])["predicted"].tolist() == ["7"]
    assert (classifier.predict(clouds(1000, 1)[0])["predicted"] == "8").mean() < 0.02
    arrays = classifier.arrays
    rows = np.vstack([array for array in arrays.values() if array.ndim == 2]) * arrays["spread"] + arrays["mean"]
    assert np.linalg.norm(rows[:, None] - x, axis=2).min() > 1


def test_an_item_far_beyond_its_class_is_unfamiliar():
    x, y, _ = clouds(300, 0)
    assert examine(x, y, folds=3).classifier.predict(30 * np.eye(3, 20))["unfamiliar"].all()


def test_predict_works_in_pieces(monkeypatch):
    x, y, _ = clouds(100, 0)
    classifier = examine(np.stack([0 * x, x]), y, folds=3).classifier
    whole, sizes, judge = classifier.predict(x), [], Classifier._judge
    monkeypatch.setattr("repbook.workbench.classifier.STEP", 40)
    monkeypatch.setattr(Classifier, "_judge", lambda own, piece: sizes.append(len(piece)) or judge(own, piece))
    pd.testing.assert_frame_equal(classifier.predict(np.stack([0 * x, x])), whole, atol=1e-5)
    assert sizes == [40, 40, 20] and len(classifier.predict(np.stack([x, x])[:, :1])) == 1


def test_a_timm_classifier_of_format_1_still_reads_the_block_that_it_was_fitted_to(tmp_path):
    """That release took its layers from transformers' `hidden_states`, which lack the embedding layer."""
    sizes = {"embed_dim": 8, "depth": 3, "num_heads": 2}
    save_for_hf(timm.create_model("test_vit", **sizes), str(tmp_path / "m"), model_args=sizes, safe_serialization=True)
    model, picture = find_image_model(tmp_path / "m"), Image.effect_noise((32, 32), 50).convert("RGB")
    processor, network = model.load()
    expected = network(processor(picture)["pixel_values"], output_hidden_states=True).hidden_states[1].mean((2, 3))
    about = {"format": 1, "kind": "image", "model": str(tmp_path / "m"), "revision": model.source.revision}
    about |= {"layers": [1], "pooling": "mean_pooling", "classes": []}
    arrays = {"mean": np.zeros(8), "spread": np.ones(8), "weights": np.eye(1, 8), "bias": np.zeros(1)}
    arrays |= {"known": np.eye(8), "threshold": np.ones(1)}
    save_file(arrays, tmp_path / FILE, {name: json.dumps(value) for name, value in about.items()})
    for _ in ("as it was stored", "saved again"):
        classifier = Classifier.load(tmp_path / FILE)
        assert classifier.predict([picture])["predicted"][0] == pytest.approx(expected[0, 0].item(), abs=1e-4)
        classifier.save(tmp_path / FILE)
