"""What `repbook doctor` prints: versions, devices, compilers, the sources of data, and the result of each check."""

import os
import platform
import shutil
import traceback
from importlib import metadata

import torch

from repbook.doctor import checks, listings
from repbook.store import provenance
from repbook.training.devices import hardware, multiplies_bfloat16, pick_device, why_unusable


def examine(name: str = "auto") -> int:
    """Print the report. The status is 1 if a check fails, 2 if only a copy of some data is damaged, and else 0."""
    print("Versions")
    for package, version in provenance.versions().items():
        print(f"  {package} {version}")
    print(f"  {platform.system()} on {platform.machine()}, torch built for CUDA {torch.version.cuda or 'none'}")

    print("\nDevices")
    print(f"  cpu: {hardware('cpu')}")
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        print(f"  {why_unusable(index) or f'cuda:{index}: {torch.cuda.get_device_name(index)}'}")
    device = pick_device(name)
    print(f"  device={name} uses {device}, which has {'' if multiplies_bfloat16(device) else 'no '}bfloat16 units.")

    print("\nCompilers")
    print(f"  For the CPU kernels: {_installed('numba')}")
    print(f"  For REPBOOK_COMPILE=1, which is optional: {_cpp_compiler()} on a CPU, {_installed('triton')} on CUDA")

    print("\nData sets and models", flush=True)
    status = listings.show_data()

    print(f"\nEach chapter's models on the embedded sample: {device} against the CPU in float32", flush=True)
    passed = [_passes(title, check, device) for title, check in checks.checks_for(device).items()]
    print(f"\n{sum(passed)} of {len(passed)} checks passed.")
    if not all(passed):
        print("Try REPBOOK_PRECISION=float32 or --device cpu. What passes here can be used for the chapters too.")
    return status if all(passed) else 1


def _passes(title: str, check: checks.Check, device: torch.device) -> bool:
    try:
        passed, finding = check(device)
    except Exception as error:  # One model's fault must not hide how the others fare.
        traceback.print_exc()
        passed, finding = False, f"{type(error).__name__}: {error}"
    print(f"  {'ok' if passed else 'FAILED':6}  {title}: {finding}", flush=True)
    return passed


def _installed(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"no {package}"


def _cpp_compiler() -> str:
    """The one that torch looks for."""
    name = os.environ.get("CXX") or {"Windows": "cl", "Darwin": "clang++"}.get(platform.system(), "g++")
    return name if shutil.which(name) else f"no {name}"
