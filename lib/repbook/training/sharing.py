"""Training jobs into the store on one device: one after another, or on a GPU side by side, from one thread."""

import gc
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.store.locks import locked_if_free
from repbook.store.records import runs_dir
from repbook.training import checkpoints
from repbook.training.devices import pick_device
from repbook.training.execution import Execution, borrowed, out_of_memory
from repbook.training.interrupts import deferred_interrupt
from repbook.training.job import Job
from repbook.training.lanes import has_lanes
from repbook.training.loop import Loop
from repbook.training.replay import TRIALS, RecordingError, say_not_replayed
from repbook.training.runs import Run, put, stored

OnStep = Callable[[Job, int], None]


def train_all(
    jobs: Sequence[Job], device: str, threads: int, execution: Execution, on_step: OnStep = lambda job, step: None
) -> Iterator[Run]:
    """Train each job, unless another process does so first. If one fails, those under way end before that is raised."""
    chosen = pick_device(device)
    with borrowed(chosen), deferred_interrupt() as interrupted:
        yield from _Device(chosen, threads, execution.side_by_side, on_step, interrupted).train(jobs, execution)


@dataclass(eq=False)
class _Entry:
    """A job in a device's queue. It is `begun` once it has had a loop, even if it then had to go back to waiting."""

    job: Job
    execution: Execution
    lock: ExitStack = field(default_factory=ExitStack)
    begun: bool = False


class _Device:
    """The runs that wait for a device, and those that are taking turns on it."""

    def __init__(
        self, device: torch.device, threads: int, limit: int, on_step: OnStep, interrupted: threading.Event
    ) -> None:
        self.device, self.threads, self.on_step, self.interrupted = device, threads, on_step, interrupted
        self.backend: Any = torch.get_device_module(device) if has_lanes(device) else None
        self.limit = limit if self.backend else 1
        self.waiting: deque[_Entry] = deque()
        self.running: dict[_Entry, Loop] = {}
        self.awaited: set[_Entry] = set()
        self.failure: Exception | None = None
        self.full = False

    def train(self, jobs: Sequence[Job], execution: Execution) -> Iterator[Run]:
        self.waiting += (entries := [_Entry(job, execution) for job in jobs])
        try:
            while self.running or (self.waiting and not self.failure):
                yield from self._round()
        finally:  # Runs that are given up keep their last checkpoints.
            for entry in entries:
                entry.lock.close()
        if self.failure:
            raise self.failure

    def _round(self) -> Iterator[Run]:
        """Start a run if there is room, and give a turn to each whose lane is idle. One that is alone may wait."""
        if self.interrupted.is_set():
            for entry in list(self.running):
                self._attempt(self._save, entry)
            raise KeyboardInterrupt
        if self.waiting and not self.failure and self._has_room():
            yield from self._attempt(self._start, self.waiting.popleft())
        alone = len(self.running) == 1 and not self.waiting
        ready = [entry for entry, loop in self.running.items() if alone or loop.stepper.lane.idle()]
        if not ready:
            time.sleep(1e-4 if self.running else 0.2 if self.awaited else 0)
        for entry in ready:
            yield from self._attempt(self._take_turn, entry)

    def _has_room(self) -> bool:
        """Whether twice an average run's memory is free, once every run has shown how much it takes."""
        if not self.running:
            return True
        settling = any(loop.stepper.taken <= TRIALS for loop in self.running.values())
        if self.full or len(self.running) >= self.limit or settling:
            return False
        free, _ = self.backend.mem_get_info(self.device)
        self.full = free < 2 * self.backend.memory_reserved(self.device) / len(self.running)
        return not self.full

    def _start(self, entry: _Entry) -> Run | None:
        job, folder = entry.job, runs_dir() / entry.job.key
        if not (lock := locked_if_free(folder)):
            if entry not in self.awaited:
                notify(f"Another process is training {job.title}. Waiting for it.")
            self.awaited.add(entry)
            self.waiting.append(entry)
            return None
        entry.lock.enter_context(lock)
        self.awaited.discard(entry)
        if not entry.execution.fresh and (run := stored(job)):
            return run
        if entry.execution.fresh and not entry.begun:  # From then on, the checkpoints are its own.
            checkpoints.discard(folder)
        self.running[entry] = Loop(job, folder, self.device, self.threads, entry.execution)
        entry.begun = True
        return None

    def _take_turn(self, entry: _Entry) -> Run | None:
        loop = self.running[entry]
        loop.sharing = len(self.running)
        if loop.take_turn(self.interrupted):
            return put(entry.job, *loop.finish())
        self.on_step(entry.job, loop.done)
        return None

    def _save(self, entry: _Entry) -> None:
        self.running[entry].save()

    def _attempt(self, work: Callable[[_Entry], Run | None], entry: _Entry) -> list[Run]:
        """Do some of a job's work. If that ends the job, well or badly, free what it held."""
        try:
            if (run := work(entry)) is None:
                return []
        except Exception as error:
            run = None
            self._recover(entry, error)
        self._release(entry)
        return [run] if run else []

    def _recover(self, entry: _Entry, error: Exception) -> None:
        """Have the job resume in a way that may work, or else note its failure."""
        job, execution = entry.job, entry.execution
        if isinstance(error, RecordingError):
            say_not_replayed(job.name, f"its step could not be recorded ({error})")
            entry.execution = replace(execution, replay=False)
        elif not out_of_memory(error):
            self.failure = self.failure or error
            return
        elif others := self.running.keys() - {entry}:
            self.limit = len(others)
            notify(f"{job.title} ran out of memory beside other runs. It resumes when one of those has ended.")
        elif self.backend and execution.replay:
            say_not_replayed(job.name, "it ran out of memory, and a recorded step takes more")
            entry.execution = replace(execution, replay=False)
        else:
            self.failure = self.failure or UserError(
                f"{job.title} ran out of memory on {self.device}. Set REPBOOK_MICRO_BATCH to a number below "
                f"{execution.micro_batch or job.recipe.batch_size} to add each batch's gradient up from pieces, or "
                "lower the recipe's batch_size."
            )
            return
        self.full = self.full or out_of_memory(error)
        traceback.clear_frames(error.__traceback__)  # They hold the run's tensors.
        self.waiting.appendleft(entry)

    def _release(self, entry: _Entry) -> None:
        with entry.lock:
            if entry in self.running:
                self.running.pop(entry).stepper.lane.drain()
        if self.backend and self.full:
            gc.collect()
            self.backend.empty_cache()  # Memory that a stream has used is otherwise kept for that stream alone.
        self.full = False
