"""Choosing features and a penalty by nested cross-validation, so that no item is scored by what it helped to choose."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import erf
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from repbook.analysis.baselines import predict_from_counts, word_counter
from repbook.analysis.points import Points
from repbook.evidence import Estimate
from repbook.messages.progress import counted
from repbook.workbench.choices import JOINED, Choice
from repbook.workbench.features import Features
from repbook.workbench.folds import Folds, Values
from repbook.workbench.items import Items
from repbook.workbench.neighbours import Flags, Rows, sample_rows
from repbook.workbench.probes import Outputs, Trial, decide, probe, side_by_side, try_out

LEADERS, MARGIN = 3, 0.03
"""How many of a model's layers and poolings pass the screening at most, and how far they may be behind the first."""

PENALTIES, USUAL = (1e-4, 1e-3, 0.01, 0.1, 1, 10, 100), 3
"""The search starts at the usual one, and moves to a neighbour while that does better."""

FAR = 0.95
"""A quantity is suspect above this suspicion, which is about twice the usual error from its prediction."""

Read = Callable[[Choice], Points]


class Pick(NamedTuple):
    choice: Choice
    penalty: float
    trial: Trial


class Predictions(NamedTuple):
    """For every item, from features and a probe that were chosen and fitted without its fold."""

    predicted: Values
    suspicion: Values
    merit: Values


def choose(screened: Mapping[Choice, Trial], read: Read, folds: Folds) -> list[list[Pick]]:
    """For each fold without it, and last for all: the leaders of the screening with their penalties, the best first."""

    @cache
    def attempt(choice: Choice, step: int) -> Pick:
        return Pick(choice, PENALTIES[step], try_out(read(choice), folds, PENALTIES[step]))

    def tuned(choice: Choice, fold: int, step: int = USUAL) -> int:
        steps = [near for near in (step, step + 1, step - 1) if 0 <= near < len(PENALTIES)]
        best = max(steps, key=lambda near: attempt(choice, near).trial.scores[fold])
        return step if best == step else tuned(choice, fold, best)

    def leaders(fold: int) -> list[Pick]:
        # The screening probe gains from mere width, so joined layers do not set the bar for single ones.
        scores = Counter({choice: trial.scores[fold] for choice, trial in screened.items()})
        first = max(scores, key=lambda choice: (choice.pooling != JOINED, scores[choice]))
        passed = [choice for choice, score in scores.most_common(LEADERS) if score >= scores[first] - MARGIN]
        step = tuned(first, fold)  # A penalty is scaled by the width, so one search serves all of a model's leaders.
        return _ranked((attempt(choice, step) for choice in passed), fold)

    return [leaders(fold) for fold in counted(range(folds.count + 1), "Tuning probes")]


def _ranked(picks: Iterable[Pick], fold: int) -> list[Pick]:
    return sorted(picks, key=lambda pick: -pick.trial.scores[fold])


def predict(picks: Sequence[Pick], read: Read, folds: Folds) -> Predictions:
    """Predict each fold with its own pick."""
    predicted, confidence, vectors = np.zeros(len(folds.y)), np.zeros(len(folds.y)), lru_cache(1)(read)

    def outputs_of(fold: int) -> Outputs:
        choice, penalty, trial = picks[fold]
        return probe(vectors(choice), folds, folds.of == fold, penalty) * trial.factors[fold]

    for fold, outputs in enumerate(side_by_side(outputs_of, range(folds.count))):
        held = folds.of == fold
        predicted[held] = decide(outputs)
        if folds.classes:
            confidence[held] = outputs.sum(axis=1, where=folds.y[held, None] == range(folds.classes)) / outputs.sum(1)
    known, suspicion = ~np.isnan(folds.y), np.full(len(folds.y), np.nan)
    if folds.classes:  # Judged beside its class's mean, a label is not suspect merely because its class is hard.
        y = folds.y[known].astype(int)
        usual = np.bincount(y, confidence[known])[y] / np.bincount(y)[y]
        suspicion[known] = (1 - confidence[known] / usual.clip(min=1e-30)).clip(min=0)
    else:
        errors = np.abs(predicted - folds.y)
        suspicion = erf(errors / np.sqrt(2 * np.nanmean(errors**2) or 1))
    return Predictions(predicted, suspicion, folds.merit(predicted))


