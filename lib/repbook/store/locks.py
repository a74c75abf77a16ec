"""Locks that let several processes share the store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from repbook.store.files import writing


def lock_for(entry: Path) -> FileLock:
    """The lock of an entry of the store. It lies outside the entry, which can thus be removed while it is held."""
    return FileLock(entry.parent / ".locks" / entry.name)


@contextmanager
def locked_if_free(entry: Path) -> Iterator[bool]:
    """Hold an entry's lock unless another has it, and say which. The system releases it when its holder dies."""
    lock = lock_for(entry)
    with writing(entry), suppress(Timeout):
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def locked(entry: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Hold an entry's lock, after waiting for it if need be."""
    with locked_if_free(entry) as held:
        if not held:
            on_wait()
        with nullcontext() if held else lock_for(entry).acquire(poll_interval=0.2):
            yield
