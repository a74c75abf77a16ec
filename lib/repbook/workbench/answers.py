"""The workbench's answer, in words."""

from repbook.messages.wording import duration
from repbook.workbench.features import Features
from repbook.workbench.items import Items
from repbook.workbench.selection import Selection


def answer(items: Items, features: Features, selection: Selection | None) -> str:
    """What cannot be trusted comes first. A winner is named only if it beats every baseline."""
    if not selection:
        usual = next(iter(features.models.values())).default
        unlabelled = f"There are no labels to choose features by, so the map and the files are of {usual}."
        return " ".join(features.warnings + (features.notes if items.has_labels else [unlabelled]))
    folds, spec = selection.folds, selection.folds.spec
    score = folds.score(selection.overall.merit)
    baselines = " and ".join(f"{folds.score(own).value:{spec}} for {name}" for name, own in selection.baselines.items())
    measured = f"A linear probe's {folds.measure} is {score:{spec}} on {score.n:,} held-out items, against {baselines}."
    if selection.beats(*selection.baselines):
        sentences = [f"The best features are {selection.leader}.", measured, *_alternatives(features, selection)]
    elif selection.beats("chance"):
        sentences = [
            f"No features are shown to beat the baseline, {selection.baseline}, so none is named best.",
            measured,
        ]
    else:
        sentences = [
            "No features are shown to beat the baseline, or even chance, so no label is called suspect.",
            measured,
        ]
    return " ".join(features.warnings + sentences)


def _alternatives(features: Features, selection: Selection) -> list[str]:
    """How the other models stand, and the earliest layer that is as good."""
    best, spec, sentences = selection.leader, f"+{selection.folds.spec}", []
    for name in selection.models[1:4]:
        gap = selection.folds.score(selection.by_model[name].merit, less=selection.by_model[best.model].merit)
        standing = (
            "is behind" if (gap.high or 0) < 0 else "is ahead" if (gap.low or 0) > 0 else "cannot be told from it"
        )
        sentences.append(f"The model {name} {standing}, at {gap:{spec}}.")
    ties = [choice for choice in selection.ties() if choice.model == best.model]
    earliest, model = min(ties, key=lambda tie: (tie.layer, -selection.behind(tie).value)), features.models[best.model]
    if earliest.layer < best.layer:
        sentences.append(f"The earliest layer that ties is {earliest}, at {selection.behind(earliest):{spec}}.")
        if (selection.behind(earliest).low or 0) < -0.02:
            sentences.append("These items are too few to rule out a loss of several points there.")
    elif best.layer > min(choice.layer for choice in selection.screened):
        sentences.append("No earlier layer ties with it.")
    if model.seconds and earliest.layer < (depth := model.usual.layer):
        saving = f"{1 - earliest.layer / depth:.0%} of the {duration(model.seconds)} that the vectors took"
        sentences.append(f"Stopping after layer {earliest.layer} of {depth} would save up to {saving}.")
    return sentences
