"""CSV and TSV, whatever the separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, islice

from repbook.data.columns import (
    HEADER_DEPTH,
    Columns,
    FileError,
    Row,
    Table,
    find_header,
    fold,
    holds_classes,
    is_blank,
    under_header,
)

SEPARATORS = ("\t", ";", "|", ",")
"""Of two that split a file equally well, the one that is rarer in prose comes first."""
_NO_SEPARATOR = "\uffff"
"""Not a character, so a file of one column keeps the commas in its texts, quoted or not."""


def read_delimited(content: str, asked: Columns) -> Table:
    """Parse a table. Its separator is the one that gives the best header, as texts are full of all of them."""
    if fenced := re.fullmatch(r"\s*```\w*(\n.*\n)```\s*", content, re.DOTALL):
        content = fenced[1]
    if declared := re.match(r"(?i)sep=(.)(?=\n)", content):
        content, separator = content[declared.end() :], declared[1]
    else:
        separator = _separator(content, asked.text)
    table = under_header(rows := _all_rows(content, separator), asked, "line")
    table.separator, table.sheet_rows = separator, {line: n for n, (line, _) in enumerate(rows, 0 if declared else 1)}
    # A spreadsheet pads every row to the longest, the header too. A row that is longer still was written wrongly.
    for number, cells in table.rows:
        if not all(map(is_blank, cells[table.width :])):
            raise FileError(
                f"line {number} has {len(cells)} fields in a table of {table.width} columns. "
                f"Put a text that holds {separator!r} in double quotes"
            )
    return table


def looks_delimited(content: str) -> bool:
    """Whether a .txt file starts with a header, as Excel's "Unicode Text" does, or has labels set off by a tab."""
    for separator in SEPARATORS:
        if found := find_header(_top(content, separator), None):
            (known, _, width), position = found
            if known > 1 or (separator == "\t" and width > 1 and position < 3):
                return True
    rows = [line.split("\t") for line in content.split("\n") if line.strip()]
    if len(widths := set(map(len, rows))) > 1 or widths == {1}:
        return False
    return any(not any(map(is_blank, column)) and holds_classes(column) for column in zip(*rows, strict=True))


def _separator(content: str, text_column: str | None) -> str:
    tops = {separator: _top(content, separator) for separator in SEPARATORS}
    headers = {separator: found for separator, top in tops.items() if (found := find_header(top, text_column))}
    steadiest = max(SEPARATORS, key=lambda separator: _steadiness(tops[separator]))
    if not headers:
        return steadiest if _steadiness(tops[steadiest]) > 0.5 else _NO_SEPARATOR
    best = max(headers, key=lambda separator: (headers[separator][0], len(tops[separator][headers[separator][1]][1])))
    position = headers[best][1]
    names = tops[best][position][1]
    if len(names) > 1:
        return best
    # A lone "Reviews" above rows that all split alike is a title, and the real header is one that we do not know.
    if not text_column and fold(names[0]) != "text" and _steadiness(tops[steadiest][position + 1 :]) == 1:
        raise FileError(f"'{names[0]}' may be its one column or a title above several. Set text_column")
    return _NO_SEPARATOR


def _steadiness(rows: list[Row]) -> float:
    """The share of rows that have the most common number of fields, if that is more than one."""
    widths = [len(cells) for _, cells in rows if not all(map(is_blank, cells))]
    return max((widths.count(width) / len(widths) for width in set(widths) - {1}), default=0.0)


def _top(content: str, separator: str) -> list[Row]:
    return list(islice(_rows(content[:1_000_000], separator, strict=False), 2 * HEADER_DEPTH))


def _all_rows(content: str, separator: str) -> list[Row]:
    """Many files are written with no quoting, so a quotation mark may be just that. Their lines all split alike."""
    lines = content.removesuffix("\n").split("\n")
    body = list(dropwhile(lambda line: separator not in line, filter(str.strip, lines)))  # Below any title.
    steady = len({line.count(separator) for line in body}) == 1
    # Commas are in most prose, so a file that they separate must have its quoting right.
    unquoted = steady and (separator == "\t" or (separator != "," and not body[0].startswith('"')))
    try:
        rows = list(_rows(content, separator))
        # Two stray marks can pair up, and swallow the lines between them.
        if not unquoted or len(rows) == len(lines):
            return rows
    except FileError:
        if not unquoted and separator not in ("\t", _NO_SEPARATOR):
            raise
    return [(number, line.split(separator)) for number, line in enumerate(lines, 1)]


def _rows(content: str, separator: str, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise FileError(
            f'the quotation marks that start on line {start} do not pair up. Inside a quoted text, write each " as ""'
        ) from None
