"""Runs random valid graphs in every way that must give one answer: python -m fuzz.graphs

The ways are both PALs, `trace`, `run_batch`, threads, a second start from whole and from damaged images,
printed C and, for a graph of int8 or int16, TFLite Micro.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

import circlet
from circlet.pal.native import NativePal
from fuzz import campaign
from fuzz.models import any_native_pal, attempt
from fuzz.mutation import damage_bytes, pick
from fuzz.random_graph import random_graph
from tests.support import peers
from tests.support.models import assert_same, random_values

_ON_DEVICES = [["int8"], ["int8"], ["int8", "int16"]]
_TYPES = [
    *_ON_DEVICES,
    ["float32"],
    ["float32", "int8"],
    ["uint8", "int8"],
    ["float32", "int8", "uint8", "int16"],
]
_SHARE_AS_C = 1 / 4
_SUM_ERROR = 1e-3
"""Of the largest element. Sums in another order differ by less; a wrong index or stride by far more."""


def trial(number, counts):
    rng = np.random.default_rng(number)
    types = pick(rng, _TYPES)
    model, inputs, outputs = random_graph(rng, types, is_dynamic=rng.random() < 0.4)
    reference, native = (circlet.Interpreter(model, pal) for pal in ("reference", any_native_pal(rng)))
    steps = [[random_values(rng, x.type, x.shape) for x in inputs] for _ in range(2)]
    expected, found = ([interpreter.run(*step) for step in steps] for interpreter in (reference, native))
    _check_blocks(model, steps[0], expected[0], outputs, int(rng.integers(500, 5000)))
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours, theirs, outputs, "native PAL")
    for check in (_check_trace, _check_threads):
        check(model, NativePal(native.runtime.context.pal.target), steps, found)
    _check_batch(native, steps)
    _check_images(rng, model, native.runtime.context.pal.target, steps, found, counts)
    if shutil.which("cc") and rng.random() < _SHARE_AS_C:
        _check_c(model, steps, expected, outputs, counts)
    if -1 in reference.inputs[0].shape_signature:
        counts["runs at another shape"] += sweep_shapes(
            rng, model, inputs, outputs, any_native_pal(rng), largest=18
        )
    if types in _ON_DEVICES:
        _check_device(model, steps, expected, counts)


def sweep_shapes(rng, model, inputs, outputs, pal, largest):
    """Takes each open axis from 0 to `largest`, which meets both sides of every guard on the way.

    Gives the number of shapes that the model took.
    """
    reference, native = circlet.Interpreter(model, "reference"), circlet.Interpreter(model, pal)
    stored, signature = reference.inputs[0].shape, reference.inputs[0].shape_signature
    taken = 0
    for axis in np.flatnonzero(np.array(signature) < 0):
        for size in [stored[axis], *rng.permutation(largest + 1)]:
            shape = [*stored[:axis], size, *stored[axis + 1 :]]
            step = [random_values(rng, x.type, shape) for x in inputs]
            theirs, ours = attempt(reference.run, *step), attempt(native.run, *step)
            assert (ours is None) == (theirs is None), f"only one PAL refuses shape {shape}"
            if ours is not None:
                assert_close(ours, theirs, outputs, f"at shape {shape}")
                taken += 1
    return taken


def assert_close(found, expected, tensors, label):
    for ours, theirs, tensor in zip(found, expected, tensors, strict=True):
        error = 0 if tensor.is_exact else _SUM_ERROR * max(np.abs(theirs).max(initial=0), 1)
        assert_same([ours], [theirs], error, label=label)


def _check_blocks(model, inputs, expected, tensors, size):
    """The reference PAL cuts up steps far larger than these."""
    with mock.patch("circlet.pal.reference.evaluate._BLOCK_ELEMENTS", size):
        assert_close(circlet.Interpreter(model, "reference").run(*inputs), expected, tensors, "in blocks")


def _check_trace(model, pal, steps, expected):
    interpreter = circlet.Interpreter(model, pal)
    for step, outputs in zip(steps, expected, strict=True):
        traced = interpreter.trace(*step).outputs
        assert_same(traced, outputs, label="trace")
        # Equal values can still differ in the sign of a zero, or in a NaN's payload.
        assert [x.tobytes() for x in traced] == [x.tobytes() for x in outputs], "trace gives other bytes"


def _check_threads(model, pal, steps, expected):
    # These graphs are too small to be shared out otherwise.
    with (
        mock.patch("circlet.pal.compiler.cpu.parallelize.WORTH_A_THREAD_CYCLES", 0),
        mock.patch("circlet.pal.compiler.cpu.parallelize._SMALLEST_PART_CYCLES", 100),
    ):
        interpreter = circlet.Interpreter(model, pal, threads=2)
        for step, outputs in zip(steps, expected, strict=True):
            assert_same(interpreter.run(*step), outputs, label="threads")


def _check_batch(interpreter, steps):
    """Long enough for each thread to run a block of samples."""
    pal, repeats = NativePal(interpreter.runtime.context.pal.target), -(-35 // len(steps))
    with (
        mock.patch("circlet.pal.runtime.batch.WORTH_A_THREAD_CYCLES", 1),
        mock.patch("circlet.pal.runtime.executable.WORTH_WAITING_CYCLES", 0),
    ):
        plain = circlet.Interpreter(interpreter.model, pal, threads=2)
        stacks = plain.run_batch(*map(np.stack, zip(*steps * repeats, strict=True)))
    for number, step in enumerate(steps, -len(steps)):
        interpreter.reset()
        assert_same([stack[number] for stack in stacks], interpreter.run(*step), label="run_batch")


def _check_images(rng, model, target, steps, expected, counts):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, CIRCLET_CACHE_DIR=folder):
        (path := Path(folder, "model")).write_bytes(model)
        for start in ("first", "second", "damaged"):
            interpreter = circlet.Interpreter(path, NativePal(target))
            for step, outputs in zip(steps, expected, strict=True):
                assert_same(interpreter.run(*step), outputs, label=f"the {start} start")
            counts["starts from an image"] += not interpreter.runtime.is_bound
            for entry in sorted(Path(folder).glob("*.circlet-code")) if start == "second" else ():
                if rng.random() < 0.5:
                    entry.write_bytes(damage_bytes(rng, entry.read_bytes()))


def _check_c(model, steps, expected, tensors, counts):
    with suppress(circlet.UnsupportedError):  # a device cannot take every graph
        interpreter = circlet.Interpreter(model, "portable")
        for step, outputs in zip(steps, expected, strict=True):
            assert_close(interpreter.run(*step), outputs, tensors, "printed C")
        counts["graphs as C"] += 1


def _check_device(model, steps, expected, counts):
    try:
        answers = peers.tflm(model, steps)
    except peers.PeerRefused:
        counts["graphs that TFLite Micro cannot run"] += 1
        return
    for ours, theirs in zip(expected, answers, strict=True):
        assert_same(ours, theirs, label="TFLite Micro")
    counts["graphs equal to TFLite Micro"] += 1


if __name__ == "__main__":
    campaign.main(trial, campaign.parser(__doc__).parse_args())
