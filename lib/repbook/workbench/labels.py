"""Labels that come apart from their items, and what kind of thing labels are: classes, quantities or neither."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repbook.data import NO_LABEL
from repbook.data.columns import LABEL_NAMES, Columns, FileError, fold, label_position
from repbook.data.text_files import as_classes, clean, named_columns, unreadable
from repbook.messages.errors import UserError
from repbook.messages.wording import counted, some
from repbook.workbench import sheets
from repbook.workbench.items import Items, Sheet
from repbook.workbench.numbers import as_numbers, not_numbers

MOST_CLASSES = 2000
_LIST = re.compile(r"""[\[({]('.*'|".*")[, ]+('.*'|".*")[\])}]|\[\d+([, ]+\d+)+\]""")
_QUANTITY = re.compile(r"\b(rating|star|score|price|cost|age|amount|count|duration|value|vote)s?\b")


def as_text(column: pd.Series) -> list[str]:
    """Every kind of missing value becomes empty, and a list of one value is that value."""
    cells = [[*cell] if pd.api.types.is_list_like(cell) else [cell] for cell in column.tolist()]
    if several := [row for row, cell in enumerate(cells) if cell[1:]]:
        raise UserError(f"'{column.name}' has several values for an item, at index {several[0]}. Give one for each.")
    return ["" if not cell or pd.isna(cell[0]) else clean(cell[0]) for cell in cells]


def read_labels(labels: Any, column: str | None, encoding: str | None, name: str = "label") -> Sheet:
    """From a table, a .npy file or a list."""
    if not isinstance(labels, str | Path):
        name = str(getattr(labels, "name", None) or name)
        cells = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        return Sheet(pd.DataFrame({name: pd.Series(cells, dtype=object)}), [], label=name)
    path = Path(labels).expanduser()
    try:
        if path.suffix.lower() == ".npy":
            return read_labels(np.atleast_1d(np.load(path, allow_pickle=False).squeeze()), None, None)
        grid = sheets.read_grid(path, Columns(column or "label"), encoding)
        position = label_position(grid, column)
    except (FileError, OSError) as error:
        raise unreadable(labels, error) from None
    except (ValueError, EOFError):
        raise UserError(f"'{labels}' is damaged, or holds Python objects. Save it as numbers or strings.") from None
    header = grid.names[position] if grid.has_header and grid.unit != "record" else ""
    if header and grid.header_is_a_guess and not column and fold(header) not in LABEL_NAMES:
        if header in named_columns(grid)[header]:  # A header does not come again as a label.
            grid.rows, grid.names = [(1, grid.names), *grid.rows], [str(at + 1) for at in range(len(grid.names))]
        else:
            grid.notes.append(f"Took '{header}' as the header of {path.name}, not as a label.")
    sheet = sheets.of_grid(grid)
    return replace(sheet, places=[f"{own} of {path.name}" for own in sheet.places], label=sheet.table.columns[position])


def joined(items: Items, apart: Sheet, what: str) -> str:
    """Add its columns to the items' sheet, and return the name of its `label`. It may lack the rows that are empty."""
    sheet, values = items.sheet, as_text(apart.table[apart.label])
    while len(values) > len(sheet.table) and not values[-1]:
        values.pop()
    if len(values) not in (len(items), len(sheet.table)):
        counts = f"{len(values):,} values for {len(sheet.table):,} items"
        raise UserError(" ".join([f"The {what} have {counts}.", *apart.notes, "Give one for each, in order."]))
    rows = items.rows if len(values) == len(items) else np.arange(len(values))
    names = {name: f"{name} ({what})" if name in sheet.table else name for name in apart.table}
    added = apart.table[: len(rows)].rename(columns=names).set_axis(rows).reindex(range(len(sheet.table)))
    sheet.table = pd.concat([sheet.table, added.set_axis(sheet.table.index)], axis=1)
    moved = dict(zip(rows, apart.places, strict=False))  # A label is corrected in its own file.
    sheet.places = [moved.get(row, place) for row, place in enumerate(sheet.places)]
    sheet.notes += apart.notes
    return names[apart.label]


