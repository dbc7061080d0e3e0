"""Custom options decode as the flatbuffers package encodes them, and survive anything else."""

import pytest
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

from circlet.schema.flexbuffer import read_map

KEYS = st.text("abcdef_", max_size=6)
LEAVES = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.text() | st.binary()
VALUES = st.recursive(
    LEAVES | st.floats(allow_nan=False, width=32),
    lambda inner: st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, VALUES, max_size=5))
def test_maps_round_trip(options):
    assert read_map(bytes(flexbuffers.Dumps(options))) == options


def test_typed_and_indirect_values():
    b = flexbuffers.Builder()
    with b.Map():
        b.TypedVectorFromElements("ints", [1, -300])
        b.TypedVectorFromElements("bools", [True, False])
        b.FixedTypedVectorFromElements("floats", [0.5, 1.5, 2.5])
        b.IndirectInt("int", -70000)
        b.IndirectFloat("float", 0.1)
        b.UInt("uint", 200)
    data = bytes(b.Finish())
    expected = flexbuffers.Loads(data)
    assert read_map(data) == {key: tuple(v) if isinstance(v, list) else v for key, v in expected.items()}


@pytest.mark.parametrize("data", [b"", b"\x24\x01", b"\xff\x24\x03", bytes(flexbuffers.Dumps([1, 2]))])
def test_anything_else_is_no_options(data):
    assert read_map(data) == {}


def map_of_vector(prefix, vector):
    """{"a": the vector at position `vector` of `prefix`}, with one-byte cells."""
    return prefix + bytes([97, 0, 1, 3, 1, 1, 1, len(prefix) + 7 - vector, 0x28, 2, 0x24, 1])


def test_cycles_and_doubling_trees_end_quickly():
    assert read_map(map_of_vector(bytes([1, 7, 0x04]), 1)) == {"a": (7,)}
    assert read_map(map_of_vector(bytes([1, 0, 0x28]), 1)) == {}
    doubling = bytes([2, 0, 0, 4, 4]) + bytes([2, 5, 6, 0x28, 0x28]) * 30
    assert read_map(map_of_vector(doubling[:10], 6)) == {"a": ((0, 0), (0, 0))}
    assert read_map(map_of_vector(doubling, len(doubling) - 4)) == {}
