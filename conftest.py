"""`pytest --nbval-lax book` runs the book's own notebooks at `smoke`, and checks their metrics against references."""

import json
import math
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from nbval.plugin import IPyNbCell, IPyNbFile

from repbook.edition.rendering import listed_pages
from repbook.evidence.results import METRICS_MIME
from repbook.settings import environment

# Set before numpy or torch is imported. `make test` runs a process per core, and more threads would only contend.
for variable in (*environment.THREAD_VARIABLES, environment.WORKERS):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

ROOT = Path(__file__).parent
BOOK = {ROOT / f"{page}.ipynb" for page in listed_pages(ROOT)}
REFERENCES = ROOT / "tests" / "notebooks" / "references"


def pytest_addoption(parser):
    parser.addoption("--record-references", action="store_true", help="replace the notebooks' references")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path, parent):
    """A notebook that `_toc.yml` does not list is a reader's own, and is left to nbval."""
    collectors = yield
    if file_path not in BOOK:
        return collectors
    return [Notebook.from_parent(parent, path=file_path) if isinstance(c, IPyNbFile) else c for c in collectors]


class Notebook(IPyNbFile):
    def collect(self):
        *items, last = super().collect()
        for item in items:
            if "parameters" in item.cell.metadata.get("tags", []):
                item.cell.source += '\nprofile, device = "smoke", "cpu"'
        last.options["check"], last.cell.execution_count = True, 1  # nbval checks no cell that has never been run.
        options = {"name": last.name, "cell_num": last.cell_num, "cell": last.cell, "options": last.options}
        items.append(LastCell.from_parent(self, **options))
        for item in items:
            item.output_timeout = 60  # nbval's 5 seconds are too few on a busy machine.
        return items

    def setup(self):
        """The kernel gets no stored or committed run, no local data and no network.

        It trains in float32, since whether "auto" means bfloat16 depends on the CPU.
        """
        self.config.option.nbval_current_env = True
        self.config.option.nbval_kernel_startup_timeout = 180
        self.store = tempfile.TemporaryDirectory(prefix="repbook-nbval-", ignore_cleanup_errors=True)
        variables = dict.fromkeys(
            [environment.DATA, environment.OUT, environment.PUBLISHING, environment.SCHEDULER], ""
        )
        variables |= {environment.CACHE: self.store.name, environment.FRESH: "1", environment.PRECISION: "float32"}
        with mock.patch.dict(os.environ, variables, HF_HUB_OFFLINE="1"):
            super().setup()

    def teardown(self):
        super().teardown()
        self.store.cleanup()


class LastCell(IPyNbCell):
    """The cell with `report.finish()`. Its metrics are compared, and not its outputs, which are the published run's."""

    def compare_outputs(self, test, ref, skip_compare=None):
        shown = (output["data"][METRICS_MIME] for output in test if METRICS_MIME in output.get("data", {}))
        metrics = {name: metric for bundle in shown for name, metric in bundle["metrics"].items()}
        path = REFERENCES / f"{self.path.stem}.json"
        if not metrics:
            self.comparison_traceback = ["The notebook's last cell reported no metric."]
        elif self.config.option.record_references:
            self.comparison_traceback = differences(metrics, metrics)
            if not self.comparison_traceback:
                path.write_text(as_reference(metrics), encoding="utf-8")
        else:
            reference = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
            self.comparison_traceback = differences(metrics, reference)
        return not self.comparison_traceback


def as_reference(metrics):
    """JSON with a metric on each line."""
    lines = (
        json.dumps({name: metric}, ensure_ascii=False, sort_keys=True)[1:-1] for name, metric in sorted(metrics.items())
    )
    return "{\n " + ",\n ".join(lines) + "\n}\n"


def differences(new, old):
    """A line for each metric that is new, gone, not finite, or beyond `tolerance · max(1, |old|)` of its reference."""
    lines = [f"{name} is no longer reported" for name in old if name not in new]
    for name, metric in new.items():
        value = metric["value"]
        if name not in old:
            lines.append(f"{name} is not in the reference")
        elif not all(isinstance(x, int | float) and math.isfinite(x) for x in (value, old[name]["value"])):
            lines.append(f"{name} is {value} and was {old[name]['value']}, but must be a finite number")
        elif abs(value - old[name]["value"]) > (allowed := old[name]["tolerance"] * max(1, abs(old[name]["value"]))):
            lines.append(f"{name} is {value:.6g} and was {old[name]['value']:.6g} ± {allowed:.3g}")
    return lines
