"""The path of a user with no local copy, through the real clients, against a hub that the tests start."""

import re
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import datasets
import hub_repositories as made_up
import huggingface_hub
import numpy as np
import pytest
import torch
from hub_server import serving

from repbook import cli
from repbook.data import hub, load_corpus, load_images, load_stories, load_tweets, reading
from repbook.messages.errors import UserError
from repbook.pretrained import default_models, tiny_model

BERT = "google-bert/bert-base-uncased"
REPOSITORIES = {
    "mnist": "datasets/ylecun/mnist",
    "cifar10": "datasets/uoft-cs/cifar10",
    "tweets": "datasets/cardiffnlp/tweet_eval",
    "stories": "datasets/roneneldan/TinyStories",
    "model": f"models/{BERT}",
}
DATA_SETS = ("mnist", "cifar10", "tweets", "stories")
KINDS = ("cifar10", "stories", "model")
"""One of each way to download: a whole data set, a streamed one, and a model."""


def load(name, profile="quick"):
    """As a new process would, which remembers no listing."""
    huggingface_hub.HfFileSystem.clear_instance_cache()
    if name == "model":
        return default_models([BERT], profile)[0][BERT]
    if name == "stories":
        return load_stories(profile, 15, 4)
    return load_tweets("irony", profile) if name == "tweets" else load_images(name, profile)


