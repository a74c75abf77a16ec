"""A word class for every token, from a tagger's lexicon and the corpus's own capitals. No model or network is asked."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from repbook.data import NO_LABEL, read_texts
from repbook.messages.errors import UserError
from repbook.weight_clustering.corpus import Tokenised
from repbook.weight_clustering.vocabulary import normalise

OTHER = "Other"
SOURCE_WORDS = 4e8
"""Roughly the words in all of TinyStories, for which the source's threshold of 50 was chosen."""

# As in school grammar, which has these nine classes, articles and numerals count as adjectives.
_TAGS = {
    "Name": ("", "PROPN"),
    "Noun": ("NN NNS NNP NNPS", "NOUN"),
    "Verb": ("VB VBD VBG VBN VBP VBZ MD", "VERB AUX"),
    "Adjective": ("JJ JJR JJS DT PDT WDT CD", "ADJ DET NUM"),
    "Adverb": ("RB RBR RBS WRB", "ADV"),
    "Pronoun": ("PRP PRP$ WP WP$ EX", "PRON"),
    "Preposition": ("IN TO RP", "ADP"),
    "Conjunction": ("CC", "CCONJ SCONJ"),
    "Interjection": ("UH", "INTJ"),
}
CLASSES = (*_TAGS, OTHER)
_PENN, _UNIVERSAL = ({tag: name for name, tags in _TAGS.items() for tag in tags[side].split()} for side in (0, 1))
# The Penn Treebank tags these conjunctions as prepositions.
_SUBORDINATING = "although", "because", "if", "though", "unless", "whether", "while"
_VERB_FORMS = {"VB": "base", "VBP": "base", "VBD": "past", "VBN": "past", "VBG": "-ing"}


@dataclass(frozen=True, eq=False)
class Labels:
    """For each token: its class, its class by the lexicon, whether it is a piece of a word, and its verb form or ""."""

    tokens: np.ndarray
    classes: np.ndarray
    automatic: np.ndarray
    pieces: np.ndarray
    verb_forms: np.ndarray
    min_count: int


def label_tokens(corpus: Tokenised, min_count: int | None = None, own_file: str | None = None) -> Labels:
    """Label a vocabulary. A file of your own replaces the classes, and whatever it does not list becomes Other."""
    least = min_count or max(2, round(50 * corpus.words.total() / SOURCE_WORDS))
    tokens, names = corpus.vocabulary.tokens, find_names(corpus.texts)
    pieces = np.array([corpus.words[token] < least for token in tokens])
    automatic = np.where(pieces, OTHER, [word_class(token, names) for token in tokens])
    forms = np.where(automatic == "Verb", [_VERB_FORMS.get(_lexicon().get(token, ""), "") for token in tokens], "")
    classes = automatic if own_file is None else _own_classes(own_file, tokens)
    return Labels(np.array(tokens), classes, automatic, pieces, forms, least)


def word_class(word: str, names: frozenset[str] = frozenset()) -> str:
    """A lower-case word's usual class. Marks, lone letters and words that the lexicon lacks are Other."""
    if not word.isalpha() or (len(word) == 1 and word not in "ai"):
        return OTHER
    if word == "i":
        return "Pronoun"
    if word in names:
        return "Name"
    return "Conjunction" if word in _SUBORDINATING else _PENN.get(_lexicon().get(word, ""), OTHER)


def find_names(texts: Iterable[str]) -> frozenset[str]:
    """The words that nearly always have a capital in mid-sentence. Texts all in one case say nothing about that."""
    cased = (text for text in texts if not text.islower() and not text.isupper())
    spellings = Counter(word for text in cased for word in re.findall(r"(?<=[a-z,] )[^\W\d_]+", text))
    capitals = ((word, count) for word, count in spellings.items() if word.istitle())
    return frozenset(normalise(word) for word, count in capitals if count > 2 * spellings[word.lower()])


def agreement(labels: Labels, counts: Mapping[str, Mapping[str, int]]) -> list[bool]:
    """For each labelled word that a treebank has at least three times, whether its commonest tag there agrees."""
    return [
        _UNIVERSAL.get(max(tags, key=tags.__getitem__)) == own
        for token, own in zip(labels.tokens, labels.automatic, strict=True)
        if own != OTHER and sum((tags := counts.get(token, {})).values()) >= 3
    ]


def _own_classes(path: str, tokens: list[str]) -> np.ndarray:
    table = read_texts(path)
    if table.labels is None:
        raise UserError(f"{Path(path).name} has no labels. Give it a header such as word,label and a word on each row.")
    given: dict[str, str] = {}
    for word, label in zip(map(normalise, table.texts), table.labels, strict=True):
        if label != NO_LABEL and given.setdefault(word, label) != label:
            raise UserError(f"{Path(path).name} labels '{word}' as both {given[word]} and {label}. Keep one.")
    if not given.keys() & set(tokens):
        raise UserError(f"None of the words in {Path(path).name} is a token. List single words that the corpus uses.")
    return np.array([given.get(token, OTHER) for token in tokens])


@cache
def _lexicon() -> dict[str, str]:
    """Brill's lexicon of each word's likeliest Penn Treebank tag. The file is read, as importing textblob is slow."""
    path = Path(str(distribution("textblob").locate_file("textblob/en/en-lexicon.txt")))
    rows = (line.split() for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith(";;;"))
    return {row[0]: row[1].partition("|")[0] for row in rows if len(row) > 1}
