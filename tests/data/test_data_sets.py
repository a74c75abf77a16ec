"""Where a data set comes from when there is no hub. test_hub.py has the tests with one."""

import json
import os
import threading
from pathlib import Path

import datasets
import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from repbook import cli
from repbook.data import hub, load_images, load_stories, load_tweets
from repbook.data.entries import QUICK_MODELS, REVISIONS
from repbook.doctor import catalogue
from repbook.edition.chapters import CHAPTERS
from repbook.messages.errors import UserError
from repbook.pretrained import default_models

pytestmark = pytest.mark.usefixtures("store")
REAL = os.environ.get("REPBOOK_DATA")
PIXELS = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)


def save(folder, columns, splits, **features):
    (folder / "data").mkdir(parents=True)
    table = datasets.Dataset.from_dict(columns, datasets.Features(features))
    for split in splits:
        table.to_parquet(folder / "data" / f"{split}-00000-of-00001.parquet")


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    root, words = tmp_path_factory.mktemp("copies"), datasets.Value("string")
    kinds, labels = datasets.ClassLabel(names=["non_irony", "irony"]), [0, 1] * 6
    for name, column, images in (("cifar10", "img", PIXELS), ("mnist", "image", PIXELS[:, :28, :28, 0])):
        columns = {column: list(map(Image.fromarray, images)), "label": labels}
        save(root / name, columns, ("train", "test"), **{column: datasets.Image()}, label=kinds)
    texts = [f"text {number}" for number in range(12)]
    save(root / "tweet_eval/irony", {"text": texts, "label": labels}, ("train", "test"), text=words, label=kinds)
    save(root / "tinystories", {"text": texts}, ("train", "validation"), text=words)
    return root


@pytest.fixture
def no_hub(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.delenv("REPBOOK_DATA", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "no such folder")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", "no such folder")
    for name in ("dataset_info", "model_info"):
        monkeypatch.setattr(huggingface_hub.HfApi, name, refuse)


LOADERS = [
    lambda profile: load_images("mnist", profile),
    lambda profile: load_tweets("irony", profile),
    lambda profile: load_stories(profile, 5, 5),
    lambda profile: default_models(["google-bert/bert-base-uncased"], profile)[0].popitem()[1],
]


@pytest.mark.parametrize("load", LOADERS)
def test_without_data_quick_says_so_and_uses_the_sample_and_published_refuses(no_hub, capsys, load):
    assert load("smoke").source.kind == "sample" and not capsys.readouterr().err
    assert load("quick").source.kind == "sample" and "no claim will be tested" in capsys.readouterr().err
    for profile in ("published", "original"):
        with pytest.raises(UserError, match=f"The {profile} profile needs"):
            load(profile)


def test_a_hub_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr(hub, "PATIENCE", 0.05)
    never = threading.Event()
    with pytest.raises(hub.HubError, match="no answer"):
        hub.ask("owner/name", never.wait)
    never.set()


@pytest.mark.parametrize("name", ["train-00000-of-00001.parquet", "train-00000-of-00002.parquet", None])
def test_a_damaged_local_copy_is_an_error_and_never_the_sample(tmp_path, monkeypatch, name):
    (tmp_path / "mnist").mkdir()
    if name:
        (tmp_path / "mnist" / name).write_bytes(b"PAR1 and no more")
    monkeypatch.setenv("REPBOOK_DATA", str(tmp_path))
    with pytest.raises(UserError, match="Repair or replace"):
        load_images("mnist", "quick")


def test_the_data_command_shows_each_origin(copies, no_hub, monkeypatch, capsys):
    monkeypatch.setenv("REPBOOK_DATA", str(copies))
    assert cli.main(["data"]) == 0
    origins = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines() if line)
    assert (origins["mnist"], origins["tweet_eval/offensive"]) == ("local", "sample")


def test_the_data_command_knows_every_model_of_a_quick_run():
    settings = [chapter.settings().resolve().model_dump() for chapter in CHAPTERS]
    used = {model for own in settings for name, models in own.items() if name.endswith("models") for model in models}
    assert len(used) == 4 and used <= set(catalogue.NAMES)


def test_every_published_model_is_pinned_to_the_commit_that_was_used():
    results = [json.loads(path.read_bytes()) for path in (Path(__file__).parents[2] / "book/results").glob("*.json")]
    used = {pair for own in results for pair in own["provenance"]["revisions"].items() if len(pair[1]) == 40}
    models = {(name, commit) for name, commit in used if name not in catalogue.NAMES or name in QUICK_MODELS}
    assert len(models) > 10 and models <= REVISIONS.items()


def test_the_data_command_asks_about_every_data_set_at_once(no_hub, monkeypatch):
    """One after another, a hub that never answers would be waited for seven times."""
    together = threading.Barrier(len(catalogue.ENTRIES) - 1, timeout=hub.PATIENCE)  # The treebank is not on the hub.

    def answer(*_, **__):
        together.wait()
        return huggingface_hub.DatasetInfo(id="owner/name", sha="0" * 40)

    monkeypatch.setattr(huggingface_hub.HfApi, "dataset_info", answer)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    assert [place.where for place in catalogue.locate()].count("hub") == len(catalogue.ENTRIES)


@pytest.mark.skipif(not (REAL and Path(REAL, "tweet_eval/irony").is_dir()), reason="REPBOOK_DATA has no irony tweets")
def test_the_real_irony_tweets_have_their_published_sizes():
    assert {name: len(split) for name, split in load_tweets("irony", "published").splits.items()} == {
        "train": 2862,
        "validation": 955,
        "test": 784,
    }
