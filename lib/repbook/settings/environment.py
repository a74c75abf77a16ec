"""What the environment says about where things are kept and how to run.

A notebook runs in a kernel of its own, so the command line hands its flags over as environment variables. The same
variables work under plain papermill and in JupyterLab.
"""

import os
from pathlib import Path

from platformdirs import user_cache_path

from repbook.messages.errors import UserError

CACHE = "REPBOOK_CACHE"
CHECKPOINT_SECONDS = "REPBOOK_CHECKPOINT_SECONDS"
COMPILE = "REPBOOK_COMPILE"
DATA = "REPBOOK_DATA"
FRESH = "REPBOOK_FRESH"
MICRO_BATCH = "REPBOOK_MICRO_BATCH"
ON_TRIAL = "REPBOOK_ON_TRIAL"
OUT = "REPBOOK_OUT"
PRECISION = "REPBOOK_PRECISION"
PUBLISHING = "REPBOOK_PUBLISHING"
REPLAY = "REPBOOK_REPLAY"
REPOSITORY = "REPBOOK_REPOSITORY"
SCHEDULER = "REPBOOK_SCHEDULER"
SIDE_BY_SIDE = "REPBOOK_SIDE_BY_SIDE"
WORKERS = "REPBOOK_WORKERS"
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def _path(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def _flag(variable: str, default: str = "0") -> bool:
    return (os.environ.get(variable) or default).lower() not in {"0", "false", "no"}


def _count(variable: str, least: int = 1) -> int | None:
    value = os.environ.get(variable, "").strip()
    if value and not (value.isdecimal() and int(value) >= least):
        raise UserError(f"{variable}={value} is not valid. Set it to a whole number of at least {least}, or unset it.")
    return int(value) if value else None


def project_dir() -> Path:
    """The folder that holds `_config.yml` and `book/`: the checkout, or the copy inside an installed wheel."""
    package = Path(__file__).resolve().parents[1]
    bundled = package / "_project"
    return bundled if bundled.is_dir() else package.parents[1]


def committed_runs_dir() -> Path:
    """Where the records of the published edition's training runs are."""
    return project_dir() / "book" / "results" / "runs"


def cache_dir() -> Path:
    """The root of the run store."""
    return _path(CACHE) or user_cache_path("repbook")


def data_dir() -> Path | None:
    """The folder of local data sets, if the user named one."""
    return _path(DATA)


def out_dir() -> Path | None:
    """Where this kernel's files go. `repbook run` or `publish` moves them to its output folder if the run succeeds."""
    return _path(OUT)


def fresh() -> bool:
    """Whether stored and committed work is to be ignored."""
    return _flag(FRESH)


def publishing() -> bool:
    """Whether the outputs will be committed, and so must hold no corpus text."""
    return _flag(PUBLISHING)


def on_trial() -> bool:
    """Whether `repbook verify` is running this page, which then reads its published results whatever has changed."""
    return _flag(ON_TRIAL)


def scheduler() -> str | None:
    """The address of the Dask scheduler that runs sweeps, if there is one."""
    return os.environ.get(SCHEDULER) or None


def workers() -> int | None:
    """The most processes that a sweep on this machine may use, if the user set a limit."""
    return _count(WORKERS)


def micro_batch() -> int | None:
    """The most examples in one forward pass, if the user set a limit."""
    return _count(MICRO_BATCH)


def checkpoint_seconds() -> int:
    """The time between a run's checkpoints."""
    seconds = _count(CHECKPOINT_SECONDS, least=0)
    return 30 if seconds is None else seconds


def compiled() -> bool:
    """Whether training is to go through `torch.compile`."""
    return _flag(COMPILE)


def replay() -> bool:
    """Whether a GPU may record a training step and replay it."""
    return _flag(REPLAY, default="1")


def side_by_side() -> int:
    """The most runs that share one GPU."""
    return _count(SIDE_BY_SIDE) or 16


def precision() -> str:
    """The precision of training: auto, float32 or bfloat16."""
    return os.environ.get(PRECISION) or "auto"
