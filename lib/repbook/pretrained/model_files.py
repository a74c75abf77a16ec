"""Which files make a pretrained model, in a folder or on the hub, whose client fetches and keeps them. No torch."""

import hashlib
import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from repbook.data import hub
from repbook.data.entries import REVISIONS
from repbook.messages.errors import UserError

Kind = Literal["text", "image"]

CONFIG, MODULES = "config.json", "modules.json"
WEIGHTS, SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
VOCABULARIES = (
    *("tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "spm.model", "sentencepiece.bpe.model"),
    *("tokenizer.model", "source.spm", "target.spm"),
)
IMAGE_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_EXTRAS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "bpe.codes")
_SENTENCES = ("chat_template.jinja", "sentence_bert_config.json", "config_sentence_transformers.json", MODULES)

_CONVERTER = "SFconvertbot"
"""The hub's own account, which offers a safetensors copy of an older model's weights as a pull request. In the cache,
a reference of this name says which commit that was."""


def own_folder(name: str) -> Path | None:
    """The folder that a name stands for, or None if it is to be read as a hub id."""
    path = Path(name).expanduser()
    if name and path.is_dir():
        return path.absolute()
    if name and path.exists():
        raise UserError(f"The model '{name}' is a file. Give the folder that holds {CONFIG} and {WEIGHTS}.")
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*(@\w[\w.-]*(/\w[\w.-]*)*)?", name):
        raise UserError(f"The model '{name}' is neither a folder nor a hub id such as google-bert/bert-base-uncased.")
    return None


def check_folder(folder: Path, name: str, kind: Kind, names: Collection[str] | None = None) -> None:
    """Refuse a model that lacks a part, or needs code of its own. `names` are its files, if not all are here yet."""
    present = _names(folder) if names is None else set(names)
    if CONFIG not in present:
        raise unusable(name, f"it has no {CONFIG}. Give a model saved by `save_pretrained`")
    if not present & {WEIGHTS, SHARD_INDEX}:
        remedy = "load the model with `transformers` yourself, and give the folder that `save_pretrained` writes"
        raise unusable(name, f"it has no {WEIGHTS}, and pickled weights are never read. If you trust them, {remedy}")
    try:
        config = dict(json.loads((folder / CONFIG).read_bytes()))
    except (ValueError, TypeError):
        raise unusable(name, f"its {CONFIG} is damaged. {repair(folder)}") from None
    if kind == "text" and not present & {*VOCABULARIES}:
        raise unusable(name, "it has no tokenizer. Give a text model, with its tokenizer saved in the same folder")
    if kind == "image" and not (present & {*IMAGE_PROCESSORS} or "pretrained_cfg" in config):  # The latter is timm's.
        raise unusable(name, "it has no image processor. Give an image model, with its processor saved beside it")
    if "auto_map" in config:
        from transformers import CONFIG_MAPPING  # Slow to import, and most models need no such question.

        if config.get("model_type") not in CONFIG_MAPPING:
            raise unusable(name, "it needs remote code, which is never run. Choose a model that `transformers` has")