def labelled(items: Items, kind: str) -> Items:
    """The items with the labels of their sheet, if a probe can learn from those."""
    if items.sheet.label is None:
        return items
    typed = as_text(items.sheet.table[items.sheet.label].iloc[items.rows])
    counts, merged = Counter(typed), list[str]()
    # Two cases of one letter that are both common are no slip of a typist's.
    letters = any(len(own) == 1 and own.isupper() and 0.5 <= counts[own.lower()] / counts[own] <= 2 for own in counts)
    labels = [label or NO_LABEL for label in typed] if kind == "exact" or letters else as_classes(typed, merged)
    items.notes.extend(f"{note} To keep them apart, set label_kind=exact." for note in merged)
    if missing := Counter(own or "empty" for own, label in zip(typed, labels, strict=True) if label == NO_LABEL):
        items.notes.append(f"Found {counted(missing.total(), 'item')} without a label ({some(list(missing))}).")
    items = replace(items, labels=labels)
    if (items := replace(items, quantities=_quantities(items, kind))).has_labels:
        return items
    items.notes.append("The labels are not used, as a probe needs two classes with at least two items each.")
    return replace(items, labels=None)


def _quantities(items: Items, kind: str) -> np.ndarray | None:
    """The labels as numbers if they are quantities, or None if they are classes. Anything else is refused."""
    labels, notes = pd.Series(items.labels, name=items.sheet.label).replace(NO_LABEL, ""), items.notes
    counts, words = Counter(filter(None, labels)), not_numbers(labels)
    if kind == "auto":
        _refuse_several(items, counts)
    numeric = kind in ("auto", "quantities") and len(counts) > 1 and words.mean() <= 0.1
    numbers = as_numbers(labels.to_frame())[:, 0] if numeric else np.zeros(0)
    values, repeats = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if kind == "quantities" and len(values) < 2:
        raise UserError(f"label_kind is quantities, but the labels are not varied numbers ({some(list(counts))}).")
    if kind == "auto" and len(values) > 2:
        whole, heading = not (values % 1).any(), fold(labels.name)
        # Classes are numbered from 0 or 1, with few gaps. Counts and prices are not, and have rare values.
        numbered = values[0] <= 1 and len(values) > 0.8 * np.ptp(values)
        ids = heading.endswith(("id", "index")) or (repeats.max() == 1 and np.ptp(values) < len(values))
        scattered = len(values) > 20 and repeats.min() < 3 and not numbered and not ids
        kind = "quantities" if not whole or scattered or _QUANTITY.search(heading) else "classes"
        notes.append(f"Took the labels' numbers as {kind}. To change that, set label_kind.")
    if kind == "quantities":
        if others := sorted({*labels[np.isnan(numbers)]} - {""}):
            notes.append(f"Took these labels as missing, since they are not numbers: {some(others)}.")
        return numbers
    if len(counts) > MOST_CLASSES or (len(counts) > 2 and 2 * list(counts.values()).count(1) > counts.total()):
        raise UserError(
            f"The {counts.total():,} labels have {len(counts):,} different values, as ids do. Classes must repeat, and "
            f"the limit is {MOST_CLASSES:,}. Choose another label_column, or none, or set label_kind=quantities."
        )
    return None


def _refuse_several(items: Items, counts: Counter[str]) -> None:
    """A cell holds several labels if it is written as a list, or if two of its parts are labels by themselves."""
    for label in counts:
        parts = {part.strip() for part in re.split(r"[,;|]", label)}
        if _LIST.fullmatch(label) or (len(parts & counts.keys()) > 1 and not re.fullmatch(r"\d+(,\d{3})+", label)):
            place = items.sheet.places[items.rows[(items.labels or []).index(label)]]
            remedy = "Give each item one. If that is one class's name or one number, set label_kind."
            raise UserError(f"In {place}, '{label}' holds several labels. {remedy}")
