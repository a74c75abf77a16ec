"""The digits that the chapter's small models are trained on, and the photographs that pretrained ones are tried on."""


import numpy as np
from jaxtyping import Int

from repbook.class_token.settings import Settings
from repbook.data import ImageSet, load_images
from repbook.data.casts import tinted_by_class
from repbook.messages.errors import UserError
from repbook.training import Batch, Splits

SIDE = 28
VALIDATION_IMAGES = 5000


def load_digits(settings: Settings) -> tuple[ImageSet, Splits]:
    """The images, and their splits in grey."""
    images = load_images(settings.dataset, settings.profile)
    if (shape := images.train.pixels.shape[2:]) != (SIDE, SIDE):
        raise UserError(
            f"dataset={settings.dataset} has images of {shape[1]}×{shape[0]} pixels, and this model takes "
            f"{SIDE}×{SIDE}. Resize them, or choose another set."
        )
    validation = min(VALIDATION_IMAGES, max(10, settings.train_images // 6))
    return images, images.splits(validation, settings.train_images, settings.test_images).map(_grey)


def load_photos(settings: Settings) -> ImageSet:
    """CIFAR-10. At `smoke` each class has a colour cast, since the tiny untrained models there can read little else."""
    photos = load_images("cifar10", settings.profile)
    return tinted_by_class(photos) if settings.profile == "smoke" else photos


def draw_pairs(labels: Int[np.ndarray, " image"], count: int) -> Int[np.ndarray, "pair 3"]:
    """The rows of the first `count` images, each with a donor of another class and a donor of its own class."""
    random, rows, pairs = np.random.default_rng(0), np.arange(len(labels)), []
    for row in rows[:count]:
        same = labels == labels[row]
        others, alike = rows[~same], rows[same & (rows != row)]
        if not (len(others) and len(alike)):
            raise UserError(f"{len(labels)} images are too few to give each a donor of its class. Raise probe_images.")
        pairs.append([row, random.choice(others), random.choice(alike)])
    return np.array(pairs)


def _grey(split: Batch) -> Batch:
    return {**split, "pixels": split["pixels"].float().mean(dim=1, keepdim=True).round().byte()}
