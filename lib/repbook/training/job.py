"""One training run as it is asked for, and the key under which it is stored."""

import hashlib
import inspect
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from repbook.messages.errors import UserError
from repbook.store import library, reads, verified
from repbook.store.authors import author
from repbook.store.code import Fingerprint, fingerprint
from repbook.training.classify import Classify
from repbook.training.randomness import rewound, seed_all
from repbook.training.recipe import Recipe
from repbook.training.splits import Splits, rows
from repbook.training.task import Task
from repbook.training.weights import load_weights

LOOP_VERSION = 1
"""Raised when a change to this package or to `layers` alters results. Every run is then trained again."""


@dataclass(frozen=True, eq=False)
class Job:
    """A task, a recipe, data and a seed.

    With `publish_weights`, the final weights are rounded to float16 before they are scored, and are committed with the
    published edition, so that a reader's copy is exactly the model that was scored. `label` names the run in messages.
    """

    task: Task
    recipe: Recipe
    data: Splits
    seed: int = 0
    publish_weights: bool = False
    label: str = ""

    @property
    def name(self) -> str:
        """The task's name, or that of its class if it has none."""
        return getattr(self.task, "name", type(self.task).__name__)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """The task's code, and what it holds beside its fields, as they were when this was first asked for."""
        if isinstance(self.task, Classify):
            return fingerprint(self.task, names=self.task.options)
        held = _beside_fields(self.task)
        return fingerprint(type(self.task), *([held] if held else []), names=held)

    @property
    def code(self) -> str:
        """A hash of the code behind the task. It is empty for a task that is all repbook's, which `library` covers."""
        return self.fingerprint.digest if self.fingerprint.own or isinstance(self.task, Classify) else ""

    @property
    def reached(self) -> frozenset[str]:
        """The dotted names by which the task and its training reach code of repbook's."""
        return self.fingerprint.reached | {__name__}

    @cached_property
    def library(self) -> str:
        """A hash of that code."""
        return library.digest(self.reached)

    @cached_property
    def data_fingerprint(self) -> str:
        """That of the data, as it was when this was first asked for."""
        return self.data.fingerprint

    def current(self) -> "Job":
        """A copy that works its key out anew, in case the task's code or the data has changed since this one did."""
        return replace(self)

    def change_since(
        self, code: str, made_with: str, columns: list[str] | None, files: dict[str, str] | None, stored: Path
    ) -> str | None:
        """What is no longer as it was for a run or a checkpoint of this key, which noted these things in `stored`."""
        if (self.code and code not in ("", self.code)) or not verified.accepts(made_with, self.library):
            return "The code"
        if not isinstance(self.task, Classify) and columns not in (None, list(self.data.train)):
            return "The order of the columns"
        file = reads.changed(files, self.fingerprint.files, stored)
        return file and f"The file {file}"

    @cached_property
    def configuration(self) -> dict[str, Any]:
        """Everything that determines the result, as JSON values."""
        described = {
            "task": self.name,
            "version": [LOOP_VERSION, self.task.version],
            "settings": self.task.settings() if isinstance(self.task, Classify) else asdict(self.task),
            "recipe": asdict(self.recipe),
            "seed": self.seed,
            "data": self.data_fingerprint,
            "examples": {name: rows(split) for name, split in self.data.named().items()},
            "publish_weights": self.publish_weights,
        }
        # A task that the reader has named has one place in the store, and its record says which code filled it.
        namer = next((kind for kind in type(self.task).__mro__ if "name" in vars(kind)), None)
        named = "name" in vars(self.task) or (namer is not None and author(namer) != "book")
        if self.code and not named:
            described["code"] = self.code
        if not isinstance(self.task, Classify):
            described |= {"attributes": self.fingerprint.digest} if _beside_fields(self.task) else {}
        elif len(inputs := self.task.inputs(self.data)) > 1:
            described["inputs"] = inputs
        try:
            return json.loads(json.dumps(described), parse_float=_plain_number)
        except TypeError as error:
            raise UserError(f"The fields of {type(self.task).__name__} must be JSON values: {error}.") from None

    @cached_property
    def key(self) -> str:
        """The run's name in the store."""
        return self._key(self.configuration)

    @property
    def earlier_key(self) -> str:
        """Its name in the releases that left out the order of a classifier's inputs."""
        return self._key({name: part for name, part in self.configuration.items() if name != "inputs"})

    def _key(self, configuration: dict[str, Any]) -> str:
        """Recipe options left at their defaults stay out, so new ones keep old keys."""
        usual = {option.name for option in fields(Recipe) if getattr(self.recipe, option.name) == option.default}
        recipe = {name: value for name, value in configuration["recipe"].items() if name not in usual}
        text = json.dumps({**configuration, "recipe": recipe}, sort_keys=True)
        return f"{self.name}-{hashlib.sha256(text.encode()).hexdigest()[:16]}".replace("/", "-")

    @property
    def title(self) -> str:
        """What messages call the run."""
        return self.label or f"{self.name} (seed {self.seed})"

    @property
    def steps(self) -> int:
        """How many optimiser steps the run takes."""
        return self.recipe.steps(rows(self.data.train))

    @cached_property
    def flops(self) -> float:
        """The floating-point operations of all its gradients."""
        examples = rows(self.data.train)
        seen = self.steps * examples / self.recipe.steps_per_epoch(examples)
        return self.example_flops * seen * (2 if self.recipe.sam else 1)

    def untrained_model(self) -> Any:
        """The model as this job's seed builds it, on the CPU and in evaluation mode."""
        with rewound():
            seed_all(self.seed)
            return self.task.build().eval()

    def model_with(self, weights: Mapping[str, Tensor], device: torch.device) -> Any:
        """A new model with a run's weights, frozen and in evaluation mode."""
        model = self.untrained_model().to(device)
        load_weights(model, weights)
        return model.requires_grad_(False)

    @cached_property
    def example_flops(self) -> float:
        """Those of one example: the task's own figure, or else three times what torch counts in a forward pass."""
        if stated := self.task.flops():
            return stated
        from torch.utils.flop_counter import FlopCounterMode

        # This only lays out the work. A loss that cannot take two examples gets no estimate, and still trains.
        with suppress(Exception), rewound(), torch.enable_grad():
            batch = self.task.prepare({name: column[:2].cpu().clone() for name, column in self.data.train.items()})
            model = self.untrained_model()
            with FlopCounterMode(display=False) as counter:
                self.task.loss(model, batch)
            return 3 * counter.get_total_flops() / rows(batch)
        return 0.0


