"""A light stand-in for style transfer: measure how two sketches differ, and redraw digits to differ in that way."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from repbook.invertible_interpretation.colouring import SIDE, Grey, to_grey
from repbook.invertible_interpretation.settings import Settings
from repbook.invertible_interpretation.sketches import Sketch, default_sketches, read_sketch
from repbook.messages.errors import UserError
from repbook.training import Splits

Ink = Float[Tensor, "n 1 height width"]

TRAITS = ("stroke width", "slant")
NOTICEABLE = torch.tensor([math.log(1.25), 0.15])
"""Sketches that differ by less in a trait count as alike in it."""
GREATEST = torch.tensor([math.log(2.4), 0.8])
"""Larger differences are cut to these, beyond which the digits break up or leave what the autoencoder has seen."""


def stroke_width(ink: Ink) -> Float[Tensor, " n"]:
    """In pixels: twice the area over the length of the outline, which is exact for a long stroke."""
    padded = F.pad(ink, (1, 1, 1, 1))
    outline = torch.hypot(padded.diff(dim=2)[..., :-1], padded.diff(dim=3)[..., :-1, :]).sum(dim=(1, 2, 3))
    return 2 * ink.sum(dim=(1, 2, 3)) / outline.clamp_min(1e-6)


def slant(ink: Ink) -> Float[Tensor, " n"]:
    """How far the ink moves to the right for each pixel upwards, by least squares."""
    share = ink[:, 0] / ink.sum(dim=(2, 3))[..., None].clamp_min(1e-6)
    down, across = torch.arange(ink.shape[2])[:, None], torch.arange(ink.shape[3])[None]
    down, across = (place - (share * place).sum(dim=(1, 2), keepdim=True) for place in (down, across))
    return -(share * down * across).sum(dim=(1, 2)) / (share * down**2).sum(dim=(1, 2)).clamp_min(1.0)


def traits(ink: Ink) -> Float[Tensor, "n 2"]:
    """The logarithm of the stroke width, and the slant."""
    return torch.stack([stroke_width(ink).clamp_min(1e-3).log(), slant(ink)], dim=1)


def kept_traits(before: Ink, after: Ink) -> float:
    """How far edited images keep their traits: the correlation over images, averaged over the two."""
    return float(torch.corrcoef(torch.cat([traits(before), traits(after)], dim=1).T).diagonal(2).mean())


@dataclass(frozen=True, eq=False)
class Style:
    """The `difference` in each trait from the first sketch to the second, and the `usual` traits of a digit."""

    difference: Float[Tensor, " 2"]
    usual: Float[Tensor, " 2"]

    @classmethod
    def between(cls, sketches: tuple[Sketch, Sketch], digits: Grey) -> "Style":
        """Compare two sketches."""
        first, second = traits(torch.stack(sketches))
        noticed = (second - first).abs() >= NOTICEABLE
        if not noticed.any():
            raise UserError(
                "The two sketches are alike in stroke width and in slant, the only traits that digits can be redrawn "
                "in. Draw one shape twice, with a thin and a thick pen, or upright and leaning."
            )
        return cls((second - first).clamp(-GREATEST, GREATEST).where(noticed, 0), traits((digits + 1) / 2).mean(dim=0))

    @property
    def name(self) -> str:
        """The traits in which the sketches differ."""
        return " and ".join(trait for trait, gap in zip(TRAITS, self.difference, strict=True) if gap)

    def redraw(self, grey: Grey, sketch: int) -> Grey:
        """The digits in the style of sketch 0 or 1: half the difference to one side of the usual traits."""
        ink, (log_width, lean) = (grey + 1) / 2, self.usual + (sketch - 0.5) * self.difference
        if self.difference[1]:
            ink = _sheared(ink, lean - slant(ink))
        for _ in range(2 if self.difference[0] else 0):
            ink = _widened(ink, log_width.exp() - stroke_width(ink))
        return 2 * ink - 1

    def position(self, ink: Ink) -> Float[Tensor, " n"]:
        """Where each image lies along the difference: 0 in the first sketch's style, and 1 in the second's."""
        direction = self.difference / GREATEST**2
        return (traits(ink) - self.usual) @ direction / (self.difference @ direction) + 0.5


def load_sketches(data: Splits, settings: Settings) -> tuple[tuple[Sketch, Sketch], Style]:
    """The reader's two sketches or the default ones, and how they differ."""
    first, second = settings.first_sketch, settings.second_sketch
    sketches = (read_sketch(first), read_sketch(second)) if first and second else default_sketches()
    found = Style.between(sketches, to_grey(data.train["pixels"][:1000]))
    # Rounded, so that a run or a measurement has the same key on every CPU.
    return sketches, Style(found.difference.round(decimals=2), found.usual.round(decimals=2))


def _sheared(ink: Ink, amount: Float[Tensor, " n"]) -> Ink:
    matrices = torch.eye(2, 3).repeat(len(ink), 1, 1)
    matrices[:, 0, 1] = amount.clamp(-1, 1)
    return F.grid_sample(ink, F.affine_grid(matrices, [len(ink), 1, SIDE, SIDE], False), align_corners=False)


def _widened(ink: Ink, pixels: Float[Tensor, " n"]) -> Ink:
    """Move part of the way to a dilation or an erosion, either of which shifts both edges of a stroke by one pixel."""
    padded = F.pad(ink, (1, 1, 1, 1))
    near = torch.stack(
        [ink, padded[..., 2:, 1:-1], padded[..., :-2, 1:-1], padded[..., 1:-1, 2:], padded[..., 1:-1, :-2]]
    )
    share = (pixels / 2).clamp(-0.7, 1).view(-1, 1, 1, 1)
    moved = torch.lerp(ink, torch.where(share > 0, near.amax(dim=0), near.amin(dim=0)), share.abs())
    # Erosion also dims a stroke, and dilation blurs it: bring its middle back to full ink, and its fringe to none.
    return ((moved / F.max_pool2d(moved, 3, 1, 1).clamp_min(0.4) - 0.2) / 0.7).clamp(0, 1)
