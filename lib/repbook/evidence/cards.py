"""How claims and a chapter's summary look on the page, as HTML and as plain text.

Styles are inline and their colours translucent, so the cards read in JupyterLab and in either theme.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from repbook.evidence.estimate import Estimate
from repbook.evidence.results import Claim, Results, RunUse, Verdict
from repbook.messages.markup import CELL, MUTED, Output, block, table, warning
from repbook.messages.wording import counted, duration

SAMPLE_WARNING = (
    "This run used the embedded sample, not the real data or models. "
    "Its numbers show only that the code runs, and no claim is tested."
)
PENDING = "The verdicts, and the data, hardware and time behind them, appear here when the last cell has run."

_LOOKS: dict[Verdict, tuple[str, str]] = {
    "supported": ("✓", "0,158,115"),
    "contradicted": ("✗", "213,94,0"),
    "inconclusive": ("?", "204,163,0"),
    "not tested": ("–", "128,128,128"),
}
_PROFILES = {
    "smoke": "tiny sizes, to check that the code runs",
    "quick": "small sizes, for a quick first look",
    "published": "the full budget of this book",
    "original": "the source's own protocol",
}
_KINDS: dict[str | None, str] = {
    "replication": "Replication: the source's claim.",
    "extension": "Extension: our question.",
}
_PLANNING: dict[bool | None, str] = {
    True: "Planned: the rule was fixed before any result was seen.",
    False: "Exploratory: some results had been seen when the rule was fixed.",
}
_PLAINLY = {
    "reproduced": "support {}",
    "not reproduced": "contradict {}",
    "yes": "say yes to {}",
    "no": "say no to {}",
    "mixed": "are mixed on {}",
    "not settled": "leave {} undecided",
    "not tested": "leave {} untested",
}
_ORIGINS = {"trained": "trained now", "stored": "read from the run store", "committed": "read from committed records"}
_CARD = "border:1px solid rgba(128,128,128,.35);border-radius:6px;padding:.7em 1em;margin:.6em 0"


class Measured(NamedTuple):
    """Something that a source said, and what was found, with no verdict."""

    statement: str
    reported: str
    found: str
    anchor: str


def badge(claim: Claim, verdict: Verdict | None = None) -> str:
    """A claim's verdict, or that of one of its rows, told apart by its sign and words as well as its colour."""
    words = claim.in_words(verdict) if verdict else claim.outcome
    sign, colour = _LOOKS[verdict or claim.verdict]
    style = f"background-color:rgba({colour},.22);border-radius:1em;padding:.1em .7em;font-weight:600;font-size:.9em"
    return (
        f'<span class="repbook-verdict" data-{"row" if verdict else "verdict"}="{verdict or claim.verdict}" '
        f'style="{style};white-space:nowrap"><span aria-hidden="true">{"±" if words == "mixed" else sign}</span> '
        f"{words}</span>"
    )


def tally(claims: Sequence[Claim]) -> str:
    """How many claims came out each way."""
    return ", ".join(f"{count} {outcome}" for outcome, count in _counts(claims).items()) or "no claims"


def plain_tally(claims: Sequence[Claim]) -> str:
    """The same in sentences, for a reader who does not yet know the book's words for verdicts."""
    theirs = [claim for claim in claims if claim.kind == "replication"]
    ours = [claim for claim in claims if claim.kind != "replication"]
    checks = f"This page checks {counted(len(theirs), 'claim')} that earlier authors made."
    asks = f"{'It also' if theirs else 'This page'} asks {counted(len(ours), 'yes-or-no question')} of its own."
    parts = [f"{opening} Our results {_findings(some)}." for opening, some in ((checks, theirs), (asks, ours)) if some]
    return " ".join(parts) or "This page tests no claims."


def effect_lines(claim: Claim) -> str:
    """A line for each effect, with its threshold beside its interval."""
    return "".join(
        f"<div>{escape(label)}: <b>{escape(measured)}</b>{needed and ', needed '}{escape(needed)}"
        f"{_mark(claim, answer)}</div>"
        for label, measured, needed, answer in _rows(claim)
    )


