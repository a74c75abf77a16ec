"""`interpret`: fit T to any network's activations, and let held-out pairs decide how much of a T it may be."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pandas as pd
import torch
from torch import Tensor

from repbook.invertible_interpretation.factors import RESIDUAL, factor_sizes, pair_loss, pair_squares, slices
from repbook.invertible_interpretation.flow import Flow, Vectors
from repbook.invertible_interpretation.interpretation import Interpretation
from repbook.invertible_interpretation.linear import Pairs, Translation, linear_map
from repbook.messages.errors import UserError
from repbook.training import Batch, Job, Recipe, Splits, Task, sweep

BATCH_ROWS = 256
FEWEST_PAIRS = 25
LINEAR = "linear"


@dataclass(frozen=True)
class FactorTask(Task):
    """Fit a flow to the pairs "a" and "b", which should agree where "shared" is true."""

    name: ClassVar[str] = "factors"
    mixed_precision: ClassVar[bool] = False  # An inverse is exact only to the precision of the forward pass.

    latents: int
    blocks: int
    width: int
    sigma: float

    def build(self) -> Flow:
        """A flow whose last rotation undoes the others, so that training starts from the linear map before it."""
        flow = Flow(self.latents, self.blocks, self.width, mixing=True)
        with torch.no_grad():
            last = flow.layers[-1].get_parameter("matrix")
            last.copy_(flow(torch.eye(self.latents))[0] @ last)
        return flow

    def loss(self, model: Any, batch: Batch) -> Tensor:
        return pair_loss(model(batch["a"]), model(batch["b"]), batch["shared"], self.sigma).mean()

    def matrices(self, model: Any) -> list[Tensor]:
        return [weight for weight in model.parameters() if weight.ndim == 2]


def interpret(
    pairs: Pairs,
    *,
    differing: Collection[str] = (),
    blocks: int = 4,
    width: int = 128,
    steps: int = 2000,
    sigma: float = 0.975,
    seed: int = 0,
    device: str = "auto",
    components: int = 256,
) -> Interpretation:
    """Fit T to a hidden layer. For each concept, row i of both arrays [pair, latent] is a pair that agrees in it.

    For a concept named in `differing`, a pair differs in it and agrees in everything else. A fifth of the pairs are
    held out. T starts as a linear map. Flows are then trained for a sixteenth, a quarter and all of `steps`, until the
    held-out loss rises. A flow is kept only if it beats the linear map on every held-out score, and the result's
    `scores` lists them. Of a layer wider than `components`, only that many directions go through the flow. Runs are
    stored, and resume if they are interrupted. The result takes tensors on any device.
    """
    pairs, differing = _checked(pairs, components), [differing] if isinstance(differing, str) else differing
    if unknown := [name for name in differing if name not in pairs]:
        raise UserError(f"differing names '{unknown[0]}', which has no pairs. Use some of: {', '.join(pairs)}.")
    if not 0 < sigma < 1:
        raise UserError(f"sigma is a correlation, above 0 and below 1, not {sigma}.")
    fitted, held_out = _split(pairs, seed)
    z = torch.cat([side for pair in fitted.values() for side in pair])
    components = min(components, z.shape[1])
    mean, matrix, sizes = linear_map(fitted, held_out, factor_sizes(fitted, differing, components), differing)
    sizes[RESIDUAL] = z.shape[1] - sum(sizes.values())
    for name, pair in held_out.items():
        part = _rows({name: pair}, sizes, differing)
        a, b = ((part[side] - mean) @ matrix for side in "ab")
        _check_pairing(name, a, b, part["shared"][0], name in differing)
    train, validation = (_rows(part, sizes, differing) for part in (fitted, held_out))
    # Each coordinate gets the scale at which its share of the loss is least.
    a, b = ((train[side] - mean) @ matrix for side in "ab")
    scale = (2 / pair_squares(a, b, train["shared"], sigma).mean(dim=0).clamp(min=1)).sqrt()
    matrix, a, b = matrix * scale, a * scale, b * scale

    def scores_of(candidate: Interpretation) -> dict[str, float]:
        first, second = (candidate.flow(validation[side]) for side in "ab")
        scores = {"loss": float(pair_loss(first, second, validation["shared"], sigma).mean())}
        for name in differing:
            usual = candidate.factors(z)[name].mean(dim=0)
            erased = (candidate.factors(side) | {name: usual.expand(len(side), -1)} for side in held_out[name])
            scores[f"distance without {name}"] = _distance(*map(candidate.latents, erased))
        return scores

    candidates = {LINEAR: Interpretation(Translation(mean, matrix, components), sizes)}
    scores = {LINEAR: scores_of(candidates[LINEAR])}
    narrow = {"a": a[:, :components], "b": b[:, :components], "shared": train["shared"][:, :components]}
    last = math.inf
    for budget in sorted({math.ceil(steps / share) for share in (16, 4, 1)}) if blocks else ():
        (run,) = sweep([_job(FactorTask(components, blocks, width, sigma), narrow, budget, seed)], device)
        label = f"flow of {budget} steps"
        candidates[label] = Interpretation(Translation(mean, matrix, components, run.model()), sizes)
        scores[label] = scores_of(candidates[label])
        if not scores[label]["loss"] < last:
            break
        last = scores[label]["loss"]
    table = pd.DataFrame(scores).T
    kept = str(table[(table <= table.loc[LINEAR]).all(axis="columns")]["loss"].idxmin())
    for name in differing:
        before, after = _distance(*held_out[name]), scores[kept][f"distance without {name}"]
        if after >= before:
            raise UserError(
                f"Taking '{name}' out does not bring held-out pairs closer: their distance goes from {before:.3g} to "
                f"{after:.3g}. Give more pairs, and check that row i of both arrays differs in that concept alone."
            )
        table.loc["no edit", f"distance without {name}"] = before
    return replace(candidates[kept], scores=table.assign(kept=table.index == kept))


def _check_pairing(name: str, a: Vectors, b: Vectors, shared: Tensor, differs: bool) -> None:
    """Held-out pairs, after the linear map, must agree where they should, and not everywhere."""
    closer = (a - b.roll(1, dims=0))[:, shared].norm(dim=1) - (a - b)[:, shared].norm(dim=1)
    if not closer.mean() > 2.5 * closer.std() / len(closer) ** 0.5:
        raise UserError(
            f"Held-out pairs of '{name}' are no more alike than rows taken at random. Check that row i of one array "
            "belongs with row i of the other, or give more pairs."
        )
    if not differs and 2 * (a * b)[:, ~shared].sum() > (a * a + b * b)[:, ~shared].sum() / 2:
        raise UserError(
            f"The pairs of '{name}' agree in nearly everything, and not in one concept. If they differ in that "
            f"concept alone, add differing=['{name}']."
        )


def _job(task: FactorTask, train: Batch, steps: int, seed: int) -> Job:
    epochs = math.ceil(steps / math.ceil(len(train["a"]) / BATCH_ROWS))
    recipe = Recipe(epochs, BATCH_ROWS, 1e-2, "muon", 0.02, schedule="warmup_linear", clip=100, max_steps=steps)
    return Job(task, replace(recipe, evaluations=1 / epochs), Splits(train), seed, label="T")


def _split(pairs: Pairs, seed: int) -> tuple[Pairs, Pairs]:
    fitted, held_out, generator = {}, {}, torch.Generator().manual_seed(seed)
    for name, (a, b) in pairs.items():
        out, rest = torch.randperm(len(a), generator=generator).tensor_split([len(a) // 5])
        fitted[name], held_out[name] = (a[rest], b[rest]), (a[out], b[out])
    return fitted, held_out


def _rows(pairs: Pairs, sizes: dict[str, int], differing: Collection[str]) -> Batch:
    parts = []
    for name, (a, b) in pairs.items():
        inside = torch.zeros_like(a, dtype=torch.bool)
        inside[:, slices(sizes)[name]] = True
        parts.append({"a": a, "b": b, "shared": ~inside if name in differing else inside})
    return {column: torch.cat([part[column] for part in parts]) for column in parts[0]}


def _distance(a: Vectors, b: Vectors) -> float:
    return float((a - b).norm(dim=1).mean())


def _checked(pairs: Pairs, components: int) -> Pairs:
    if not pairs or RESIDUAL in pairs:
        raise UserError(f"Give pairs for at least one concept, and call none of them '{RESIDUAL}'.")
    if components < 2 * len(pairs):
        raise UserError(f"components must be at least {2 * len(pairs)}, twice the number of concepts.")
    checked = {}
    for name, pair in pairs.items():
        a, b = (torch.as_tensor(side).detach().cpu().float() for side in pair)
        if a.ndim != 2 or a.shape != b.shape:
            raise UserError(f"'{name}' needs two arrays of one shape [pair, latent]; got {a.shape} and {b.shape}.")
        if not (a.isfinite().all() and b.isfinite().all()):
            raise UserError(f"The pairs of '{name}' hold NaN or infinity. Remove those rows.")
        if len(a) < FEWEST_PAIRS:
            raise UserError(f"'{name}' has {len(a)} pairs. Give at least {FEWEST_PAIRS}, as a fifth are held out.")
        checked[name] = a, b
    if len(widths := {a.shape[1] for a, _ in checked.values()}) > 1:
        raise UserError(f"All pairs must come from one layer, but they have the widths {sorted(widths)}.")
    constant = torch.cat([side for pair in checked.values() for side in pair]).std(dim=0) == 0
    if constant.all() or (constant.any() and len(constant) <= components):
        raise UserError(
            f"Dimension {int(constant.nonzero()[0])} never varies, so the layer has no density. Drop it, or take the "
            "activations before the ReLU."
        )
    return checked
