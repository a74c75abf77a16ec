"""What the workbench examines: texts, images or vectors, with or without labels."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8
from PIL import Image, ImageOps

from repbook.data import NO_LABEL, Source, list_images, load_banking77, load_images, read_image
from repbook.data.columns import LABEL_NAMES, Columns, FileError, fold
from repbook.data.image_files import ImageError
from repbook.data.image_folders import metadata_columns
from repbook.data.shown_images import shown_alike
from repbook.data.tables import read_table, table_of
from repbook.data.text_files import columns_of, texts_of, unreadable
from repbook.messages.errors import UserError
from repbook.messages.progress import counted as in_turn
from repbook.messages.progress import notify
from repbook.messages.wording import counted, some
from repbook.settings import Profile
from repbook.workbench import arrays
from repbook.workbench.groups import GROUP_COLUMN, find_groups
from repbook.workbench.labels import Labels, one_each, quantities_of, read_labels
from repbook.workbench.neighbours import Rows

FEWEST_ITEMS, MOST_ITEMS = 10, 100_000
MOST_NUMBERS = 210_000_000
"""In one layer, of which up to three copies are in memory at once."""

PIXELS = 16
"""The side of the small copy of each image, which the baseline reads."""


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """The items in the order read.

    `inputs` are what a model gets: texts, images, or the arrays of a file. `names` are what a person sees: texts, file
    names or row numbers. Items with equal `keys` are copies, and those with equal `groups` are related. `quantities`
    are the labels as numbers, if they are no classes. `columns` are the others of the reader's table. `notes` say what
    was skipped or assumed.
    """

    kind: Literal["text", "image", "array"]
    inputs: Sequence[Any]
    names: list[str]
    labels: list[str] | None
    source: Source
    keys: Sequence[Any] = ()
    pixels: UInt8[np.ndarray, "item value"] | None = None
    notes: list[str] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    quantities: Float[np.ndarray, " item"] | None = None
    groups: Rows | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _categories(self) -> pd.Categorical:
        if self.quantities is not None:
            return pd.qcut(self.quantities, 5, duplicates="drop")
        return pd.Categorical([None if label == NO_LABEL else label for label in self.labels or [NO_LABEL] * len(self)])

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes, sorted. Quantities are put in up to five ranges, for the folds and the colours."""
        return list(map(str, self._categories.categories))

    @cached_property
    def targets(self) -> Rows:
        """Each item's class by its number, or -1 if it has none."""
        return self._categories.codes.astype(int)

    @property
    def has_labels(self) -> bool:
        """Whether there is something to predict: quantities, or two classes with at least two items each."""
        return self.quantities is not None or int((np.bincount(self.targets[self.targets >= 0]) > 1).sum()) > 1

    def picture(self, row: int, side: int) -> Image.Image:
        """The middle square of an image."""
        return ImageOps.fit(_opened(self.inputs[row]), (side, side))


def read_items(
    data: Any,
    labels: Any = None,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    *,
    label_kind: str = "auto",
    groups: Any = None,
    look_inside: bool = True,
) -> Items:
    """Read a file of texts, a folder of images or a file of arrays, or take a data frame, a list of texts or arrays.

    `labels` is a file or a list with one for each item, and `groups` a column's name or such a list. An image that
    cannot be read is named and left out. Without `look_inside`, images and arrays are only counted, which is quick.
    """
    items, found = _read(data, Columns(text_column, label_column if labels is None else "none"), encoding)
    if items.kind == "image" and labels is not None:
        raise UserError("Images take their labels from their folders, or from a metadata.csv. Leave labels out.")
    _check_size(items)
    if labels is not None and label_column != "none":
        found = read_labels(labels, len(items), label_column, encoding, items.notes)
        items.columns.update(found.columns)
    if groups is not None and not isinstance(groups, str):
        items.columns["groups"], groups = one_each(groups, len(items), "The list of groups"), "groups"
    if found.values and label_column != "none":
        items = replace(items, labels=found.values, quantities=quantities_of(found, label_kind, items.notes))
    if look_inside:
        _check_size(items := _looked_inside(items))
    if items.labels and not items.has_labels:
        items.notes.append("The labels are not used, as a probe needs two classes with at least two items each.")
        items = replace(items, labels=None)
    if items.labels:
        files = items.names if items.kind == "image" else []
        items = replace(items, groups=find_groups(groups, items.columns, files, items.targets, items.notes))
    for note in items.notes:
        notify(f"{items.source.name}: {note}")
    return items


