"""From whatever a reader gives to items without labels, in the same way for `examine` and for `predict`."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ImageOps

from repbook.data import Source, list_images
from repbook.data.columns import Columns, FileError, Table, choose_columns, fold
from repbook.data.image_files import ImageError
from repbook.data.image_folders import SPLITS, metadata_of
from repbook.data.shown_images import shown_alike
from repbook.data.tables import table_of
from repbook.data.text_files import every_text, unreadable
from repbook.messages.errors import UserError
from repbook.messages.progress import counted as in_turn
from repbook.messages.wording import counted, some
from repbook.workbench import arrays, sheets
from repbook.workbench.items import Items, Sheet, opened

PIXELS = 16
"""The side of the small copy of each image, which the baseline reads."""


def open_items(data: Any, asked: Columns, encoding: str | None, labels: Sequence[str] = (), like: Any = None) -> Items:
    """`labels` are those that came apart from the data. `like` is a classifier's `Description` of what it reads."""
    if isinstance(data, str | Path) and not (data := Path(data).expanduser()).exists():
        raise UserError(f"There is no file or folder '{data}'. Check its name and its folder.")
    on_disk = isinstance(data, Path)
    name = data.resolve().name if on_disk else "from Python"
    source = Source(name, "real", f"Your own data: {name}")
    try:
        if on_disk and data.is_dir():
            return _folder(data, asked, source)
        if data.suffix.lower() in arrays.SUFFIXES if on_disk else _is_arrays(data):
            vectors, lists = arrays.read_arrays(data)
            sheet = sheets.of_frame(pd.DataFrame(lists, range(vectors[0].shape[-2])))
            sheet.label = sheets.label_of(sheet, asked.label, arrays.LABEL_NAMES)
            return Items("array", vectors, sheet.places, sheet, np.arange(len(sheet.places)), source)
        if on_disk or isinstance(data, pd.DataFrame):
            return _table(data, asked, encoding, source, labels, like)
    except (FileError, OSError) as error:
        raise unreadable(data if on_disk else "DataFrame", error) from None
    listed = data if isinstance(data, pd.Series) else pd.Series([*data] if isinstance(data, Iterable) else [data])
    texts = listed.astype(object).fillna("").tolist()
    if bad := [row for row, text in enumerate(texts) if not isinstance(text, str)]:
        raise UserError(f"The item at index {bad[0]} is not a string. Give texts, an array, or a path.")
    sheet = sheets.of_frame(listed.to_frame().iloc[:, :0])
    if empty := [row for row, text in enumerate(texts) if not text.strip()]:
        sheet.notes.append(f"Skipped {counted(len(empty), 'empty text')} (from 0: {some(empty)}).")
    return _texts(texts, sheet, source)


def _is_arrays(data: Any) -> bool:
    return isinstance(data, Mapping) or (getattr(data, "ndim", 1) > 1 and not isinstance(data, pd.DataFrame))


def _texts(texts: list[str], sheet: Sheet, source: Source) -> Items:
    rows = np.flatnonzero([bool(text.strip()) for text in texts])
    return Items("text", kept := [texts[row] for row in rows], kept, sheet, rows, source)


def _table(data: Any, asked: Columns, encoding: str | None, source: Source, labels: Sequence[str], like: Any) -> Items:
    """A table holds vectors if it has only numbers beside its labels, its groups and its ids. Any other holds texts."""
    fitted, grid = like.columns if like and not asked.text else [], None
    if isinstance(data, Path):
        with suppress(FileError):  # A name helps to find the header, but plain lines have none.
            grid = sheets.read_grid(data, Columns(fitted[0], "none"), encoding) if fitted else None
        grid = grid if grid and grid.has_header and fitted[0] in grid.names else sheets.read_grid(data, asked, encoding)
    sheet = sheets.of_grid(grid) if grid else sheets.of_frame(data)
    if like.kind == "array" if like else not asked.text:
        sheet.reads = sheets.matched(sheet, fitted) if fitted else sheets.features_of(sheet, asked.label, labels)
        if sheet.reads:
            rows, vectors = sheets.vectors_of(sheet)
            places = [sheet.places[row] for row in rows]
            return Items("array", arrays.read_arrays(vectors)[0], places, sheet, rows, source)
    grid = grid or table_of(data)
    text_at, label_at = choose_columns(grid, asked.text or _text_column(grid, fitted), asked.label)
    texts, names = every_text(grid, text_at, label_at), sheet.table.columns
    label, reads = None if label_at is None else names[label_at], [] if grid.running_text else [names[text_at]]
    return _texts(texts, replace(sheet, notes=grid.notes, label=label, reads=reads), source)


def _text_column(grid: Table, fitted: list[str]) -> str | None:
    """The one that a classifier was fitted to. A number names a column only in another table without a header."""
    if not fitted or grid.names in (["text"], ["1"]) or (grid.has_header and fitted[0].isdigit()):
        return None
    if fold(fitted[0]) not in map(fold, grid.names):
        raise FileError(f"it lacks the classifier's column '{fitted[0]}'. Set text_column to one of {some(grid.names)}")
    return fitted[0]


def _folder(folder: Path, asked: Columns, source: Source) -> Items:
    listing = list_images(folder)
    labels = {listing.root / path: "" for path in listing.unlabelled} | {own.path: own.label for own in listing.files}
    if not (paths := sorted(labels)):
        raise UserError(f"The folder '{folder}' holds no images. For texts or arrays, give the file itself.")
    names = [path.relative_to(listing.root).as_posix().encode(errors="replace").decode() for path in paths]
    table = pd.DataFrame(metadata_of(listing.root, paths)).fillna("")
    if len(table.columns) and "label" not in table and not asked.label and {*map(fold, listing.classes)} <= {*SPLITS}:
        raise FileError(f"its metadata has no 'label'. Set label_column to none, or to one of {some(list(table))}")
    unread = {why: [n for n in own if not (table.size and "metadata." in n)] for why, own in listing.skipped.items()}
    skipped = {why: own for why, own in unread.items() if own and own != listing.unlabelled}
    table = table.assign(label=[labels[path] for path in paths]) if listing.files else table
    sheet = Sheet(table, names, replace(listing, skipped=skipped).notes)
    sheet.label = sheets.label_of(sheet, asked.label, ["label"])
    return Items("image", paths, names, sheet, np.arange(len(paths)), source)


def of_images(images: list[Any], source: Source) -> Items:
    """Images from Python: paths, Pillow images or arrays."""
    names = [str(own) if isinstance(own, Path) else f"image {row}" for row, own in enumerate(images)]
    sheet = Sheet(pd.DataFrame(index=range(len(names))), names)
    return Items("image", shown_alike(images), names, sheet, np.arange(len(names)), source)


def readable_images(items: Items) -> Items:
    """Those that can be opened, each with its key and a small copy."""
    inputs = shown_alike(items.inputs)
    small, keys, faults = {}, [], []
    for row in in_turn(range(len(items)), "Reading images"):
        try:
            image = opened(inputs[row])
        except ImageError:
            faults.append(items.names[row])
        else:
            keys.append(hashlib.sha256(image.tobytes()).digest())
            small[row] = np.asarray(ImageOps.fit(image, (PIXELS, PIXELS))).ravel()
    if faults:
        items.notes.append(f"Skipped {counted(len(faults), 'image')} that cannot be read ({some(faults)}).")
    inputs, names, pixels = [inputs[n] for n in small], [items.names[n] for n in small], np.array([*small.values()])
    return replace(items, inputs=inputs, names=names, rows=items.rows[list(small)], keys=keys, pixels=pixels)
