"""Every fusion gives the same results, on the reference PAL and in the memory that the layout gives it."""

import numpy as np
import pytest

import circlet
from benchmarks.device_nets import KINDS, TinyNet, tiny_net
from circlet.limits import Limits
from circlet.pal.compiler.mcu.row_fusion import row_fusions
from circlet.pal.device import objects
from circlet.pal.device.targets import choose_target
from circlet.pal.ir.views import constant
from circlet.pal.memory.overlap import lay_out_arena
from tests.support.devices import DISTINCT, EVERYTHING, device_pal
from tests.support.layers import pick
from tests.support.programs import Draft, assert_same_results


def blurs(count, side=40):
    """So many 3x3 sums, each of the one before inside a border."""
    pal = Draft()
    x = pal.input(np.int8, side, side)
    for number in range(count):
        padded = pal.padded(x, [(1, 1), (1, 1)], number)
        x = pal.output(np.int8, side, side) if number == count - 1 else pal.temporary(np.int8, (side, side))
        pal.reduce(x, "sum", padded.strided((side, side, 3, 3), padded.strides * 2), (3, 3))
    return pal.program


def test_every_offer_gives_the_same_results():
    program = blurs(3)
    fusions = list(row_fusions(program))
    assert len(fusions) > 3
    for fusion in fusions:
        assert_same_results(program, fusion.program)


def test_a_chain_needs_little_more_than_its_input():
    program = blurs(2, side=200)
    assert lay_out_arena(program).size > 2 * 200 * 200
    assert min(lay_out_arena(fusion.program).size for fusion in row_fusions(program)) < 1.1 * 200 * 200


@pytest.mark.parametrize("kind", KINDS if EVERYTHING else ["odd_channels", "strided_1d", "branches"])
@pytest.mark.parametrize("exponent", [0, 4])
def test_networks_stay_exact_however_much_memory_counts(monkeypatch, kind, exponent):
    monkeypatch.setattr("circlet.pal.compiler.mcu.row_fusion._TIME_EXPONENT", exponent)
    model, x = tiny_net(kind)
    (expected,), (found,) = (circlet.Interpreter(model, pal).run(x) for pal in ("reference", "cortex-m4"))
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal(found, expected)


def random_layer(net, x):
    rng, channels, shape = net.rng, int(net.rng.integers(2, 22)), net.shapes[x]
    size, stride = pick(rng, 1, 2, 3, 3, 5), pick(rng, 1, 1, 2, 3)
    match rng.integers(6):
        case 0:
            return net.conv(x, channels, size, stride, pick(rng, "RELU", "NONE"))
        case 1:
            return net.dilated(x, channels, size, pick(rng, 2, 3, 5))
        case 2:
            return net.inverted(x, pick(rng, channels, shape[3]), 2, size, stride)
        case 3:
            return net.pooled(
                net.conv(x, channels, 1), pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D"), size, stride
            )
        case 4:
            return net.operator("ADD", [net.conv(x, shape[3], size), x], shape, scale=0.07)
    return net.block(x, channels)


@pytest.mark.parametrize("seed", range(200 if EVERYTHING else 24))
def test_random_networks_stay_exact_in_the_least_memory(monkeypatch, seed):
    monkeypatch.setattr("circlet.pal.compiler.mcu.row_fusion._TIME_EXPONENT", 0)
    rng = np.random.default_rng(seed)
    shape = [1, *rng.integers(1, [34, 20, 6] if seed % 3 else [2, 300, 7]).tolist()]
    net = TinyNet(rng, shape)
    layers = [net.input]
    for _ in range(rng.integers(1, 6)):
        layers.append(random_layer(net, layers[-1]))
    net.graph.outputs(*dict.fromkeys([layers[-1], pick(rng, *layers[1:])]))
    model, x = net.builder.build("tflite"), rng.integers(-128, 128, shape, np.int8)
    device = circlet.Interpreter(model, device_pal(DISTINCT[seed % len(DISTINCT)]))
    for found, expected in zip(device.run(x), circlet.Interpreter(model, "reference").run(x), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_pool_keeps_its_convolution_from_ever_being_whole():
    pal = Draft()
    x, weights = pal.input(np.int8, 64, 64, 1), np.arange(32, dtype=np.int8).reshape(1, 32)
    wide = pal.temporary(np.int8, (64, 64, 32))
    pal.dot(wide, x, constant(weights))
    pal.reduce(
        pal.output(np.int8, 16, 16, 32),
        "maximum",
        wide.reshape(16, 4, 16, 4, 32).transpose(0, 2, 4, 1, 3),
        (4, 4),
    )
    built = objects.compile_object(pal.program, choose_target("cortex-m4"), Limits())
    assert built.arena_bytes < wide.size // 4
