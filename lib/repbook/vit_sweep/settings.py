"""The parameters of chapter 3, and the facts of the source's sweep."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from repbook.settings import ChapterSettings, Profile

if TYPE_CHECKING:
    from repbook.training import Job

SOURCE_WIDTHS = (16, 32, 64, 128, 256)
SOURCE_STRIDES = (4, 2)
SOURCE_BATCH = 20
_PERCENT = {64: (61.40, 66.21, 69.76, 69.67, 70.55), 225: (66.41, 68.78, 73.57, 73.07, 74.01)}
SOURCE_ACCURACIES = {
    (patches, width): percent / 100
    for patches, row in _PERCENT.items()
    for width, percent in zip(SOURCE_WIDTHS, row, strict=True)
}
"""The test accuracy that the source reported for each cell of its sweep, by (patches, width)."""

_CELLS = tuple(f"{patches}x{width}" for patches, width in SOURCE_ACCURACIES)
_MODELS = "google/vit-base-patch16-224", "facebook/dinov2-small"
_PUBLISHED = {
    "widths": SOURCE_WIDTHS,
    "depth": 6,
    "epochs": 3,
    "train_images": 48_000,
    "test_images": 10_000,
    "seeds": 3,
    "study_seeds": None,
    "repeat_tflop": 15,
    "twice": ("64x128", "225x32", "225x64"),
    "source_cells": _CELLS[:8],
    "source_twice": ("64x64",),
    "longer_widths": (32,),
    "control_widths": (16, 32),
    "watched_steps": (1, 50, 100, 200, 400, 800, 1600),
    "probe_images": 500,
    "silenced_heads": (1, 2),
    "plain_width": 96,
    "plain_steps": 9000,
    "local_seeds": 3,
    "cnn_width": 84,
    "cnn_steps": (300, 1500, 7500),
    "best_width": 128,
    "best_steps": 4500,
    "image_models": _MODELS,
    "study_width": 64,
    "study_steps": 1500,
    "ablation_tflop": 2,
    "patchings": ("8/4", "4/4", "4/2", "2/2", "4/1", "1/1"),
    "plateau_widths": SOURCE_WIDTHS[1:],
}
_SMOKE = {
    "widths": (32, 48),
    "strides": (7, 4),
    "epochs": 9,
    "train_images": 1200,
    "test_images": 256,
    "seeds": 1,
    "study_seeds": None,
    "source_cells": ("64x16",),
    "source_epochs": 24,
    "control_widths": (32,),
    "watched_steps": (1, 40),
    "probe_images": 100,
    "plain_width": 32,
    "plain_steps": 300,
    "local_seeds": 1,
    "cnn_steps": (120,),
    "best_width": 32,
    "best_steps": 80,
    "study_width": 32,
    "study_steps": 120,
    "ablation_tflop": 0.002,
    "patchings": ("8/4", "4/4"),
    "plateau_widths": (32,),
    "plateau_steps": 120,
}
Width = Annotated[int, Field(ge=8, le=2048, multiple_of=8)]
Cell = Annotated[str, Field(pattern=r"^\d+x\d+$")]


def patch_count(stride: int, size: int = 4) -> int:
    """How many patches of that size an image of 32×32 pixels has, if they lie `stride` pixels apart."""
    return ((32 - size) // stride + 1) ** 2


class Settings(ChapterSettings):
    """The grid of models, what each is trained on, and the budgets of the studies that follow the sweep."""

    chapter: ClassVar[str] = "vit-sweep"
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": _SMOKE,
        "published": _PUBLISHED,
        "original": {**_PUBLISHED, "source_cells": _CELLS, "source_twice": ()},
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
        3, ge=1, description="Repeats of each cheap run after the sweep. If unset, as many as seeds."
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
    best_width: int = Field(64, ge=16, multiple_of=8, description="The width of the large CNN and the hybrid.")
    best_steps: int = Field(100, ge=2, description="Training steps for the large CNN and the hybrid.")
    plain_width: Width = Field(32, description="The width of the ViT whose heads start out local.")
    plain_steps: int = Field(300, ge=2, description="Training steps for that ViT, and for its control.")
    local_seeds: int = Field(2, ge=1, description="Repeats of that ViT, and of its control.")
    cnn_width: int = Field(44, ge=8, multiple_of=4, description="The most channels in a layer of the small CNN.")
    cnn_steps: tuple[PositiveInt, ...] = Field(
        (60, 300), min_length=1, description="The numbers of steps for which the small CNN is trained."
    )
    watched_steps: tuple[PositiveInt, ...] = Field(
        (1, 25, 50, 100, 200), min_length=1, description="The steps of training at which attention is looked at."
    )
    silenced_model: str = Field(
        _MODELS[1], description="The pretrained ViT whose heads are silenced, by hub id or folder."
    )
    silenced_heads: tuple[PositiveInt, ...] = Field(
        (1,), min_length=1, description="How many heads are silenced in each of its blocks."
    )
    probe_images: int = Field(150, ge=20, description="Images that its probe is fitted on, and as many to score it.")
    image_models: tuple[str, ...] = Field(
        _MODELS[1:], description="Pretrained ViTs whose attention distances a further study compares."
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
    control_widths: tuple[Width, ...] = Field(
        (16,), description="Widths of the sweep at which a wider model is cut short too, as a control for overlap."
    )
    patchings: tuple[Annotated[str, Field(pattern=r"^([1-9]|1[0-6])/([1-9]|1[0-6])$")], ...] = Field(
        (), description="Patch sizes and strides to compare, each up to 16, as size/stride: 4/2,2/2."
    )
    plateau_widths: tuple[Width, ...] = Field((), description="Widths to train for many epochs on 2,000 images.")
    plateau_steps: int = Field(800, ge=2, description="Training steps for each of the plateau_widths.")

    @property
    def grid(self) -> dict[tuple[int, int], int]:
        """The cells of the sweep as (patches, width), each with its stride."""
        cells = {(patch_count(stride), width): stride for stride in self.strides for width in self.widths}
        return {cell: stride for cell, stride in cells.items() if _name(cell) not in self.leave_out}

    @property
    def source_grid(self) -> dict[tuple[int, int], int]:
        """The same for the cells that are trained on the source's protocol."""
        strides = {patch_count(stride): stride for stride in SOURCE_STRIDES}
        cells = (map(int, name.split("x")) for name in self.source_cells)
        return {(patches, width): strides[patches] for patches, width in cells}

    def sweep_repeats(self, jobs: Mapping[tuple[int, int], "Job"]) -> dict[tuple[int, int], int]:
        """How many seeds each cell of the sweep gets."""
        counts = self._affordable(jobs, self.seeds)
        return {cell: max(count, 1 + (_name(cell) in self.twice)) for cell, count in counts.items()}

    def source_repeats(self) -> dict[tuple[int, int], int]:
        """How many seeds each cell on the source's protocol gets."""
        counts = {cell: self.source_seeds if cell == min(self.source_grid) else 1 for cell in self.source_grid}
        return {cell: max(count, 1 + (_name(cell) in self.source_twice)) for cell, count in counts.items()}

    def study_repeats(self, jobs: Mapping[Any, "Job"]) -> dict[Any, int]:
        """How many seeds each arm of a later study gets."""
        return self._affordable(jobs, self.study_seeds or self.seeds)

    def _affordable(self, jobs: Mapping[Any, "Job"], count: int) -> dict[Any, int]:
        return {arm: count if job.flops <= self.repeat_tflop * 1e12 else 1 for arm, job in jobs.items()}

    @model_validator(mode="after")
    def _keeps_a_cell(self) -> Self:
        if not self.grid:
            raise ValueError("leave_out names every cell of the grid. Keep at least one")
        return self

    @field_validator("widths", "plateau_widths", "cnn_steps", "watched_steps", "silenced_heads")
    @classmethod
    def _smallest_first(cls, values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(values)))

    @field_validator("strides")
    @classmethod
    def _fewest_patches_first(cls, strides: tuple[int, ...]) -> tuple[int, ...]:
        """Strides that give the same number of patches would share a name, so the largest stands for them."""
        return tuple(sorted({patch_count(stride): stride for stride in sorted(strides)}.values(), reverse=True))


def _name(cell: tuple[int, int]) -> str:
    return "{}x{}".format(*cell)
