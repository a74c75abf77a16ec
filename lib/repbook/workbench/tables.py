"""The workbench's findings as data frames. A column named `row` or `other row` counts the reader's rows, from 0."""

from collections import Counter

import numpy as np
import pandas as pd

from repbook.evidence import Estimate
from repbook.workbench.items import Items, apart_from
from repbook.workbench.neighbours import Duplicates
from repbook.workbench.selection import Selection


def every_table(items: Items, duplicates: Duplicates, selection: Selection | None) -> dict[str, pd.DataFrame]:
    """By name, those that these items allow."""
    found = {"duplicates": duplicate_pairs(items, duplicates), "scores": scores(selection)}
    if selection:
        choices = sorted(selection.ties(), key=lambda choice: -selection.behind(choice).value)
        gaps = [Estimate(0.0) if choice == selection.leader else selection.behind(choice) for choice in choices]
        found["ties"] = pd.DataFrame({"features": map(str, choices), "less the best": gaps})
        found |= {"models": models(selection), "suspects": suspects(items, selection)}
        if selection.folds.classes:
            found |= {"classes": recalls(items, selection), "confusions": confusions(items, selection)}
            if len(selection.by_model) > 1:
                found["disagreements"] = disagreements(items, selection)
    for table, name in ((table, name) for table in found.values() for name in ("row", "other row") if name in table):
        table[name] = items.rows[table[name].to_numpy(int)]
    return {"items": per_row(items, duplicates, selection), **found}


def scores(selection: Selection | None) -> pd.DataFrame:
    """Every candidate's score in screening, a leader's with its tuned probe, and the difference from the best."""
    gaps = ["difference", "difference_low", "difference_high"]
    columns = ["model", "layer", "pooling", "accuracy", "low", "high", *gaps, "ties", "tuned", "penalty"]
    if not selection:
        return pd.DataFrame(columns=columns).astype({"ties": bool})
    rows = []
    for choice, trial in selection.screened.items():
        score, gap, pick = selection.score(trial), selection.behind(choice), selection.tuned.get(choice)
        tuned = (pick.trial.scores[-1], pick.penalty) if pick else (np.nan, np.nan)
        ties = (gap.high or 0) >= 0
        rows.append((*choice, score.value, score.low, score.high, gap.value, gap.low, gap.high, ties, *tuned))
    table, names = pd.DataFrame(rows, columns=columns), [choice.name for choice in selection.screened]
    return table.assign(name=names) if any(names) else table


def models(selection: Selection) -> pd.DataFrame:
    """Each model's nested score, the best model first, and then the baselines'."""
    merits = {name: selection.by_model[name].merit for name in selection.models}
    merits |= {f"baseline: {name}": merit for name, merit in reversed(selection.baselines.items())}
    score, first = selection.folds.score, merits[selection.leader.model]
    rows = [(name, score(own), None if own is first else score(own, less=first)) for name, own in merits.items()]
    rows[-1] = (rows[-1][0], Estimate(rows[-1][1].value), rows[-1][2])  # Chance is exact.
    return pd.DataFrame(rows, columns=["model", "accuracy", "less the first"])


def recalls(items: Items, selection: Selection) -> pd.DataFrame:
    """The share of each class that the probe recognises, the lowest first."""
    folds, rows = selection.folds, []
    for target in np.unique(folds.y[~np.isnan(folds.y)]):
        recall = folds[folds.y == target].score(selection.overall.merit[folds.y == target])
        rows.append((items.classes[int(target)], recall.n, recall))
    return pd.DataFrame(sorted(rows, key=lambda row: row[2].value), columns=["class", "items", "recall"])


