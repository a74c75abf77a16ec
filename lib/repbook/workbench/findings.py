"""The whole workbench in one call. Its page runs the same steps."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from repbook.analysis.points import Points
from repbook.evidence import Estimate
from repbook.messages.errors import UserError
from repbook.messages.markup import Output
from repbook.messages.progress import notify
from repbook.workbench import exports, pages, plots, tables
from repbook.workbench.answers import answer
from repbook.workbench.choices import Choice
from repbook.workbench.classifier import Classifier
from repbook.workbench.features import Features, compute_features
from repbook.workbench.fitting import fit_classifier
from repbook.workbench.folds import make_folds
from repbook.workbench.items import Items
from repbook.workbench.maps import Maps, make_maps
from repbook.workbench.neighbours import Flags, find_duplicates
from repbook.workbench.reading import read_items
from repbook.workbench.selection import Selection, planted_found, select
from repbook.workbench.settings import Settings


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What `examine` found. What needs labels is None, empty or missing without them.

    Args:
        answer: The main finding, in words.
        tables: "items", "duplicates", "scores", "models", "ties", "classes", "confusions", "suspects" and
            "disagreements".
        notes: What was skipped or assumed.
    """

    answer: str
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    items: Items
    features: Features
    selection: Selection | None
    settings: Settings

    def __repr__(self) -> str:
        return self.answer

    @property
    def used(self) -> Choice:
        """The features of the vectors and the map: the leading ones if they beat chance, or else the usual ones."""
        usual = next(iter(self.features.models.values())).default
        return self.selection.leader if self.selection and self.selection.beats("chance") else usual

    @property
    def best(self) -> Choice | None:
        """The model, layer and pooling to use, or None if none beats the baseline. Without labels, those `used`."""
        won = self.selection and self.selection.beats(*self.selection.baselines)
        return self.used if won or not self.items.has_labels else None

    @property
    def accuracy(self) -> Estimate | None:
        """A probe's balanced accuracy, or for quantities its R², on items that did not choose its features."""
        return self.selection.folds.score(self.selection.overall.merit) if self.selection else None

    @cached_property
    def vectors(self) -> Points:
        """Those `used`, [row, width]. A row that was skipped holds NaN."""
        return self.items.by_row(self.features[self.used])

    @cached_property
    def planted(self) -> tuple[Flags, float] | None:
        """The test of the suspects: which planted errors it found, and the share that chance would find."""
        return planted_found(self.selection, self.features, self.settings.flip_draws) if self.selection else None

    @cached_property
    def classifier(self) -> Classifier:
        """The leading features' probe, fitted to all labelled items. Its `predict` takes new ones."""
        if not self.selection:
            raise UserError("There is no classifier, as there were no labels to fit one to.")
        return fit_classifier(self.items, self.features, self.selection)

    @cached_property
    def figures(self) -> dict[str, go.Figure]:
        """Plotly figures: "similarity" and "by_layer"."""
        names = [*dict.fromkeys([*(self.selection.models if self.selection else ()), *self.features.models])]
        drawn = {"similarity": plots.similarity([self.features.models[name] for name in names[:2]], self.settings.seed)}
        return drawn | ({"by_layer": plots.by_layer(self.selection)} if self.selection else {})

    @cached_property
    def maps(self) -> Maps:
        """UMAP of a few layers. It is slow, so it is made only for this, `explorer` and `save`."""
        return make_maps(self.items, self.features, self.used, self.settings)

    @cached_property
    def explorer(self) -> Output:
        """The map, which a notebook shows if it is a cell's last value."""
        return pages.explorer(self.items, self.maps)

    def save(self, folder: str | Path) -> list[Path]:
        """Write the files that `repbook run workbench` does, and return their paths."""
        return exports.export(Path(folder), self)


def examine(data: Any, labels: Any = None, groups: Any = None, **parameters: Any) -> Findings:
    """Run the workbench on a file or a folder, a data frame, a list of texts, an array, or a dict of arrays.

    `labels` is a file or a list. `groups` is a column's name or a list, and says which items are related. The other
    parameters are the notebook's, such as `models` and `label_column`.
    """
    if isinstance(models := parameters.get("models"), list | tuple | Path):
        parameters["models"] = [str(model) for model in ([models] if isinstance(models, Path) else models)]
    settings = Settings.resolve(data=str(data) if isinstance(data, str | Path) else "", **parameters)
    return examine_items(read_items(data, labels, groups=groups, **settings.reading()), settings)


def examine_items(items: Items, settings: Settings) -> Findings:
    """Every step from items to findings."""
    # 1. Each model's vectors, at every layer and under every pooling.
    features = compute_features(items, settings)
    # 2. Copies and near-duplicates, by the first model's last layer.
    first = next(iter(features.models.values()))
    duplicates = find_duplicates(items.keys, features[first.usual], items.targets, first.partly_read)
    selection, notes = None, list(features.notes)
    if items.has_labels and any(model.varying for model in features.models.values()):
        # 3. Folds that keep related items together.
        folds = make_folds(items, duplicates, settings.folds, settings.seed, notes)
        # 4. For each fold: screen the layers, tune the leaders' probes, and predict.
        selection = select(items, features, folds, settings.choice_items, settings.seed)
    # 5. The answer and the tables.
    text, found = answer(items, features, selection), tables.every_table(items, duplicates, selection)
    notify("\n".join([*notes, text]))
    return Findings(text, found, items.notes + notes, items, features, selection, settings)
