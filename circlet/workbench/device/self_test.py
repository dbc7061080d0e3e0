"""A golden's samples as a C function that checks them on the board.

Integers must be equal. Each float gets the bounds that `golden check` would allow it. The source is both C
and C++, so the same test serves a compiled model and TFLite Micro.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.kernels.api.shapes import show
from circlet.pal.ir.views import Array
from circlet.workbench.codes import code_sources
from circlet.workbench.comparing.float_noise import FloatNoise
from circlet.workbench.files import Path
from circlet.workbench.golden.checking import changes
from circlet.workbench.golden.format import open_golden
from circlet.workbench.golden.tolerance import Tolerance

_BYTES_IN_A_LINE = 24
_TEMPLATE = """\
/* The self-test of {name}, which circlet wrote from a golden of {count} samples. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "{name}.h"

/* Whether each sample starts from fresh state, and then the bytes of each tensor for every sample. */
{arrays}

/* A float's place among all floats of its size. Every NaN comes last. */
static uint64_t rank(const uint8_t *bytes, size_t size)
{{
    const uint64_t sign = (uint64_t)1 << (8 * size - 1);
    const uint64_t infinity = size == 2 ? 0x7C00u : size == 4 ? 0x7F800000u : 0x7FF0000000000000u;
    uint64_t bits = 0;
    memcpy(&bits, bytes, size);
    if ((bits & ~sign) > infinity) {{
        return UINT64_MAX;
    }}
    return bits & sign ? sign - (bits & ~sign) : sign + bits;
}}

/* With a float_size of 0, the bytes must equal those of low. */
static bool within(const void *output, const uint8_t *low, const uint8_t *high, size_t count,
                   size_t float_size)
{{
    const uint8_t *actual = (const uint8_t *)output;
    for (size_t at = 0; at < count; at += float_size ? float_size : 1) {{
        if (float_size) {{
            const uint64_t value = rank(actual + at, float_size);
            if (value < rank(low + at, float_size) || value > rank(high + at, float_size)) {{
                return false;
            }}
        }} else if (actual[at] != low[at]) {{
            return false;
        }}
    }}
    return true;
}}

{calls.function}
{{
    int wrong = 0;
    for (size_t sample = 0; sample < {count} && !wrong; sample++) {{
        if (restarts[sample]) {{
            {calls.reset};
        }}
{copies}
        if ({calls.run_fails}{checks}) {{
            wrong = (int)sample + 1;
        }}
    }}
    {calls.reset};
    return wrong;
}}
"""


class ModelCalls(NamedTuple):
    """The C expressions through which a self-test reaches its model."""

    function: str
    """The declarator of the self-test itself, which returns an int."""
    reset: str
    run_fails: str
    inputs: Sequence[str]
    """The address of each input, and of each output."""
    outputs: Sequence[str]


def self_test_text(
    name: str,
    runner: Runner,
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    path: Path,
    calls: ModelCalls | None = None,
) -> str:
    """`inputs` and `outputs` have the board's shapes. By default `calls` are those of a compiled model."""
    calls = calls or ModelCalls(
        f"int {name}_self_test(void *arena, void *state)",
        f"{name}_reset(state)",
        f"{name}_run(arena, state) != 0",
        [f"{name}_input{position}(arena)" for position in range(len(inputs))],
        [f"{name}_output{position}(arena)" for position in range(len(outputs))],
    )
    restarts, columns = _read(runner, inputs, outputs, path)
    copies, checks = [], []
    for position, (info, address) in enumerate(zip(inputs, calls.inputs, strict=True)):
        size = _byte_size(info)
        copies.append(f"        memcpy({address}, input{position} + sample * {size}, {size});")
    for position, (info, address) in enumerate(zip(outputs, calls.outputs, strict=True)):
        size, float_size = _byte_size(info), _float_size(info)
        ends = ("low", "high" if float_size else "low")
        bounds = ", ".join(f"{end}{position} + sample * {size}" for end in ends)
        checks.append(f"\n            || !within({address}, {bounds}, {size}, {float_size})")
    arrays = [_c_array(key, data) for key, data in {"restarts": bytes(restarts), **columns}.items()]
    return _TEMPLATE.format(
        name=name,
        calls=calls,
        count=len(restarts),
        arrays="\n".join(arrays),
        copies="\n".join(copies),
        checks="".join(checks),
    )


def _byte_size(info: TensorInfo) -> int:
    return math.prod(info.shape) * info.dtype.itemsize


def _float_size(info: TensorInfo) -> int:
    return info.dtype.itemsize if info.dtype.kind == "f" else 0


def _read(
    runner: Runner, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], path: Path
) -> tuple[list[bool], dict[str, bytearray]]:
    restarts: list[bool] = []
    columns: dict[str, bytearray] = defaultdict(bytearray)
    with open_golden(path) as golden:
        header = golden.header
        problems = changes("input", header.inputs, inputs) + changes("output", header.outputs, outputs)
        if problems or not outputs:
            raise InputError("; ".join(problems) or "the model has no outputs to check")
        noise = FloatNoise(runner, [info.index for info in outputs], header.sequence)
        for batch in golden.batches(["input", "output"], runner):
            for info, stack in zip([*inputs, *outputs], batch.arrays, strict=True):
                if (stack.dtype, stack.shape[1:]) != (info.dtype, info.shape):
                    raise InputError(
                        f"sample {len(restarts)} has {quoted(info.name)} as {stack.dtype} "
                        f"{show(stack.shape[1:])}, but the model is compiled for {show(info.shape)}"
                    )
            noise.begin_batch(batch._replace(arrays=batch.arrays[: len(inputs)]))
            for position, stack in enumerate(batch.arrays[: len(inputs)]):
                columns[f"input{position}"] += stack.tobytes()
            for position, (info, stack) in enumerate(zip(outputs, batch.arrays[len(inputs) :], strict=True)):
                for end, bound in zip(("low", "high"), _bounds(runner, info, stack, noise), strict=False):
                    columns[f"{end}{position}"] += bound.tobytes()
            restarts += [batch.restarts or not restarts or not header.sequence]
            restarts += [not header.sequence] * (batch.size - 1)
    return restarts, columns


def _bounds(runner: Runner, info: TensorInfo, stored: Array, noise: FloatNoise) -> list[Array]:
    if not _float_size(info):
        return [stored]
    if info.index in code_sources(runner):  # what DEQUANTIZE makes from codes is exact
        return [stored, stored]
    allowed = Tolerance().allowed(stored, None) + noise.allowance(info.index, stored)
    with np.errstate(all="ignore"):
        return [(stored + sign * allowed).astype(stored.dtype) for sign in (-1, 1)]


def _c_array(name: str, data: Sequence[int]) -> str:
    starts = range(0, len(data), _BYTES_IN_A_LINE)
    lines = [", ".join(map(str, data[at : at + _BYTES_IN_A_LINE])) + "," for at in starts]
    return "\n    ".join([f"static const uint8_t {name}[] = {{", *(lines or ["0"])]) + "\n};"
