"""When a result that was computed again agrees with its record. Another CPU rounds differently, and training and UMAP
both amplify that, so each kind of result is compared by what a claim takes from it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from repbook.analysis import trustworthiness
from repbook.evidence.results import Results
from repbook.store import Record

TOLERANCE = 0.05
CHANCE = 0.5
"""The trustworthiness of a map that keeps no neighbours."""
ROUNDING = 1e-3
"""The share of its size by which a number may move that a page works out from the same records."""


class Comparison(NamedTuple):
    """Whether a result agrees with its record, and how closely."""

    agrees: bool
    detail: str


class _Move(NamedTuple):
    by: float
    allowed: float


def compare_runs(then: Record, now: Record, first_loss: float, arm: Sequence[Record] = ()) -> Comparison:
    """Compare two runs by their size, the ends of their learning curves, and their scores.

    A score may move by 5% of itself, and a loss by 5% of how far it fell from `first_loss`. Where the seeds of the
    run's `arm` span a wider range, it may move by that.
    """
    if (then.digest, then.scores) == (now.digest, now.scores):
        return Comparison(True, "the weights and scores are identical")
    if (then.parameters, then.steps) != (now.parameters, now.steps):
        return Comparison(False, f"it has {now.parameters:,} parameters and {now.steps:,} steps")
    old, new, moves = _outcomes(then), _outcomes(now), {}
    if odd := sorted(old.keys() ^ new.keys()):
        return Comparison(False, f"only one of the two has '{odd[0]}'")
    for name, value in old.items():
        span = np.ptp([value, *(_outcomes(record).get(name, value) for record in arm)])
        size = abs(first_loss - value if "loss" in name else value)
        moves[name] = _Move(abs(new[name] - value), max(TOLERANCE * size, span))
    return _worst(moves)


def compare_arrays(
    then: Mapping[str, Any],
    now: Mapping[str, Any],
    clouds: Sequence[np.ndarray] = (),
    arm: Sequence[Mapping[str, Any]] = (),
) -> Comparison:
    """Compare arrays by name. Their mean absolute difference may be 5% of their mean size.

    A single score may instead move by the range that the seeds of its `arm` span, where that is wider.
    Coordinates for the points of one of the `clouds` that were mapped are maps, and are compared by `_map_move`.
    """
    if odd := sorted(name for name in {*then, *now} if _shape(then, name) != _shape(now, name)):
        return Comparison(False, f"'{odd[0]}' is missing or has another shape")
    moves = {}
    for name in then:
        old, new = np.asarray(then[name]), np.asarray(now[name])
        if mapped := [cloud for cloud in clouds if old.shape[-2:] in ((len(cloud), 2), (len(cloud), 3))]:
            pairs = zip(old.reshape(-1, *old.shape[-2:]), new.reshape(-1, *old.shape[-2:]), strict=True)
            moves[f"trustworthiness of {name}"] = max((_map_move(*pair, mapped) for pair in pairs), key=_share)
        elif old.dtype.kind in "US":
            moves[name] = _Move(float((old != new).mean()), TOLERANCE)
        else:
            by, allowed = _array_move(old.astype(float), new.astype(float))
            span = 0 if old.ndim else np.ptp([float(own[name]) for own in (then, *arm) if name in own])
            moves[name] = _Move(by, max(allowed, span))
    return _worst(moves)


def compare_pages(then: Results, now: Results) -> Comparison:
    """Compare all that a page works out from its records: each verdict, and each metric with its interval.

    A metric that no claim uses may come from a map that the page makes anew, so it may move by 5% as a score may.
    """
    if odd := sorted(then.metrics.keys() ^ now.metrics.keys()):
        return Comparison(False, f"only one of the two has the metric '{odd[0]}'")
    verdicts = [{(claim.id, claim.verdict, *claim.answers) for claim in results.claims} for results in (then, now)]
    if odd := sorted(id for id, *_ in verdicts[0] ^ verdicts[1]):
        return Comparison(False, f"the claim '{odd[0]}' has another verdict")
    moves, claimed = {}, {name for claim in then.claims for name in claim.metrics}
    for name, metric in then.metrics.items():
        old, new = (np.array([own.value, own.low, own.high], float) for own in (metric, now.metrics[name]))
        by = np.abs(np.where(np.isnan(old) & np.isnan(new), 0, new - old)).max()
        moves[name] = _Move(by, (ROUNDING if name in claimed else TOLERANCE) * np.abs(np.nan_to_num(old)).max() + 1e-6)
    return _worst(moves)


def _map_move(old: np.ndarray, new: np.ndarray, clouds: Sequence[np.ndarray]) -> _Move:
    """How differently two maps keep the neighbours of today's points: of the cloud that either of them fits best."""
    if np.allclose(old, new, rtol=0, atol=ROUNDING * old.std()):
        return _Move(0, 0)
    then, now = (np.nan_to_num([trustworthiness(cloud, own) for cloud in clouds]) for own in (old, new))
    best = then.argmax(), now.argmax()
    return max((_Move(abs(now[at] - then[at]), TOLERANCE * (then[at] - CHANCE)) for at in best), key=_share)


def _array_move(old: np.ndarray, new: np.ndarray) -> _Move:
    if np.array_equal(old, new, equal_nan=True):
        return _Move(0, 0)
    if (np.isnan(old) != np.isnan(new)).any():
        return _Move(np.inf, 0)
    return _Move(float(np.nanmean(np.abs(new - old))), TOLERANCE * float(np.nanmean(np.abs(old))))


def _share(move: _Move) -> float:
    """How much of its allowance a move takes. One that is not a number takes more than all."""
    return 0 if move.by == 0 else move.by / move.allowed if move.by > 0 and move.allowed > 0 else np.inf


def _worst(moves: Mapping[str, _Move]) -> Comparison:
    name, move = max(moves.items(), key=lambda item: _share(item[1]), default=("", _Move(0, 0)))
    if move.by == 0:
        return Comparison(True, "nothing moved")
    return Comparison(bool(_share(move) <= 1), f"'{name}' moved by {move.by:.2g}, and may move by {move.allowed:.2g}")


def _outcomes(record: Record) -> dict[str, float]:
    ends = {f"final {name}": values[-1] for name, values in record.curve.items()}
    return ends | {name: score for name, score in record.scores.items() if isinstance(score, float)}


def _shape(arrays: Mapping[str, Any], name: str) -> tuple[int, ...] | None:
    return np.shape(arrays[name]) if name in arrays else None
