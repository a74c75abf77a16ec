"""Reading what the workbench examines: the items, then their labels, their copies and their groups."""

import hashlib
import re
from dataclasses import replace
from typing import Any

from repbook.data import load_banking77, load_images
from repbook.data.columns import Columns
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import counted
from repbook.settings import Profile
from repbook.workbench.groups import find_groups
from repbook.workbench.items import Items
from repbook.workbench.labels import as_text, joined, labelled, read_labels
from repbook.workbench.sources import of_images, open_items, readable_images

FEWEST_ITEMS, MOST_ITEMS = 10, 100_000
MOST_NUMBERS = 210_000_000
"""In one layer, of which up to three copies are in memory at once."""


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
    """Read a table of texts or numbers, a folder of images or a file of arrays, or take such things from Python.

    `labels` is a file or a list with one for each row, and `groups` a column's name or such a list. An image that
    cannot be read is named and left out. Without `look_inside`, images and arrays are only counted, which is quick.
    """
    apart = None if labels is None or label_column == "none" else read_labels(labels, label_column, encoding)
    asked = Columns(text_column, label_column if labels is None else "none")
    items = open_items(data, asked, encoding, as_text(apart.table[apart.label]) if apart else ())
    if items.kind == "image" and labels is not None:
        raise UserError("Images take their labels from their folders, or from a metadata.csv. Leave labels out.")
    _check_size(items)
    if apart:
        items.sheet.label = joined(items, apart, "labels")
    if groups is not None and not isinstance(groups, str):
        groups = joined(items, read_labels(groups, None, None, "groups"), "groups")
    if look_inside:
        _check_size(items := _with_keys(items))
    if (items := labelled(items, label_kind)).labels:
        items = replace(items, groups=find_groups(groups, items))
    for note in items.notes:
        notify(f"{items.source.name}: {note}")
    return items


def example_texts(profile: Profile, count: int) -> Items:
    """Questions of BANKING77's training split."""
    train = (corpus := load_banking77(profile)).splits["train"]
    return replace(read_items(train.texts[:count], (train.labels or [])[:count]), source=corpus.source)


def example_images(profile: Profile, count: int) -> Items:
    """Images of CIFAR-10's test split."""
    test = (photos := load_images("cifar10", profile)).test[:count]
    items = readable_images(of_images(list(test.pixels), photos.source))
    return replace(items, labels=[photos.classes[label] for label in test.labels])


def _check_size(items: Items) -> None:
    for array in items.inputs if items.kind == "array" else ():
        if array.layers > len(items):
            raise UserError(f"'{array.name}' has more layers than items. Save it as [layers, items, width].")
        if MOST_ITEMS >= len(items) > (most := MOST_NUMBERS // array.shape[-1]):
            raise UserError(f"'{array.name}' is too large. At its width, give {most:,} items.")
    if not FEWEST_ITEMS <= len(items) <= MOST_ITEMS:
        remedy = "Give a sample." if len(items) > MOST_ITEMS else " ".join([*items.notes, "Add more."])
        has = f"{items.source.name} has {counted(len(items), 'item')}"
        raise UserError(f"The data {has}, and the workbench takes {FEWEST_ITEMS} to {MOST_ITEMS:,}. {remedy}")


def _with_keys(items: Items) -> Items:
    if items.kind == "image":
        return readable_images(items)
    if items.kind == "text":  # Case, spacing and the marks that end a phrase do not make another text.
        words = (re.sub(r"[.,!?]+(\s|$)", " ", text.casefold()).split() for text in items.inputs)
        return replace(items, keys=list(map(" ".join, words)))
    digests = [hashlib.sha256() for _ in items.names]
    for layer in (array.layer(number) for array in items.inputs for number in range(array.layers)):
        for digest, vector in zip(digests, layer, strict=True):
            digest.update(vector.tobytes())
    return replace(items, keys=[digest.digest() for digest in digests])
