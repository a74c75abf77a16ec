from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from repbook.messages.errors import UserError
from repbook.weight_clustering import Settings, agreement, counting_losses, in_windows, label_tokens, tokenise_corpus
from repbook.weight_clustering.corpus import cut_windows
from repbook.weight_clustering.vocabulary import END, Vocabulary, learn_vocabulary
from repbook.weight_clustering.word_classes import find_names


@pytest.fixture(scope="module")
def corpus():
    return tokenise_corpus(Settings.resolve(profile="smoke"))


@pytest.fixture(scope="module")
def whole_words(corpus):
    return replace(corpus, vocabulary=Vocabulary(["[UNK]", "##s", *corpus.words]))


def classes_of(labels, *words):
    return [labels.classes[labels.tokens == word][0] for word in words]


def test_the_vocabulary_does_not_depend_on_the_order_of_the_words_and_loses_no_text(corpus):
    backwards = Counter(dict(reversed(corpus.words.items())))
    assert learn_vocabulary(backwards, 400).tokens == corpus.vocabulary.tokens
    assert (
        corpus.vocabulary.decode(corpus.vocabulary.encode(["The Dog ran home, Tom said."]))
        == "the dog ran home, tom said."
    )


def test_windows_predict_each_token_once():
    assert cut_windows(np.arange(14), 4)[:, 1:].flatten().tolist() == list(range(1, 13))


def test_each_counting_model_is_a_distribution_and_the_bigram_is_better(corpus):
    losses, size = counting_losses(corpus, 32), len(corpus.vocabulary)
    assert losses["bigram"].mean() < losses["unigram"].mean() < np.log(size)
    for before in (corpus.vocabulary.ids["the"], corpus.vocabulary.ids["[UNK]"]):
        every_follower = np.column_stack([np.full(size, before), np.arange(size)]).ravel()
        for each in counting_losses(replace(corpus, test=every_follower), 1).values():
            assert np.exp(-each[::2]).sum() == pytest.approx(1)


def test_words_get_their_classes_and_pieces_are_other(whole_words):
    labels = label_tokens(whole_words)
    words = ("lily", "dog", "found", "happy", "very", "she", "under", "because", "i", ".", "##s")
    expected = "Name Noun Verb Adjective Adverb Pronoun Preposition Conjunction Pronoun Other Other"
    assert classes_of(labels, *words) == expected.split()
    assert labels.pieces[np.char.startswith(labels.tokens, "##")].all()
    assert classes_of(label_tokens(whole_words, min_count=10**6), "dog") == ["Other"]
    assert agreement(labels, {"dog": {"NOUN": 5, "VERB": 1}, "found": {"NOUN": 3}, "she": {"PRON": 1}}).count(True) == 1


def test_names_come_from_capitals_in_mid_sentence_only():
    assert find_names(["Then Zoë met Sam. Rain fell on the rose.", *["then sam met zoë"] * 9]) == {"zoe", "sam"}


def test_a_label_file_replaces_the_classes(whole_words, tmp_path):
    path = tmp_path / "classes.csv"
    path.write_text("Word;Class\nDog;pet\ncake;food\n")
    assert classes_of(label_tokens(whole_words, own_file=str(path)), "dog", "cake", "she") == ["pet", "food", "Other"]
    for content, message in (("dog,a\ndog,b", "as both a and b"), ("zebra,a", "None of the words")):
        path.write_text(f"word,label\n{content}\n")
        with pytest.raises(UserError, match=message):
            label_tokens(whole_words, own_file=str(path))


def test_a_user_s_corpus_is_read_from_a_folder_and_a_small_one_is_refused_with_the_size_needed(corpus, tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.txt").write_text("\n\n".join(corpus.texts[number::2]), encoding="utf-16")
    own = tokenise_corpus(Settings.resolve(profile="smoke", corpus=str(tmp_path), vocabulary=300))
    assert (own.source.kind, len(own.vocabulary)) == ("real", 300) and own.words["dog"] > 10
    with pytest.raises(UserError, match="needs at least 81,920"):
        tokenise_corpus(Settings.resolve(corpus=str(tmp_path / "0.txt"), vocabulary=4096))


def test_a_token_is_found_however_it_is_typed_and_a_longer_word_is_refused():
    text = tokenise_corpus(Settings.resolve(profile="smoke"))
    assert [text.vocabulary.tokens[text.row_of(word)] for word in ("The", "[end]")] == ["the", "[END]"]
    with pytest.raises(UserError, match="'quantum' is not one token"):
        text.row_of("quantum")


def test_no_text_has_a_part_in_both_validation_and_test(corpus):
    def texts(stream):
        return {tuple(part) for part in np.split(stream, np.flatnonzero(stream == corpus.vocabulary.ids[END]))[1:]}

    windows = in_windows(corpus, 32)
    assert len(texts(corpus.validation)) == 8 and len(texts(corpus.test)) == 32
    assert not texts(corpus.validation) & texts(corpus.test)
    assert not {*map(tuple, windows.validation["tokens"].tolist())} & {*map(tuple, windows.test["tokens"].tolist())}


def test_a_choice_is_two_different_tokens_and_its_cue_is_what_comes_before_them(corpus):
    ids = corpus.vocabulary.ids
    assert corpus.rows_of_choice(None) == (ids["she"], ids["he"])
    assert corpus.commonest_before([ids["upon"]]) == ids["once"]
    assert len(set(replace(corpus, vocabulary=Vocabulary(["[UNK]", *"abcdefghijklmnop"])).rows_of_choice(None))) == 2
    with pytest.raises(UserError, match="two different tokens"):
        corpus.rows_of_choice(("She", "she"))
