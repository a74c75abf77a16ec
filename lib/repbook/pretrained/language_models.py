"""Frozen language models, by hub id or folder."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from repbook.pretrained import finding
from repbook.pretrained.model_files import unusable
from repbook.pretrained.sentence_models import SentenceRecipe, read_recipe
from repbook.settings import Profile

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

Architecture = Literal["bert", "roberta", "albert", "distilbert", "gpt2"]


class LanguageModel(finding.FoundModel):
    """A model that is ready to load. No weight is read before `load`, so a stored result costs only its `fingerprint`.

    `name` holds no path. `fingerprint` changes whenever the weights, the configuration or the tokenizer do. `source`
    says where the model came from, and `with_random_weights(seed)` gives the same architecture, never trained.
    """

    kind = "text"
    architectures: ClassVar[Mapping[str, str]] = {
        "bert": "BERT",
        "roberta": "RoBERTa",
        "albert": "ALBERT",
        "distilbert": "DistilBERT",
        "gpt2": "GPT-2",
    }

    @cached_property
    def recipe(self) -> SentenceRecipe | None:
        """What the model's sentence-transformers files say, if it has them."""
        return read_recipe(self)

    @property
    def prefix(self) -> str:
        """What its authors put before every text. For features, E5's ask for "query: ", which no file records."""
        name = self.name.lower().rpartition("/")[2]
        is_e5 = re.match(r"(multilingual-)?e5-(small|base|large)\b", name) and "instruct" not in name
        return (recipe.prompt if (recipe := self.recipe) else "") or ("query: " if is_e5 else "")

    def load(self, device: "str | torch.device" = "cpu") -> tuple["PreTrainedTokenizerBase", "PreTrainedModel"]:
        """The tokenizer, and the model without its head: frozen, in float32 and in evaluation mode.

        An encoder-decoder gives its encoder, and a model of both texts and images, such as CLIP, its text model.
        """
        import torch
        from transformers import AutoTokenizer

        from repbook.pretrained.loading import read_parts, refusing

        tokenizer, model = read_parts(self, AutoTokenizer)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise unusable(self.name, "its tokenizer has no vocabulary. Save the tokenizer again")
        model = model.get_encoder() if model.config.is_encoder_decoder else getattr(model, "text_model", model)
        model.config.get_text_config().use_cache = False
        with refusing(self, "it does not turn a text into layers of one shape ({}). Give a text model"):
            ids = torch.tensor([tokenizer("A short text.")["input_ids"]])
            torch.stack(model(input_ids=ids, output_hidden_states=True).hidden_states)
        return tokenizer, model.to(device)


def find_model(name: str | Path) -> LanguageModel:
    """A model by folder or hub id, downloaded if need be. Whatever is wrong with it is a `UserError`."""
    return finding.find(LanguageModel, name)


def tiny_model(architecture: Architecture, layers: int = 12) -> LanguageModel:
    """A randomly initialised model of width 32, the same on every machine. It needs no file and no network."""
    return finding.tiny(LanguageModel, architecture, layers)


def default_models(names: Sequence[str], profile: Profile) -> tuple[dict[str, LanguageModel], dict[str, str]]:
    """A chapter's own models under a profile's rules: those to use, and why each other one cannot be had, by name.

    `smoke` gives a tiny model for each name, and so does `quick` if none can be had. `original` and `published` then
    refuse. For a model that the user named, call `find_model`, which never substitutes.
    """
    return finding.defaults(LanguageModel, names, profile)


def longest_input(tokenizer: "PreTrainedTokenizerBase", model: "PreTrainedModel") -> int:
    """The most tokens that a model takes, special ones included."""
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1_000_000
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa and MPNet count positions from after the padding index.
    return int(min(tokenizer.model_max_length, positions if padding is None else positions - padding - 1))
