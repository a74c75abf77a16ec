"""Which images a run got right. Its record keeps a bit for each, so that two runs can be compared image by image."""

import base64
from typing import Any

import numpy as np
from jaxtyping import Bool
from torch import nn

from repbook.training import Run, Splits, Task, evaluate


def score_images(task: Task, model: nn.Module, data: Splits) -> dict[str, Any]:
    """A task's `score`: on the test images, or on the validation images of a run that is given no others."""
    split = "test" if data.test else "validation"
    if not (images := data.named()[split]):
        return {}
    right = evaluate(task, model, images)["accuracy"].numpy()
    return {f"{split}/accuracy": right.mean(), f"{split}/right": base64.b64encode(np.packbits(right).data).decode()}


def right_answers(run: Run) -> Bool[np.ndarray, " image"]:
    """Whether the run got each image right, among those that `score_images` chose."""
    split = "test" if "test/right" in run.record.scores else "validation"
    bits = np.unpackbits(np.frombuffer(base64.b64decode(run.record.scores[f"{split}/right"]), np.uint8))
    return bits[: run.record.configuration["examples"][split]].astype(bool)
