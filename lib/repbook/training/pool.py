"""A sweep on this machine's cores or GPUs, with one worker process for each."""

import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import redirect_stderr, suppress
from io import StringIO
from pathlib import Path

import psutil
import torch
from joblib.externals import loky

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.settings import environment
from repbook.store.records import Record
from repbook.training import sharing
from repbook.training.execution import Execution
from repbook.training.job import Job
from repbook.training.runs import Origin, Run


def train_all(
    shares: Sequence[Sequence[Job]], devices: Sequence[str], threads: int, execution: Execution, report: sharing.OnStep
) -> Iterator[Run]:
    """Give each share of the jobs, in order, to the first free device.

    If a job fails, those under way end before that is raised.
    """
    waiting, free = deque(shares), list(range(len(devices)))
    running: dict[Future, tuple[Sequence[Job], int]] = {}
    failure: BaseException | None = None
    # Left alone, each worker's BLAS starts a thread for every core, and a small model then trains ten times slower.
    limits = dict.fromkeys(environment.THREAD_VARIABLES, str(threads))
    # A worker serves one device. One that took any job would come to hold memory on every GPU.
    workers = [loky.ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=limits) for _ in devices]
    with tempfile.TemporaryDirectory(prefix="repbook-") as board:
        try:
            while running or (waiting and not failure):
                while waiting and free and not failure:
                    share, at = waiting.popleft(), free.pop()
                    running[workers[at].submit(_work, share, devices[at], threads, execution, Path(board))] = share, at
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    share, at = running.pop(future)
                    free.append(at)
                    if error := future.exception():
                        failure = failure or error
                        continue
                    finished, messages = future.result()
                    if messages:
                        notify(messages)
                    yield from (Run(job, *finished[job.key]) for job in share)
                for job in (job for share, _ in running.values() for job in share):
                    with suppress(OSError, ValueError):
                        report(job, int((Path(board) / job.key).read_text()))
        finally:
            for worker in workers:
                worker.shutdown(kill_workers=bool(running))
    if isinstance(failure, loky.process_executor.TerminatedWorkerError):
        raise UserError(
            "A worker process was killed, most often for lack of memory. Set REPBOOK_WORKERS=1 and run the same "
            "command again: it resumes from the checkpoints."
        ) from None
    if failure:
        raise failure


def _work(
    jobs: Sequence[Job], device: str, threads: int, execution: Execution, board: Path
) -> tuple[dict[str, tuple[Record, Origin, Path]], str]:
    posted: dict[str, float] = {}

    def post(job: Job, step: int) -> None:
        if step == job.steps or time.monotonic() > posted.get(job.key, 0) + 0.5:
            posted[job.key] = time.monotonic()
            with suppress(OSError):
                (board / job.key).write_text(str(step))

    if device.startswith("cuda:"):
        torch.cuda.set_device(device)  # Whatever names no GPU would go to the first.
    # A notebook does not show what a worker prints, so the messages travel back with the result.
    with redirect_stderr(StringIO()) as messages:
        runs = list(sharing.train_all(jobs, device, threads, execution, post))
    return {run.job.key: (run.record, run.origin, run.folder) for run in runs}, messages.getvalue().strip()


def _follow(parent: int) -> None:
    """End this worker when its parent is killed, so that it does not hold a run's lock for ever."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):  # On Windows, `os.getppid` goes on naming a parent that has died.
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
