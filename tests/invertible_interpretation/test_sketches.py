import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from repbook.invertible_interpretation import Settings
from repbook.invertible_interpretation.sketches import default_sketches, read_sketch
from repbook.invertible_interpretation.style import Style, slant, stroke_width, traits
from repbook.messages.errors import UserError


def ring(size=(300, 300), pen=20, paper="white", ink="black", mode="RGB"):
    image, side = Image.new(mode, size, paper), min(size)
    ImageDraw.Draw(image).ellipse((side / 6, side / 6, side * 5 / 6, side * 5 / 6), None, ink, round(pen * side / 300))
    return image


def framed():
    image = Image.new("RGBA", (400, 400))
    image.paste(ring(), (50, 50))
    return image


def bar(width, lean=0.0):
    down, across = torch.meshgrid(*[torch.arange(28.0) - 13.5] * 2, indexing="ij")
    return ((width / 2 + 0.5 - (across + lean * down).abs()).clamp(0, 1) * (down.abs() < 10))[None, None]


FORMS = {
    "plain.jpg": ring,
    "large.png": lambda: ring((2600, 2400)),
    "small.png": lambda: ring((120, 180)),
    "chalk.png": lambda: ring(paper="black", ink="white"),
    "crayon.JPEG": lambda: ring(paper="ivory", ink="orange"),
    "clear.png": lambda: ring(paper=(0, 0, 0, 0), mode="RGBA"),
    "white on clear.png": lambda: ring(paper=(255, 255, 255, 0), ink="white", mode="RGBA"),
    "grey and alpha.png": lambda: ring(paper=(0, 0), ink=(0, 255), mode="LA"),
    "palette é.png": lambda: ring().convert("P"),
    "one bit.png": lambda: ring(mode="1"),
    "16 bits.png": lambda: Image.fromarray(np.asarray(ring(ink="grey").convert("L")).astype(np.uint16) * 257),
    "print.jpg": lambda: ring().convert("CMYK"),
    "framed.png": framed,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_sketch_has_its_stroke_width_however_it_is_saved(name, tmp_path):
    FORMS[name]().save(tmp_path / name)
    # The pen is a tenth of the ring, which fills five sixths of the canvas. A jagged outline is a little longer.
    assert stroke_width(read_sketch(tmp_path / name)[None]).item() == pytest.approx(224 / 12, rel=0.15)


def test_a_photograph_is_read_the_way_up_that_it_is_shown(tmp_path):
    image, exif = Image.fromarray((255 * bar(3, 0.4)[0, 0]).byte().numpy()).resize((280, 280)), Image.Exif()
    exif[0x0112] = 6
    image.rotate(90).save(tmp_path / "turned.jpg", exif=exif)
    assert slant(read_sketch(tmp_path / "turned.jpg")[None]).item() == pytest.approx(0.4, abs=0.03)


def test_unusable_sketches_are_refused_by_name(tmp_path):
    Image.new("RGBA", (50, 50)).save(tmp_path / "blank.png")
    (tmp_path / "text.png").write_text("no picture")
    ring().save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:400])
    for name, cause in {"blank.png": "is blank", "text.png": "is not an image", "cut.png": "cannot be read"}.items():
        with pytest.raises(UserError, match=f"{name} {cause}"):
            read_sketch(tmp_path / name)
    with pytest.raises(UserError, match="both first_sketch and second_sketch"):
        Settings.resolve(first_sketch=str(tmp_path / "blank.png"))
    with pytest.raises(UserError, match="alike in stroke width and in slant"):
        Style.between((default_sketches()[0],) * 2, 2 * bar(3) - 1)


def test_the_traits_of_a_bar():
    assert stroke_width(bar(4)).item() == pytest.approx(2 * 80 / 48, rel=0.03)
    assert slant(bar(3, -0.3)).item() == pytest.approx(-0.3, abs=0.01)


def test_the_default_sketches_differ_in_stroke_width_alone():
    style = Style.between(default_sketches(), 2 * bar(3) - 1)
    assert style.name == "stroke width"
    assert style.difference[0].item() == pytest.approx(math.log(22 / 10), abs=0.1)


@pytest.mark.parametrize("difference", [(0.7, 0), (0, -0.6), (-0.7, 0.5)])
def test_redrawing_makes_the_sketches_difference(difference):
    digits = torch.cat([bar(2.6, 0.2), bar(3.0), bar(3.4, -0.1)])
    style = Style(torch.tensor(difference), traits(digits).mean(dim=0))
    first, second = (style.position((style.redraw(2 * digits - 1, side) + 1) / 2) for side in (0, 1))
    assert (second - first).tolist() == pytest.approx([1, 1, 1], abs=0.3)
