"""A corpus as tokens, and the simple models that a trained one must beat."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy import sparse
from torch import Tensor, nn

from repbook.data import Source, load_corpus
from repbook.messages.errors import UserError
from repbook.training import Splits
from repbook.weight_clustering.settings import Settings
from repbook.weight_clustering.vocabulary import END, Vocabulary, count_words, learn_vocabulary

VALIDATION_TOKENS = 32_768
"""Validation is repeated all through training, so it reads no more than this."""
DISCOUNT = 0.75


@dataclass(frozen=True, eq=False)
class Tokenised:
    """The training texts, their word counts, the vocabulary learnt from them, and each split as a stream of tokens."""

    texts: list[str]
    words: Counter[str]
    vocabulary: Vocabulary
    train: Int[np.ndarray, " token"]
    validation: Int[np.ndarray, " other"]
    test: Int[np.ndarray, " another"]
    source: Source

    @property
    def counts(self) -> Int[np.ndarray, " vocabulary"]:
        """How often each token occurs in training."""
        return np.bincount(self.train, minlength=len(self.vocabulary))

    def row_of(self, word: str | None) -> int:
        """A word's token. Without a word, that of "dog", or else of a fairly common token."""
        if (row := self.vocabulary.find(word or "dog")) is not None:
            return row
        if word:
            pieces = " ".join(self.vocabulary.tokens[piece] for piece in self.vocabulary.encode([word])[1:])
            raise UserError(f"'{word}' is not one token of this vocabulary: it is spelt {pieces}. Choose another word.")
        return int(np.argsort(-self.counts, kind="stable")[50])

    def rows_of_choice(self, words: tuple[str, str] | None) -> tuple[int, int]:
        """Two words' tokens. Without words, those of "she" and "he", or else of two common tokens."""
        if words:
            first, second = map(self.row_of, words)
            if first == second:
                raise UserError(f"A choice needs two different tokens, and '{words[0]}' and '{words[1]}' are one.")
            return first, second
        she, he = self.vocabulary.find("she"), self.vocabulary.find("he")
        common = np.argsort(-self.counts, kind="stable")
        return (int(common[10]), int(common[11])) if she is None or he is None else (she, he)

    def commonest_before(self, tokens: Sequence[int]) -> int:
        """The token that most often precedes any of these in training."""
        return int(np.bincount(self.train[:-1][np.isin(self.train[1:], tokens)], minlength=1).argmax())


def tokenise_corpus(settings: Settings) -> Tokenised:
    """Load the corpus, learn a vocabulary from its training part, and encode it.

    A fifth of the held-out texts are for validation and the rest for the test, so that no text has a part in both.
    """
    corpus = load_corpus(
        settings.corpus, settings.profile, settings.train_texts, settings.validation_texts, settings.text_column
    )
    texts, held = corpus.splits["train"].texts, corpus.splits["validation"].texts
    words = count_words(texts)
    # The embedded sample's grammar has few words, so it cannot fill a vocabulary that was sized for real text.
    size = min(settings.vocabulary, 400) if corpus.source.kind == "sample" else settings.vocabulary
    vocabulary = learn_vocabulary(words, size)
    fifth = math.ceil(len(held) / 5)
    train, validation, test = (vocabulary.encode(part) for part in (texts, held[:fifth], held[fifth:]))
    if (shortest := min(len(train), len(validation), len(test))) <= settings.context:
        raise UserError(
            f"One part of the corpus has {shortest:,} tokens, and a window needs {settings.context + 1:,}. "
            "Give more text, raise validation_texts, or lower context."
        )
    return Tokenised(texts, words, vocabulary, train, validation, test, corpus.source)


def cut_windows(stream: Int[np.ndarray, " token"], context: int) -> Int[Tensor, "window position"]:
    """Windows of `context` + 1 tokens that overlap by one, so that each token is predicted exactly once."""
    return torch.from_numpy(stream).unfold(0, context + 1, context).contiguous()


def in_windows(corpus: Tokenised, context: int) -> Splits:
    """Each split's windows, as the column "tokens"."""
    streams = corpus.train, corpus.validation[: max(VALIDATION_TOKENS, context) + 1], corpus.test
    train, validation, test = ({"tokens": cut_windows(stream, context)} for stream in streams)
    return Splits(train, validation, test)


def counting_losses(corpus: Tokenised, context: int) -> dict[str, Float[np.ndarray, " window"]]:
    """Each test window's loss under a unigram model (add-one) and a bigram model (interpolated Kneser-Ney)."""
    size, windows = len(corpus.vocabulary), cut_windows(corpus.test, context).numpy()
    before, after = windows[:, :-1].ravel(), windows[:, 1:].ravel()
    unigram = (corpus.counts + 1) / (len(corpus.train) + size)
    pairs = sparse.coo_array((np.ones(len(corpus.train) - 1), (corpus.train[:-1], corpus.train[1:])), (size, size))
    seen = pairs.tocsr()
    totals, followers, leaders = seen.sum(axis=1), (seen > 0).sum(axis=1), (seen > 0).sum(axis=0)
    fallback = (leaders + 1) / (leaders + 1).sum()
    spare = np.where(totals > 0, DISCOUNT * followers / totals.clip(min=1), 1)
    bigram = (seen[before, after] - DISCOUNT).clip(min=0) / totals[before].clip(min=1) + spare[before] * fallback[after]
    chances = {"unigram": unigram[after], "bigram": bigram}
    return {name: -np.log(chance).reshape(len(windows), -1).mean(axis=1) for name, chance in chances.items()}


@torch.no_grad()
def write_story(model: nn.Module, vocabulary: Vocabulary, seed: int, length: int = 70) -> str:
    """Sample a text from its start, at temperature 0.7, from a model on the CPU."""
    generator, tokens = torch.Generator().manual_seed(seed), [vocabulary.ids[END]]
    while len(tokens) <= length and vocabulary.ids[END] not in tokens[1:]:
        logits = model(torch.tensor([tokens]))[0, -1]
        tokens.append(int(torch.multinomial((logits / 0.7).softmax(dim=0), 1, generator=generator)))
    return vocabulary.decode(tokens)
