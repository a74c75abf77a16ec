"""Items that belong together, such as one person's messages or altered copies of one photograph."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from repbook.data.columns import fold
from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion
from repbook.workbench.items import Items
from repbook.workbench.neighbours import Rows

FEWEST = 5
GROUP_COLUMN = re.compile(
    r"(user|author|patient|participant|speaker|customer|group|session|conversation|thread)s? ?(id|name)?|.+ id"
)
_STEMS = (r"(.*?\d)[\W_].*", r"(.+)[\W_].+")
"""A file's name up to the end of its first number, as in scan12_flipped, or else without its last part."""
_ROBOFLOW = re.compile(r"\.rf\.\w+$")


def find_groups(asked: str | None, items: Items) -> Rows | None:
    """Each item's group, from the column that was asked for, or else from what the columns or the file names show."""
    if asked == "none":
        return None
    table, targets, notes = items.sheet.table.iloc[items.rows], items.targets, items.notes
    columns = {str(name): table[name] for name in table if name != items.sheet.label}
    if asked:
        if not (names := [name for name in columns if fold(name) == fold(asked)]):
            raise UserError(f"There is no column '{asked}' for groups. {suggestion(asked, columns, 'others')}")
        return _used(_numbered(columns[names[0]]), f"'{names[0]}'", notes)
    found = {f"'{name}'": _numbered(values) for name, values in columns.items() if GROUP_COLUMN.fullmatch(fold(name))}
    for title, groups in sorted(found.items(), key=lambda pair: pair[1].max()):
        if _can_be_dealt(groups, targets, 0.99):
            return _used(groups, title, notes)
        if groups.max() + 1 < len(groups):
            notes.append(f"Did not group by {title}, as it has too few values in each class. Its items may be related.")
    stems = [PurePosixPath(file).stem for file in items.names if items.kind == "image"]
    if any(map(_ROBOFLOW.search, stems)):
        return _used(_numbered([_ROBOFLOW.sub("", stem) for stem in stems]), "their names before '.rf.'", notes)
    # Where each class numbers its own files, equal names mean nothing.
    scopes = targets if len(set(stems)) < len(stems) else np.zeros(len(stems))
    for pattern in _STEMS if stems else ():
        shared = [re.sub(f"^{pattern}$", r"\1", stem) for stem in stems]
        groups = _numbered([f"{scope}/{stem}" for scope, stem in zip(scopes, shared, strict=True)])
        if _can_be_dealt(groups, targets, 0.5):
            commonest = shared[np.bincount(groups)[groups].argmax()]
            return _used(groups, f"the stem of their file names, such as {commonest}", notes)
    return None


def _numbered(values: Iterable[Any]) -> Rows:
    """An item without a value is a group of its own."""
    names = [row if pd.isna(value) or value == "" else str(value) for row, value in enumerate(values)]
    return pd.factorize(pd.Series(names))[0]


def _can_be_dealt(groups: Rows, targets: Rows, most: float) -> bool:
    """Whether some items share a group, and the typical item's group holds at `most` that share of its class."""
    table = pd.DataFrame({"group": groups, "target": targets})
    shares = table.groupby(["target", "group"]).transform("size") / table.groupby("target").transform("size")
    return FEWEST <= groups.max() + 1 < len(groups) and shares.median() <= most


def _used(groups: Rows, title: str, notes: list[str]) -> Rows:
    notes.append(f"Grouped the items by {title}. Each of the {groups.max() + 1:,} groups stays in one fold.")
    return groups
