"""Locks that let several processes share the store."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from repbook.store.files import writing


def lock_for(entry: Path) -> FileLock:
    """The lock of an entry of the store. It lies outside the entry, which can thus be removed while it is held."""
    return FileLock(entry.parent / ".locks" / entry.name)


def locked_if_free(entry: Path) -> AcquireReturnProxy | None:
    """Take an entry's lock for a `with` block, unless another has it. The system releases it when its holder dies."""
    lock = lock_for(entry)
    with writing(entry), suppress(Timeout):
        Path(lock.lock_file).parent.mkdir(parents=True, exist_ok=True)
        return lock.acquire(blocking=False)
    return None


def locked(entry: Path, on_wait: Callable[[], None]) -> AcquireReturnProxy:
    """Take an entry's lock for a `with` block, after waiting for it if need be."""
    if held := locked_if_free(entry):
        return held
    on_wait()
    return lock_for(entry).acquire(poll_interval=0.2)