def read_new_items(data: Any, kind: str, text_column: str | None, encoding: str | None) -> Items:
    """Any number of items of that kind, for a classifier. Images may also be one file, or a list."""
    if kind == "image" and not (isinstance(data, str | Path) and Path(data).expanduser().is_dir()):
        images: list[Any] = [data] if isinstance(data, str | Path) else list(data)
        names = [str(own) if isinstance(own, str | Path) else f"image {row}" for row, own in enumerate(images)]
        images = shown_alike([Path(own).expanduser() if isinstance(own, str | Path) else own for own in images])
        return Items("image", images, names, None, Source("images", "real", ""))
    items = _read(data, Columns(text_column, "none"), encoding)[0]
    if items.kind != kind or not len(items):
        raise UserError(f"The classifier reads {kind}s, and the data holds {counted(len(items), items.kind)}.")
    items = _looked_inside(items) if kind == "image" else items
    for note in items.notes:
        notify(f"{items.source.name}: {note}")
    return items


def _read(data: Any, asked: Columns, encoding: str | None) -> tuple[Items, Labels]:
    if isinstance(data, str | Path) and not (data := Path(data).expanduser()).exists():
        raise UserError(f"There is no file or folder '{data}'. Check its name and its folder.")
    name = data.resolve().name if isinstance(data, Path) else "from Python"
    source = Source(name, "real", f"Your own data: {name}")
    if isinstance(data, Path) and data.is_dir():
        return _images(data, source)
    return _vectors(data, asked, source) or _texts(data, asked, encoding, source)


def example_texts(profile: Profile, count: int) -> Items:
    """Questions of BANKING77's training split."""
    corpus = load_banking77(profile)
    texts, labels = corpus.splits["train"].texts[:count], (corpus.splits["train"].labels or [])[:count]
    return _looked_inside(Items("text", texts, texts, labels, corpus.source))


def example_images(profile: Profile, count: int) -> Items:
    """Images of CIFAR-10's test split."""
    photos = load_images("cifar10", profile)
    test = photos.test[:count]
    names, labels = [f"image {row}" for row in range(len(test))], [photos.classes[label] for label in test.labels]
    return _looked_inside(Items("image", list(test.pixels), names, labels, photos.source))


def _texts(data: Any, asked: Columns, encoding: str | None, source: Source) -> tuple[Items, Labels]:
    if not isinstance(data, Path | pd.DataFrame):
        texts = list(data) if isinstance(data, Iterable) else [data]
        if bad := [row for row, text in enumerate(texts) if not isinstance(text, str)]:
            raise UserError(f"The item at index {bad[0]} is not a string. Give texts, an array, or a path.")
        return Items("text", texts, texts, None, source), Labels([])
    try:
        table = read_table(data, asked, encoding) if isinstance(data, Path) else table_of(data)
        (columns, heading, places), read = columns_of(table, asked), texts_of(table, *asked)
    except (FileError, OSError) as error:
        raise unreadable(data if isinstance(data, Path) else "DataFrame", error) from None
    items = Items("text", read.texts, read.texts, None, source, notes=list(read.notes), columns=columns)
    return items, Labels(read.labels or [], heading, places)


def _vectors(data: Any, asked: Columns, source: Source) -> tuple[Items, Labels] | None:
    """Arrays, or a data frame that holds only numbers beside its labels, its groups and its ids."""
    names: Sequence[str] = arrays.LABEL_NAMES if asked.label in (None, "none") else [fold(asked.label)]
    if isinstance(data, pd.DataFrame):
        names = names if asked.label not in (None, "none") else (*names, *LABEL_NAMES)
        aside = [name for name in data if fold(name) in (*names, "id") or GROUP_COLUMN.fullmatch(fold(name))]
        numbers = data.drop(columns=aside)
        if asked.text or not all(map(pd.api.types.is_numeric_dtype, numbers.dtypes)):
            return None
        vectors, lists = arrays.read_arrays(numbers.to_numpy(float, na_value=np.nan))[0], {n: data[n] for n in aside}
    elif data.suffix.lower() in arrays.SUFFIXES if isinstance(data, Path) else _is_numbers(data):
        vectors, lists = arrays.read_arrays(data)
    else:
        return None
    rows = [f"row {row}" for row in range(vectors[0].shape[-2])]
    items, found = Items("array", vectors, rows, None, source), Labels([])
    if headings := [heading for name in names for heading in lists if fold(heading) == name]:
        found = read_labels(lists.pop(headings[0]), len(rows), None, None, items.notes)._replace(heading=headings[0])
    elif asked.label not in (None, "none"):
        raise UserError(f"The data has no column '{asked.label}'. Correct label_column.")
    if lists:
        items.notes.append(f"These columns are not part of the vectors: {some(list(lists))}.")
    items.columns.update({name: one_each(values, len(rows), f"'{name}'") for name, values in lists.items()})
    return items, found


