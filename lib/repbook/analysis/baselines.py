"""What can be predicted from texts without any network."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression


def word_counter(most: int | None = None) -> TfidfVectorizer:
    """TF-IDF of the `most` frequent words and word pairs. A punctuation mark counts as a word."""
    return TfidfVectorizer(token_pattern=r"\w+|\S|^$", ngram_range=(1, 2), sublinear_tf=True, max_features=most)


def predict_from_counts(model: Any, counts: Any, targets: np.ndarray, asked: Any) -> np.ndarray:
    """Fit a scikit-learn model to sparse `counts`, and predict those `asked`. A single target predicts itself."""
    if len(set(targets)) == 1:
        return np.full(asked.shape[0], targets[0])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About classes of one or two texts.
        return model.fit(counts, targets).predict(asked)


def word_count_probe(texts: Sequence[str], classes: np.ndarray, asked: Sequence[str]) -> Int[np.ndarray, " asked"]:
    """Logistic regression on TF-IDF. A quarter of `texts` chooses its penalty."""
    counter = word_counter()
    counts, held = counter.fit_transform(texts), np.arange(len(texts)) % 4 == 3

    def right(model: LogisticRegression) -> int:
        return (predict_from_counts(model, counts[~held], classes[~held], counts[held]) == classes[held]).sum()

    best = max((LogisticRegression(C=strength, max_iter=1000) for strength in (1, 10, 100)), key=right)
    return predict_from_counts(best, counts, classes, counter.transform(asked))