def as_they_are_now(jobs: Iterable[Job]) -> list[Job]:
    """Copies whose keys cover today's code and data. Data that several jobs share is hashed once."""
    jobs = list(jobs)
    snapshots = {data: data.snapshot() for data in {job.data for job in jobs}}
    hashes = {data: snapshot.fingerprint for data, snapshot in snapshots.items()}
    copies = [replace(job, data=snapshots[job.data]) for job in jobs]
    for job, copy in zip(jobs, copies, strict=True):
        vars(copy)["data_fingerprint"] = hashes[job.data]
    return copies


def _beside_fields(task: Task) -> dict[str, Any]:
    """The attributes that the fields do not determine, such as those that a plain `__init__` sets."""
    kind, declared = type(task), {each.name for each in fields(task)}
    made = "__dataclass_fields__" in vars(kind) and kind.__init__.__code__.co_filename == "<string>"
    if made and inspect.signature(kind).parameters.keys() <= declared:
        return {}
    derived = {name for name in vars(task) if isinstance(getattr(kind, name, None), cached_property)}
    return {name: value for name, value in vars(task).items() if name not in declared | derived}


def _plain_number(text: str) -> float:
    """Make 1.0 and 1 the same setting."""
    number = float(text)
    return int(number) if number.is_integer() else number
