import json
import shutil

import numpy as np
import pytest
import torch

from repbook.messages.errors import UserError
from repbook.pretrained import Encoder, cache, embed, extraction, find_model, precision, tiny_model
from repbook.training import devices

TEXTS = ["Hello, World!", "the dog ran to the park and found a big red ball " * 4, "", "Hello, World!", "a cat"]


@pytest.mark.parametrize("architecture", ["bert", "roberta", "albert", "distilbert", "gpt2"])
def test_a_text_s_vectors_are_those_that_it_has_alone(architecture):
    source = tiny_model(architecture, layers=3)
    tokenizer, model = source.load()
    causal = architecture == "gpt2"
    means, ends = embed(TEXTS, source), embed(TEXTS, source, "last" if causal else "first")
    with pytest.raises(UserError, match="Use the pooling"):
        embed(TEXTS, source, "first" if causal else "last")
    assert means.shape == (4, 5, 32) and np.isfinite(means).all()
    for row in (0, 1, 3, 4):
        ids = torch.tensor([tokenizer(TEXTS[row])["input_ids"]])
        alone = torch.cat(model(input_ids=ids, output_hidden_states=True).hidden_states).numpy()
        assert means[:, row] == pytest.approx(alone[:, int(causal) :].mean(axis=1), abs=1e-5)
        assert ends[:, row] == pytest.approx(alone[:, -1 if causal else 0], abs=1e-5)


def test_vectors_are_computed_once_and_truncation_is_counted(store, monkeypatch, capsys):
    first = embed(TEXTS, tiny_model("bert", 2), max_length=20)
    monkeypatch.setattr(extraction, "extract", lambda *_: pytest.fail("it was computed again"))
    assert np.array_equal(embed(TEXTS, tiny_model("bert", 2), max_length=20), first)
    assert "1 of 5 texts were truncated to 20 tokens" in capsys.readouterr().err


@pytest.fixture
def masks(monkeypatch):
    """The mask of each batch that goes through a model."""
    seen, forward = [], extraction._states
    monkeypatch.setattr(extraction, "is_causal", lambda _: False)
    monkeypatch.setattr(extraction, "_states", lambda *given: seen.append(given[2]) or forward(*given))
    return seen


def test_no_batch_grows_with_the_number_of_texts(store, masks):
    embed([f"the cat {number:03}" for number in range(300)], tiny_model("bert", 1), batch_size=16, device="cpu")
    assert sum(map(len, masks)) == 300 and max(map(len, masks)) == 16


def test_no_token_is_padding_and_no_batch_has_too_many(store, monkeypatch, masks):
    monkeypatch.setattr(extraction, "BATCH_TOKENS", 40)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    texts = [f"{'cat ' * words}{digit}" for words in (7, 8, 50) for digit in range(10)]
    embed(texts, tiny_model("bert", 1), device="cpu")
    assert all(mask.all() for mask in masks)
    assert [mask.shape for mask in masks] == [
        *[(1, 53)] * 10,
        *[(3, 11), (3, 11), (2, 11), (2, 11)],
        *[(4, 10), (3, 10), (3, 10)],
    ]


@pytest.mark.parametrize(("architecture", "spare"), [("bert", 0), ("albert", 0), ("distilbert", 0), ("gpt2", 1)])
def test_layers_after_the_last_are_not_computed(architecture, spare):
    source = tiny_model(architecture, layers=4)
    every = embed(TEXTS, source)
    for last in (0, 2, 4):
        assert embed(TEXTS, source, last_layer=last) == pytest.approx(every[: last + 1], abs=1e-6)
    model = source.load()[1]
    extraction.stop_at(model, 2)
    assert len(extraction.trial_states(model)) == 3 + spare
    with pytest.raises(UserError, match="has layers 0 to 4"):
        embed(TEXTS, source, last_layer=5)


@pytest.mark.parametrize("units", [True, False])
@pytest.mark.parametrize("architecture", ["bert", "albert", "gpt2"])
def test_bfloat16_is_close_and_auto_uses_it_only_with_units(store, monkeypatch, architecture, units):
    if units and not precision.has_bfloat16_units():
        pytest.skip("this CPU has no bfloat16 units")
    for module in (precision, devices):
        monkeypatch.setattr(module, "has_bfloat16_units", lambda: units)
    source = tiny_model(architecture, layers=3)
    exact, rough, auto = (embed(TEXTS, source, precision=way, device="cpu") for way in ("float32", "bfloat16", "auto"))
    assert rough.dtype == np.float32 and 0 < np.linalg.norm(rough - exact) < 0.02 * np.linalg.norm(exact)
    assert np.array_equal(auto, rough if units else exact)


