"""The record of a finished run, and the layout of the store. Needs no torch."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from repbook.messages.errors import UserError
from repbook.settings import environment

FORMAT = 1
RECORD = "record.json"
CHECKPOINTS = "checkpoint-*.safetensors"


class Record(BaseModel):
    """What a run was asked to do and what came of it.

    Attributes:
        curve: Columns "step", "epoch", "train/loss" (the mean since the last row) and "validation/<measure>".
        scores: What the task's `score` returned.
        seconds: Time on the clock, over all of the run's resumptions. `cpu_seconds` is processor time. Runs that share
            a GPU share both equally, and `side_by_side` is the most that did.
        digest: A hash of the final weights.
        shards: The SHA-256 of each file of weights beside the record, by name. Empty if the weights are not kept.
        code: The fingerprint of the task's code. Empty if it was not recorded, or if all of that code is repbook's.
        library: A hash of the code of repbook's behind the run. Empty if it was not recorded.
        precision: The arithmetic of the forward pass, "float32" or "bfloat16". Empty if it was not recorded.
        micro_batch: The most examples in one forward pass, if there was a limit.
        carried_from: If the run was trained with an earlier form of its model, shown to be equivalent, that run's key.
        files: A hash of each file or folder that the task's code read, by the name that it used. None if not recorded.
        columns: The names of the training split's columns, in their order. None if they were not recorded.
        restorable: Whether a newly built model with the run's weights gave the loss of the model that was trained.
    """

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    key: str
    label: str
    configuration: dict[str, Any]
    curve: dict[str, list[float]]
    scores: dict[str, Any]
    parameters: int
    steps: int
    seconds: float
    cpu_seconds: float
    hardware: str
    commit: str
    versions: dict[str, str]
    digest: str
    shards: dict[str, str] = {}
    code: str = ""
    library: str = ""
    precision: str = ""
    micro_batch: int | None = None
    carried_from: str = ""
    files: dict[str, str] | None = None
    columns: list[str] | None = None
    side_by_side: int = 1
    restorable: bool = True

    @property
    def on_cpu(self) -> bool:
        """Whether a CPU trained the run. On a GPU, processor time is no measure of its cost."""
        return self.hardware.endswith((" thread", " threads"))

    def encode(self) -> bytes:
        """JSON with one field to a line."""
        lines = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in self.model_dump().items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_record(path: Path) -> Record:
    """Read a record. Damage is a `ValueError`; a format from a later release is a `UserError`."""
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and isinstance(content.get("format"), int):
        check_format(content["format"], FORMAT, path)
    return Record.model_validate(content)


def check_format(found: int, known: int, path: Path) -> None:
    """Refuse, rather than overwrite, what a later release stored."""
    if found > known:
        raise UserError(f"{path} has format {found}, and this repbook reads up to {known}. Upgrade repbook.")


def checkpointed_steps(folder: Path) -> int:
    """How far the newest checkpoint in a run's folder has come, or 0 if there is none."""
    return max((int(path.name.split("-")[1]) for path in folder.glob(CHECKPOINTS)), default=0)


def runs_dir() -> Path:
    """The store's folder of training runs, with one folder for each."""
    return environment.cache_dir() / "runs"


def arrays_dir() -> Path:
    """The store's folder of computed arrays, with one file for each set."""
    return environment.cache_dir() / "arrays"
