""".npy, .npz and raw files."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from circlet import InputError
from tests.support.commands import call, identity
from tests.support.input_files import HALVES, ROWS, UNIT, photograph, read, samples, write


@pytest.mark.parametrize(
    "array", [ROWS, np.asfortranarray(ROWS), ROWS.astype(">f8"), ROWS.astype(np.float64)]
)
def test_npy_and_npz_in_any_order_and_type(array):
    np.save("a.npy", array)
    np.savez_compressed("a.npz", anything=array)
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(read(identity(), name), ROWS[:, None], strict=True)


def test_pickles_are_never_loaded():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", x=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="never unpickled"):
            read(identity(), name)
    assert not os.path.exists("sprung")


def test_raw_bytes_of_another_size_need_a_type():
    model = identity("int8", **HALVES)
    assert read(model, write("m.circle.input0", bytes([1, 2, 255]))).tolist() == [[[1, 2, -1]]]
    write("a.bin", np.float32([1, 2, 3]).tobytes())
    with pytest.raises(InputError, match="--raw-type"):
        read(model, "a.bin")
    assert read(model, "a.bin", raw_type="float32").tolist() == [[[12, 14, 16]]]
    assert read(model, "a.bin", raw_type="int8").shape == (4, 1, 3)
    with pytest.raises(InputError, match="12 bytes"):
        read(model, "a.bin", raw_type="float64")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.bin"])
def test_a_large_file_is_streamed(name):
    data = np.zeros((8192, 1024), np.float32)
    data[:, 0] = np.arange(len(data))
    {"a.npy": np.save, "a.npz": np.savez, "a.bin": lambda path, array: array.tofile(path)}[name](name, data)
    found = samples(identity(shape=(1, 1024)), name, raw_type="float32" if name == "a.bin" else None)
    tracemalloc.start()
    firsts = np.concatenate([batch.arrays[0][:, 0, 0].copy() for batch in found.batches()])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(firsts, data[:, 0])
    assert peak < data.nbytes / 4


def camera_frame(mode, gain=1):
    return np.uint8(np.asarray(photograph().convert(mode).resize((96, 96))) * gain)


@pytest.mark.parametrize(
    ("mode", "gain", "shape"),
    [("L", 1, (1, 96, 96, 1)), ("L", 0.4, (1, 96, 96, 1)), ("RGB", 1, (1, 96, 96, 3)), ("L", 1, (1, 9216))],
)
def test_a_cameras_bytes_are_not_taken_for_codes(mode, gain, shape):
    model, frame = identity("int8", shape, **UNIT), camera_frame(mode, gain)
    frame.tofile("image0")
    with pytest.raises(InputError, match="--raw-type uint8 for pixels, or --raw-type int8 for codes"):
        read(model, "image0")
    for options in ({"raw_type": "uint8"}, {"pixel_range": (0, 1)}):
        np.testing.assert_array_equal(
            read(model, "image0", **options).ravel(), frame.ravel().astype(int) - 128
        )
    assert read(model, "image0", raw_type="int8").tobytes() == frame.tobytes()


def test_a_frame_of_high_contrast_is_not_taken_for_codes():
    frame = camera_frame("L")
    np.where(frame < 128, frame // 8, 224 + frame // 8).tofile("a.bin")
    with pytest.raises(InputError, match="--raw-type uint8 for pixels"):
        read(identity("int8", (1, 96, 96, 1), **UNIT), "a.bin")


def test_codes_that_make_no_picture_as_unsigned_bytes_need_no_flag():
    digits = np.rint(np.load(Path(__file__).parents[4] / "models/digits_samples.npy") * 255 - 128)
    noise = np.random.default_rng(0).integers(-128, 128, (20, 8, 8))
    for codes in (*digits, *noise, np.zeros((8, 8)), camera_frame("L").astype(int) - 128):
        np.int8(codes).tofile("a.bin")
        found = samples(identity("int8", (1, *np.squeeze(codes).shape, 1), **UNIT), "a.bin")
        np.testing.assert_array_equal(np.ravel(list(found)), codes.ravel())
        assert "as int8 codes" in found.notes()[0]


def test_the_files_of_ones_tools_are_always_codes(capsys):
    write("model.circle", identity("int8", (1, 96, 96, 1), **UNIT))
    camera_frame("L").tofile("in0")
    assert call(capsys, "run", "model.circle", "--input-prefix", "in", "--output-prefix", "out").status == 0
    assert Path("out0").read_bytes() == Path("in0").read_bytes()
