"""What a reader who has only the site needs to run it: the library's wheel, and the way to the repository."""

import os
import re
import zipfile
from importlib import metadata
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from repbook.messages.errors import UserError
from repbook.settings import environment

BRANCH = "main"


def repository() -> str | None:
    """The public address of the book's repository, if it is known."""
    address = os.environ.get(environment.REPOSITORY, "").rstrip("/").removesuffix(".git")
    # An address with a user name or a token in it must not reach a public page.
    if address and not re.fullmatch(r"https://[\w.-]+(:\d+)?(/[\w.~-]+)+", address):
        raise UserError(f"{environment.REPOSITORY} must be a public address, such as https://github.com/owner/name.")
    return address or None


def on_github(address: str) -> bool:
    """Whether a repository is on GitHub, the only host from which Colab opens a notebook."""
    return address.startswith("https://github.com/")


def write_wheel(folder: Path) -> None:
    """Build it from a clone. An installed copy packs its own files again."""
    project = environment.project_dir()
    if (project / "pyproject.toml").is_file():
        list(WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"]))
        return
    installed = metadata.distribution("repbook")
    with zipfile.ZipFile(folder / f"repbook-{installed.version}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr(f"repbook-{installed.version}.dist-info/RECORD", "")
        for file in installed.files or ():
            added = file.name in ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json") or file.suffix == ".pyc"
            if file.parts[0].startswith("repbook") and not added:
                wheel.writestr(str(file), file.read_binary())
