"""Budgets counted in steps or in arithmetic."""

import math
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from repbook.training import Job, Task
from repbook.training.splits import rows


def count_flops(task: Task) -> float:
    """The arithmetic of training on one image: what torch counts in a forward pass, and twice that backward.

    The model is built without data, where torch counts attention too. Work on the weights alone is shared by a batch.
    """
    with torch.device("meta"):
        model, images = task.build().eval(), torch.empty(64, 3, 32, 32)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model.requires_grad_(False)(images)
    return 3 * counter.get_total_flops() / len(images)


def for_steps(job: Job, steps: int, points: int) -> Job:
    """The job with a budget of so many steps, whose schedule spans them, and about `points` validations."""
    per_epoch = job.recipe.steps_per_epoch(rows(job.data.train))
    recipe = replace(
        job.recipe,
        epochs=math.ceil(steps / per_epoch),
        max_steps=steps,
        evaluations=round(points * per_epoch / steps, 6),
        schedule="warmup_linear",
        decrement=0.0,
    )
    return replace(job, recipe=recipe)


def for_flops(job: Job, flops: float, points: int) -> Job:
    """The job with as many steps as that much arithmetic pays for."""
    return for_steps(job, max(1, round(flops * job.steps / job.flops)), points)
