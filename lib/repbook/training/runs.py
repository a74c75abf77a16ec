"""Finished runs: finding one in the store or the published edition, and keeping it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from torch import Tensor

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.settings import environment
from repbook.store.files import checksum, content_of, write_atomically
from repbook.store.locks import locked
from repbook.store.records import RECORD, Record, read_record, runs_dir
from repbook.training import checkpoints
from repbook.training.devices import pick_device
from repbook.training.earlier import why_wrong
from repbook.training.job import Job

SHARD_BYTES = 3_500_000
Origin = Literal["trained", "stored", "committed"]


@dataclass(frozen=True, eq=False)
class Run:
    """A finished job. `origin` says whether it was trained now, or read from the store or the published edition."""

    job: Job
    record: Record
    origin: Origin
    folder: Path

    @property
    def digest(self) -> str:
        """A hash of the weights, to key whatever is computed from them."""
        return self.record.digest

    @property
    def fingerprint(self) -> str:
        """What `measure_once` knows a run by, even if its weights are not at hand: their hash, the job and its data."""
        return f"{self.digest} {self.job.key} {self.job.data.fingerprint}"

    def model(self, device: str | torch.device = "cpu") -> Any:
        """A new copy of the trained model, frozen and in evaluation mode."""
        job, record = self.job, self.record
        if not record.shards:
            raise UserError(
                f"The published edition has the scores of {job.title} but not its weights. "
                "Run with --fresh (or REPBOOK_FRESH=1) to train it here."
            )
        if not record.restorable:
            raise UserError(
                f"The model of {job.title} cannot be rebuilt as it was scored. After it was built, it got a part that "
                "is neither a weight nor a number, such as a fitted object or a new layer. Make every layer in "
                "__init__, and keep what is computed later in tensors."
            )
        if change := job.current().change_since(job.code, job.library, None, record.files or {}, self.folder):
            notify(
                f"{change} that {job.title} uses has changed, so its weights may not suit the model. Train it again."
            )
        return job.model_with(self.weights(), pick_device(device))

    def weights(self) -> dict[str, Tensor]:
        """The tensors in the run's files."""
        return {
            name: own for content in self.shards().values() for name, own in safetensors.torch.load(content).items()
        }

    def shards(self) -> dict[str, bytes]:
        """The files of weights, by name."""
        try:
            return {name: (self.folder / name).read_bytes() for name in self.record.shards}
        except FileNotFoundError:
            raise UserError(f"{self.job.title} has been removed from the store. Ask for it again.") from None

    def export(self, folder: Path) -> None:
        """Copy the record into a folder of its own under `folder`, with the weights if the job publishes them."""
        keep(Path(folder) / self.job.key, self.record, self.shards() if self.job.publish_weights else {})


def find(job: Job) -> Run | None:
    """The job's finished run: the store's if it has one, else the published edition's."""
    if run := stored(job, quiet=False):
        return run
    committed = (_open(job, folder, "committed") for folder in environment.committed_runs_dir().glob(f"*/{job.key}"))
    return next(filter(None, committed), None)


def stored(job: Job, quiet: bool = True) -> Run | None:
    """The job's finished run in the store."""
    found = (_open(job, runs_dir() / key, "stored", quiet) for key in dict.fromkeys([job.key, job.earlier_key]))
    return next(filter(None, found), None)


def put(job: Job, record: Record, weights: Mapping[str, Tensor]) -> Run:
    """Put a run that has just been trained into the store. The caller holds its lock."""
    folder = runs_dir() / job.key
    return Run(job, keep(folder, record, _shard(weights)), "trained", folder)


def adopt(job: Job, record: Record, shards: Mapping[str, bytes]) -> Run:
    """Put a run that another machine trained into this one's store."""
    folder = runs_dir() / job.key
    with locked(folder, lambda: None):
        return Run(job, keep(folder, record, shards), "trained", folder)


def keep(folder: Path, record: Record, shards: Mapping[str, bytes]) -> Record:
    """Write weights, then the record that makes them count, and only then remove what they replace."""
    record = record.model_copy(update={"shards": {name: checksum(content) for name, content in shards.items()}})
    for name, content in shards.items():
        write_atomically(folder / name, content)
    write_atomically(folder / RECORD, record.encode())
    checkpoints.discard(folder)
    for path in folder.glob("weights-*.safetensors"):
        if path.name not in shards:
            path.unlink()
    return record


def _open(job: Job, folder: Path, origin: Origin, quiet: bool = False) -> Run | None:
    if not (folder / RECORD).is_file():
        return None
    say = (lambda _: None) if quiet else notify
    try:
        run = Run(job, record := read_record(folder / RECORD), origin, folder)
        if origin == "committed" and not all((folder / name).exists() for name in record.shards):
            return None  # A wheel carries no weights.
        whole = all(content_of(folder / name) == expected for name, expected in record.shards.items())
    except (ValueError, FileNotFoundError):
        whole = False
    if cause := _why_stale(run) if whole else f"Its folder {folder.name} is damaged":
        say(f"The {origin} run of {job.title} is not used. {cause}.")
        return None
    if job.code and not record.code:
        say(
            f"{job.title} was stored without a fingerprint of its code, and is used as it is. If the task has been "
            f"edited since, remove the run: repbook store clear {job.key}"
        )
    return run


def _why_stale(run: Run) -> str | None:
    job, record = run.job, run.record
    if change := job.change_since(record.code, record.library, record.columns, record.files, run.folder / RECORD):
        return f"{change} has changed since it was trained"
    return why_wrong(job, record, run.weights) if run.origin == "stored" and record.columns is None else None


def _shard(weights: Mapping[str, Tensor]) -> dict[str, bytes]:
    groups: list[dict[str, Tensor]] = [{}]
    for name, value in weights.items():
        if groups[-1] and sum(held.nbytes for held in groups[-1].values()) + value.nbytes > SHARD_BYTES:
            groups.append({})
        groups[-1][name] = value
    return {f"weights-{checksum(content)[:12]}.safetensors": content for content in map(checkpoints.serialise, groups)}
