"""From image files, in a `datasets` data set or a user's folder, to arrays of one size in canonical order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps

from repbook.data.image_files import ImageError, is_deep, open_image, read_image, shared_spans
from repbook.data.image_folders import ImageListing
from repbook.data.origins import Folder, Origin
from repbook.data.reading import Decoded, canonical_order, open_splits
from repbook.messages.wording import counted

LARGEST_SIDE = 64
"""Larger images are reduced: the chapters hold a whole data set in memory, and their models are small."""

File = Path | bytes
Rows = list[tuple[File, Any]]
"""Image files and their labels."""

Read = TypeVar("Read")


def decode_images(origin: Origin) -> Decoded:
    """Each split's pixels and labels, with the class names and a list of what had to be changed."""
    with open_splits(origin) as splits:
        if "train" not in splits:
            raise origin.damaged("it has no training split")
        image_column, label_column = _columns(splits["train"].features, origin)
        names = getattr(splits["train"].features[label_column], "names", None)
        rows = {"train": _labelled(splits["train"], image_column, label_column)}
        for split in ("test", "validation"):
            if split in splits and (held := _labelled(splits[split], image_column, label_column)):
                rows[split] = held
                break
    decoded, faults = _decode(rows, names, origin)
    if faults:
        raise origin.damaged(faults[0].lower().rstrip("."))
    return decoded


def decode_listing(listing: ImageListing) -> tuple[Decoded, list[str]]:
    """The same for a user's folder, and lines on what was left out, such as files that cannot be read."""
    rows: dict[str, Rows] = {}
    for file in listing.files:
        rows.setdefault(file.split or "train", []).append((file.path, file.label))
    if rows and "train" not in rows:
        raise Folder(listing.root).damaged(
            f"it has a {next(iter(rows))} split, but no folder called train that holds a folder for each class"
        )
    unused = rows.pop("validation", []) if "test" in rows else []
    decoded, faults = _decode(rows, None, Folder(listing.root))
    skipped = [f"Skipped {counted(len(faults), 'damaged image')}.", *faults[:20]] if faults else []
    if unused:
        skipped.append(f"Skipped the validation split's {counted(len(unused), 'image')}, as there is a test split.")
    return decoded, skipped


def _decode(rows: dict[str, Rows], names: list[str] | None, origin: Origin) -> tuple[Decoded, list[str]]:
    """The images that can be read, and what is wrong with each of the others."""
    faults: list[str] = []

    def each(files: Iterable[File], read: Callable[[File], Read]) -> Iterator[tuple[File, Read]]:
        for file in files:
            try:
                yield file, read(file)
            except ImageError as error:
                faults.append(str(error))

    shapes = dict(each((file for pairs in rows.values() for file, _ in pairs), _shape))
    spans = shared_spans(file for file in shapes if is_deep(shapes[file][0]))
    mode = "L" if all(Image.getmodebase(own) == "L" and own != "P" for own, _ in set(shapes.values())) else "RGB"
    size = _common_size([size for _, size in shapes.values()])
    pixels = dict(each(shapes, lambda file: _pixels(read_image(file, mode, spans.get(shapes[file][0][0])), size)))

    rows = {split: kept for split, pairs in rows.items() if (kept := [pair for pair in pairs if pair[0] in pixels])}
    count, classes = len(rows.get("train", [])), len({label for _, label in rows.get("train", [])})
    if count < 10 or classes < 2:
        has = f"it has {counted(count, 'training image')} with {counted(classes, 'label')}"
        cause = f". Skipped {counted(len(faults), 'file')}: {min(faults).rstrip('.')}" if faults else ""
        raise origin.damaged(f"{has}, and needs at least 10 with 2 labels (a folder for each class){cause}")
    changes = ["its validation split is the test set"] if "validation" in rows else []
    if resized := sum(shapes[file][1] != size for file in pixels):
        changes.append(f"{counted(resized, 'image')} cropped and resized to {size[0]}×{size[1]}")
    if len(rows) == 1:
        changes.append("a fifth of the images are held out as the test set")
    values = list(range(len(names))) if names else sorted({label for pairs in rows.values() for _, label in pairs})
    return (_arrays(rows, pixels, values), {"classes": names or list(map(str, values)), "changes": changes}), faults


def _arrays(rows: dict[str, Rows], decoded: dict[File, np.ndarray], values: list[Any]) -> dict[str, np.ndarray]:
    number = {value: index for index, value in enumerate(values)}
    arrays: dict[str, np.ndarray] = {}
    for name, pairs in rows.items():
        split = "train" if name == "train" else "test"
        pixels = np.stack([decoded[file] for file, _ in pairs])
        labels = np.array([number[label] for _, label in pairs], dtype=np.int64)
        order = canonical_order(image.tobytes() + b"%d" % label for image, label in zip(pixels, labels, strict=True))
        arrays |= {f"{split}/pixels": pixels[order], f"{split}/labels": labels[order]}
    if len(rows) == 1:
        for key in ("pixels", "labels"):
            whole = arrays[f"train/{key}"]
            arrays[f"test/{key}"], arrays[f"train/{key}"] = np.split(whole, [len(whole) // 5])
    return {name: np.ascontiguousarray(array) for name, array in arrays.items()}  # safetensors ignores strides.


def _columns(features: dict[str, Any], origin: Origin) -> tuple[str, str]:
    import datasets

    images = [name for name, kind in features.items() if isinstance(kind, datasets.Image)]
    labels: list[str] = [name for name in ("label", "labels") if name in features]
    labels += [name for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)]
    if not images or not labels:
        raise origin.damaged(
            f"it needs a column of images and one of labels (or a folder for each class), but has {', '.join(features)}"
        )
    return images[0], labels[0]


def _labelled(split: Any, image_column: str, label_column: str) -> Rows:
    """Each labelled row's image file, as bytes or a path, and its label. The hub marks a withheld label with -1."""
    table = split.with_format("arrow")[:]
    pairs = zip(table[image_column].to_pylist(), table[label_column].to_pylist(), strict=True)
    return [(image["bytes"] or _content(image["path"]), label) for image, label in pairs if label not in (None, -1)]


def _content(path: str) -> bytes:
    from datasets.utils.file_utils import xopen  # A path may point into an archive.

    with xopen(path, "rb") as stream:
        return stream.read()


def _shape(file: File) -> tuple[str, tuple[int, int]]:
    image = open_image(file, load=False)
    return image.mode, image.size


def _common_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The size that most of the images have, if it is small enough. Otherwise a square."""
    usual, count = next(iter(Counter(sizes).most_common(1)), ((0, 0), 0))
    if not sizes or (2 * count > len(sizes) and max(usual) <= LARGEST_SIDE):
        return usual
    side = 32 if np.median([min(size) for size in sizes]) < LARGEST_SIDE else LARGEST_SIDE
    return side, side


def _pixels(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    if image.size != size:
        image = ImageOps.fit(image, size, Image.Resampling.LANCZOS)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
