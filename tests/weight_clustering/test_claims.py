"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

import numpy as np
import pandas as pd
from claim_cells import every_world, verdicts

from repbook.edition.chapters import CHAPTERS
from repbook.weight_clustering import THEMES, Settings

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

    def places(*openness):
        return np.array([10 * openness[side], 10]) + random.normal(0, 2, (40, 2)) * [1, 0]

    themes = np.array([*THEMES, ""])[np.arange(TOKENS) % 4]
    high, low = (0.95, 0.3, 0.5), (0.5, 0.5, 0.5)
    spaces = {"ub": high, "u": (0.4, 0.5, 0.5), "shuffled": (0.3, 0.1, 0.5), "frequency": low, "untrained": low}
    asks = "classes", "pieces", "forms", "starts"
    jobs = {f"{ask}/{name}": flags(*high) for ask in asks for name in ("first", "second", "negative")}
    jobs |= {f"{ask}/{name}": flags(*low) for ask in asks for name in ("middle", "frequency", "u")}
    jobs |= {rival: flags(*low) for rival in ("pieces/second", "forms/first", "starts/first")}
    jobs |= {"small/first": flags(1, 0, 0.03, count=17), "small/u": flags(0.1, 0.9, 0.03, count=17)}
    whole = {"whole": windows(0.9, 0.9, 0.9)}
    harmful = "mlp/leading", "attention/leading", "head/predicted", "gender", "autoencoder"
    controls = [f"{place}/{name}" for place in ("mlp", "attention") for name in ("random", "other_tokens")]
    controls += ["head/other", "strong_look_alike", "weights", "unembedding"]
    edited = whole | {edit: windows(0.55, 0.9, 0.8) for edit in harmful} | {"rest": windows(0.9, 0.6, 0.8)}
    edited |= {edit: windows(0.9, 0.8, 0.8) for edit in controls}
    gates = {"after_stop": places(1, -1, 0), "after_other": places(0, 0, 0), "below_stop": flags(0.95, 0.1, 0.5)}
    to_names = 1 + (themes == "people") * (-0.5, 0.5, 0)[side] + random.normal(0, 0.1, TOKENS)
    diagonals = (random.random((64, 32)) * np.where(np.arange(32) < 3, (9, 0.1, 1)[side], 1) for _ in range(3))
    kept = {"top_20": seeds(0.97, 0.8, 0.5), "random_20": seeds(0.5, 0.9, 0.5), "top_128": seeds(0.97, 0.97, 0.5)}
    return {
        "kept": pd.DataFrame(kept),
        "votes": models({name: flags(*shares) for name, shares in spaces.items()}),
        **dict.fromkeys(["removals", "compared", "ablations", "silenced"], models(edited)),
        "gates": models(gates),
        "by_chance": models({"gap": np.zeros(5), "rank": np.zeros(5)}),
        "readings": models({"places": random.normal((0.9, 0.3, 0.5)[side], 0.05, 20)}),
        "themed": models({"same theme": flags(0.8, 0.05, 0.25), "to names": to_names}),
        "jobs": models(jobs),
        "of_b": {f"AdamW, seed {n}": {"diagonal": each} for n, each in enumerate(diagonals)},
        "truth": np.zeros(10_000),
        "QUESTIONS": dict.fromkeys(asks, (np.arange(TOKENS) % 2, np.full(TOKENS, True))),
        "themes": themes,
        "no_mnist": None,
    }


@every_world
def test_every_rule_can_come_out_either_way(world, allowed):
    found = verdicts(CHAPTERS[4], Settings.resolve(profile="published", device="cpu"), measured(world))
    assert len(found) == 13 and not {id: verdict for id, verdict in found.items() if verdict not in allowed}


def test_quick_judges_two_questions_of_ours_and_nothing_of_the_source_s():
    found = verdicts(CHAPTERS[4], Settings.resolve(device="cpu"), measured("planted"))
    assert {id for id, verdict in found.items() if verdict != "not tested"} == {"twenty-suffice", "owed_to_mlp"}


def test_the_model_in_which_the_gate_was_found_judges_none_of_its_cards():
    planted, opposite = measured("planted"), measured("opposite")
    for study in ("gates", "removals", "compared"):
        planted[study] = planted[study] | {"Muon, seed 2": opposite[study]["Muon, seed 2"]}
    found = verdicts(CHAPTERS[4], Settings.resolve(profile="published", device="cpu"), planted)
    assert {found[id] for id in ("full-stop-opens-gate", "one-direction", "autoencoder-finds-it-best")} == {"supported"}
