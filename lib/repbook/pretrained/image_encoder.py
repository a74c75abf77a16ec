"""A frozen model as a function from images to vectors, whose results are stored and never computed twice."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from tqdm import tqdm

from repbook.messages.errors import UserError
from repbook.pretrained.cache import Layers, Pack, Stored, check_memory, digest, entries, stack, stored_vectors
from repbook.pretrained.extraction import Pooling
from repbook.pretrained.finding import find
from repbook.pretrained.image_extraction import ImageTokens, image_reader
from repbook.pretrained.image_inputs import ImageList
from repbook.pretrained.image_models import ImageModel
from repbook.pretrained.precision import Precision, pick_precision
from repbook.pretrained.threads import for_each
from repbook.training.devices import pick_device

ImagePooling = Literal["class_token", "mean_pooling", "first_patch", "random_patch"]
IMAGE_POOLINGS: tuple[ImagePooling, ...] = ("class_token", "mean_pooling", "first_patch", "random_patch")

STEP = 1000
"""How many images are computed and stored at a time. An interrupted run resumes from there."""

_AS_FOR_TEXTS = {"mean": "mean_pooling", "first": "class_token"}


class ImageEncoder:
    """A model, and how images are fed to it. The arguments are those of `embed_images`."""

    def __init__(
        self,
        model: ImageModel,
        size: int | None = None,
        precision: Precision = "float32",
        device: str = "auto",
        last_layer: int | None = None,
        seed: int = 0,
        batch_size: int | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise UserError("batch_size must be at least 1.")
        self.device, self.seed, self.whole = pick_device(device), seed, last_layer is None
        self.batch_size = batch_size or (8 if self.device.type == "cpu" else 64)
        precision = pick_precision(precision, self.device)
        self.recipe = {"model": model.fingerprint, "size": size, "precision": precision, "seed": seed}
        self.recipe["last layer"] = last_layer
        self.reader = cache(lambda: image_reader(model, size, precision, self.device, last_layer))

    def stored(self, images: ImageList, check: Callable[[Pack], None] | None = None) -> Stored:
        """What `compute` gives, from the store as far as it is there. `check` sees each pack that is new."""
        readable = cache(images.check)

        def compute(rows: list[int]) -> Pack:
            readable()
            return self.compute(images, rows)

        return stored_vectors(images.keys, [self.recipe], compute, STEP, check)

    def compute(self, images: ImageList, rows: Sequence[int]) -> Pack:
        """Those images' vectors under every pooling, the model's own "output", and the "seconds" that each took."""
        read, started = self.reader(), time.monotonic()
        hashes = (digest([images.keys[row], self.seed]) for row in rows)
        places = (torch.tensor([[int(own[:4], 16), int(own[4:8], 16)] for own in hashes]) / 16**4).to(self.device)

        def work(start: int) -> dict[str, Tensor]:
            batch = rows[start : start + self.batch_size]
            tokens, output = read(torch.from_numpy(images[row]) for row in batch)
            pooled = _pool(tokens, places[start : start + self.batch_size])
            if self.whole:
                pooled[f"output/{len(tokens.patches) - 1}"] = output.clone()
            progress.update(len(batch))
            return pooled

        with tqdm(total=len(rows), desc="Embedding", unit="image", delay=2, mininterval=2, leave=False) as progress:
            parts = for_each(work, range(0, len(rows), self.batch_size), self.device)
        pack = {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}
        return pack | {"seconds": np.full(len(rows), (time.monotonic() - started) / len(rows))}


def embed_images(
    images: Iterable[Any],
    model: str | Path | ImageModel,
    pooling: ImagePooling | Pooling = "mean_pooling",
    *,
    size: int | None = None,
    seed: int = 0,
    precision: Precision = "float32",
    batch_size: int | None = None,
    device: str = "auto",
) -> Layers:
    """A vector for each image at each layer of `model`, a hub id or a folder: [layers + 1, images, width].

    Index 0 is the embedding layer, where the class token is the same for every image. `images` is a uint8 array or
    tensor [images, channels, height, width], grey or colour, or a list of such images, PIL images or paths. They keep
    their order, and go through the model's own image processor. `size` sets its output in pixels a side, and the
    model's position embeddings are then interpolated. `precision` is as for `embed`. A batch holds 8 images
    on a CPU and 64 on a GPU, unless you give `batch_size`.

    `pooling` is "class_token" (or "first"), "mean_pooling" (or "mean"; over the patches, without the class token and
    registers), "first_patch" (the top left) or "random_patch" (one place, drawn from the image and `seed`, and the same
    at every layer). With "output", the last layer is the model's own vector, after its final norm or pooler, and the
    others are the class token, or else the mean. One pass computes and stores them all.

    A convolutional network, such as a ResNet, has no class token. Its layers are its stem and its stages, and its
    patches are the positions of their feature maps. Narrower stages are filled with zeros to the width of the widest,
    which changes no distance or inner product.
    """
    name = _AS_FOR_TEXTS.get(pooling, pooling)
    if name not in (*IMAGE_POOLINGS, "output"):
        raise UserError(f"There is no pooling '{pooling}'. Use one of: {', '.join(IMAGE_POOLINGS)}, output.")
    if not 0 <= seed < 2**32:
        raise UserError(f"seed must be from 0 to {2**32 - 1}, not {seed}.")
    listed, found = ImageList(images), find(ImageModel, model)

    def wanted(names: Sequence[str]) -> list[str]:
        usual = "class_token" if "class_token/0" in names else "mean_pooling"
        if name == "class_token" != usual:
            raise UserError(f"{found.name} has no class token. Use pooling='mean_pooling'.")
        return entries(names, name, usual)

    def check(pack: Pack) -> None:
        widths = [pack[entry].shape[1] for entry in wanted([*pack])]
        check_memory(len(listed), "images", found.name, len(widths) * max(widths))

    stored = ImageEncoder(found, size, precision, device, seed=seed, batch_size=batch_size).stored(listed, check)
    return stack([stored[entry] for entry in wanted(stored.names)])


def image_tokens(
    images: Iterable[Any] | ImageList,
    model: str | Path | ImageModel,
    size: int | None = None,
    precision: Precision = "float32",
    device: str = "auto",
    batch_size: int = 8,
) -> Iterator[ImageTokens]:
    """Every layer's class token and patch tokens, on the CPU, a batch at a time and in order. Nothing is stored.

    The arguments are those of `embed_images`. The tokens are `transformers`' own hidden states, so those of a ViT's or
    DINOv2's last layer have not been through the model's final layer norm.
    """
    listed = images if isinstance(images, ImageList) else ImageList(images)
    encoder = ImageEncoder(find(ImageModel, model), size, precision, device, batch_size=batch_size)
    listed.check()
    read = encoder.reader()
    with tqdm(total=len(listed), desc="Embedding", unit="image", delay=2, mininterval=2, leave=False) as progress:
        for start in range(0, len(listed), batch_size):
            rows = range(len(listed))[start : start + batch_size]
            (first, patches), _ = read(torch.from_numpy(listed[row]) for row in rows)
            yield ImageTokens(None if first is None else first.cpu(), tuple(layer.cpu() for layer in patches))
            progress.update(len(rows))


def _pool(tokens: ImageTokens, places: Float[Tensor, "image 2"]) -> dict[str, Tensor]:
    """Every pooling of one batch. The random `places` are fractions of the height and width, for a grid of any size."""
    pooled, images = {}, torch.arange(len(places), device=places.device)
    for layer, grid in enumerate(tokens.patches):
        rows, columns = ((places[:, axis] * grid.shape[1 + axis]).long() for axis in (0, 1))
        pooled[f"mean_pooling/{layer}"] = grid.mean(dim=(1, 2))
        pooled[f"first_patch/{layer}"] = grid[:, 0, 0].clone()  # A view would keep every token alive.
        pooled[f"random_patch/{layer}"] = grid[images, rows, columns]
        if tokens.class_token is not None:
            pooled[f"class_token/{layer}"] = tokens.class_token[layer]
    return pooled
