"""From `-p NAME=VALUE` to checked settings for each chapter or notebook, before any work starts."""

import ast
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pprint import pformat
from typing import Any

from repbook.edition.chapters import Chapter
from repbook.edition.own_notebooks import OwnNotebook
from repbook.messages.errors import UserError
from repbook.messages.wording import suggestion
from repbook.settings import PROFILES, ChapterSettings

TAG_A_CELL = "Give it a value in a cell of the notebook, and tag that cell 'parameters'."


@dataclass(frozen=True)
class Request:
    """A chapter to execute, with its checked settings."""

    chapter: Chapter
    settings: ChapterSettings

    @property
    def name(self) -> str:
        """What messages and the results file call it."""
        return self.chapter.name

    @property
    def page(self) -> str:
        """Its path in the output folder and in the site, without a suffix."""
        return self.chapter.page

    @property
    def parameters(self) -> dict[str, Any]:
        """What papermill injects: the profile, and whatever differs from it."""
        return {"profile": self.settings.profile, **self.settings.changes()}


def described(cell: str, kind: type[ChapterSettings], values: Mapping[str, Any] | None = None) -> str:
    """A chapter's parameters cell, with each one's description above it, and with a run's `values` if given."""
    lines = []
    for statement in (node for node in ast.parse(cell).body if isinstance(node, ast.Assign)):
        name, value = ast.unparse(statement.targets[0]), ast.unparse(statement.value)
        if values and name in values:
            value = pformat(values[name], width=85 - len(name), compact=True)
        if field := kind.model_fields.get(name):  # A reader's run by an earlier release may have others.
            lines += [f"# {line}" for line in textwrap.wrap(field.description or "", 86)]
        lines.append(f"{name} = {value}")
    return "\n".join(lines)


def parse(assignments: Sequence[str], profile: str | None = None) -> dict[str, str]:
    """Split `NAME=VALUE` pairs. Values stay text: each chapter's settings know what type they should be."""
    given = {} if profile is None else {"profile": profile}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        name = name.strip()
        if not equals or not name:
            raise UserError(f"'-p {assignment}' is not of the form NAME=VALUE. Write, for example, -p seed=1.")
        if given.setdefault(name, value) != value:
            raise UserError(f"'{name}' is given twice, as {given[name]} and as {value}. Keep one.")
    return given


def plan(chapters: Sequence[Chapter], given: Mapping[str, str], own: Sequence[OwnNotebook] = ()) -> list[Request]:
    """Give each parameter to the chapters that have it. One that no chapter and none of `own` has is an error."""
    kinds = {chapter: chapter.settings() for chapter in chapters}
    known = {"profile"}.union(*(kind.model_fields for kind in kinds.values()), *(mine.defaults for mine in own))
    names = [*(chapter.name for chapter in chapters), *(mine.path.name for mine in own)]
    for name in given:
        if name not in known:
            who = f"{names[0]} has no" if len(names) == 1 else "None of these has a"
            hint = suggestion(name, sorted(known), "parameters") if len(known) > 1 else TAG_A_CELL
            raise UserError(f"{who} parameter '{name}'. {hint}")
    if own and (profile := given.get("profile", "quick")) not in PROFILES:
        raise UserError(f"profile={profile} is not valid. {suggestion(profile, PROFILES, 'profiles')}")
    return [Request(chapter, kind.resolve(**kind.takes(given, len(names) == 1))) for chapter, kind in kinds.items()]
