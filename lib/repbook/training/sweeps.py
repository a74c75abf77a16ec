"""The one way to ask for trained models, whether they are stored, trained here, or trained on a cluster."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import torch

from repbook.messages.errors import UserError
from repbook.messages.progress import Progress
from repbook.settings import environment
from repbook.store.files import check_writable
from repbook.store.records import runs_dir
from repbook.training import pool, sharing
from repbook.training.classify import Classify
from repbook.training.cost import announce_cost, rough_seconds, share_done
from repbook.training.devices import cores, pick_device
from repbook.training.execution import Execution
from repbook.training.job import Job, as_they_are_now
from repbook.training.runs import Run, find

if TYPE_CHECKING:
    from repbook.training.arms import Arms, Seeds, Sweep

WORTH_A_POOL_SECONDS = 20.0
"""Below this much work, starting worker processes takes longer than it saves."""
WORTH_AN_ESTIMATE_SECONDS = 300.0

# What this process has trained. Under --fresh it is not trained twice, and a page does not call it "read".
_trained: set[Path] = set()


class Layout(NamedTuple):
    """How a sweep shares this machine: the jobs that get all of it, and the workers that take the others."""

    alone: frozenset[str]
    workers: list[str]
    threads: int


def train(job: Job, device: str | torch.device = "auto", execution: Execution | None = None) -> Run:
    """The finished run of one job: `sweep([job])[0]`."""
    return sweep([job], device, execution)[0]


@overload
def sweep(  # type: ignore[overload-overlap]
    jobs: "Arms",
    device: str | torch.device = ...,
    execution: Execution | None = ...,
    scheduler: str | None = ...,
    *,
    seeds: "Seeds | Mapping[Any, Seeds]" = ...,
) -> "Sweep": ...
@overload
def sweep(
    jobs: Iterable[Job],
    device: str | torch.device = ...,
    execution: Execution | None = ...,
    scheduler: str | None = ...,
) -> list[Run]: ...
def sweep(
    jobs: "Arms | Iterable[Job]",
    device: str | torch.device = "auto",
    execution: Execution | None = None,
    scheduler: str | None = None,
    *,
    seeds: "Seeds | Mapping[Any, Seeds]" = None,
) -> "Sweep | list[Run]":
    """Train an experiment: a job for each named arm, once with each of the `seeds`. Returns a `Sweep`.

    `seeds` lists them, or says how many to count up from each job's own, for all arms or in a dictionary by arm. An
    arm whose repeats differ in more than their seed is a list of jobs. A plain list of jobs gives a list of runs.

    Only runs that are not stored are trained, longest first: on this machine, or on the Dask scheduler that
    `scheduler` or `$REPBOOK_SCHEDULER` names. A long sweep on this machine first says how long it will take.
    """
    if not isinstance(jobs, Mapping) or any(isinstance(arm, Job) for arm in jobs):
        if seeds is not None:
            raise UserError("Seeds repeat named arms. Write sweep({'name': job, ...}, seeds=...).")
        return _obtain_all(jobs, device, execution, scheduler)
    from repbook.training.arms import Sweep, repeats

    arms = repeats(jobs, seeds)
    runs = iter(_obtain_all((job for repeated in arms.values() for job in repeated), device, execution, scheduler))
    return Sweep({arm: [next(runs) for _ in repeated] for arm, repeated in arms.items()})


def _obtain_all(
    asked: Iterable[Job], device: str | torch.device, execution: Execution | None, scheduler: str | None
) -> list[Run]:
    jobs, first = as_they_are_now(asked), dict[str, Job]()
    for job in jobs:
        if (twin := first.setdefault(job.key, job)).code != job.code:
            raise UserError(f"Two tasks with different code are both named '{job.name}'. Give each a name of its own.")
        if not isinstance(job.task, Classify) and list(twin.data.train) != list(job.data.train):
            raise UserError(
                f"{twin.title} and {job.title} differ only in the order of their columns. Give both the same order, "
                "and tell the task by a field which columns to read."
            )
    execution, scheduler = execution or Execution(), scheduler or environment.scheduler()
    name = str(device) if scheduler else str(pick_device(device))
    distinct = sorted({job.key: job for job in jobs}.values(), key=rough_seconds, reverse=True)
    runs = {job.key: run for job in distinct if (run := _known(job, execution))}
    if pending := [job for job in distinct if job.key not in runs]:
        check_writable(runs_dir())
        if not scheduler and sum(map(rough_seconds, pending)) > WORTH_AN_ESTIMATE_SECONDS:
            announce_cost(pending, name)
        title = pending[0].title if len(pending) == 1 else f"{len(pending)} {pending[0].name} runs"
        resumed = None if execution.fresh or scheduler else {job.key: share_done(job) for job in pending}
        with Progress(f"Training {title}", {job.key: rough_seconds(job) for job in pending}, resumed) as progress:
            if scheduler:
                from repbook.training import cluster

                finished = cluster.train_all(pending, scheduler, name, execution)
            else:
                finished = _train_here(pending, lay_out(distinct, name), name, execution, progress)
            for run in finished:
                runs[run.job.key] = run
                if run.origin == "trained":
                    _trained.add(run.folder)
                progress.set(run.job.key, 1)
    return [replace(runs[job.key], job=job) for job in jobs]


def lay_out(jobs: Sequence[Job], device: str) -> Layout:
    """Share the machine among jobs that are sorted longest first.

    A job's thread count decides how its sums are rounded. So this looks at the whole sweep, finished jobs included,
    and a sweep that is resumed ends with the same weights as one that was not.
    """
    limit = environment.workers() or len(jobs)
    if device != "cpu":
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if device == "cuda" else [device]
        gpus = gpus[: min(limit, len(jobs))]
        return Layout(frozenset(), gpus, max(1, _threads() // len(gpus)))
    costs, first = [rough_seconds(job) for job in jobs], 0
    # One job on all cores is less efficient than a job on each, unless the others would end long before it.
    while first < len(jobs) - 1 and costs[first] > 1.5 * sum(costs[first:]) / min(_threads(), len(jobs) - first):
        first += 1
    workers = min(limit, _threads(), len(jobs) - first)
    return Layout(frozenset(job.key for job in jobs[:first]), ["cpu"] * workers, _threads() // workers)


def _threads() -> int:
    return min(cores(), torch.get_num_threads())


def _known(job: Job, execution: Execution) -> Run | None:
    own = runs_dir() / job.key in _trained
    run = find(job) if own or not execution.fresh else None
    return replace(run, origin="trained") if run and own and run.origin == "stored" else run


def _train_here(
    jobs: Sequence[Job], layout: Layout, device: str, execution: Execution, progress: Progress
) -> Iterator[Run]:
    def report(job: Job, step: int) -> None:
        progress.set(job.key, step / job.steps)

    def here(share: Sequence[Job], threads: int) -> Iterator[Run]:
        return sharing.train_all(share, device, threads, execution, report) if share else iter(())

    yield from here([job for job in jobs if job.key in layout.alone], _threads())
    rest = [job for job in jobs if job.key not in layout.alone]
    # A worker imports repbook afresh, without the patch.
    yield from here([job for job in rest if job.fingerprint.patched], layout.threads)
    shared = [job for job in rest if not job.fingerprint.patched]
    if min(len(shared), len(layout.workers)) > 1 and sum(map(rough_seconds, shared)) > WORTH_A_POOL_SECONDS:
        shares = [[job] for job in shared] if device == "cpu" else _dealt(shared, len(layout.workers))
        yield from pool.train_all(shares, layout.workers, layout.threads, execution, report)
    else:
        yield from here(shared, layout.threads)


def _dealt(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """The jobs that each GPU trains side by side. Each job, longest first, goes to the GPU that has least to do."""
    shares: list[list[Job]] = [[] for _ in range(min(count, len(jobs)))]
    for job in jobs:
        min(shares, key=lambda share: sum(map(rough_seconds, share))).append(job)
    return shares
