"""The one table in which all reading ends, and which every later step takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, UInt8
from PIL import Image

from repbook.data import NO_LABEL, Source, read_image
from repbook.workbench.neighbours import Rows


@dataclass
class Sheet:
    """A reader's table with its own index and columns, and the `places` at which a person finds its rows.

    `label` is the column of the labels, and a model `reads` the others that are named there.
    """

    table: pd.DataFrame
    places: list[str]
    notes: list[str] = field(default_factory=list)
    label: Any = None
    reads: list[Any] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Items:
    """The `rows` of a `sheet` that hold a text, an image or a vector. Every list has an entry for each of those.

    `inputs` are what a model gets: texts, images, or the arrays of a file. `names` are what a person sees: texts, file
    names or places. Items with equal `keys` are copies, and those with equal `groups` are related. `quantities` are
    the labels as numbers, if they are no classes.
    """

    kind: Literal["text", "image", "array"]
    inputs: Sequence[Any]
    names: list[str]
    sheet: Sheet
    rows: Rows
    source: Source
    keys: Sequence[Any] = ()
    pixels: UInt8[np.ndarray, "item value"] | None = None
    labels: list[str] | None = None
    quantities: Float[np.ndarray, " item"] | None = None
    groups: Rows | None = None

    def __len__(self) -> int:
        return len(self.names)

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed."""
        return self.sheet.notes

    @cached_property
    def _categories(self) -> pd.Categorical:
        if self.quantities is not None:
            return pd.qcut(self.quantities, 5, duplicates="drop")
        return pd.Categorical([None if label == NO_LABEL else label for label in self.labels or [NO_LABEL] * len(self)])

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes, sorted. Quantities are put in up to five ranges, for the folds and the colours."""
        return [own if isinstance(own, str) else f"up to {own.right:.10g}" for own in self._categories.categories]

    @cached_property
    def targets(self) -> Rows:
        """Each item's class by its number, or -1 if it has none."""
        return self._categories.codes.astype(int)

    @property
    def has_labels(self) -> bool:
        """Whether there is something to predict: quantities, or two classes with at least two items each."""
        return self.quantities is not None or int((np.bincount(self.targets[self.targets >= 0]) > 1).sum()) > 1

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Numbers for each item as numbers for each of the reader's rows, with NaN in those that were skipped."""
        if len(self) == len(self.sheet.table):
            return values
        spread = np.full((len(self.sheet.table), *values.shape[1:]), np.nan, values.dtype)
        spread[self.rows] = values
        return spread

    def beside_the_table(self, found: pd.DataFrame, taken: Sequence[str] = ()) -> pd.DataFrame:
        """What was `found` for each item, with the reader's rows, index and columns. A skipped row keeps its place."""
        own = apart_from(self.sheet.table, [*found, *taken])
        return pd.concat([found.set_axis(self.rows).reindex(range(len(own))).set_axis(own.index), own], axis=1)


def apart_from(table: pd.DataFrame, ours: Sequence[str]) -> pd.DataFrame:
    """A reader's table, in which a column that has one of our names gets "your" in front, until its name is free."""
    for name in (name for name in ours if name in table):
        table = apart_from(table, [f"your {name}"]).rename(columns={name: f"your {name}"})
    return table


def opened(image: Any) -> Image.Image:
    """One of the `inputs` as a picture."""
    return read_image(image) if isinstance(image, Path) else Image.fromarray(np.asarray(image).transpose(1, 2, 0))