def claim_card(claim: Claim, estimates: Sequence[Estimate], why_the_rule: str) -> Output:
    """A claim with its effects."""
    rows, text = [], [_as_text(claim)]
    for (label, measured, needed, answer), estimate in zip(_rows(claim), estimates, strict=True):
        basis = f'<br><span style="{MUTED}">{escape(_basis(estimate))}</span>'
        rows.append([escape(label), _unbroken(measured) + basis, _unbroken(needed) + _mark(claim, answer)])
        text.append(f"  {label}: {measured}, needed {needed}" + (answer and f" [{claim.in_words(answer)}]"))
    notes = {
        "Why": claim.reason,
        "In the published edition": claim.in_words(claim.published) if claim.published else "",
        "The source reported": claim.reported,
        "About the rule": why_the_rule,
        "Still different from the source": claim.differs,
        "Note": claim.note,
    }
    notes = {name: note for name, note in notes.items() if note}
    about = " ".join(filter(None, [_KINDS.get(claim.kind), _PLANNING.get(claim.planned)]))
    html = f'<div class="repbook-kind" style="{MUTED}">{about}</div>'
    html += f"<div><strong>{escape(claim.statement)}</strong> {badge(claim)}</div>"
    html += f'<div style="margin:.2em 0 .3em;font-style:italic">{escape(claim.scope)}</div>'
    html += table(["Effect", "Measured", "Needed"], rows) if rows else ""
    html += _facts(notes)
    text += [f"  {name}: {note}" for name, note in notes.items()]
    style = f"{_CARD};border-left:4px solid rgb({_LOOKS[claim.verdict][1]})"
    return Output(block("claim", html, style), "\n".join(text))


def source_table(claims: Sequence[Claim], measured: Sequence[Measured] = ()) -> Output:
    """All that the source said, with a link to the evidence, and what we found."""
    said = [claim for claim in claims if claim.kind == "replication"]
    if not (said or measured):
        return Output(block("sources", PENDING), PENDING)
    rows = [_source_row(claim, f"{badge(claim)} <em>{escape(claim.scope)}</em>", effect_lines(claim)) for claim in said]
    rows += [_source_row(each, "<em>Measured, with no verdict</em>", escape(each.found)) for each in measured]
    text = [*map(_as_text, said), *(f"[measured] {each.statement}: {each.found}" for each in measured)]
    return Output(block("sources", table(["The source said", "We found"], rows)), "\n".join(text))


def pending_summary(profile: str, sample: bool) -> Output:
    """What stands at the top of a page until its last cell has run."""
    text = f"Profile: {profile}. {PENDING}" if profile else PENDING
    return _with_warning(Output(block("summary", escape(text), _CARD), text), sample)


def summary(
    results: Results, changes: Mapping[str, Any], *, profiled: bool = True, read_measurements: int = 0
) -> Output:
    """One line, which opens to every verdict of a notebook and to what the numbers behind them came from."""
    provenance = results.provenance
    facts = {
        "Profile": f"{results.profile} ({_PROFILES[results.profile]})" * profiled,
        "Changed parameters": ", ".join(f"{name} = {_setting(value)}" for name, value in changes.items()),
        "Data": "; ".join(provenance.sources),
        "Hardware": provenance.hardware,
        "Time": f"{duration(provenance.seconds)} for this page ({duration(provenance.cpu_seconds)} of CPU time)",
        "Training runs": "; ".join(_runs(provenance.runs)),
        "Measurements read from committed records": str(read_measurements or ""),
    }
    facts = {name: fact for name, fact in facts.items() if fact}
    html = f'<p style="{MUTED}">This list is for looking things up. The page below explains its terms.</p>'
    for scopes in by_statement(results.claims):
        html += "".join(_summary_line(claim, with_scope=len(scopes) > 1) for claim in scopes)
    html += _facts(facts)
    if read := [run for run in provenance.runs if run.origin != "trained"]:
        times = (f"trained on {escape(run.gpu)}" if run.gpu else duration(run.cpu_seconds) for run in read)
        rows = [[escape(run.label), _ORIGINS[run.origin], time] for run, time in zip(read, times, strict=True)]
        listing = table(["Run", "Origin", "CPU time to train"], rows)
        html += (
            f'<details style="font-size:.9em"><summary>Runs that were read, not trained</summary>{listing}</details>'
        )
    line = f"<strong>Results at a glance.</strong> {plain_tally(results.claims)}"
    if profiled and results.profile != "published":
        line += f" This run used {_PROFILES[results.profile]}."
    line += " Open this box for the list." * bool(results.claims)
    html = f"<details><summary>{line}</summary>{html}</details>"
    text = "\n".join([*map(_as_text, results.claims), *(f"{name}: {fact}" for name, fact in facts.items())])
    return _with_warning(Output(block("summary", html, _CARD), text), results.data == "sample")


