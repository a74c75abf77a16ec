"""A folder that repbook shares with its user. It lists the files that repbook wrote, and no other is ever replaced."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, Timeout

from repbook.messages.errors import UserError
from repbook.messages.progress import notify
from repbook.store.files import write_atomically, writing

MANIFEST = ".repbook-files.json"
LOCK = ".repbook-lock"


class GuardedFolder:
    """A folder whose files are named by their relative POSIX paths."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()

    def locked(self) -> AcquireReturnProxy:
        """For a `with` block, keep other threads and commands from changing the folder and its one list of files."""
        with writing(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            return FileLock(self.root / LOCK, is_singleton=True).acquire()

    def listed(self) -> dict[str, str | None]:
        """The files that repbook wrote, each with the hash of its content where that was recorded."""
        try:
            manifest = json.loads((self.root / MANIFEST).read_text(encoding="utf-8"))
            return dict.fromkeys(manifest["files"]) | manifest.get("sha256", {})
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def owned(self, name: str) -> Path | None:
        """The path of a file that repbook wrote, if it is still there."""
        path = self.root / name
        return path if name in self.listed() and path.is_file() else None

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Raise a `UserError` if writing one of these files would destroy something of the user's."""
        listed = self.listed()
        for name in sorted(names):
            if not os.path.lexists(path := self.root / name):
                continue
            if name not in listed:
                raise UserError(f"{path} was not written by repbook. Move it, or choose another output folder.")
            if listed[name] not in (None, _hash(path)) and path.suffix != ".csv":
                raise UserError(f"{path} has changed since repbook wrote it. Move it, or choose another output folder.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder on the same disk, in which files wait for `take`. What is left in it is removed.

        Its owner holds a lock beside it, so one whose lock is free was left by a run that was killed.
        """
        with self.locked(), writing(self.root):
            for path in self.root.glob(f".staging-*{LOCK}"):
                with suppress(Timeout):
                    _discard(FileLock(path).acquire(blocking=False).lock)
            stage = Path(tempfile.mkdtemp(prefix=".staging-", dir=self.root))
            lock = FileLock(f"{stage}{LOCK}").acquire().lock
        try:
            yield stage
        finally:
            _discard(lock)

    def take(self, stage: Path, obsolete: Iterable[str] = ()) -> None:
        """Move every staged file in and remove the obsolete ones. If one of them is refused, nothing changes."""
        hashes = {name: _hash(stage / name) for name in staged(stage)}
        with self.locked(), writing(self.root):
            gone = {name for name in obsolete if name not in hashes and self.owned(name)}
            self.refuse_foreign([*hashes, *gone])
            self._keep_edited([*hashes, *gone])
            for name in hashes:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            # Until every file has arrived, the old content and the new are both repbook's.
            self.record(dict.fromkeys(hashes))
            for name in hashes:
                (stage / name).replace(self.root / name)
            for name in gone:
                (self.root / name).unlink(missing_ok=True)
            self.record(hashes, gone)

    def _keep_edited(self, names: Iterable[str]) -> None:
        """A table is there to be sorted and saved, so one that has changed is renamed, and stops no run."""
        listed = self.listed()
        for name in names:
            if (path := self.root / name).is_file() and listed[name] not in (None, _hash(path)):
                copies = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
                kept = path.rename(next(copy for copy in copies if not os.path.lexists(copy)))
                notify(f"You had changed {path.name}, so it is kept as {kept}")

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all of these files, or none."""
        with self.staging() as stage:
            for name, content in files.items():
                write_atomically(stage / name, content)
            self.take(stage)

    def record(self, added: Mapping[str, str | None], removed: Iterable[str] = ()) -> None:
        """Change the list of repbook's files. The caller holds the lock."""
        listed = {**self.listed(), **added}
        names = sorted(listed.keys() - set(removed))
        manifest = {"format": 1, "files": names, "sha256": {name: listed[name] for name in names if listed[name]}}
        write_atomically(self.root / MANIFEST, json.dumps(manifest, indent=0).encode())


def export_files(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write a notebook's files into `folder`, and return their paths. A file of the user's is never replaced."""
    with exporting(folder) as stage:
        for name, content in files.items():
            write_atomically(stage / name, content)
    return [folder / name for name in files]


@contextmanager
def exporting(folder: Path, replaced: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder, whose files all move into `folder` at the end, or none if one would replace a user's.

    Those of the `replaced` files that an earlier export wrote, and this one does not, are removed.
    """
    # An output folder keeps one list, above its `results`, whether `repbook run` or JupyterLab writes there.
    root, inner = (folder.parent, "results") if folder.name == "results" else (folder, "")
    guarded = GuardedFolder(root)
    with guarded.staging() as stage:
        with writing(folder):
            (stage / inner).mkdir(exist_ok=True)
            yield stage / inner
        guarded.take(stage, [Path(inner, name).as_posix() for name in replaced])


def staged(stage: Path) -> list[str]:
    """The files that wait in a staging folder."""
    return [name for name in files_in(stage, stage) if name not in (MANIFEST, LOCK)]


def files_in(folder: Path, base: Path) -> list[str]:
    """Every file below `folder`, by its path from `base`."""
    return [path.relative_to(base).as_posix() for path in folder.rglob("*") if path.is_file()]


def _discard(lock: BaseFileLock) -> None:
    """Remove a staging folder, and then its lock, which the caller holds."""
    shutil.rmtree(lock.lock_file.removesuffix(LOCK), ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


def _hash(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
