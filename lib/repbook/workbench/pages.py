"""The workbench's HTML: the report, the explorer and tables of items. The templates escape every text."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image, ImageOps

from repbook.figures import PALETTE
from repbook.figures.outputs import caption_of, cell_text
from repbook.messages.markup import Output, block
from repbook.messages.wording import counted
from repbook.store.spreadsheets import as_csv
from repbook.workbench.items import Items, opened
from repbook.workbench.maps import Maps

SIDE, PER_ROW = 48, 64
"""The size in pixels of the explorer's thumbnails, and how many are in a row of their one sheet."""

LONGEST, MOST_TEXT_BYTES = 160, 3_000_000
"""Beyond so many bytes the explorer, and so its download, holds only so many characters of each text."""


def render(template: str, **values: Any) -> str:
    templates = Environment(loader=PackageLoader("repbook.workbench"), autoescape=True, undefined=StrictUndefined)
    templates.globals |= {"picture": _picture, "as_file": _as_file, "cell_text": cell_text, "counted": counted}
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates.get_template(template).render(**values)


def show_items(items: Items, frame: pd.DataFrame, caption: str, most: int = 10) -> None:
    """Show the first rows of a table, with each item in place of its number. An empty table is not shown."""
    if len(top := frame.head(most)):
        display(Output(block("table", render("items.html", items=items, frame=top)), top.to_string(index=False)))
        display(caption_of(caption + f" These are the first {most} of {len(frame):,}." * (len(frame) > most)))


def explorer(items: Items, maps: Maps) -> Output:
    """A map with search, filters, regions and each item's neighbours. It needs no kernel and no network."""
    layers = [
        {
            "name": str(choice).removeprefix(f"{choice.model}, ") + " (chosen)" * (choice == maps.chosen),
            "points": _on_a_grid(found.points[maps.shown]).ravel().tolist(),
            "near": found.near.tolist(),
            "trust": np.nan_to_num(100 * found.trust).round().astype(int).tolist(),
        }
        for choice, found in maps.layers.items()
    ]
    rows, names = items.rows[maps.shown].tolist(), [items.names[item] for item in maps.shown]
    whole = sum(len(name.encode(errors="replace")) for name in names) <= MOST_TEXT_BYTES
    data = {"layers": layers, "start": list(maps.layers).index(maps.chosen), "whole": whole, "longest": LONGEST}
    data |= {"rows": rows, "places": [items.sheet.places[row] for row in rows], "colours": PALETTE}
    data |= {"names": names if whole else [name[: LONGEST + 1] for name in names], "classes": items.classes}
    data |= {"targets": items.targets[maps.shown].tolist(), "sheet": items.kind == "image" and _sheet(items, maps)}
    return Output(block("explorer", render("explorer.html", data=data)), f"[a map of {len(rows):,} items]")


def _on_a_grid(points: np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to 9999, with one scale for both axes."""
    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return (9999 * (centred / (np.ptp(points, axis=0).max() or 1) + 0.5)).round().astype(int)


def _sheet(items: Items, maps: Maps) -> dict[str, Any]:
    sheet = Image.new("RGB", (SIDE * PER_ROW, SIDE * -(-len(maps.shown) // PER_ROW)))
    for at, item in enumerate(maps.shown):
        sheet.paste(ImageOps.fit(opened(items.inputs[item]), (SIDE, SIDE)), (at % PER_ROW * SIDE, at // PER_ROW * SIDE))
    return {"address": _address(sheet), "side": SIDE, "across": PER_ROW}


def _picture(image: Any, side: int) -> str:
    return _address(ImageOps.pad(opened(image), (side, side), color="white"))


def _address(image: Image.Image) -> str:
    image.save(content := io.BytesIO(), "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _as_file(frame: pd.DataFrame) -> str:
    return f"data:text/csv;base64,{base64.b64encode(as_csv([list(frame), *frame.itertuples(index=False)])).decode()}"
