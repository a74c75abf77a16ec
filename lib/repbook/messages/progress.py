"""What a long step tells the user. Plain text on stderr streams live under papermill and in JupyterLab."""

import sys
from collections.abc import Iterable, Mapping
from typing import Self, TypeVar

from tqdm import tqdm

from repbook.messages.wording import printable

Step = TypeVar("Step")


def notify(message: str) -> None:
    """Print a line without breaking a progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def counted(steps: Iterable[Step], title: str) -> Iterable[Step]:
    """The steps of a loop, with a bar that shows the time left once the loop has taken two seconds."""
    return tqdm(list(steps), printable(title), delay=2, mininterval=2, leave=False, file=sys.stderr)


class Progress:
    """One bar, with the time remaining, over runs of unequal cost. The shares `resumed` do not count as speed."""

    def __init__(self, title: str, costs: Mapping[str, float], resumed: Mapping[str, float] | None = None) -> None:
        self._costs, self._done = costs, dict(resumed or {})
        self._bar = tqdm(
            desc=printable(title),
            total=1.0,
            initial=self._share(),
            bar_format="{desc}: {percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} left",
            mininterval=2,
            miniters=0,
            smoothing=0.05,
            delay=1,
            file=sys.stderr,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def set(self, key: str, share: float) -> None:
        """Note how much of one run is done."""
        self._done[key] = min(share, 1.0)
        self._bar.update(self._share() - self._bar.n)

    def _share(self) -> float:
        done = sum(self._costs[name] * part for name, part in self._done.items()) / sum(self._costs.values())
        return min(done, 1 - 1e-9)
