"""`examine` beside the tools that would be used in its place, and its search for duplicates at two sizes.

`python -m repbook.bench.workbench` counts the wrong labels that it and cleanlab find. With `examine` it times only that
against the other tools, and with `predict` that command. The other tools are no dependencies of the book: install
`transformer-ranker` and `cleanlab` to compare with them.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import psutil
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from repbook.bench.timing import Benchmark, measure
from repbook.data.entries import MINILM
from repbook.evidence import over_seeds
from repbook.settings import environment
from repbook.workbench import examine
from repbook.workbench.neighbours import find_duplicates
from repbook.workbench.reading import example_texts

TEXTS, DRAWS, SHARE = 3080, 10, 0.05
TOOLS = ("transformer_ranker", "sentence_transformers", "cleanlab")


def benchmarks(device: torch.device, small: bool) -> Iterator[Benchmark]:
    """Each side loads its model and embeds the texts every time. Imports are not timed."""
    if compared := not small and all(map(find_spec, TOOLS)):
        items = example_texts("published", TEXTS)

        def ours() -> None:
            with TemporaryDirectory() as store, mock.patch.dict(os.environ, {environment.CACHE: store}):
                examine(items.names, items.labels, device=str(device))

        def theirs() -> None:
            data = import_module("datasets").Dataset.from_dict({"text": items.names, "label": items.targets})
            ranker = import_module("transformer_ranker").TransformerRanker(data)
            ranker.run([MINILM], layer_aggregator="bestlayer", device=str(device))
            _cleanlab_order(_sentence_vectors(items.names, str(device)), items.targets)

        tools = {"TransformerRanker, then sentence-transformers and cleanlab": theirs}
        yield Benchmark("layers and labels", "texts", TEXTS, ours, tools)

    count, random = 200 if small else 100_000, np.random.default_rng(0)
    vectors = random.standard_normal((count, 384), np.float32)
    vectors += random.standard_normal((77, 384), np.float32)[np.arange(count) % 77]

    def search(parts: int) -> None:
        for part in np.split(vectors, parts):
            find_duplicates(range(len(part)), part, np.arange(len(part)) % 77, np.zeros(len(part), bool))

    tenths = {"ten searches of a tenth the size": lambda: search(10)}
    yield Benchmark("duplicates", "vectors", count, lambda: search(1), tenths, headline=not compared)


def errors_found() -> dict[str, list[float]]:
    """For each draw, give 5% of the texts another label, and see how many of as many top suspects are those."""
    items = example_texts("published", TEXTS)
    vectors, classes = _sentence_vectors(items.names, "cpu"), len(items.classes)
    found: dict[str, list[float]] = {"examine": [], "cleanlab": []}
    for draw in range(DRAWS):
        random, labels = np.random.RandomState(draw), items.targets.copy()
        wrong = random.choice(TEXTS, round(SHARE * TEXTS), replace=False)
        labels[wrong] = (labels[wrong] + random.randint(1, classes, len(wrong))) % classes
        orders = examine(items.names, labels).tables["suspects"]["row"].to_numpy(), _cleanlab_order(vectors, labels)
        for shares, order in zip(found.values(), orders, strict=True):
            shares.append(np.isin(wrong, order[: len(wrong)]).mean())
    return found


def predict_cost(width: int, classes: int, count: int = 100_000) -> tuple[float, float]:
    """The seconds and the most bytes of memory that `repbook predict` takes for made-up vectors, from its start."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((count, width), np.float32)
    vectors += random.standard_normal((classes, width), np.float32)[targets := np.arange(count) % classes]
    with TemporaryDirectory() as folder:
        files = [f"{folder}/classifier.safetensors", f"{folder}/new.npy"]
        examine(vectors[:TEXTS], targets[:TEXTS], folds=3).classifier.save(files[0])
        np.save(files[1], vectors)
        started, most = time.perf_counter(), 0
        command = psutil.Popen([sys.executable, "-m", "repbook", "predict", *files], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            time.sleep(0.01)
            with suppress(psutil.NoSuchProcess):
                most = max(most, command.memory_info().rss)
        if command.returncode:
            raise subprocess.CalledProcessError(command.returncode, "repbook predict")
        return time.perf_counter() - started, most


def _sentence_vectors(texts: list[str], device: str) -> np.ndarray:
    return import_module("sentence_transformers").SentenceTransformer(MINILM, device=device).encode(texts)


def _cleanlab_order(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows by cleanlab's label quality, the worst first, from logistic regression in five folds."""
    probabilities = cross_val_predict(LogisticRegression(max_iter=400), vectors, labels, method="predict_proba")
    return np.argsort(import_module("cleanlab.rank").get_label_quality_scores(labels, probabilities))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=("labels", "examine", "predict"), default="labels")
    if (what := parser.parse_args().what) == "predict":
        for width, classes in ((32, 1000), (384, 77)):
            seconds, most = predict_cost(width, classes)
            print(f"100,000 vectors of width {width}, {classes:,} classes: {seconds:.1f} seconds, {most / 1e9:.2f} GB")
    elif not all(map(find_spec, TOOLS)):
        parser.error("install transformer-ranker and cleanlab first")
    elif what == "examine":
        found = measure(next(benchmarks(cpu := torch.device("cpu"), small=False)), cpu, rounds=1)
        print(f"examine: {TEXTS / found['ours']:.0f} seconds, {found['ratio']:.2f} times as fast as the other tools")
    else:
        shares = errors_found()
        for name, values in {**shares, "difference": np.subtract(shares["examine"], shares["cleanlab"])}.items():
            print(f"{name}: {over_seeds(values, over='draws'):.1%}")


if __name__ == "__main__":
    main()
