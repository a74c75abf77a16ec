"""A user's images, shown so that what tells them apart survives the step to 8 bits of red, green and blue."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from repbook.data.image_files import ImageError, Span, is_deep, open_image, read_image, shared_spans


@dataclass(frozen=True)
class ShownImage:
    """A deep or transparent image. It serves as an array [3, height, width], and is decoded only when it is read."""

    image: Path | Image.Image
    span: Span | None
    shape = (3, None, None)
    dtype = np.dtype(np.uint8)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(read_image(self.image, span=self.span), dtype).transpose(2, 0, 1)


def shown_alike(images: Sequence[Any]) -> list[Any]:
    """Paths and Pillow images that are deep or transparent become `ShownImage`s. Anything else stays what it is."""
    modes = {}
    for row, image in enumerate(images):
        with suppress(ImageError):
            header = open_image(image, load=False) if isinstance(image, Path | Image.Image) else None
            if header and (is_deep(header.mode) or header.has_transparency_data):
                modes[row] = header.mode
    spans = shared_spans(images[row] for row, mode in modes.items() if is_deep(mode))
    return [ShownImage(own, spans.get(modes[row][0])) if row in modes else own for row, own in enumerate(images)]
