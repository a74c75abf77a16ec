"""Vectors that a reader has computed: .npy, .npz or safetensors, read a layer at a time."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import safe_open

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import some

SUFFIXES = (".npy", ".npz", ".safetensors")
LABEL_NAMES = ("labels", "label", "y")
MOST_UNPACKED = 2 * 10**9
"""The most bytes in one array of an .npz file, which can only be read whole."""


@dataclass(frozen=True)
class Array:
    """An array [items, width] or [layers, items, width]. `open` gives something that can be indexed like it.

    Its name is that of an "entry" in a file, of a network's "layer", or is none of the reader's, if it came "alone".
    """

    name: str
    shape: tuple[int, ...]
    open: Callable[[], Any]
    role: Literal["alone", "entry", "layer"] = "entry"

    @property
    def layers(self) -> int:
        return self.shape[0] if len(self.shape) == 3 else 1

    def layer(self, layer: int) -> np.ndarray:
        """One layer as float32. A value that is not finite is refused."""
        return next(self.pieces(layer, self.shape[-2]))

    def pieces(self, layer: int, step: int) -> Iterator[np.ndarray]:
        """That layer, `step` items at a time."""
        with _reading(self.name):
            whole = self.open()
        for start in range(0, self.shape[-2], step):
            rows = slice(start, min(start + step, self.shape[-2]))
            with _reading(self.name), np.errstate(over="ignore"):
                part = whole[layer, rows] if len(self.shape) == 3 else whole[rows]
                vectors = np.array(part.float().numpy(force=True) if hasattr(part, "detach") else part, np.float32)
            if bad := (start + np.flatnonzero(~np.isfinite(vectors).all(axis=1))).tolist():
                where = f"'{self.name}'" + f", layer {layer}" * (len(self.shape) == 3)
                raise UserError(f"There is NaN or infinity in {where} (from 0: {some(bad)}). Correct those rows.")
            yield vectors


def read_arrays(data: Any) -> tuple[list[Array], dict[str, list[Any]]]:
    """The vectors in a file or an array, and by name the lists beside them, such as labels."""
    if not isinstance(data, Path):
        named = data if isinstance(data, Mapping) else {"array": data}
        if others := [name for name, array in named.items() if not hasattr(array, "shape")]:
            raise UserError(f"In a dict, every entry must be an array, and '{others[0]}' is not.")
        role: Any = (
            "alone" if named is not data else "layer" if {len(a.shape) for a in data.values()} == {2} else "entry"
        )
        arrays = [Array(str(name), tuple(own.shape), partial(named.get, name), role) for name, own in named.items()]
        return _checked(arrays, "The data"), {}
    with _reading(data.name):
        if data.suffix.lower() == ".safetensors":
            with safe_open(data, "numpy") as file:
                shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            arrays = [Array(name, shape, partial(_tensor, data, name)) for name, shape in shapes.items()]
        elif isinstance(content := np.load(data, mmap_mode="r", allow_pickle=False), np.ndarray):
            arrays = [Array(data.stem, content.shape, partial(np.load, data, mmap_mode="r"), "alone")]
        else:
            with content:
                arrays = [Array(n, _shape(content.zip, n), partial(_member, data, n)) for n in content.files]
        labels = [array for array in arrays if array.name.lower() in LABEL_NAMES and len(arrays) > 1]
        vectors = [array for array in arrays if len(array.shape) in (2, 3) and array not in labels]
        lists = labels + [array for array in arrays if vectors and array.shape == vectors[0].shape[-2:-1]]
        columns = {array.name: array.open()[:].squeeze().tolist() for array in lists}
    if vectors and (others := [array.name for array in arrays if array not in vectors + lists]):
        notify(f"{data.name}: Skipped {some(others)}, as vectors have two or three dimensions.")
    return _checked(vectors or arrays, data.name), columns


def _checked(arrays: list[Array], name: str) -> list[Array]:
    shapes = some([f"'{array.name}' is {list(array.shape)}" for array in arrays]) or "it is empty"
    if not arrays or not all(len(array.shape) in (2, 3) and all(array.shape) for array in arrays):
        raise UserError(f"{name} must hold [items, width] or [layers, items, width], but {shapes}.")
    if len({array.shape[-2] for array in arrays}) > 1:
        raise UserError(f"The arrays of {name} must describe the same items, but {shapes}.")
    return arrays


def _shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(f"{name}.npy") as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        shape, _, kind = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)
    if (size := math.prod(shape) * kind.itemsize) > MOST_UNPACKED:
        raise UserError(f"'{name}' unpacks to {size / 1e9:,.1f} GB. Save it as .npy, which is read in pieces.")
    return shape


def _member(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as content:
        return content[name]


def _tensor(path: Path, name: str) -> Any:
    return safe_open(path, "pt").get_slice(name)  # NumPy has no bfloat16.


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # NumPy, zip and safetensors each have exceptions of their own.
        reason = "it is not an array, or holds Python objects" if "pickle" in str(error) else str(error).rstrip(".")
        raise UserError(f"'{name}' cannot be read as numbers ({reason}). Save it again.") from None
