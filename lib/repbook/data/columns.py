"""Which row of a table names its columns, and which columns hold the texts and the labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any, NamedTuple

from repbook.messages.wording import counted

# fmt: off
TEXT_NAMES = (
    "text", "texts", "tweet", "tweets", "tweet text", "full text", "sentence", "sentences", "review", "reviews",
    "review text", "comment", "comments", "comment text", "message", "content", "body", "document", "story",
    "utterance", "abstract", "title", "headline", "question", "answer", "prompt", "response",
)
LABEL_NAMES = (
    "label", "labels", "class", "category", "target", "sentiment", "topic", "intent", "emotion", "genre", "tag",
    "rating", "stars",
)
# fmt: on
HEADER_DEPTH = 30
"""How many rows are searched for the header."""

_SAMPLE = 20_000
"""How many rows are looked at to tell what a column holds."""

_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")
_POSITION = re.compile(r"\d{1,2}")
_ID = re.compile(r"(.* )?(id|idx|index|no|nr|row)|#|unnamed: \d+|")

Row = tuple[int, list[Any]]
"""A row's number in its file, from 1, and its cells."""


class FileError(Exception):
    """What is wrong with a file and how to put it right, to follow the file's name in a message."""


@dataclass
class Table:
    """Named columns over rows, which may be shorter or longer than `names`. `unit` is what its format calls a row.

    The columns of a table that has no header are named by their numbers, from 1. `width` counts the cells of a
    grid's first row, with the empty ones at its end. `sheet_rows` has the row in a spreadsheet for each line of a CSV.
    """

    names: list[str]
    rows: list[Row]
    unit: str
    notes: list[str] = field(default_factory=list)
    header_is_a_guess: bool = False
    has_header: bool = True
    running_text: bool = False
    separator: str | None = None
    width: int = 0
    sheet_rows: dict[int, int] = field(default_factory=dict)


class Columns(NamedTuple):
    """The columns that the user asked for, each by its name or its number."""

    text: str | None = None
    label: str | None = None


def fold(name: Any) -> str:
    """A column's name without regard to case, spacing or underscores."""
    text = unicodedata.normalize("NFKC", "" if name is None else str(name))
    return " ".join(text.replace("_", " ").replace("\ufeff", "").casefold().split())


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(rows: Sequence[Row], text_column: str | None) -> tuple[tuple[int, ...], int] | None:
    """The strength and position of the first best row that names a text column, or None if no row does."""
    named = bool(text_column) and not _POSITION.fullmatch(fold(text_column))
    wanted = {fold(text_column)} if named else set(TEXT_NAMES)
    top = [[fold(cell) for cell in cells] for _, cells in rows[: 2 * HEADER_DEPTH]]
    candidates = []
    for position, names in enumerate(top[:HEADER_DEPTH]):
        if not (hits := [column for column, name in enumerate(names) if name in wanted]):
            continue
        known = sum(name in wanted or name in LABEL_NAMES for name in names)
        # A word such as "review" may be a value: it comes again, or it is not at the top and stands beside data.
        again = any(other != names and other[hits[0] :][:1] == [names[hits[0]]] for other in top)
        if any(map(any, top[:position])):
            if known < 2 and (again or any(_NUMBER.fullmatch(name) or _is_prose(name) for name in names)):
                continue
        elif known < 2 and again and not named and any(map(_is_prose, names)):
            continue
        candidates.append(((known, "text" in names, sum(map(bool, names))), position))
    return max(candidates, key=lambda candidate: candidate[0], default=None)


