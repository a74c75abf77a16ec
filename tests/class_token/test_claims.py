"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

import numpy as np
import pandas as pd
import pytest
from claim_cells import verdicts

from repbook.class_token import Settings
from repbook.edition.chapters import CHAPTERS
from repbook.evidence import mean_of, over_seeds

CHAPTER = CHAPTERS[0]


def measured(world):
    """What the notebook would have measured. In the "null" world all arms are alike, and noisy."""
    random = np.random.default_rng(0)

    def table(planted, opposite):
        means = {"planted": planted, "opposite": {**planted, **opposite}, "null": dict.fromkeys(planted, 0.0)}[world]
        noise = random.normal(0, 0.05 if world == "null" else 0.0005, (10, len(means)))
        return pd.DataFrame(means, index=range(10)) + noise

    def flags(**accuracies):
        """Which of 1,000 images each readout's probe gets right, as (layers 0 to 6, layers 7 to 12)."""
        if world == "null":
            return {name: random.random((13, 200)) < 0.5 for name in accuracies}
        hardness = random.random(1000)
        layers = {name: np.repeat(pair, [7, 6])[:, None] for name, pair in accuracies.items()}
        return {name: hardness + random.normal(0, 0.005, 1000) < accuracy for name, accuracy in layers.items()}

    def swaps(patch_tokens, class_token):
        """Whether each of 60 pairs follows the donor, at each layer."""
        shares = {"patch_tokens": patch_tokens, "class_token": class_token}
        return {("a model", kind): random.random((13, 60)) < share for kind, share in shares.items()}

    def leads(scores):
        return {arm: over_seeds(scores["class_token"] - scores[arm]) for arm in scores if arm != "class_token"}

    def share(variant):
        """A variant's share of the answer, over 60 pairs."""
        mean = {"planted": 0.8, "opposite": 0.2, "null": 0.25}[world]
        return {"a model": {variant: mean_of(random.normal(mean, 0.3, 60), "pairs")}}

    slow = {"class_token": 0.86, "first_patch": 0.83, "random_patch": 0.75}
    without = {"class_token_no_positions": 0.7, "first_patch_no_positions": 0.6}
    real = {"class_token": (0.5, 0.9), "mean_pooling": (0.7, 0.9), "random_patch": (0.3, 0.7)}
    real_opposite = {"class_token": (0.7, 0.7), "mean_pooling": (0.5, 0.9), "random_patch": (0.3, 0.9)}
    aligned = {"class_token": 0.4, "its_patches": 0.0}
    slow = table(slow, {"first_patch": 0.89, "random_patch": 0.97})
    tuned = table({"class_token": 0.98, "mean_pooling": 0.98, "max_pooling": 0.98}, {"max_pooling": 0.96})
    return {
        "slow": slow,
        "slow_leads": leads(slow),
        "without": table(without, {"first_patch_no_positions": 0.8}),
        "tuned_leads": leads(tuned),
        "shared_leads": leads(tuned),
        "best_quarter": {"a model": [4, 1, 7]},
        "joint_shares": share("best_3"),
        "source_shares": share("large"),
        "aligned": table(aligned, {"its_patches": 0.4}),
        "correct": {"a model": flags(**real_opposite if world == "opposite" else real)},
        "outcomes": swaps(*{"planted": (0.95, 0.05), "opposite": (0.05, 0.95), "null": (0.5, 0.5)}[world]),
        "missing": {},
    }


def judged(world, profile="published", **changes):
    found = verdicts(CHAPTER, Settings.resolve(profile=profile, device="cpu", **changes), measured(world))
    assert len(found) == 10
    return found


@pytest.mark.parametrize(("world", "verdict"), [("planted", "supported"), ("opposite", "contradicted")])
def test_every_rule_can_come_out_either_way(world, verdict):
    found = judged(world)
    assert found == dict.fromkeys(found, verdict)


def test_noise_supports_no_rule():
    assert "supported" not in judged("null").values()


def test_the_quick_budget_judges_the_large_effects_and_nothing_that_the_source_said():
    tested = {id for id, verdict in judged("opposite", "quick").items() if verdict != "not tested"}
    assert tested == {"real-mean-leads-midway", "patches-decide-midway", "few-heads-write", "heads-read-large-tokens"}


def test_another_recipe_does_not_refute_the_source():
    found = judged("opposite", slow_rate=0.01, image_size=112)
    assert found["source-gaps"] == found["real-random-costs"] == "not tested"
    assert found["readouts-equivalent"] == "contradicted"
