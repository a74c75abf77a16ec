import numpy as np

from repbook.analysis.baselines import word_count_probe


def test_word_counts_read_the_order_of_two_words():
    texts, classes = ["dog bites man", "man bites dog", "man bites dog"] * 8, np.array([0, 1, 1] * 8)
    assert word_count_probe(texts, classes, ["a man bites a dog", "the dog bites"]).tolist() == [1, 0]


def test_one_class_is_always_predicted():
    assert word_count_probe(["a", "b", ""], np.array([2, 2, 2]), ["c", ""]).tolist() == [2, 2]