def under_header(rows: list[Row], asked: Columns, unit: str) -> Table:
    """Split a grid at its header. If no row names a text column, that is the first of the widest rows, or none."""
    if found := find_header(rows, asked.text):
        position = found[1]
    else:
        filled = [[not is_blank(cell) for cell in cells] for _, cells in rows[:HEADER_DEPTH]]
        widths = [1 + sum(row[1:]) if any(row) else 0 for row in filled]  # pandas gives its index column no name.
        if not any(widths):
            raise FileError("it is empty")
        usual = max(set(widths) - {0}, key=lambda width: (widths.count(width), width))
        position = next(place for place, width in enumerate(widths) if width >= usual)
    number, first = rows[position]
    names = ["" if cell is None else str(cell).strip() for cell in first]
    table = Table(names, rows[position + 1 :], unit, header_is_a_guess=found is None, width=len(names))
    # A last column that has no name, and has gaps, is no column: its cells have spilled out of the others.
    lengths = [len(cells) for _, cells in table.rows[:_SAMPLE] if not all(map(is_blank, cells))]
    while not names[-1] and len(_sample(table, len(names) - 1)) < max(1, len(lengths)):
        names.pop()
    if not found and _is_data(table, asked):
        table.names, table.rows = [str(column + 1) for column in range(len(names))], rows[position:]
        table.has_header, table.width = False, mode(lengths or [table.width])
        table.notes.append(f"Found no header, so {unit} {number} is read as data.")
    elif not found and _POSITION.fullmatch(fold(asked.text)):
        table.notes.append(f"Took {unit} {number} as the header. If it is data, put a header above it.")
    if above := sum(not all(map(is_blank, cells)) for _, cells in rows[:position]):
        table.notes.append(f"Skipped {counted(above, unit)} above the table, which starts on {unit} {number}.")
    if sum(map(bool, table.names)) > 1:
        _drop_furniture(table)
    return table


def holds_classes(cells: Sequence[Any]) -> bool:
    """Whether a column is a few short values that come again and again."""
    values = set(map(fold, cells))
    return 2 * len(values) <= len(cells) and not all(map(_is_prose, values))


def choose_columns(table: Table, text_column: str | None, label_column: str | None) -> tuple[int, int | None]:
    """The positions of the texts and of the labels. A choice that the table does not settle is refused."""
    folded = [fold(name) for name in table.names]
    unlabelled = label_column is not None and fold(label_column) in ("", "none") and "none" not in folded
    label = named_column(table, label_column, "label_column") if label_column and not unlabelled else None
    if text_column:
        text = named_column(table, text_column, "text_column")
    elif (text := usual_column(table, TEXT_NAMES, label, "text")) is None:  # type: ignore[assignment]
        text = _only_prose(table, label)
    if text == label:
        raise FileError(f"'{table.names[text]}' cannot hold both the texts and the labels. {_listing(table)}")
    if label is None and not unlabelled:
        label = usual_column(table, LABEL_NAMES, text, "label") if table.has_header else _only_classes(table, text)
    unused = [name for column, name in enumerate(folded) if column not in (text, label) and not _ID.fullmatch(name)]
    if (unused or not table.has_header) and not unlabelled and not (text_column and label_column):
        labels = "no labels (set label_column)" if label is None else f"labels from '{table.names[label]}'"
        table.notes.append(f"Took texts from '{table.names[text]}' and {labels}. {_listing(table)}.")
    return text, label


def label_position(table: Table, label_column: str | None) -> int:
    """The position of the labels in a table that need hold nothing else."""
    if label_column:
        return named_column(table, label_column, "label_column")
    if (usual := usual_column(table, LABEL_NAMES, None, "label")) is not None:
        return usual
    others = [column for column, name in enumerate(table.names) if not _ID.fullmatch(fold(name))]
    return _at_most_one(table, others, "label") or 0


def _drop_furniture(table: Table) -> None:
    """Leave out what spreadsheets put among the data: units under the header, the header again, and a total."""
    filled = [row for row in table.rows if not all(map(is_blank, row[1]))]
    if not filled:
        return
    first, last = ([fold(cell) for cell in cells if not is_blank(cell)] for _, cells in (filled[0], filled[-1]))
    dropped = {}
    if all(re.fullmatch(r"\(.{1,12}\)|\[.{1,12}\]", cell) for cell in first):
        dropped[filled[0][0]] = "holds units"
    if re.fullmatch(r"(grand )?totals?:?", last[0]) and all(re.fullmatch(r"[-\d.,]+|=.*", c) for c in last[1:]):
        dropped[filled[-1][0]] = "is a total"
    dropped |= {number: "repeats the header" for number, cells in filled if cells[: len(table.names)] == table.names}
    table.rows = [row for row in table.rows if row[0] not in dropped]
    for reason in dict.fromkeys(dropped.values()):
        numbers = [number for number in dropped if dropped[number] == reason]
        others = f", and {len(numbers) - 1:,} more like it" if numbers[1:] else ""
        table.notes.append(f"Skipped {table.unit} {numbers[0]}, which {reason}{others}.")


