"""Phrases that messages and pages share."""

import difflib
import re
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """A text with its control characters written out, as a terminal would obey them. Tabs and new lines stay."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


def duration(seconds: float) -> str:
    """A time in the unit that a person would use."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.1f} seconds" if seconds < 10 else f"{seconds:.0f} seconds"


def suggestion(name: str, known: Iterable[str], kind: str) -> str:
    """The known name that is nearest to a mistyped one, or else all of them. `kind` is a plural noun."""
    names = list(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"The {kind} are: {', '.join(names)}."


def counted(count: int, thing: str) -> str:
    """A number of things, such as "1 line" or "2,000 lines"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def some(items: Sequence[object]) -> str:
    """The first five items, to show what a count is made of."""
    return ", ".join(map(str, items[:5])) + (", …" if items[5:] else "")
