"""How chapters that run side by side share the cores and the terminal.

A short chapter spends much of its time on one core: importing, compiling, and training models too small for more.
"""

import io
import os
import sys
from collections.abc import Mapping, Sequence

import joblib
import psutil
from tqdm import tqdm

from repbook.edition.parameters import Request
from repbook.settings import environment

AT_ONCE = 2
"""Each holds its own torch, data and models, and `quick` must fit in 6 GB however many cores there are."""

NEEDED_BYTES = 4 * 10**9

LONGEST = "vit-sweep"
"""It takes over twice as long as any other chapter, so it starts first. Otherwise half the cores would end idle."""


def thread_limits(requests: Sequence[Request], variables: Mapping[str, str]) -> dict[str, str] | None:
    """The variables that give each chapter its share of the cores, or None if they should run one after another.

    The long profiles fill every core with their own sweeps, and a cluster is busy with one chapter's.
    """
    short = all(request.settings.profile in ("smoke", "quick") for request in requests)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(joblib.cpu_count(), int(asked)) if asked.isdecimal() else joblib.cpu_count()
    room = min(len(requests), cores, environment.workers() or cores) >= AT_ONCE
    if os.name != "posix" or not short or not room or environment.SCHEDULER in variables:
        return None
    if psutil.virtual_memory().available < NEEDED_BYTES:
        return None
    return dict.fromkeys(environment.THREAD_VARIABLES, str(cores // AT_ONCE))


class NamedLine(io.StringIO):
    """A chapter's standard error. Its progress bar gets a line of its own, and its messages get its name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._unfinished = name, ""
        self._line = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, file=sys.stderr)

    def write(self, text: str) -> int:
        *finished, self._unfinished = (line.rpartition("\r")[2] for line in (self._unfinished + text).split("\n"))
        for line in filter(str.strip, finished):
            tqdm.write(f"{self._name}: {line.rstrip()}", file=sys.stderr)
        self._line.set_description_str(self._unfinished.rstrip())
        return len(text)

    def close(self) -> None:
        if not self.closed:
            self.write("\n")
            self._line.close()
        super().close()
