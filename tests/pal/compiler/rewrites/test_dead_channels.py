"""Channels that no result depends on leave the steps and the buffers."""

import numpy as np
import pytest

from circlet.pal.compiler.rewrites.dead_channels import remove_dead_channels
from circlet.pal.compiler.rewrites.fusion import fuse
from circlet.pal.formula import clamp, load
from circlet.pal.ir.program import Dot
from circlet.pal.ir.views import constant
from tests.support.programs import VNNI, Draft, assert_prints, assert_same_results, assert_untouched


def weights(*shape, unweighted=(), seed=0, dtype="int8"):
    codes = np.random.default_rng(seed).integers(-127, 128, shape).astype(dtype)
    if unweighted:
        codes[unweighted] = 0
    return constant(codes)


def dense(pal, x, matrix, out=None):
    count = matrix.shape[-1]
    out = out or pal.temporary("int8", (*x.shape[:-1], count))
    pal.dot(out, x, matrix, lambda total: clamp((total >> 9) + np.arange(count), -128, 127))
    return out


def two_layers(first=(), second=(), between=lambda pal, hidden: hidden):
    pal = Draft()
    hidden = between(pal, dense(pal, pal.input("int8", 5, 8), weights(8, 48, unweighted=first)))
    dense(pal, hidden, weights(48, 3, unweighted=second), pal.output("int8", 5, 3))
    return fuse(pal.program, VNNI)


def padded_depthwise(pal, hidden):
    padded, out = pal.padded(hidden, [(1, 1), (0, 0)], 7), pal.temporary("int8", hidden.shape)
    pal.depthwise(out, padded.strided((5, 3, 48), (48, 48, 1)), weights(3, 48), lambda total: total >> 8)
    return out


def test_constant_channels_join_the_next_bias():
    before = two_layers(first=np.s_[:, 16:])
    after = remove_dead_channels(before, VNNI)
    assert_prints(
        after,
        """
        t0[5,16]: int8 =
          acc = Dot(in0[5,8], c0[8,16])
          min(max(((acc >> 9) + c1[16]), -128), 127)
        out0[5,3]: int8 =
          acc = Dot(t0[5,16], c2[16,3])
          min(max((((acc + c3[3]) >> 9) + c4[3]), -128), 127)
        """,
    )
    assert after.steps[0].out.buffer.nbytes == 5 * 16
    assert_same_results(before, after)


def test_unread_channels_go_from_all_that_only_fed_them():
    before = two_layers(second=np.s_[::2, :], between=padded_depthwise)
    after = remove_dead_channels(before, VNNI)
    assert [step.out.shape[-1] for step in after.steps] == [32, 32, 32, 3]
    assert_same_results(before, after)


def test_a_channel_that_differs_from_its_padding_is_not_constant():
    assert_untouched(remove_dead_channels, two_layers(first=np.s_[:, 16:], between=padded_depthwise))


def test_channels_that_are_an_output_or_are_read_in_another_order_stay():
    def also_an_output(pal, hidden):
        pal.map(pal.output("int8", 5, 48), hidden)
        return hidden

    for between in (also_an_output, lambda pal, hidden: hidden.slice(1, 47, 48, -1)):
        assert_untouched(remove_dead_channels, two_layers(first=np.s_[:, 16:], between=between))


def test_less_than_a_vector_of_channels_and_float_channels_stay():
    assert_untouched(remove_dead_channels, two_layers(first=np.s_[:, 40:]))
    pal = Draft()
    hidden = pal.temporary("float32", (5, 48))
    pal.dot(hidden, pal.input("float32", 5, 8), weights(8, 48, unweighted=np.s_[:, 16:], dtype="float32"))
    pal.dot(pal.output("float32", 5, 3), hidden, weights(48, 3, dtype="float32"))
    assert_untouched(remove_dead_channels, pal.program)


@pytest.mark.parametrize("seed", range(20))
def test_random_residual_networks_keep_their_results(seed):
    rng, pal = np.random.default_rng(seed), Draft()
    usually_dead = rng.random(48) < 0.7

    def matrix(rows=48):
        dead = usually_dead & (rng.random(48) < 0.97)
        unweighted = np.s_[dead, :] if rows == 48 and rng.random() < 0.5 else np.s_[:, dead]
        return weights(rows, 48, unweighted=unweighted, seed=rng.integers(99))

    x = dense(pal, pal.input("int8", 5, 8), matrix(8))
    for kind in rng.integers(4, size=4):
        if kind == 0:
            x = padded_depthwise(pal, x)
        elif kind == 1:
            pooled = pal.temporary("int8", [48])
            pal.reduce(pooled, ["sum", "maximum"][seed % 2], x.transpose(1, 0), [5])
            x = pal.computed("int8", x.shape, load(x) - load(pooled))
        else:
            branch = dense(pal, x, matrix())
            x = pal.computed("int8", x.shape, load(x) + load(branch)) if kind == 2 else branch
    dense(pal, dense(pal, x, matrix()), weights(48, 3), pal.output("int8", 5, 3))
    before = fuse(pal.program, VNNI)
    after = remove_dead_channels(before, VNNI)
    assert_same_results(before, after)
    work = [sum(step.operations for step in each.steps if isinstance(step, Dot)) for each in (before, after)]
    assert work[1] <= work[0]
