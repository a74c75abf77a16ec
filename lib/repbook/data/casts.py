"""Colour casts: a cue that can be planted in any photograph, and that even an untrained model can read."""

from colorsys import hsv_to_rgb
from dataclasses import replace

import numpy as np
from jaxtyping import Int, UInt8

from repbook.data.images import ImageSet

Pixels = UInt8[np.ndarray, "image 3 height width"]
CASTS = np.round([hsv_to_rgb(hue / 10, 1, 255) for hue in range(10)])[..., None, None]


def tinted(pixels: Pixels, casts: Int[np.ndarray, " image"]) -> Pixels:
    """Blend each image with one of ten hues, numbered from 0 to 9."""
    return (0.6 * pixels + 0.4 * CASTS[casts]).astype(np.uint8)


def tinted_by_class(images: ImageSet) -> ImageSet:
    """The same images, with a cast of its own for each class."""
    train, test = (replace(part, pixels=tinted(part.pixels, part.labels)) for part in (images.train, images.test))
    return replace(images, train=train, test=test)
