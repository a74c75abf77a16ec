"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

import numpy as np
import pandas as pd
from claim_cells import every_world, verdicts

from repbook.edition.chapters import CHAPTERS
from repbook.evidence import over_seeds
from repbook.invertible_interpretation import Settings

FACTORS = "digit", "colour", "residual"


def measured(world):
    """What the notebook would have measured. Each value is given as (planted, opposite, null)."""
    random, side = np.random.default_rng(0), ("planted", "opposite", "null").index(world)

    def table(columns):
        noise = pd.DataFrame(
            random.normal(0, 0.05 if world == "null" else 0.001, (3, len(columns))), columns=[*columns]
        )
        return noise - noise.mean() + [means[side] for means in columns.values()]

    high, low, middle = (0.95, 0.2, 0.5), (0.02, 0.9, 0.5), (0.5, 0.5, 0.5)
    flow = {"digit_transferred": (0.9, 0.2, 0.3), "digit_kept": high, "colour_angle": (1, 30, 30)}
    linear = {"digit_transferred": (0.5, 0.5, 0.3)}
    swaps = {"T": flow, "the paper's form": flow, "linear T": linear, "stretched shift": linear}
    distances = {"distance/through T": low, "distance/gaussian": middle, "distance/prior": middle}
    repairs = dict.fromkeys(["flow/accuracy", "flow/network_accuracy", "leace/nonlinear"], high)
    repairs |= dict.fromkeys(["leace/accuracy", "leace/network_accuracy", "flow/nonlinear"], middle)
    changed = table({"colour": (0.005, 0.9, 0.5), "digit": (0.9, 0.9, 0.5)})
    return {
        "swapped": {arm: table(columns) for arm, columns in swaps.items()},
        "probed": table({"digit/digit": high, "colour/colour": high, "colour/digit": low, "digit/colour": low}),
        "shape": table({f"{measure}/{name}": low for measure in ("explained", "spread") for name in FACTORS}),
        "paired": table({"clear/T": high, "clear/z": middle}),
        "unpaired": table({"overlap/T": low, "overlap/z": middle, **distances}),
        "changed": changed,
        "shares": {name: over_seeds(changed[name]) for name in changed},
        "colour_score": table({"classifier": low, "autoencoder": middle}),
        "styled": table({"T/moved": high, "T/kept": high, "without pairs/moved": middle}),
        "shortcut": {case: table(repairs) for case in ("vivid", "bold", "cast")},
    }


@every_world
def test_every_rule_can_come_out_either_way(world, allowed):
    found = verdicts(CHAPTERS[1], Settings.resolve(profile="published", device="cpu"), measured(world))
    assert len(found) == 10 and not {id: verdict for id, verdict in found.items() if verdict not in allowed}


def test_quick_judges_two_questions_of_ours_and_nothing_of_the_paper_s():
    found = verdicts(CHAPTERS[1], Settings.resolve(device="cpu"), measured("planted"))
    assert {id for id, verdict in found.items() if verdict != "not tested"} == {"nonlinear", "leace-leaves-the-digit"}
