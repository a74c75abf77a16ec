"""`repbook data` and `repbook store`: what is on this machine, as tables for the terminal."""

import sys
import time
from collections.abc import Sequence

from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.store import inventory


def show_data() -> int:
    """Print where each data set and model would come from. The status is 2 if a local copy is damaged."""
    from repbook.doctor import catalogue

    locations = catalogue.locate()
    _print_table([("NAME", "FROM", "DETAIL"), *((place.name, place.where, place.detail) for place in locations)])
    if any(place.where == "hub" for place in locations):
        print("\nWhat comes from the hub is downloaded when first used, or now by 'repbook data --fetch'.")
    return 2 if any(place.where == "damaged" for place in locations) else 0


def fetch_data(names: Sequence[str]) -> int:
    """Fetch the named data sets and models, or all, whatever became of those before. The status is 2 if any failed."""
    from repbook.doctor import catalogue

    status = 0
    for name in names or catalogue.NAMES:
        try:
            print(f"{name}: {catalogue.fetch(name).description}", flush=True)
        except UserError as error:
            print(f"repbook: {error}", file=sys.stderr)
            status = 2
    return status


def show_store(names: Sequence[str]) -> int:
    """Print the entries whose names start with one of `names`, or all."""
    if entries := _named(names):
        _print_table([("NAME", "STATE", "SIZE", "CHANGED", "WHAT"), *map(_row, entries)])
    print(f"{_total(entries)} in {environment.cache_dir()}")
    return 0


def clear_store(names: Sequence[str]) -> int:
    """Remove the entries whose names start with one of `names`, or all."""
    print(f"Removed {_total(inventory.clear(names))} from {environment.cache_dir()}")
    for entry in _named(names):
        print(f"Kept {entry.name}, which is in use.")
    return 0


def _named(names: Sequence[str]) -> list[inventory.Entry]:
    return [entry for entry in inventory.entries() if not names or entry.name.startswith(tuple(names))]


def _row(entry: inventory.Entry) -> tuple[str, ...]:
    changed = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified))
    return entry.name, entry.state, f"{entry.size / 1e6:.1f} MB", changed, entry.description


def _total(entries: Sequence[inventory.Entry]) -> str:
    megabytes = sum(entry.size for entry in entries) / 1e6
    return f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} ({megabytes:.1f} MB)"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
