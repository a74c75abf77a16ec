"""A run's data, held as tensors, and the fingerprint that identifies it in the store."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from repbook.messages.errors import UserError
from repbook.training.columns import as_columns

Batch = dict[str, Tensor]


def rows(batch: Batch) -> int:
    """How many examples a batch or a split has."""
    return len(next(iter(batch.values()))) if batch else 0


def chunks(batch: Batch, size: int) -> list[Batch]:
    """Cut a batch into views of at most `size` examples."""
    starts = range(0, rows(batch), size)
    return [{name: column[start : start + size] for name, column in batch.items()} for start in starts]


def digest(tensors: Mapping[str, Tensor]) -> str:
    """A SHA-256 of the tensors' names, types, shapes and values."""
    running = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        running.update(f"{name}|{tensor.dtype}|{tuple(tensor.shape)}|".encode())
        if tensor.numel():
            running.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return running.hexdigest()


@dataclass(frozen=True, eq=False)
class Splits:
    """Training, validation and test examples. Each split is a set of named columns with one row per example.

    A column is a tensor or an array; NumPy's floats become float32, and its integers int64. A split may also be a
    map-style `Dataset`, which is read once. If its examples are pairs, the columns are "x" and "labels".

    Values that a model computed differ in their last bits between machines, and so would their hash. Give such data an
    `origin` that names the computation (the model's `Run.digest`, say). It stands in for the values until they change.
    """

    train: Batch
    validation: Batch = field(default_factory=dict)
    test: Batch = field(default_factory=dict)
    origin: str | None = None
    _original: tuple[str, str] | None = field(default=None, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        for name, given in self.named().items():
            split = as_columns({} if given is None else given, name)
            # A model may take the columns by their places, so every split has them in the training split's order.
            if name != "train" and list(split) != (order := [own for own in self.train if own in split]):
                split = {column: split[column] for column in (*order, *split)}
            object.__setattr__(self, name, split)
            lengths = {column: len(values) if values.ndim else 0 for column, values in split.items()}
            if len(set(lengths.values())) > 1:
                raise UserError(f"The columns of the {name} split must have one row per example, but have {lengths}.")
        if not rows(self.train):
            raise UserError("The training split is empty. Give it at least one example.")
        if self.origin is not None and (self._original is None or self._original[0] != self.origin):
            object.__setattr__(self, "_original", (self.origin, digest(self._columns())))

    def named(self) -> dict[str, Batch]:
        """The three splits by name."""
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def map(self, convert: Callable[[Batch], Batch]) -> "Splits":
        """Each split converted alike. An empty one stays empty."""
        train, validation, test = (convert(split) if rows(split) else {} for split in self.named().values())
        return Splits(train, validation, test)

    def without_test(self) -> "Splits":
        """The same data for a run that chooses something, and so must not see the test split."""
        unchanged = self._original is not None and self._original[1] == digest(self._columns())
        return Splits(self.train, self.validation, {}, self.origin if unchanged else None)

    def snapshot(self) -> "Splits":
        """The same tensors in new dictionaries, which keep their columns when those of this one are replaced."""
        return replace(self, train=dict(self.train), validation=dict(self.validation), test=dict(self.test))

    @property
    def fingerprint(self) -> str:
        """A hash of the values as they are now, or of `origin` and the shapes."""
        columns = self._columns()
        if (self.origin, values := digest(columns)) != self._original:
            return values[:24]
        shapes = sorted((name, tuple(column.shape)) for name, column in columns.items())
        return hashlib.sha256(f"{self.origin}|{shapes}".encode()).hexdigest()[:24]

    def _columns(self) -> Batch:
        splits = ((name, as_columns(split, name)) for name, split in self.named().items())
        return {f"{name}/{column}": values for name, split in splits for column, values in split.items()}
