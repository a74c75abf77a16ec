"""The images that a user may give a model: an array of them, or a list of arrays, PIL images and paths."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from repbook.data.image_files import ImageError
from repbook.data.shown_images import ShownImage, shown_alike
from repbook.messages.errors import UserError


class ImageList:
    """Images in the order given. A file is decoded only when it is asked for, so that many can be listed."""

    def __init__(self, images: Iterable[Any]) -> None:
        single = isinstance(images, str | bytes | Path | Image.Image) or not isinstance(images, Iterable)
        if single or getattr(images, "ndim", 4) not in (1, 4):
            raise UserError(
                "Give a list of images, or a uint8 array of shape [images, channels, height, width]. "
                "Write [image] for one image, and pixels[:, None] for grey images that have no channel axis."
            )
        self._items = shown_alike(
            [Path(item).expanduser() if isinstance(item, str | Path) else item for item in images]
        )
        if not self._items:
            raise UserError("There are no images to embed. Give at least one.")

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> UInt8[np.ndarray, "3 height width"]:
        """An image in colour, as a viewer shows it."""
        item = self._items[index]
        try:
            if isinstance(item, Path | Image.Image | ShownImage):
                return np.asarray(item if isinstance(item, ShownImage) else ShownImage(item, None))
        except (ImageError, ValueError) as error:
            raise _refusal(index, f"is unusable ({str(error).rstrip('.')})") from error
        if not hasattr(item, "shape"):
            raise _refusal(index, f"is a {type(item).__name__}, not an array, a PIL image or a path")
        if not str(item.dtype).endswith("uint8"):
            raise _refusal(index, f"holds {item.dtype}, not uint8 values from 0 to 255")
        pixels = np.asarray(item.cpu() if hasattr(item, "cpu") else item)
        if pixels.ndim != 3 or len(pixels) not in (1, 3) or not pixels.size:
            raise _refusal(index, f"has the shape {list(pixels.shape)}, not [1 or 3 channels, height, width]")
        return np.repeat(pixels, 3 // len(pixels), axis=0)

    def check(self) -> None:
        """Read every image once, so that a bad one is refused before any time is spent on the others."""
        for index in range(len(self)):
            self[index]

    @cached_property
    def keys(self) -> list[str]:
        """A hash of each image's content. A file may be moved, and is decoded for it only if deep or transparent."""

        def content(index: int, item: Any) -> bytes:
            if isinstance(item, Path) and item.is_file():
                return item.read_bytes()
            pixels = self[index]
            return str(pixels.shape).encode() + pixels.tobytes()

        return [hashlib.sha256(content(*each)).hexdigest()[:24] for each in enumerate(self._items)]


def _refusal(index: int, fault: str) -> UserError:
    return UserError(f"The image at index {index} {fault}. Convert or drop it.")