def folder_digest(folder: Path) -> str:
    """A hash of the files that make the model, so that training it further is noticed and moving it is not."""
    digest = hashlib.sha256()
    for name in _needed(_names(folder)):
        stat = (folder / name).stat()
        digest.update(name.encode() + _file_digest(folder / name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return digest.hexdigest()


def download(hub_id: str, kind: Kind, revision: str | None = None) -> Path:
    """The model's folder in the hub client's cache, named after its commit. For a whole copy the hub is not asked."""
    if folder := downloaded(hub_id, revision):
        return folder
    copy = cached_copy(hub_id, revision)
    try:
        return _fetch(hub_id, kind, copy.name if copy else revision or REVISIONS.get(hub_id))
    except hub.HubError as error:
        if copy is None:
            raise
        if kind == "text" and _may_lack_modules(hub_id, copy):
            doubt = "The copy here may lack the files that say how it pools. To do without them, give its folder"
            raise hub.HubError(f"{error} {doubt}, {copy}, as the model.") from None
        return copy


def downloaded(hub_id: str, revision: str | None = None) -> Path | None:
    """A copy in the cache that the client's list of the commit's files shows to be whole."""
    from huggingface_hub import snapshot_download

    for reference in [revision] if revision else [REVISIONS.get(hub_id), _CONVERTER]:
        if {WEIGHTS, SHARD_INDEX} & {*(names := _needed(_cached_listing(hub_id, reference)))}:
            with suppress(OSError):
                return Path(snapshot_download(hub_id, revision=reference, allow_patterns=names, local_files_only=True))
    return None


def cached_copy(hub_id: str, revision: str | None = None) -> Path | None:
    """A copy in the cache that has weights, whichever program left it there."""
    from huggingface_hub import try_to_load_from_cache

    revision = revision or REVISIONS.get(hub_id)
    with suppress(OSError, ValueError):
        for name in (WEIGHTS, SHARD_INDEX):
            if isinstance(path := try_to_load_from_cache(hub_id, name, revision=revision), str):
                return Path(path).parent
    return None


def listing(hub_id: str, revision: str | None = None) -> dict[str, str | None]:
    """The hash of each of a model's files on the hub. Says within seconds if there are none."""
    from huggingface_hub import HfApi

    question = partial(HfApi().model_info, hub_id, revision=revision, files_metadata=True, timeout=hub.PATIENCE)
    return {file.rfilename: file.blob_id for file in hub.ask(hub_id, question).siblings or []}


def unusable(name: str, reason: str) -> UserError:
    return UserError(f"The model '{name}' cannot be used: {reason}.")


def repair(folder: Path | None) -> str:
    """What to do about a model's damaged files. A copy in the cache would be used again until it is deleted."""
    if folder and folder.parent.name == "snapshots" and folder.parents[1].name.startswith("models--"):
        return f"Delete {folder.parents[1]} from the Hugging Face cache"
    return "Save or download its files again"


def _fetch(hub_id: str, kind: Kind, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    files = listing(hub_id, revision)
    if not revision and not files.keys() & {WEIGHTS, SHARD_INDEX} and (request := _conversion(hub_id, files)):
        converted = _fetch(hub_id, kind, request)
        (converted.parents[1] / "refs" / _CONVERTER).write_text(converted.name)
        return converted
    fetch_config = partial(hf_hub_download, hub_id, CONFIG, revision=revision)  # So that a refusal costs no weights.
    config = Path(hub.download(hub_id, fetch_config) if CONFIG in files else CONFIG)
    check_folder(config.parent, hub_id, kind, files)
    hub.download(hub_id, partial(snapshot_download, hub_id, revision=revision, allow_patterns=_needed(files)))
    if folder := downloaded(hub_id, revision):  # Without the hub, the client is content with what it has.
        return folder
    raise hub.HubError.about(hub_id, "the download failed: its list of files did not arrive")


def _conversion(hub_id: str, main: dict[str, str | None]) -> str | None:
    """The converter's open pull request, if it was made from the weights and files that the main branch has now."""
    from huggingface_hub import HfApi

    pickles = [name for name in main if re.fullmatch(r"pytorch_model[\w-]*\.bin", name)]
    ask = partial(HfApi().get_repo_discussions, hub_id, discussion_type="pull_request", discussion_status="open")
    for request in hub.ask(hub_id, lambda: list(ask())) if pickles else []:
        files = listing(hub_id, request.git_reference) if request.author == _CONVERTER else {}
        if files.keys() & {WEIGHTS, SHARD_INDEX} and all(files.get(n, "") == main[n] for n in _needed(main) + pickles):
            return request.git_reference
    return None


def _may_lack_modules(hub_id: str, copy: Path) -> bool:
    """`transformers` leaves out what only sentence-transformers reads, so its copy may be less than the whole model."""
    from huggingface_hub import try_to_load_from_cache

    if names := _cached_listing(hub_id, copy.name):
        return MODULES in names and not _names(copy) >= {*_needed(names)}
    known_plain = REVISIONS.get(hub_id) == copy.name and not hub_id.startswith("sentence-transformers/")
    return not known_plain and try_to_load_from_cache(hub_id, MODULES, revision=copy.name) is None


def _cached_listing(hub_id: str, revision: str | None) -> list[str]:
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    with suppress(OSError, ValueError, CachedRepoTreeNotFoundError):
        return [file.path for file in get_cached_repo_tree(hub_id, revision=revision)]
    return []


@cache
def _file_digest(path: Path, *state: Any) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _names(folder: Path) -> set[str]:
    paths = (*folder.glob("*"), *folder.glob("[1-9]_*/*"))
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def _needed(names: Collection[str]) -> list[str]:
    """Those files that make the model, in the order in which a folder's are hashed."""
    shards = sorted(name for name in names if re.fullmatch(r"model[\w.-]*-\d+-of-\d+\.safetensors", name))
    modules = sorted(name for name in names if re.fullmatch(r"[1-9]_[^/]*/[^/]*\.(json|safetensors)", name))
    weights = [WEIGHTS] if WEIGHTS in names else [*shards, SHARD_INDEX]
    sentences = [*modules, *_SENTENCES] if MODULES in names else []
    order = CONFIG, *_EXTRAS, *VOCABULARIES, *IMAGE_PROCESSORS, *sentences, *weights
    return [name for name in order if name in names]
