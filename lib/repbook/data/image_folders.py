"""Which images a user's folder holds, with their classes and splits. No image is opened here."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import methodcaller
from pathlib import Path, PurePosixPath

from repbook.data.columns import Columns, FileError, fold
from repbook.data.tables import read_table
from repbook.data.text_files import clean, named_columns
from repbook.messages.errors import UserError
from repbook.messages.wording import counted, some

# fmt: off
IMAGE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif",
    ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga",
)
# fmt: on
SPLITS = {"train": "train", "test": "test", "validation": "validation", "val": "validation", "valid": "validation"}
_LABEL_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_NO_METADATA, _NO_FOLDER = "images that the metadata does not label", "images in no class folder"
_label = methodcaller("get", "label")

Skipped = dict[str, list[str]]
"""Paths within the folder, under the reason why each was left out."""


@dataclass(frozen=True)
class ImageFile:
    """An image's path and class. `split` is "train", "validation" or "test", or None if the folder has no splits."""

    path: Path
    label: str
    split: str | None


@dataclass(frozen=True)
class ImageListing:
    """The labelled images under `root`, in the order of their paths, and everything else that is there."""

    root: Path
    files: tuple[ImageFile, ...]
    skipped: Skipped

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes, sorted."""
        return tuple(sorted({file.label for file in self.files}))

    @property
    def unlabelled(self) -> list[str]:
        """The paths within the folder of the images that were skipped only because they have no class."""
        return self.skipped.get(_NO_METADATA) or self.skipped.get(_NO_FOLDER, [])

    @property
    def notes(self) -> list[str]:
        """Lines for the user: what was skipped, and where the layout may not mean what was intended."""
        notes = [f"Skipped {why}: {len(paths):,} ({some(paths)})." for why, paths in self.skipped.items()]
        if nested := [name for name in self.classes if "/" in name and SPLITS.keys() & name.lower().split("/")]:
            notes.append(f"Only top-level folders are splits, so these are classes: {some(nested)}.")
        trained = {file.label for file in self.files if file.split in ("train", None)}
        if trained and (unseen := [name for name in self.classes if name not in trained]):
            notes.append(f"The training split lacks {counted(len(unseen), 'label')} of the others ({some(unseen)}).")
        return notes


def list_images(folder: str | Path) -> ImageListing:
    """List a folder of images. An image's class is the path of the folder that holds it, such as `fruit/apple`.

    Top-level folders called train, test and validation (or val, or valid), in any case, are splits if they hold class
    folders. A `metadata.csv` with the columns `file_name` and `label` takes the place of class folders.
    """
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"There is no folder '{folder}'. Check its name.")
    skipped: Skipped = defaultdict(list)
    images = []
    given: dict[PurePosixPath, str] = {}
    for path in _walk(root, PurePosixPath(), frozenset(), skipped):
        if path.suffix.lower() in IMAGE_SUFFIXES:
            images.append(path)
        elif path.name.lower() in _LABEL_TABLES and any(map(_label, (records := _records(root / path)).values())):
            given |= {path.parent / name: _label(own) for name, own in records.items() if _label(own)}
        else:
            skipped["files that are not images"].append(str(path))
    if not given.keys() & set(images):
        given = {}

    start = _wrapper_depth(images)
    least = start + (2 if given else 3)  # A split's folder, a class's folder unless labels are given, and the file.
    splits = {path.parts[start] for path in images if len(path.parts) >= least and path.parts[start].lower() in SPLITS}
    files = []
    for path in images:
        folders = path.parent.parts[start:]
        split = SPLITS[folders[0].lower()] if folders and folders[0] in splits else None
        label = given.get(path) if given else "/".join(folders[1:] if split else folders)
        if not label:
            skipped[_NO_METADATA if given else _NO_FOLDER].append(str(path))
        elif splits and not split:
            skipped[f"images outside the splits {', '.join(sorted(splits))}"].append(str(path))
        else:
            files.append(ImageFile(root / path, clean(label), split))
    if missing := sorted(map(str, given.keys() - set(images))):
        skipped["images that the metadata names, but that are missing"] = missing
    return ImageListing(root, tuple(files), dict(skipped))


def metadata_of(root: Path, paths: Sequence[Path]) -> list[dict[str, str]]:
    """For each image, the further columns of the metadata tables that lie above it."""
    folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(root)}
    files = (folder / name for folder in sorted(folders) for name in _LABEL_TABLES)
    found = {file.parent / image: record for file in files for image, record in _records(file).items()}
    return [found.get(path, {}) for path in paths]


def _walk(root: Path, within: PurePosixPath, above: frozenset[Path], skipped: Skipped) -> Iterator[PurePosixPath]:
    """The files under a folder. Links are followed, unless they lead to a folder `above`."""
    here = (root / within).resolve()
    if any(folder.is_relative_to(here) for folder in above):
        skipped["links that lead in a circle"].append(str(within))
        return
    try:
        names = sorted(path.name for path in here.iterdir())
    except OSError:
        skipped["folders that cannot be opened"].append(str(within))
        return
    if not names and above:
        skipped["empty folders"].append(str(within))
    for name in names:
        if name.startswith(".") or name in ("__MACOSX", "@eaDir"):
            skipped["hidden files and folders"].append(str(within / name))
        elif os.path.isdir(here / name):  # noqa: PTH112  Unlike pathlib's, it raises no PermissionError.
            yield from _walk(root, within / name, above | {here}, skipped)
        else:
            yield within / name


def _wrapper_depth(images: list[PurePosixPath]) -> int:
    """How many folders are wrapped around a set of splits and hold no other images, as unpacking an archive leaves."""
    folders = {path.parent.parts for path in images} - {()}
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    inside = {parts[depth].lower() if parts[depth + 1 :] else "" for parts in folders}
    return depth if len(inside) > 1 and inside <= SPLITS.keys() else 0


def _records(path: Path) -> dict[str, dict[str, str]]:
    """Each file's other columns, if this is a table of them in the hub's form. Any other is no concern of ours."""
    try:
        columns = named_columns(read_table(path, Columns("file_name")))
    except (FileError, OSError):
        return {}
    names = [{"file name": "file_name", "label": "label", "labels": "label"}.get(fold(n), n) for n in columns]
    records = (dict(zip(names, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return {name.replace("\\", "/"): record for record in records if (name := record.pop("file_name", ""))}
