"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

import numpy as np
import pandas as pd
from claim_cells import every_world, verdicts

from repbook.edition.chapters import CHAPTERS
from repbook.weight_clustering import Settings
from repbook.weight_clustering.themes import THEMES

TOKENS = 600


def measured(world):
    """What the notebook would have measured. Each value is given as (planted, opposite, null)."""
    random, side = np.random.default_rng(0), ("planted", "opposite", "null").index(world)

    def seeds(*means):
        return means[side] + random.normal(0, 0.05 if world == "null" else 0.001, 3)

    def flags(*shares, count=TOKENS):
        return random.random(count) < shares[side]

    def windows(*right):
        return np.array([10 * right[side], 10, 2.5]) + random.normal(0, 0.02, (40, 3)) * [1, 0, 1]

    def models(found):
        return {"Muon, seed 2": found, "AdamW, seed 3": found}

    themes = np.array([*THEMES, ""])[np.arange(TOKENS) % 4]
    high, low = (0.95, 0.3, 0.5), (0.5, 0.5, 0.5)
    spaces = {"ub": high, "u": (0.4, 0.5, 0.5), "shuffled": (0.3, 0.1, 0.5), "frequency": low, "untrained": low}
    asks = "classes", "pieces", "forms", "starts"
    jobs = {f"{ask}/{name}": flags(*high) for ask in asks for name in ("first", "second", "negative")}
    jobs |= {f"{ask}/{name}": flags(*low) for ask in asks for name in ("middle", "frequency")}
    ablated = {edit: windows(0.55, 0.9, 0.8) for edit in ("mlp/leading", "attention/leading", "head/predicted")}
    controls = [f"{place}/{name}" for place in ("mlp", "attention") for name in ("random", "other_tokens")]
    ablated |= {edit: windows(0.9, 0.8, 0.8) for edit in (*controls, "head/other")}
    ablated |= {"whole": windows(0.9, 0.9, 0.9), "places": random.normal((0.9, 0.3, 0.5)[side], 0.05, 20)}
    to_names = 1 + (themes == "people") * (-0.5, 0.5, 0)[side] + random.normal(0, 0.1, TOKENS)
    spread = (0.05, 0.4, 0.2)[side] + np.append(0, random.normal(0, 0.001, 20))
    diagonal = random.random((64, 32)) * np.where(np.arange(32) < 3, (9, 0.1, 1)[side], 1)
    kept = {"top_20": seeds(0.97, 0.8, 0.5), "random_20": seeds(0.5, 0.9, 0.5), "top_128": seeds(0.97, 0.97, 0.5)}
    return {
        "kept": pd.DataFrame(kept),
        "votes": models({name: flags(*shares) for name, shares in spaces.items()}),
        "ablated": models(ablated),
        "themed": models({"same theme": flags(0.8, 0.05, 0.25), "to names": to_names}),
        "jobs": models(jobs | {"small/first": flags(1, 0, 0.03, count=17)}),
        "of_b": models({"spread": spread, "diagonal": diagonal}),
        "QUESTIONS": dict.fromkeys(asks, (np.arange(TOKENS) % 2, np.full(TOKENS, True))),
        "themes": themes,
        "no_mnist": None,
    }


@every_world
def test_every_rule_can_come_out_either_way(world, allowed):
    found = verdicts(CHAPTERS[4], Settings.resolve(profile="published", device="cpu"), measured(world))
    assert len(found) == 11 and not {id: verdict for id, verdict in found.items() if verdict not in allowed}


def test_quick_judges_two_questions_of_ours_and_nothing_of_the_source_s():
    found = verdicts(CHAPTERS[4], Settings.resolve(device="cpu"), measured("planted"))
    assert {id for id, verdict in found.items() if verdict != "not tested"} == {"twenty-suffice", "owed_to_mlp"}
