"""One optimiser step after another: batches, gradients, the schedule, and the state that a checkpoint needs."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.training.devices import multiplies_bfloat16
from repbook.training.execution import Execution, is_large, onednn_keeps_float32, onednn_products, out_of_memory
from repbook.training.job import Job
from repbook.training.lanes import GpuLane, Lane, has_lanes
from repbook.training.optimisers import ascended, make_optimisers
from repbook.training.randomness import as_tensors, from_tensors, random_state, rewound, seed_all, set_random_state
from repbook.training.replay import Replay, say_not_replayed
from repbook.training.splits import Batch, chunks, rows
from repbook.training.weights import attributes, load_weights, weights_of

BATCH_OF_ONE = "Expected more than 1 value per channel"
VERSIONS = 10_000
"""How many compiled forms of a loss are kept. After torch's own eight, a sweep's other models would run uncompiled."""


class Stepper:
    """A job's model, optimisers and data on a device. Nothing in a step waits for the device.

    Attributes:
        precision: That of the matrix products in a step, "float32" or "bfloat16". The weights are always float32.
        lane: The run's share of the device. Whatever touches its tensors or its random state belongs in a turn.
        replay: On CUDA, what records the step and replays it.
        taken: How many of its `step`s this stepper has taken itself, and not resumed.
    """

    def __init__(self, job: Job, device: torch.device, execution: Execution) -> None:
        self.job, self.device, self.execution = job, device, execution
        self.step = self.taken = 0
        tf32 = job.task.mixed_precision and execution.precision != "float32"
        self.lane = GpuLane(device, tf32) if has_lanes(device) else Lane()
        with self.lane.turn():
            self._build()
        self._compiled: Callable[[Any, Batch], Tensor] | None = None
        self._try_compiling, self._takes_one = execution.compile, True
        self._epoch, self._order, self._factor = -1, torch.empty(0), 1.0
        self.replay: Replay | None = None
        if has_lanes(device) and execution.replay:
            self.replay = Replay(job.task, self.model, min(job.recipe.batch_size, self.examples), device)
            self.replay.refusal = "SAM rewinds the random state" if job.recipe.sam else ""

    def _build(self) -> None:
        job, device, execution = self.job, self.device, self.execution
        seed_all(job.seed, device)
        self.model = job.task.build().to(device).train()
        self._as_built = attributes(self.model)
        with torch.no_grad():
            self.data = job.data.map(self._prepared)
            job.task.initialise(self.model, self.data.train)
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.examples = rows(self.data.train)
        self.per_epoch = job.recipe.steps_per_epoch(self.examples)
        self.steps = job.recipe.steps(self.examples)
        at_once = min(job.recipe.batch_size, execution.micro_batch or math.inf)
        large = is_large(self.weights, job.example_flops * at_once)
        bfloat16 = job.task.mixed_precision and execution.uses_bfloat16(device, large)
        self.precision = "bfloat16" if bfloat16 else "float32"
        self.optimisers = make_optimisers(
            self.model, job.task.matrices(self.model), job.recipe, bfloat16 and multiplies_bfloat16(device)
        )
        if has_lanes(device):  # A rate that is a number would be frozen into the recorded step.
            for group in self._groups():
                group["lr"], group["capturable"] = torch.tensor(group["peak"], device=device), True
        # Under bfloat16, only attention's small products are left in float32, and oneDNN would slow those down.
        self._onednn = device.type == "cpu" and large and not bfloat16 and onednn_keeps_float32()

    def advance(self) -> Tensor:
        """Take one step, and return its loss, still on the device. Read that within the same turn or a later one."""
        with self.lane.turn(), onednn_products() if self._onednn else nullcontext():
            self._follow_schedule()
            loss = self._update_on(self._next_rows())
        self.step, self.taken = self.step + 1, self.taken + 1
        return loss

    def _follow_schedule(self) -> None:
        if (factor := self.job.recipe.rate_factor(self.step, self.examples)) != self._factor:
            self._factor = factor
            for group in self._groups():
                if isinstance(group["lr"], Tensor):
                    group["lr"].fill_(group["peak"] * factor)
                else:
                    group["lr"] = group["peak"] * factor

    def _update_on(self, chosen: Tensor) -> Tensor:
        """Batch normalisation refuses a batch of one, so an epoch's last example then comes with the one before it."""
        if len(chosen) == 1 and not self._takes_one:
            chosen = self._order[-2:]
        if self.replay and self.replay.refusal:
            say_not_replayed(self.job.name, self.replay.refusal)
        try:
            return self.replay(self._update, chosen) if self.replay else self._update(chosen)
        except ValueError as error:
            if len(chosen) > 1 or BATCH_OF_ONE not in str(error):
                raise
        if min(self.job.recipe.batch_size, self.examples) == 1:
            raise UserError(f"{self.job.title} normalises over its batch. Give it a batch_size of at least 2.")
        self._takes_one = False
        return self._update_on(chosen)

    def _update(self, chosen: Tensor) -> Tensor:
        """One step on these rows of the training split. It is the same on every device, and is what gets recorded."""
        recipe = self.job.recipe
        if recipe.sam:
            with rewound(self.device):  # The same augmentation and dropout in both passes.
                loss = self._gradient(chosen)
            with ascended(self.model, recipe.sam):
                self._gradient(chosen)
        else:
            loss = self._gradient(chosen)
        if recipe.clip:
            nn.utils.clip_grad_norm_(self.weights, recipe.clip, foreach=self.device.type != "mps")
        if recipe.step_decay:
            with torch.no_grad():
                torch._foreach_mul_([own for own in self.weights if own.requires_grad], 1 - recipe.step_decay)
        for optimiser in self.optimisers:
            optimiser.step()
        return loss

    def learned(self) -> dict[str, Tensor]:
        """The model's weights, with whatever else a new model would need to be this one."""
        return weights_of(self.model, self._as_built)

    def state(self) -> dict[str, Tensor]:
        """Weights, optimiser state and random state, on the CPU. The schedule and the data order follow from `step`."""
        with self.lane.turn():
            tensors = {f"model/{name}": value for name, value in self.learned().items()}
            tensors |= {f"random/{kind}": value for kind, value in as_tensors(random_state(self.device)).items()}
            for number, optimiser in enumerate(self.optimisers):
                for index, entries in optimiser.state_dict()["state"].items():
                    tensors |= {f"optimiser{number}/{index}/{name}": value for name, value in entries.items()}
            return {name: value.cpu() for name, value in tensors.items()}

    def restore(self, tensors: Mapping[str, Tensor], step: int) -> None:
        """Continue from what `state` gave, on whichever device it was taken."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        with self.lane.turn():
            load_weights(self.model, under("model/"))
            for number, optimiser in enumerate(self.optimisers):
                state: dict[int, dict[str, Tensor]] = {}
                for path, value in under(f"optimiser{number}/").items():
                    index, name = path.split("/")
                    weight = optimiser.param_groups[0]["params"][int(index)]
                    # Fused AdamW needs its moments laid out in memory as the weight is, channels last for instance.
                    laid_out = torch.empty_like(weight).copy_(value) if value.shape == weight.shape else value
                    state.setdefault(int(index), {})[name] = laid_out
                optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
            set_random_state(from_tensors(under("random/")), self.device)
        self.step = step

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    def _prepared(self, split: Batch) -> Batch:
        """The task gets a copy, so that nothing it does in place can change the user's data."""
        return self.job.task.prepare({name: column.to(self.device, copy=True) for name, column in split.items()})

    def _next_rows(self) -> Tensor:
        epoch, position = divmod(self.step, self.per_epoch)
        if epoch != self._epoch:
            order = np.random.default_rng([self.job.seed, epoch]).permutation(self.examples)
            self._epoch, self._order = epoch, torch.from_numpy(order).to(self.device)
        size = self.job.recipe.batch_size
        return self._order[position * size : (position + 1) * size]

    def _gradient(self, chosen: Tensor) -> Tensor:
        def batch() -> Batch:  # A new one for each pass, which may change it in place.
            return {name: column.index_select(0, chosen) for name, column in self.data.train.items()}

        if self._try_compiling:
            state = None if self._compiled else random_state(self.device)  # A recording could not read that.
            try:
                self._compiled = self._compiled or torch.compile(self.job.task.loss)
                with torch._dynamo.config.patch(recompile_limit=VERSIONS, accumulated_recompile_limit=VERSIONS):
                    return self._accumulate(self._compiled, batch())
            except Exception as error:  # a fault of the task's own comes up again below
                if out_of_memory(error):
                    raise
                notify(f"torch.compile failed ({type(error).__name__}), so {self.job.title} trains without it.")
                self._try_compiling = False
                if state:
                    set_random_state(state, self.device)
        return self._accumulate(self.job.task.loss, batch())

    def _accumulate(self, loss_of: Callable[[Any, Batch], Tensor], batch: Batch) -> Tensor:
        for weight in self.weights:
            weight.grad = None
        size, limit = rows(batch), self.execution.micro_batch
        if limit is None or size <= limit:
            return self._backward(loss_of, batch, 1.0)
        return torch.stack([self._backward(loss_of, part, rows(part) / size) for part in chunks(batch, limit)]).sum()

    def _backward(self, loss_of: Callable[[Any, Batch], Tensor], batch: Batch, share: float) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bfloat16" else nullcontext():
            loss = loss_of(self.model, batch)
        if share != 1:
            loss = loss * share
        loss.backward()
        return loss.detach()
