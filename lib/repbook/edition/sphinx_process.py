"""Run Sphinx in a process of its own.

The extension that reads `_toc.yml` inspects every object in its process. A dead weak reference among a caller's
objects would stop the build, and the leftovers of an earlier build would be taken for its own.
"""

import subprocess
import sys
from pathlib import Path

WARNED = 3  # Python itself exits with 1 and 2.


def run(source: Path, site: Path, *, strict: bool) -> int:
    """Build `source` into `site`. Returns 0, or `WARNED` if it was written with warnings, or else a failure's status.

    Warnings count only if the build is `strict`.
    """
    arguments = [str(source), str(site), "strict" if strict else "lenient"]
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, *arguments]
    done = subprocess.run(command, stderr=subprocess.PIPE, encoding="utf-8", errors="replace")
    sys.stderr.write(done.stderr)
    return done.returncode


def _build(source: str, site: str, mode: str) -> int:
    from jupyter_book.sphinx import build_sphinx

    status = build_sphinx(
        Path(source),
        Path(site),
        noconfig=True,
        path_config=Path(source, "_config.yml"),
        confoverrides={"external_toc_path": Path(source, "_toc.yml").as_posix(), "latex_individualpages": False},
        quiet=True,
        warningiserror=mode == "strict",
        keep_going=True,
    )
    if isinstance(status, BaseException):
        return 1
    return WARNED if status else 0


if __name__ == "__main__":
    sys.exit(_build(*sys.argv[1:]))
