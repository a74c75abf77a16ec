import json

import pandas as pd
import pytest

from repbook.data import Source
from repbook.evidence import Above, Effect, Report, cards, over_seeds, read_results
from repbook.evidence.results import METRICS_MIME
from repbook.messages.errors import UserError
from repbook.settings import ChapterSettings, environment


class Settings(ChapterSettings):
    chapter = "toy"
    seeds: int = 3
    texts: str = "/somewhere/private/<b>notes.csv"


def report_on(kind):
    report = Report(Settings(device="cpu"))
    report.add_data(Source("<b>data", kind, "</script>"))
    report.metric("broken", float("nan"))
    report.extension("wins", "It <i>wins", Effect("gap", [1.0, 1.1, 1.2], Above(), name="gap"), anchor="here")
    return report


@pytest.mark.parametrize(("kind", "verdict"), [("real", "supported"), ("sample", "not tested")])
def test_results_have_the_documented_form_and_read_back(tmp_path, kind, verdict):
    content = report_on(kind).results().as_json()
    assert (content["format"], content["data"], content["claims"][0]["verdict"]) == (1, kind, verdict)
    assert set(content["metrics"]["gap"]) == {"value", "low", "high", "n", "interval_over"}
    assert {"commit", "versions", "hardware", "seconds"} <= set(content["provenance"])
    assert content["parameters"]["texts"] == "<b>notes.csv"
    (tmp_path / "toy.json").write_text(json.dumps(content, allow_nan=False))
    assert read_results(tmp_path / "toy.json").as_json() == content


def test_the_summary_warns_of_the_sample_and_keeps_text_as_text():
    html = cards.summary(report_on("sample").results(), {"texts": "<b>notes.csv"}).html
    assert "embedded sample" in html and not any(tag in html for tag in ("<b>", "<i>", "</script>"))


def test_a_claim_follows_a_metric_that_is_recorded_again():
    report = report_on("real")
    report.metric("gap", over_seeds([-1.0, -1.1, -1.2]))
    assert report.verdict("wins") == "contradicted"


def test_a_mistyped_option_of_a_replication_is_refused():
    with pytest.raises(TypeError, match="planed"):
        Report().replication("wins", "It wins", Effect("gap", [1, 2], Above()), reported="A win.", planed=True)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "Cannot read"), ('{"format": 2}', "Upgrade"), ('{"format": 1}', "damaged")]
)
def test_a_bad_results_file_is_explained(tmp_path, content, message):
    (tmp_path / "toy.json").write_text(content)
    with pytest.raises(UserError, match=message):
        read_results(tmp_path / "toy.json")


def test_a_report_needs_no_chapter_and_says_whose_claim_each_is(capsys):
    report = Report("my study")
    report.replication("theirs", "It wins", Effect("gap", [1.0, 1.1, 1.2], Above()), reported="1", differs="the data")
    report.extension("ours", "It loses", Effect("gap", [-1.0, -1.1, -1.2], Above()))
    results = report.results()
    assert [(claim.kind, claim.verdict) for claim in results.claims] == [
        ("replication", "supported"),
        ("extension", "contradicted"),
    ]
    assert results.metrics["theirs/gap"] == over_seeds([1.0, 1.1, 1.2])
    assert all(word in report._card("theirs").html for word in ("Replication", "the data"))
    assert "Extension" in report._card("ours").html


def test_below_its_budget_a_claim_shows_its_effect_and_the_published_verdict(tmp_path, monkeypatch):
    def judged(seeds, values):
        report = Report(Settings(device="cpu", seeds=seeds))
        report.add_data(Source("data", "real", ""))
        report.extension("wins", "It wins", Effect("gap", values, Above()), needs={"seeds": 5})
        return report.results()

    monkeypatch.setattr(environment, "project_dir", lambda: tmp_path)
    (tmp_path / "book" / "results").mkdir(parents=True)
    (tmp_path / "book" / "results" / "toy.json").write_text(json.dumps(judged(5, [1.0, 1.1, 1.2]).as_json()))
    (claim,) = judged(3, [-0.10, -0.11, -0.12]).claims
    assert (claim.verdict, claim.published) == ("not tested", "supported")
    assert "seeds ≥ 5" in claim.reason and "11.0%" in claim.measured[0]
    assert judged(6, [-0.10, -0.11, -0.12]).claims[0].verdict == "contradicted"


def test_an_open_claim_says_how_many_seeds_would_settle_it():
    report = Report()
    report.extension("wins", "It wins", Effect("gap", [-1.0, 0.5, 2.0], Above()))
    # With a mean of 0.5 and a spread of 1.5, t(n - 1) · 1.5 / √n first falls below 0.5 at n = 38.
    assert "about 38 seeds" in report.results().claims[0].reason


def test_a_table_s_metrics_use_every_seed_and_do_not_accept_zero(monkeypatch):
    shown = []
    monkeypatch.setattr("repbook.evidence.report.display", lambda bundle, **_: shown.append(bundle))
    monkeypatch.setattr("repbook.evidence.report.get_ipython", object)
    report = Report()
    estimates = report.metrics("score", pd.DataFrame({"a": [0.01, 0.02, 0.03], ("b", 2): [0.5, 0.7, None]}))
    report.finish()
    assert [(estimate.n, estimate.value) for estimate in estimates.values()] == [(3, 0.02), (2, 0.6)]
    metrics = shown[-1][METRICS_MIME]["metrics"]
    assert list(metrics) == ["score/a", "score/b/2"]
    assert metrics["score/a"]["tolerance"] == pytest.approx(0.02 * 0.02)


def test_a_sample_is_admitted_only_beside_a_sample():
    real, sample = report_on("real"), Source("extra", "sample", "")
    assert not real.admits(sample) and real.data == "real" and report_on("sample").admits(sample)


def test_the_summary_tells_claims_with_one_statement_apart_by_their_scopes():
    report = Report()
    for scope, values in {"<b>small": [1, 1.1, 1.2], "large": [-1, -1.1, -1.2]}.items():
        report.extension(f"grows/{scope}", "It grows", Effect("gap", values, Above()), scope=scope)
    html = cards.summary(report.results(), {}).html
    assert html.index('"supported"') < html.index("&lt;b&gt;small") < html.index('"contradicted"') < html.index("large")


def test_a_script_gets_the_verdicts_in_words(capsys):
    report = Report("my study")
    report.extension("wins", "It wins", Effect("gap", [1, 1.1, 1.2], Above()))
    capsys.readouterr()
    report.finish()
    printed = capsys.readouterr().out
    assert printed.startswith("[yes] It wins") and "{" not in printed


@pytest.mark.parametrize("effects", [[], [Effect("seen", [1, 1.1, 1.2], Above()), Effect("unseen", None, Above())]])
def test_a_claim_with_an_effect_that_was_not_measured_is_not_tested(effects):
    report = Report()
    report.extension("wins", "It wins", *effects)
    (claim,) = report.results().claims
    assert claim.verdict == "not tested" and claim.labels == [effect.label for effect in effects[:1]]


def test_a_claim_off_its_source_s_protocol_is_an_extension():
    report = Report()
    for id, on_protocol in {"on": True, "off": False}.items():
        report.replication(id, "It wins", Effect("gap", [1, 2], Above()), reported="A win.", on_protocol=on_protocol)
    assert [claim.kind for claim in report.results().claims] == ["replication", "extension"]
