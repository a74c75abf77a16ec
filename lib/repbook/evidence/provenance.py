"""What a results file says of how it came about. Results are shared, so none of it names a folder."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from repbook.evidence.results import Provenance, RunUse
from repbook.settings import environment
from repbook.store.provenance import commit, versions

if TYPE_CHECKING:
    from repbook.data import Source
    from repbook.training import Run


def clocks() -> tuple[float, float]:
    """The time, and the processor time of this process and of its workers that have ended."""
    return time.monotonic(), sum(os.times()[:4])


def provenance_of(
    sources: Mapping[str, "Source"], runs: Iterable["Run"], device: str, started: tuple[float, float]
) -> Provenance:
    """The code, machine, data and runs behind a notebook whose `clocks` were `started`."""
    from repbook.training.devices import hardware  # It loads torch, which a report does not need until it ends.

    seconds, cpu_seconds = (round(now - then, 1) for now, then in zip(clocks(), started, strict=True))
    return Provenance(
        commit=commit(),
        versions=versions(),
        hardware=hardware("auto" if environment.scheduler() else device),
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        sources=[_describe(source) for source in sources.values()],
        revisions={name: source.revision for name, source in sources.items() if source.revision},
        runs=[_use(run) for run in runs],
    )


def _describe(source: "Source") -> str:
    description = source.description.rstrip(".")
    return description if source.name.lower() in description.lower() else f"{source.name}: {description}"


def _use(run: "Run") -> RunUse:
    label = run.job.label or run.job.name
    label = label if "seed" in label else f"{label}, seed {run.job.seed}"
    seconds, gpu = (round(run.record.cpu_seconds, 1), "") if run.record.on_cpu else (0, run.record.hardware)
    return RunUse(label=label, digest=run.digest, origin=run.origin, cpu_seconds=seconds, gpu=gpu)


def without_folders(value: Any) -> Any:
    """Cut each path to its last part, since results are shared. A hub id such as `org/model` is no path."""
    if isinstance(value, dict):
        return {name: without_folders(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_folders(item) for item in value]
    if isinstance(value, str) and (os.path.isabs(value) or value.startswith(("~", ".")) or os.path.exists(value)):  # noqa: PTH110, PTH117 (Path raises on a long text)
        value = PurePath(value)
    return value.name or "." if isinstance(value, PurePath) else value
