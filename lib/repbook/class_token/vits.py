"""A pretrained ViT for the interventions of chapter 1, to run whole or a stage at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor, nn

from repbook.messages.errors import UserError
from repbook.pretrained.image_models import ImageModel
from repbook.pretrained.precision import accelerate
from repbook.training.devices import pick_device

Image = UInt8[np.ndarray, "3 height width"]
Classifier = Callable[[Float[np.ndarray, "image width"]], Float[np.ndarray, "image 10"]]

IMAGENET_CLASSES: dict[str, Sequence[int]] = {
    "airplane": (404, 895),
    "automobile": (436, 468, 511, 609, 627, 656, 661, 751, 817),
    "bird": (*range(7, 25), *range(80, 101), *range(127, 147)),
    "cat": range(281, 286),
    "deer": (351, 352, 353),  # ImageNet has no deer. These are its antelopes.
    "dog": range(151, 269),
    "frog": (30, 31, 32),
    "horse": (339,),
    "ship": (403, 510, 554, 625, 628, 724, 814, 833),
    "truck": (555, 569, 675, 717, 864, 867),
}
"""The ImageNet classes that stand for each of CIFAR-10's, in its order. They were grouped by their names."""


class ViT:
    """A `transformers` model in float32, and where its parts are.

    Attributes:
        blocks: The transformer blocks. Each has an `attention`, with the linear layers `v_proj` and `o_proj`.
        heads: The number of attention heads in a block.
        first_patch: The place of the first patch token, after the class token and any registers.
        classifier: Turns final class tokens into the probabilities of CIFAR-10's classes, if `open_vit` found one.
    """

    def __init__(self, model: ImageModel, size: int | None, device: str) -> None:
        self.processor, self.network = model.load(pick_device(device), size=size)
        self.kind = self.network.config.model_type
        self.blocks = [part for part in self.network.modules() if hasattr(getattr(part, "attention", None), "o_proj")]
        if not self.blocks or not hasattr(self.network.embeddings, "cls_token"):
            raise UserError(f"Patching needs a ViT with a class token, and {model.name} is a {self.kind}.")
        accelerate(self.network, "float32")
        self.heads = self.network.config.num_attention_heads
        self.first_patch = 1 + getattr(self.network.config, "num_register_tokens", 0)
        self.classifier: Classifier | None = None

    @property
    def stages(self) -> list[nn.Module]:
        """The blocks, and then the final layer norm. So stage k takes the states of layer k."""
        return [*self.blocks, self.network.layernorm]

    def run(self, image: Image) -> Any:
        """The model's own forward pass on one image. The output has `hidden_states` and `attentions` too."""
        options = {"output_hidden_states": True, "output_attentions": True, "interpolate_pos_encoding": True}
        return self.network(self._pixels(image), **options)

    def embed(self, image: Image) -> Float[Tensor, "1 token width"]:
        """One image's states at layer 0. The class token comes first."""
        options = {"interpolate_pos_encoding": True} if self.kind == "vit" else {}
        return self.network.embeddings(self._pixels(image), **options)

    def _pixels(self, image: Image) -> Tensor:
        pixels = self.processor(torch.tensor(image), return_tensors="pt", input_data_format="channels_first")
        return pixels["pixel_values"].to(self.network.device)


def load_vit(model: ImageModel, size: int | None = None, device: str = "auto") -> ViT:
    """Load any ViT that has a class token, to `run` whole. `size` is its input's side in pixels, by default its own."""
    vit = ViT(model, size, device)
    vit.network.set_attn_implementation("eager")  # The quicker forms do not return the attention weights.
    return vit


def open_vit(model: ImageModel, size: int | None = None, device: str = "auto") -> ViT:
    """Load a ViT or a DINOv2, to `embed` an image and go through the `stages`. `size` is as for `load_vit`.

    Its `classifier` is its own ImageNet classifier. That is None if it has none, or is a stand-in that never trained.
    """
    vit = ViT(model, size, device)
    if vit.kind not in ("vit", "dinov2", "dinov2_with_registers"):
        raise UserError(f"The interventions need a ViT or a DINOv2, and {model.name} is a '{vit.kind}'.")
    if vit.kind == "vit" and vit.network.config.num_labels == 1000 and model.source.kind == "real":
        vit.classifier = _cifar_classifier(model)
    return vit


def _cifar_classifier(model: ImageModel) -> Classifier:
    head = model.load(head=True)[1].classifier

    def probabilities(vectors: np.ndarray) -> np.ndarray:
        logits = head(torch.from_numpy(vectors))
        grouped = [logits[:, list(members)].logsumexp(dim=1) for members in IMAGENET_CLASSES.values()]
        return torch.stack(grouped, dim=1).softmax(dim=1).numpy()

    return probabilities
