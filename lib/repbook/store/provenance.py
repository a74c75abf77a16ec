"""The code behind a result. Nothing here names a path, a host or a user."""

import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata

from repbook.settings import environment

PACKAGES = ("repbook", "torch", "numpy", "scikit-learn", "umap-learn", "transformers", "datasets", "plotly")


@cache
def commit() -> str:
    """The checkout's commit, with "+changes" if `lib` differs from it. Empty outside a checkout."""
    root = environment.project_dir()
    if not (root / ".git").exists():
        return ""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        return git("rev-parse", "--short=12", "HEAD") + ("+changes" if git("status", "--porcelain", "lib") else "")
    except (OSError, subprocess.CalledProcessError):
        return ""


def versions() -> dict[str, str]:
    """Python's version and those of the installed packages that can change a number."""
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
