"""The chosen probe, fitted to all labelled items, as something that predicts new ones and can be kept in a file."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from scipy.special import softmax
from sklearn.metrics.pairwise import euclidean_distances

from repbook.analysis.points import Points
from repbook.data import Source
from repbook.data.columns import Columns
from repbook.data.image_files import Span
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import counted, some
from repbook.settings import environment
from repbook.store.files import write_atomically
from repbook.store.records import check_format
from repbook.workbench.items import Items
from repbook.workbench.sources import of_images, open_items, readable_images

FORMAT, STEP = 2, 1000
"""The file's version, and how many items are in memory at a time."""

_FILE_NAME = r"\S+\.[a-zA-Z]{3,7}|.*\.(csv|tsv|txt|jsonl?|xlsx|parquet)"


@dataclass(frozen=True)
class Description:
    """Which vectors a classifier reads, and what it calls its answers. The guide's page on formats has each field."""

    kind: Literal["text", "image", "array"]
    model: str
    revision: str
    layers: list[int]
    pooling: str
    classes: list[str]
    columns: list[str] = field(default_factory=list)
    named: bool = False
    local: bool = False
    precision: Any = "auto"
    prefix: str = ""
    size: int | None = None
    span: Span | None = None
    tiny: tuple[str, int] | None = None
    neighbours: int = 1
    fitted_in_format: int = FORMAT


