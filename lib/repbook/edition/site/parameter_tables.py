"""The `parameter-table` directive: parameters as the settings classes define them, so that the guide cannot drift."""

import json
from collections.abc import Mapping
from typing import Any

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from repbook.edition.chapters import CHAPTERS
from repbook.settings import PROFILES, ChapterSettings

KINDS = {"integer": "a whole number", "number": "a number", "string": "text", "boolean": "true or false"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class ParameterTable(SphinxDirective):
    """The parameters that all chapters have, then a section for each chapter's own."""

    def run(self) -> list[nodes.Node]:
        shared = list(ChapterSettings.model_fields)
        parts = ["## Every chapter", describe(ChapterSettings, shared)]
        for chapter in CHAPTERS:
            kind = chapter.settings()
            parts += [f"## {chapter.name}", describe(kind, [name for name in kind.model_fields if name not in shared])]
        return self.parse_text_to_nodes("\n\n".join(parts), allow_section_headings=True)


def describe(kind: type[ChapterSettings], names: list[str]) -> str:
    """A Markdown definition list: each parameter's meaning, what it accepts, and its value in each profile."""
    schema = kind.model_json_schema()
    values = {profile: kind.resolve(profile=profile).model_dump(mode="json") for profile in PROFILES}
    entries = []
    for name in names:
        typed = {profile: f"`{as_typed(values[profile][name])}`" for profile in PROFILES}
        if name == "profile" or len(set(typed.values())) == 1:
            usual = f"default {typed['quick']}"
        else:
            usual = " · ".join(f"{profile} {value}" for profile, value in typed.items())
        accepts = accepted(schema["properties"][name])
        meaning = " ".join((kind.model_fields[name].description or "").split()).replace("<", "&lt;")
        entries.append(f"`{name}`\n: {meaning}\n\n  *Takes* {accepts}. *Values:* {usual}")
    return "\n\n".join(entries)


def as_typed(value: Any) -> str:
    """A value as it is written after `-p NAME=`."""
    if value is None or value in ("", []):
        return "(not set)"
    if isinstance(value, list):
        return ",".join(map(as_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def accepted(schema: Mapping[str, Any]) -> str:
    """A JSON schema in words."""
    if "anyOf" in schema:
        return " or ".join(accepted(option) for option in schema["anyOf"] if option.get("type") != "null")
    if choices := schema.get("enum"):
        return "one of " + ", ".join(f"`{as_typed(choice)}`" for choice in choices)
    if schema.get("type") == "array":
        return f"a list, each item {accepted(schema.get('items') or schema.get('prefixItems', [{}])[0])}"
    bounds = " and ".join(f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema)
    return f"{KINDS.get(schema.get('type', ''), 'any value')} {bounds}".strip()
