"""A measured number and its 95% interval."""

import math
from dataclasses import dataclass
from typing import SupportsFloat

from repbook.messages.errors import UserError

POINTS = " points"


@dataclass(frozen=True)
class Estimate:
    """A value, the ends of its 95% interval, and the `n` things (`interval_over`, a plural noun) that were sampled.

    Without ends it is exact if `interval_over` is None. Otherwise its uncertainty is unknown, as with a single seed.
    `format(estimate, ".1%")` gives "97.6% (97.4% to 97.8%)". For a difference of shares, the format "+.1f points"
    gives "+0.7 points (+0.1 to +1.3)".
    """

    value: float
    low: float | None = None
    high: float | None = None
    n: int = 1
    interval_over: str | None = None

    def __post_init__(self) -> None:
        if (self.low is None) != (self.high is None):
            raise UserError("An estimate has one end of an interval. Give both low and high, or neither.")
        value = float(self.value)
        ends = [] if self.low is None or self.high is None else [float(self.low), float(self.high)]
        if ends and ends[0] > ends[1]:
            raise UserError(f"An interval runs from {ends[0]:g} down to {ends[1]:g}. Give the lower end first.")
        if ends and self.interval_over is None:
            raise UserError("An interval must say what it is over. Give interval_over, such as 'seeds'.")
        low, high = ends if ends and all(map(math.isfinite, [value, *ends])) else (None, None)
        for name, number in {"value": value, "low": low, "high": high, "n": int(self.n)}.items():
            object.__setattr__(self, name, number)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """Where the true value lies: the interval, or the value itself if it is exact. None if that is unknown."""
        if self.low is not None and self.high is not None:
            return self.low, self.high
        return (self.value, self.value) if self.interval_over is None and math.isfinite(self.value) else None

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        if not math.isfinite(self.value):
            return "undefined"
        scale, unit = (100, POINTS) if spec.endswith(POINTS) else (1, "")
        numbers = [number for number in (self.value, self.low, self.high) if number is not None]
        value, *ends = (format_number(scale * number, spec.removesuffix(POINTS)) for number in numbers)
        return f"{value}{unit} ({ends[0]} to {ends[1]})" if ends else f"{value}{unit}"

    def __str__(self) -> str:
        return format(self)


def exact(value: SupportsFloat) -> Estimate:
    """A number with no sampling error, such as a count of parameters or the largest error of an identity."""
    return Estimate(float(value))


def format_number(number: float, spec: str = "") -> str:
    """`format`, except that the default is three significant digits, and whole numbers from 1,000 to a billion.

    A number that rounds to zero gets no minus sign.
    """
    spec = spec or (",.0f" if 999.5 <= abs(number) < 1e9 else ".3g")
    return format(0.0 if format(abs(number), spec) == format(0.0, spec) else number, spec)
