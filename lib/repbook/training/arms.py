"""An experiment by name: each arm's runs, a seed each."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion
from repbook.training.job import Job
from repbook.training.runs import Run

Arms = Mapping[Any, Job | Sequence[Job]]
Seeds = int | Iterable[int] | None


class Sweep(Mapping[Any, Sequence[Run]]):
    """What `sweep` returns for named arms: by name, each arm's runs in the order of the seeds.

    Its tables have a column for each arm and a row for each seed, so the difference of two columns is paired by seed.
    `first | second` joins two sweeps. Where an arm was not run with a seed, its cell is NaN.
    """

    def __init__(self, runs: Mapping[Any, Sequence[Run]]) -> None:
        self._runs = dict(runs)

    def __getitem__(self, arm: Hashable) -> Sequence[Run]:
        return self._runs[arm]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __or__(self, other: "Sweep") -> "Sweep":
        return Sweep({**self, **other})

    def __repr__(self) -> str:
        return f"Sweep of {len(self.runs)} runs, with the arms {list(self)}"

    @property
    def runs(self) -> list[Run]:
        """The runs of every arm."""
        return [run for runs in self.values() for run in runs]

    def score(self, name: str) -> pd.DataFrame:
        """A table of one final score, such as "test/accuracy", or of the last value in a column of the curve."""
        return self.measure(lambda run: _score(run, name))

    def measure(self, function: Callable[[Run], Any]) -> pd.DataFrame:
        """A table of `function(run)`, which returns a number."""
        columns = {arm: {run.job.seed: float(function(run)) for run in runs} for arm, runs in self.items()}
        return pd.DataFrame(columns).rename_axis(index="seed")

    def curves(self, column: str) -> dict[Any, np.ndarray]:
        """For each arm, one column of its learning curves as an array [seed, point]."""
        return {arm: np.array([_column(run, column) for run in runs]) for arm, runs in self.items()}


def repeats(arms: Arms, seeds: Seeds | Mapping[Any, Seeds]) -> dict[Any, list[Job]]:
    """Each arm's job once for each of its seeds, labelled with both."""
    if isinstance(seeds, Mapping):
        if odd := seeds.keys() ^ arms.keys():
            raise UserError(f"Seeds that are given by arm must name every arm and no other. Check {odd.pop()!r}.")
        return {arm: _repeated(arm, jobs, seeds[arm]) for arm, jobs in arms.items()}
    shared = list(seeds) if isinstance(seeds, Iterable) else seeds
    return {arm: _repeated(arm, jobs, shared) for arm, jobs in arms.items()}


def _repeated(arm: Any, given: Job | Sequence[Job], seeds: Seeds) -> list[Job]:
    if isinstance(given, Job):
        count = 1 if seeds is None else seeds
        chosen = count if isinstance(count, Iterable) else range(given.seed, given.seed + count)
        jobs = [replace(given, seed=int(seed)) for seed in chosen]
    elif not (isinstance(given, Sequence) and all(isinstance(job, Job) for job in given)):
        raise UserError(f"The arm {arm!r} needs a Job, or a list of them: {{'name': Job(task, recipe, data)}}.")
    elif seeds is not None:
        raise UserError(f"The arm {arm!r} lists its jobs, and each has its own seed. Give it no seeds.")
    else:
        jobs = list(given)
    used = [job.seed for job in jobs]
    if not used or len(set(used)) < len(used):
        raise UserError(f"The arm {arm!r} needs at least one seed, and each only once; got {used}.")
    name = ", ".join(map(str, arm)) if isinstance(arm, tuple) else str(arm)
    return [replace(job, label=", ".join(filter(None, [name, job.label, f"seed {job.seed}"]))) for job in jobs]


def _score(run: Run, name: str) -> Any:
    ends = {column: values[-1] for column, values in run.record.curve.items()}
    return _recorded(run, name, ends | run.record.scores, "recorded values")


def _column(run: Run, name: str) -> list[float]:
    return _recorded(run, name, run.record.curve, "curves")


def _recorded(run: Run, name: str, known: Mapping[str, Any], kind: str) -> Any:
    if name not in known:
        alike = [other for other in known if other.rpartition("/")[2] == name.rpartition("/")[2]]
        advice = f"Did you mean {' or '.join(map(repr, alike))}?" if alike else suggestion(name, known, kind)
        raise UserError(f"'{name}' is not among the {kind} of {run.job.title}. {advice}")
    return known[name]
