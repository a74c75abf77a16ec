"""A reader's table: where its rows stand, and which of its columns are the labels and the coordinates of a vector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repbook.data.columns import (
    LABEL_NAMES,
    TEXT_NAMES,
    Columns,
    FileError,
    Table,
    fold,
    holds_classes,
    named_column,
    usual_column,
)
from repbook.data.tables import read_table
from repbook.data.text_files import clean, named_columns
from repbook.messages.wording import counted, some
from repbook.workbench.groups import GROUP_COLUMN
from repbook.workbench.items import Sheet
from repbook.workbench.numbers import as_numbers, not_numbers

_NEVER_FEATURES = ("label", "labels", "class", "target", "id", "idx", "index", "level 0", "#")


def read_grid(path: Path, asked: Columns, encoding: str | None) -> Table:
    """An empty line is no row, except between the lines of a single column."""
    grid = read_table(path, asked, encoding)
    last = max((number for number, cells in grid.rows if cells), default=0) if len(grid.names) == 1 else 0
    grid.rows = [(number, cells) for number, cells in grid.rows if cells or number < last or grid.unit != "line"]
    return grid


def of_grid(grid: Table) -> Sheet:
    """A text with line breaks makes a line's number differ from that of its row in a spreadsheet."""
    unit, rows = grid.unit.replace("row", "sheet row" if grid.width else "record"), grid.sheet_rows
    places = [f"{unit} {n}" + f", sheet row {rows.get(n)}" * (rows.get(n, n) != n) for n, _ in grid.rows]
    return Sheet(pd.DataFrame(named_columns(grid)), places, grid.notes)


def of_frame(frame: pd.DataFrame) -> Sheet:
    if frame.columns.has_duplicates:
        raise FileError(f"several columns are called '{frame.columns[frame.columns.duplicated()][0]}'. Rename them")
    unit = "row" if frame.index.equals(pd.RangeIndex(len(frame))) else "index"
    return Sheet(frame.copy(deep=False), [f"{unit} {name}" for name in frame.index])


def label_of(sheet: Sheet, asked: str | None, usual: Sequence[str]) -> Any:
    """The column that was asked for, or else the one with a usual name, or None."""
    if asked == "none":
        return None
    head = Table(list(map(str, sheet.table)), [], "row")
    at = named_column(head, asked, "label_column") if asked else usual_column(head, usual, None, "label")
    return None if at is None else sheet.table.columns[at]


def features_of(sheet: Sheet, asked: str | None, labels: Sequence[str]) -> list[Any]:
    """The columns that make a vector, or none if the table holds texts. It also settles the sheet's `label`."""
    table, names = sheet.table, {name: fold(name) for name in sheet.table}
    words = {name: not_numbers(table[name]) for name in table if not GROUP_COLUMN.fullmatch(names[name])}
    prose = [name for name in words if words[name].mean() > 0.1 and names[name] not in _NEVER_FEATURES]
    if "text" in names.values() or any(names[name] in TEXT_NAMES for name in prose):
        return []
    leaks = [n for n in words if labels and all(clean(a) == b for a, b in zip(table[n], labels, strict=False))]
    rest = [name for name in words if name not in (*prose, *leaks) and names[name] not in _NEVER_FEATURES]
    rest = [n for n in rest if len(words[n]) and not names[n].startswith("unnamed: ") and not _counts_rows(table[n])]
    if not rest:
        return []
    if (label := label_of(sheet, asked, LABEL_NAMES)) is None and not asked:
        classes = [n for n in prose if holds_classes([*table[n]]) and (rest[1:] or not names[n].isdigit())]
        label = classes[0] if len(classes) == 1 else label_of(sheet, None, ["y"])
    rest, prose = ([name for name in own if name != label] for own in (rest, prose))
    # Beside several numbers, a column of single words is a name or a code, and not what the table is about.
    if not rest or any(not rest[1:] or table[name].astype(str).str.contains("[^!-~]").mean() > 0.1 for name in prose):
        return []
    if label is not None and not asked and fold(label) != "label":
        sheet.notes.append(f"Took the labels from '{label}'. To change that, set label_column.")
    if aside := [name for name in table if name not in (label, *rest)]:
        sheet.notes.append(f"These columns are not part of the vectors: {some(aside)}.")
    sheet.label = label
    return rest


def _counts_rows(column: pd.Series) -> bool:
    """Whether it holds each whole number of a range once, or rising whole numbers that leave few of a range out."""
    numbers = pd.to_numeric(column, errors="coerce").dropna().astype(float)
    most = (3 if numbers.is_monotonic_increasing else 1) * len(numbers)
    return len(numbers) >= 10 and numbers.is_unique and not (numbers % 1).any() and np.ptp(numbers) < most


def matched(sheet: Sheet, fitted: Sequence[str]) -> list[Any]:
    """The columns that a classifier was fitted to, in its order."""
    own = {fold(name): name for name in sheet.table} | {str(name): name for name in sheet.table}
    if lacking := [f"'{name}'" for name in fitted if name not in own and fold(name) not in own]:
        raise FileError(f"it lacks the classifier's columns {some(lacking)}. Its own are {some(list(sheet.table))}")
    return [own[name if name in own else fold(name)] for name in fitted]


def vectors_of(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lack no number, and their vectors."""
    vectors = as_numbers(table := sheet.table[sheet.reads])
    gaps = list(table.columns[np.isnan(vectors).any(axis=0)])
    for name, row in ((name, words.idxmax()) for name in gaps if (words := not_numbers(table[name])).any()):
        raise FileError(f"in {sheet.places[row]}, '{table[name].iloc[row]}' under '{name}' is no number. Correct it")
    if skipped := [sheet.places[row] for row in np.flatnonzero(np.isnan(vectors).any(axis=1))]:
        sheet.notes.append(f"Skipped {counted(len(skipped), 'row')} with no number in {some(gaps)} ({some(skipped)}).")
    rows = np.flatnonzero(~np.isnan(vectors).any(axis=1))
    if not len(rows):
        raise FileError(f"every row lacks a number in one of {some(gaps)}. Fill those columns, or remove them")
    return rows, vectors[rows]
