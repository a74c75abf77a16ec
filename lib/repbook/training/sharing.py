"""Training jobs into the store on one device: one after another, or on a GPU side by side, from one thread."""

import gc
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.store.locks import locked_if_free
from repbook.store.records import runs_dir
from repbook.training import checkpoints, runs
from repbook.training.devices import pick_device
from repbook.training.execution import Execution, borrowed, out_of_memory
from repbook.training.interrupts import deferred_interrupt
from repbook.training.job import Job
from repbook.training.lanes import has_lanes
from repbook.training.loop import Loop
from repbook.training.replay import TRIALS, RecordingError, say_not_replayed

OnStep = Callable[[Job, int], None]


def train_all(
    jobs: Sequence[Job], device: str, threads: int, execution: Execution, on_step: OnStep = lambda job, step: None
) -> Iterator[runs.Run]:
    """Train each job, unless another process does so first. If one fails, those under way end before that is raised."""
    chosen = pick_device(device)
    shared = _Device(jobs, chosen, threads, execution, on_step)
    with borrowed(chosen), deferred_interrupt() as interrupted, closing(shared):
        yield from shared.train(interrupted)


class _Running(NamedTuple):
    loop: Loop
    lock: ExitStack


class _Device:
    """The runs that wait for a device, and those that are taking turns on it."""

    def __init__(
        self, jobs: Sequence[Job], device: torch.device, threads: int, execution: Execution, on_step: OnStep
    ) -> None:
        self.device, self.threads, self.on_step = device, threads, on_step
        self.backend: Any = torch.get_device_module(device) if has_lanes(device) else None
        self.limit = execution.side_by_side if self.backend else 1
        self.waiting = deque((job, execution) for job in jobs)
        self.running: list[_Running] = []
        self.failure: Exception | None = None
        self.awaited: set[str] = set()
        self.full = False

    def train(self, interrupted: threading.Event) -> Iterator[runs.Run]:
        while self.running or (self.waiting and not self.failure):
            if interrupted.is_set():
                for running in list(self.running):
                    self._attempt(running.loop.job, running.loop.execution, running.loop.save)
                raise KeyboardInterrupt
            if self.waiting and not self.failure and self._has_room():
                job, execution = self.waiting.popleft()
                yield from self._attempt(job, execution, lambda: self._start(job, execution))  # noqa: B023
            yield from self._round(interrupted)
        if self.failure:
            raise self.failure

    def close(self) -> None:
        """Give up the runs that are under way. They keep their last checkpoints."""
        for running in self.running:
            running.lock.close()

    def _round(self, interrupted: threading.Event) -> list[runs.Run]:
        """A turn for each run whose lane is idle. A run that is alone can do its own waiting."""
        alone = len(self.running) == 1 and not self.waiting
        ready = [at for at, running in enumerate(self.running) if alone or running.loop.stepper.lane.idle()]
        if not ready:
            time.sleep(1e-4 if self.running else 0.2 if self.awaited else 0)
        finished = []
        for at in reversed(ready):  # A run that ends leaves the places before it as they are.
            job, execution = self.running[at].loop.job, self.running[at].loop.execution
            finished += self._attempt(job, execution, lambda: self._take_turn(at, interrupted))  # noqa: B023
        return finished

    def _has_room(self) -> bool:
        """Whether twice an average run's memory is free, once every run has shown how much it takes."""
        if not self.running:
            return True
        steppers = (running.loop.stepper for running in self.running)
        if self.full or len(self.running) >= self.limit or any(stepper.taken <= TRIALS for stepper in steppers):
            return False
        free, _ = self.backend.mem_get_info(self.device)
        self.full = free < 2 * self.backend.memory_reserved(self.device) / len(self.running)
        return not self.full

    def _start(self, job: Job, execution: Execution) -> runs.Run | None:
        folder = runs_dir() / job.key
        with ExitStack() as lock:
            if not lock.enter_context(locked_if_free(folder)):
                if job.key not in self.awaited:
                    notify(f"Another process is training {job.title}. Waiting for it.")
                self.awaited.add(job.key)
                self.waiting.append((job, execution))
                return None
            self.awaited.discard(job.key)
            if execution.fresh:
                checkpoints.discard(folder)
            elif run := runs.stored(job):
                return run
            self.running.append(_Running(Loop(job, folder, self.device, self.threads, execution), lock.pop_all()))
        return None

    def _take_turn(self, at: int, interrupted: threading.Event) -> runs.Run | None:
        loop = self.running[at].loop
        loop.sharing = len(self.running)
        if not loop.take_turn(interrupted):
            self.on_step(loop.job, loop.done)
            return None
        return runs.put(loop.job, *loop.finish())

    def _attempt(self, job: Job, execution: Execution, work: Callable[[], runs.Run | None]) -> list[runs.Run]:
        """Do some of a job's work. If that ends the job, well or badly, free what it held."""
        others = sum(running.loop.job is not job for running in self.running)
        try:
            if (run := work()) is None:
                return []
        except Exception as error:
            run = None
            self._recover(job, execution, error, others)
        self._release(job)
        return [run] if run else []

    def _recover(self, job: Job, execution: Execution, error: Exception, others: int) -> None:
        """Have the job resume in a way that may work, or else note its failure."""
        if isinstance(error, RecordingError):
            say_not_replayed(job.name, f"its step could not be recorded ({error})")
            execution = replace(execution, replay=False)
        elif not out_of_memory(error):
            self.failure = self.failure or error
            return
        elif others:
            self.limit = others
            notify(f"{job.title} ran out of memory beside other runs. It resumes when one of those has ended.")
        elif self.backend and execution.replay:
            say_not_replayed(job.name, "it ran out of memory, and a recorded step takes more")
            execution = replace(execution, replay=False)
        else:
            self.failure = self.failure or UserError(
                f"{job.title} ran out of memory on {self.device}. Set REPBOOK_MICRO_BATCH to a number below "
                f"{execution.micro_batch or job.recipe.batch_size} to add each batch's gradient up from pieces, or "
                "lower the recipe's batch_size."
            )
            return
        self.full = self.full or out_of_memory(error)
        traceback.clear_frames(error.__traceback__)  # They hold the run's tensors.
        began = any(running.loop.job is job for running in self.running)
        self.waiting.appendleft((job, replace(execution, fresh=execution.fresh and not began)))

    def _release(self, job: Job) -> None:
        if ended := [running for running in self.running if running.loop.job is job]:
            self.running.remove(ended[0])
            with ended[0].lock:
                ended.pop().loop.stepper.lane.drain()
        if self.backend and self.full:
            gc.collect()
            self.backend.empty_cache()  # Memory that a stream has used is otherwise kept for that stream alone.
        self.full = False
