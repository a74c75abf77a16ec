"""Whether a batch's gradient may be added up from pieces, as a micro-batch does. That needs a mean over examples.

The whole batch may not fit in memory, and its pieces would draw other random numbers than it does. So the test is
another one. Take four small groups of examples, a to d. If the loss is a mean, then the gradients of the batches (a, b)
and (c, d) add up to those of (a, d) and (c, b), exactly, as every example meets the same random numbers in both sums.
"""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.training.job import Job
from repbook.training.randomness import rewound, seed_all
from repbook.training.splits import Batch, rows

TRIALS, MOST_TRIALS, GROUP = 8, 200, 4
TOLERANCE = 1e-3
"""The share of the gradient's length that rounding may account for."""


def check_pieces(job: Job, model: nn.Module, train: Batch, micro_batch: int) -> None:
    """Refuse a micro-batch that would change the job's result. The model and the random state stay as they are."""
    if micro_batch < min(job.recipe.batch_size, rows(train)) and (cause := why_not(job, model, train, micro_batch)):
        raise UserError(
            f"{job.title} cannot be trained in micro-batches of {micro_batch}, as their gradients do not add up to the "
            f"whole batch's: {cause} Or unset REPBOOK_MICRO_BATCH, and lower the recipe's batch_size to save memory."
        )


def why_not(job: Job, model: nn.Module, train: Batch, micro_batch: int) -> str | None:
    """Why pieces of a batch would give another gradient than the whole, with a remedy, if they would."""
    trial, device = copy.deepcopy(model, _without_history(model)), next(iter(train.values())).device
    weights = [weight for weight in trial.parameters() if weight.requires_grad]

    def loss_of(*groups: np.ndarray) -> Tensor:
        trial.load_state_dict(model.state_dict())  # A pass may change the buffers.
        chosen = torch.from_numpy(np.concatenate(groups)).to(device)
        with rewound(device):
            return job.task.loss(trial, {name: column.index_select(0, chosen) for name, column in train.items()})

    def length(*terms: tuple[float, np.ndarray, np.ndarray]) -> float:
        """Add these gradients to what the weights hold, each with its sign, and measure the sum."""
        for sign, *groups in terms:
            (sign * loss_of(*groups)).backward()
        return nn.utils.get_total_norm([weight.grad for weight in weights if weight.grad is not None]).item()

    size = min(GROUP, max(1, micro_batch // 2))
    for a, b, c, d in _groups(train, size):
        trial.zero_grad()
        if (whole := length((1, a, b), (1, c, d))) and length((-1, a, d), (-1, c, b)) > TOLERANCE * whole:
            return (
                "an example's share of the loss depends on the others in its batch, as with batch normalisation, class "
                "weights, ignored labels or a contrastive loss. Make the loss a plain mean over the examples."
            )
    # A sum passes that test too. But in a mean, exchanging a for c matters half as much once b has joined the batch.
    alone = joined = 0.0
    with torch.no_grad(), rewound(device):
        for seed in range(MOST_TRIALS):
            seed_all(seed, device)
            a, b, c = np.random.randint(rows(train), size=(3, size))
            alone += abs(loss_of(a) - loss_of(c)).item()
            joined += abs(loss_of(a, b) - loss_of(c, b)).item()
            if seed >= TRIALS and joined <= 0.75 * alone + 1e-5:
                return None
    return "its loss grows with the size of the batch. Take the mean, and not the sum."


def _groups(train: Batch, size: int) -> Iterator[np.ndarray]:
    """Four groups of rows for each trial. A rare class or an ignored label is put in, where chance would miss it."""
    random, rare = np.random.default_rng(0), []
    for column in train.values():
        if column.ndim == 1 and not column.is_floating_point():
            _, first, counts = np.unique(column.numpy(force=True), return_index=True, return_counts=True)
            rare += [first[0], *first[counts.argsort()[:TRIALS]]]
    for row in [*dict.fromkeys(rare), *random.integers(rows(train), size=TRIALS)]:
        groups = random.integers(rows(train), size=(4, size))
        groups[0, 0] = row
        yield groups


def _without_history(model: nn.Module) -> dict[int, Tensor]:
    """`deepcopy` refuses a tensor that was computed from weights, such as the one that `weight_norm` keeps."""
    held = (value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor))
    return {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf}
