"""What became of the vectors that a classifier of format 1 was fitted to. That release misread a few kinds of model."""

from typing import Any

import torch

from repbook.messages.errors import UserError
from repbook.pretrained import ImageModel, LanguageModel, image_tokens
from repbook.pretrained.sentence_models import SentenceModel


def layers_moved(model: ImageModel | LanguageModel, about: Any) -> int:
    """By how much the numbers of the model's layers have risen since. Vectors that can no longer be had are refused."""
    if isinstance(model, LanguageModel):
        misread = model.recipe is not None and SentenceModel(model).has_own_tokens
    else:
        _, network = model.load()
        if network.config.model_type == "timm_wrapper":  # Its transformers lacked their embedding layer.
            blank = torch.zeros(1, *network.config.pretrained_cfg["input_size"])
            then = len(network(blank, output_hidden_states=True).hidden_states)
            return len(next(image_tokens(blank.byte(), model, device="cpu")).patches) - then
        misread = network.config.model_type == "ijepa" and about.pooling == "output"
    if misread:
        raise UserError(
            f"This classifier was fitted to vectors that an earlier release read wrongly from '{about.model}'. "
            "Examine your data again, and save the new classifier."
        )
    return 0
