"""A sentence-transformers model gives what that library gives, from a folder and from the hub."""

import hub_server
import numpy as np
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from repbook.data.entries import REVISIONS
from repbook.messages.errors import UserError
from repbook.pretrained import embed, find_model, model_files, tiny_model

TEXTS = ["The Dog ran to the park", "a cat", "the dog found a big red ball " * 9]
NAME = "someone/sentences"


def sentence_model(folder, architecture="bert", pooling=None, steps=(), template=None, transformer=None, **options):
    tokenizer, network = tiny_model(architecture, 2).load()
    tokenizer.pad_token, tokenizer.chat_template = "[PAD]", template
    for part in (tokenizer, network):
        part.save_pretrained(folder / "plain")
    first = modules.Transformer(str(folder / "plain"), max_seq_length=20, **transformer or {})
    parts = [first, modules.Pooling(32, **pooling or {})]
    model = SentenceTransformer(modules=[*parts, *(step() for step in steps)], device="cpu", **options)
    model.save(str(folder / "model"), create_model_card=False)
    return model


PROMPT = {"prompts": {"task": "the big dog: "}, "default_prompt_name": "task"}
TEMPLATE = "{% for m in messages %}the {{ m.role }} : {{ m.content }} [SEP]{% endfor %}"
CHAT = {"architecture": "gpt2", "pooling": {"pooling_mode": "lasttoken"}, "template": TEMPLATE}


@pytest.mark.parametrize(
    "options",
    [
        *({"pooling": {"pooling_mode": mode}} for mode in modules.Pooling.POOLING_MODES),
        {"pooling": {"pooling_mode": ("cls", "max")}},
        {"architecture": "gpt2"},
        {"architecture": "gpt2", "pooling": {"pooling_mode": "lasttoken"}},
        {"steps": [lambda: modules.Dense(32, 48), lambda: modules.LayerNorm(48), modules.Normalize]},
        {"steps": [lambda: modules.Dense(32, 8, use_residual=True)]},
        PROMPT,
        CHAT,
        CHAT | PROMPT,
        {"truncate_dim": 8},
        {"transformer": {"processing_kwargs": {"text": {"max_length": 4, "truncation": True}}}},
        PROMPT | {"pooling": {"pooling_mode": "weightedmean", "include_prompt": False}},
    ],
)
def test_the_last_layer_is_what_encode_gives(tmp_path, options):
    expected = sentence_model(tmp_path, **options).encode(TEXTS)
    found = embed(TEXTS, tmp_path / "model")[-1]
    assert found[:, : expected.shape[1]] == pytest.approx(expected, abs=1e-4)
    assert not found[:, expected.shape[1] :].any()


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
def test_a_real_model_on_a_long_text(name):
    if not model_files.downloaded(f"sentence-transformers/{name}"):
        pytest.skip(f"{name} has not been downloaded")
    model, texts = find_model(f"sentence-transformers/{name}"), ["My card has not come. " * 20 + "Rain fell. " * 150]
    expected = SentenceTransformer(str(model.folder), device="cpu").encode(texts)
    assert embed(texts, model)[-1] == pytest.approx(expected, abs=1e-4)


def test_e5_gets_its_prefix_once(tmp_path):
    sentence_model(tmp_path)
    e5 = (tmp_path / "model").rename(tmp_path / "e5-small-v2")
    expected = embed(["query: a cat", "passage: a cat"], e5, prefix="")
    assert np.array_equal(embed(["a cat", "passage: a cat"], e5), expected)
    assert not np.allclose(embed(["a cat"], e5, prefix="")[:, 0], expected[:, 0], atol=1e-3)
    assert find_model(e5.rename(tmp_path / "bert-lr3-e5")).prefix == ""


def test_a_module_s_pickle_or_code_is_refused(tmp_path):
    sentence_model(tmp_path, steps=[lambda: modules.Dense(32, 32)])
    folder = tmp_path / "model"
    (folder / "2_Dense/model.safetensors").rename(folder / "2_Dense/pytorch_model.bin")
    with pytest.raises(UserError, match=r"2_Dense has no model.safetensors, and pickled weights are never read"):
        embed(TEXTS, folder)
    (folder / "modules.json").write_text('[{"name": "0", "path": "", "type": "own.Pooling"}]')
    with pytest.raises(UserError, match="needs remote code"):
        embed(TEXTS, folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    expected = sentence_model(tmp_path, steps=[lambda: modules.Dense(32, 32)]).encode(TEXTS)
    folder = tmp_path / "model"
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    with hub_server.serving({f"models/{NAME}": files}, tmp_path, monkeypatch) as server:
        yield server, expected


@pytest.mark.parametrize("listed", [True, False])
def test_a_copy_that_transformers_made_is_refused_until_it_is_completed(hub, listed):
    server, expected = hub
    names = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    snapshot_download(NAME, allow_patterns=names) if listed else [hf_hub_download(NAME, name) for name in names]
    server.fail("", 403)
    with pytest.raises(UserError, match="may lack the files that say how it pools"):
        embed(TEXTS, NAME)
    server.faults.clear()
    assert embed(TEXTS, NAME)[-1] == pytest.approx(expected, abs=1e-4)
    server.requests.clear()
    find_model(NAME)
    assert not server.requests


def test_a_pinned_model_stays_when_the_hub_s_changes(hub):
    server, expected = hub
    with pytest.raises(UserError, match="no such revision"):
        find_model(f"{NAME}@v9")
    pinned = find_model(NAME).pinned
    assert pinned == f"{NAME}@{server.commit(f'models/{NAME}')}"
    server.repositories[f"models/{NAME}"]["modules.json"] = b"[]"
    later = f"{NAME}@{server.commit(f'models/{NAME}')}"
    assert embed(TEXTS, later)[-1] != pytest.approx(expected, abs=1e-2)
    assert embed(TEXTS, pinned)[-1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("main_first", [True, False])
def test_a_look_at_another_revision_does_not_change_what_the_bare_name_means(hub, main_first):
    server, repository = hub[0], f"models/{NAME}"
    main, commit = server.repositories[repository], server.commit(repository)
    if main_first:
        find_model(NAME)
    server.repositories[repository] = main | {"modules.json": b"[]"}
    assert find_model(f"{NAME}@{server.commit(repository)}").source.revision != commit
    server.repositories[repository] = main
    assert find_model(NAME).source.revision == commit


def test_a_model_of_the_book_s_stays_at_its_published_commit(hub, monkeypatch):
    server, repository = hub[0], f"models/{NAME}"
    monkeypatch.setitem(REVISIONS, NAME, server.commit(repository))
    find_model(NAME)
    server.repositories[repository]["modules.json"] = b"[]"
    assert find_model(f"{NAME}@main").source.revision == server.commit(repository)
    assert find_model(NAME).source.revision == REVISIONS[NAME] != server.commit(repository)


def test_a_gated_model_says_how_to_get_access(hub):
    hub[0].fail("/resolve/", 401, headers={"X-Error-Code": "GatedRepo"})
    with pytest.raises(UserError, match=r"gated: ask for access .* 'hf auth login'"):
        find_model(NAME)
