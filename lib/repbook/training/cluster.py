"""A sweep on Dask distributed. Data goes out and results come back through the scheduler, so no disk is shared."""

import copy
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from repbook.messages.errors import UserError
from repbook.messages.progress import notify

if TYPE_CHECKING:
    from repbook.store.records import Record
    from repbook.training.execution import Execution
    from repbook.training.job import Job
    from repbook.training.runs import Run
    from repbook.training.splits import Splits

CONNECT_SECONDS = 5
GPU = "GPU"


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client of the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise UserError("A scheduler needs Dask distributed. Install it: pip install 'dask[distributed]'.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that 'dask scheduler' printed, "
            "such as tcp://HOST:8786, or leave the scheduler out to train on this machine."
        ) from None
    with closing(client):
        yield client


def train_all(jobs: "Sequence[Job]", address: str, device: str, execution: "Execution") -> "Iterator[Run]":
    """Train the jobs on the workers, earlier ones first, and store each here as it ends.

    Dask gives the job of a worker that dies to another. If a job fails, the others end before that is raised.
    """
    from distributed import KilledWorker, as_completed

    from repbook.training.runs import adopt

    if patched := next((job for job in jobs if job.fingerprint.patched), None):
        raise UserError(
            f"{patched.title} uses a patched part of repbook, which workers lack. Write a subclass instead."
        )
    failure: BaseException | None = None
    with connect(address) as client, warnings.catch_warnings():
        # Scattered data would die with the worker that holds it. Data in the graph is sent again.
        warnings.filterwarnings("ignore", "Sending large graph")
        resources = _resources(client, device)
        data = {id(job.data): job.data for job in jobs}
        sent = {name: client.submit(_same, splits, key=f"data-{uuid.uuid4().hex}") for name, splits in data.items()}
        futures = {}
        for rank, job in enumerate(jobs):
            arguments = _with_data(job, None), sent[id(job.data)], device, execution
            key = f"{job.key}-{uuid.uuid4().hex}"
            futures[client.submit(_work, *arguments, key=key, priority=-rank, resources=resources)] = job
        for future in as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            try:
                yield adopt(job, *future.result())
            except Exception as error:
                if isinstance(error, KilledWorker):
                    error = UserError(f"{job.title} killed every worker that tried it. Give the workers more memory.")
                elif future.status in ("cancelled", "lost"):
                    error = UserError(f"The scheduler at {address} went away. Finished runs are stored: run again.")
                failure = failure or error
            future.release()
    if failure:
        raise failure


def _resources(client: Any, device: str) -> dict[str, int]:
    """Ask for a GPU if the user did, or if they left it open and a worker offers one."""
    if not client.nthreads():
        notify("The scheduler has no workers yet. Waiting for one.")
        client.wait_for_workers(1)
    offered = any(worker["resources"].get(GPU) for worker in client.scheduler_info(n_workers=-1)["workers"].values())
    if device.startswith("cuda") and not offered:
        raise UserError(f"device={device} was asked for, but no worker offers a GPU. Start one with --resources GPU=1.")
    return {GPU: 1} if offered and device != "cpu" else {}


def _with_data(job: "Job", data: "Splits | None") -> "Job":
    """A copy that keeps its key. A worker could not work that out, as it has no source for a notebook's code."""
    moved = copy.copy(job)
    vars(moved)["data"] = data
    return moved


def _same(data: "Splits") -> "Splits":
    return data


def _work(job: "Job", data: "Splits", device: str, execution: "Execution") -> "tuple[Record, dict[str, bytes]]":
    import torch

    from repbook.training import sharing

    (run,) = sharing.train_all([_with_data(job, data)], device, torch.get_num_threads(), execution)
    return run.record, run.shards()
