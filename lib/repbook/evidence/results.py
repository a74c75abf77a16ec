"""The format of `results/<chapter>.json`, which the prose, the scoreboard and the regression check all read."""

import json
import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from repbook.evidence.estimate import Estimate
from repbook.messages.errors import UserError

FORMAT = 1
RESULTS_MIME = "application/vnd.repbook.results+json"
METRICS_MIME = "application/vnd.repbook.metrics+json"

Verdict = Literal["supported", "contradicted", "inconclusive", "not tested"]
Kind = Literal["replication", "extension"]


class _Record(BaseModel):
    # Unknown keys are ignored, so that a key can be added without a new format.
    model_config = ConfigDict(frozen=True, extra="ignore", ser_json_inf_nan="null")


class Claim(_Record):
    """A statement, the rule that tests it, and the verdict of one run.

    For each of `metrics`, `labels` has its name in words, `measured` its estimate as the page prints it, `needed` its
    region, and `answers` its own verdict. If the rows were judged `separately`, the claim has the verdict that they
    share, and is `inconclusive` where they differ. `reason` says why a verdict is `inconclusive` or `not tested`.

    `kind` says whether the source made the claim (a replication) or we did (an extension). An older file may not say.
    `planned` says whether the rule was fixed before any result for its question was seen. `differs` is what still
    differs from the source's protocol. A claim that this run could not test carries the `published` edition's verdict.
    A `note` is shown on the card, and has no part in the verdict.
    """

    id: str
    statement: str
    scope: str = ""
    reported: str = ""
    rule: str = ""
    metrics: list[str] = []
    verdict: Verdict
    anchor: str = ""
    labels: list[str] = []
    measured: list[str] = []
    reason: str = ""
    kind: Kind | None = None
    differs: str = ""
    published: Verdict | None = None
    needed: list[str] = []
    answers: list[Verdict] = []
    separately: bool = False
    planned: bool | None = None
    note: str = ""

    @property
    def mixed(self) -> bool:
        """Whether its rows are separate cases that came out differently."""
        return self.separately and len(set(self.answers)) > 1

    @property
    def outcome(self) -> str:
        """The verdict as a page words it."""
        return "mixed" if self.mixed else self.in_words(self.verdict)

    def in_words(self, verdict: Verdict) -> str:
        """A verdict in the words for this kind of claim. Only what a source said can fail to be reproduced."""
        yes, no = ("reproduced", "not reproduced") if self.kind == "replication" else ("yes", "no")
        return {"supported": yes, "contradicted": no, "inconclusive": "not settled"}.get(verdict, verdict)


class RunUse(_Record):
    """A training run behind the numbers, and whether this execution trained it or read it.

    A run that a `gpu` trained names it, and has no `cpu_seconds`.
    """

    label: str
    digest: str
    origin: Literal["trained", "stored", "committed"]
    cpu_seconds: float
    gpu: str = ""


class Provenance(_Record):
    """The code, machine, time, data and training runs behind the numbers. `revisions` are by data set or model."""

    commit: str = ""
    versions: dict[str, str] = {}
    hardware: str = ""
    seconds: float = 0
    cpu_seconds: float = 0
    sources: list[str] = []
    revisions: dict[str, str] = {}
    runs: list[RunUse] = []


class Results(_Record):
    """Everything that one execution of one chapter measured and concluded."""

    format: Literal[1] = 1
    chapter: str
    profile: Literal["smoke", "quick", "published", "original"]
    data: Literal["real", "sample"]
    parameters: dict[str, Any] = {}
    metrics: dict[str, Estimate] = {}
    claims: list[Claim] = []
    provenance: Provenance = Provenance()

    def as_json(self) -> dict[str, Any]:
        """Plain JSON data. JSON has no NaN or infinity, so such a value becomes null."""
        return json.loads(self.model_dump_json())

    @field_validator("metrics", mode="before")
    @classmethod
    def _null_is_undefined(cls, metrics: Any) -> Any:
        if not isinstance(metrics, dict):
            return metrics
        return {
            name: {**entry, "value": math.nan} if isinstance(entry, dict) and entry.get("value", 0) is None else entry
            for name, entry in metrics.items()
        }

    @model_validator(mode="after")
    def _claims_have_evidence(self) -> Self:
        for claim in self.claims:
            if missing := [name for name in claim.metrics if name not in self.metrics]:
                raise ValueError(f"the claim '{claim.id}' rests on '{missing[0]}', which is not among the metrics")
        return self


def read_results(path: str | Path) -> Results:
    """Read and check a results file."""
    remedy = "Run the chapter again to replace it."
    try:
        content = json.loads(Path(path).read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the results in {path} ({error}). {remedy}") from None
    if not isinstance(content, dict) or "format" not in content:
        raise UserError(f"{path} is not a results file: it states no format. {remedy}")
    if content["format"] != FORMAT:
        raise UserError(
            f"{path} has results format {content['format']!r}, and this version of repbook reads format {FORMAT}. "
            "Upgrade repbook, or run the chapter again with this version."
        )
    try:
        return Results.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
    except UserError as error:
        problem = str(error)
    raise UserError(f"The results in {path} are damaged ({problem}). {remedy}")
