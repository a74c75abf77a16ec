"""The `--out` folder: executed notebooks, their results and exports, and the site."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from repbook.messages.errors import UserError
from repbook.settings import environment
from repbook.store.files import writing
from repbook.store.guard import GuardedFolder, files_in

SITE = "html"


class OutFolder(GuardedFolder):
    """An output folder."""

    def reserve(self, names: Iterable[str] = ()) -> None:
        """Check, before any work, that these files and the site can be written at no loss to the user."""
        book = (environment.project_dir() / "book").resolve()
        if any((self.root / part).resolve().is_relative_to(book) for part in ("book", "results", SITE)):
            raise UserError(f"--out {self.root} would write into the book's own folder. Choose another folder.")
        with self.locked():
            self.refuse_foreign(names)
            if not any(name.startswith(f"{SITE}/") for name in self.listed()):
                self.refuse_foreign([SITE] if (self.root / SITE).is_file() else files_in(self.root / SITE, self.root))
        self.write({})

    def replace_site(self, site: Path) -> None:
        """Put a rendered site in place of the last one."""
        new = {f"{SITE}/{name}" for name in files_in(site, site)}
        with self.locked():
            self.refuse_foreign(new)
            stale = (self.listed().keys() & files_in(self.root / SITE, self.root)) - new
            self.record(dict.fromkeys(new))
            with writing(self.root / SITE):
                shutil.copytree(site, self.root / SITE, dirs_exist_ok=True)
                for name in stale:
                    (self.root / name).unlink()
            self.record({}, stale)
