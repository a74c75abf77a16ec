"""Where and how a run executes. None of this is part of its key: it changes speed and rounding, not the experiment."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.training.devices import has_bfloat16_units, multiplies_bfloat16
from repbook.training.randomness import rewound

PRECISIONS = ("auto", "float32", "bfloat16")

# A CPU's faster matrix products have a fixed cost for each call and each cast. These are the sizes from which they won,
# for a model's average weight matrix: its number of entries, and its operations in one forward and backward pass.
LARGE_ENTRIES, LARGE_FLOPS = 5000, 2e7

# The random generator and the thread count belong to the process, so its threads take turns at training.
_TURN = threading.RLock()


@dataclass(frozen=True)
class Execution:
    """Options of the machine rather than of the experiment. The defaults come from the environment.

    Attributes:
        micro_batch: Accumulate each batch's gradient over pieces of at most this many examples.
        compile: Pass the loss through `torch.compile`, and go on without it if that fails.
        precision: "auto" is bfloat16 autocast and TF32 on a CUDA device that has them, bfloat16 for a large enough
            model on a CPU that has units for it, and float32 elsewhere.
        replay: On CUDA, record a step once and replay it, unless the step does something that a recording would miss.
        side_by_side: The most runs of a sweep that share one CUDA device.
        checkpoint_seconds: The time between checkpoints.
        fresh: Ignore stored and committed runs.
    """

    micro_batch: int | None = field(default_factory=environment.micro_batch)
    compile: bool = field(default_factory=environment.compiled)
    precision: str = field(default_factory=environment.precision)
    checkpoint_seconds: float = field(default_factory=environment.checkpoint_seconds)
    fresh: bool = field(default_factory=environment.fresh)
    replay: bool = field(default_factory=environment.replay)
    side_by_side: int = field(default_factory=environment.side_by_side)

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise UserError(f"There is no precision '{self.precision}'. Use one of: {', '.join(PRECISIONS)}.")
        if self.micro_batch is not None and self.micro_batch < 1:
            raise UserError(f"A micro-batch needs at least one example, not {self.micro_batch}.")
        if self.side_by_side < 1:
            raise UserError(f"side_by_side must be at least 1, not {self.side_by_side}.")

    def uses_bfloat16(self, device: torch.device, large: bool = False) -> bool:
        """Whether the forward pass runs under bfloat16 autocast on this device. `large` is from `is_large`."""
        if self.precision == "auto":
            return multiplies_bfloat16(device) and (device.type == "cuda" or large)
        return self.precision == "bfloat16"


def is_large(weights: Sequence[Tensor], flops: float) -> bool:
    """Whether a model whose pass takes `flops` operations gains from a CPU's faster matrix products."""
    entries = [weight.numel() for weight in weights if weight.ndim > 1]
    return sum(entries) > LARGE_ENTRIES * len(entries) and flops > LARGE_FLOPS * len(entries)


@contextmanager
def onednn_products() -> Iterator[None]:
    """Let oneDNN multiply float32 matrices, which on AMD's CPUs it does much faster than torch's default, MKL."""
    usual = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(usual)


@cache
def onednn_keeps_float32() -> bool:
    """Whether `onednn_products` loses nothing here. Its switch also permits rounding to bfloat16, which AMX does."""
    if not has_bfloat16_units() or torch.cpu.get_capabilities().get("amx_bf16"):
        return False
    matrix = torch.full((256, 256), 1 + 2**-20, dtype=torch.float32)
    with onednn_products():
        return torch.equal(matrix @ torch.eye(256, dtype=torch.float32), matrix)


def out_of_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is a lack of memory. Only CUDA's has a class of its own in torch."""
    if error is None:
        return False
    worded = isinstance(error, RuntimeError) and re.search("out of memory|DefaultCPUAllocator", str(error))
    return bool(worded) or isinstance(error, torch.OutOfMemoryError | MemoryError) or out_of_memory(error.__context__)


@contextmanager
def allow_tf32(allowed: bool) -> Iterator[None]:
    """Let a GPU round the factors of its float32 products and convolutions, or forbid that."""
    usual_precision, usual_tf32 = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    torch.backends.cudnn.allow_tf32 = allowed  # Convolutions have a switch of their own, which is on by default.
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(usual_precision)
        torch.backends.cudnn.allow_tf32 = usual_tf32


@contextmanager
def borrowed(device: torch.device) -> Iterator[None]:
    """Let training set torch's global switches, and leave them, and the random state, as they were found."""
    with _TURN, rewound(device), torch.enable_grad():
        threads = torch.get_num_threads()
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(threads)
