"""The vectors of single texts and images in the run store, so that no item goes through a model twice.

They are kept in packs, which are never changed. Each lists its items, so any later request can take the rows it needs.
"""

import hashlib
import json
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import duration
from repbook.store import arrays, library

Pack = dict[str, np.ndarray]
"""Arrays with a row for each item. Those that are vectors have the name "<pooling>/<layer>"."""

Compute = Callable[[list[int]], Pack]
Check = Callable[[Pack], None]
Layers = Float[np.ndarray, "layer item width"]

MOST_BYTES = 4 * 10**9
"""The most memory that the vectors of one call may take: 100,000 texts or images at every layer of BERT or ViT-B."""

_RELEASED = {
    "encoder": ("6370c95e291d", "09852f4b299c"),
    "image_encoder": ("2bfc6e15fec0", "e17484a3ad95"),
    "pooling": ("049387d797b5", "64b9e3f6e79b"),
}
"""By module, the hashes of the code that filled earlier releases' packs. It read most models rightly, but not all."""


@dataclass(frozen=True)
class Stored:
    """Where the vectors of `count` items lie: in each pack, which rows are which of the items."""

    count: int
    parts: list[tuple[Path, np.ndarray, np.ndarray]]
    names: list[str]

    def __getitem__(self, name: str) -> np.ndarray:
        whole = np.empty(0)
        for path, items, rows in self.parts:
            try:
                with np.load(path, allow_pickle=False) as pack:
                    values = pack[name]
            except (zipfile.BadZipFile, FileNotFoundError):
                path.unlink(missing_ok=True)
                raise UserError(f"The stored vectors {path.name} are damaged or gone. Run this again.") from None
            whole = whole if len(whole) else np.empty((self.count, *values.shape[1:]), values.dtype)
            whole[items] = values[rows]
        return whole


def stored_vectors(
    keys: Sequence[str], recipes: Sequence[Mapping[str, Any]], compute: Compute, step: int, check: Check | None = None
) -> Stored:
    """The vectors of the items with these keys. `compute` gets the rows of those that are new, `step` at a time.

    A recipe holds all else that determines a vector. New ones are kept under the first, and any of them will do.
    `check` sees each new pack before it is stored.
    """
    module = compute.__module__
    kinds = _kinds(recipes, [library.digest([module])])
    places = {key: (path, row) for path, held in _packs(kinds) for key, row in held.items()}
    tolerance = 0.05 if recipes[0].get("precision") == "bfloat16" else 1e-3
    for path, held in _packs(_kinds(recipes, _RELEASED.get(module.rpartition(".")[2], ()))):
        wanted = {held[key]: item for item, key in enumerate(keys) if key in held and key not in places}
        if wanted and _still_right(path, wanted, compute, kinds[0], tolerance):
            places |= {keys[item]: (path, row) for row, item in wanted.items()}

    def pack(rows: list[int]) -> Pack:
        vectors = compute(rows)
        if check:
            check(vectors)
        return vectors | {"keys": np.array([keys[row] for row in rows], dtype=bytes)}

    missing = list({key: row for row, key in enumerate(keys) if key not in places}.values())
    started = time.monotonic()
    for start in range(0, len(missing), step):
        rows = missing[start : start + step]
        new = [keys[row] for row in rows]
        arrays.stored_arrays(kinds[0], {"items": digest(new)}, partial(pack, rows))
        path = arrays.path_of(kinds[0], {"items": digest(new)})
        places |= {key: (path, row) for row, key in enumerate(new)}
        if left := len(missing) - (done := start + len(rows)):
            seconds = (time.monotonic() - started) / done * left
            notify(f"Embedded {done:,} of {len(missing):,} items, with about {duration(seconds)} left.")
    by_pack: dict[Path, list[tuple[int, int]]] = {}
    for item, key in enumerate(keys):
        by_pack.setdefault(places[key][0], []).append((item, places[key][1]))
    parts = [(path, *np.array(pairs).T) for path, pairs in by_pack.items()]
    return Stored(len(keys), parts, min(map(_names, by_pack), key=len))  # type: ignore[arg-type]


def stack(layers: Sequence[np.ndarray]) -> Layers:
    """One array, in which narrower layers are filled with zeros. That changes no distance or inner product."""
    whole = np.zeros((len(layers), len(layers[0]), max(layer.shape[1] for layer in layers)), np.float32)
    for place, layer in zip(whole, layers, strict=True):
        place[:, : layer.shape[1]] = layer
    return whole


def entries(names: Sequence[str], pooling: str, otherwise: str = "") -> list[str]:
    """The names of a pooling's vectors, by layer. Where a layer lacks it, `otherwise` stands in."""
    layers = sorted({int(name.partition("/")[2]) for name in names if "/" in name})
    return [name if (name := f"{pooling}/{layer}") in names else f"{otherwise or pooling}/{layer}" for layer in layers]


def check_memory(count: int, items: str, model: str, numbers: int) -> None:
    """Refuse `count` texts or images if `numbers` float32 values for each would take too much memory."""
    each = 4 * numbers
    if count * each > MOST_BYTES:
        raise UserError(
            f"{count:,} {items} through {model} give {count * each / 1e9:.1f} GB of vectors, and the limit is "
            f"{MOST_BYTES / 1e9:.0f} GB. Give at most {MOST_BYTES // each:,} {items} at a time."
        )


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def _kinds(recipes: Sequence[Mapping[str, Any]], codes: Sequence[str]) -> list[str]:
    return [f"embeddings-{digest([recipe, code])[:12]}" for code in codes for recipe in recipes]


def _packs(kinds: Sequence[str]) -> Iterator[tuple[Path, dict[str, int]]]:
    """Each pack of these kinds, and the row of each key in it."""
    for path in (path for kind in kinds for path in arrays.of_kind(kind)):
        if found := arrays.read(path, only=["keys"]):
            yield path, {key.decode(): row for row, key in enumerate(found["keys"])}


def _still_right(path: Path, items: Mapping[int, int], compute: Compute, kind: str, tolerance: float) -> bool:
    """Whether an older pack has today's vectors in two of the rows that hold these items: the first and the longest."""
    tokens = (arrays.read(path, only=["tokens"]) or {}).get("tokens") if "tokens" in _names(path) else None
    rows = sorted({min(items), max(items, key=None if tokens is None else tokens.__getitem__)})

    def compare() -> Pack:
        new, old = compute([items[row] for row in rows]), arrays.read(path) or {}
        new = {name: own for name, own in new.items() if "/" in name}
        if any(name not in old or old[name].shape[1:] != own.shape[1:] for name, own in new.items()):
            return {"right": np.array(False)}
        size = partial(np.linalg.norm, axis=1)
        close = (size(old[name][rows] - own) <= tolerance * size(own) for name, own in new.items())
        return {"right": np.array(all(map(np.all, close)))}

    key = {"pack": path.name, "rows": rows, "by": kind}
    return bool(arrays.stored_arrays("embeddings-checked", key, compare)["right"])


def _names(path: Path) -> list[str]:
    with np.load(path, allow_pickle=False) as pack:
        return list(pack.files)
