"""Replayed steps and shared devices. Each test runs on the pretend GPU, and on CUDA where there is one."""

import itertools
import os
import random
import signal
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from io import StringIO
from unittest import mock

import numpy as np
import pretend_cuda
import pretend_gpu
import pytest
import torch
from torch import nn

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = (
    pytest.param(pretend_gpu.NAME, marks=pytest.mark.pretend_gpu),
    pytest.param("cuda", marks=[pytest.mark.cuda, NO_CUDA]),
)
only_pretend = pytest.mark.parametrize("process", DEVICES[:1], indirect=True)
CALLS = itertools.count()


@pytest.fixture(scope="module", params=DEVICES)
def process(request):
    with pretend_gpu.in_a_process(__name__, None if request.param == "cuda" else pretend_gpu.install) as call:
        yield call, request.param


@pytest.fixture
def on_gpu(process, tmp_path):
    """Call a function there with the device's name, and with an empty store. Returns what it said."""
    return lambda function: process[0](_call, function, process[1], tmp_path)


def _call(function, device, folder):
    from repbook.training.replay import say_not_replayed

    say_not_replayed.cache_clear()
    torch._C._set_cudnn_deterministic(True)
    with mock.patch.dict(os.environ, REPBOOK_CACHE=str(folder)), redirect_stderr(StringIO()) as said:
        function(device)
    return said.getvalue()


def exact(**options):
    from repbook.training import Execution

    return Execution(precision="float32", **options)


def losses(job, device, steps, **options):
    from repbook.training.stepping import Stepper

    stepper = Stepper(job, torch.device(device), exact(**options))
    with stepper.lane.turn():
        return torch.stack([stepper.advance() for _ in range(steps)]).tolist(), stepper


def jobs(count=3):
    import toy

    return [toy.job(seed, epochs=2 + seed % 2) for seed in range(count)]


def outcomes(runs):
    return {run.job.seed: (run.digest, run.record.curve, run.record.scores) for run in runs}


def alone(job, device):
    from repbook.training import train

    with mock.patch.dict(os.environ, REPBOOK_CACHE=os.environ["REPBOOK_CACHE"] + "-alone"):
        return train(job, device, exact(replay=False))


def test_replay_gives_every_chapter_s_ordinary_losses(on_gpu):
    @on_gpu
    def chapters(device):
        from repbook.doctor import checks
        from repbook.edition.models import page_models
        from repbook.training import Recipe

        names = "readout", "flow", "autoencoder", "vit", "hybrid", "language"
        found = {name: getattr(checks, f"_{name}_job")() for name in names}
        source = page_models("vit-sweep").SourceTask(width=8, stride=7, depth=2)
        found["dropout"] = replace(found["vit"], task=source, recipe=Recipe(1, 20, 1e-3, step_decay=1e-5, clip=1.0))
        for name, job in found.items():
            steps = 40 if device == "cuda" else 5
            (replayed, stepper), (ordinary, _) = (losses(job, device, steps, replay=on) for on in (True, False))
            assert stepper.replay.graph and replayed == pytest.approx(ordinary, rel=1e-5), name


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_replayed_step_follows_the_schedule_and_the_short_batch(on_gpu, optimiser):
    @on_gpu
    def schedule(device):
        import toy

        job = toy.job(task=toy.Toy(dropout=0), optimiser=optimiser, epochs=3, warmup=0.4, weight_decay=0.1)
        (replayed, stepper), (on_cpu, _) = (losses(job, name, job.steps) for name in (device, "cpu"))
        constant, _ = losses(replace(job, recipe=replace(job.recipe, schedule="constant")), "cpu", job.steps)
        assert stepper.replay.graph and replayed == pytest.approx(on_cpu, abs=1e-4)
        assert replayed != pytest.approx(constant, abs=1e-2)


