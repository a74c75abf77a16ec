"""The rule that turns intervals into a verdict."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from repbook.evidence.estimate import POINTS, Estimate
from repbook.evidence.results import Verdict
from repbook.messages.errors import UserError

_UNDEFINED = "The measure is undefined on this data"
_NO_VARIATION = "The data are too few or too alike to give an interval"


class Region(ABC):
    """The values of an effect for which a claim is true.

    A region with two limits includes them. One with a single limit leaves it out, so zero is not `Above(0)`.
    """

    @property
    @abstractmethod
    def ends(self) -> tuple[float, float]:
        """The lower and the upper limit. An open end is infinite."""

    @property
    def _closed(self) -> bool:
        return all(map(math.isfinite, self.ends))

    def holds(self, low: float, high: float) -> bool:
        """Whether every value from `low` to `high` is in the region."""
        lower, upper = self.ends
        return (lower <= low and high <= upper) if self._closed else (lower < low and high < upper)

    def excludes(self, low: float, high: float) -> bool:
        """Whether no value from `low` to `high` is in the region."""
        lower, upper = self.ends
        return (high < lower or low > upper) if self._closed else (high <= lower or low >= upper)

    def __format__(self, spec: str) -> str:
        """The region in words, with its limits in the format `spec`."""
        lower, upper = self.ends
        if upper == math.inf:
            return f"above {_limit(lower, spec)}"
        if lower == -math.inf:
            return f"below {_limit(upper, spec)}"
        return f"between {_limit(lower, spec)} and {_limit(upper, spec)}"

    def explain(self, spec: str) -> str:
        """Why the region has its size, if it says so."""
        return ""

    def __post_init__(self) -> None:
        if not all(math.isfinite(limit) for limit in vars(self).values() if not isinstance(limit, str)):
            raise UserError(f"{self!r} has a limit that is not finite. Use Above or Below for an open end.")

    def verdict(self, estimate: Estimate) -> Verdict:
        """`supported` if the interval is inside the region, `contradicted` if wholly outside, else `inconclusive`."""
        if (bounds := estimate.bounds) is None:
            return "inconclusive"
        return "supported" if self.holds(*bounds) else "contradicted" if self.excludes(*bounds) else "inconclusive"


@dataclass(frozen=True)
class Above(Region):
    """Greater than `x`."""

    x: float = 0

    @property
    def ends(self) -> tuple[float, float]:
        return self.x, math.inf


@dataclass(frozen=True)
class Below(Region):
    """Less than `x`."""

    x: float = 0

    @property
    def ends(self) -> tuple[float, float]:
        return -math.inf, self.x


@dataclass(frozen=True)
class Between(Region):
    """From `a` to `b`, both included."""

    a: float
    b: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.a >= self.b:
            raise UserError(f"Between({self.a:g}, {self.b:g}) has no width. Give the lower limit first.")

    @property
    def ends(self) -> tuple[float, float]:
        return self.a, self.b


@dataclass(frozen=True)
class Equivalent(Region):
    """No difference that matters: within `margin` of zero. The claim's card gives the `reason` for that margin."""

    margin: float
    reason: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.margin <= 0:
            raise UserError(f"An equivalence margin of {self.margin:g} has no width. Give a margin above zero.")
        if not self.reason.strip():
            raise UserError("An equivalence margin needs a reason. Say why a smaller difference would not matter.")

    @property
    def ends(self) -> tuple[float, float]:
        return -self.margin, self.margin

    def __format__(self, spec: str) -> str:
        return f"within ±{_limit(self.margin, spec)}"

    def explain(self, spec: str) -> str:
        return self.reason


@dataclass(frozen=True)
class AsReported(Region):
    """An effect like the one of `size` that a source reported: of the same sign, and more than `share` of it.

    One run overstates an effect as easily as it understates it, so a replication is not asked for the whole size.
    """

    size: float
    share: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.size or not 0 < self.share <= 1:
            raise UserError(f"{self!r} needs a size other than zero, and a share above 0 and at most 1.")

    @property
    def ends(self) -> tuple[float, float]:
        return (Above if self.size > 0 else Below)(self.share * self.size).ends

    def explain(self, spec: str) -> str:
        return f"The effect must be more than {self.share:.0%} of the {_limit(self.size, spec)} that was reported."


def judge(effects: Sequence[tuple[str, Estimate, Region]]) -> tuple[Verdict, str]:
    """The verdict on a claim that needs all of its labelled effects, and the reason if it is left open."""
    doubts: dict[str, list[str]] = {}
    for label, estimate, region in effects:
        verdict = region.verdict(estimate)
        if verdict == "contradicted":
            return verdict, ""
        if verdict == "inconclusive":
            doubts.setdefault(_doubt(estimate), []).append(label)
    reasons = [
        f"{doubt}." if len(labels) == len(effects) else f"{doubt} ({'; '.join(labels)})."
        for doubt, labels in doubts.items()
    ]
    if {_NO_VARIATION, _UNDEFINED} & set(doubts):
        return "not tested", " ".join(reasons)
    return "inconclusive" if doubts else "supported", " ".join(reasons)


def _doubt(estimate: Estimate) -> str:
    if not math.isfinite(estimate.value):
        return "A seed gave no finite number" if estimate.interval_over == "seeds" else _UNDEFINED
    if estimate.bounds is not None:
        return "The interval holds both values that fit the claim and values that do not"
    if estimate.n == 1 and estimate.interval_over == "seeds":
        return "An interval needs at least two seeds, and this run has one"
    return _NO_VARIATION


def _limit(limit: float, spec: str) -> str:
    """A limit in the metric's unit but never rounded to the metric's precision, since it is the rule."""
    if limit == 0:
        return "0"
    if spec.endswith(POINTS):
        return f"{limit * 100:g} point{'s' * (abs(limit) != 0.01)}"
    return f"{limit * 100:g}%" if spec.endswith("%") else f"{limit:g}"
