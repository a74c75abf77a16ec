"""The classifier of digits, running in the reader's browser on what the reader draws."""

import base64
import json
from html import escape
from importlib.resources import files

import numpy as np
from IPython.display import display
from jaxtyping import Float, Int
from plotly.colors import sample_colorscale
from torch import Tensor

from repbook.figures.outputs import caption_of
from repbook.figures.style import DIVERGING
from repbook.messages.markup import Output, block

MOST_KEPT = 20


def sketchpad(
    values: Float[Tensor, "digit k"],
    vectors: Float[Tensor, "digit pixel k"],
    examples: Float[Tensor, "image pixel"],
    labels: Int[Tensor, " image"],
) -> str:
    """HTML that needs nothing outside itself. Each eigenvector is kept as bytes, with its scale in its eigenvalue."""
    kept = vectors[..., :MOST_KEPT].mT
    steps = kept.take_along_dim(kept.abs().argmax(dim=-1, keepdim=True), dim=-1) / 127  # Signs as in the figures.
    content = {
        "values": (values[:, :MOST_KEPT] * steps[..., 0] ** 2).tolist(),
        "vectors": _text((kept / steps).round().numpy().astype(np.int8)),
        "examples": _text((255 * examples).round().numpy().astype(np.uint8)),
        "labels": labels.tolist(),
        "shades": sample_colorscale(DIVERGING, 51),
    }
    page = files(__package__).joinpath("sketchpad.html").read_text(encoding="utf-8")
    return block("sketchpad", f'<div hidden data-content="{escape(json.dumps(content))}"></div>{page}')


def show_sketchpad(values: Tensor, vectors: Tensor, examples: Tensor, labels: Tensor, caption: str) -> None:
    """Show the sketchpad above its caption, with some test images for readers who cannot draw."""
    display(Output(sketchpad(values, vectors, examples, labels), "[a sketchpad for digits]"))
    display(caption_of(caption))


def _text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
