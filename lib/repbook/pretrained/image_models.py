"""Frozen image models, by hub id or folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from repbook.messages.errors import UserError
from repbook.pretrained import finding
from repbook.settings import Profile

if TYPE_CHECKING:
    import torch
    from transformers import BaseImageProcessor

ImageArchitecture = Literal["vit", "dinov2", "dinov2_with_registers", "resnet"]


class ImageModel(finding.FoundModel):
    """An image model that is ready to load. No weight is read before `load`.

    `name` holds no path. `fingerprint` is a string that changes whenever the weights, the configuration or the image
    processor do. `source` says where the model came from, and `with_random_weights(seed)` gives the same architecture,
    never trained.
    """

    kind = "image"
    architectures: ClassVar[Mapping[str, str]] = {
        "vit": "ViT",
        "dinov2": "DINOv2",
        "dinov2_with_registers": "DINOv2 with registers",
        "resnet": "ResNet",
    }

    def load(
        self, device: "str | torch.device" = "cpu", head: bool = False, size: int | None = None
    ) -> tuple["BaseImageProcessor", Any]:
        """The model's own image processor, and the `transformers` model: frozen, in float32 and in evaluation mode.

        With `head`, the model has its own classifier. For a ViT, that is `model.classifier`, which reads the last
        layer's tokens after `model.vit.layernorm`. With `size`, the processor gives images of that many pixels a side,
        cropped in its usual proportion. A model of both texts and images, such as CLIP, gives its image model.
        """
        from transformers import AutoImageProcessor

        from repbook.pretrained.loading import read_parts

        processor, model = read_parts(self, AutoImageProcessor, head)
        model = model if head else getattr(model, "vision_model", model)
        if size is not None:
            timm_model = getattr(model, "timm_model", None)
            sides = getattr(getattr(timm_model, "patch_embed", None), "patch_size", [1])
            patch = getattr(model.config, "patch_size", sides[0])
            if not isinstance(size, int) or size < patch or size % patch:
                raise UserError(f"For {self.name}, size must be a positive multiple of {patch} pixels, not {size}.")
            _resize(processor, size)
            if timm_model is not None and hasattr(timm_model, "set_input_size"):
                timm_model.set_input_size(img_size=(size, size))
        return processor, model.to(device)


def find_image_model(name: str | Path) -> ImageModel:
    """An image model by folder or hub id, downloaded if need be. Whatever is wrong with it is a `UserError`."""
    return finding.find(ImageModel, name)


def tiny_image_model(architecture: ImageArchitecture, layers: int = 12) -> ImageModel:
    """A randomly initialised model of width 32, the same on every machine. It needs no file and no network.

    The transformers see 4 × 4 patches of the real model's patch size, and the ResNet always has four stages. With
    `load(head=True)`, each has a classifier of 1,000 classes.
    """
    return finding.tiny(ImageModel, architecture, layers)


def default_image_models(names: Sequence[str], profile: Profile) -> tuple[dict[str, ImageModel], dict[str, str]]:
    """A chapter's own image models, and why each other one cannot be had, by name. The rules are `default_models`'."""
    return finding.defaults(ImageModel, names, profile)


def _resize(processor: Any, size: int) -> None:
    """Scale both the resizing and the crop that follows it, so that the model sees the same part of an image."""
    from transformers.image_utils import SizeDict

    if hasattr(processor, "val_transforms"):
        import timm

        processor.val_transforms = timm.data.create_transform(**processor.data_config | {"input_size": (3, size, size)})
        return
    cropped = processor.do_center_crop
    usual = min(dict(processor.crop_size if cropped else processor.size).values())
    for step in ("size", "crop_size") if cropped else ("size",):
        sides = dict(getattr(processor, step))
        setattr(processor, step, SizeDict(**{side: round(pixels * size / usual) for side, pixels in sides.items()}))
