"""Runs of the source's protocol that another implementation of its model trained. They count as further repeats."""

from repbook.settings import environment
from repbook.store.records import RECORD, Record, read_record
from repbook.training import Job


def earlier_repeats(job: Job) -> list[Record]:
    """The published records of this job's experiment that differ from it only in their seed and their code."""
    folder = environment.project_dir() / "book" / "results" / "earlier" / "vit-sweep"
    records = [] if environment.fresh() else [read_record(path) for path in folder.glob(f"*/{RECORD}")]
    same = [part for part in job.configuration if part not in ("seed", "code")]
    repeats = [
        record for record in records if all(record.configuration[part] == job.configuration[part] for part in same)
    ]
    return sorted(repeats, key=lambda record: record.configuration["seed"])
