"""The one reader of images: a file or a Pillow image, the way that a viewer shows it."""

import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError
from pillow_heif import register_heif_opener

from repbook.messages.errors import UserError

register_heif_opener()

Span = tuple[float, float]
"""The values that are shown as black and as white."""

Picture = Path | bytes | Image.Image

LIGHT = 200
"""A drawing whose mean brightness is above this would be lost on white."""


class ImageError(UserError):
    """An image file that cannot be read."""


def read_image(file: Picture, mode: str = "RGB", span: Span | None = None) -> Image.Image:
    """An image at its full size, upright, with 8 bits to a channel.

    Where it was transparent it is white, or black behind a light drawing.
    """
    image = as_shown(open_image(file), span)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        ink = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
        ground = "black" if ink.sum[0] > LIGHT * ink.count[0] else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    return image if image.mode == mode else image.convert(mode)


def open_image(file: Picture, load: bool = True) -> Image.Image:
    """An image as it is stored. Without `load`, only its header is decoded."""
    name = f"'{file}'" if isinstance(file, Path) else "An image"
    try:
        content = file.read_bytes() if isinstance(file, Path) else file
        image = content if isinstance(content, Image.Image) else Image.open(io.BytesIO(content))
        if load:
            image.load()
    except UnidentifiedImageError:
        raise ImageError(f"{name} is {'not an image of a known kind' if content else 'empty'}.") from None
    except Exception as error:  # Each of Pillow's decoders has exceptions of its own.
        reason = getattr(error, "strerror", None) or str(error)
        raise ImageError(f"{name} cannot be read: {reason.strip().rstrip('.')}.") from None
    return image


def as_shown(image: Image.Image, span: Span | None = None) -> Image.Image:
    """A freshly opened image the way up that a viewer shows it. A deep one is scaled from `span`, or its own."""
    if image.format in ("JPEG", "MPO") or "exif" in image.info:
        image = ImageOps.exif_transpose(image)
    if is_deep(image.mode):  # Pillow would clip such values rather than scale them.
        black, white = span or _span_of(image)
        shares = np.nan_to_num((np.asarray(image, np.float64) - black) / (white - black)).clip(0, 1)
        image = Image.fromarray((255 * shares).round().astype(np.uint8))
    return image


def is_deep(mode: str) -> bool:
    """Whether a Pillow mode holds floats, or integers of more than 8 bits."""
    return mode.startswith(("F", "I"))


def shared_spans(deep: Iterable[Picture]) -> dict[str, Span]:
    """One scale for all deep images of a type, so that a dim one stays dim. The type is its mode's first letter."""
    spans: dict[str, Span] = {}
    for file in deep:
        with suppress(ImageError):  # Whoever reads the image will be told.
            image = open_image(file)
            low, high = _span_of(image)
            black, white = spans.get(image.mode[0], (low, high))
            spans[image.mode[0]] = min(black, low), max(white, high)
    return spans


def _span_of(image: Image.Image) -> Span:
    """A deep image does not say which value is white. That is its largest, or a usual limit that is just above it."""
    values = np.asarray(image)
    values = values[np.isfinite(values)]
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return low, next((limit for limit in (1, 255, 4095, 65535) if limit / 2 < high <= limit), high or 1e-30)
