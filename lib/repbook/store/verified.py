"""Changes to repbook's code that have been shown to alter no result. `repbook verify --accept` keeps the list.

`verified.json` has the hash of each package of the training `loop` as it was last verified, and groups of hashes of
code that gives the `same` results. Its `earlier` hashes are those under which releases that still counted the wording
of messages knew a definition, so that what they stored is found.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from repbook.settings import environment
from repbook.store.files import write_atomically

FILE = Path(__file__).with_suffix(".json")


def is_the_loop(package: str, code: str) -> bool:
    """Whether this is the hash of one of the loop's packages as it was last verified."""
    return environment.on_trial() or _listed()["loop"].get(package) == code


def alike(code: str) -> list[str]:
    """This hash, and then those of other code whose results it may use. Code that is on trial may use any."""
    groups = (group for group in _listed()["same"] if code in group or environment.on_trial())
    return list(dict.fromkeys([code, *(other for group in groups for other in group)]))


def accepts(stored: str, code: str) -> bool:
    """Whether a result that notes the hash `stored` is good for today's `code`. Early releases noted none."""
    return not stored or environment.on_trial() or stored in alike(code)


def as_released(definition: str) -> str:
    """The hash by which stored results know a function, class or constant that has this hash."""
    return _listed()["earlier"].get(definition, definition)


def accept(loop: Mapping[str, str], pairs: Iterable[Iterable[str]]) -> None:
    """Note that the loop has been verified with these hashes, and that each pair of hashes gives the same results."""
    groups = [set(group) for group in _listed()["same"]]
    for pair in map(set, pairs):
        joined = pair.union(*(group for group in groups if group & pair))
        groups = [group for group in groups if not group & pair] + [joined]
    listed = _listed() | {"loop": dict(loop), "same": sorted(map(sorted, groups))}
    write_atomically(FILE, f"{json.dumps(listed, indent=1)}\n".encode())
    _listed.cache_clear()


@cache
def _listed() -> dict[str, Any]:
    return json.loads(FILE.read_bytes())