def values(loaded):
    if hasattr(loaded, "train"):
        return [
            (split.pixels.tobytes(), split.labels.tolist()) for split in (loaded.train, loaded.test)
        ], loaded.classes
    return loaded.splits


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    return made_up.data_sets() | {REPOSITORIES["model"]: made_up.bert(tmp_path_factory.mktemp("bert"))}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "huggingface"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that were asked for. None is taken."""
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def server(repositories, home, store, monkeypatch):
    with serving(repositories, home, monkeypatch) as running:
        yield running


def is_real(loaded, server, name):
    return (loaded.source.kind, loaded.source.revision) == ("real", server.commit(REPOSITORIES[name]))


def fetched(server):
    return {request.rpartition("/")[2] for request in server.requests if re.match("GET .*/(resolve|storage)/", request)}


# With nothing wrong.


@pytest.mark.parametrize("name", ["mnist", "cifar10"])
def test_images_arrive_with_their_labels_and_commit(server, name):
    loaded = load(name)
    pixels = made_up.PIXELS.transpose(0, 3, 1, 2) if name == "cifar10" else made_up.PIXELS[:, None, :28, :28, 0]
    for split, rows in made_up.IMAGE_ROWS.items():
        images = getattr(loaded, split)
        pairs = sorted(zip(map(np.ndarray.tobytes, images.pixels), images.labels, strict=True))
        assert pairs == sorted((pixels[row].tobytes(), row % 10) for row in rows)
    assert loaded.classes[3] == {"mnist": "3", "cifar10": "cat"}[name]
    assert is_real(loaded, server, name) and "Hugging Face hub" in loaded.source.description


def test_only_the_task_s_tweets_arrive(server):
    loaded = load("tweets")
    for split, count in made_up.TWEET_COUNTS.items():
        rows = sorted(zip(loaded.splits[split].texts, loaded.splits[split].labels, strict=True))
        assert rows == sorted((f"irony {split} {n}", "irony" if n % 2 else "non_irony") for n in range(count))
    assert is_real(loaded, server, "tweets")
    assert all("/irony/" in request for request in server.requests if request.endswith(".parquet"))


def test_only_the_shards_with_the_first_stories_are_streamed(server, home):
    loaded = load("stories")
    assert set(loaded.splits["train"].texts) == {made_up.story(*divmod(n, 10)) for n in range(15)}
    assert set(loaded.splits["validation"].texts) == {made_up.story(4, n) for n in range(4)}
    assert fetched(server) == {"README.md", *(Path(made_up.STORY_SHARDS[n]).name for n in (0, 1, 4))}
    assert is_real(loaded, server, "stories") and not list(home.rglob("*.parquet"))


def test_a_model_arrives_without_its_other_formats_and_then_needs_no_hub(server):
    load("model")
    assert "model.safetensors" in fetched(server) and not fetched(server) & {"pytorch_model.bin", "tf_model.h5"}
    server.stop()
    found = load("model")
    weights, expected = found.load()[1].state_dict(), tiny_model("bert", layers=1).load()[1].state_dict()
    assert all(torch.equal(weights[name], value) for name, value in expected.items())
    assert is_real(found, server, "model")


@pytest.mark.parametrize("name", DATA_SETS)
def test_a_local_copy_gives_what_the_hub_does_and_a_revision_of_its_content(server, tmp_path, monkeypatch, name):
    folder, part = {
        "mnist": ("mnist", "mnist/"),
        "cifar10": ("cifar10", "plain_text/"),
        "tweets": ("tweet_eval/irony", "irony/"),
        "stories": ("tinystories", "data/"),
    }[name]
    from_hub = load(name)
    copy = tmp_path / "copies" / folder
    copy.mkdir(parents=True)
    for path, content in server.repositories[REPOSITORIES[name]].items():
        if path.startswith(part):
            (copy / Path(path).name).write_bytes(content)
    monkeypatch.setenv("REPBOOK_DATA", str(tmp_path / "copies"))
    local = load(name)
    if name == "stories":  # A local copy's are drawn from all its shards.
        assert local.splits["train"].texts == reading.shuffled(made_up.story(*divmod(n, 10)) for n in range(40))[:15]
    else:
        assert values(local) == values(from_hub)
    assert re.fullmatch("sha256:[0-9a-f]{64}", local.source.revision)

    moved = shutil.move(tmp_path / "copies", tmp_path / "moved")
    monkeypatch.setenv("REPBOOK_DATA", str(moved))
    assert load(name).source == local.source
    first, *_, last = sorted(Path(moved, folder).iterdir())
    first.write_bytes(last.read_bytes())
    assert load(name).source.revision != local.source.revision


def test_a_data_set_that_the_user_names_has_its_commit(server):
    assert is_real(load_images("uoft-cs/cifar10", "quick"), server, "cifar10")
    assert is_real(load_corpus("cardiffnlp/tweet_eval:emoji", "quick", 5, 2), server, "tweets")
    with pytest.raises(UserError, match="it does not exist there"):
        load_images("nobody/nothing", "quick")
    with pytest.raises(UserError, match=r"cannot be read: .*'sarcasm' not found"):
        load_corpus("cardiffnlp/tweet_eval:sarcasm", "quick", 5, 2)


def test_what_was_fetched_needs_neither_the_hub_nor_its_cache(server, home, capsys):
    names = ["mnist", "cifar10", "tweet_eval/irony", "tinystories"]

    def origins():
        capsys.readouterr()
        assert cli.main(["data"]) == 0
        rows = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines() if line)
        return {rows[name] for name in names}

    assert origins() == {"hub"} and not fetched(server)
    assert cli.main(["data", "--fetch", *names]) == 0
    shutil.rmtree(home)
    server.stop()
    assert origins() == {"downloaded"}
    assert all(is_real(load(name, "published"), server, name) for name in DATA_SETS)


# With a hub that is busy or out of reach.

FOR_DATA = {"a later question": "/revision/"}
STAGES = {
    "the first question": r" /api/\w+/[^/]+/[^/]+$",
    **FOR_DATA,
    "a listing": "/tree/",
    "a file's size": "HEAD .*/resolve/",
    "a file": " .*/storage/",
}


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("name", "stage"),
    [(name, stage) for name in KINDS for stage in STAGES if name != "model" or stage not in FOR_DATA],
)
def test_a_busy_hub_is_waited_for_as_long_as_it_asks(server, waits, name, stage, status):
    fault = server.fail(STAGES[stage], status, times=2, headers={"Retry-After": 40})
    assert load(name).source.kind == "real"
    assert fault.count == 2 and waits and all(40 <= wait <= 41 for wait in waits)


@pytest.mark.parametrize("name", KINDS)
def test_a_download_that_is_cut_is_taken_up_again(server, name):
    fault = server.fail("GET .*/storage/", "cut", times=1)
    assert load(name).source.kind == "real" and fault.count == 1


@pytest.mark.parametrize(
    ("fault", "reason", "pauses"),
    [
        (None, "no connection", []),
        (("", "silence"), "no answer within", []),
        (("", 200), "no connection", []),
        (("", 403), "status 403", []),
        (("", 503), "status 503", [1, 2, 4]),
    ],
    ids=["refused", "silent", "a login page", "blocked", "down"],
)
@pytest.mark.parametrize("name", ["mnist", "model"])
def test_without_the_hub_quick_soon_uses_the_sample(server, waits, monkeypatch, capsys, name, fault, reason, pauses):
    if fault == ("", "silence"):
        monkeypatch.setattr(hub, "PATIENCE", 0.1)
    server.fail(*fault) if fault else server.stop()
    assert load(name).source.kind == "sample"
    assert reason in capsys.readouterr().err and waits == pauses


@pytest.mark.parametrize("stage", ["HEAD .*/resolve/", "GET .*/storage/"])
@pytest.mark.parametrize("name", KINDS)
def test_a_download_that_keeps_failing_is_the_hub_s_fault_and_leaves_nothing_behind(server, name, stage):
    server.fail(stage, 503)
    with pytest.raises(UserError, match=r"cannot be had from the Hugging Face hub \(the download failed"):
        load(name, "published")
    server.faults.clear()
    assert load(name).source.kind == "real"


# With a fault on this machine. `quick` must name it, and not go on with the sample.


@contextmanager
def no_room_for_more_than(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["cifar10", "model"])
def test_a_full_disk_is_named(server, home, name):
    with pytest.raises(UserError, match="The disk is full") as refused, no_room_for_more_than(40_000):
        load(name)
    assert str(home) in str(refused.value)
    assert load(name).source.kind == "real"


@pytest.mark.parametrize("local", [False, True])
def test_a_full_temporary_folder_is_not_blamed_on_the_data(server, tmp_path, monkeypatch, local):
    snapshot = huggingface_hub.snapshot_download("uoft-cs/cifar10", repo_type="dataset")
    if local:
        shutil.copytree(Path(snapshot, "plain_text"), tmp_path / "cifar10")
        monkeypatch.setenv("REPBOOK_DATA", str(tmp_path))
    with pytest.raises(UserError, match="The disk is full") as refused, no_room_for_more_than(40_000):
        load("cifar10")
    assert tempfile.gettempdir() in str(refused.value)


def test_the_space_check_of_datasets_counts_as_a_full_disk(server, monkeypatch):
    monkeypatch.setattr(datasets.builder, "has_sufficient_disk_space", lambda *_, **__: False)
    with pytest.raises(UserError, match="The disk is full"):
        load("mnist")


@pytest.mark.parametrize("name", KINDS)
def test_a_cache_that_is_no_folder_is_named(server, home, name):
    home.mkdir()
    (home / "hub").touch()
    with pytest.raises(UserError, match="The Hugging Face cache cannot be used") as refused:
        load(name)
    assert str(home) in str(refused.value)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (RuntimeError("I/O error: No space left on device (os error 28)"), "The disk is full"),
        (OSError("Consistency check failed"), r"Downloading a/b failed \(OSError: Consistency check failed\)"),
    ],
)
def test_an_error_with_no_number_is_not_taken_for_a_missing_hub(error, message):
    def transfer():
        raise error

    with pytest.raises(UserError, match=message) as refused:
        hub.download("a/b", transfer)
    assert not isinstance(refused.value, hub.HubError)


@pytest.mark.parametrize("online", [True, False])
def test_a_damaged_file_in_the_cache_is_named_with_a_remedy_that_works(server, online):
    snapshot = huggingface_hub.snapshot_download("ylecun/mnist", repo_type="dataset")
    Path(snapshot, "mnist/train-00000-of-00001.parquet").write_bytes(b"PAR1 and no more")
    if not online:
        server.fail("", 403)
    with pytest.raises(UserError, match="Hugging Face cache is damaged") as refused:
        load("mnist")
    shutil.rmtree(re.search("delete (.*) and run", str(refused.value))[1])
    server.faults.clear()
    assert is_real(load("mnist"), server, "mnist")


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_damaged_model_in_the_cache_is_named_with_a_remedy_that_works(server, file):
    (load("model").folder / file).write_bytes(b"Damaged")
    with pytest.raises(UserError, match="from the Hugging Face cache") as refused:
        load("model").load()
    shutil.rmtree(re.search("Delete (.*) from", str(refused.value))[1])
    assert load("model").load()[1].config.model_type == "bert"


def test_data_is_still_read_if_no_copy_can_be_kept(server, store, capsys):
    store.touch()
    assert is_real(load("tweets"), server, "tweets")
    assert "no copy of it could be kept" in capsys.readouterr().err


# Offline, with what another program left in the Hugging Face cache.


def leave_in_cache(server, home, name, form, monkeypatch):
    hub_id = REPOSITORIES[name].removeprefix("datasets/")
    if form == "files":
        only = ["README.md", "irony/*"] if name == "tweets" else None
        return Path(huggingface_hub.snapshot_download(hub_id, repo_type="dataset", allow_patterns=only))
    with monkeypatch.context() as patch:
        patch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)  # That would ask the viewer, on another host.
        datasets.load_dataset(hub_id, "irony" if name == "tweets" else None)
    shutil.rmtree(home / "hub")
    return home / "datasets"


@pytest.mark.parametrize("form", ["files", "arrow"])
@pytest.mark.parametrize("name", DATA_SETS)
def test_offline_the_cache_gives_what_the_hub_did(server, home, store, monkeypatch, name, form):
    online = load(name)
    shutil.rmtree(store)
    shutil.rmtree(home)
    leave_in_cache(server, home, name, form, monkeypatch)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    server.stop()
    offline = load(name, "published")
    assert values(offline) == values(online) and offline.source == online.source


@pytest.mark.parametrize("settings", [huggingface_hub.constants, datasets.config], ids=["hub", "datasets"])
def test_offline_mode_uses_the_cache_and_makes_no_request(server, home, monkeypatch, capsys, settings):
    leave_in_cache(server, home, "tweets", "files", monkeypatch)
    monkeypatch.setattr(settings, "HF_HUB_OFFLINE", True)
    assert cli.main(["data"]) == 0 and re.search("tweet_eval/irony +downloaded", capsys.readouterr().out)
    server.requests.clear()
    assert is_real(load("tweets"), server, "tweets")
    assert load_tweets("offensive", "quick").source.kind == "sample"
    assert "OFFLINE is set" in capsys.readouterr().err and not server.requests


@pytest.mark.parametrize(
    ("name", "form", "lost"),
    [("mnist", "files", "test-*"), ("stories", "files", "train-00002-*"), ("tweets", "arrow", "*-train.arrow")],
)
def test_half_a_download_is_not_taken_for_the_data_set(server, home, monkeypatch, name, form, lost):
    (path,) = leave_in_cache(server, home, name, form, monkeypatch).rglob(lost)
    path.unlink()
    server.stop()
    assert load(name).source.kind == "sample"


# The decoded copies.


def test_more_stories_are_a_new_copy_and_fewer_are_served_from_an_old_one(server, store):
    few = load_stories("published", 3, 2)
    (first,) = store.glob("data/*.safetensors")
    content = first.read_bytes()
    many = load_stories("published", 25, 1)
    assert first.read_bytes() == content
    server.stop()
    assert load_stories("published", 3, 2) == few and load_stories("published", 25, 1) == many
    assert set(load_stories("published", 12, 1).splits["train"].texts) == {
        made_up.story(*divmod(n, 10)) for n in range(12)
    }


def test_two_readers_at_once_download_once(server, monkeypatch):
    waiting, first_texts = threading.Event(), reading.first_texts

    def when_the_other_waits(*arguments):
        assert waiting.wait(60)
        return first_texts(*arguments)

    monkeypatch.setattr(reading, "notify", lambda _: waiting.set())
    monkeypatch.setattr("repbook.data.corpora.first_texts", when_the_other_waits)
    monkeypatch.setattr(time, "sleep", threading.Event().wait)
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: load_stories("published", 5, 2), range(2))
    assert one == other and server.requests.count("GET /api/datasets/roneneldan/TinyStories") == 1


def test_a_damaged_decoded_copy_is_made_again(server, store):
    whole = load("tweets")
    (copy,) = store.glob("data/*.safetensors")
    copy.write_bytes(copy.read_bytes()[:-20])
    assert load("tweets") == whole
    server.stop()
    assert load("tweets") == whole
