"""A user's texts and labels, from a file as people save it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from repbook.data.columns import Columns, FileError, Table, choose_columns, is_blank
from repbook.data.tables import read_table
from repbook.data.texts import Texts
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import counted, some

NO_LABEL = "(no label)"
"""The label of a text whose label cell is empty, in a file where others have one."""

MISSING = r"(?i)#?n/?a|nan|null|none|<na>|[-–.?]?"
"""How a missing value is written among numbers."""

_LIST_OF_ONE = re.compile(r"\[('[^']*'|\"[^\"]*\"|\d*)\]")
"""How pandas writes such a list into a CSV file."""


def read_texts(
    path: str | Path,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    encoding: str | None = None,
) -> Texts:
    """Read texts, and labels if there are any, from CSV, TSV, JSON Lines, Parquet, xlsx or plain lines.

    Columns are found by their names, in any case, unless they are given by name or by number, from 1.
    `label_column="none"` reads no labels. The `encoding` is detected unless it is given. Texts keep their order and
    their duplicates. Whatever was skipped or assumed is printed, and kept in `notes`.
    """
    asked = Columns(*(None if column is None else str(column) for column in (text_column, label_column)))
    file = Path(path).expanduser()
    try:
        if file.is_dir():
            raise FileError("it is a folder. Give a file")
        texts = texts_of(read_table(file, asked, encoding), *asked)
    except (FileError, OSError) as error:
        raise unreadable(path, error) from None
    tell(file, texts.notes)
    return texts


def texts_of(table: Table, text_column: str | None, label_column: str | None) -> Texts:
    """The rows of a table that have a text."""
    text_at, label_at = choose_columns(table, text_column, label_column)
    texts, labels = every_text(table, text_at, label_at), None
    if label_at is not None:
        found = [label for label, text in zip(_column(table, label_at), texts, strict=True) if text]
        if any(found):
            if missing := (labels := as_classes(found, table.notes)).count(NO_LABEL):
                table.notes.append(f"Put {counted(missing, 'text')} without a label in the class '{NO_LABEL}'.")
        else:
            table.notes.append(f"The column '{table.names[label_at]}' is empty, so there are no labels.")
    return Texts([text for text in texts if text], labels, tuple(table.notes))


def every_text(table: Table, text_at: int, label_at: int | None) -> list[str]:
    """Each row's text, which may be empty. What is to be skipped joins the table's notes."""
    broken = _mend_spills(table, text_at, label_at)
    texts = dict(zip((number for number, _ in table.rows), _column(table, text_at), strict=True))
    if not any(texts.values()):
        raise FileError(f"its column '{table.names[text_at]}' holds no texts")
    if empty := [number for number, text in texts.items() if not text]:
        table.notes.append(f"Skipped {counted(len(empty), table.unit)} without a text ({some(empty)}).")
    return list((texts | dict.fromkeys(broken, "")).values())


def named_columns(table: Table) -> dict[str, list[str]]:
    """Each column as text. One without a name of its own is named as pandas would name it."""
    names = [name or f"Unnamed: {at}" for at, name in enumerate(table.names)]
    names = [f"{name}.{n}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]
    return {name: [clean(_cell(cells, at)) for _, cells in table.rows] for at, name in enumerate(names)}


def clean(cell: Any) -> str:
    """A cell as text: trimmed, with accents composed and one kind of space and line break. `NA` and `007` stay text."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    # Half an emoji, as left by cutting a tweet short, is valid JSON but stops a tokenizer.
    text = re.sub("[\ud800-\udfff]", "\ufffd", text).replace("\0", "").replace("\r\n", "\n").replace("\xa0", " ")
    return unicodedata.normalize("NFC", text).strip().lstrip("\ufeff")


def tell(path: Path, notes: Iterable[str]) -> None:
    """Print what was skipped or assumed in a file or a folder."""
    for note in notes:
        notify(f"{path.name}: {note}")


def unreadable(path: str | Path, error: FileError | OSError) -> UserError:
    if isinstance(error, FileNotFoundError):
        return UserError(f"There is no file '{path}'. Check its name and its folder.")
    return UserError(f"'{path}' cannot be read: {getattr(error, 'strerror', None) or error}.")


def _cell(cells: list[Any], at: int) -> Any:
    """A row may be short, and a list of one value is that value."""
    cell = cells[at] if at < len(cells) else None
    return next(iter(cell), None) if isinstance(cell, list) and len(cell) < 2 else cell


def _column(table: Table, at: int) -> list[str]:
    if several := [number for number, cells in table.rows if isinstance(_cell(cells, at), list | dict)]:
        raise FileError(
            f"in {table.unit} {several[0]}, '{table.names[at]}' holds several values. Give each text a "
            f"{table.unit} of its own with at most one label, or choose another column"
        )
    return [clean(_cell(cells, at)) for _, cells in table.rows]


def _mend_spills(table: Table, text_at: int, label_at: int | None) -> list[int]:
    """Cells beyond the named columns are a text that was split at its commas, or a remark. Returns the rows to skip."""
    width, rows = len(table.names), table.rows
    if not (spilled := [number for number, cells in rows if not all(map(is_blank, cells[width:]))]):
        return []
    found = f"Found {counted(len(spilled), table.unit)} with cells beyond the named columns ({some(spilled)})"
    if table.separator and text_at == width - 1:
        glue = f"{table.separator} "
        table.rows = [(n, [*cells[:text_at], glue.join(filter(None, cells[text_at:]))]) for n, cells in rows]
        table.notes.append(f"{found}, and joined those cells to the text.")
        return []
    table.notes.append(f"{found}, and left those cells out.")
    labels, over = {n: label_at is not None and tuple(cells[label_at:][:1]) for n, cells in rows}, set(spilled)
    usual = {False, *(label for number, label in labels.items() if number not in over)}
    if shifted := [number for number in spilled if labels[number] not in usual]:
        table.notes.append(
            f"Skipped {len(shifted):,} of them ({some(shifted)}), with a label that no whole {table.unit} has. "
            "It may be a piece of the text."
        )
    return shifted


def as_classes(labels: list[str], notes: list[str]) -> list[str]:
    """Give labels that differ only in how they were typed their most common spelling. NA among numbers is none."""
    if all(map(_LIST_OF_ONE.fullmatch, set(labels) - {""})):
        labels = [label.strip("[]").strip("'\"") for label in labels]
    words = {label for label in set(labels) if not re.fullmatch(r"[-+]?[\d.,]*\d", label)}
    if len(words) + 1 < len(set(labels)) and all(re.fullmatch(MISSING, word) for word in words):
        labels = ["" if label in words else label for label in labels]
    if all(re.fullmatch(r"(-?\d+(\.0)?)?", label) for label in set(labels)):
        labels = [label.removesuffix(".0") for label in labels]
    usual: dict[str, str] = {}
    spelling = {"": NO_LABEL}
    for label, _ in Counter(filter(None, labels)).most_common():
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        spelling[label] = usual.setdefault(key, label)
    if merged := [f"'{label}' as '{to}'" for label, to in spelling.items() if label and label != to]:
        notes.append(f"Read the label {some(merged)}.")
    return [spelling[label] for label in labels]
