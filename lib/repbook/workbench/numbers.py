"""Numbers as people write them: with a decimal point or a comma, with marks between thousands, or missing."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from repbook.data.text_files import MISSING
from repbook.messages.errors import UserError

_NUMBER = r"[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_DRESS = {r"[ '’](\d{3})": r"\1", "^[$€£] ?| ?[$€£%]$": "", "−": "-", "(?i)^true$": "1", "(?i)^false$": "0"}
_DRESS |= {r"^\((.+)\)$": r"-\1", r"^(.+)-$": r"-\1"}  # Accountants' negative numbers.


def not_numbers(column: pd.Series) -> pd.Series:
    """For each cell that is not missing, whether it is anything but a number."""
    words = pd.Series(np.isnan(_readings(column)).all(axis=0))
    missing = words if column.dtype.kind in "biuf" else column.astype("string").fillna("").str.fullmatch(MISSING)
    return words[~missing.to_numpy(bool)]


def as_numbers(table: pd.DataFrame) -> Float[np.ndarray, "row column"]:
    """NaN stands for anything else. The decimal mark is the one under which more of the cells are numbers."""
    point, comma = np.stack([_readings(column) for _, column in table.items()], axis=-1)
    if lead := np.isnan(comma).sum() - np.isnan(point).sum():
        return point if lead > 0 else comma
    for at in np.flatnonzero((marked := np.abs(point - comma) > 0).any(axis=0)):
        row, beside_hundreds = marked[:, at].argmax(), (np.abs(point[~marked[:, at], at]) >= 100).any()
        # 1,353 beside 979 is a whole number, and 1.353 without such a neighbour is a fraction. The rest is in doubt.
        if not beside_hundreds if "," in str(cell := table.iat[row, at]) else beside_hundreds and len(table) >= 10:
            meanings = f"{point[row, at]:.10g} or {comma[row, at]:.10g}"
            raise UserError(f"'{cell}' in '{table.columns[at]}' may be {meanings}. Save it with two or four decimals.")
    return point


def _readings(column: pd.Series) -> Float[np.ndarray, "2 row"]:
    """The cells with a point as the decimal mark, and with a comma."""
    if column.dtype.kind in "biuf":
        return np.stack([column.to_numpy(float, na_value=np.nan)] * 2)
    text = column.astype("string").fillna("").str.normalize("NFKC")
    for pattern, plain in _DRESS.items():
        text = text.str.replace(pattern, plain, regex=True)
    both = text, text.str.replace(".", "\0").str.replace(",", ".").str.replace("\0", ",")
    return np.array([own.str.replace(",", "").where(own.str.fullmatch(_NUMBER), "nan") for own in both], float)
