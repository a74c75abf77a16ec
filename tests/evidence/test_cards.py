"""What a reader sees of a verdict."""

from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup

from repbook.evidence import Above, Effect, Estimate, Report, cards

VALUES = {"supported": [1.0, 1.1, 1.2], "contradicted": [-1.0, -1.1, -1.2], "inconclusive": [-1.0, 0.5, 2.0]}


def effects(*verdicts):
    return [Effect(f"model {row}", VALUES[verdict], Above(0.25), spec=".2f") for row, verdict in enumerate(verdicts)]


def card(report, id):
    return BeautifulSoup(report._card(id).html, "html.parser")


@pytest.mark.parametrize(
    ("verdict", "theirs", "ours"),
    [
        ("supported", "reproduced", "yes"),
        ("contradicted", "not reproduced", "no"),
        ("inconclusive", *["not settled"] * 2),
    ],
)
def test_the_words_fit_the_kind_of_claim_and_the_stored_verdict_stays(verdict, theirs, ours):
    report = Report()
    report.replication("theirs", "It wins", *effects(verdict), reported="A win.")
    report.extension("ours", "Does it win?", *effects(verdict))
    assert [card(report, id).select_one("[data-verdict]").text[2:] for id in ("theirs", "ours")] == [theirs, ours]
    assert [claim["verdict"] for claim in report.results().as_json()["claims"]] == [verdict] * 2


@pytest.mark.parametrize(
    ("rows", "separately", "outcome", "answers"),
    [
        (("supported", "contradicted", "inconclusive"), True, "mixed", ["yes", "no", "not settled"]),
        (("contradicted", "contradicted"), True, "no", ["no", "no"]),
        (("supported", "contradicted"), False, "no", ["yes", "no"]),
    ],
)
def test_separate_cases_each_get_an_answer_and_one_does_not_speak_for_all(rows, separately, outcome, answers):
    report = Report()
    report.extension("wins", "Does it win?", *effects(*rows), separately=separately)
    (claim,) = report.results().claims
    assert claim.outcome == outcome and claim.answers == list(rows)
    assert [badge.text[2:] for badge in card(report, "wins").select("[data-row]")] == answers


@pytest.mark.parametrize(("planned", "words"), [(True, {"Planned"}), (False, {"Exploratory"}), (None, set())])
def test_a_card_says_whether_its_rule_was_planned(planned, words):
    report = Report()
    report.extension("wins", "Does it win?", *effects("supported"), planned=planned)
    assert {word for word in ("Planned", "Exploratory") if word in card(report, "wins").text} == words


def test_the_source_s_table_has_its_claims_alone_with_a_link_and_the_threshold():
    report = Report()
    report.replication("theirs", "It <b>wins", *effects("contradicted"), reported="By <i>far.", anchor="here")
    report.extension("ours", "Does it win?", *effects("supported"))
    (row,) = BeautifulSoup(cards.source_table(report.results().claims).html, "html.parser").select("tbody tr")
    assert (row.a["href"], row.a.text) == ("#here", "It <b>wins")
    assert all(text in row.text for text in ("By <i>far.", "not reproduced", "-1.10 (", "needed above 0.25"))


def test_the_source_s_table_also_has_what_was_only_measured(monkeypatch):
    shown = []
    monkeypatch.setattr("repbook.evidence.report.get_ipython", lambda: True)
    monkeypatch.setattr("repbook.evidence.report.display", lambda *_, **__: SimpleNamespace(update=shown.append))
    report = Report()
    report.source_table()
    report.source_said("It lies apart", reported="A guess.", found="So does the <b>control.", anchor="here")
    report.finish()
    (row,) = BeautifulSoup(shown[-1].html, "html.parser").select("tbody tr")
    assert row.a["href"] == "#here" and "no verdictSo does the <b>control." in row.text
    assert not report.results().claims


def test_a_card_gives_differences_in_points_and_shows_its_note():
    report, lead = Report(), Estimate(0.007, -0.00001, 0.0137, 30, "seeds")
    report.extension("wins", "Does it win?", Effect("lead", lead, Above(0.01), spec="+.1f points"), note="<i>Later.")
    text = card(report, "wins").text
    assert all(part in text for part in ("+0.7 points (+0.0 to +1.4)", "above 1 point", "<i>Later."))


def test_the_line_of_counts_needs_none_of_the_book_s_own_words():
    report = Report()
    report.replication("theirs", "It wins", *effects("contradicted"), reported="A win.")
    for verdict in ("inconclusive", "supported"):
        report.extension(verdict, "Does it win?", *effects(verdict))
    assert BeautifulSoup(cards.summary(report.results(), {}, profiled=False).html, "html.parser").summary.text == (
        "Results at a glance. This page checks 1 claim that earlier authors made. Our results contradict it. "
        "It also asks 2 yes-or-no questions of its own. Our results say yes to 1 of them and leave 1 undecided. "
        "Open this box for the list."
    )


@pytest.mark.parametrize(("count", "words"), [(0, "tests no claims."), (2, "yes to both."), (3, "yes to all of them.")])
def test_the_line_of_counts_is_a_sentence_for_any_number_of_claims(count, words):
    report = Report()
    for number in range(count):
        report.extension(str(number), "Does it win?", *effects("supported"))
    line = cards.plain_tally(report.results().claims)
    assert line.startswith("This page") and line.endswith(words)