def named_column(table: Table, name: str, parameter: str) -> int:
    """The column of that name, or else of that number."""
    columns = [column for column, other in enumerate(table.names) if other == name]
    columns = columns or [column for column, other in enumerate(table.names) if fold(other) == fold(name)]
    if len(columns) > 1:
        raise FileError(f"{len(columns)} columns are called '{name}'. Rename all but one. {_listing(table)}")
    if not columns and _POSITION.fullmatch(fold(name)) and 1 <= int(fold(name)) <= len(table.names):
        return int(fold(name)) - 1
    if not columns:
        raise FileError(f"it has no column '{name}'. Correct {parameter}. {_listing(table)}")
    return columns[0]


def usual_column(table: Table, names: Sequence[str], taken: int | None, kind: str) -> int | None:
    """The column with one of the usual names. The first of those names outranks the others."""
    folded = {column: fold(name) for column, name in enumerate(table.names) if column != taken}
    columns = [column for column, name in folded.items() if name == names[0]]
    columns = columns or [column for column, name in folded.items() if name in names]
    return _at_most_one(table, columns, kind)


def _only_classes(table: Table, text: int) -> int | None:
    """The one column of a table without a header that looks like labels."""
    samples = {column: _sample(table, column) for column in range(len(table.names)) if column != text}
    return _at_most_one(table, [column for column, cells in samples.items() if holds_classes(cells)], "label")


def _at_most_one(table: Table, columns: list[int], kind: str) -> int | None:
    if len(columns) > 1:
        either = " or ".join(f"'{table.names[column]}'" for column in columns)
        remedy = f"Set {kind}_column" + (" to one of them, or to none" if kind == "label" else "")
        raise FileError(f"the {kind}s could be in {either}. {remedy}. {_listing(table)}")
    return columns[0] if columns else None


def _only_prose(table: Table, label: int | None) -> int:
    """The one column that is not labels, identifiers or numbers, provided that the header is surely a header."""
    folded = [fold(name) for name in table.names]
    others = {c for c, name in enumerate(folded) if c == label or name in LABEL_NAMES or _ID.fullmatch(name)}
    columns = [
        column
        for column in range(len(folded))
        if column not in others
        and any(isinstance(cell, str) and not _NUMBER.fullmatch(cell) for cell in _sample(table, column))
    ]
    if not table.has_header:
        columns = [column for column in columns if not holds_classes(_sample(table, column))]
    sure = not table.header_is_a_guess or not table.has_header or any(folded[column] for column in others)
    if len(columns) == 1 and sure:
        return columns[0]
    raise FileError(f"it is not clear which column holds the texts. Set text_column. {_listing(table)}")


def _is_data(table: Table, asked: Columns) -> bool:
    """Whether the row that was taken for the names is like the rows below it."""
    names = [fold(name) for name in table.names]
    filled = [name for name in names if name]
    given = {fold(name) for name in asked if name and not _POSITION.fullmatch(fold(name))} - {"none"}
    numbered_by_pandas = len(filled) > 1 and filled == list(map(str, range(len(filled))))
    if numbered_by_pandas or given & set(names):
        return False
    rows = [row for row in table.rows[:_SAMPLE] if row[1][: len(names)] != table.names]
    below = [(name, _sample(replace(table, rows=rows), column)) for column, name in enumerate(names) if name]
    if any(name in map(fold, cells) and holds_classes([name, *cells]) for name, cells in below):
        return True
    for name, cells in below:
        numbers = bool(cells) and all(_NUMBER.fullmatch(fold(cell)) for cell in cells)
        # A class of one text is no surprise in a column that has others.
        closed = bool(cells) and min(Counter(map(fold, cells)).values()) > 1 and holds_classes(cells)
        if not _NUMBER.fullmatch(name) and (numbers or closed or name in LABEL_NAMES or _ID.fullmatch(name)):
            return False
    return any(_NUMBER.fullmatch(name) or _is_prose(name) for name in names)


def _is_prose(text: str) -> bool:
    return len(text.split()) > 3


def _sample(table: Table, column: int) -> list[Any]:
    return [cells[column] for _, cells in table.rows[:_SAMPLE] if column < len(cells) and not is_blank(cells[column])]


def _listing(table: Table) -> str:
    def short(cell: Any) -> str:
        return repr(text if len(text := str(cell)) <= 40 else f"{text[:39]}…")

    if table.has_header or not table.rows:
        start, names = "Its columns are", [short(name) for name in table.names if name]
    else:
        start = "It has no header, so text_column and label_column take numbers. Its columns start"
        names = [f"{name} with {short(cell)}" for name, cell in zip(table.names, table.rows[0][1], strict=False)]
    return f"{start}: {', '.join(names[:30])}{f' and {len(names) - 30} more' if names[30:] else ''}"
