"""Tables as CSV files that a spreadsheet opens safely."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def as_csv(rows: Iterable[Sequence[Any]], encoding: str = "utf-8-sig") -> bytes:
    """By default UTF-8 with a byte-order mark, as spreadsheets expect it."""
    content = io.StringIO()
    csv.writer(content).writerows(map(as_cell, row) for row in rows)
    return content.getvalue().encode(encoding, errors="replace")


def as_cell(value: Any) -> str:
    """A value as a spreadsheet should read it. A text that it would run as a formula gets an apostrophe in front."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0") if math.isfinite(value) else ""  # The fewest digits that lose none.
    text = "" if value is None or value is pd.NA or value is pd.NaT else str(value)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if formula and not re.fullmatch(r"[-+][\d.,]*\d([eE][-+]?\d+)?", text) else text
