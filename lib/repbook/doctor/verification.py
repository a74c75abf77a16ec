"""`repbook verify`: compute a sample of the published edition again, in an empty store, and compare."""

import json
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nbformat.v4 import new_code_cell

from repbook.edition import notebooks, publishing
from repbook.edition.chapters import Chapter
from repbook.edition.execution import execute
from repbook.messages.errors import UserError
from repbook.messages.wording import duration
from repbook.settings import environment
from repbook.store.records import RECORD, read_record

TRAINING_SECONDS = 100
"""How much recorded processor time each chapter's sample of runs may add up to."""
PAGE_SECONDS = 60
"""Roughly what a page takes to run from its records."""
MEASUREMENTS = {
    "class-token": {"relative_norms": 20},
    "invertible-interpretation": {"swaps": 10, "responses": 10},
    "layer-embeddings": {"vary_padding": 40},
    "weight-clustering": {"window_losses": 30, "vote_in_spaces": 10, "ablate": 60},
}
"""The measurements that are cheap enough, by the name of their function, with roughly the seconds that one takes.
A page's first of each is taken, since the edition keeps the weights of only some of the later seeds."""


def sample(chapter: Chapter, seed: int) -> dict[str, float]:
    """Some of a chapter's published runs and measurements, by key or by function, with the seconds they take."""
    folder, draw = environment.committed_runs_dir() / chapter.name, random.Random(seed)
    records = [read_record(path) for path in sorted(folder.glob(f"*/{RECORD}"))]
    chosen: dict[str, float] = {}
    for record in draw.sample(records, len(records)):
        if record.on_cpu and sum(chosen.values()) + record.cpu_seconds <= TRAINING_SECONDS:
            chosen[record.key] = record.cpu_seconds
    return chosen | MEASUREMENTS.get(chapter.name, {})


def verify(chapters: Sequence[Chapter], seed: int) -> int:
    """Print the cost, and then how each part of the sample compares. The status is 1 if any differs."""
    samples = {chapter: chosen for chapter in chapters if (chosen := sample(chapter, seed))}
    if not samples:
        raise UserError("The published edition has no runs or measurements of that chapter.")
    for chapter in samples:
        if reason := publishing.why_unfit(chapter):
            raise UserError(f"{chapter.name} must be published again first: {reason}.")
    count = sum(map(len, samples.values()))
    seconds = sum(PAGE_SECONDS + sum(chosen.values()) for chosen in samples.values())
    print(f"Computing {count} runs and measurements again takes about {duration(seconds)}.", flush=True)
    agreeing = sum(_agreeing(chapter, list(chosen)) for chapter, chosen in samples.items())
    print(f"{agreeing} of {count} agree with the published edition.")
    return int(agreeing < count)


def _agreeing(chapter: Chapter, names: list[str]) -> int:
    """Run the page from its records, which defines its models and measures, and compute the sample in a last cell."""
    with tempfile.TemporaryDirectory(prefix="repbook-verify-") as scratch:
        answers, page = Path(scratch) / "answers.json", notebooks.read(chapter.notebook)
        last = f"from repbook.doctor.recomputing import recompute\nrecompute(report, {names!r}, {str(answers)!r})"
        page.cells.append(new_code_cell(last))
        variables = {environment.CACHE: scratch, environment.OUT: scratch, environment.FRESH: ""}
        # The number of threads decides how sums are rounded, and the published runs were trained on one.
        variables |= dict.fromkeys(environment.THREAD_VARIABLES, "1")
        outcome = execute(page, {"profile": "published"}, variables)
        if outcome.interrupted:
            raise KeyboardInterrupt
        if outcome.failure:
            print(f"{chapter.name}: FAILED. {outcome.failure.message}", flush=True)
            return 0
        compared = json.loads(answers.read_bytes())
    for name, (agrees, detail) in compared.items():
        print(f"{chapter.name}: {name} {'agrees' if agrees else 'DIFFERS'}: {detail}", flush=True)
    return sum(agrees for agrees, _ in compared.values())
