"""Hashing files, and writing so that a crash, a full disk or a second process never leaves half of one."""

import errno
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repbook.messages.errors import UserError
from repbook.settings import environment

PARTIAL = ".partial"


def checksum(content: bytes) -> str:
    """The SHA-256 of some bytes."""
    return hashlib.sha256(content).hexdigest()


def content_of(file: Path) -> str:
    """The `checksum` of a file."""
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace `path` by `content`, or leave it as it was."""
    partial = path.with_name(f".{path.name[:200]}.{uuid.uuid4().hex[:12]}{PARTIAL}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Fail now, and not after the work whose result is to go into this folder."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a missing permission as something that the user can put right."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = f"the disk is full ({error.strerror})" if full else error.strerror or error
        if not path.is_relative_to(environment.cache_dir()):
            raise UserError(
                f"Cannot write to {path}: {cause}. Choose a folder that is writable and has room."
            ) from None
        remedy = "Free some space ('repbook store clear')" if full else "Make that folder writable"
        raise UserError(
            f"Cannot write {path}: {cause}. What was stored before is whole. {remedy} or set REPBOOK_CACHE to another "
            "folder, then run the same command again."
        ) from None
