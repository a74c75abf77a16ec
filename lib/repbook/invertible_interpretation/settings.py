"""The parameters of chapter 2."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from repbook.data.entries import DINOV2
from repbook.settings import ChapterSettings, ExistingFile, Profile

_FULL = {"seeds": 5, "study_seeds": 5, "train_images": 57_000, "other_sigmas": (0.5, 0.9, 0.995)}
_FULL |= {"shortcut_images": 1000, "backbone": DINOV2}


class Settings(ChapterSettings):
    """The sizes and budgets of the autoencoder and of T."""

    chapter: ClassVar[str] = "invertible-interpretation"
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": {
            "train_images": 1024,
            "test_images": 200,
            "latents": 16,
            "epochs": 40,
            "blocks": 2,
            "flow_width": 16,
            "flow_steps": 200,
            "shortcut_images": 150,
            "seeds": 1,
            "backbone": DINOV2,
            "longest_stretch": 1.5,
        },
        "published": {
            **_FULL,
            "test_images": 4000,
            "epochs": 6,
            "blocks": 4,
            "flow_width": 128,
            "flow_steps": 4000,
            "control_seeds": 2,
        },
        "original": {
            **_FULL,
            "test_images": 10_000,
            "epochs": 50,
            "blocks": 12,
            "flow_width": 512,
            "flow_steps": 50_000,
            "control_seeds": 5,
        },
    }

    train_images: int = Field(20_000, ge=100, description="The most images to train on.")
    test_images: int = Field(1000, ge=100, description="The most test images to measure on.")
    latents: int = Field(64, ge=8, le=1024, description="The size of the autoencoder's hidden layer z.")
    epochs: int = Field(
        2, ge=1, description="Epochs for the autoencoder, and half as many for the evaluation classifier."
    )
    blocks: int = Field(3, ge=1, description="The number of blocks in T.")
    flow_width: int = Field(48, ge=4, description="The width of the networks inside T's couplings.")
    flow_steps: int = Field(850, ge=2, description="Training steps for T. The later studies take fewer.")
    mixing: bool = Field(True, description="Give the main T learned mixing matrices. The paper's form has shuffles.")
    sigma: float = Field(0.975, gt=0, lt=1, description="The correlation of a factor within a pair that shares it.")
    other_sigmas: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (), description="Further values of sigma to try. With none, neither it nor the sizes are varied."
    )
    backbone: str = Field(
        "", description="The pretrained image model from which a shortcut is removed. With none, that is not run."
    )
    shortcut_images: int = Field(300, ge=150, le=10_000, description="Photographs in each part of that study.")
    seeds: int = Field(2, ge=1, description="Repeats, each with its own networks. An interval needs at least 2.")
    study_seeds: int = Field(1, ge=1, description="How many of those the paper's form and the further studies get.")
    control_seeds: int = Field(1, ge=1, description="How many of those the untrained encoders get. A verdict needs 2.")
    longest_stretch: float = Field(4, ge=1, le=4, description="The most by which a linear method may stretch its edit.")
    first_sketch: ExistingFile | None = Field(None, description="A PNG or JPEG drawing. By default, a thin wave.")
    second_sketch: ExistingFile | None = Field(
        None, description="The same drawing with another stroke width or slant. By default, a thick wave."
    )

    @model_validator(mode="after")
    def _both_sketches(self) -> Self:
        if (self.first_sketch is None) != (self.second_sketch is None):
            raise ValueError("a concept takes two sketches, so give both first_sketch and second_sketch")
        return self