def by_statement(claims: Sequence[Claim]) -> list[list[Claim]]:
    """The claims that say the same thing in different scopes, together, in order of first appearance."""
    groups: dict[str, list[Claim]] = {}
    for claim in claims:
        groups.setdefault(claim.statement, []).append(claim)
    return list(groups.values())


def _counts(claims: Sequence[Claim]) -> Counter[str]:
    ordered = sorted(claims, key=lambda claim: (claim.kind != "replication", list(_LOOKS).index(claim.verdict)))
    return Counter(claim.outcome for claim in ordered)


def _findings(claims: Sequence[Claim]) -> str:
    """What the results do to some claims, such as "support 2 of them and contradict 1"."""
    (first, count), *others = _counts(claims).items()
    if not others:
        return _PLAINLY[first].format({1: "it", 2: "both"}.get(count, "all of them"))
    *earlier, last = (_PLAINLY[outcome].format(n) for outcome, n in [(first, f"{count} of them"), *others])
    return f"{', '.join(earlier)} and {last}"


def _as_text(claim: Claim) -> str:
    about = "; ".join(filter(None, [claim.kind, claim.scope]))
    return f"[{claim.outcome}] {claim.statement}" + (about and f" ({about})")


def _linked(claim: Claim | Measured) -> str:
    statement = escape(claim.statement)
    return f'<a href="#{escape(claim.anchor)}">{statement}</a>' if claim.anchor else statement


def _source_row(said: Claim | Measured, heading: str, found: str) -> list[str]:
    reported = f'<div style="{MUTED}">{escape(said.reported)}</div>'
    return [_linked(said) + reported, f'{heading}<div style="font-size:.9em">{found}</div>']


def _rows(claim: Claim) -> list[tuple[str, str, str, Verdict | Literal[""]]]:
    """Each effect's label, estimate and region, and its own verdict if there are several. An older file lacks some."""
    answers = claim.answers if len(claim.answers) > 1 else []
    return list(zip_longest(claim.labels, claim.measured, claim.needed, answers, fillvalue=""))


def _mark(claim: Claim, answer: Verdict | Literal[""]) -> str:
    return answer and f" {badge(claim, answer)}"


def _unbroken(text: str) -> str:
    return f'<span style="white-space:nowrap">{escape(text)}</span>'


def _summary_line(claim: Claim, with_scope: bool) -> str:
    planning = {True: "planned", False: "exploratory", None: ""}[claim.planned]
    published = claim.published and f"published: {claim.in_words(claim.published)}"
    about = ", ".join(filter(None, [claim.scope * with_scope, claim.kind, planning, published]))
    statement = f'{_linked(claim)} <span style="{MUTED}">({escape(about)})</span>'
    content = f'<div style="flex:0 0 10em">{badge(claim)}</div><div style="flex:1 1 16em">{statement}</div>'
    return f'<div style="display:flex;flex-wrap:wrap;gap:.2em .8em;{CELL};padding-left:0">{content}</div>'


def _facts(facts: Mapping[str, str]) -> str:
    lines = "".join(f"<div><strong>{name}:</strong> {escape(fact)}</div>" for name, fact in facts.items())
    return f'<div style="font-size:.9em;margin-top:.5em">{lines}</div>'


def _basis(estimate: Estimate) -> str:
    if estimate.low is not None:
        return f"95% interval over {estimate.n:,} {estimate.interval_over}"
    return "exact" if estimate.bounds else "no interval"


def _runs(runs: Sequence[RunUse]) -> list[str]:
    groups: dict[tuple[str, str], list[float]] = {}
    for run in runs:
        groups.setdefault((_ORIGINS[run.origin], run.gpu), []).append(run.cpu_seconds)
    return [
        f"{len(seconds)} {origin} ({f'trained on {gpu}' if gpu else f'{duration(sum(seconds))} of CPU time to train'})"
        for (origin, gpu), seconds in groups.items()
    ]


def _setting(value: Any) -> str:
    return f"[{', '.join(map(_setting, value))}]" if isinstance(value, list) else str(value)


def _with_warning(output: Output, sample: bool) -> Output:
    if not sample:
        return output
    alert = warning(SAMPLE_WARNING)
    return Output(alert.html + output.html, f"{alert.text}\n{output.text}")
