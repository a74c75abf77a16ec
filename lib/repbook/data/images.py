"""Labelled images: the book's two data sets, or any other from the hub or a folder."""

import json
import os
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Int64, UInt8

from repbook.data.entries import IMAGE_SETS, Entry
from repbook.data.image_decoding import decode_images, decode_listing
from repbook.data.image_folders import ImageFile, ImageListing, list_images
from repbook.data.origins import Folder, Origin, describe, obtain, own_origin
from repbook.data.reading import Kept, content_hash, decode_once
from repbook.data.sample_images import sample_digits
from repbook.data.source import Source
from repbook.data.text_files import tell
from repbook.messages.errors import UserError
from repbook.settings import Profile
from repbook.store import stored_arrays

if TYPE_CHECKING:
    from repbook.training import Splits

REQUEST = "images"


@dataclass(frozen=True, eq=False)
class Images:
    """One split. Its rows are in a fixed pseudo-random order, so any first few are a random sample."""

    pixels: UInt8[np.ndarray, "n channel height width"]
    labels: Int64[np.ndarray, " n"]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "Images":
        return Images(self.pixels[rows], self.labels[rows])


@dataclass(frozen=True, eq=False)
class ImageSet:
    """A data set's training and test images, and the name of each label."""

    train: Images
    test: Images
    classes: tuple[str, ...]
    source: Source

    def splits(self, validation: int, train: int | None = None, test: int | None = None) -> "Splits":
        """Hold `validation` training images out, and keep at most `train` of the rest and `test` test images.

        Each split has "pixels" and "labels". A data set too small to spare that many (more than half of its training
        images) gives a fifth of them instead, so that one profile's sizes suit the sample and a small folder too.
        """
        import torch

        from repbook.training import Splits

        if validation < 0 or any(count is not None and count < 1 for count in (train, test)):
            raise UserError("The sizes of the training and test splits must be positive, and validation at least 0.")
        if validation > len(self.train) // 2:
            validation = max(1, len(self.train) // 5)
        parts = self.train[validation:][:train], self.train[:validation], self.test[:test]
        fit, held, scored = ({"pixels": torch.tensor(p.pixels), "labels": torch.tensor(p.labels)} for p in parts)
        return Splits(fit, held, scored)


def load_images(name: str, profile: Profile) -> ImageSet:
    """Load "mnist", "cifar10", a hub id or a folder.

    The first two follow the profile's rules and may give the embedded sample. A hub id or a folder of your own is
    loaded at every profile, and is never replaced by the sample. See `list_images` for how a folder is read.
    """
    if entry := IMAGE_SETS.get(name):
        return obtain(entry, profile, partial(_read_entry, entry), partial(_sample, entry))
    origin = own_origin(name, list(IMAGE_SETS))
    if isinstance(origin, Folder):
        return _read(origin, origin.path.resolve().name, "Your own images, from a folder")
    return _read(origin, name, f"{name}, from the Hugging Face hub")


def _read_entry(entry: Entry, origin: Origin) -> ImageSet:
    return _read(origin, entry.name, describe(entry, origin), complete=True)


def _read(origin: Origin, name: str, description: str, complete: bool = False) -> ImageSet:
    if isinstance(origin, Folder) and not _is_packed(origin, listing := list_images(origin.path)):
        arrays, notes, revision = _read_listing(listing)
    else:
        arrays, notes, revision = decode_once(origin, REQUEST, lambda: decode_images(origin))
    if complete and notes["changes"]:
        raise origin.damaged(f"it is not laid out as {name} is ({notes['changes'][0]})")
    train, test = (Images(arrays[f"{split}/pixels"], arrays[f"{split}/labels"]) for split in ("train", "test"))
    source = Source(name, "real", "; ".join([description, *notes["changes"]]), revision)
    return ImageSet(train, test, tuple(notes["classes"]), source)


def _is_packed(folder: Folder, listing: ImageListing) -> bool:
    """Whether a folder's images are in tables or archives, as on the hub, and not in class folders."""
    if len(listing.classes) > 1:
        return False
    suffixes = {file.suffix for file in folder.files()}
    return bool(suffixes & {".parquet", ".arrow"} or (suffixes & {".zip", ".tar"} and not listing.files))


def _read_listing(listing: ImageListing) -> Kept:
    """Decode a folder once for each state of its files. What was left out or changed is printed every time."""

    def decode() -> dict[str, np.ndarray]:
        (arrays, notes), skipped = decode_listing(listing)
        return arrays | {"json": np.array(json.dumps([notes, skipped]))}

    def state(file: ImageFile) -> list[Any]:
        stat = file.path.stat() if os.access(file.path, os.R_OK) else None
        return [str(file.path), file.label, file.split, stat and (stat.st_size, stat.st_mtime_ns)]

    tell(listing.root, listing.notes)
    arrays = stored_arrays("images", {"files": list(map(state, listing.files))}, decode)
    notes, skipped = json.loads(arrays.pop("json").item())
    tell(listing.root, [*skipped, *(f"{change[0].upper()}{change[1:]}." for change in notes["changes"])])
    return arrays, notes, content_hash(arrays, notes)


def _sample(entry: Entry) -> ImageSet:
    coloured = entry.name == "cifar10"
    everything = Images(*sample_digits(coloured))
    held = len(everything) // 5
    source = entry.sample(f"scikit-learn's 8×8 digits, {'enlarged and coloured' if coloured else 'enlarged'}")
    return ImageSet(everything[held:], everything[:held], tuple("0123456789"), source)
