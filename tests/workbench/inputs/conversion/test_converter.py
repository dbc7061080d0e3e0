"""What the numbers of a file mean to an input."""

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.inputs import read_samples
from tests.support.commands import identity
from tests.support.input_files import HALVES, PIXELS, ROWS, UNIT, read, samples, write


def test_real_values_are_quantized_and_clipping_is_counted():
    found = samples(identity("int8", **HALVES), np.array([[1.0, -0.25, 58.7], [58.8, -69.3, 0]]))
    assert [x.tolist() for (x,) in found] == [[[12, 9, 127]], [[127, -128, 10]]]
    assert "quantized 6 real values to int8; 2 clipped" in found.notes()[0]


@pytest.mark.parametrize("pal", ["reference", "native"])
def test_much_data_is_quantized_like_a_little(pal):
    real = np.random.default_rng(0).integers(-320, 320, (201, 1, 999)) / 4  # half of them are ties
    unclipped = np.sign(real) * np.floor(np.abs(real) * 2 + 0.5) + 10
    interpreter = Interpreter(identity("int8", (1, 999), **HALVES), pal=pal)
    found = read_samples(interpreter, [real])
    np.testing.assert_array_equal([x for (x,) in found], unclipped.clip(-128, 127))
    assert f"; {((real < -69.25) | (real > 58.75)).sum():,} clipped" in found.notes()[0]
    real[100, 0, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        list(read_samples(interpreter, [real]))


@pytest.mark.parametrize("source", ["a.csv", "a.json", np.array([1, 2, 3]), np.uint8([1, 2, 3])], ids=repr)
def test_whole_numbers_for_a_quantized_input_need_a_flag(source):
    model = identity("int8", **HALVES)
    write("a.csv", "1.0,2,3e0")
    write("a.json", "[1, 2, 3]")
    with pytest.raises(InputError, match="--values codes or --values real"):
        read(model, source)
    assert read(model, source, values="codes").tolist() == [[[1, 2, 3]]]
    assert read(model, source, values="real").tolist() == [[[12, 14, 16]]]


def test_types_and_fractions_settle_what_values_mean():
    model = identity("int8", **HALVES)
    assert read(model, np.int8([1, 2, 3])).tolist() == [[[1, 2, 3]]]
    assert read(model, write("a.jsonl", "[0.5, 1, 1]\n[1, 2, 3]\n")).tolist() == [
        [[11, 12, 12]],
        [[12, 14, 16]],
    ]
    for values in ([0.5, 1, 2], [1, 2, 128]):
        with pytest.raises(InputError, match="whole numbers from -128 to 127"):
            read(model, values, values="codes")


def test_arrays_are_normalized_and_their_colours_swapped_like_images():
    np.testing.assert_allclose(read(identity(), ROWS, mean=[1, 2, 3], std=[2])[:, 0], (ROWS - [1, 2, 3]) / 2)
    assert read(identity("int8", **HALVES), write("a.csv", "1,2,3"), mean=[1]).tolist() == [[[10, 12, 14]]]
    np.testing.assert_array_equal(
        read(identity("uint8", (1, 2, 4, 3)), PIXELS, bgr=True)[0, 0], PIXELS[..., ::-1]
    )
    with pytest.raises(InputError, match="no effect on int8 codes"):
        read(identity("int8", **HALVES), ROWS, np.int8([1, 2, 3]), mean=[1])
    planes = np.arange(12.0).reshape(3, 2, 2)
    found = read(identity(shape=(1, 3, 2, 2)), planes, bgr=True, mean=[0, 10, 20])
    np.testing.assert_array_equal(found[0, 0], planes[::-1] - np.reshape([0, 10, 20], (3, 1, 1)))


@pytest.mark.parametrize("background", [0, 0.8], ids=["photograph", "mostly zeros"])
def test_values_that_would_mostly_clip_are_refused(background):
    model, rng = identity("int8", (1, 100), **UNIT), np.random.default_rng(0)
    pixels = rng.uniform(0, 255, (3, 100)) * (rng.random((3, 100)) >= background)
    with pytest.raises(InputError, match=r"most values.* would clip to its range of 0 to 1.*--pixel-range"):
        read(model, pixels)
    np.testing.assert_array_equal(read(model, pixels, pixel_range=(0, 1))[:, 0], np.rint(pixels) - 128)
    assert read(model, pixels, values="real").max() == 127


def test_values_just_beyond_the_range_are_only_counted():
    model = identity("int8", scale=1 / 256, zero_point=-128)
    assert read(model, np.float32([0, 1, 1])).tolist() == [[[-128, 127, 127]]]


def test_values_that_fill_hardly_any_codes_get_a_note():
    found = samples(identity("int8", (1, 64), scale=1, zero_point=-128), np.linspace(0, 1, 64))
    assert len(list(found)) == 1
    assert "span only 0 to 1" in found.notes()[-1]
