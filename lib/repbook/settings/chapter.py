"""A chapter's parameters: their types and ranges, and each profile's values."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion
from repbook.settings.parsing import parse_value

Profile = Literal["smoke", "quick", "published", "original"]
PROFILES: tuple[Profile, ...] = get_args(Profile)


def _existing_file(path: str) -> str:
    if not Path(path).expanduser().is_file():
        raise ValueError("there is no such file")
    return path


ExistingFile = Annotated[str, AfterValidator(_existing_file)]


class ChapterSettings(BaseModel):
    """The parameters that every chapter has. A chapter's subclass adds its own, each with a `description`.

    A field's default is its value at `quick`; `presets` holds what the other profiles change.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    chapter: ClassVar[str]
    presets: ClassVar[Mapping[Profile, Mapping[str, Any]]] = {}
    exports: ClassVar[tuple[str, ...]] = ()
    """The files that the chapter writes into `results/`. `repbook run` checks first that none is a user's."""

    profile: Profile = Field("quick", description="The budget: smoke, quick, published or original.")
    seed: int = Field(0, ge=0, lt=2**31, description="The first seed; repeats count up from it.")
    device: str = Field("auto", description="auto (CUDA, then MPS, then CPU), cpu, mps, cuda or cuda:N.")

    def __init__(self, **given: Any) -> None:
        """Lay `given` over its profile's values and check the result. `None` takes the profile's value."""
        fields = type(self).model_fields
        for name in given:
            if name not in fields:
                raise UserError(f"{self.chapter} has no parameter '{name}'. {suggestion(name, fields, 'parameters')}")
        chosen = {name: value for name, value in given.items() if value is not None}
        profile = chosen.get("profile", "quick")
        preset = self.presets.get(profile, {}) if profile in PROFILES else {}
        try:
            super().__init__(**{**preset, **chosen})
        except ValidationError as error:
            raise UserError(self._invalid(error, chosen)) from None

    @classmethod
    def resolve(cls, **given: Any) -> Self:
        """The settings that a run with these parameters gets."""
        return cls(**given)

    @classmethod
    def from_namespace(cls, namespace: Mapping[str, Any]) -> Self:
        """Read the parameters from a notebook's `globals()`."""
        return cls.resolve(**{name: namespace[name] for name in cls.model_fields if name in namespace})

    @classmethod
    def takes(cls, given: Mapping[str, str], alone: bool) -> dict[str, str]:
        """Those of a command's parameters that are for this chapter, which may be run `alone` or with others."""
        return {name: value for name, value in given.items() if name in cls.model_fields}

    def changes(self) -> dict[str, Any]:
        """The parameters that differ from the profile's own values."""
        usual = type(self).resolve(profile=self.profile).model_dump(mode="json")
        return {name: value for name, value in self.model_dump(mode="json").items() if value != usual[name]}

    def check_input(self) -> None:
        """Raise a `UserError` if a file that a parameter names cannot be used. Runs before a kernel, without torch."""

    def left_out(self) -> set[str]:
        """The tags of the cells that `repbook run` leaves out under these settings, as they are about other data."""
        return set()

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Read a value that arrived as text, and let a single value stand for a list of one."""
        kinds = _kinds(cls.model_fields[info.field_name or ""].annotation)
        value = parse_value(value, kinds) if isinstance(value, str) else value
        items = value if isinstance(value, list | tuple) else [value]
        if bool not in kinds and any(isinstance(item, bool) for item in items):
            raise ValueError("this parameter is not a switch")
        return items if kinds & {list, tuple} and value is not None else value

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError("use auto, cpu, mps, cuda or cuda:N")
        return device

    @classmethod
    def _invalid(cls, error: ValidationError, chosen: Mapping[str, Any]) -> str:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        if not first["loc"]:
            return f"{cls.chapter}: {reason}."
        name = str(first["loc"][0])
        value = chosen.get(name, first["input"])
        return f"{cls.chapter}: {name}={value} is not valid: {reason}. ({cls.model_fields[name].description})"


def _kinds(annotation: Any) -> set[Any]:
    """Every plain type that an annotation mentions: `tuple[PositiveInt, ...] | None` gives tuple, int and NoneType."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return {annotation}
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin is Literal:
        return {type(argument) for argument in arguments}
    own = set() if origin in (Union, UnionType) else {origin}
    return own.union(*map(_kinds, arguments))
