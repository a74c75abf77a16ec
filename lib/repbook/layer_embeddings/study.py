"""The texts and models of one run of the chapter: the tweets and the source's models, or a reader's own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from repbook.data import Source, load_stories, load_tweets
from repbook.data.entries import BERT, GPT2
from repbook.data.reading import content_hash
from repbook.layer_embeddings.decoders import open_decoder
from repbook.layer_embeddings.preprocessing import IRONY_TAG, without_irony_tags
from repbook.layer_embeddings.settings import FEWEST_DISTINCT, TITLES, Settings
from repbook.messages.errors import UserError
from repbook.pretrained.language_models import LanguageModel, default_models, find_model

Rows = Int[np.ndarray, " row"]


@dataclass(frozen=True)
class Study:
    """Texts as they were `written` and as the models get them. Probes are scored on the `test` rows, and fitted on
    the others. `untagged` holds the test texts that give their label away, by row, with the giveaway removed.
    """

    written: list[str]
    texts: list[str]
    labels: list[str] | None
    test: Bool[np.ndarray, " text"]
    source: Source
    seed: int = 0
    untagged: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def classes(self) -> Int[np.ndarray, " text"]:
        """Each text's class as a number. Without labels, all are in one class."""
        return np.unique(self.labels or [""] * len(self), return_inverse=True)[1]

    @property
    def has_classes(self) -> bool:
        """Whether there is a label to predict."""
        return len(set(self.classes[~self.test])) > 1

    def sample(self, count: int) -> Rows:
        """At most `count` rows, in order. The same call gives the same rows, and a larger sample holds a smaller."""
        return np.sort(np.random.RandomState(self.seed).permutation(len(self))[:count])

    def without_tags(self, rows: Rows) -> list[str]:
        """Those rows' texts, with nothing that gives a label away."""
        return [self.untagged.get(row, self.texts[row]) for row in rows]


def load_study(settings: Settings) -> Study:
    """The reader's file if there is one, else TweetEval."""
    return _tweets(settings) if settings.texts is None else _own(settings, Path(settings.texts).expanduser())


def load_models(settings: Settings, parameter: str = "models") -> tuple[dict[str, LanguageModel], dict[str, str]]:
    """The models that a parameter lists, by short name, and why each default model that is missing cannot be had.

    A reader's own texts get no further models but those that the reader names.
    """
    names = list(dict.fromkeys(getattr(settings, parameter)))
    missing: dict[str, str] = {}
    if parameter in settings.changes():
        found = {name: find_model(name) for name in names}
    elif settings.texts and parameter != "models":
        found = {}
    else:
        found, missing = default_models(names, settings.profile)
    models: dict[str, LanguageModel] = {}
    for name, model in found.items():
        title = TITLES.get(name, model.name.rpartition("/")[2])
        models[f"{title} ({len(models) + 1})" if title in models else title] = model
    return models, {TITLES[name]: reason for name, reason in missing.items()}


def word_models(settings: Settings) -> dict[str, LanguageModel]:
    """BERT, and then the `language_model`, by short name. One that the reader named is tried at once."""
    bert = default_models([BERT], settings.profile)[0][BERT]
    if settings.language_model == GPT2:
        return {TITLES[BERT]: bert, TITLES[GPT2]: default_models([GPT2], settings.profile)[0][GPT2]}
    decoder = find_model(settings.language_model)
    open_decoder(decoder, settings.device)
    return {TITLES[BERT]: bert, decoder.name.rpartition("/")[2]: decoder}


def story_excerpts(texts: Sequence[str], settings: Settings) -> tuple[list[str], Source]:
    """For each text, a piece of a different story with as many words, so that the domain differs and not the length."""
    # A reader's own run goes on without the stories, whatever the profile.
    profile = "quick" if settings.texts and settings.profile != "smoke" else settings.profile
    corpus = load_stories(profile, len(texts), 1)
    stories, random = corpus.splits["train"].texts, np.random.RandomState(settings.seed)
    excerpts = []
    for index, text in enumerate(texts):
        words, length = stories[index % len(stories)].split(), max(1, len(text.split()))
        # Not the first sentence, which is nearly the same in every story.
        starts = [n + 1 for n, word in enumerate(words[:-length]) if re.search(r"[.!?]\W?$", word)] or [0]
        start = starts[random.randint(len(starts))]
        excerpts.append(" ".join(words[start : start + length]))
    description = f"{corpus.source.description.partition(':')[0]}: {len(excerpts):,} excerpts"
    return settings.cleaned(excerpts), replace(corpus.source, description=description)


def _tweets(settings: Settings) -> Study:
    corpus = load_tweets(settings.task, settings.profile)
    rows = {name: list(zip(split.texts, split.labels or [], strict=True)) for name, split in corpus.splits.items()}
    fit, test = rows.get("train", []) + rows.get("validation", []), rows.get("test", [])
    if len(fit) < FEWEST_DISTINCT or len(test) < FEWEST_DISTINCT:
        raise UserError(f"{corpus.source.name} needs a test split, and a train or validation split. Complete the copy.")
    # The splits come shuffled, so their first rows are a fair sample.
    test = test[: max(settings.tweets // 3, settings.tweets - len(fit))]
    fit = fit[: settings.tweets - len(test)]
    written, labels = [text for text, _ in fit + test], [label for _, label in fit + test]
    tagged = [
        row for row in range(len(fit), len(written)) if settings.task == "irony" and IRONY_TAG.search(written[row])
    ]
    untagged = dict(zip(tagged, settings.cleaned([without_irony_tags(written[row]) for row in tagged]), strict=True))
    is_test = np.arange(len(written)) >= len(fit)
    return Study(written, settings.cleaned(written), labels, is_test, corpus.source, settings.seed, untagged)


def _own(settings: Settings, path: Path) -> Study:
    read = settings.own_texts()
    texts = settings.cleaned(read.texts)
    revision = content_hash({}, [read.texts, read.labels])
    source = Source(path.name, "real", f"Your own texts: {len(texts):,} from {path.name}", revision)
    return Study(read.texts, texts, read.labels, hold_out(texts, read.labels, settings.seed), source, settings.seed)


def hold_out(texts: Sequence[str], labels: Sequence[str] | None, seed: int) -> Bool[np.ndarray, " text"]:
    """Mark a third of each class as test rows. Copies of a text stay together, or a probe could just remember them."""
    label_of = dict(zip(texts, labels or [""] * len(texts), strict=True))
    distinct = list(label_of)
    shuffled = [distinct[index] for index in np.random.RandomState(seed).permutation(len(distinct))]
    held = set(sorted(shuffled, key=label_of.__getitem__)[1::3])
    return np.array([text in held for text in texts])
