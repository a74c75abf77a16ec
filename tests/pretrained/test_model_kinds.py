"""Models that are not laid out like BERT: older weights on the hub, other tokenizers, and composite configurations."""

import hashlib
import io
import json
import re

import hub_repositories
import hub_server
import numpy as np
import pytest
import sentencepiece
import torch
import transformers

from repbook.data.sample_texts import sample_words
from repbook.messages.errors import UserError
from repbook.pretrained import default_models, embed, embed_images, find_model, tiny_model

TEXTS = ["the dog ran to the park", "a cat"]
OLD = "someone/old"
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return hub_repositories.bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def old_model(files, tmp_path, monkeypatch):
    """A hub whose model has only pickled weights, and a function that opens a pull request with a converted copy."""
    main = {name: content for name, content in files.items() if name != "model.safetensors"}
    requests, branches, usual = [], {}, hub_server._Handler.answer

    def commit(content):
        return hashlib.sha1(b"".join(content.values())).hexdigest()

    def propose(author="SFconvertbot", status="open", **changes):
        about = {"num": len(requests) + 1, "author": {"name": author}, "status": status, "isPullRequest": True}
        requests.append(
            about | {"title": "", "createdAt": "2024-01-01T00:00:00.000Z", "repo": {"name": OLD, "type": ""}}
        )
        branches[f"refs/pr/{len(requests)}"] = content = (
            main | {"model.safetensors": files["model.safetensors"]} | changes
        )
        return commit(content)

    def answer(handler, route, query):
        if route.endswith("/discussions"):
            listed = [request for request in requests if request["status"] in query.get("status", ["open", "closed"])]
            return 200, {}, json.dumps({"discussions": listed, "count": len(listed), "start": 0}).encode()
        if asked := re.fullmatch(rf"/api/models/{OLD}(/revision/(.+))?", route):
            content = branches[asked[2]] if asked[2] else main
            siblings = [{"rfilename": name, "blobId": commit({name: data})} for name, data in content.items()]
            return 200, {}, json.dumps({"id": OLD, "sha": commit(content), "siblings": siblings}).encode()
        for branch, content in branches.items():
            route = route.replace(branch, commit(content))
        server.repositories[f"models/{OLD}"] = next((c for c in branches.values() if commit(c) in route), main)
        return usual(handler, route, query)

    monkeypatch.setattr(hub_server._Handler, "answer", answer)
    with hub_server.serving({}, tmp_path, monkeypatch) as server:
        yield server, main, propose


@pytest.mark.parametrize("pickle", ["pytorch_model.bin", "pytorch_model-00001-of-00002.bin"])
def test_only_the_converter_s_open_and_current_copy_is_taken(old_model, pickle):
    server, main, propose = old_model
    main[pickle] = main.pop("pytorch_model.bin")
    propose(author="stranger", note=b"1")
    propose(status="closed", note=b"2")
    propose(**{pickle: b"Earlier weights."})
    propose(**{"config.json": b"{}"})
    with pytest.raises(UserError, match="pickled weights are never read"):
        find_model(OLD)
    commit = propose()
    main["README.md"] = b"A later edit, which leaves the model as it was."
    assert find_model(OLD).source.revision == commit
    assert not any(".bin" in request for request in server.requests)
    server.stop()
    assert embed(TEXTS, OLD) == pytest.approx(embed(TEXTS, tiny_model("bert", 1)), abs=1e-6)


def test_a_failed_search_for_a_copy_is_the_hub_s_fault(old_model):
    server, _, propose = old_model
    propose()
    server.fail("/discussions", 501)
    with pytest.raises(UserError, match="status 501"):
        default_models([OLD], "published")


@pytest.mark.parametrize("saved", [transformers.T5Model, transformers.T5EncoderModel])
def test_t5_with_a_tokenizer_that_has_only_a_sentencepiece_file(tmp_path, saved):
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sample_words()), model_writer=pieces, vocab_size=60, pad_id=3, minloglevel=2
    )
    (tmp_path / "spiece.model").write_bytes(pieces.getvalue())
    config = transformers.T5Config(vocab_size=200, d_model=16, d_kv=8, d_ff=16, num_layers=2, num_heads=2)
    (model := saved(config).eval()).save_pretrained(tmp_path)
    tokenizer = find_model(tmp_path).load()[0]
    ids = tokenizer(TEXTS[0])["input_ids"]
    assert ids[:-1] == sentencepiece.SentencePieceProcessor(model_proto=pieces.getvalue()).encode(TEXTS[0])
    assert embed(TEXTS, tmp_path)[:, 0] == pytest.approx(means(model.encoder, input_ids=torch.tensor([ids])), abs=1e-5)


@torch.no_grad()
def means(model, leading=0, **inputs):
    return torch.cat(model(**inputs, output_hidden_states=True).hidden_states)[:, leading:].mean(dim=1).numpy()


@pytest.mark.parametrize(("family", "leading"), [("CLIP", 1), ("Siglip", 0)])
def test_a_model_of_texts_and_images_reads_either(tmp_path, family, leading):
    tokenizer = tiny_model("bert", 1).load()[0]
    processor = transformers.ViTImageProcessor(size=16)
    config = getattr(transformers, f"{family}Config")(
        text_config=SIZES | {"vocab_size": len(tokenizer), "max_position_embeddings": 16},
        vision_config=SIZES | {"image_size": 16, "patch_size": 4},
    )
    model = transformers.AutoModel.from_config(config).eval()
    for part in (tokenizer, processor, model):
        part.save_pretrained(tmp_path)
    ids = torch.tensor([tokenizer("cat " * 14)["input_ids"]])
    expected = means(model.text_model, int(family == "CLIP"), input_ids=ids)  # CLIP reads from left to right.
    assert embed(["cat " * 40], tmp_path)[:, 0] == pytest.approx(expected, abs=1e-5)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 3, 16, 16), dtype=np.uint8)
    expected = means(model.vision_model, leading, **processor(pixels, return_tensors="pt"))
    assert embed_images(pixels, tmp_path)[:, 0] == pytest.approx(expected, abs=1e-4)
    assert embed_images(pixels, tmp_path, size=8).shape == (3, 1, 16)


def test_a_language_model_inside_a_composite_configuration(tmp_path):
    tokenizer = tiny_model("gpt2", 1).load()[0]
    text = {"model_type": "llama", "vocab_size": len(tokenizer), "max_position_embeddings": 16}
    vision = {"model_type": "clip_vision_model", "image_size": 16, "patch_size": 4}
    config = transformers.LlavaConfig(text_config=SIZES | text, vision_config=SIZES | vision)
    model = transformers.AutoModel.from_config(config).eval()
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path)
    expected = means(model, 1, input_ids=torch.tensor([tokenizer("cat " * 16)["input_ids"]]))
    assert embed(["cat " * 40], tmp_path)[:, 0] == pytest.approx(expected, abs=1e-5)
    assert embed(["cat " * 40], tmp_path, last_layer=1)[:, 0] == pytest.approx(expected[:2], abs=1e-5)
