"""A claim before it is judged, and how it gets its verdict and its card from the metrics that it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from repbook.evidence import cards
from repbook.evidence.claims import Effect
from repbook.evidence.contrasts import seeds_needed
from repbook.evidence.estimate import Estimate
from repbook.evidence.results import Claim, Verdict
from repbook.evidence.rules import judge
from repbook.messages.markup import Output


@dataclass(frozen=True)
class Question:
    """A claim's wording, its effects by the names of their metrics, and any reason not to judge it."""

    wording: dict[str, Any]
    effects: dict[str, Effect]
    untested: str | None

    def judged(self, metrics: Mapping[str, Estimate], on_sample: bool, published: Verdict | None) -> Claim:
        """The claim with its verdict. One that is not tested carries the `published` verdict."""
        effects = [replace(effect, values=metrics[name]) for name, effect in self.effects.items()]
        verdict: Verdict
        if on_sample or self.untested:
            verdict, reason = "not tested", self.untested or "This run used the embedded sample."
        else:
            verdict, reason = judge([(effect.label, effect.estimate, effect.region) for effect in effects])
        answers = [] if verdict == "not tested" else [effect.region.verdict(effect.estimate) for effect in effects]
        if self.wording.get("separately") and len(set(answers)) > 1:
            verdict, reason = "inconclusive", ""
        elif verdict == "inconclusive":
            reason = f"{reason} {_remedy(effects)}".rstrip()
        return Claim(
            **self.wording,
            published=published if verdict == "not tested" else None,
            rule="; ".join(f"{effect.label} {effect.region:{effect.spec}}" for effect in effects),
            metrics=list(self.effects),
            verdict=verdict,
            labels=[effect.label for effect in effects],
            measured=[format(effect.estimate, effect.spec) for effect in effects],
            needed=[format(effect.region, effect.spec) for effect in effects],
            answers=answers,
            reason=reason,
        )

    def card(self, claim: Claim, metrics: Mapping[str, Estimate]) -> Output:
        """The card of the judged claim."""
        why = " ".join(dict.fromkeys(effect.region.explain(effect.spec) for effect in self.effects.values())).strip()
        return cards.claim_card(claim, [metrics[name] for name in self.effects], why)


def _remedy(effects: list[Effect]) -> str:
    """How many seeds would settle a claim whose intervals are all over seeds."""
    if not all(effect.estimate.interval_over == "seeds" and effect.estimate.bounds for effect in effects):
        return ""
    counts = [seeds_needed(effect.estimate, effect.region) for effect in effects]
    if None in counts:
        return "An effect lies so close to its limit that no affordable number of seeds would settle it."
    return f"If the means and spreads stayed as they are, about {max(filter(None, counts)):,} seeds would settle it."
