"""The smaller pictures that the page holds."""

import io

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from tfa_monitor.report.pictures import as_small_png


def read_back(colours):
    small = Image.open(io.BytesIO(as_small_png(Image.fromarray(colours))))
    assert small.mode == "P"
    return np.asarray(small.convert("RGB"))


@pytest.mark.parametrize("paper", [255, 0])
@pytest.mark.parametrize("inks", [0, 1, 200])
def test_a_picture_of_few_colours_keeps_each_pixel(paper, inks):
    colours = np.full((20, 300, 3), paper, np.uint8)
    colours[7, :inks] = np.random.default_rng(0).integers(0, 255, (inks, 3))
    np.testing.assert_array_equal(read_back(colours), colours)


def test_a_colour_bar_has_no_bands_and_its_paper_stays_white():
    colours = np.full((40, 256, 3), 255, np.uint8)
    colours[:10] = colormaps["viridis"](np.arange(256), bytes=True)[:, :3]
    colours[10, :100] = np.arange(100)[:, None] * 2  # the edges of letters
    found = read_back(colours)
    assert (found[11:] == 255).all()
    assert np.abs(found[:10].astype(int) - colours[:10]).max() <= 3
