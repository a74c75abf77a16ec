"""The parameters of chapter 3, and the facts of the source's sweep."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from repbook.settings import ChapterSettings, Profile

SOURCE_WIDTHS = (16, 32, 64, 128, 256)
SOURCE_STRIDES = (4, 2)
SOURCE_BATCH = 20
_PERCENT = {64: (61.40, 66.21, 69.76, 69.67, 70.55), 225: (66.41, 68.78, 73.57, 73.07, 74.01)}
SOURCE_ACCURACIES = {
    (patches, width): percent / 100
    for patches, row in _PERCENT.items()
    for width, percent in zip(SOURCE_WIDTHS, row, strict=True)
}

_FULL = {"study_seeds": None, "widths": SOURCE_WIDTHS, "depth": 6, "test_images": 10_000}
_TWICE = "64x128", "225x32", "225x64"
_PUBLISHED = {"epochs": 3, "seeds": 3, "repeat_tflop": 15, "longer_widths": (32,), "twice": _TWICE}
_SOURCE_CELLS = (*(f"64x{width}" for width in SOURCE_WIDTHS), "225x16", "225x32", "225x64")
_REPLICATION = {"source_cells": _SOURCE_CELLS, "source_twice": ("64x64",)}
_STUDIES = {"study_width": 64, "study_steps": 1500, "ablation_tflop": 2, "best_width": 128, "best_steps": 4500}
_OPEN_QUESTIONS = {"patchings": ("8/4", "4/4", "4/2", "2/2", "4/1"), "plateau_widths": SOURCE_WIDTHS[1:]}
_PLAIN = {"plain_width": 96, "plain_steps": 9000}
_MODELS = "google/vit-base-patch16-224", "facebook/dinov2-small"
_LATER = {**_STUDIES, **_PLAIN, "image_models": _MODELS}
Width = Annotated[int, Field(ge=8, le=2048, multiple_of=8)]
Cell = Annotated[str, Field(pattern=r"^\d+x\d+$")]


class Settings(ChapterSettings):
    """The grid of models, what each is trained on, and the budgets of the studies that follow the sweep."""

    chapter: ClassVar[str] = "vit-sweep"
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": {
            "seeds": 1,
            "study_seeds": None,
            "widths": (32, 48),
            "strides": (7, 4),
            "epochs": 9,
            "train_images": 1200,
            "test_images": 256,
            "study_width": 32,
            "study_steps": 120,
            "ablation_tflop": 0.002,
            "best_width": 32,
            "best_steps": 80,
            "plain_width": 32,
            "plain_steps": 300,
            "source_cells": ("64x16",),
            "source_epochs": 24,
            "patchings": ("8/4", "4/4"),
            "plateau_widths": (32,),
            "plateau_steps": 120,
        },
        "published": {**_FULL, **_LATER, **_OPEN_QUESTIONS, **_PUBLISHED, **_REPLICATION, "train_images": 48_000},
        "original": {**_FULL, **_LATER, **_OPEN_QUESTIONS, "train_images": 50_000, "epochs": 50, "recipe": "source"}
        | {"seeds": 1},
    }

    widths: tuple[Width, ...] = Field(
        (16, 32, 64), min_length=1, description="The widths to sweep. Eight heads share each, so multiples of 8."
    )
    strides: tuple[Annotated[int, Field(ge=1, le=14)], ...] = Field(
        SOURCE_STRIDES, min_length=1, description="Pixels between patches: 4 gives 64 patches, and 2 gives 225."
    )
    depth: int = Field(2, ge=2, le=48, description="The number of blocks in the sweep's models.")
    epochs: int = Field(1, ge=1, description="Passes over the training images, in the sweep.")
    train_images: int = Field(16_000, ge=100, description="The most images to train on.")
    test_images: int = Field(2000, ge=20, description="The most test images to score on.")
    seeds: int = Field(2, ge=1, description="Repeats of each cheap run. An interval needs at least 2.")
    study_seeds: int | None = Field(
        4, ge=1, description="Repeats of each cheap run after the sweep. If unset, as many as seeds."
    )
    repeat_tflop: float = Field(0.4, ge=0, description="The most expensive run that counts as cheap, and is repeated.")
    leave_out: tuple[Cell, ...] = Field((), description="Cells not to train, as patches by width: 225x256.")
    twice: tuple[Cell, ...] = Field((), description="Cells that get a second seed although they are not cheap.")
    recipe: Literal["ours", "source"] = Field(
        "ours", description="For the sweep: ours (narrow heads, Muon, flips), or the source's model and training."
    )
    study_width: int = Field(
        32, ge=16, multiple_of=8, description="The width of the ViT in the later studies and the ablation."
    )
    study_steps: int = Field(
        150, ge=2, description="Steps for each model in the studies of a CNN, SAM and a Perceiver."
    )
    ablation_tflop: float = Field(
        0.06, gt=0, description="The arithmetic that each step of the ablation may train with."
    )
    best_width: int = Field(64, ge=16, multiple_of=8, description="The width of the final model.")
    best_steps: int = Field(500, ge=2, description="Training steps for the final model.")
    plain_width: Width = Field(32, description="The width of the final model that has no convolution.")
    plain_steps: int = Field(300, ge=2, description="Training steps for the final model that has no convolution.")
    image_models: tuple[str, ...] = Field(
        _MODELS[1:], description="Pretrained ViTs whose attention distance is measured, by hub id or folder."
    )
    source_cells: tuple[Annotated[str, Field(pattern=r"^(64|225)x[1-9]\d*$")], ...] = Field(
        (), description="Cells to train on the source's protocol beside our sweep, as patches by width: 64x16,225x16."
    )
    source_epochs: int = Field(50, ge=1, description="Passes over the training images, for the source_cells.")
    source_seeds: int = Field(1, ge=1, description="Repeats of the cheapest of the source_cells.")
    source_twice: tuple[Cell, ...] = Field((), description="Those of the source_cells that get a second seed.")
    longer_widths: tuple[Width, ...] = Field(
        (), description="Widths of the sweep at which the fewest patches also train with the budget of the most."
    )
    patchings: tuple[Annotated[str, Field(pattern=r"^([1-9]|1[0-6])/([1-9]|1[0-6])$")], ...] = Field(
        (), description="Patch sizes and strides to compare, each up to 16, as size/stride: 4/2,2/2."
    )
    plateau_widths: tuple[Width, ...] = Field((), description="Widths to train for many epochs on 2,000 images.")
    plateau_steps: int = Field(800, ge=2, description="Training steps for each of the plateau_widths.")

    @field_validator("widths", "plateau_widths")
    @classmethod
    def _narrowest_first(cls, widths: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(widths)))

    @field_validator("strides")
    @classmethod
    def _fewest_patches_first(cls, strides: tuple[int, ...]) -> tuple[int, ...]:
        """Strides that give the same number of patches would share a name, so the largest stands for them."""
        return tuple(sorted({28 // stride: stride for stride in sorted(strides)}.values(), reverse=True))
