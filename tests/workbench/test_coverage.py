"""How often the 95% interval covers the score that the chosen probe gets on new items, by simulation."""

from dataclasses import replace

import numpy as np
import pytest

from repbook.workbench import examine
from repbook.workbench.folds import Folds
from repbook.workbench.probes import decide, probe, quietly

NEW = 4000
# The items, the share of each class (none for quantities), the strength of the signal, and the size of a group.
KINDS = {
    "noise": (100, [0.5, 0.5], 0, 1),
    "a weak signal": (100, [0.5, 0.5], 0.2, 1),
    "a rare class": (300, [0.95, 0.05], 0.3, 1),
    "ten classes": (150, [0.1] * 10, 0.7, 1),
    "groups": (200, [0.5, 0.5], 0.4, 5),
    "quantities": (100, [], 0.3, 1),
}


def covers(kind, seed, folds=5):
    """Two layers of width 20, the second with a little more signal."""
    count, shares, signal, size = KINDS[kind]
    random, groups = np.random.RandomState(seed), np.arange(count + NEW) // size
    y = (random.choice(len(shares), len(groups), p=shares) if shares else random.randn(len(groups)))[groups]
    centres = random.randn(2, len(shares), 20)[:, y] if shares else random.randn(2, 1, 20) * y[:, None]
    noise = random.randn(2, len(y), 20) + (size > 1) * random.randn(2, len(y), 20)[:, groups]
    layers = (noise + signal * np.array([0.8, 1])[:, None, None] * centres).astype(np.float32)
    found = examine(layers[:, :count], y[:count], groups[:count] if size > 1 else None, folds=folds)

    pick, new = found.selection.picks[-1], np.arange(len(y)) >= count
    x, everything = layers[pick.choice.layer], Folds(y.astype(float), groups, groups, folds, len(shares))
    with quietly():
        outputs = probe((x - x[:count].mean(0)) / x[:count].std(0), everything, new, pick.penalty)
    fresh = replace(everything[new], groups=np.arange(NEW))
    truth = fresh.score(fresh.merit(decide(outputs * pick.trial.factors[-1]))).value
    return found.accuracy.low <= truth <= found.accuracy.high


@pytest.mark.slow
def test_the_interval_covers_the_truth_in_at_least_93_of_100_data_sets():
    shares = {kind: np.mean([covers(kind, seed) for seed in range(2000, 2100)]).item() for kind in KINDS}
    print(shares)
    assert np.mean(list(shares.values())) >= 0.93 and min(shares.values()) >= 0.9
