"""The book's text data sets: TweetEval, BANKING77 and TinyStories."""

from repbook.data.entries import BANKING77, TINYSTORIES, Entry, tweet_entry
from repbook.data.origins import Folder, Origin, describe, obtain
from repbook.data.reading import Decoded, canonical_order, content_hash, decode_once, first_texts, open_splits, shuffled
from repbook.data.sample_texts import sample_stories, sample_tweets
from repbook.data.source import Source
from repbook.data.texts import Corpus, Texts
from repbook.messages.errors import UserError
from repbook.settings import Profile

TWEETS_REQUEST = "tweets"
STORIES_REQUEST = "stories"
LOCAL_STORY_POOL = 50_000
"""Stories are drawn from at least this many of a local copy's, since a small copy's files may differ in kind."""

SAMPLE_STORIES = 4_000
"""The most stories in a split of the sample. More would only repeat the grammar."""


def load_tweets(task: str, profile: Profile) -> Corpus:
    """Load a TweetEval task with its labels as names. A local copy may lack a split, so look at `splits`."""
    return _load_labelled(tweet_entry(task), task, profile)


def load_banking77(profile: Profile) -> Corpus:
    """Load BANKING77: questions to a bank, each labelled with one of 77 intents."""
    return _load_labelled(BANKING77, "sentiment", profile)


def _load_labelled(entry: Entry, sample_task: str, profile: Profile) -> Corpus:
    def read(origin: Origin) -> Corpus:
        _, splits, revision = decode_once(origin, TWEETS_REQUEST, lambda: _decode_tweets(origin))
        texts = {name: Texts(*columns) for name, columns in splits.items()}
        return Corpus(texts, Source(entry.name, "real", describe(entry, origin), revision))

    source = entry.sample("tweets from a small grammar")
    return obtain(entry, profile, read, lambda: Corpus(sample_tweets(sample_task), source))


def load_stories(profile: Profile, train: int, validation: int) -> Corpus:
    """Load at most that many TinyStories from each split. From the hub, only those rows are downloaded."""
    if train < 1 or validation < 1:
        raise UserError("The numbers of training and validation stories must both be at least 1.")
    wanted = {"train": train, "validation": validation}

    def read(origin: Origin) -> Corpus:
        pool = {name: max(n, LOCAL_STORY_POOL) for name, n in wanted.items()} if isinstance(origin, Folder) else wanted
        stories, revision = _first_stories(origin, pool)
        splits = {name: Texts(shuffled(stories[name])[:count]) for name, count in wanted.items()}
        sizes = f"{len(splits['train']):,} training and {len(splits['validation']):,} validation stories"
        description = f"{describe(TINYSTORIES, origin)}: a sample of {sizes}"
        return Corpus(splits, Source(TINYSTORIES.name, "real", description, revision))

    def sample() -> Corpus:
        splits = {name: sample_stories(name, min(count, SAMPLE_STORIES)) for name, count in wanted.items()}
        return Corpus(splits, TINYSTORIES.sample("stories from a small grammar"))

    return obtain(TINYSTORIES, profile, read, sample)


def _decode_tweets(origin: Origin) -> Decoded:
    decoded = {}
    with open_splits(origin) as splits:
        for name, split in splits.items():
            columns, classes = split[:], getattr(split.features.get("label"), "names", None)
            if "text" not in columns or not (classes or "category" in columns):  # PolyAI's own files have the latter.
                raise origin.damaged("it needs a column 'text' and a column 'label' with class names")
            named = dict(enumerate(classes or ()))
            labels = [named.get(label) for label in columns["label"]] if classes else columns["category"]
            if None in labels or None in columns["text"]:
                raise origin.damaged(f"a row of its {name} split lacks a text or a label")
            rows = list(zip(columns["text"], labels, strict=True))
            order = canonical_order(f"{text}\0{label}".encode() for text, label in rows)
            decoded[name] = [[rows[index][column] for index in order] for column in (0, 1)]
    return {}, {name: decoded[name] for name in ("train", "validation", "test") if name in decoded}


def _first_stories(origin: Origin, counts: dict[str, int]) -> tuple[dict[str, list[str]], str]:
    """The first stories of each split, and their revision. A kept copy serves every request that is no larger."""

    def decode() -> Decoded:
        with open_splits(origin, streaming=True) as splits:
            stories = {name: first_texts(splits.get(name, []), count) for name, count in counts.items()}
        if empty := next((name for name in stories if not stories[name]), None):
            raise origin.damaged(f"it has no {empty} stories")
        return {}, {"asked": counts, **stories}

    _, kept, revision = decode_once(
        origin, STORIES_REQUEST, decode, lambda kept: all(kept["asked"][name] >= counts[name] for name in counts)
    )
    stories = {name: kept[name][:count] for name, count in counts.items()}
    # A folder's revision must not depend on how many more stories the kept copy happens to hold.
    return stories, content_hash({}, stories) if isinstance(origin, Folder) else revision
