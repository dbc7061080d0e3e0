"""Sparse constants expand as LiteRT's DENSIFY expands them."""

import numpy as np
import pytest

from circlet.errors import ModelError
from circlet.schema import load
from circlet.schema.builder import ModelBuilder, Sparsity
from tests.schema.samples import constant_model, edited
from tests.support import peers


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    "sparsity",
    [
        Sparsity(),
        Sparsity(compressed=(0, 1, 2)),
        Sparsity(compressed=(0,), order=(2, 0, 1)),
        Sparsity(blocks={2: 4}),
        Sparsity(compressed=(1,), blocks={0: 2, 1: 3}),
    ],
)
def test_expansion_matches_litert(sparsity, dtype):
    rng = np.random.default_rng(0)
    dense = (rng.integers(1, 100, (4, 6, 8)) * (rng.random((4, 6, 8)) < 0.08)).astype(dtype)
    b = ModelBuilder()
    g = b.subgraph()
    y = g.tensor(dtype, dense.shape)
    g.operator("DENSIFY", [g.constant(dense, sparsity=sparsity)], [y])
    g.outputs(y)
    assert np.array_equal(peers.litert(b.build(), [[]])[0][0], dense)
    assert np.array_equal(load(b.build()).subgraphs[0].tensors[1].data, dense)


def test_a_constant_of_zeros_stores_no_values():
    model = load(constant_model(np.zeros((2, 2)), sparsity=Sparsity()))
    assert model.subgraphs[0].tensors[0].data.tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("traversalOrder", [0, 0], "each axis once"),
        ("blockMap", [2], "block map"),
        ("dimMetadata.0.denseSize", 3, "size 3, not 2"),
        ("dimMetadata.1.arraySegments.values", [0, 4, 3], "segments"),
        ("dimMetadata.1.arraySegments.values", [0, 3], "segments"),
        ("dimMetadata.1.arrayIndices.values", [0, 1, 2], "index outside"),
        ("dimMetadata.1.arrayIndices.values", [0, 0, 1], "two values"),
        ("dimMetadata.1.arrayIndicesType", 0, "no array_indices"),
    ],
)
def test_faults_are_named(field, value, message):
    data = constant_model(np.int8([[1, 2], [0, 3]]), sparsity=Sparsity())
    with pytest.raises(ModelError, match=message):
        load(edited(data, {f"T.0.sparsity.{field}": value}))
