"""What training will cost, before it starts."""

import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from repbook.messages.progress import notify
from repbook.messages.wording import counted, duration
from repbook.settings import environment
from repbook.store.records import checkpointed_steps, runs_dir
from repbook.training.devices import hardware, pick_device, synchronise
from repbook.training.execution import Execution, borrowed, out_of_memory
from repbook.training.job import Job, as_they_are_now
from repbook.training.lanes import has_lanes
from repbook.training.replay import RecordingError
from repbook.training.runs import find
from repbook.training.splits import Splits, chunks
from repbook.training.stepping import Stepper

CORE_FLOPS = 3e10
STEP_SECONDS = 1.5e-3
TIMED_LANES = 8
"""The most copies of a job that are timed side by side. More would take longer to set up, and gain little."""


def rough_seconds(job: Job) -> float:
    """A guess at a job's time on one core. It is the same on every machine, so it can lay out a sweep."""
    return job.flops / CORE_FLOPS + job.steps * STEP_SECONDS


def share_done(job: Job) -> float:
    """How much of an unfinished job its checkpoints on this machine hold."""
    return checkpointed_steps(runs_dir() / job.key) / job.steps


def announce_cost(jobs: Sequence[Job], device: str | torch.device = "auto") -> str:
    """Time a few steps of each kind of job that is not yet stored, and say how long all of them will take."""
    pending = [
        job for job in {job.key: job for job in as_they_are_now(jobs)}.values() if environment.fresh() or not find(job)
    ]
    if not pending:
        return "Every run is already stored or published, so nothing will be trained."
    count = f"{counted(len(pending), 'run')} to train"
    if environment.scheduler():
        message = f"{count} on the cluster: {sum(job.flops for job in pending) / 1e12:,.1f} TFLOP in all."
    else:
        chosen = pick_device(device)
        lanes = min(len(pending), environment.side_by_side(), TIMED_LANES) if has_lanes(chosen) else 1
        seconds = _remaining_seconds(pending, chosen, lanes)
        order = "side by side" if lanes > 1 else "one after another"
        message = f"{count}: about {duration(seconds)}, {order} on {hardware(device)}."
    notify(message)
    return message


def _remaining_seconds(jobs: Sequence[Job], device: torch.device, lanes: int) -> float:
    """The time of the jobs' remaining steps on this device, from a few timed ones. Validation is not counted."""
    per_step: dict[str, float] = {}
    total = 0.0
    for job in jobs:
        kind = repr((job.task, job.code, job.recipe.batch_size, job.recipe.optimiser, bool(job.recipe.sam)))
        if kind not in per_step:
            per_step[kind] = _step_seconds(job, device, lanes)
        total += per_step[kind] * job.steps * (1 if environment.fresh() else 1 - share_done(job))
    return total


def _step_seconds(job: Job, device: torch.device, lanes: int) -> float:
    """The time that a step of one run adds, when so many runs like it share the device."""
    try:
        return _timed(job, device, lanes, Execution(compile=False))
    except RuntimeError as error:
        if not (has_lanes(device) and (out_of_memory(error) or isinstance(error, RecordingError))):
            raise
    return _timed(job, device, 1, Execution(compile=False, replay=False))


def _timed(job: Job, device: torch.device, lanes: int, execution: Execution) -> float:
    steps = 10 if has_lanes(device) else 1  # A new epoch waits for the device, so each burst of steps is within one.
    few = replace(job, data=Splits(chunks(job.data.train, steps * job.recipe.batch_size)[0]))
    few = replace(few, recipe=replace(job.recipe, schedule="constant"))
    with borrowed(device):
        steppers = [Stepper(few, device, execution) for _ in range(lanes)]
        take_steps(steppers, steps)
        start, rounds = time.perf_counter(), 0
        while not rounds or (rounds < 9 and time.perf_counter() - start < 0.2):
            take_steps(steppers, steps)
            rounds += 1
        return (time.perf_counter() - start) / (rounds * steps * lanes)


def take_steps(steppers: Sequence[Stepper], steps: int) -> None:
    """Queue so many steps of each run, and wait for them all."""
    for stepper in steppers:
        with stepper.lane.turn():
            for _ in range(steps):
                stepper.advance()
    synchronise(steppers[0].device)