def confusions(items: Items, selection: Selection) -> pd.DataFrame:
    """The pairs of classes that are taken for each other, the most often first, each with a typical case."""
    found = selection.overall
    wrong = np.flatnonzero(found.merit == 0)
    cases: dict[tuple[int, int], list[int]] = {}
    for row in wrong[np.argsort(-found.suspicion[wrong], kind="stable")].tolist():
        cases.setdefault((items.targets[row], int(found.predicted[row])), []).append(row)
    sizes, rows = Counter(items.targets.tolist()), []
    for (given, guess), own in cases.items():
        back = len(cases.get((guess, given), ()))
        if (len(own), guess) > (back, given):
            count = f"{len(own):,} of {sizes[given]:,}", f"{back:,} of {sizes[guess]:,}"
            rows.append((len(own) + back, items.classes[given], items.classes[guess], *count, own[len(own) // 2]))
    columns = ["errors", "class", "taken for", "how often", "the other way", "row"]
    return pd.DataFrame(rows, columns=columns).sort_values("errors", ascending=False, kind="stable", ignore_index=True)


def per_row(items: Items, duplicates: Duplicates, selection: Selection | None) -> pd.DataFrame:
    """A row for each of the reader's, with its index and its columns."""
    fold = selection.folds.of if selection else np.nan
    table = _judged(items, selection).assign(duplicate_group=duplicates.groups, fold=fold)
    table = items.beside_the_table(table, ["x", "y", "vector"])
    table = table.drop(columns="your label") if items.labels and items.sheet.label == "label" else table
    return table.assign(row=range(len(table)), place=items.sheet.places)


def _judged(items: Items, selection: Selection | None) -> pd.DataFrame:
    names, places = np.array([*items.classes, ""], dtype=object), [items.sheet.places[row] for row in items.rows]
    table = pd.DataFrame({"row": range(len(items)), "place": places, "item": items.names})
    table["label"] = names[items.targets] if items.quantities is None else items.quantities
    if not selection:
        return table.assign(predicted="", suspicion=np.nan)
    guesses, suspicion, _ = selection.overall
    predicted = names[guesses.astype(int)] if selection.folds.classes else guesses
    return table.assign(predicted=predicted, suspicion=suspicion)


def suspects(items: Items, selection: Selection) -> pd.DataFrame:
    """The most suspicious first, each with its place and the reader's columns that identify it."""
    table = _judged(items, selection)[["row", "label", "predicted", "suspicion", "place", "item"]]
    own = items.sheet.table.drop(columns=[items.sheet.label, *items.sheet.reads], errors="ignore").iloc[items.rows]
    ids = [name for name in own if own[name].dtype.kind != "f" and own[name].astype(str).nunique() > 0.9 * len(own)]
    table = table.rename(columns={"predicted": "suggested"})
    table = table.join(own[ids[:3]].reset_index(drop=True).rename(columns=str).pipe(apart_from, list(table)))
    return table[selection.suspect].sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)


def duplicate_pairs(items: Items, duplicates: Duplicates) -> pd.DataFrame:
    """Pairs of copies and near-duplicates. Those whose labels disagree come first, and then the closest."""
    one, other = duplicates.pairs.T
    table = pd.DataFrame({"row": one, "other row": other, "similarity": 1 - duplicates.distances})
    if items.labels:
        table.insert(1, "label", [items.labels[row] for row in one])
        table.insert(3, "other label", [items.labels[row] for row in other])
        both_labelled = (items.targets[duplicates.pairs] >= 0).all(axis=1)
        table["disagree"] = both_labelled & (table["label"] != table["other label"])
        table = table.sort_values("disagree", ascending=False, kind="stable", ignore_index=True)
    return table


def disagreements(items: Items, selection: Selection) -> pd.DataFrame:
    """The items that one of the two best models gets right and the other wrong, the clearest cases of each in turn."""
    first, second = selection.models[:2]
    one, other = selection.by_model[first], selection.by_model[second]
    rows = np.flatnonzero(one.merit + other.merit == 1)
    rows = rows[np.argsort(-np.abs(one.suspicion - other.suspicion)[rows], kind="stable")]
    names = np.array(items.classes, dtype=object)
    guesses = np.where(one.merit == 1, other.predicted, one.predicted)[rows].astype(int)
    table = pd.DataFrame({"row": rows, "label": names[items.targets[rows]]})
    table = table.assign(**{"right in": np.where(one.merit[rows], first, second), "the other says": names[guesses]})
    return table.iloc[np.argsort(table.groupby("right in").cumcount(), kind="stable")].reset_index(drop=True)
