"""A corpus to train a language model on: TinyStories, or a user's file, folder or hub data set."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from repbook.data import tables
from repbook.data.columns import Columns, FileError, Table, choose_columns
from repbook.data.corpora import load_stories
from repbook.data.entries import TINYSTORIES
from repbook.data.origins import Folder, Origin, own_origin
from repbook.data.reading import Decoded, content_hash, decode_once, first_texts, open_splits, shuffled
from repbook.data.source import Source
from repbook.data.text_files import clean, tell, texts_of, unreadable
from repbook.data.texts import Corpus, Texts
from repbook.messages.errors import UserError
from repbook.settings import Profile

PASSAGE = 800
"""Running text is cut into passages of one to two times this many characters, which is about a story's length."""

_SEPARATOR = "<|endoftext|>"
_SUFFIXES = (".txt", ".text", ".md", ".rst", *tables.TABLE_SUFFIXES)
_BREAKS = tuple(map(re.compile, (r"\n\s*\n", r"[.!?][\"'”’]?\s", r"\s")))


def load_corpus(
    name: str,
    profile: Profile,
    train: int,
    validation: int,
    text_column: str | None = None,
    encoding: str | None = None,
) -> Corpus:
    """Load at most that many training and validation texts from "tinystories", a file, a folder or a hub id.

    A corpus of your own is loaded at every profile, and is never replaced by the sample. Its duplicates are dropped,
    and if it has no validation split, up to a tenth of it is held out. A file's `encoding` is detected unless given.
    """
    if name.lower() in (TINYSTORIES.name, TINYSTORIES.hub_id.lower()):
        return load_stories(profile, train, validation)
    if train < 1 or validation < 1:
        raise UserError("The numbers of training and validation texts must both be at least 1.")
    path = Path(name).expanduser()
    held: list[str] = []
    revision = None
    if path.is_file() or (path.suffix.lower() in _SUFFIXES and not path.exists()):
        title, where, texts = path.name, "Your own texts, from a file", _read_file(path, text_column, encoding)
    elif isinstance(origin := own_origin(name, [TINYSTORIES.name, "a text file"]), Folder):
        title, where = path.resolve().name, "Your own texts, from a folder"
        if any(file.suffix == ".parquet" for file in origin.files()):
            texts, held, revision = _stream(origin, train, validation, text_column)
        else:
            texts = _read_folder(origin, text_column, encoding)
    else:
        title, where = name, f"{name}, from the Hugging Face hub"
        texts, held, revision = _stream(origin, train, validation, text_column)

    held = shuffled(set(held))
    texts = shuffled(set(texts) - {"", *held})
    if len(texts) + bool(held) < 2:
        raise UserError(
            f"The corpus '{name}' is too small to hold any of it out for validation. It needs at least 2 different "
            f"texts, or {2 * PASSAGE:,} characters of running text, and a vocabulary needs far more."
        )
    if not held:
        count = max(1, min(validation, len(texts) // 10))
        held, texts = texts[:count], texts[count:]
    splits = {"train": Texts(texts[:train]), "validation": Texts(held)}
    sizes = f"{len(splits['train']):,} training and {len(held):,} validation texts"
    revision = content_hash({}, [texts, held]) if revision is None else revision
    return Corpus(splits, Source(title, "real", f"{where}: {sizes}", revision))


def passages(content: str) -> Iterator[str]:
    """Cut running text at `<|endoftext|>` if it has that mark, else after a paragraph, a sentence or a word."""
    if _SEPARATOR in content:
        yield from content.split(_SEPARATOR)
        return
    start = 0
    while start < len(content):
        breaks = (pattern.search(content, start + PASSAGE, start + 2 * PASSAGE) for pattern in _BREAKS)
        end = next((found.end() for found in breaks if found), start + 2 * PASSAGE)
        yield content[start:end]
        start = end


def _read_file(path: Path, text_column: str | None, encoding: str | None) -> list[str]:
    try:
        table = tables.read_table(path, Columns(text_column), encoding)
        if table.running_text:
            texts = list(map(clean, passages("\n".join(cells[0] for _, cells in table.rows))))
        else:
            texts = texts_of(table, text_column, "none").texts
    except (FileError, OSError) as error:
        raise unreadable(path, error) from None
    tell(path, table.notes)
    return texts


def _read_folder(folder: Folder, text_column: str | None, encoding: str | None) -> list[str]:
    everything = folder.files()
    about = ("readme", "license", "licence")
    files = [file for file in everything if file.suffix.lower() in _SUFFIXES and file.stem.lower() not in about]
    if not files:
        raise UserError(f"The folder {folder.path} holds no texts. The files read are: {', '.join(_SUFFIXES)}.")
    if (size := sum(file.stat().st_size for file in files)) > tables.MAX_BYTES:
        limit = f"the limit is {tables.MAX_BYTES / 1e6:,.0f} MB. Give a sample, or Parquet files, which are streamed"
        raise UserError(f"The texts in {folder.path} have {size / 1e6:,.0f} MB, and {limit}.")
    files = [file for file in files if file.stat().st_size]
    if len(files) < len(everything):
        tell(folder.path, [f"Read {len(files):,} of {len(everything):,} files as texts."])
    return [text for file in files for text in _read_file(file, text_column, encoding)]


def _stream(origin: Origin, train: int, validation: int, text_column: str | None) -> tuple[list[str], list[str], str]:
    """The first rows of the training split and of the validation split if there is one, and their revision."""

    def first(split: Any, count: int) -> list[str]:
        rows = iter(split)
        top = list(islice(rows, 20))
        if not top:
            return []
        table = Table(list(top[0]), [(number, list(row.values())) for number, row in enumerate(top, 1)], "row")
        try:
            column = table.names[choose_columns(table, text_column, "none")[0]]
            texts_of(table, column, "none")
        except FileError as error:
            raise UserError(f"The corpus cannot be read: {error}.") from None
        return first_texts(({"text": clean(row[column])} for row in chain(top, rows)), count)

    def decode() -> Decoded:
        with open_splits(origin, streaming=True) as splits:
            main = "train" if "train" in splits else next(iter(splits))
            held = first(splits["validation"], validation) if "validation" in splits and main != "validation" else []
            return {}, [first(splits[main], train + (0 if held else validation)), held]

    _, (texts, held), revision = decode_once(origin, f"corpus {train} {validation} {text_column}", decode)
    return texts, held, revision