class Odd(nn.Module):
    """Steps that a graph would get wrong."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.calls, self.out, self.generator = kind, 0, nn.Linear(4, 2), np.random.default_rng(0)
        self.scale = torch.ones(())
        self.register_buffer("mean", torch.zeros(1))

    def forward(self, x):
        factors = {
            "torch's CPU generator": lambda: torch.rand(1).item(),
            "Python's generator": random.random,
            "NumPy's generator": np.random.rand,
            "a generator of its own": self.generator.random,
            "a branch on a value": lambda: 2 if x.mean() > 0 else 1,
            "a copy from the host": lambda: torch.ones(4).to(x.device),
            "a boolean index": lambda: x[x > 0].mean(),
            "a tensor on the host": lambda: self.scale.mul_(0.9).clone(),
        }
        if self.kind == "a counter":
            self.calls += 1
            x = x / self.calls
        if self.kind == "a buffer assigned anew":
            self.mean = 0.9 * self.mean + 0.1 * x.mean().detach()
        return self.out(x * factors.get(self.kind, lambda: 1)() - self.mean)


class Annealed(nn.Linear):
    def forward(self, x):
        return super().forward(x / (1 + next(CALLS) // 1000))


def classify(*task, seed=0):
    import toy

    from repbook.training import Classify, Job, Recipe

    data = toy.job().data.map(lambda split: {"x": split["x"], "labels": split["y"]})
    return Job(Classify(*task), Recipe(2, 16, 0.05), data, seed)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("plain", None),
        *((f"{own} generator", "changes something") for own in ("torch's CPU", "Python's", "NumPy's")),
        *((own, "changes something") for own in ("a generator of its own", "a counter", "a buffer assigned anew")),
        ("a tensor on the host", "changes something"),
        *((own, "waits for") for own in ("a branch on a value", "a copy from the host", "a boolean index")),
    ],
)
def test_a_step_that_a_graph_would_get_wrong_is_not_recorded_and_one_line_says_why(on_gpu, kind, cause):
    @on_gpu
    def said(device):
        (found, stepper), (expected, _) = (losses(classify(Odd, kind), device, 9, replay=on) for on in (True, False))
        assert found == expected and (stepper.replay.graph is None) == bool(cause)

    assert said.count("\n") == said.count(f"because its step {cause}") == bool(cause)


def test_nor_is_a_global_counter_or_sam_and_replay_can_be_turned_off(on_gpu):
    @on_gpu
    def said(device):
        import toy

        assert not any(losses(job, device, 5)[1].replay.graph for job in (classify(Annealed, 4, 2), toy.job(sam=0.1)))
        with mock.patch.dict(os.environ, REPBOOK_REPLAY="0"):
            assert losses(toy.job(), device, 5)[1].replay is None

    assert said.count("\n") == 2 and "because SAM" in said


def test_a_step_that_fails_to_be_recorded_trains_without_replay(on_gpu):
    @on_gpu
    def said(device):
        from repbook.training import train
        from repbook.training.replay import Replay

        job = classify(Odd, "a branch on a value")
        with mock.patch.object(Replay, "_watched", lambda _, update, rows: update(rows)):
            assert outcomes([train(job, device, exact())]) == outcomes([alone(job, device)])

    assert "could not be recorded" in said


def test_a_run_is_the_same_beside_others_and_its_time_is_its_share(on_gpu):
    @on_gpu
    def shared(device):
        import time

        import toy

        from repbook.training import sweep

        mixed = [*jobs(), toy.job(3, epochs=2, sam=0.05), classify(Odd, "NumPy's generator", seed=4)]
        mixed += [classify(Odd, "torch's CPU generator", seed=5)]
        before, start = torch.get_device_module(device).get_rng_state(), time.monotonic()
        runs = sweep(mixed, device, exact())
        assert sum(run.record.seconds for run in runs) <= time.monotonic() - start + 0.05
        assert torch.equal(before, torch.get_device_module(device).get_rng_state())
        assert min(run.record.side_by_side for run in runs) > 1
        assert outcomes(runs) == outcomes(alone(job, device) for job in mixed)


def test_ctrl_c_saves_every_run_and_each_resumes_to_the_same_weights(on_gpu):
    @on_gpu
    def said(device):
        from repbook.training import sharing, sweep

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in a shell's background ignores it.
        seen = set()

        def press(job, step):
            if len(seen) < 3:
                seen.add(job.seed)
                if len(seen) == 3:
                    signal.raise_signal(signal.SIGINT)

        longer = [replace(job, recipe=replace(job.recipe, epochs=5)) for job in jobs()]
        with pytest.raises(KeyboardInterrupt):
            list(sharing.train_all(longer, device, 1, exact(), press))
        assert outcomes(sweep(longer, device, exact())) == outcomes(alone(job, device) for job in longer)

    assert said.count("Resuming") == 3


@pytest.mark.parametrize("there_first", [True, False])
def test_a_run_resumes_on_the_other_device(on_gpu, there_first):
    @on_gpu
    def said(device):
        import toy

        from repbook.training import sharing, train

        job, names = toy.job(task=toy.Toy(dropout=0), epochs=3, clip=1.0), [device, "cpu"][:: 1 if there_first else -1]
        with pytest.raises(ZeroDivisionError):
            list(sharing.train_all([job], names[0], 1, exact(checkpoint_seconds=0), lambda _, step: 1 / (step - 10)))
        found, expected = (
            run.record.curve["validation/loss"] for run in (train(job, names[1], exact()), alone(job, "cpu"))
        )
        assert found == pytest.approx(expected, abs=1e-3)

    assert "Resuming toy (seed 0) at step 10" in said


def test_one_run_s_failure_spares_those_beside_it(on_gpu):
    @on_gpu
    def failure(device):
        import toy

        from repbook.training import DivergedError, sharing
        from repbook.training.runs import find

        sound = [toy.job(seed, epochs=4) for seed in range(2)]
        with pytest.raises(DivergedError):
            list(sharing.train_all([*sound, toy.job(task=toy.Toy(poisoned=True))], device, 1, exact()))
        assert all(map(find, sound))


def test_a_run_that_another_process_holds_waits_and_the_others_go_on(on_gpu):
    @on_gpu
    def said(device):
        from repbook.store.locks import lock_for
        from repbook.store.records import runs_dir
        from repbook.training import sharing

        held, *others = jobs()
        with lock_for(runs_dir() / held.key):
            runs = sharing.train_all([held, *others], device, 1, exact())
            assert {next(runs).job.seed for _ in others} == {1, 2}
        assert [run.job.seed for run in runs] == [0]

    assert said.count("Another process is training") == 1


@only_pretend
def test_fewer_runs_share_the_device_after_a_lack_of_memory(on_gpu):
    @on_gpu
    def said(device):
        from repbook.training import sharing, sweep

        take_turn, failures = sharing.Loop.take_turn, []

        def crowded(loop, interrupted):
            if loop.sharing > 2:
                failures.append(loop.job.seed)
                raise torch.OutOfMemoryError("CUDA out of memory")
            return take_turn(loop, interrupted)

        with mock.patch.object(sharing.Loop, "take_turn", crowded):
            runs = sweep(jobs(5), device, exact())
        assert len(failures) == 1 and max(run.record.side_by_side for run in runs) == 2
        assert outcomes(runs) == outcomes(alone(job, device) for job in jobs(5))
        with mock.patch.object(pretend_cuda.now, "free_memory", 1):
            assert {run.record.side_by_side for run in sweep(jobs(8)[5:], device, exact())} == {1}

    assert "ran out of memory beside other runs" in said


@only_pretend
def test_a_fresh_run_that_runs_out_of_memory_resumes_and_is_not_replaced_by_the_stored_one(on_gpu):
    @on_gpu
    def said(device):
        from repbook.training import sharing, train

        (job,), failures = jobs(1), [torch.OutOfMemoryError("CUDA out of memory")]
        stored = train(job, device, exact())

        def fail_once(job, step):
            if step > 5 and failures:
                raise failures.pop()

        (run,) = sharing.train_all([job], device, 1, exact(fresh=True, checkpoint_seconds=0), fail_once)
        assert not failures and run.origin == "trained" and outcomes([run]) == outcomes([stored])

    assert said.count("Resuming") == 1


@only_pretend
def test_the_pretend_graph_and_streams_catch_what_real_ones_would_get_wrong(on_gpu):
    @on_gpu
    def rules(device):
        backend, x, factor = torch.get_device_module(device), torch.ones(2, device=device), 2
        own, graph = backend.Stream(), backend.CUDAGraph()
        with backend.stream(own), pytest.raises(RuntimeError, match="another stream"):
            x + 1
        own.wait_stream(backend.current_stream())
        with backend.stream(own):
            graph.capture_begin()
            x.mul_(factor)
            graph.capture_end()
            factor = 10
            graph.replay(), graph.replay()
            assert x.tolist() == [4, 4]


def test_a_gpu_scores_in_large_chunks_unless_that_would_change_the_scores(on_gpu):
    @on_gpu
    def sizes(device):
        from repbook.training import Job, Recipe, Splits, Task, train

        @dataclass(frozen=True)
        class Frugal(Task):
            coupled: bool
            evaluation_batch = 32

            def build(self):
                return nn.Linear(4, 1)

            def loss(self, model, batch):
                return model(batch["x"]).square().mean()

            def validate(self, model, batch):
                y = model(batch["x"])[:, 0]
                return {"y": y.softmax(0) if self.coupled else y}

            def score(self, model, data):
                from repbook.training.validation import CHUNK

                return {"chunk": CHUNK.get()}

        split = {"x": torch.randn(600, 4)}
        runs = [train(Job(Frugal(own), Recipe(1, 300, 0.1), Splits(split, split)), device) for own in (False, True)]
        assert [run.record.scores["chunk"] for run in runs] == [512, 32]


def test_doctor_the_estimate_and_the_benchmark_use_replay(on_gpu):
    @on_gpu
    def said(device):
        import toy

        from repbook.bench import timing, training
        from repbook.doctor import checks
        from repbook.training import announce_cost
        from repbook.training.stepping import Stepper

        check = checks.checks_for(torch.device(device))["replay of a recorded step"]
        with mock.patch.object(checks, "_vit_job", toy.job):
            assert check(torch.device(device))[0]
            # A rate that stays what it was during the recording.
            follow = Stepper._follow_schedule
            with mock.patch.object(
                Stepper, "_follow_schedule", lambda own: (own.replay and own.step > 3) or follow(own)
            ):
                assert not check(torch.device(device))[0]
        announce_cost(jobs(2), device)
        one = timing.Benchmark("toy", "steps", 5, lambda: None, {"nothing": lambda: None})
        with mock.patch.dict(os.environ, REPBOOK_SIDE_BY_SIDE="2"):
            (swept,) = training.side_by_side(one, toy.job(), torch.device(device), 5)
            assert timing.measure(swept, torch.device(device), 1)["runs"] == 2

    assert "side by side on" in said