def test_only_new_texts_go_through_the_model(store, monkeypatch):
    texts, model = [f"the cat {number}" for number in range(30)], tiny_model("bert", 2)
    before, seen, forward = embed(texts, model), [], extraction.extract
    monkeypatch.setattr(extraction, "extract", lambda ids, *rest: seen.append(len(ids)) or forward(ids, *rest))
    after = embed(["a new one", *texts[:0:-1]], model)
    assert np.array_equal(after[:, 1:], before[:, :0:-1])
    assert np.array_equal(embed(texts, model, last_layer=1), before[:2]) and seen == [1]


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_change_no_vector_and_are_left_as_they_were(store, threads):
    texts, model, usual = ["cat " * words for words in range(1, 20)], tiny_model("bert", 2), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        found = embed(texts, model)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(usual)
    assert found == pytest.approx(np.concatenate([embed([f"{text} "], model) for text in texts], axis=1), abs=1e-5)


@pytest.fixture
def folder(tmp_path):
    for part in tiny_model("distilbert", 2).load():
        part.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def test_a_model_is_read_from_a_folder(folder):
    assert embed(TEXTS, folder) == pytest.approx(embed(TEXTS, tiny_model("distilbert", 2)), abs=1e-6)


def test_a_folder_s_revision_follows_its_weights_and_not_its_place(folder, tmp_path):
    before = find_model(folder).source.revision
    moved = folder.rename(tmp_path / "moved")
    assert find_model(moved).source.revision == before != ""
    tiny_model("distilbert", 2).with_random_weights(1).load()[1].save_pretrained(moved)
    assert find_model(moved).source.revision != before


def test_a_held_model_whose_folder_is_saved_again_stores_nothing_under_its_old_hash(store, folder, tmp_path):
    held, backup, other = find_model(folder), shutil.copytree(folder, tmp_path / "backup"), tiny_model("distilbert", 2)
    other.with_random_weights(1).load()[1].save_pretrained(folder)
    with pytest.raises(UserError, match="saved again since it was found"):
        Encoder(held).pooled(TEXTS, "mean")
    assert embed(TEXTS, held) == pytest.approx(embed(TEXTS, other.with_random_weights(1)), abs=1e-6)
    assert embed(TEXTS, backup) == pytest.approx(embed(TEXTS, other), abs=1e-6)


def test_remote_code_and_pickles_are_refused(folder):
    (folder / "config.json").write_text(json.dumps({"model_type": "novel", "auto_map": {"AutoModel": "own.Model"}}))
    with pytest.raises(UserError, match="needs remote code"):
        embed(TEXTS, folder)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="pickled weights are never read"):
        embed(TEXTS, folder)


def test_an_unknown_model_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", lambda *_, **__: 1 / 0)
    with pytest.raises(UserError, match="nobody/nothing cannot be had"):
        embed(TEXTS, "nobody/nothing")


@pytest.mark.parametrize(
    ("texts", "message"),
    [("one", "list of texts"), ([], "no texts"), (["a", None], "index 1"), (["a"] * 9, "the limit is")],
)
def test_bad_texts_are_refused(store, monkeypatch, texts, message):
    monkeypatch.setattr(cache, "MOST_BYTES", 2000)
    with pytest.raises(UserError, match=message):
        embed(texts, tiny_model("bert", 1))


def test_the_source_s_pooling_sums_fifty_positions_and_counts_the_real_ones(store):
    tokenizer, network = (model := tiny_model("bert", 2)).load()
    texts = ["a cat", "the cat sat on the mat all day"]
    batch = tokenizer(texts, padding="max_length", max_length=50, return_tensors="pt")
    states = network(batch["input_ids"], batch["attention_mask"], output_hidden_states=True).hidden_states
    expected = np.stack([layer.sum(dim=1) / batch["attention_mask"].sum(dim=1, keepdim=True) for layer in states])
    assert np.allclose(embed(texts, model, "source"), expected, atol=1e-4)
    assert np.allclose(embed(texts, model, "source", last_layer=1), expected[:2], atol=1e-4)
