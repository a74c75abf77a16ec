"""The checkpoints of an unfinished run: safetensors files named by their step and their own hash."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from repbook.messages.progress import notify
from repbook.store.files import PARTIAL, checksum, write_atomically
from repbook.store.records import CHECKPOINTS, check_format

FORMAT = 1


class Checkpoint(NamedTuple):
    """Tensors on the CPU, and the JSON notes that were saved with them."""

    tensors: dict[str, Tensor]
    notes: dict[str, Any]


def serialise(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The safetensors form of tensors from any device, tied or not."""
    copies = {name: t.detach().cpu().clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def save(folder: Path, step: int, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """Add a checkpoint, and only then drop all but the last two."""
    content = serialise(tensors, {"format": str(FORMAT), "notes": json.dumps(notes)})
    write_atomically(folder / f"checkpoint-{step:010d}-{checksum(content)[:16]}.safetensors", content)
    for old in sorted(folder.glob(CHECKPOINTS))[:-2]:
        old.unlink()


def latest(folder: Path) -> Checkpoint | None:
    """The newest checkpoint that is whole. A damaged one is reported and removed."""
    for path in sorted(folder.glob(CHECKPOINTS), reverse=True):
        content = path.read_bytes()
        if path.stem.endswith(checksum(content)[:16]):
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata()
            check_format(int(metadata["format"]), FORMAT, path)
            return Checkpoint(safetensors.torch.load(content), json.loads(metadata["notes"]))
        path.unlink()
        instead = "Using the one before it" if any(folder.glob(CHECKPOINTS)) else "Starting the run again"
        notify(f"The checkpoint {folder.name}/{path.name} is truncated or corrupt. {instead}.")
    return None


def discard(folder: Path) -> None:
    """Remove a run's checkpoints, and whatever a killed process left half written."""
    for path in [*folder.glob(CHECKPOINTS), *folder.glob(f".*{PARTIAL}")]:
        path.unlink()
