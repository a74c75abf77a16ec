import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy

from repbook import cli
from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.store import stored_arrays
from repbook.store.locks import locked
from repbook.training import Splits, sweep, sweeps, train

pytestmark = pytest.mark.usefixtures("store")


def forbid_training(monkeypatch):
    monkeypatch.setattr("repbook.training.sharing.Loop", lambda *_: pytest.fail("it trained again"))
    monkeypatch.setattr(sweeps, "_trained", set())


def test_a_finished_run_is_read_back_unless_fresh_is_asked_for(monkeypatch):
    first = train(toy.job(), "cpu")
    with monkeypatch.context() as patch:
        forbid_training(patch)
        again = train(toy.job(), "cpu")
    assert (first.origin, again.origin, again.digest) == ("trained", "stored", first.digest)
    monkeypatch.setattr(sweeps, "_trained", set())
    monkeypatch.setenv(environment.FRESH, "1")
    assert train(toy.job(), "cpu").origin == "trained"


def test_the_key_follows_whatever_changes_the_result_and_nothing_else(monkeypatch):
    job = toy.job()
    other_data = Splits({**job.data.train, "x": job.data.train["x"] + 1}, job.data.validation)
    others = [toy.job(seed=1), toy.job(epochs=5), toy.job(task=toy.Toy(0.1)), replace(job, data=other_data)]
    keys = {job.key, *(other.key for other in others)}
    assert len(keys) == 5 and replace(job, label="renamed").key == job.key
    monkeypatch.setattr(toy.Toy, "version", 2)
    assert toy.job().key not in keys


def test_a_committed_run_is_used_with_exactly_the_weights_that_were_scored(monkeypatch, tmp_path):
    jobs = [replace(toy.job(), publish_weights=True), toy.job(seed=1)]
    trained = sweep(jobs, "cpu")
    for run in trained:
        run.export(tmp_path / "committed" / "chapter")
    monkeypatch.setenv(environment.CACHE, str(tmp_path / "elsewhere"))
    monkeypatch.setattr(environment, "committed_runs_dir", lambda: tmp_path / "committed")
    forbid_training(monkeypatch)
    with_weights, without = sweep(jobs, "cpu")
    assert (with_weights.origin, without.record.curve) == ("committed", trained[1].record.curve)
    loss = jobs[0].task.loss(with_weights.model(), jobs[0].data.validation)
    assert loss.item() == pytest.approx(with_weights.record.scores["validation/loss"], rel=1e-6)
    with pytest.raises(UserError, match="not its weights"):
        without.model()


def test_a_stale_run_gives_way_to_the_published_one_and_no_training_is_announced(monkeypatch, tmp_path, capsys):
    run = train(toy.job(), "cpu")
    run.export(tmp_path / "committed" / "chapter")
    (run.folder / "record.json").write_bytes(run.record.model_copy(update={"code": "other"}).encode())
    monkeypatch.setattr(environment, "committed_runs_dir", lambda: tmp_path / "committed")
    forbid_training(monkeypatch)
    capsys.readouterr()
    assert train(toy.job(), "cpu").origin == "committed"
    said = capsys.readouterr().err
    assert said == "The stored run of toy (seed 0) is not used. The code has changed since it was trained.\n"


def test_a_record_from_a_later_release_is_refused_and_kept():
    path = train(toy.job(), "cpu").folder / "record.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    with pytest.raises(UserError, match="Upgrade repbook"):
        train(toy.job(), "cpu")
    assert json.loads(path.read_text())["format"] == 99


def test_training_leaves_the_caller_s_random_state_alone():
    before = torch.get_rng_state()
    train(toy.job(), "cpu").model()
    assert torch.equal(torch.get_rng_state(), before)


def test_the_store_is_listed_and_cleared_but_for_what_is_in_use(capsys):
    first, second = sweep([toy.job(), toy.job(seed=1)], "cpu")
    assert cli.main(["store"]) == 0
    assert capsys.readouterr().out.count("finished") == 2
    assert cli.main(["store", "clear", "nothing"]) == 2
    with locked(second.folder, lambda: None):
        assert cli.main(["store", "clear"]) == 0
    assert "in use" in capsys.readouterr().out
    assert (first.folder.exists(), second.folder.exists()) == (False, True)


def test_arrays_are_computed_once_and_again_if_damaged(store):
    calls = []

    def ask(key):
        return stored_arrays("things", key, lambda: calls.append(key) or {"a": np.arange(3)})["a"].tolist()

    assert ask({"n": 1}) == ask({"n": 1}) == [0, 1, 2] and len(calls) == 1
    next(store.glob("arrays/*.npz")).write_bytes(b"PK")
    assert ask({"n": 1}) == ask({"n": 2}) == [0, 1, 2] and len(calls) == 3
