"""Runs that an earlier release stored. Their records say too little to be taken on trust, so small experiments do."""

import math
from collections.abc import Callable
from typing import Any

import torch

from repbook.store.records import Record
from repbook.training.classify import Classify
from repbook.training.job import Job
from repbook.training.pieces import why_not
from repbook.training.randomness import rewound
from repbook.training.splits import Batch


def why_wrong(job: Job, record: Record, weights: Callable[[], dict[str, torch.Tensor]]) -> str | None:
    """Why such a run is not this job's result, if it is not."""
    in_pieces = record.micro_batch is not None and record.micro_batch < job.recipe.batch_size
    by_place = isinstance(job.task, Classify) and record.key != job.key
    ignored = isinstance(job.task, Classify) and any(
        (own["labels"] < 0).any() for own in job.data.named().values() if own
    )
    if not (in_pieces or by_place or ignored):
        return None

    def prepared(split: Batch) -> Batch:
        return job.task.prepare({name: column.cpu().clone() for name, column in split.items()})

    with rewound():
        model, data = job.model_with(weights(), torch.device("cpu")), job.data.map(prepared)
        if (by_place or ignored) and not _alike(job.task.score(model, data), record.scores):
            return "An earlier release gave it scores that are not those of its model on these columns and labels"
        with torch.enable_grad():
            if in_pieces and why_not(job, model.train().requires_grad_(), data.train, record.micro_batch or 1):
                return "An earlier release trained it in micro-batches that did not add up to whole batches"
    return None


def _alike(now: dict[str, Any], then: dict[str, Any]) -> bool:
    return all(math.isclose(now[name], then.get(name, math.nan), rel_tol=0.01, abs_tol=1e-3) for name in now)
