"""A block of samples goes through weights together, and through large tensors in turn."""

from dataclasses import replace

import numpy as np

from circlet.errors import Origin
from circlet.pal.compiler.cpu.batching import batch_samples, cycles_saved
from circlet.pal.formula import load
from circlet.pal.ir.program import While
from circlet.pal.ir.views import constant, state
from tests.support.programs import VNNI, Draft, assert_prints, assert_untouched

FOUR = replace(VNNI, samples=4)


def pool_and_dense():
    pal = Draft()
    squares = pal.computed(np.float32, (1, 8, 100), load(x := pal.input("float32", 1, 8, 100)) * x)
    pooled = pal.temporary(np.float32, (1, 8))
    pal.reduce(pooled, "maximum", squares, (100,))
    pal.dot(pal.output("float32", 1, 3), pooled, constant(np.arange(24, dtype=np.float32).reshape(8, 3)))
    return pal.program


def test_only_what_leaves_the_loop_over_samples_is_kept_for_each():
    assert_prints(
        batch_samples(pool_and_dense(), FOUR),
        """
        repeat i0 < 4:
          t0[1,8,100]: float32 = in0[1,8,100 at 800*i0] * in0[1,8,100 at 800*i0]
          t1[1,8 at 8*i0]: float32 =
            acc = maximum(t0[1,8,100]) over [100]
            acc
        out0[4,1,3]: float32 =
          acc = Dot(t1[4,1,8], c0[8,3])
          acc
        """,
    )


def test_one_sample_is_left():
    assert_untouched(batch_samples, pool_and_dense())


def test_state_starts_afresh_for_each_sample():
    pal, total = Draft(), state(np.array([1, 2], np.int32))
    pal.map(total, load(total) + pal.input("int32", 2))
    after = batch_samples(pal.program, FOUR)
    assert not after.state
    assert_prints(
        after,
        """
        m0[4,8]: uint8 = c0[8]
        m0[4,2]: int32 = m0[4,2] + in0[4,2]
        """,
    )


def test_large_tensors_and_open_loops_gain_nothing():
    pal = Draft()
    pal.map(pal.output("float32", 1000), -load(pal.input("float32", 1000)))
    assert not cycles_saved(pal.steps)
    steps = pool_and_dense().steps
    assert cycles_saved(steps)
    assert not cycles_saved([*steps, While(Origin("loop"), [], pal.input("bool"), [])])
