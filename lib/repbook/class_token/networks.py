"""A pretrained ViT left whole, for hooks on its ordinary forward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import UInt8
from torch import nn

from repbook.messages.errors import UserError
from repbook.pretrained.image_models import ImageModel
from repbook.pretrained.precision import accelerate
from repbook.training.devices import pick_device


@dataclass(frozen=True)
class WholeViT:
    """A `transformers` model in float32, and where its parts are.

    Attributes:
        run: The model's own forward pass on one image. The output has `hidden_states` and `attentions` too.
        blocks: The transformer blocks. Each has an `attention`, with the linear layers `v_proj` and `o_proj`.
        heads: The number of attention heads in a block.
        first_patch: The place of the first patch token, after the class token and any registers.
    """

    run: Callable[[UInt8[np.ndarray, "3 height width"]], Any]
    blocks: list[nn.Module]
    heads: int
    first_patch: int


def load_vit(model: ImageModel, size: int | None = None, device: str = "auto") -> WholeViT:
    """Load any ViT that has a class token. `size` is the side of its input in pixels, by default its own."""
    place = pick_device(device)
    processor, network = model.load(place, size=size)
    blocks = [part for part in network.modules() if hasattr(getattr(part, "attention", None), "o_proj")]
    if not blocks or not hasattr(network.embeddings, "cls_token"):
        raise UserError(f"Patching needs a ViT with a class token, and {model.name} is a {network.config.model_type}.")
    network.set_attn_implementation("eager")  # The quicker forms do not return the attention weights.
    accelerate(network, "float32")
    options = {"output_hidden_states": True, "output_attentions": True, "interpolate_pos_encoding": True}

    def run(image: np.ndarray) -> Any:
        pixels = processor(torch.tensor(image), return_tensors="pt", input_data_format="channels_first")
        return network(pixels["pixel_values"].to(place), **options)

    registers = getattr(network.config, "num_register_tokens", 0)
    return WholeViT(run, blocks, network.config.num_attention_heads, 1 + registers)
