"""The C header of a compiled model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from circlet.interpreter.interpreter import Interpreter
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.device.c_source.files import c_type, comment_text
from circlet.pal.device.objects import BLOCK_ALIGNMENT, DeviceObject
from circlet.pal.device.targets import float_abi_of, is_source
from circlet.workbench.golden.format import model_hash

_REMARKS = {"float16": ", as its bits", "int4": ", one to a byte", "uint4": ", one to a byte"}

_TEMPLATE = """\
/* {name}: a model that circlet compiled for {target}. Link {code_file} with it.
 *
 * The model file's SHA-256 is {digest},
 * and its integers are those of the numerics "{numerics}".
 *
 *     static uint8_t arena[{NAME}_ARENA_BYTES] __attribute__((aligned({alignment})));
{state} *
 * Call {name}_reset once. Then, for each sample: write every input, call {name}_run, and read the outputs.
 * Tensors are dense, with the last axis fastest. A code q means SCALE * (q - ZERO_POINT).
 * There is no heap and no static variable, so calls with different arenas and states may overlap.
 */
#ifndef CIRCLET_{name}_H
#define CIRCLET_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Working memory, aligned to {alignment}. It holds the inputs and outputs,
 * and is free for other use between calls. */
#define {NAME}_ARENA_BYTES {built.arena_bytes}
/* What the model keeps from one call to the next, aligned to {alignment}.
 * If this is 0, state may be a null pointer. */
#define {NAME}_STATE_BYTES {built.state_bytes}
/* The stack that {name}_run takes, without any function of the compiler's runtime or libm.{stack_remark} */
#define {NAME}_STACK_BYTES {built.stack_bytes}

#define {NAME}_INPUTS {inputs}
#define {NAME}_OUTPUTS {outputs}

{tensors}
/* No other compilation has this name, so a header and code that do not belong together fail to link. */
#define {name}_run {built.run_alias}

/* Puts the state back to its initial value. */
void {name}_reset(void *state);

/* Runs the model, which overwrites its inputs. {failures} */
int {name}_run(void *arena, void *state);
{self_test}
#ifdef __cplusplus
}}
#endif

#endif
"""
_STATE = " *     static uint8_t state[{NAME}_STATE_BYTES] __attribute__((aligned({alignment})));\n"
_SELF_TEST = """
/* Runs a golden's samples, and leaves the state reset. Compile {name}_self_test.c for it.
 * Returns 0, or else the number of the first sample that is wrong, from 1 up.
 */
int {name}_self_test(void *arena, void *state);
"""


def code_file(built: DeviceObject) -> str:
    return f"{built.name}.{'c' if is_source(built.target) else 'o'}"


def header_text(
    built: DeviceObject,
    interpreter: Interpreter,
    inputs: Sequence[TensorInfo],
    outputs: Sequence[TensorInfo],
    has_self_test: bool,
) -> str:
    abi, name = float_abi_of(built.target), built.name
    codes = [f" *   {code}: {comment_text(str(failure))}" for code, failure in enumerate(built.failures, 1)]
    failures = "\n".join(["Returns 0, or else one of these, after which state needs a reset:", *codes, ""])
    tensors = [
        "\n".join([*_tensor(name, side, position, info), ""])
        for side, infos in (("input", inputs), ("output", outputs))
        for position, info in enumerate(infos)
    ]
    return _TEMPLATE.format(
        name=name,
        NAME=name.upper(),
        built=built,
        code_file=code_file(built),
        stack_remark="\n * It is an estimate on the high side, for a C compiler that optimizes."
        * is_source(built.target),
        target=built.target.name + (f" with the {abi} float ABI" if abi else ""),
        digest=model_hash(interpreter.model),
        numerics=interpreter.numerics,
        alignment=BLOCK_ALIGNMENT,
        state=_STATE.format(NAME=name.upper(), alignment=BLOCK_ALIGNMENT) * bool(built.state_bytes),
        inputs=len(inputs),
        outputs=len(outputs),
        tensors="\n".join(tensors),
        failures=failures if codes else "This model always returns 0.",
        self_test=_SELF_TEST.format(name=name) * has_self_test,
    )


def _tensor(name: str, side: str, position: int, info: TensorInfo) -> Iterator[str]:
    kind, count = info.tensor.type.value.lower(), math.prod(info.shape)
    macros: dict[str, object] = {"RANK": len(info.shape)}
    if info.shape:
        macros["SHAPE"] = _braced(info.shape)
    macros |= {"ELEMENTS": count, "BYTES": count * info.dtype.itemsize}
    coding = info.quantization if info.dtype.kind in "iu" else None
    if coding is not None and np.isfinite(coding.scale).all():
        scales = [f"{np.format_float_scientific(scale, trim='0')}f" for scale in coding.scale]
        if len(scales) == 1:
            macros |= {"SCALE": scales[0], "ZERO_POINT": f"({coding.zero_point[0]})"}
        else:
            macros |= {
                "AXIS": coding.axis,
                "SCALES": _braced(scales),
                "ZERO_POINTS": _braced(coding.zero_point),
            }
    yield f'/* {side.title()} {position}, "{comment_text(info.name)}": {kind}{_REMARKS.get(kind, "")}. */'
    yield from (
        f"#define {name.upper()}_{side.upper()}{position}_{key} {value}" for key, value in macros.items()
    )
    yield f"{'const ' * (side == 'output')}{c_type(info.dtype)} *{name}_{side}{position}(void *arena);"


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"
