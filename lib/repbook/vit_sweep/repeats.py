"""The published records of runs on the source's protocol, which take too long for a first run to train."""

from pathlib import Path

from repbook.settings import environment
from repbook.store.records import RECORD, Record, read_record
from repbook.training import Job
from repbook.vit_sweep.settings import patch_count


def earlier_repeats(job: Job) -> list[Record]:
    """The records of this job's experiment that another implementation of its model trained, with any seed."""
    same = [part for part in job.configuration if part not in ("seed", "code")]
    return [
        record
        for record in ([] if environment.fresh() else _records(_earlier()))
        if all(record.configuration[part] == job.configuration[part] for part in same)
    ]


def published_source_records() -> dict[tuple[int, int], list[Record]]:
    """By patches and width, every whole run on the source's protocol that the published edition has."""
    cells: dict[tuple[int, int], list[Record]] = {}
    for record in _records(environment.committed_runs_dir() / "vit-sweep") + _records(_earlier()):
        task = record.configuration["settings"]
        if record.configuration["recipe"]["max_steps"] is None:
            cells.setdefault((patch_count(task["stride"]), task["width"]), []).append(record)
    return dict(sorted(cells.items()))


def _earlier() -> Path:
    return environment.project_dir() / "book" / "results" / "earlier" / "vit-sweep"


def _records(folder: Path) -> list[Record]:
    records = map(read_record, folder.glob(f"SourceTask-*/{RECORD}"))
    return sorted(records, key=lambda record: record.configuration["seed"])
