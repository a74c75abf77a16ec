"""Sharing a frozen model's batches among the CPU's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Result = TypeVar("Result")

MOST_AT_ONCE = 8
"""Each batch under way holds every layer's state of all its tokens."""


def for_each(work: Callable[[int], Result], batches: Sequence[int], device: torch.device) -> list[Result]:
    """Each batch's result, from as many threads as torch has. That number is left as it was.

    Each thread takes whole batches. Threads that share one batch wait for each other after every operation, so a core
    that is busy with another program would hold them all up.
    """
    threads = torch.get_num_threads()
    workers = min(threads, len(batches), MOST_AT_ONCE) if device.type == "cpu" else 1
    if workers <= 1:
        return [work(batch) for batch in batches]
    pool = ThreadPoolExecutor(workers, initializer=_use_threads, initargs=(threads // workers,))
    try:
        return list(pool.map(work, batches))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first call to torch would reset its number to the process's.
    torch.set_num_threads(count)