@dataclass(frozen=True)
class Selection:
    """What was tried on the `rows` for choosing, and the nested predictions of all items.

    `tuned` has the leaders, the best first. `picks` and `overall` choose among all models, and `by_model` within each.
    """

    folds: Folds
    rows: Rows
    screened: dict[Choice, Trial]
    tuned: dict[Choice, Pick]
    picks: list[Pick]
    overall: Predictions
    by_model: dict[str, Predictions]
    baselines: dict[str, Values]

    @property
    def leader(self) -> Choice:
        return self.picks[-1].choice

    @property
    def models(self) -> list[str]:
        """The names of those that were probed, the best first."""
        return list(dict.fromkeys(choice.model for choice in self.tuned))

    @property
    def baseline(self) -> str:
        """The name of the strongest."""
        return max(self.baselines, key=lambda name: self.folds.score(self.baselines[name]).value)

    def gain(self, baseline: str) -> Estimate:
        return self.folds.score(self.overall.merit, less=self.baselines[baseline])

    def beats(self, *baselines: str) -> bool:
        return all((self.gain(name).low or 0) > 0 for name in baselines)

    @property
    def suspect(self) -> Flags:
        """The items that the probe would label otherwise, if it beats chance."""
        return (self.overall.merit == 0 if self.folds.classes else self.overall.suspicion > FAR) & self.beats("chance")

    def score(self, trial: Trial) -> Estimate:
        """A cross-validated score. The highest of many such scores is a little too high."""
        return self.folds[self.rows].score(trial.merit)

    def behind(self, choice: Choice) -> Estimate:
        """A choice's score less the leader's, paired by item.

        One that was screened out is compared in screening, with the best single layer.
        """
        if choice in self.tuned:
            trial, best = self.tuned[choice].trial, self.tuned[self.leader].trial
        else:
            trial, best = self.screened[choice], self.screened[min(self.tuned, key=lambda c: c.pooling == JOINED)]
        return self.folds[self.rows].score(trial.merit, less=best.merit)

    def ties(self) -> list[Choice]:
        """The choices that these items cannot tell from the leader, which is one of them."""
        return [choice for choice in self.screened if (self.behind(choice).high or 0) >= 0]


def select(items: Items, features: Features, folds: Folds, most: int, seed: int) -> Selection:
    """Screen the candidates, tune each model's leaders, and try the baselines. At `most` so many items choose."""
    labelled = np.flatnonzero(~np.isnan(folds.y))
    rows = labelled[sample_rows(len(labelled), most, seed)]

    def nested(choices: Sequence[Choice], read: Read) -> tuple[dict[Choice, Trial], list[list[Pick]], Predictions]:
        trials = {own: try_out(own.scaled(read(own)[rows]), folds[rows]) for own in counted(choices, "Screening")}
        leaders = choose(trials, lambda choice: choice.scaled(read(choice)[rows]), folds[rows])
        return trials, leaders, predict([best for best, *_ in leaders], lambda own: own.scaled(read(own)), folds)

    screened: dict[Choice, Trial] = {}
    by_model, leaders = {}, []
    for name, model in features.models.items():
        if model.varying:
            trials, found, by_model[name] = nested(model.varying, model.read)
            screened |= trials
            leaders.append(found)
    ranked = [_ranked(chain(*models), fold) for fold, models in enumerate(zip(*leaders, strict=True))]
    picks, overall = [best for best, *_ in ranked], next(iter(by_model.values()))
    if len(by_model) > 1:
        overall = predict(picks, lambda choice: choice.scaled(features[choice]), folds)
    chance = 1 / len(np.unique(folds.y[labelled])) if folds.classes else 0
    baselines = {"chance": np.full(len(items), chance)}
    if items.kind == "text":
        baselines["TF-IDF"] = folds.merit(_from_word_counts(items.inputs, folds))
    elif (pixels := items.pixels) is not None:
        baselines["pixels"] = nested([Choice("pixels", 0, "")], lambda _: pixels.astype(np.float32))[2].merit
    tuned = {pick.choice: pick for pick in ranked[-1]}
    return Selection(folds, rows, screened, tuned, picks, overall, by_model, baselines)


def _from_word_counts(texts: Sequence[str], folds: Folds) -> Values:
    """A support vector machine on TF-IDF. With 77 classes, chapter 4's logistic regression takes 60 times as long."""
    # Thai, Lao, Japanese and Chinese have no spaces, so there each character counts as a word.
    spaced = (re.sub("[\u0e00-\u0eff\u3040-\u9fff]", r" \g<0> ", text) for text in texts)
    counts = word_counter(min(200_000, 30_000_000 // (folds.classes or 1))).fit_transform(spaced)
    model = LinearSVC(class_weight="balanced", random_state=0) if folds.classes else Ridge()
    predicted = np.zeros(len(texts))
    for fold in counted(range(folds.count), "Baseline"):
        held, fit = folds.of == fold, (folds.of != fold) & ~np.isnan(folds.y)
        predicted[held] = predict_from_counts(model, counts[fit], folds.y[fit], counts[held])
    return predicted


def planted_found(selection: Selection, features: Features, draws: int, share: float = 0.05) -> tuple[Flags, float]:
    """In each draw, shuffle the labels of a share of the items, and say which of those reach the top of the list.

    The top has room for them and for the suspects that there were before, which may be real errors. The second value
    is its share of the items, which is what chance would find. Shuffling keeps each class's size.
    """
    folds, before, found = selection.folds[selection.rows], selection.suspect[selection.rows], []
    read = cache(lambda choice: choice.scaled(features[choice][selection.rows]))
    for draw in counted(range(draws), "Planting wrong labels"):
        random, y = np.random.default_rng(draw), folds.y.copy()
        while not (changed := y != folds.y).any():
            drawn = random.choice(len(y), max(2, round(share * len(y))), replace=False)
            y[drawn] = random.permutation(y[drawn])
        suspicion = predict(selection.picks, read, replace(folds, y=y)).suspicion
        top = np.argsort(-suspicion, kind="stable")[: (changed | before).sum()]
        found.append((np.isin(np.flatnonzero(changed), top), len(top) / len(y)))
    return np.concatenate([flags for flags, _ in found]), float(np.mean([chance for _, chance in found]))
