"""The English Web Treebank of Universal Dependencies, whose contributors labelled the grammar of every word."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import conllu
import pooch

from repbook.data.entries import TREEBANK
from repbook.data.faults import disk_fault, summary
from repbook.data.hub import HubError
from repbook.data.origins import Folder, Origin, obtain
from repbook.data.reading import canonical_order, content_hash
from repbook.data.sample_texts import sample_tagged
from repbook.data.source import Source
from repbook.settings import Profile, environment

COMMIT = "15d613d8447b3478787d4c278730a1e48a945efb"
ADDRESS = f"https://raw.githubusercontent.com/{TREEBANK.hub_id}/{COMMIT}"
FILES = {
    "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
}
"""The two splits that are used, with their SHA-256."""
OFFLINE = f"{TREEBANK.hub_id} cannot be had from GitHub (HF_HUB_OFFLINE is set)."


class Sentence(NamedTuple):
    """A sentence as it was written, and for each word its part of speech and its relation to its head."""

    text: str
    words: list[str]
    upos: list[str]
    relation: list[str]


@dataclass(frozen=True)
class Treebank:
    """The development and test splits, each shuffled, so that its first sentences are a fair sample."""

    dev: list[Sentence]
    test: list[Sentence]
    source: Source


def load_treebank(profile: Profile) -> Treebank:
    """Load UD English-EWT. A relation's subtype is dropped, so "obl:tmod" reads "obl"."""

    def read(origin: Origin) -> Treebank:
        local = isinstance(origin, Folder)
        folder = origin if isinstance(origin, Folder) else _download()
        dev, test = (_sentences(folder, name) for name in FILES)
        description = f"{TREEBANK.title}, from {'a local copy' if local else 'GitHub'}"
        revision = content_hash({}, [dev, test]) if local else COMMIT
        return Treebank(dev, test, Source(TREEBANK.name, "real", description, revision))

    def sample() -> Treebank:
        dev, test = ([Sentence(" ".join(own[0]), *own) for own in sample_tagged(split)] for split in ("dev", "test"))
        return Treebank(dev, test, TREEBANK.sample("sentences from a small grammar"))

    return obtain(TREEBANK, profile, read, sample)


def downloads() -> Path:
    """Where the downloaded files are kept."""
    return environment.cache_dir() / "data" / TREEBANK.name


def is_offline() -> bool:
    """The hub's switch stands for all downloads."""
    from huggingface_hub import is_offline_mode

    return is_offline_mode()


def _download() -> Folder:
    if is_offline() and not all((downloads() / name).is_file() for name in FILES):
        raise HubError(OFFLINE)
    pooch.get_logger().setLevel("WARNING")  # Its notes name a folder of this machine.
    try:
        for name, digest in FILES.items():
            pooch.retrieve(f"{ADDRESS}/{name}", digest, name, downloads())
    except (OSError, ValueError) as error:
        cause = "the file that arrived is not the right one" if isinstance(error, ValueError) else "the download failed"
        refusal = HubError(f"{TREEBANK.hub_id} cannot be had from GitHub ({cause}).")
        raise disk_fault(TREEBANK.hub_id, error) or refusal from error
    return Folder(downloads())


def _sentences(folder: Folder, name: str) -> list[Sentence]:
    sentences = []
    try:
        for parsed in conllu.parse((folder.path / name).read_text(encoding="utf-8-sig")):
            # The other rows span a contraction, such as "don't", or stand for a word that was left out.
            rows = [row for row in parsed if isinstance(row["id"], int)]
            words, upos, relations = ([row[field] for row in rows] for field in ("form", "upos", "deprel"))
            text = parsed.metadata.get("text", " ".join(words))
            sentences.append(Sentence(text, words, upos, [each.partition(":")[0] for each in relations]))
    except (OSError, ValueError, KeyError, conllu.exceptions.ParseException) as error:
        raise folder.damaged(f"{name} is missing, or is not CoNLL-U ({summary(error)})") from None
    if not sentences:
        raise folder.damaged(f"{name} holds no sentences")
    return [sentences[row] for row in canonical_order(repr(each).encode() for each in sentences)]
