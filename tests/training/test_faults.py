"""Real signals, real damage and a real refusal to write: no work is lost, and the result is the unbroken run's."""

import os
import resource
import signal
import subprocess
import sys

import pytest
import toy

from repbook.messages import progress
from repbook.messages.errors import UserError
from repbook.store import inventory
from repbook.training import DivergedError, Execution, announce_cost, checkpoints, train
from repbook.training.runs import find
from repbook.training.sharing import train_all

JOB = toy.job(sam=0.05)


@pytest.fixture(scope="module")
def unbroken():
    return train(JOB, "cpu", Execution(fresh=True)).record


def start(pause):
    variables = {**os.environ, **toy.ENVIRONMENT, "TOY_PAUSE": str(pause), "REPBOOK_CHECKPOINT_SECONDS": "0"}
    return subprocess.Popen(
        [sys.executable, toy.__file__],
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell would have it ignored.
    )


def saved(store):
    return sorted(store.glob("runs/*/checkpoint-*"))


def stop_early(monkeypatch):
    """Leave the checkpoints of steps 9 and 10, which are inside the second epoch."""

    def on_step(step):
        if step == 10:
            raise KeyboardInterrupt

    monkeypatch.setattr("repbook.training.loop.LOOK_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        list(train_all([JOB], "cpu", 1, Execution(checkpoint_seconds=0), lambda _, step: on_step(step)))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes_to_the_same_bits(unbroken, store, capsys, sent, status):
    with start(pause=0.1) as process:
        toy.wait_for(lambda: any(int(path.name.split("-")[1]) >= 9 for path in saved(store)))
        process.send_signal(sent)
        assert process.wait(60) == status
    assert find(JOB) is None
    resumed = train(JOB, "cpu").record
    assert "Resuming" in capsys.readouterr().err
    assert (resumed.digest, resumed.curve) == (unbroken.digest, unbroken.curve)
    assert not saved(store)


def test_the_time_left_does_not_count_what_a_checkpoint_holds(store, monkeypatch):
    monkeypatch.setattr("repbook.training.cost._step_seconds", lambda *_: 60.0)
    assert f"about {JOB.steps} minutes" in announce_cost([JOB], "cpu")
    stop_early(monkeypatch)
    assert f"about {JOB.steps - 10} minutes" in announce_cost([JOB], "cpu")

    starts, enter = [], progress.Progress.__enter__
    monkeypatch.setattr(progress.Progress, "__enter__", lambda self: starts.append(self._bar.initial) or enter(self))
    train(JOB, "cpu")
    assert starts == [pytest.approx(10 / JOB.steps)]
    assert "nothing will be trained" in announce_cost([JOB], "cpu")


@pytest.mark.parametrize("damage", [lambda content: content[:-40], lambda content: content[:-1] + b"\x55"])
def test_a_damaged_checkpoint_is_reported_and_the_one_before_is_used(unbroken, store, monkeypatch, capsys, damage):
    stop_early(monkeypatch)
    newest = saved(store)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    assert train(JOB, "cpu").digest == unbroken.digest
    said = capsys.readouterr().err
    assert "truncated or corrupt" in said and "at step 9 " in said


def test_two_processes_share_one_run(unbroken, store, capsys):
    with start(pause=0.03) as process:
        toy.wait_for(lambda: saved(store))
        second = train(JOB, "cpu")
        assert process.communicate(timeout=60)[0].split() == ["trained", unbroken.digest]
    assert (second.origin, second.digest) == ("stored", unbroken.digest)
    assert "Waiting for it" in capsys.readouterr().err


def test_a_full_disk_is_explained_and_leaves_the_last_checkpoint_whole(unbroken, store, monkeypatch):
    stop_early(monkeypatch)
    before, limits = saved(store), resource.getrlimit(resource.RLIMIT_FSIZE)
    # The system then cuts a write short in the middle of a file, as it does when the disk fills.
    resource.setrlimit(resource.RLIMIT_FSIZE, (before[-1].stat().st_size // 2, limits[1]))
    try:
        with monkeypatch.context() as patch, pytest.raises(UserError, match="the disk is full"):
            patch.setattr("repbook.training.loop.notify", lambda _: None)
            list(train_all([JOB], "cpu", 1, Execution(checkpoint_seconds=0)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(before[0].parent.iterdir()) == before
    assert checkpoints.latest(before[0].parent).notes["step"] == 10
    assert train(JOB, "cpu").digest == unbroken.digest


def test_a_loss_that_is_not_finite_stops_the_run_with_its_step_and_configuration(store):
    job = toy.job(task=toy.Toy(poisoned=True))
    with pytest.raises(DivergedError, match=r'nan at step 7 of 42.*"poisoned": true'):
        train(job, "cpu")
    assert find(job) is None
    assert "finished" not in [entry.state for entry in inventory.entries()]


def test_damaged_weights_are_not_used(store, capsys):
    run = train(toy.job(), "cpu")
    next(run.folder.glob("weights-*")).write_bytes(b"")
    assert train(toy.job(), "cpu").model()[0].weight.shape == (16, 4)
    assert "is damaged" in capsys.readouterr().err
