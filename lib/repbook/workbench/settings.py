"""The parameters of the workbench."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from repbook.settings import ChapterSettings, Profile

if TYPE_CHECKING:
    from repbook.workbench.items import Items

_EXAMPLE = {"example_texts": 10_003, "example_images": 1000, "example_size": 0, "flip_draws": 10}
_SMALL = {"example_texts": 200, "example_images": 200, "flip_draws": 3}
_FILES = ("items.csv", "scores.csv", "vectors.npy", "atlas.parquet", "classifier.safetensors", "report.html")
_PROJECTOR = ("projector_config.pbtxt", "vectors.tsv", "metadata.tsv")


class Settings(ChapterSettings):
    """What to examine, with which models, and how many items the costly steps get."""

    chapter: ClassVar[str] = "workbench"
    exports: ClassVar[tuple[str, ...]] = (
        *(f"workbench-{name}" for name in _FILES),
        *(f"workbench-projector/{name}" for name in _PROJECTOR),
    )
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {
        "smoke": {**_SMALL, "folds": 3, "map_layers": 1, "precision": "float32"},
        "published": _EXAMPLE,
        "original": {**_EXAMPLE, "example_images": 10_000},
    }

    data: str | None = Field(None, description="A table, a folder of images, or arrays. By default, BANKING77.")
    labels: str | None = Field(None, description="A file with a label for each item, if the data holds none.")
    text_column: str | None = Field(None, description="The column that holds the texts.")
    label_column: str | None = Field(None, description="The column that holds the labels, or none to read no labels.")
    label_kind: Literal["classes", "exact", "quantities"] | None = Field(
        None, description="exact gives each spelling a class. By default the labels show their kind."
    )
    groups: str | None = Field(
        None, description="The column that marks related items, or none. By default it is found."
    )
    encoding: str | None = Field(None, description="The files' encoding, such as cp1251. By default it is detected.")
    models: tuple[str, ...] = Field((), description="Hub ids or folders. By default, MiniLM or DINOv2-small.")
    layer: str | None = Field(None, description="The only layer to try, by its number or its name.")
    pooling: str | None = Field(None, description="The only pooling to try: mean, first, last, output or joined.")
    prefix: str = Field("", description="Words before every text, in place of the model's own, or none.")
    prefix_models: tuple[str, ...] = Field((), description="The models that get the prefix. By default all do.")
    image_size: int = Field(0, ge=0, description="Pixels a side for your images. 0 is each model's own.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="auto is bfloat16 where the hardware has it."
    )
    folds: int = Field(5, ge=3, le=10, description="The parts into which cross-validation splits the items.")
    choice_items: int = Field(12_000, ge=100, description="The most items that are used to choose the features.")
    flip_draws: int = Field(5, ge=2, description="How often wrong labels are planted, to test the search for them.")
    map_points: int = Field(2500, ge=10, le=12_000, description="The most items that a map is fitted to.")
    map_layers: int = Field(3, ge=1, le=6, description="The most layers that get a map.")
    example_texts: int = Field(1000, ge=200, le=10_003, description="Without data: the number of BANKING77's texts.")
    example_images: int = Field(150, ge=50, le=10_000, description="Without data: the number of CIFAR-10 images.")
    example_size: int = Field(112, ge=0, description="Without data: pixels a side. 0 is each model's own.")

    @classmethod
    def takes(cls, given: Mapping[str, str], alone: bool) -> dict[str, str]:
        """Beside other chapters and without data, `models` and the like are meant for those chapters."""
        own = {*ChapterSettings.model_fields, "labels", "example_texts", "example_images", "example_size"}
        taken = super().takes(given, alone)
        return taken if alone or "data" in given else {name: taken[name] for name in taken.keys() & own}

    def read(self) -> "Items":
        """The reader's data, or else the example's."""
        from repbook.workbench.reading import example_texts, read_items

        if self.data is None:
            return example_texts(self.profile, self.example_texts)
        return read_items(self.data, **self.reading())

    def reading(self) -> dict[str, Any]:
        """The arguments of `read_items` that were given."""
        names = {"labels", "text_column", "label_column", "label_kind", "groups", "encoding"}
        return self.model_dump(include=names, exclude_none=True)

    def check_input(self) -> None:
        self.left_out()

    def left_out(self) -> set[str]:
        from repbook.workbench.reading import read_items

        if self.data is None:
            return set()
        items = read_items(self.data, **self.reading(), look_inside=False)
        if not items.has_labels:
            return {"example", "labels", "classes"}
        return {"example"} if items.quantities is None else {"example", "classes"}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.data is None and (given := list(self.reading())):
            raise ValueError(f"{given[0]} describes your own data. Give that as data=PATH")
        if strangers := set(self.prefix_models) - set(self.models):
            raise ValueError(f"prefix_models names {min(strangers)}, which is not among the models")
        return self
