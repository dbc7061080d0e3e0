import numpy as np

from circlet.pal.compiler.mcu.dense_splitting import split_dense_layers
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.device.targets import choose_target
from circlet.pal.ir.views import constant
from tests.support.programs import Draft, assert_same_results, assert_untouched

M4 = McuOptions(choose_target("cortex-m4"))


def dense(depth, columns, weight):
    pal, weights = Draft(), np.full((depth, columns), weight, np.int8)
    bias = np.arange(columns)
    pal.dot(
        pal.output(np.int32, 1, columns), pal.input(np.int8, 1, depth), constant(weights), lambda x: x + bias
    )
    return pal.program


def split_shapes(program):
    split = split_dense_layers(program, M4)
    assert_same_results(program, split)
    return [step.weights.shape for step in split.steps]


def test_columns_beyond_whole_panels_go_apart():
    assert split_shapes(dense(1000, 10, 1)) == [(1000, 8), (1000, 2)]


def test_sums_beyond_24_bits_go_in_pieces():
    assert split_shapes(dense(1000, 8, 127)) == [(500, 8), (500, 8)]


def test_a_small_layer_stays_whole():
    assert_untouched(split_dense_layers, dense(40, 10, 127), M4)