def _is_numbers(data: Any) -> bool:
    return isinstance(data, Mapping) or getattr(data, "ndim", 1) > 1


def _images(folder: Path, source: Source) -> tuple[Items, Labels]:
    listing = list_images(folder)
    files = {file.path: file.label for file in listing.files}
    files |= {listing.root / path: NO_LABEL for path in listing.unlabelled}
    if not (paths := sorted(files)):
        raise UserError(f"The folder '{folder}' holds no images. For texts or arrays, give the file itself.")
    skipped = {why: own for why, own in listing.skipped.items() if own != listing.unlabelled}
    names = [path.relative_to(listing.root).as_posix().encode(errors="replace").decode() for path in paths]
    notes, columns = replace(listing, skipped=skipped).notes, metadata_columns(listing.root, paths)
    labels = Labels([files[path] for path in paths] if listing.files else [], places=names)
    return Items("image", paths, names, None, source, notes=notes, columns=columns), labels


def _check_size(items: Items) -> None:
    if not FEWEST_ITEMS <= len(items) <= MOST_ITEMS:
        remedy = "Give a sample." if len(items) > MOST_ITEMS else " ".join([*items.notes, "Add more."])
        has = f"{items.source.name} has {counted(len(items), 'item')}"
        raise UserError(f"The data {has}, and the workbench takes {FEWEST_ITEMS} to {MOST_ITEMS:,}. {remedy}")
    for array in items.inputs if items.kind == "array" else ():
        if len(items) > (most := MOST_NUMBERS // array.shape[-1]):
            raise UserError(f"'{array.name}' is too large. At its width, give {most:,} items.")


def _looked_inside(items: Items) -> Items:
    """Find the copies, and the images that cannot be read."""
    if items.kind == "text":  # Case, spacing and the marks that end a phrase do not make another text.
        return replace(
            items, keys=[" ".join(re.sub(r"[.,!?]+(\s|$)", " ", t.casefold()).split()) for t in items.inputs]
        )
    if items.kind == "array":
        digests = [hashlib.sha256() for _ in items.names]
        for layer in (array.layer(number) for array in items.inputs for number in range(array.layers)):
            for digest, vector in zip(digests, layer, strict=True):
                digest.update(vector.tobytes())
        return replace(items, keys=[digest.digest() for digest in digests])
    inputs = shown_alike(items.inputs) if isinstance(items.inputs[0], Path) else items.inputs
    small, keys = {}, []
    for row in in_turn(range(len(items)), "Reading images"):
        try:
            image = _opened(inputs[row])
        except ImageError as error:
            notify(str(error))
        else:
            keys.append(hashlib.sha256(image.tobytes()).digest())
            small[row] = np.asarray(ImageOps.fit(image, (PIXELS, PIXELS))).ravel()
    if damaged := [name for row, name in enumerate(items.names) if row not in small]:
        items.notes.append(f"Skipped {counted(len(damaged), 'image')} that cannot be read ({some(damaged)}).")

    def kept(values: Any) -> Any:
        return None if values is None else [values[row] for row in small]

    items = replace(items, inputs=kept(inputs), names=kept(items.names), labels=kept(items.labels), keys=keys)
    quantities = None if items.quantities is None else items.quantities[list(small)]
    columns = {name: kept(values) for name, values in items.columns.items()}
    return replace(items, pixels=np.array(list(small.values())), quantities=quantities, columns=columns)


def _opened(image: Any) -> Image.Image:
    return read_image(image) if isinstance(image, Path) else Image.fromarray(np.asarray(image).transpose(1, 2, 0))
