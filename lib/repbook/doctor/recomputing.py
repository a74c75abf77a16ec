"""Inside a page's kernel: compute published runs and measurements again, and compare them with their records."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from repbook.analysis import points, projection
from repbook.doctor.comparisons import Comparison, compare_arrays, compare_runs
from repbook.evidence import Report
from repbook.store import Measurement, library
from repbook.store.code import fingerprint
from repbook.training import Execution, Run, pick_device, train
from repbook.training.stepping import Stepper

Work = Run | Measurement


def recompute(
    report: Report, names: Sequence[str], unproven: Collection[str], spared: Collection[str], answers: str
) -> None:
    """Compute the named parts of what the report read from the edition, and write the answers to a JSON file.

    `unproven` are changed definitions of the library. Further parts, but none that is `spared`, are computed to reach
    those. The file says how each part `compared`, which definitions were `tested` and which all of the page's results
    `reach`, and the `pairs` of each result's library hash as it was stored and as it is today.
    """
    runs = [run for run in report.runs if run.origin == "committed"]
    measurements = [measurement for measurement in report.measurements if measurement.committed]
    # A function's first measurement stands for it, since the edition keeps the weights of only some later seeds.
    works: dict[str, Work] = {run.job.key: run for run in sorted(runs, key=lambda run: run.job.flops)}
    for measurement in measurements:
        works.setdefault(measurement.function, measurement)
    chosen = _covering({name: work for name, work in works.items() if name not in spared}, names, set(unproven))
    compared = dict.fromkeys(names, Comparison(False, "the page does not read it from the edition"))
    for name, work in chosen.items():
        compared[name] = (
            _run_again(work, runs, report.settings.device)
            if isinstance(work, Run)
            else _measure_again(work, measurements)
        )
    pairs = {(run.record.library or run.job.library, run.job.library) for run in runs}
    pairs |= {(measurement.library, library.digest(measurement.reached)) for measurement in measurements}
    content = {"tested": _reach(chosen.values()), "reach": _reach(works.values()), "pairs": pairs}
    Path(answers).write_text(json.dumps({"compared": compared, **content}, default=sorted), encoding="utf-8")


def _covering(works: Mapping[str, Work], names: Sequence[str], unproven: set[str]) -> dict[str, Work]:
    chosen = {name: works[name] for name in names if name in works}
    unproven = unproven - _reach(chosen.values())
    for name, work in works.items():
        if unproven and (tested := unproven & _reach([work])):
            chosen[name], unproven = work, unproven - tested
    return chosen


def _reach(works: Iterable[Work]) -> set[str]:
    names = (work.job.reached if isinstance(work, Run) else work.reached for work in works)
    return set(library.dotted(library.reached(frozenset().union(*names))))


def _run_again(run: Run, runs: Sequence[Run], device: str) -> Comparison:
    again = train(run.job, device, Execution(fresh=True))
    untrained = Stepper(run.job, pick_device(device), Execution())
    with untrained.lane.turn():
        first_loss = untrained.advance().item()
    return compare_runs(run.record, again.record, first_loss, [own.record for own in runs if _arm(own) == _arm(run)])


def _arm(run: Run) -> Any:
    """What the repeats of one experiment share. Their data may have been drawn with their seeds."""
    setup = {
        name: part for name, part in run.job.configuration.items() if name not in ("seed", "data", "publish_weights")
    }
    return re.sub(r"seed \d+", "", run.job.title), setup


def _measure_again(measurement: Measurement, measurements: Sequence[Measurement]) -> Comparison:
    """The points of each map that it makes are kept, so that the maps can be judged by them."""
    with mock.patch.object(projection, "as_points", wraps=points.as_points) as mapped:
        again = measurement.compute()
    clouds = (np.asarray(call.args[0]) for call in mapped.call_args_list)
    distinct = {points.fingerprint(cloud): cloud for cloud in clouds if cloud.shape[1] > 3}  # The others are maps.
    arm = [own for own in measurements if own.function == measurement.function and _repeats(own, measurement)]
    return compare_arrays(measurement, again, list(distinct.values()), arm)


def _repeats(one: Measurement, other: Measurement) -> bool:
    """Whether two measurements' arguments differ only in a seed, or in a run of the same arm."""

    def alike(first: Any, second: Any) -> bool:
        if isinstance(first, Run) and isinstance(second, Run):
            return _arm(first) == _arm(second)
        return first is second or fingerprint(first).digest == fingerprint(second).digest

    return all(name == "seed" or alike(value, other.arguments.get(name)) for name, value in one.arguments.items())
