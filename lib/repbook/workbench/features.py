"""Every model's vectors at every layer. They stay on disk, and are read a layer at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from repbook.analysis.points import Points, coincide, standardise
from repbook.data.entries import DINOV2, MINILM, MULTILINGUAL, RESNET
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.pretrained import LanguageModel, default_image_models, default_models, find_image_model, find_model
from repbook.pretrained.cache import Stored
from repbook.pretrained.encoder import Encoder
from repbook.pretrained.finding import FoundModel, find, tiny
from repbook.pretrained.image_encoder import ImageEncoder
from repbook.pretrained.image_inputs import ImageList
from repbook.pretrained.image_models import ImageModel
from repbook.pretrained.precision import pick_precision
from repbook.training.devices import pick_device
from repbook.workbench.arrays import Array
from repbook.workbench.choices import JOINED, Choice, join, joined_layers
from repbook.workbench.earlier import layers_moved
from repbook.workbench.items import Items
from repbook.workbench.languages import legibility
from repbook.workbench.neighbours import Flags
from repbook.workbench.settings import Settings

POOLINGS = ("mean", "mean_pooling", "first", "class_token", "last", "output")
"""Those that are candidates where a model has them. The first of a layer's is the usual one."""

_CUT = "{} read only the start of {:,} of the texts, as it takes no more tokens."

Parts = dict[Choice, tuple[str, list[int]]]


@dataclass(frozen=True)
class Model:
    """A model that has seen the items. A reader's own array counts as one that was not `found` anywhere.

    `arguments` are those of `embed` or `embed_images` that give its vectors, and `parts` has the pooling and the
    layers that make up each choice. A reader's `layer` and `pooling` leave only the choices that are `fixed`.
    """

    given: str
    choices: list[Choice]
    read: Callable[[Choice], Points]
    partly_read: Flags
    found: FoundModel | None = None
    seconds: float = 0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    parts: Parts = field(default_factory=dict)
    fixed: list[Choice] = field(default_factory=list)

    @property
    def usual(self) -> Choice:
        """What people take when they do not choose: the mean of the last layer."""
        return next(choice for choice in self.choices if choice.layer == self.choices[-1].layer)

    @property
    def default(self) -> Choice:
        """The usual one among those that the reader allows."""
        return max(self.fixed or self.choices, key=lambda choice: choice.layer)

    @cached_property
    def varying(self) -> list[Choice]:
        """The candidates. A vector that is the same for every item, such as the first token at layer 0, is none."""
        if self.found:  # A model's coordinates share their rounding, and the columns of a reader's array need not.
            return [choice for choice in self.fixed or self.choices if not coincide(self.read(choice))]
        return [choice for choice in self.fixed or self.choices if standardise(self.read(choice)).any()]


@dataclass(frozen=True)
class Features:
    """The models by name. `features[choice]` reads the vectors [item, width]. `warnings` go before any answer."""

    models: dict[str, Model] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __getitem__(self, choice: Choice) -> Points:
        return self.models[choice.model].read(choice)


def compute_features(items: Items, settings: Settings) -> Features:
    """Run every model over the items, unless its vectors are in the store."""
    features = Features()
    if items.kind == "array":
        if settings.models:
            raise UserError("The data holds vectors already, so no model is run. Leave models out.")
        layers = [array for array in items.inputs if array.role == "layer"]
        every = {"network": layers} if layers else {array.name: [array] for array in items.inputs}
        features.models.update({name: _given(name, arrays) for name, arrays in every.items()})
    elif settings.prefix and items.kind != "text":
        raise UserError("A prefix goes before texts, and the data holds images. Leave prefix out.")
    else:
        for given, found in _find(items, settings, features.notes).items():
            name = found.name.rpartition("/")[2]
            name = f"{name} ({len(features.models) + 1})" if name in features.models else name
            features.models[name] = _run(name, given, found, items, settings, features)
    if settings.layer or settings.pooling:
        features.models.update({name: _fixed(model, settings) for name, model in features.models.items()})
    for name in (name for name, model in features.models.items() if not model.varying):
        features.warnings.append(f"{name} cannot tell these items apart: it gives them all the same vector.")
    return features


def _given(name: str, arrays: list[Any]) -> Model:
    """One array with its layers, or a network's layers with their names."""
    every = [(array, layer) for array in arrays for layer in range(array.layers)]
    choices = [Choice(name, n, "", array.name * (array.role == "layer")) for n, (array, _) in enumerate(every)]
    return Model(name, choices, lambda own: Array.layer(*every[own.layer]), np.zeros(arrays[0].shape[-2], bool))


def _fixed(model: Model, settings: Settings) -> Model:
    pooling, choices = settings.pooling, model.choices
    names = pooling, {"mean": "mean_pooling", "first": "class_token"}.get(pooling or "")
    fixed = [own for own in choices if (own.pooling in names if pooling else own.pooling != JOINED)]
    if not (fixed := [own for own in fixed if settings.layer in (None, own.title)]):
        layers = ", ".join(dict.fromkeys(choice.title for choice in choices))
        poolings = ", ".join(dict.fromkeys(choice.pooling for choice in choices))
        raise UserError(f"{model.given} lacks that layer or pooling. Layers: {layers}. Poolings: {poolings or 'none'}.")
    return replace(model, fixed=fixed)


