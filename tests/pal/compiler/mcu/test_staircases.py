"""A fitted staircase gives the very codes of the requantization that it replaces, for every accumulator."""

import numpy as np
import pytest

from circlet import Limits, ReferencePal
from circlet.kernels.quantization.multipliers import scaled_codes
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.mcu.staircases import fit_staircases
from circlet.pal.device.targets import choose_target
from circlet.pal.ir.operations import Op
from circlet.pal.math.fixedpoint import Multiplier, requantize
from tests.support.programs import Draft

M4 = McuOptions(choose_target("cortex-m4"), Limits())
EVERY_INT16 = np.arange(-(2**15), 2**15, dtype=np.int16).reshape(-1, 1, 1)


def layer(ratios, biases, *output, in_float64=False):
    pal = Draft()
    x, by = pal.input(np.int16, *EVERY_INT16.shape), Multiplier.of(ratios)
    out = pal.output(np.int8, len(EVERY_INT16), len(ratios))
    scale, factor = (scaled_codes, ratios) if in_float64 else (requantize, by)
    pal.reduce(out, "sum", x, [1], lambda total: scale(total + biases, factor, *output))
    return pal.program


def is_rewritten(program):
    """Whether the pass changes it, once the results are seen to stay."""
    rewritten = fit_staircases(program, M4)
    expected, found = (
        ReferencePal().compiler(1, Limits())(each).run((EVERY_INT16,)) for each in (program, rewritten)
    )
    np.testing.assert_array_equal(found, expected)
    return all(node.op not in (Op.RESCALE, Op.FLOAT64) for node in rewritten.steps[0].nodes)


@pytest.mark.parametrize("seed", range(12))
def test_ordinary_layers_get_it(seed):
    rng = np.random.default_rng(seed)
    zero_point = int(rng.choice([-128, rng.integers(-128, 0)]))
    ratios, biases = 2 ** rng.uniform(-9.5, -5, 8), rng.integers(-20_000, 20_000, 8)
    assert is_rewritten(layer(ratios, biases, zero_point, zero_point, int(rng.integers(20, 128))))


def test_so_do_exact_ties_and_channels_that_hardly_change():
    ratios, biases = np.array([2**-4, 2**-7, 3 / 512, 2**-30, 1e-7]), np.array([0, 64, -5, 2**30, 5 * 10**6])
    assert is_rewritten(layer(ratios, biases, -128, -128, 127))


def test_a_layer_whose_negative_ties_count_stays():
    assert not is_rewritten(layer(np.array([2**-4, 2**-7]), np.array([0, 1]), 0, -128, 127))


@pytest.mark.parametrize("ratios", [[0.0123] * 2, [2**-6] * 2, [0.4, 0.01], [0.1, 0.0], [1 / 3, 1e-3]])
@pytest.mark.parametrize("output", [(128, 0, 255), (-7, -128, 127), (3, 3, 90)])
def test_products_in_float64_get_it(ratios, output):
    assert is_rewritten(layer(np.array(ratios), np.array([17, -3000]), *output, in_float64=True))


def test_a_product_that_skips_codes_stays():
    assert not is_rewritten(layer(np.array([1.7, 0.1]), np.array([0, 1]), 0, -128, 127, in_float64=True))
