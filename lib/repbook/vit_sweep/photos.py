"""The photographs on which a pretrained ViT is probed."""

from colorsys import hsv_to_rgb

import numpy as np

from repbook.data.images import Images, ImageSet
from repbook.vit_sweep.settings import Settings


def photos_to_probe(images: ImageSet, settings: Settings) -> list[Images]:
    """The first `probe_images` training images, and as many test images.

    At `smoke` each class has a colour cast, since the tiny untrained model there can read little else.
    """
    parts = [part[: settings.probe_images] for part in (images.train, images.test)]
    if settings.profile != "smoke":
        return parts
    casts = np.round([hsv_to_rgb(hue / 10, 1, 255) for hue in range(10)])[..., None, None]
    return [Images((0.6 * part.pixels + 0.4 * casts[part.labels]).astype(np.uint8), part.labels) for part in parts]
