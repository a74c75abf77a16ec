"""Sweeps in this process, in a pool, and on a real Dask scheduler with two workers on loopback."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import notebook_cells
import pytest
import toy

from repbook import cli
from repbook.messages.errors import UserError
from repbook.training import Execution, pool, sharing, sweep, sweeps
from repbook.training.cluster import connect
from repbook.training.job import as_they_are_now


def jobs(first=0):
    return [toy.job(seed=first + epochs, epochs=epochs) for epochs in (3, 6, 4, 5)]


def digests(runs):
    return [run.digest for run in runs]


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.delenv("REPBOOK_WORKERS")
    monkeypatch.setattr(sweeps, "_threads", lambda: 2)


def test_runs_start_longest_first_and_come_back_in_order(store, monkeypatch):
    started, loop = [], sharing.Loop
    monkeypatch.setattr(sharing, "Loop", lambda job, *rest: started.append(job.recipe.epochs) or loop(job, *rest))
    assert [run.job.recipe.epochs for run in sweep([*jobs(), jobs()[0]], "cpu")] == [3, 6, 4, 5, 3]
    assert started == [6, 5, 4, 3]


def test_a_job_that_would_outlast_the_rest_gets_every_core(two_cores):
    long = toy.job(epochs=500)
    assert sweeps.lay_out(jobs(), "cpu") == (frozenset(), ["cpu", "cpu"], 1)
    assert sweeps.lay_out([long, *jobs()], "cpu").alone == {long.key}


def test_each_gpu_gets_a_worker(two_cores, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    assert sweeps.lay_out(jobs(), "cuda").workers == ["cuda:0", "cuda:1", "cuda:2"]


def test_a_worker_can_take_a_gpu_s_whole_share(store):
    longest_first = sorted(as_they_are_now(jobs()), key=lambda job: -job.steps)
    assert all(job.key and job.library for job in longest_first)
    shares = sweeps._dealt(longest_first, 2)
    assert [[job.recipe.epochs for job in share] for share in shares] == [[6, 3], [5, 4]]
    runs = pool.train_all(shares[:1], ["cpu"], 1, Execution(), lambda job, step: None)
    assert [(run.job, run.record.key) for run in runs] == [(job, job.key) for job in shares[0]]


def test_a_pool_gives_the_same_bits(store, two_cores, monkeypatch, tmp_path):
    here = sweep(jobs(), "cpu")
    monkeypatch.setenv("REPBOOK_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(sweeps, "WORTH_A_POOL_SECONDS", 0)
    monkeypatch.setattr(sharing, "Loop", lambda *_: pytest.fail("it trained in this process"))
    assert digests(sweep(jobs(), "cpu")) == digests(here)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address, and each worker with its store. No two share a folder."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []

    def launch(name, *arguments):
        variables = {**os.environ, **toy.ENVIRONMENT, "REPBOOK_CACHE": str(folder / name), "TOY_PAUSE": "0.05"}
        variables["REPBOOK_CHECKPOINT_SECONDS"] = "0"
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, env=variables, cwd=folder, stderr=subprocess.DEVNULL))
        return processes[-1], folder / name

    try:
        launch("scheduler", "scheduler", "--port", "0", "--scheduler-file", "address.json")
        text = toy.wait_for(
            lambda: (
                (path := folder / "address.json").exists()
                and path.read_text().rstrip().endswith("}")
                and path.read_text()
            )
        )
        address = json.loads(text)["address"]
        workers = [launch(name, "worker", address, "--nthreads", "1", "--no-nanny") for name in ("first", "second")]
        with connect(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_same_bits_and_the_weights_come_back(cluster, store, monkeypatch, tmp_path):
    address, workers = cluster
    remote = sweep(jobs(), "cpu", scheduler=address)
    assert all(run.folder.is_relative_to(store) and run.model() for run in remote)
    assert sum(len(list(own.glob("runs/*/record.json"))) for _, own in workers) == 4
    monkeypatch.setenv("REPBOOK_CACHE", str(tmp_path / "local"))
    assert digests(remote) == digests(sweep(jobs(), "cpu"))


def test_a_cluster_trains_a_notebook_s_model_under_its_key(cluster, store, monkeypatch, tmp_path):
    remote = sweep({"net": notebook_cells.job()}, "cpu", scheduler=cluster[0], seeds=2).runs
    assert [(run.record.key, run.record.code) for run in remote] == [(run.job.key, run.job.code) for run in remote]
    monkeypatch.setenv("REPBOOK_CACHE", str(tmp_path / "local"))
    assert digests(remote) == digests(sweep({"net": notebook_cells.job()}, "cpu", seeds=2).runs)


def test_a_gpu_is_asked_of_the_workers(cluster, store):
    with pytest.raises(UserError, match="--resources GPU=1"):
        sweep(jobs(), "cuda", scheduler=cluster[0])


def test_killing_a_worker_loses_no_run(cluster, store, monkeypatch, tmp_path):
    address, workers = cluster
    with ThreadPoolExecutor(1) as background:
        running = background.submit(sweep, jobs(100), "cpu", Execution(checkpoint_seconds=0), address)
        victim = toy.wait_for(
            lambda: next((process for process, own in workers if any(own.glob("runs/*/check*"))), None)
        )
        victim.kill()
        remote = running.result(timeout=180)
    monkeypatch.setenv("REPBOOK_CACHE", str(tmp_path / "local"))
    assert digests(remote) == digests(sweep(jobs(100), "cpu"))


def test_an_unreachable_scheduler_is_a_user_s_mistake(capsys, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert cli.main(["run", "class-token", "--scheduler", address, "--out", str(tmp_path)]) == 2
    assert f"Cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
