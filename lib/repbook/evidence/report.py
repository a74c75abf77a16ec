"""A notebook's record of what it measured and concluded."""

import inspect
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, TypeVar

from IPython import get_ipython
from IPython.display import DisplayHandle, display

from repbook.evidence import cards
from repbook.evidence.claims import Effect, shortfall
from repbook.evidence.estimate import Estimate, exact
from repbook.evidence.intervals import over_seeds
from repbook.evidence.provenance import clocks, provenance_of, without_folders
from repbook.evidence.questions import Question
from repbook.evidence.results import FORMAT, METRICS_MIME, RESULTS_MIME, Claim, Kind, Results, Verdict, read_results
from repbook.messages.errors import UserError
from repbook.messages.markup import Output
from repbook.settings import ChapterSettings, environment

if TYPE_CHECKING:
    from repbook.data import Source
    from repbook.store import Measurement
    from repbook.training import Run, Sweep


Runs = TypeVar("Runs", bound="Iterable[Run] | Sweep")


class Report:
    """Collects a notebook's data sources, runs, metrics and claims, and shows them.

    A chapter gives its settings. A notebook of your own gives a title, or nothing: `Report("my study")`.
    Giving a metric or a claim again replaces it, so a notebook's cell can be run twice.
    """

    def __init__(self, settings: ChapterSettings | str = "your notebook") -> None:
        self._own = isinstance(settings, str)
        self.title = settings if isinstance(settings, str) else settings.chapter
        self.settings = ChapterSettings.resolve() if isinstance(settings, str) else settings
        self.measurements: list[Measurement] = []
        self._started = clocks()
        self._sources: dict[str, Source] = {}
        self._runs: dict[str, Run] = {}
        self._metrics: dict[str, Estimate] = {}
        self._tolerances: dict[str, float] = {}
        self._questions: dict[str, Question] = {}
        self._cards: dict[str, DisplayHandle | None] = {}
        self._measured: dict[str, cards.Measured] = {}
        self._summary: DisplayHandle | None = None
        self._source_table: DisplayHandle | None = None

    @property
    def data(self) -> Literal["real", "sample"]:
        """`sample` as soon as one source is."""
        return "sample" if any(source.kind == "sample" for source in self._sources.values()) else "real"

    @property
    def runs(self) -> "list[Run]":
        """The training runs that have been added."""
        return list(self._runs.values())

    def summary(self) -> None:
        """Keep a place on the page, which `finish` fills with the verdicts and what lies behind them."""
        self._summary = display(self._pending(), display_id=True)

    def source_table(self) -> None:
        """Keep a place for the table of all that the source said and what we found, which `finish` fills."""
        self._source_table = display(cards.source_table([]), display_id=True)

    def add_data(self, source: "Source") -> None:
        """Name a data set or model that the numbers come from. A sample makes every claim `not tested`."""
        if source.kind == "sample" and self.data == "real":
            print(f"{self.title}: {cards.SAMPLE_WARNING}", file=sys.stderr, flush=True)
        self._sources[source.name] = source
        if self._summary:
            self._summary.update(self._pending())

    def admits(self, source: "Source") -> bool:
        """Add a source that the page could do without, and say whether to use it. A sample never joins real data."""
        if usable := source.kind == "real" or self.data == "sample":
            self.add_data(source)
        return usable

    def add_runs(self, runs: Runs) -> Runs:
        """Name training runs that the numbers come from, and return them. Publishing commits their records."""
        for run in getattr(runs, "runs", runs):
            # A run that this page trained and later read back still counts as trained.
            self._runs.setdefault(run.digest, run)
        return runs

    def add_measurement(self, measurement: "Measurement") -> "Measurement":
        """Name a result of `measure_once` that the numbers come from, and return it. Publishing commits it."""
        self.measurements.append(measurement)
        return measurement

    def metric(
        self, name: str, estimate: Estimate | SupportsFloat, tolerance: float = 0.01, *, relative: float | None = None
    ) -> Estimate:
        """Record a measurement, and return it. A plain number counts as exact.

        The regression check lets it move by `tolerance · max(1, |value|)`. With `relative`, it may move by that
        share of its own size instead, so that zero never passes.
        """
        tolerance = tolerance if relative is None else relative
        if not 0 <= tolerance < math.inf:
            raise UserError(f"The tolerance of '{name}' is {tolerance}. Give a finite number, zero or more.")
        estimate = estimate if isinstance(estimate, Estimate) else exact(estimate)
        if relative is not None:
            tolerance *= min(1, abs(estimate.value))
        self._metrics[name], self._tolerances[name] = estimate, float(tolerance)
        return estimate

    def metrics(
        self, prefix: str, table: Any, *, relative: float = 0.02, limits: tuple[float, float] = (-math.inf, math.inf)
    ) -> dict[Any, Estimate]:
        """Record each column of a table from `Sweep.score` as `<prefix>/<arm>`, and return the estimates by arm.

        Each is the mean of the seeds that its arm was run with. `limits` are those of a bounded score, such as (0, 1).
        """
        estimates = {arm: over_seeds(table[arm].dropna(), limits=limits) for arm in table}
        for arm, estimate in estimates.items():
            parts = arm if isinstance(arm, tuple) else [arm]
            self.metric("/".join(map(str, [prefix, *parts])), estimate, relative=relative)
        return estimates

    def replication(
        self,
        id: str,
        statement: str,
        *effects: Effect,
        reported: str,
        differs: str = "",
        on_protocol: bool = True,
        **options: Any,
    ) -> None:
        """Judge something that a source said, on its own protocol, and show the card. Every effect must hold.

        `reported` is what the source found, and `differs` what still differs from its protocol. Another recipe or
        model never refutes a source, so without `on_protocol` the claim counts as an extension. The other options are
        those of `extension`.
        """
        inspect.signature(self.extension).bind(id, statement, **options)  # A mistyped option would pass unseen.
        if on_protocol:
            self._ask("replication", id, statement, effects, reported=reported, differs=differs, **options)
        else:
            self.extension(id, statement, *effects, **options)

    def extension(
        self,
        id: str,
        statement: str,
        *effects: Effect,
        scope: str = "",
        anchor: str = "",
        needs: Mapping[str, Any] | None = None,
        untested: str | None = None,
        planned: bool | None = None,
        separately: bool = False,
        note: str = "",
    ) -> None:
        """Answer a question of our own, and show its card. For a yes, every effect must hold.

        `scope` is what the verdict holds for, and `anchor` the slug of the heading above the evidence. `planned` says
        whether the rule was fixed before any result for its question was seen. With `separately`, each effect is a
        case of its own, such as a model, with its own answer. A `note` is shown on the card, and has no part in the
        verdict.

        `needs` is the budget, by parameter: a count above zero is the least that will do, and any other value must be
        equal. Below it the claim is `not tested`, and shows its effects beside the published verdict. So it is if it
        has no effects, or one that this run did not measure, or if `untested` gives a reason not to judge it.
        """
        wording = {"scope": scope, "anchor": anchor, "planned": planned, "separately": separately, "note": note}
        self._ask("extension", id, statement, effects, needs, untested, **wording)

    def source_said(self, statement: str, *, reported: str, found: str, anchor: str = "") -> None:
        """Add to the source's table something that it said, and what we `found`, where no rule can judge it."""
        self._measured[statement] = cards.Measured(statement, reported, found, anchor)

    def verdict(self, id: str) -> Verdict:
        """The verdict on a claim that was made above."""
        if id not in self._questions:
            raise UserError(f"There is no claim '{id}'. Make it first, with report.extension or report.replication.")
        return self._judged(id).verdict

    def results(self) -> Results:
        """Everything recorded so far."""
        self._require_data()
        return Results(
            chapter=self.title,
            profile=self.settings.profile,
            data=self.data,
            parameters=self._parameters(),
            metrics=self._metrics,
            claims=[self._judged(id) for id in self._questions],
            provenance=provenance_of(self._sources, self._runs.values(), self.settings.device, self._started),
        )

    def finish(self) -> None:
        """In a notebook's last cell, fill in the summary and emit the results. In a script, print the verdicts."""
        results = self.results()
        out = environment.out_dir()
        if out and environment.publishing() and results.profile == "published":
            folder = out / "results" / "runs" / results.chapter
            for work in (*self.runs, *self.measurements):
                work.export(folder)  # type: ignore[attr-defined]
        # A metric or a source may have changed since a card was drawn, and the page must agree with its results.
        for id, card in self._cards.items():
            if card:
                card.update(self._card(id))
        changes = {name: results.parameters[name] for name in self.settings.changes() if name != "profile"}
        read = len({measured.path for measured in self.measurements if measured.committed})
        summary = cards.summary(results, changes, profiled=not self._own, read_measurements=read)
        if get_ipython() is None:  # A script has no page, and nothing that would read the results from one.
            print(summary.text)
            return
        if self._summary:
            self._summary.update(summary)
        if self._source_table:
            self._source_table.update(cards.source_table(results.claims, list(self._measured.values())))
        content = results.as_json()
        metrics = {
            name: {"value": content["metrics"][name]["value"], "tolerance": tolerance}
            for name, tolerance in self._tolerances.items()
        }
        text = f"Recorded the results of {results.chapter}. Metrics: {len(metrics)}. Claims: {len(results.claims)}."
        bundle = {RESULTS_MIME: content, METRICS_MIME: {"format": FORMAT, "metrics": metrics}, "text/plain": text}
        display(bundle, raw=True)

    def _ask(
        self,
        kind: Kind,
        id: str,
        statement: str,
        effects: Sequence[Effect],
        needs: Mapping[str, Any] | None = None,
        untested: str | None = None,
        **wording: Any,
    ) -> None:
        self._require_data()
        measured: dict[str, Effect] = {}
        for effect in effects:
            if not isinstance(effect, Effect):
                raise UserError(f"The claim '{id}' takes effects, each Effect(label, values, region), not {effect!r}.")
            if effect.values is None:
                continue
            name = effect.name or f"{id}/{effect.label}"
            if name in measured:
                raise UserError(f"The claim '{id}' has two effects called '{effect.label}'. Give each its own label.")
            self.metric(name, effect.estimate, effect.tolerance)
            measured[name] = effect
        untested = untested or shortfall(needs or {}, self.settings.model_dump())
        if not effects or len(measured) < len(effects):
            untested = untested or "This run did not measure all that the claim needs."
        self._questions[id] = Question({"id": id, "statement": statement, "kind": kind, **wording}, measured, untested)
        self._cards[id] = display(self._card(id), display_id=True)

    @cached_property
    def _published(self) -> dict[str, Verdict]:
        """The committed edition's verdicts on this chapter, unless this run is to replace them."""
        path = environment.project_dir() / "book" / "results" / f"{self.title}.json"
        if self._own or environment.publishing() or not path.is_file():
            return {}
        return {claim.id: claim.verdict for claim in read_results(path).claims}

    def _require_data(self) -> None:
        if not (self._sources or self._own):
            raise UserError("The report does not know whether its data is real. Call report.add_data(source) first.")

    def _pending(self) -> Output:
        return cards.pending_summary("" if self._own else self.settings.profile, self.data == "sample")

    def _parameters(self) -> dict[str, Any]:
        return {} if self._own else without_folders(self.settings.model_dump(mode="json"))

    def _judged(self, id: str) -> Claim:
        return self._questions[id].judged(self._metrics, self.data == "sample", self._published.get(id))

    def _card(self, id: str) -> Output:
        return self._questions[id].card(self._judged(id), self._metrics)
