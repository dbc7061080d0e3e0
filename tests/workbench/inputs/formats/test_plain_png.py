"""The short way to a PNG's pixels gives what `Image.open` does, or stands aside."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from circlet.workbench.inputs.formats.plain_png import decode_plain_png
from tests.support.input_files import photograph, write


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("details", [{}, {"optimize": True, "dpi": (72, 72)}], ids=str)
def test_a_plain_file_has_the_same_pixels(mode, details):
    picture = photograph().convert(mode).resize((33, 41))
    picture.save("a.png", **details)
    np.testing.assert_array_equal(decode_plain_png("a.png"), picture, strict=True)


def test_any_other_file_is_left_to_pillow():
    small, exif = photograph().resize((8, 8)), Image.Exif()
    exif[0x0112] = 3
    for picture, details in (
        (small, {"exif": exif}),
        (small, {"transparency": (0, 0, 0)}),
        (small, {"save_all": True, "append_images": [small.rotate(90)]}),
        (small, {"format": "JPEG"}),
        (small.convert("P"), {}),
        (small.convert("RGBA"), {}),
        (Image.new("I;16", (8, 8)), {}),
        (photograph(), {}),
    ):
        picture.save("a.png", **details)
        assert decode_plain_png("a.png") is None, (picture, details)


def test_damage_anywhere_is_noticed():
    photograph().resize((4, 4)).save("a.png")
    data = Path("a.png").read_bytes()
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 16]) + data[place + 1 :]):
            assert decode_plain_png(write("b.png", damaged)) is None, place
