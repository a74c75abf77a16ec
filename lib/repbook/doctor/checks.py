"""Each chapter's models, run briefly on a device and on the CPU. They need no network, and store no run."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from repbook.data import load_images, load_tweets
from repbook.edition.models import page_models
from repbook.pretrained.extraction import POOLINGS, extract, tokenise
from repbook.pretrained.language_models import tiny_model
from repbook.pretrained.precision import accelerate, pick_precision
from repbook.training import Classify, Execution, Job, Recipe, Splits, Task, evaluate
from repbook.training.execution import borrowed
from repbook.training.lanes import has_lanes
from repbook.training.loop import Loop
from repbook.training.stepping import Stepper
from repbook.weight_clustering import Settings, corpus

Check = Callable[[torch.device], tuple[bool, str]]
"""Whether a device passes, and the figures that say so."""

CPU = torch.device("cpu")
RECIPE = Recipe(6, 32, 1e-2, "muon", 0.02, schedule="warmup_linear", max_steps=120, evaluations=1 / 6)

LOSS_MARGIN = 0.3
"""A share of the fall in the CPU's loss. Each device draws its own dropout and augmentation, so no run is a copy."""
VECTOR_MARGIN = 0.05
"""A share of the vectors' length. It leaves room for bfloat16."""
REPLAYED_STEPS, REPLAY_MARGIN = 20, 1e-3
"""Some of a GPU's kernels add their terms in no fixed order, so even two ordinary runs differ a little."""


def trains_alike(make_job: Callable[[], Job], device: torch.device) -> tuple[bool, str]:
    """From the same weights and batches, the device must lower the validation loss about as far as the CPU does."""
    job, plain = make_job(), Execution(micro_batch=None, compile=False, precision="float32")
    start = Stepper(job, CPU, plain)
    before = evaluate(job.task, start.model, start.data.validation)["loss"].mean().item()
    (expected, _), (found, precision) = _trained(job, CPU, plain), _trained(job, device, Execution())
    finding = f"the loss went from {before:.3f} to {found:.3f} in {precision} (CPU: {expected:.3f})"
    return abs(found - expected) < LOSS_MARGIN * (before - expected), finding


def embeds_alike(device: torch.device) -> tuple[bool, str]:
    """A frozen model must give each text the same vectors at every layer."""
    found, precision = tiny_model("bert", layers=2), pick_precision("auto", device)
    (tokenizer, plain), (_, fast) = found.load(CPU), found.load(device)
    accelerate(fast, precision)
    ids, _ = tokenise(load_tweets("irony", "smoke").splits["train"].texts[:32], tokenizer, 64)
    expected, vectors = (extract(ids, model, POOLINGS, 32)["mean"] for model in (plain, fast))
    error = float((np.linalg.norm(vectors - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max())
    return error < VECTOR_MARGIN, f"the vectors in {precision} differ from the CPU's by at most {error:.2%}"


def replays_alike(device: torch.device) -> tuple[bool, str]:
    """A step that is recorded and replayed must give the losses of the same step taken in the ordinary way."""
    job, losses = _vit_job(), {}
    for replay in (False, True):
        with borrowed(device):
            stepper = Stepper(job, device, Execution(precision="float32", replay=replay))
            with stepper.lane.turn():
                losses[replay] = torch.stack([stepper.advance() for _ in range(REPLAYED_STEPS)]).cpu()
    if not (stepper.replay and stepper.replay.graph):
        return False, f"the step was not recorded, because {stepper.replay and stepper.replay.refusal}"
    error = (losses[True] - losses[False]).abs().max().item()
    return error < REPLAY_MARGIN, f"over {REPLAYED_STEPS} steps, the losses differ by at most {error:.2g}"


def _trained(job: Job, device: torch.device, execution: Execution) -> tuple[float, str]:
    with TemporaryDirectory(prefix="repbook-") as folder, borrowed(device):
        loop = Loop(job, Path(folder), device, 1, execution)
        while not loop.take_turn(threading.Event()):
            continue
    return loop.history.curve["validation/loss"][-1], loop.stepper.precision


def _image_job(task: Task, name: str) -> Job:
    return Job(task, RECIPE, load_images(name, "smoke").splits(256, 640, 128))


def _readout_job() -> Job:
    page = page_models("class-token")
    return _image_job(Classify(page.Transformer, page.class_token, 10), "mnist")


def _flow_job() -> Job:
    """Pairs of vectors that nearly agree in their first two dimensions."""
    z = torch.randn(896, 2, 8, generator=torch.Generator().manual_seed(0))
    z[:, 1, :2] = z[:, 0, :2] + 0.1 * z[:, 1, :2]
    columns = {"z": z, "deviation": torch.zeros_like(z), "shared": (torch.arange(8) < 2).expand(len(z), -1)}
    validation, train = ({name: each.tensor_split([256])[part] for name, each in columns.items()} for part in (0, 1))
    return Job(page_models("invertible-interpretation").FitT(8, 2, 16, True, 0.9), RECIPE, Splits(train, validation))


def _autoencoder_job() -> Job:
    return _image_job(page_models("invertible-interpretation").Autoencode(16), "mnist")


def _language_job() -> Job:
    settings = Settings.resolve(profile="smoke")
    text = corpus.tokenise_corpus(settings)
    page = page_models("weight-clustering")
    task = page.NextToken(len(text.vocabulary), settings.width, settings.hidden, settings.heads)
    return Job(task, RECIPE, corpus.in_windows(text, settings.context))


def _vit_job() -> Job:
    return _image_job(page_models("vit-sweep").ViTTask(16, 4, depth=2, flips=False), "cifar10")


def _hybrid_job() -> Job:
    return _image_job(page_models("vit-sweep").CNNTask((4, 8, 16, 16), (1, 2, 4), depth=1, shift=2), "cifar10")


CHECKS: dict[str, Check] = {
    "class-token, one attention layer": partial(trains_alike, _readout_job),
    "invertible-interpretation, autoencoder": partial(trains_alike, _autoencoder_job),
    "invertible-interpretation, T": partial(trains_alike, _flow_job),
    "vit-sweep, patches": partial(trains_alike, _vit_job),
    "vit-sweep, convolutional stem": partial(trains_alike, _hybrid_job),
    "layer-embeddings, a tiny BERT": embeds_alike,
    "weight-clustering, bilinear transformer": partial(trains_alike, _language_job),
}


def checks_for(device: torch.device) -> dict[str, Check]:
    """The chapters' checks, and that of replay on a device that uses it."""
    return CHECKS | ({"replay of a recorded step": replays_alike} if has_lanes(device) and Execution().replay else {})
