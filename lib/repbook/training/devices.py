"""Which device computes."""

import os
import platform
import re
from functools import cache
from pathlib import Path

import joblib
import torch

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.messages.wording import counted

# CUDA reads this when it starts. By default it has 8 queues, and streams that share one wait for each other.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """The device of that name, or for "auto" the first that works of CUDA, MPS and the CPU."""
    if name == "auto":
        name = _first_that_works()
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda", "mps") or (index and not index.isdecimal()):
        raise UserError(f"There is no device '{name}'. Use auto, cpu, mps, cuda or cuda:N.")
    if kind == "cuda" and not torch.cuda.is_available():
        cause = "no CUDA GPU is visible" if torch.backends.cuda.is_built() else "this torch was built without CUDA"
        raise UserError(f"device={name} was asked for, but {cause}. Use device=cpu or device=auto.")
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"device={name} was asked for, but the GPUs here are cuda:0 to cuda:{count - 1}.")
    if kind == "cuda" and (fault := why_unusable(int(index or 0))):
        raise UserError(f"device={name} was asked for, but {fault}. Use device=auto, or a torch built for this GPU.")
    if kind == "mps" and not torch.backends.mps.is_available():
        raise UserError("device=mps was asked for, but there is no Apple GPU. Use device=cpu or device=auto.")
    return torch.device(name)


def why_unusable(index: int) -> str | None:
    """Why the installed torch cannot compute on this CUDA device, if it cannot.

    Machine code (sm_75) runs on GPUs of its major version from its minor version on. PTX (compute_75) runs on
    any later GPU.
    """
    built = [
        (kind, divmod(int(n), 10)) for kind, n in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))
    ]
    own = torch.cuda.get_device_capability(index)
    if not built or any(version <= own and (kind == "compute" or version[0] == own[0]) for kind, version in built):
        return None  # A build for AMD's GPUs lists neither kind.
    versions = ", ".join(dict.fromkeys(f"{major}.{minor}" for _, (major, minor) in built))
    return (
        f"cuda:{index} ({torch.cuda.get_device_name(index)}) has compute capability {own[0]}.{own[1]}, "
        f"and torch {torch.__version__} has kernels only for {versions}"
    )


def cores() -> int:
    """The cores that this process may use, a container's limit included."""
    return joblib.cpu_count()


def has_bfloat16_units() -> bool:
    """Whether the CPU multiplies bfloat16 matrices in hardware. Any other emulates that, far slower than float32."""
    # The torch that is pinned for ARM cannot say.
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    units = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return bool(units) and torch.backends.mkldnn.is_available()  # oneDNN is what uses them


def multiplies_bfloat16(device: torch.device) -> bool:
    """Whether the device has hardware for products of bfloat16 matrices."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # torch asks about the current GPU.
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and has_bfloat16_units()


def synchronise(device: torch.device) -> None:
    """Wait for the device's queued work, before a clock is read."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def hardware(device: str | torch.device = "cpu", threads: int | None = None) -> str:
    """Describe a device and, for a CPU, the threads in use."""
    chosen = pick_device(str(device))
    if chosen.type == "cuda":
        return torch.cuda.get_device_name(chosen)
    if chosen.type == "mps":
        return f"Apple GPU ({platform.machine()})"
    return f"{_processor()}, {counted(threads or torch.get_num_threads(), 'thread')}"


@cache
def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    if listing.exists() and (match := re.search(r"model name\s*:\s*(.+)", listing.read_text())):
        return " ".join(re.sub(r"\((R|TM)\)", "", match[1]).split())
    return f"{platform.processor() or platform.machine()} CPU"


def _first_that_works() -> str:
    causes = [why_unusable(index) for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    if not causes:
        return "mps" if torch.backends.mps.is_available() else "cpu"
    if not any(causes):
        return "cuda"  # With no number, so that a sweep uses them all.
    name = f"cuda:{causes.index(None)}" if None in causes else "cpu"
    _say_once(f"Using {name}, because {'; '.join(filter(None, causes))}.")
    return name


_say_once = cache(notify)
