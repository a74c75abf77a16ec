"""The notebook's own rules, taken from its cells, on planted effects, on their opposites and on noise."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
from claim_cells import every_world, verdicts

from repbook import figures
from repbook.edition import notebooks
from repbook.edition.chapters import CHAPTERS
from repbook.evidence import over_seeds
from repbook.invertible_interpretation import Settings, plots, published_cast_scores

PUBLISHED = Settings.resolve(profile="published", device="cpu")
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
    swaps = {"T": flow, "linear T": linear}
    stretched = "canonical correlation", "mean shift with a probe", "mean shift, told the digits"
    swaps |= {f"{method}, stretched": linear for method in stretched}
    trained = {"reconstruction": (0.98, 0.98, 0.8), "small T": (0.9, 0.1, 0.5)}
    untrained = {"reconstruction": (0.9, 0.9, 0.8), "T": (0.7, 0.3, 0.5)}
    distances = {"distance/through T": low, "distance/gaussian": middle, "distance/prior": middle}
    repairs = dict.fromkeys(["flow/accuracy", "flow/network_accuracy", "leace/nonlinear"], high)
    repairs |= dict.fromkeys(["leace/accuracy", "leace/network_accuracy", "flow/nonlinear"], middle)
    changed = table({"colour": (0.005, 0.9, 0.5), "digit": (0.9, 0.9, 0.5)})
    return {
        "swapped": {arm: table(columns) for arm, columns in swaps.items()},
        "papers": table(flow),
        "by_size": {"trained": table(trained), "random": table(untrained), "pixels": table(untrained)},
        "probed": table({"digit/digit": high, "colour/colour": high, "colour/digit": low, "digit/colour": low}),
        "shape": table({f"{measure}/{name}": low for measure in ("explained", "spread") for name in FACTORS}),
        "paired": table({"clear/T": high, "clear/z": middle}),
        "unpaired": table({"overlap/T": low, "overlap/z": middle, **distances}),
        "changed": changed,
        "shares": {name: over_seeds(changed[name]) for name in changed},
        "colour_score": table({"classifier": low, "autoencoder": middle}),
        "styled": table({"T/moved": high, "T/kept": high, "without pairs/moved": middle, "one vector/moved": middle}),
        "shortcut": {case: table(repairs) for case in ("vivid", "bold")},
        "cast": table(repairs),
        "swap_count": 3600,
        "test_count": 4000,
    }


@every_world
def test_every_rule_can_come_out_either_way(world, allowed):
    found = verdicts(CHAPTERS[1], PUBLISHED, measured(world))
    assert len(found) == 12 and not {id: verdict for id, verdict in found.items() if verdict not in allowed}


def test_quick_judges_two_questions_of_ours_and_nothing_of_the_paper_s():
    found = verdicts(CHAPTERS[1], Settings.resolve(device="cpu"), measured("planted"))
    assert {id for id, verdict in found.items() if verdict != "not tested"} == {"nonlinear", "leace-leaves-the-digit"}


def test_a_poor_decoder_is_not_taken_for_a_poor_swap():
    world = measured("planted")
    for kind in ("random", "pixels"):
        world["by_size"][kind] += [0.72 - 0.9, 0]  # Its swaps are as good as its reconstructions.
    assert verdicts(CHAPTERS[1], PUBLISHED, world)["training-saves-t"] == "contradicted"


def test_sketches_fail_where_one_fixed_vector_does_as_well():
    world = measured("planted")
    world["styled"]["one vector/moved"] = world["styled"]["T/moved"].mean()
    assert verdicts(CHAPTERS[1], PUBLISHED, world)["sketches"] == "contradicted"


def test_seeds_that_agree_exactly_are_still_judged():
    world = measured("planted")
    for table in (*world["swapped"].values(), world["shortcut"]["vivid"]):
        table[:] = table.iloc[0].to_numpy()
    found = verdicts(CHAPTERS[1], PUBLISHED, world)
    assert found["nonlinear"] == found["leace-leaves-the-digit"] == "supported"


def test_a_smaller_flow_judges_neither_of_two_claims_for_the_paper():
    kinds = verdicts(CHAPTERS[1], PUBLISHED, measured("opposite"), "kind")
    assert kinds["unsupervised"] == kinds["response"] == "extension"


def test_quick_shows_the_published_photographs_and_does_not_judge_them():
    cells = notebooks.code_cells(notebooks.read(CHAPTERS[1].notebook))
    (source,) = (cell.source for cell in cells if "published_cast_scores()" in cell.source)
    page = {"settings": Settings.resolve(device="cpu"), "plots": plots, "figures": figures, "show": Mock()}
    exec(source, page | {"published_cast_scores": published_cast_scores, "REPAIRED": ["accuracy"], "LEFT": ["linear"]})
    figure, caption = page["show"].call_args.args
    assert caption.startswith("From the published run") and len(figure.data[0].x) == 8
    assert verdicts(CHAPTERS[1], PUBLISHED, measured("planted") | {"cast": None})["t-beats-leace"] == "not tested"
