"""Finding a model by hub id or folder, or standing a tiny one in for it. Nothing here reads a weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from repbook.data.hub import GATED, HubError
from repbook.data.source import Source
from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.pretrained import model_files
from repbook.settings import Profile

_TINY_VERSION = 1


@dataclass(frozen=True)
class FoundModel:
    """What is known of a model before its weights are read."""

    kind: ClassVar[model_files.Kind]
    architectures: ClassVar[Mapping[str, str]]
    """The title of each tiny model. A stand-in is the last whose words are all in the real name, or else the first."""

    name: str
    fingerprint: str
    source: Source
    folder: Path | None = None
    tiny: tuple[str, int] | None = None
    random_seed: int | None = None

    @property
    def pinned(self) -> str:
        """What finds this very model again: its hub id with the commit, or its folder."""
        return f"{self.name}@{self.source.revision}" if self._on_the_hub else str(self.folder or self.name)

    @property
    def outdated(self) -> bool:
        """Whether its folder has been saved again since it was found, so that `fingerprint` is another model's."""
        if self.folder is None or self._on_the_hub or not self.folder.is_dir():
            return False
        return model_files.folder_digest(self.folder) != self.source.revision

    @property
    def _on_the_hub(self) -> bool:
        return self.fingerprint.startswith(f"{self.name}@")

    def with_random_weights(self, seed: int = 0) -> Self:
        """The control: the same architecture and preprocessing, initialised afresh."""
        return replace(self, fingerprint=f"{self.fingerprint}/random {seed}", random_seed=seed)


Found = TypeVar("Found", bound=FoundModel)


def find(cls: type[Found], name: str | Path | FoundModel) -> Found:
    """A model by folder or hub id, which may end in @revision, or one that was found before, if it is of this class.

    One whose folder has been saved again since then is found afresh.
    """
    if isinstance(name, cls):
        if not name.outdated:
            return name
        found = _find(cls, str(name.folder))
        return found if name.random_seed is None else found.with_random_weights(name.random_seed)
    if isinstance(name, FoundModel):
        raise model_files.unusable(name.name, f"it reads {name.kind}s, not {cls.kind}s")
    if not isinstance(name, str | Path):
        raise UserError(f"A model is given by its hub id or folder, not as a {type(name).__name__}.")
    try:
        return _find(cls, str(name))
    except HubError as error:
        advice = "" if GATED in str(error) else " Nor is it a folder. Check the model's name and the connection."
        raise UserError(f"{error}{advice}") from None


def tiny(cls: type[Found], architecture: str, layers: int = 12) -> Found:
    """The embedded sample's model of that architecture."""
    if architecture not in cls.architectures:
        raise UserError(f"There is no tiny '{architecture}'. The architectures are: {', '.join(cls.architectures)}.")
    name = f"tiny-{architecture}"
    description = f"The embedded sample in place of {cls.architectures[architecture]}: a tiny model with random weights"
    fingerprint = f"{name} {_TINY_VERSION}, {layers} layers"
    return cls(name, fingerprint, Source(name, "sample", description), tiny=(architecture, layers))


def defaults(cls: type[Found], names: Sequence[str], profile: Profile) -> tuple[dict[str, Found], dict[str, str]]:
    """The models to use under a profile's rules, and why each other one cannot be had."""
    if profile == "smoke":
        return {name: _stand_in(cls, name) for name in names}, {}
    found, missing = {}, {}
    for name in names:
        try:
            found[name] = _find(cls, name)
        except HubError as error:
            missing[name] = str(error)
    reasons, remedy = " ".join(missing.values()), "Connect to the hub, or give a folder as the model."
    if found or not missing:
        for reason in missing.values():
            notify(f"{reason} Its claims will not be tested.")
        return found, missing
    if profile != "quick":
        raise UserError(f"{reasons} The {profile} profile needs a pretrained model. {remedy}")
    notify(f"{reasons} Using tiny random models instead, so no claim will be tested. {remedy}")
    return defaults(cls, names, "smoke")


def _find(cls: type[Found], name: str) -> Found:
    if folder := model_files.own_folder(name):
        model_files.check_folder(folder, name, cls.kind)
        title, digest = folder.resolve().name, model_files.folder_digest(folder)
        return cls(title, digest, Source(title, "real", "Your own model, from a folder", digest), folder)
    name, _, revision = name.partition("@")
    folder = model_files.download(name, cls.kind, revision or None)
    model_files.check_folder(folder, name, cls.kind)
    commit = folder.name
    source = Source(name, "real", f"{name} at commit {commit[:7]}, from the Hugging Face hub", commit)
    described = ", with its modules" * (folder / model_files.MODULES).is_file()
    return cls(name, f"{name}@{commit}{described}", source, folder)


def _stand_in(cls: type[Found], name: str) -> Found:
    first, *others = cls.architectures
    alike = [other for other in others if all(word in name.lower() for word in other.split("_"))]
    return tiny(cls, alike[-1] if alike else first)
