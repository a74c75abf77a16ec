"""Where each of the book's data sets and models would come from, and fetching them ahead of a run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from repbook.data import corpora, images, treebank
from repbook.data.entries import (
    BANKING77,
    CIFAR10,
    DINOV2,
    IMAGE_SETS,
    MNIST,
    QUICK_MODELS,
    RESNET,
    REVISIONS,
    TINYSTORIES,
    TREEBANK,
    Entry,
    tweet_entry,
)
from repbook.data.hub import HubError
from repbook.data.origins import Folder, origin_of
from repbook.data.reading import decoded_copies, decoded_path
from repbook.data.source import Source
from repbook.messages.errors import UserError
from repbook.pretrained import model_files
from repbook.pretrained.image_models import find_image_model
from repbook.pretrained.language_models import find_model

ENTRIES = (MNIST, CIFAR10, *map(tweet_entry, ("irony", "offensive", "sentiment")), TINYSTORIES, TREEBANK, BANKING77)
NAMES = (*(entry.name for entry in ENTRIES), *QUICK_MODELS)
STORIES = 10_000, 2_000
"""TinyStories is streamed, so a fetch keeps only this many training and validation stories."""


@dataclass(frozen=True)
class Location:
    """Where `quick` would find a data set or a model. `detail` is for the terminal, and may hold a path."""

    name: str
    where: Literal["local", "downloaded", "hub", "sample", "missing", "damaged"]
    detail: str


def locate() -> list[Location]:
    """Look for everything in `NAMES`, without reading or downloading any. The hub is asked about all at once."""
    with ThreadPoolExecutor(len(NAMES)) as pool:
        asked = pool.map(_locate_data, ENTRIES), pool.map(_locate_model, QUICK_MODELS)
        data, models = map(list, asked)
    if all(model.where == "missing" for model in models):
        models = [Location(model.name, "sample", model.detail) for model in models]
    return data + models


def fetch(name: str) -> Source:
    """Download a model, or download and decode a data set, for later runs with no network. Never gives the sample."""
    if name in QUICK_MODELS:
        return (find_image_model if name in (DINOV2, RESNET) else find_model)(name).source
    if name in IMAGE_SETS:
        return images.load_images(name, "published").source
    if name == TINYSTORIES.name:
        return corpora.load_stories("published", *STORIES).source
    if name == TREEBANK.name:
        return treebank.load_treebank("published").source
    if name == BANKING77.name:
        return corpora.load_banking77("published").source
    if name.startswith("tweet_eval/"):
        return corpora.load_tweets(name.removeprefix("tweet_eval/"), "published").source
    raise UserError(f"There is no data set or model '{name}'. The book's are: {', '.join(NAMES)}.")


def _locate_data(entry: Entry) -> Location:
    origin = origin_of(entry)
    if entry == TREEBANK and not isinstance(origin, Folder):
        if all((treebank.downloads() / name).is_file() for name in treebank.FILES):
            return Location(entry.name, "downloaded", str(treebank.downloads()))
        if treebank.is_offline():
            return Location(entry.name, "sample", treebank.OFFLINE)
        return Location(entry.name, "hub", f"{entry.hub_id}, on GitHub")
    if not isinstance(origin, Folder) and decoded_copies(decoded_path(origin, _request(entry))):
        return Location(entry.name, "downloaded", f"{entry.hub_id}, kept from an earlier download")
    try:
        origin.check()
    except UserError as error:
        return Location(entry.name, "sample" if isinstance(error, HubError) else "damaged", str(error))
    if isinstance(origin, Folder):
        return Location(entry.name, "local", str(origin.path))
    if origin.cached:
        return Location(entry.name, "downloaded", str(origin.cached))
    return Location(entry.name, "hub", entry.hub_id)


def _request(entry: Entry) -> str:
    if entry.name in IMAGE_SETS:
        return images.REQUEST
    return corpora.STORIES_REQUEST if entry == TINYSTORIES else corpora.TWEETS_REQUEST


def _locate_model(name: str) -> Location:
    if folder := model_files.downloaded(name):
        return Location(name, "downloaded", str(folder))
    try:
        model_files.listing(name, REVISIONS.get(name))
    except UserError as error:
        if folder := model_files.cached_copy(name):
            return Location(name, "downloaded", str(folder))
        return Location(name, "missing" if isinstance(error, HubError) else "damaged", str(error))
    return Location(name, "hub", name)
