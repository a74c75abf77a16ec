"""The parameters of chapter 1."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from repbook.settings import ChapterSettings, Profile

_MODELS = "google/vit-base-patch16-224", "facebook/dinov2-small", "facebook/dinov2-with-registers-small"
_FULL = {
    "train_images": 55_000,
    "test_images": 10_000,
    "seeds": 5,
    "slow_seeds": 30,
    "position_seeds": 25,
    "slow_epochs": 30,
    "slow_rate": 1e-4,
    "epochs": 20,
    "batch_size": 256,
    "learning_rates": (0.007, 0.02, 0.06),
    "depths": (1, 2, 4),
    "depth_epochs": 2,
    "image_models": _MODELS,
    "image_size": 0,
    "probe_images": 1000,
    "patching_pairs": 60,
}
_SMOKE = {
    "train_images": 1024,
    "slow_epochs": 15,
    "slow_rate": 0.005,
    "epochs": 5,
    "batch_size": 32,
    "shared_rate": 0.01,
    "learning_rates": (0.0005, 0.01),
    "depth_epochs": 4,
    "image_models": _MODELS[:2],
    "image_size": 0,
    "probe_images": 100,
    "patching_pairs": 10,
    "precision": "float32",
}


class Settings(ChapterSettings):
    """The images, the number of repeats, and the budget of each study."""

    chapter: ClassVar[str] = "class-token"
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": _SMOKE,
        "published": _FULL,
        "original": {**_FULL, "seeds": 1, "slow_seeds": 1, "position_seeds": 1},
    }

    dataset: str = Field("mnist", description="mnist, or another set of 28×28 images: a hub id or a folder.")
    train_images: int = Field(30_000, ge=20, description="The most images to train on.")
    test_images: int = Field(2000, ge=20, description="The most test images to score on.")
    seeds: int = Field(2, ge=1, description="Repeats of every arm. An interval needs at least 2.")
    slow_seeds: int = Field(2, ge=1, description="Repeats of the source's three arms, in the slow regime.")
    position_seeds: int = Field(2, ge=1, description="Repeats of the two slow arms that have no positions.")
    slow_epochs: int = Field(2, ge=1, description="Epochs in the slow regime: Adam at a constant rate.")
    slow_rate: PositiveFloat = Field(0.002, description="The slow regime's rate. We infer that the source's is 1e-4.")
    epochs: int = Field(4, ge=1, description="Epochs in the tuned regime: Muon, with warm-up and decay.")
    batch_size: int = Field(128, ge=1, description="Images in a batch, in the tuned regime and the depth study.")
    shared_rate: PositiveFloat = Field(0.02, description="The peak rate that all readouts share in the tuned regime.")
    learning_rates: tuple[PositiveFloat, ...] = Field(
        (0.02,), min_length=1, description="The peak rates among which each readout picks, in a further study."
    )
    depths: tuple[PositiveInt, ...] = Field((2,), min_length=1, description="The numbers of layers in the depth study.")
    depth_epochs: int = Field(1, ge=1, description="Epochs in the depth study.")
    image_models: tuple[str, ...] = Field(
        _MODELS[1:2], min_length=1, description="Pretrained ViTs of at least 6 layers, by hub id or folder."
    )
    image_size: int = Field(112, ge=0, description="Pixels a side for those models. 0 is each model's own.")
    probe_images: int = Field(300, ge=20, description="Images that a probe is fitted on, and as many to score it.")
    patching_pairs: int = Field(
        20, ge=1, description="Pairs of images for the interventions. A third as many more choose the best heads."
    )
    precision: Literal["float32", "bfloat16", "auto"] = Field(
        "auto", description="For the probes. auto is bfloat16 where the hardware has it."
    )