def _find(items: Items, settings: Settings, notes: list[str]) -> dict[str, Any]:
    """All are found before any is run, so that a wrong name costs no time."""
    if settings.models:
        return {name: (find_model if items.kind == "text" else find_image_model)(name) for name in settings.models}
    if settings.data is None or settings.profile == "smoke":
        if items.kind == "text":
            return default_models([MINILM], settings.profile)[0]
        return default_image_models([DINOV2, RESNET], settings.profile)[0]
    if items.kind == "image":
        return {DINOV2: find_image_model(DINOV2)}
    reading = legibility(english := find_model(MINILM), items.inputs)
    if not (reading.illegible or reading.foreign):
        return {MINILM: english}
    notes.append(f"The default English model cannot read these texts well, so {MULTILINGUAL} was taken.")
    return {MULTILINGUAL: find_model(MULTILINGUAL)}


def _run(name: str, given: str, found: Any, items: Items, settings: Settings, features: Features) -> Model:
    precision = pick_precision(settings.precision, pick_device(settings.device))
    arguments: dict[str, Any] = {"precision": precision}
    partly_read = np.zeros(len(items), bool)
    if items.kind == "text":
        partly_read, illegible, _ = legibility(found, items.inputs)
        if illegible:
            fault = f"{name} cannot read {illegible:,} of the {len(items):,} texts, as it does not know their script."
            features.warnings.append(f"{fault} Give a model that does, such as {MULTILINGUAL}.")
        if settings.prefix.strip() and given in (settings.prefix_models or [given]):
            arguments["prefix"] = "" if settings.prefix == "none" else f"{settings.prefix.rstrip()} "
        elif found.prefix:
            features.notes.append(f"{name} gets '{found.prefix.strip()}' before every text, as its authors ask.")
        stored = Encoder(found, device=settings.device, **arguments).stored(items.inputs)
        partly_read |= (cut := stored["cut"])
        if cut.any():
            features.notes.append(_CUT.format(name, cut.sum()) + " It cannot tell apart texts that differ after that.")
    else:
        size = settings.image_size or (settings.example_size if settings.data is None and not found.tiny else 0)
        arguments |= {"size": size} if size else {}
        stored = ImageEncoder(found, device=settings.device, **arguments).stored(ImageList(items.inputs))
    parts = _candidates(name, stored, found)
    read = partial(_read, stored, parts)
    return Model(given, list(parts), read, partly_read, found, float(stored["seconds"].sum()), arguments, parts)


def vectors_of(items: Items, about: Any, folder: Path | None, device: str, step: int) -> Iterator[Points]:
    """New items' vectors from the model that a classifier is `about`, `step` at a time. They are not stored."""
    kind: Any = LanguageModel if about.kind == "text" else ImageModel
    if folder and not folder.is_dir():
        raise UserError(f"The classifier's model is a folder, '{about.model}'. Give its place as model, or --model.")
    model = tiny(kind, *about.tiny) if about.tiny else find(kind, folder or f"{about.model}@{about.revision}")
    if not about.tiny and model.source.revision != about.revision:
        raise UserError(f"The model '{folder or about.model}' is not the one that the classifier was fitted with.")
    moved = layers_moved(model, about) if about.fitted_in_format == 1 else 0
    names = [f"{about.pooling}/{layer + moved}" for layer in about.layers]
    stop, starts, cut = None if about.pooling == "output" else about.layers[-1] + moved, range(0, len(items), step), 0
    if about.kind == "image":
        reader = ImageEncoder(model, about.size, about.precision, device, stop)
        # A new image of more than 8 bits gets the black and the white of those that were trained on.
        images = ImageList(replace(i, span=about.span or i.span) if getattr(i, "span", 0) else i for i in items.inputs)
        packs = (reader.compute(images, range(len(items))[start : start + step]) for start in starts)
        yield from (join([pack[name] for name in names]) for pack in packs)
        return
    prefix = None if about.prefix == model.prefix else about.prefix
    encoder = Encoder(model, device=device, precision=about.precision, last_layer=stop, prefix=prefix)
    for start in starts:
        pack = encoder.compute(items.inputs[start : start + step])
        yield join([pack[name] for name in names])
        cut += pack["cut"].sum()
    if cut:
        notify(_CUT.format(about.model, cut))


def _candidates(name: str, stored: Stored, found: Any) -> Parts:
    """Each choice with its pooling and layers, the earliest layer first."""
    entries = stored.names
    depth = max(int(entry.partition("/")[2]) for entry in entries if "/" in entry)
    offered, joined = list(POOLINGS), "class_token" if "class_token/0" in entries else "mean_pooling"
    if found.kind == "text":
        joined = found.recipe.plain if found.recipe and f"{found.recipe.plain}/0" in entries else "mean"
        if "output/0" not in entries and all(kind == "Normalize" for kind, _ in getattr(found.recipe, "steps", ())):
            offered.remove("output")  # It is a plain pooling, at most rescaled.
    elif np.allclose(stored[f"output/{depth}"][:, :1], stored[f"mean_pooling/{depth}"][:, :1], atol=1e-3, rtol=0.02):
        offered.remove("output")  # As in a ResNet, it is the mean.
    every = ((pooling, layer) for layer in range(depth + 1) for pooling in offered)
    parts = {Choice(name, n, pooling): (pooling, [n]) for pooling, n in every if f"{pooling}/{n}" in entries}
    if depth >= 3:
        parts[Choice(name, depth, JOINED)] = joined, joined_layers(depth)
    return parts


def _read(stored: Stored, parts: Parts, choice: Choice) -> Points:
    pooling, layers = parts[choice]
    vectors = join([stored[f"{pooling}/{layer}"] for layer in layers])
    if bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1)).tolist():
        raise UserError(f"{choice} gives NaN or infinity for row {bad[0]}. Try precision=float32, or another model.")
    return vectors
