"""Rewrites may be dropped and reordered, and a required stage may not."""

import random
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest

from circlet import DevicePal, Limits, ReferencePal
from circlet.pal.compiler.cpu import pipeline as cpu
from circlet.pal.compiler.cpu.in_place.expansion import expand_in_registers
from circlet.pal.compiler.lowering.assembler import assemble
from circlet.pal.compiler.mcu import pipeline as mcu
from circlet.pal.compiler.mcu.options import McuOptions
from circlet.pal.compiler.passes import run_passes
from circlet.pal.device.targets import choose_target
from circlet.pal.formula import load
from circlet.pal.ir.coding import Coding, coded
from circlet.pal.ir.printer import program_text
from circlet.pal.ir.program import Dot, Opaque
from circlet.pal.ir.verifier import InvalidProgram, verify
from circlet.pal.ir.views import constant
from circlet.pal.math.fixedpoint import Multiplier, rescale
from fuzz.random_graph import random_graph
from tests.support.floats import residual_convolution
from tests.support.guarded import GuardedPal
from tests.support.models import random_values
from tests.support.programs import VNNI, Draft, dense, recorded
from tests.support.random_programs import RECIPES, random_program

M4 = McuOptions(choose_target("cortex-m4"))
PIPELINES = {"cpu": (cpu, VNNI), "mcu": (mcu, M4)}
SEEDS = range(36)
TYPES = [["int8"], ["uint8", "int8"], ["int8", "int16"]]