@dataclass(frozen=True, eq=False, repr=False)
class Classifier:
    """A linear probe with all that it needs: `predict` takes new items, and `save` and `load` keep it in a file."""

    about: Description
    arrays: dict[str, np.ndarray]
    folder: Path | None = None

    def predict(
        self, items: Any, *, text_column: str | None = None, encoding: str | None = None, device: str = "auto"
    ) -> pd.DataFrame:
        """A row for each of yours, with your index and columns. `items` is anything that `examine` reads, or one text.

        `confidence` is the probability that `predicted` is right, and is empty for a quantity. An item is `unfamiliar`
        if its `unfamiliarity` is above 1, as that of 5% of ordinary items is. An empty text gets no prediction.
        """
        read = self._read(items, text_column, encoding)
        table = pd.concat([self._judge(piece) for piece in self._vectors(read, device)], ignore_index=True)
        table.insert(0, "item", read.names)
        return (table := read.beside_the_table(table)).assign(unfamiliar=table["unfamiliarity"] > 1)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, whose metadata names the model and the classes."""
        metadata = {name: json.dumps(value) for name, value in {"format": FORMAT, **asdict(self.about)}.items()}
        write_atomically(Path(path), save({n: np.ascontiguousarray(a) for n, a in self.arrays.items()}, metadata))
        if self.folder:  # The file is made to be sent, so the model's path stays behind.
            write_atomically(_note_of(self.about), os.fsencode(self.folder.resolve()))

    @classmethod
    def load(cls, path: str | Path, model: str | Path | None = None) -> Self:
        """Read such a file. If its model is a folder that has moved, or on another machine, give that as `model`."""
        try:
            with safe_open(Path(path).expanduser(), "numpy") as file:
                fields = {name: json.loads(value) for name, value in (file.metadata() or {}).items()}
                check_format(version := fields.pop("format"), FORMAT, Path(path))
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            folder = _from_format_1(fields, arrays) if version == 1 else None
            about = Description(**fields)
        except FileNotFoundError:
            raise UserError(f"There is no file '{path}'. Check its name and its folder.") from None
        except (SafetensorError, OSError, KeyError, TypeError, ValueError):
            raise UserError(f"'{path}' is damaged, or is no workbench-classifier.safetensors.") from None
        if about.local and not folder:
            folder = Path(os.fsdecode(note.read_bytes()) if (note := _note_of(about)).is_file() else about.model)
        return cls(about, arrays, Path(model).expanduser() if model else folder)

    def _read(self, data: Any, text_column: str | None, encoding: str | None) -> Items:
        about, one = self.about, isinstance(data, str | Path)
        if about.kind == "image" and not (one and Path(data).expanduser().is_dir()):
            given = [data] if one or hasattr(data, "getexif") else list(data)
            images = [Path(own).expanduser() if isinstance(own, str | Path) else own for own in given]
            items = of_images(images, Source("images", "real", ""))
            items = readable_images(items) if all(isinstance(own, Path) for own in images) else items
        else:
            text = about.kind == "text" and isinstance(data, str) and not re.fullmatch(_FILE_NAME, data)
            data = [data] if text and not os.path.exists(data) else data  # noqa: PTH110 (Path raises on a long text)
            items = open_items(data, Columns(text_column, "none"), encoding, like=about)
            items = readable_images(items) if items.kind == "image" else items
        for note in items.notes:
            notify(f"{items.source.name}: {note}")
        if items.kind != about.kind or not len(items):
            raise UserError(
                f"The classifier reads {about.kind}s, and the data holds {counted(len(items), items.kind)}."
            )
        if about.kind == "array" and not items.sheet.reads and not all(map(str.isdigit, about.columns)):
            raise UserError(f"The classifier reads columns by name ({some(about.columns)}). Give a table with those.")
        return items

    def _judge(self, vectors: Points) -> pd.DataFrame:
        arrays = self.arrays
        if vectors.shape[1] != len(arrays["mean"]):
            raise UserError(f"The classifier reads vectors of width {len(arrays['mean'])}, not {vectors.shape[1]}.")
        x = (vectors - arrays["mean"]) / arrays["spread"]
        scores = x @ arrays["weights"].T + arrays["bias"]
        predicted, confidence = scores[:, 0], np.nan
        if self.about.classes:
            predicted = np.array(self.about.classes, object)[chosen := scores.argmax(axis=1)]
            confidence = softmax(arrays["sharpness"] * scores + arrays["shift"], axis=1)[range(len(x)), chosen]
        distance, lead = signs(x, scores, arrays["centres"], self.about.neighbours)
        per_distance, per_lead, most_lead, offset = arrays["blend"]
        score = per_distance * distance - per_lead * lead.clip(max=most_lead) + offset
        return pd.DataFrame(
            {"predicted": predicted, "confidence": confidence, "unfamiliar": score > 1, "unfamiliarity": score}
        )

    def _vectors(self, items: Items, device: str) -> Iterator[Points]:
        about, last = self.about, self.about.layers[-1]
        if about.kind == "array":
            any_name = len(items.inputs) == 1 and (not about.named or items.inputs[0].role == "alone")
            named = [array for array in items.inputs if array.name == about.model or any_name]
            if not named or (last >= named[0].layers and len(named[0].shape) == 3):
                where = f"layer {last} of " * bool(last)
                raise UserError(f"The classifier reads {where}the array '{about.model}', which the data lacks.")
            yield from named[0].pieces(last, STEP)
        else:
            from repbook.workbench.features import vectors_of  # Arrays need no torch, which takes seconds to import.

            yield from vectors_of(items, about, self.folder, device, STEP)


def signs(x: Points, scores: np.ndarray, centres: Points, count: int = 1) -> Float[np.ndarray, "2 item"]:
    """Each point's mean distance to the `count` nearest centres, and the lead of its best score over its mean score."""
    distances, count = euclidean_distances(x, centres.astype(np.float32, copy=False)), min(count, len(centres))
    distances.partition(count - 1, axis=1)
    return np.array([distances[:, :count].mean(axis=1), scores.max(axis=1) - scores.mean(axis=1)])


def _note_of(about: Description) -> Path:
    return environment.cache_dir() / "model-folders" / re.sub(r"\W", "", about.revision)


def _from_format_1(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Path | None:
    """It measured the distance to the three nearest training vectors, and named a model's folder, which is returned."""
    arrays |= {"centres": arrays.pop("known"), "blend": np.append(1 / arrays.pop("threshold").clip(1e-30), [0, 0, 0])}
    fields |= {"columns": [*filter(None, [fields.pop("text_column", None)])], "neighbours": 3, "fitted_in_format": 1}
    if fields["kind"] == "array" or not ((folder := Path(fields["model"])).is_absolute() or folder.is_dir()):
        return None
    fields |= {"model": folder.name, "local": True}
    return folder
