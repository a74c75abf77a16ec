"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

from types import SimpleNamespace

import numpy as np
import pytest
from claim_cells import verdicts
from pages import page_functions

from repbook.data import Source
from repbook.edition.chapters import CHAPTERS
from repbook.layer_embeddings import Settings


def measured(world, model):
    """What the notebook would have measured. In the "null" world everything is noise about the rule's limit."""
    random = np.random.default_rng(0)

    def replicates(planted, opposite, null):
        values = np.array({"planted": planted, "opposite": opposite, "null": null}[world], dtype=float)[..., None]
        return values + np.append(0, random.normal(0, 0.001, 20)) * random.uniform(0.5, 1, values.shape)

    def ends(early, late):
        return replicates([early, late], [late, early], [3, 3])

    def right(planted, opposite):
        return random.random(400) < {"planted": planted, "opposite": opposite, "null": 0.5}[world]

    classes = np.zeros(400, dtype=int)
    gain = {"planted": 0.3, "opposite": -0.3, "null": 0}[world]
    counts = np.full(400, 20)

    def tagged(*shares):
        return random.binomial(counts, np.array(shares)[:, None])

    def pick(planted, opposite, null):
        return {"planted": planted, "opposite": opposite, "null": null}[world]

    shares = np.full(13, 0.7) + np.eye(13)[6] * pick(0.2, -0.2, 0)
    words = {}
    for task in ("upos", "relation"):
        words |= {task: tagged(*shares), f"{task} control": tagged(*[0.5] * 13)}
    in_the_middle = np.isin(np.arange(13), range(4, 9))[:, None]
    # The control's cost peaks in the middle in every world, so a rule that forgot to subtract it would pass on noise.
    random_costs = 10 * in_the_middle + random.normal(0, 5, (13, 400))
    tag_costs = random_costs + in_the_middle * pick(4, -4, 0) + random.normal(0, 5, (13, 400))
    labelled = np.array([right(0.9, 0.6), *(right(0.9 - n / 30, 0.6 + n / 30) for n in range(1, 13))])
    spread = -np.arange(13)[:, None] + random.normal(0, 0.001, (13, 21))
    ratios = "participation ratio", "standardised ratio"
    page = page_functions("layer-embeddings")
    agrees = page.rate(tagged(pick(0.2, 0.8, 0.5))[0], counts)
    return {
        "interval": page.interval,
        "rate": page.rate,
        "RATIOS": ratios,
        "loaded": {"model": SimpleNamespace(name=model)},
        "study": range(800),
        "excerpts": range(400),
        "story_source": Source("stories", "real", ""),
        "early_and_late": lambda layers: layers,
        "source_ratios": {"model": ends(2, 7)},
        "shapes": {"model": {"roundness": ends(0.1, 0.5), "clustering": ends(0, 0.1)}},
        "on_axis": {("model", "source"): {"tweets": replicates(*[0.8] * 3), "stories": replicates(0.1, 0.8, 0.4)}},
        "studies": {("model", "trained"): (None, range(800))},
        "geometries": {("model", "trained"): {f"mean/{kind}": spread for kind in ratios}},
        "word_counts": counts,
        "syntax": {"model": words},
        "untrained_syntax": {"model": {task: tagged(*[0.6] * 13) for task in ("upos", "relation")}},
        "looked_up": {task: tagged(0.6)[0] for task in ("upos", "relation")},
        "decoder_name": "model",
        "middle": 6,
        "erased": {"tokens": counts},
        "tag_costs": tag_costs,
        "random_costs": random_costs,
        "agreement": {"tuned lens": {6: agrees}},
        "with_start": {"tuned lens": agrees},
        "classes": np.arange(800) % 2,
        "test": np.arange(800) % 2 == 0,
        "by_words": np.where(right(0.6, 0.9), classes, 1),
        "probed": {
            "model": {
                "mean": labelled,
                "mean/best": 0,
                "shuffled": gain + np.array([0, -0.05, 0.05]),
                "few": right(0.9, 0.5),
                "random": right(0.5, 0.9),
            }
        },
    }


def judged(world, profile="published", model="google-bert/bert-base-uncased", field="verdict"):
    found = verdicts(CHAPTERS[3], Settings.resolve(profile=profile, device="cpu"), measured(world, model), field)
    assert len(found) == 9
    return found


@pytest.mark.parametrize(("world", "verdict"), [("planted", "supported"), ("opposite", "contradicted")])
def test_every_rule_can_come_out_either_way(world, verdict):
    found = judged(world)
    assert found == dict.fromkeys(found, verdict)


def test_noise_supports_no_rule():
    assert "supported" not in judged("null").values()


def test_the_quick_budget_judges_the_large_effects():
    decided = {id for id, verdict in judged("opposite", "quick").items() if verdict != "not tested"}
    assert decided == {"curves", "one-domain"}


def test_only_the_source_s_own_models_can_refute_it():
    def replications(model):
        return {id for id, kind in judged("opposite", model=model, field="kind").items() if kind == "replication"}

    assert replications("bert-base-uncased") == {"curves", "opens", "clusters", "one-domain", "spread-helps"}
    assert replications("FacebookAI/roberta-base") == set()