def example(seed):
    """A program and its inputs: for odd seeds a random model's, and otherwise one of random primitives."""
    if seed % 2 == 0:
        return random_program(RECIPES[seed // 2 % len(RECIPES)], seed)
    rng = np.random.default_rng(seed)
    model, inputs, _ = random_graph(rng, TYPES[seed % len(TYPES)])
    return recorded(model, [random_values(rng, x.type, x.shape) for x in inputs])


def results(pal, program, inputs):
    for buffer in program.state:
        buffer.data[...] = buffer.initial
    return pal.compiler(1, Limits())(program).run(inputs)


def assert_same(found, expected, passes):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, str([each.__name__ for each in passes]), strict=True)


def some_of(rng, rewrites):
    return rng.sample(rewrites, rng.randint(len(rewrites) // 2, len(rewrites)))


def scrambled(rng, rewrites):
    """Some of them at each point. Any may come before packing, but only the usual ones after it."""
    every = [each for point in rewrites for each in point]
    return type(rewrites)(*(some_of(rng, every) for _ in rewrites[1:]), some_of(rng, rewrites[-1]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", PIPELINES)
def test_the_reference_runs_the_result_of_each_rewrite_in_any_order(name, seed):
    (pipeline, options), (program, inputs) = PIPELINES[name], example(seed)
    rewrites = some_of(random.Random(seed), [each for point in pipeline.REWRITES for each in point])
    expected = results(ReferencePal(), program, inputs)
    for count, rewrite in enumerate(rewrites, 1):
        verify(program := rewrite(program, options))
        assert_same(results(ReferencePal(), program, inputs), expected, rewrites[:count])


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_a_cpu_gives_the_same_bytes_whichever_rewrites_run(seed):
    (program, inputs), pal = example(seed), GuardedPal()
    pal.passes = scrambled(random.Random(seed), cpu.REWRITES)
    assert_same(
        results(pal, program, inputs), results(ReferencePal(), program, inputs), cpu.passes(pal.passes)
    )


def test_a_long_shift_of_a_narrow_value_needs_no_rewrite():
    draft, pal = Draft(), GuardedPal()
    x, pal.passes = np.arange(-9, 9, dtype=np.int32), cpu.Rewrites()
    draft.map(draft.output("int32", 18), load(draft.input("int32", 18)) >> 63)
    np.testing.assert_array_equal(results(pal, draft.program, (x,))[0], x >> 31)


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_device_gives_the_same_bytes_whichever_rewrites_run(seed):
    (program, inputs), rewrites = example(seed), scrambled(random.Random(seed), mcu.REWRITES)
    with mock.patch("circlet.pal.compiler.mcu.budgets.fusions", partial(mcu.fusions, rewrites=rewrites)):
        found = results(DevicePal("cortex-m4"), program, inputs)
    assert_same(found, results(ReferencePal(), program, inputs), mcu.passes(rewrites))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("pipeline", "options"), [*PIPELINES.values(), (cpu, replace(VNNI, samples=4))])
def test_every_pass_leaves_a_valid_program(pipeline, options, seed):
    program, _ = example(seed)
    verify(program)
    for run_pass in pipeline.passes():
        verify(program := run_pass(program, options))


def float_sum():
    pal = Draft()
    pal.reduce(pal.output("float32", 2), "sum", pal.input("float32", 2, 8), (8,))
    return pal.program


def floats():
    return dense(constant(np.ones((8, 16), np.float32)))


def integers(dtype="int8"):
    pal = Draft()
    pal.dot(pal.output("int32", 2, 8), pal.input(dtype, 2, 16), constant(np.ones((16, 8), np.int8)))
    return pal.program


def narrow_integers():
    """int32 inputs that are known to fit 16 bits, which a dot must be given as int16."""
    program = integers("int32")
    program.inputs[0].buffer.intervals[np.dtype("int32")] = (-999, 999)
    return program


def convolution():
    return recorded(*residual_convolution((1, 16, 16, 32), np.ones((32, 3, 3, 32), np.float32)))[0]


def in_place():
    codes = constant(np.zeros(4096 * 4096, np.float16))
    return dense(coded(np.float32, (4096, 4096), Coding("float16", codes), None))


@pytest.mark.parametrize(
    ("pipeline", "options", "stage", "make", "reason"),
    [
        (cpu, VNNI, cpu.settle_sums, float_sum, "order of its float sum"),
        (cpu, VNNI, cpu.settle_sums, floats, "order of its float sum"),
        (cpu, replace(VNNI, samples=4), cpu.batch_samples, integers, "not batched for 4"),
        (cpu, VNNI, expand_in_registers, in_place, "not expanded"),
        (cpu, VNNI, cpu.expand_float_winograd, convolution, "transforms are not expanded"),
        (cpu, VNNI, cpu.pack_weights, integers, "not packed"),
        (cpu, VNNI, cpu.pack_weights, floats, "not packed"),
        (cpu, VNNI, cpu.lay_out_activations, integers, "not laid out"),
        (mcu, M4, mcu.settle_float_order, float_sum, "order of its float sum"),
        (mcu, M4, mcu.settle_float_order, floats, "order of its float sum"),
        (mcu, M4, mcu.pack_weights, integers, "not packed"),
        (mcu, M4, mcu.lay_out_activations, narrow_integers, "not laid out"),
    ],
)
def test_lowering_rejects_a_program_that_a_stage_has_missed(pipeline, options, stage, make, reason):
    passes = pipeline.passes()
    assemble(run_passes(make(), options, passes), options)
    passes.remove(stage)
    with pytest.raises(InvalidProgram, match=reason):
        assemble(run_passes(make(), options, passes), options)


@pytest.mark.parametrize(("pipeline", "options"), PIPELINES.values())
def test_lowering_rejects_a_rescale_that_the_target_has_no_instruction_for(pipeline, options):
    pal = Draft()
    pal.map(pal.output("int32", 8), rescale(load(pal.input("int16", 8)), Multiplier.of(0.3)))
    *earlier, last = pipeline.passes(pipeline.Rewrites())
    with pytest.raises(InvalidProgram, match="not spelled out"):
        assemble(run_passes(pal.program, options, earlier), options)
    assemble(run_passes(pal.program, options, [*earlier, last]), options)


def test_no_pass_changes_a_step_that_python_runs():
    pal = Draft()
    x = pal.computed("int8", (2, 16), load(pal.input("int8", 2, 16)) >> 1)
    pal.dot(sums := pal.temporary("int32", (2, 8)), x, constant(np.ones((16, 8), np.int8)))
    pal.map(pal.output("int32", 2, 8), load(sums) + 1)
    after = cpu.optimize(pal.program, replace(VNNI, opaque=(Dot,)))
    assert [step.step for step in after.steps if isinstance(step, Opaque)] == [pal.program.steps[1]]
    assert "in Python:" in program_text(after)
