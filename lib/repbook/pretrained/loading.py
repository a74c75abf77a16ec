"""Reading a found model with `transformers`. Weights come from safetensors only, and no remote code is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageClassification,
    AutoModelForTextEncoding,
    PreTrainedModel,
)
from transformers.utils import logging

from repbook.messages.errors import UserError
from repbook.pretrained.finding import FoundModel
from repbook.pretrained.model_files import repair, unusable

SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def read_parts(found: FoundModel, preprocessing: Any, head: bool = False) -> tuple[Any, PreTrainedModel]:
    """What the Auto class `preprocessing` reads, and the model: frozen, in float32 and in evaluation mode."""
    auto = AutoModelForImageClassification if head else AutoModel
    with reading(found):
        if found.tiny:
            from repbook.pretrained.tiny_models import build

            seed = 0 if found.random_seed is None else found.random_seed + 1
            processor, model = build(*found.tiny, seed=seed, head=head)
        else:
            processor = preprocessing.from_pretrained(found.folder, **SAFELY)
            model = _read_model(found, auto)
    return processor, model.eval().requires_grad_(False)


@contextmanager
def reading(found: FoundModel) -> Iterator[None]:
    """Around whatever reads a model's files. They must still be those that its fingerprint stands for."""
    fault = f"its files cannot be read ({{}}). {repair(found.folder)}"
    # Building a model draws from torch's generator, which is the caller's to seed.
    with quiet(), torch.random.fork_rng(devices=[]), refusing(found, fault):
        torch.default_generator.manual_seed(found.random_seed or 0)
        yield
    if found.outdated:
        raise unusable(found.name, "its folder has been saved again since it was found. Find it again")


@contextmanager
def refusing(found: FoundModel, reason: str) -> Iterator[None]:
    """Refuse the model for any error, named in the braces of `reason`. A damaged file may raise any at all."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0].rstrip(". ")
        raise unusable(found.name, reason.replace("{}", f"{type(error).__name__}: {first_line}", 1)) from error


def _read_model(found: FoundModel, auto: Any) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(str(found.folder), **SAFELY)
    if auto is AutoModel and any(name.endswith("T5EncoderModel") for name in config.architectures or ()):
        auto = AutoModelForTextEncoding
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)  # timm saves it, and it would come twice.
    if found.random_seed is not None:
        return auto.from_config(config, dtype=torch.float32, trust_remote_code=False)
    model, report = auto.from_pretrained(
        found.folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **SAFELY
    )
    # The pooler comes after the last layer, and many checkpoints leave it out.
    if any(key.startswith("pooler.") for key in report["missing_keys"]):
        model.pooler = None  # Its weights would be random.
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
    if any(key.startswith("classifier.") for key in missing):
        raise unusable(found.name, "it was saved without a classifier. Load it with head=False")
    if missing:
        cause = "it needs remote code, which is never run" if hasattr(config, "auto_map") else "it is incomplete"
        raise unusable(found.name, f"{cause} ({len(missing)} weights are missing, such as {missing[0]})")
    return model


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the library's progress bar and its report of unused head weights, which holds a local path."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
