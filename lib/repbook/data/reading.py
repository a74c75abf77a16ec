"""Reading through `datasets`, once: what was decoded is kept, so that later loads need neither it nor the network.

These copies are not part of the run store. They hold no results, so `--fresh` leaves them alone.
"""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from repbook.data import hub
from repbook.data.faults import full_disk, is_full, summary
from repbook.data.origins import Folder, Origin
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.settings import environment
from repbook.store.files import write_atomically
from repbook.store.locks import locked

FORMAT = 1

Decoded = tuple[dict[str, np.ndarray], Any]
"""Contiguous arrays, and whatever else JSON can hold."""

Kept = tuple[dict[str, np.ndarray], Any, str]
"""What was decoded, and its revision: the hub's commit, or for a folder a hash of what was decoded."""


def canonical_order(rows: Iterable[bytes]) -> list[int]:
    """Row numbers sorted by a hash of each row: a shuffle that depends on the content and not on the order given."""
    digests = [hashlib.sha256(row).digest() for row in rows]
    return sorted(range(len(digests)), key=digests.__getitem__)


def shuffled(texts: Iterable[str]) -> list[str]:
    """Texts in canonical order."""
    rows = list(texts)
    return [rows[index] for index in canonical_order(text.encode() for text in rows)]


def content_hash(arrays: dict[str, np.ndarray], rest: Any) -> str:
    """The revision of data that has no commit. It depends on the values alone, and not on the files that held them."""
    digest = hashlib.sha256(json.dumps(rest, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].data)
    return f"sha256:{digest.hexdigest()}"


def decoded_path(origin: Origin, request: str) -> Path:
    """How the names of the decoded copies start. A folder's depend on its files, so changing one of them is noticed."""
    identity: list[Any]
    if isinstance(origin, Folder):
        stats = ((path.relative_to(origin.path), path.stat()) for path in origin.files())
        identity = [str(origin.path.resolve()), *((str(path), s.st_size, s.st_mtime_ns) for path, s in stats)]
    else:
        identity = [origin.id, origin.config]
    digest = hashlib.sha256(json.dumps([FORMAT, request, identity]).encode()).hexdigest()
    return environment.cache_dir() / "data" / f"{digest[:24]}.safetensors"


def decoded_copies(path: Path) -> list[Path]:
    """The copies kept under a `decoded_path`, the smallest first. None is changed once it is written."""
    with suppress(OSError):
        return sorted(path.parent.glob(f"{path.stem}-*{path.suffix}"), key=lambda copy: copy.stat().st_size)
    return []


def decode_once(
    origin: Origin, request: str, decode: Callable[[], Decoded], enough: Callable[[Any], bool] = lambda _: True
) -> Kept:
    """Return a kept copy of `decode()` that is `enough`, or check the origin, call it and keep the result."""
    path = decoded_path(origin, request)
    if kept := _read_kept(path, enough):
        return kept
    with ExitStack() as stack:
        # The lock and the copy only save time, so a cache that cannot be written is no reason to stop.
        with suppress(UserError):
            stack.enter_context(locked(path, lambda: notify("Waiting for another process to read the same data set.")))
        if kept := _read_kept(path, enough):
            return kept
        arrays, rest = _decode(origin, decode)
        digest = content_hash(arrays, rest)
        revision = digest if isinstance(origin, Folder) else origin.commit
        content = save({**arrays, "json": np.frombuffer(json.dumps(rest).encode(), np.uint8)}, {"revision": revision})
        try:
            write_atomically(path.with_stem(f"{path.stem}-{digest[-12:]}"), content)
        except UserError as error:
            notify(f"The data set was read, but no copy of it could be kept for next time. {error}")
        return arrays, rest, revision


def _read_kept(path: Path, enough: Callable[[Any], bool]) -> Kept | None:
    for copy in decoded_copies(path):
        with suppress(OSError, SafetensorError, KeyError, ValueError), safe_open(copy, framework="numpy") as kept:
            names = kept.keys()
            arrays = {name: kept.get_tensor(name) for name in names}
            rest = json.loads(arrays.pop("json").tobytes())
            if enough(rest):
                return arrays, rest, (kept.metadata() or {})["revision"]
    return None


def _decode(origin: Origin, decode: Callable[[], Decoded]) -> Decoded:
    origin.check()
    try:
        return decode() if isinstance(origin, Folder) else hub.download(origin.id, decode, origin.damaged)
    except UserError:
        raise
    except Exception as error:  # Parquet, Pillow and `datasets` each have exceptions of their own.
        raise (full_disk("the data set") if is_full(error) else origin.damaged(summary(error))) from error


@contextmanager
def open_splits(origin: Origin, streaming: bool = False) -> Iterator[dict[str, Any]]:
    """The origin's splits as `datasets` objects. Its Arrow files are scratch, as the decoded copy replaces them."""
    import datasets

    bars = datasets.is_progress_bar_enabled()
    if isinstance(origin, Folder):
        datasets.disable_progress_bars()
    try:
        with tempfile.TemporaryDirectory(prefix="repbook-", ignore_cleanup_errors=True) as scratch:
            prepared = getattr(origin, "prepared", None)
            yield dict(
                prepared or datasets.load_dataset(**_location(origin, scratch), streaming=streaming, cache_dir=scratch)
            )
    finally:
        if bars:
            datasets.enable_progress_bars()


def _location(origin: Origin, empty_folder: str) -> dict[str, Any]:
    if isinstance(origin, Folder):
        return {"path": str(origin.path)}
    if origin.files:  # Given a folder, and not the name of a format, `datasets` makes no request to count the download.
        return {"path": empty_folder, "data_files": origin.files}
    return {"path": origin.id, "name": origin.config, "revision": origin.commit or None}


def first_texts(stream: Iterable[dict[str, Any]], count: int) -> list[str]:
    """The first `count` texts of a streamed split that are not blank. Arrow reads somewhat ahead of them."""
    return list(islice((row["text"] for row in stream if row["text"] and row["text"].strip()), count))
