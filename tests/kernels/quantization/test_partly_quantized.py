"""Codes that meet floats in a circle file mean their real values, as in TICO's fake quantization."""

import itertools

import numpy as np
import pytest

import circlet

SCALE, ZERO_POINT = 0.125, 100
FORMULAS = {"MUL": np.multiply, "ADD": np.add, "MAXIMUM": np.maximum, "BATCH_MATMUL": np.matmul}
MIXES = [types for types in itertools.product(["uint8", "float32"], repeat=3) if len(set(types)) > 1]


def mixed(name, types, format="circle"):
    builder = circlet.ModelBuilder()
    graph = builder.subgraph()
    coding = [{"scale": SCALE, "zero_point": ZERO_POINT} if type == "uint8" else {} for type in types]
    inputs = [graph.input(f"x{n}", types[n], [2, 4, 4], **coding[n]) for n in range(2)]
    graph.operator(name, inputs, [y := graph.tensor(types[2], [2, 4, 4], **coding[2])])
    quantized = [graph.constant(np.uint8([1]), scale=1.0), graph.tensor("uint8", [1], scale=1.0)]
    graph.operator("RELU", quantized[:1], quantized[1:])
    graph.outputs(y)
    return builder.build(format)


@pytest.mark.parametrize("pal", ["reference", "native"])
@pytest.mark.parametrize("types", MIXES, ids="-".join)
@pytest.mark.parametrize("name", FORMULAS)
def test_the_operator_works_on_real_values(name, types, pal):
    # Whole numbers, and halves of them, keep every product on the grid, so that nothing is rounded.
    real = np.random.default_rng(0).integers(-3, 4, (2, 2, 4, 4)) * np.reshape([1, 0.5], (2, 1, 1, 1))
    model = circlet.Interpreter(mixed(name, types), pal)
    (found,) = model.run(*(info.quantize(x) for info, x in zip(model.inputs, real, strict=True)))
    np.testing.assert_array_equal(model.outputs[0].dequantize(found), FORMULAS[name](*real))


def test_a_tflite_file_may_not_mix_them():
    with pytest.raises(circlet.ModelError, match="put a QUANTIZE or DEQUANTIZE"):
        circlet.Interpreter(mixed("MUL", ("uint8", "float32", "float32"), "tflite"))
