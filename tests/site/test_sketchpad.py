"""Chapter 5's classifier, as it runs in the page."""

import pytest
import torch

from repbook.edition.chapters import CHAPTERS
from repbook.weight_clustering.sketchpad import sketchpad


def scores_on(page):
    return [float(text) for text in page.locator("[data-part=bars] > span:nth-child(3n)").all_text_contents()]


def test_the_browser_s_scores_are_the_quadratic_form_s(browser):
    generator = torch.Generator().manual_seed(0)
    vectors = torch.linalg.qr(torch.randn(10, 784, 30, generator=generator)).Q
    values, images = 10 * torch.randn(10, 30, generator=generator), torch.rand(2, 784, generator=generator)
    with browser.new_page() as page:
        page.set_content(sketchpad(values, vectors, images, torch.tensor([3, 5])))
        page.get_by_label("The image").press("ArrowDown")
        for key, kept in (("Home", 1), ("End", 20)):
            page.get_by_role("slider").press(key)
            matrices = (vectors[..., :kept] * values[:, None, :kept]) @ vectors[..., :kept].mT
            assert scores_on(page) == pytest.approx((matrices @ images[1] @ images[1]).tolist(), abs=1)


@pytest.mark.parametrize("width", [375, 1280])
def test_a_drawing_is_read_wherever_it_is_on_the_pad(visit, width):
    page = visit(CHAPTERS[4].page, width=width)
    page.wait_for_function("[...document.querySelectorAll('.math')].every(math => math.querySelector('svg'))")
    pad = page.get_by_label("A pad to draw")
    for digit, (first, *rest) in {1: [(40, 30), (38, 200)], 7: [(90, 40), (200, 40), (130, 190)]}.items():
        page.get_by_role("button", name="Clear").click()
        pad.hover(position=dict(zip("xy", first, strict=True)))
        corner = pad.bounding_box()
        page.mouse.down()
        for x, y in rest:
            page.mouse.move(corner["x"] + x, corner["y"] + y, steps=5)
        page.mouse.up()
        assert f"reads a {digit}" in page.locator("[data-part=answer]").text_content()
