"""`embed` beside a plain loop over texts sorted by length, and beside sentence-transformers' last layer."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import torch

from repbook.bench.timing import Benchmark
from repbook.data import load_tweets
from repbook.layer_embeddings.preprocessing import preprocess
from repbook.messages.errors import UserError
from repbook.pretrained import LanguageModel, default_models
from repbook.pretrained.cache import entries
from repbook.pretrained.encoder import STEP, Encoder
from repbook.pretrained.extraction import mean_pool
from repbook.pretrained.loading import quiet
from repbook.pretrained.precision import Precision, pick_precision
from repbook.settings import Profile

MODEL = "distilbert/distilbert-base-uncased"
LENGTH, BATCH, BATCHES = 128, 32, 20
GPU_TEXTS, GPU_BATCH = 10_000, 256

LastLayer = Callable[[], np.ndarray]


def benchmarks(device: torch.device, small: bool) -> Iterator[Benchmark]:
    """DistilBERT on tweets. The gain depends on their real lengths, so the sample is no substitute."""
    profile: Profile = "smoke" if small else "published"
    many = device.type != "cpu" and not small
    tweets = load_tweets("offensive" if many else "irony", profile).splits["train"].texts
    texts, model = list(dict.fromkeys(map(preprocess, tweets))), default_models([MODEL], profile)[0][MODEL]
    if many:
        yield from compare(texts[:GPU_TEXTS], model, device)
        return
    # A few texts drawn at random would make the loop pad far more than it does on a whole corpus. So the sample is
    # whole batches of the sorted corpus, spread evenly from the short to the long.
    batches = _sorted_batches(model.load()[0](texts)["input_ids"])
    chosen = (batches[int((part + 0.5) * len(batches) / BATCHES)] for part in range(1 if small else BATCHES))
    yield from compare([texts[row] for batch in chosen for row in batch], model, device)


def compare(texts: list[str], model: LanguageModel, device: torch.device) -> Iterator[Benchmark]:
    """One benchmark in float32, and one in bfloat16 if "auto" picks that. Tokenising is timed, and loading is not."""
    expected: list[np.ndarray] = []

    def checked(side: LastLayer) -> Callable[[], None]:
        def call() -> None:
            vectors = side()
            expected.extend([] if expected else [vectors])
            if np.linalg.norm(vectors - expected[0]) > 0.05 * np.linalg.norm(vectors):
                raise UserError("The ways gave different vectors, so their times cannot be compared.")

        return call

    precisions: tuple[Precision, ...] = ("float32", pick_precision("auto", device))
    for precision in dict.fromkeys(precisions):
        encode = _sentence_transformers(texts, model, device, precision)
        baselines = {"a sorted loop": _sorted_loop(texts, model, device, precision), "sentence-transformers": encode}
        if device.type != "cpu":
            baselines[f"sentence-transformers, {GPU_BATCH} at a time"] = partial(encode, batch_size=GPU_BATCH)
        ours = checked(_ours(texts, model, device, precision))
        sides = {name: checked(side) for name, side in baselines.items()}
        yield Benchmark(f"every layer in {precision}", "texts", len(texts), ours, sides)


def _ours(texts: list[str], found: LanguageModel, device: torch.device, precision: Precision) -> LastLayer:
    """What `embed` does when the vectors are not yet in the store."""
    encoder = Encoder(found, LENGTH, device=str(device), precision=precision)

    def every_layer() -> np.ndarray:
        packs = [encoder.compute(texts[start : start + STEP]) for start in range(0, len(texts), STEP)]
        return np.concatenate([pack[entries([*pack], "mean")[-1]] for pack in packs])

    return every_layer


def _sorted_loop(texts: list[str], found: LanguageModel, device: torch.device, precision: Precision) -> LastLayer:
    tokenizer, model = found.load(device)
    model = model.to(getattr(torch, precision))

    @torch.inference_mode()
    def loop() -> np.ndarray:
        ids = tokenizer(texts, truncation=True, max_length=LENGTH)["input_ids"]
        batches, parts = _sorted_batches(ids), []
        for rows in batches:
            batch = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt").to(device)
            layers = model(**batch, output_hidden_states=True).hidden_states
            parts.append(torch.stack([mean_pool(layer, batch["attention_mask"].bool()) for layer in layers]).cpu())
        return torch.cat(parts, dim=1).float().numpy()[-1, np.argsort(np.concatenate(batches))]

    return loop


def _sentence_transformers(
    texts: list[str], found: LanguageModel, device: torch.device, precision: Precision
) -> Callable[..., np.ndarray]:
    """`encode` with its defaults. It gives the last layer only."""
    from sentence_transformers import SentenceTransformer

    with quiet(), TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for part in found.load():
            part.save_pretrained(folder)
        model = SentenceTransformer(folder, device=str(device)).to(getattr(torch, precision))
    model.max_seq_length = LENGTH
    return partial(model.encode, texts)


def _sorted_batches(ids: Sequence[Sequence[int]]) -> list[np.ndarray]:
    order = np.argsort([len(row) for row in ids], kind="stable")
    return np.split(order, range(BATCH, len(order), BATCH))
