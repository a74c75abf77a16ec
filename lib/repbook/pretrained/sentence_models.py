"""A sentence-transformers model, as that library reads it: its tokens, its network, and what follows the network."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from repbook.pretrained.finding import FoundModel
from repbook.pretrained.model_files import MODULES, WEIGHTS, repair, unusable
from repbook.store import arrays


class SentenceRecipe(NamedTuple):
    """The pooling `modes`, which are joined, the kind and name of each of the model's other `steps`, and its prompt."""

    modes: list[str]
    steps: list[tuple[str, str]]
    prompt: str

    @property
    def plain(self) -> str:
        """The pooling of `embed` that is most like the model's."""
        return {"cls": "first", "lasttoken": "last"}.get(self.modes[0], "mean")


def read_recipe(found: FoundModel) -> SentenceRecipe | None:
    """The recipe, or None if the model has no pooling of its own. It is stored, as reading it loads the model."""
    if not any(kind.endswith(".Pooling") for kind, _ in _modules(found)):
        return None

    def describe() -> dict[str, np.ndarray]:
        return {"json": np.array(json.dumps(SentenceModel(found).recipe))}

    stored = arrays.stored_arrays("embeddings-recipe", {"model": found.fingerprint}, describe)
    return SentenceRecipe(*json.loads(stored["json"].item()))


class SentenceModel:
    """Called like a tokenizer, it gives the ids of texts that start with `prompt`, through its template if it has one.

    `max_length` is its own limit, and `skipped` the number of the prompt's tokens that its pooling leaves out. It
    `has_own_tokens` if its tokenizer alone would give others.
    """

    def __init__(self, found: FoundModel, prompt: str = "") -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import Pooling

        from repbook.pretrained.loading import SAFELY, reading

        _check_modules(found)
        with reading(found):
            options = {"dtype": "float32", "use_safetensors": True}
            self.model: Any = SentenceTransformer(str(found.folder), device="cpu", model_kwargs=options, **SAFELY)
        modules: list[Any] = list(self.model.eval().requires_grad_(False))
        first, self.steps = modules[0], modules[1:]
        ways = getattr(first, "modality_config", {})
        self.templated = "message" in ways
        if ways.get("message", ways.get("text", {})).get("method_output_name") != "last_hidden_state":
            raise unusable(found.name, "its vectors do not come from the last layer of one transformer")
        self.network, self.eos_token_id, self.prompt = first.model, first.tokenizer.eos_token_id, prompt
        self.pooling = next(step for step in self.steps if isinstance(step, Pooling))
        self.max_length = first.max_seq_length
        self.has_own_tokens = self.templated or bool(first.processing_kwargs)
        for section in ("text", "common", "chat_template"):  # A later one overrules an earlier. The batches are ours.
            declared = first.processing_kwargs.get(section, {})
            self.max_length = declared.pop("max_length", None) or self.max_length
            declared.pop("padding", None), declared.pop("truncation", None)
        self.skipped = 0 if self.pooling.include_prompt else self._features(["a"], prompt).get("prompt_length", 0)

    @property
    def recipe(self) -> SentenceRecipe:
        model, modes = self.model, self.pooling.pooling_mode
        steps = [(type(step).__name__, name) for name, step in model.named_children() if step is not self.pooling][1:]
        steps += [("Truncate", "truncate_dim")] if model.truncate_dim else []
        prompt = model.prompts.get(model.default_prompt_name) or ""
        return SentenceRecipe([modes] if isinstance(modes, str) else list(modes), steps, prompt)

    def __call__(self, texts: Sequence[str], **options: Any) -> dict[str, Any]:
        prompt = self.prompt if self.templated else ""  # A template has a place of its own for the prompt.
        return self._features([text.removeprefix(prompt) for text in texts], prompt, **options)

    def pool(self, states: Any, mask: Any) -> Any:
        """The model's pooling alone, for any layer's states."""
        features = {"token_embeddings": states, "attention_mask": mask.long(), "prompt_length": self.skipped}
        return self.pooling(features)["sentence_embedding"]

    def head(self, layers: Any, mask: Any) -> Any:
        """What `encode` gives, from every layer's states."""
        features = {"token_embeddings": layers[-1], "all_layer_embeddings": list(layers)}
        features |= {"attention_mask": mask.long(), "prompt_length": self.skipped}
        for step in self.steps:
            features = step(features)
        return features["sentence_embedding"][:, : self.model.truncate_dim]

    def _features(self, texts: list[str], prompt: str, **options: Any) -> dict[str, Any]:
        as_lists = {"text": {"padding": False, **options}, "common": {"return_tensors": None}}
        return self.model.preprocess(texts, prompt=prompt or None, processing_kwargs=as_lists)


def _modules(found: FoundModel) -> list[tuple[str, Path]]:
    if found.folder is None or not (found.folder / MODULES).is_file():
        return []
    try:
        listed = json.loads((found.folder / MODULES).read_bytes())
        return [(str(module["type"]), found.folder / module["path"]) for module in listed]
    except (ValueError, KeyError, TypeError):
        raise unusable(found.name, f"its {MODULES} is damaged. {repair(found.folder)}") from None


def _check_modules(found: FoundModel) -> None:
    """The library itself would unpickle a module's weights, and before its version 6 would run a folder's code."""
    for kind, folder in _modules(found):
        if not kind.startswith("sentence_transformers."):
            raise unusable(found.name, f"its module {kind} needs remote code, which is never run")
        weighted = kind.endswith((".Dense", ".LayerNorm")) or (folder / "pytorch_model.bin").exists()
        if weighted and folder != found.folder and not (folder / WEIGHTS).is_file():
            remedy = "If you trust them, load the model with sentence-transformers yourself, and save it again"
            cause = f"its module {folder.name} has no {WEIGHTS}, and pickled weights are never read"
            raise unusable(found.name, f"{cause}. {remedy}")
