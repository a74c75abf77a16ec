"""The rules for where a data set comes from: a local copy, else the hub or its cache, else the embedded sample."""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from repbook.data import hub
from repbook.data.entries import Entry
from repbook.data.hub import HubError
from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion
from repbook.settings import Profile, environment

Loaded = TypeVar("Loaded")

_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})(-[0-9a-f]+)?\.(parquet|arrow)")


@dataclass(frozen=True)
class Folder:
    """A data set on this machine."""

    path: Path

    def files(self) -> list[Path]:
        """Its files, leaving out hidden ones such as a clone's `.git`."""
        found = (path for path in self.path.rglob("*") if path.is_file())
        return sorted(path for path in found if not any(p.startswith(".") for p in path.relative_to(self.path).parts))

    def check(self) -> None:
        """Refuse a copy that is empty or lacks a shard, which `datasets` would read as a smaller data set."""
        files = self.files()
        if not files:
            raise self.damaged("it holds no files")
        if missing := _missing_shard(files):
            raise self.damaged(f"{missing} is missing")

    def damaged(self, reason: str) -> UserError:
        return UserError(f"The data set in {self.path} cannot be read: {reason}. Repair or replace that folder.")


@dataclass
class Hub:
    """A data set on the Hugging Face hub. `check` finds its commit and, if the hub will not serve it, a cached copy.

    That is the folder of the `files` that the hub's client fetched, or of the splits that `datasets` has `prepared`.
    `advice` ends the error if there is none.
    """

    id: str
    config: str | None = None
    advice: str = ""
    commit: str = ""
    cached: Path | None = None
    files: Any = None
    prepared: Any = None

    def check(self) -> None:
        """Find out whether the data set can be had. With no network, that takes seconds at most."""
        import datasets
        from huggingface_hub import HfApi

        try:
            if datasets.config.HF_HUB_OFFLINE:
                raise HubError.about(self.id, "HF_HUB_OFFLINE or HF_DATASETS_OFFLINE is set")
            self.commit = hub.ask(self.id, lambda: HfApi().dataset_info(self.id, timeout=hub.PATIENCE)).sha or ""
        except HubError as error:
            self._look_in_cache()
            if self.cached is None:
                raise HubError(f"{error}{self.advice}") from None
            self.commit = self.cached.name

    def _look_in_cache(self) -> None:
        from datasets.data_files import DataFilesDict, get_data_patterns, sanitize_patterns
        from datasets.packaged_modules.cache.cache import Cache
        from datasets.utils.metadata import MetadataConfigs
        from huggingface_hub import DatasetCard, hf_hub_download

        with suppress(OSError, ValueError, KeyError):
            card = Path(hf_hub_download(self.id, "README.md", repo_type="dataset", local_files_only=True))
            configs, folder = MetadataConfigs.from_dataset_card_data(DatasetCard.load(card).data), str(card.parent)
            named = configs[self.config or configs.get_default_config_name()] if configs or self.config else None
            patterns = sanitize_patterns(named["data_files"]) if named else get_data_patterns(folder)
            files = DataFilesDict.from_patterns(patterns, folder)
            paths = [Path(file) for split in files.values() for file in split]
            # Only numbered shards show whether a download was interrupted.
            if all(files.values()) and all(_SHARD.fullmatch(path.name) for path in paths) and not _missing_shard(paths):
                self.cached, self.files = card.parent, files
                return
        with suppress(OSError, ValueError):  # What `load_dataset` falls back on, after it has waited for the hub.
            name = self.id.partition("/")[2]
            copy = Cache(repo_id=self.id, dataset_name=name, config_name=self.config, version="auto", hash="auto")
            self.prepared, self.cached = copy.as_dataset(), Path(copy.cache_dir)

    def damaged(self, reason: str) -> UserError:
        """Not a `HubError`: the files did arrive, so the fault is in them or in the cache."""
        from huggingface_hub import constants

        downloads = Path(constants.HF_HUB_CACHE, f"datasets--{self.id.replace('/', '--')}")
        folder = self.cached if self.prepared else downloads
        return UserError(
            f"The data set {self.id} cannot be read: {reason}. If its copy in the Hugging Face cache is damaged, "
            f"delete {folder} and run the same command again with a connection to the hub."
        )


Origin = Folder | Hub


def origin_of(entry: Entry) -> Origin:
    """The entry's folder under `$REPBOOK_DATA` if there is one, else its place on the hub."""
    root = environment.data_dir()
    if root is not None and not root.is_dir():
        raise UserError(f"{environment.DATA} is {root}, which is not a folder. Correct it, or unset it to use the hub.")
    if root is not None and ((root / entry.name).exists() or (root / entry.name).is_symlink()):
        return Folder(root / entry.name)
    return Hub(entry.hub_id, entry.config)


def own_origin(name: str, known: list[str]) -> Origin:
    """Read what a user typed as a folder or, failing that, as a hub id, which may end in `:configuration`."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        return Folder(path.absolute())
    hub_id, _, config = name.partition(":")
    if hub.is_hub_id(hub_id) and not path.exists():
        return Hub(hub_id, config or None, " Nor is it a file or a folder. Check the name and the connection.")
    hint = suggestion(name, known, "book's own")
    raise UserError(f"'{name}' is not a data set, a folder, or a hub id such as owner/name. {hint}")


def describe(entry: Entry, origin: Origin) -> str:
    """The line that a page shows about real data."""
    return f"{entry.title}, from {'a local copy' if isinstance(origin, Folder) else 'the Hugging Face hub'}"


def obtain(entry: Entry, profile: Profile, read: Callable[[Origin], Loaded], sample: Callable[[], Loaded]) -> Loaded:
    """Load one of the book's data sets under a profile's rules."""
    if profile == "smoke":
        return sample()
    try:
        return read(origin_of(entry))
    except HubError as error:
        remedy = f"Connect to the hub, or set {environment.DATA} to a folder that holds a copy in {entry.name}/."
        if profile != "quick":
            raise UserError(f"{error} The {profile} profile needs the real data. {remedy}") from None
        print(f"{error} Using the embedded sample instead, so no claim will be tested. {remedy}", file=sys.stderr)
        return sample()


def _missing_shard(files: Iterable[Path]) -> str | None:
    """The name of a shard that is not among `files`, though a name such as train-00000-of-00002 implies it."""
    shards = [(path.parent, shard) for path in files if (shard := _SHARD.fullmatch(path.name))]
    present = {(folder, shard[1], int(shard[2]), shard[3]) for folder, shard in shards}
    for folder, prefix, total, kind in sorted({(folder, shard[1], shard[3], shard[5]) for folder, shard in shards}):
        for number in range(int(total)):
            if (folder, prefix, number, total) not in present:
                return f"{prefix}-{number:05}-of-{total}.{kind}"
    return None
