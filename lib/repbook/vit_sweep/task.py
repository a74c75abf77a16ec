"""The tasks of the studies whose published runs were trained with this package's models, and not the page's."""

import base64
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import UInt8
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from repbook.training import Batch, Splits, Task, evaluate, shifted
from repbook.vit_sweep.baselines import PIXEL_FEATURES, ConvolutionalNetwork, Perceiver
from repbook.vit_sweep.model import HEADS, VisionTransformer
from repbook.vit_sweep.tokenisers import PATCH, SIDE, ConvolutionalStem, Images, grid_side

WHITENING_IMAGES = 2000


@dataclass(frozen=True, kw_only=True)
class CifarTask(Task):
    """Classify 32×32 colour images. `flips` mirrors half of the training images, and `shift` moves each by up to so
    many pixels. `whiten` decorrelates the patches that the first layer sees.
    """

    name: ClassVar[str] = "vit-sweep"
    version: ClassVar[int] = 2
    evaluation_batch: ClassVar[int] = 32

    flips: bool = True
    shift: int = 0
    whiten: bool = True
    smoothing: float = 0.0

    def inputs(self, pixels: UInt8[Tensor, "image 3 32 32"]) -> Images:
        """Bytes to about mean 0 and variance 1."""
        return (pixels - 120.0) / 64

    def initialise(self, model: Any, train: Batch) -> None:
        if self.whiten:
            model.embed.whiten(self.inputs(train["pixels"][:WHITENING_IMAGES]))

    def loss(self, model: Any, batch: Batch) -> Tensor:
        """Cross-entropy."""
        images = self.inputs(batch["pixels"])
        if self.flips:
            images = torch.where(torch.rand(len(images), 1, 1, 1, device=images.device) < 0.5, images.flip(-1), images)
        if self.shift:
            images = shifted(F.pad(images, (self.shift,) * 4, "reflect"), SIDE)
        return F.cross_entropy(model(images), batch["labels"], label_smoothing=self.smoothing)

    def validate(self, model: Any, batch: Batch) -> dict[str, Tensor]:
        """Each image's loss, and whether it is classified correctly."""
        logits, labels = model(self.inputs(batch["pixels"])), batch["labels"]
        return {"loss": F.cross_entropy(logits, labels, reduction="none"), "accuracy": logits.argmax(dim=1) == labels}

    def score(self, model: Any, data: Splits) -> dict[str, Any]:
        """Which images are right, a bit each, so that two runs can be compared image by image.

        They are the test images, or the validation images of a run that is given no others.
        """
        split = "test" if data.test else "validation"
        if not (images := data.named()[split]):
            return {}
        right = evaluate(self, model, images)["accuracy"].numpy()
        return {f"{split}/accuracy": right.mean(), f"{split}/right": base64.b64encode(np.packbits(right).data).decode()}

    def flops(self) -> float:
        """As torch counts them in a forward pass, and twice that backward."""
        with torch.device("meta"):
            model, image = self.build().eval(), torch.empty(1, 3, SIDE, SIDE)
        with FlopCounterMode(display=False) as counter:
            model(image)
        return 3.0 * counter.get_total_flops()

    def matrices(self, model: Any) -> list[Tensor]:
        """Muon takes every linear and convolutional layer but the head's."""
        weights = model.named_parameters()
        return [w for name, w in weights if w.ndim > 1 and name.endswith("weight") and not name.startswith("head")]


@dataclass(frozen=True)
class VitTask(CifarTask):
    """A `VisionTransformer`: a cell of the sweep, or a step of the ablation."""

    width: int
    stride: int
    depth: int = 6
    dropout: float = 0.0
    as_source: bool = False
    stem: bool = False
    pooling: bool = False
    position_scale: float = 0.3

    @property
    def patches(self) -> int:
        """How many tokens an image gives."""
        return (ConvolutionalStem.side if self.stem else grid_side(self.stride)) ** 2

    def build(self) -> VisionTransformer:
        return VisionTransformer(
            self.width,
            self.stride,
            self.depth,
            dropout=self.dropout,
            as_source=self.as_source,
            stem=self.stem,
            pooling=self.pooling,
            position_scale=self.position_scale,
        )

    def inputs(self, pixels: UInt8[Tensor, "image 3 32 32"]) -> Images:
        """The source scales its images to [0, 1]."""
        return pixels / 255 if self.as_source else super().inputs(pixels)

    def flops(self) -> float:
        """Those of the matrix products, forward and twice that backward. A block for one token counts as none."""
        tokens, blocks = (self.patches, self.depth) if self.pooling else (self.patches + 1, self.depth - 1)
        embed = ConvolutionalStem.multiplications(self.width) if self.stem else self.patches * 3 * PATCH**2 * self.width
        return 6.0 * (embed + blocks * block_multiplications(tokens, self.width, self.as_source))


@dataclass(frozen=True)
class PerceiverTask(CifarTask):
    """A `Perceiver`. It has no patches, so there is nothing to whiten."""

    width: int
    depth: int
    latents: int = 64
    heads: int = 4

    def build(self) -> Perceiver:
        return Perceiver(self.width, self.depth, self.latents, self.heads)

    def initialise(self, model: Any, train: Batch) -> None:
        return

    def flops(self) -> float:
        reading = self.latents * self.heads * PIXEL_FEATURES * (2 * SIDE**2 + self.width)
        return 6.0 * (reading + self.depth * block_multiplications(self.latents, self.width))


@dataclass(frozen=True)
class CnnTask(CifarTask):
    """A `ConvolutionalNetwork` with `channels` in its last layer."""

    channels: int

    def build(self) -> ConvolutionalNetwork:
        return ConvolutionalNetwork(self.channels)

    def flops(self) -> float:
        return 6.0 * ConvolutionalStem.multiplications(self.channels)


def block_multiplications(tokens: int, width: int, as_source: bool = False) -> int:
    """Those of one block's forward pass: 8nd² + 2n²d, or more with the source's wide heads."""
    inner = width * (HEADS if as_source else 1)
    return tokens * (4 * width * inner + 4 * width**2 + 2 * tokens * inner)
