"""A document comes back from its bytes whole, or not at all."""

import numpy as np
import pytest

from circlet.pal.image import file
from circlet.pal.ir.constants import aligned_copy

MODEL = bytes(range(256))
ARRAYS = [
    np.arange(6, dtype=np.int64).reshape(3, 2).T,
    np.zeros((0, 2), np.float32),
    np.array(True),
    np.frombuffer(MODEL, np.uint16, 7, 20),
]


def written():
    pieces = file.dump("key", {"arrays": ARRAYS, "number": np.int64(3), "text": "é\n"}, MODEL)
    return aligned_copy(np.frombuffer(b"".join(pieces), np.uint8))


def test_it_comes_back_with_its_arrays_aligned_or_in_the_model():
    document = file.load("key", data := written(), MODEL)
    assert (document["number"], document["text"]) == (3, "é\n")
    for found, expected in zip(document["arrays"], ARRAYS, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    assert document["arrays"][2].ctypes.data % 64 == 0
    assert ARRAYS[3].tobytes() not in data.tobytes()


def test_any_changed_bit_any_cut_and_any_other_key_is_noticed():
    data = written()
    assert file.load("another", data, MODEL) is None
    for position in range(len(data)):
        damaged = data.copy()
        damaged[position] ^= 1 << position % 8
        assert file.load("key", damaged, MODEL) is None
        assert file.load("key", data[:position], MODEL) is None


def test_only_data_can_be_written():
    with pytest.raises(TypeError):
        file.dump("key", [print])
