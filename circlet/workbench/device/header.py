"""The C header of a compiled model."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.device.c_source.files import c_type, comment_text
from circlet.pal.device.hooks import HOOK_PARAMETERS, type_code
from circlet.pal.device.objects import DeviceObject
from circlet.pal.device.targets import float_abi_of
from circlet.pal.memory.overlap import BLOCK_ALIGNMENT
from circlet.workbench.device.interface import Interface

_REMARKS = {"float16": ", as its bits", "int4": ", one to a byte", "uint4": ", one to a byte"}

_TEMPLATE = """\
/* {name}: a model that circlet compiled for {target}. Link {code_file} with it.
 *
 * The model file's SHA-256 is {digest},
 * and its integers are those of the numerics "{numerics}".
 *
 *     static uint8_t arena[{NAME}_ARENA_BYTES] __attribute__((aligned({alignment})));
{state} *
 * Call {name}_reset once. {usage}
 * Tensors are dense, with the last axis fastest. A code q means SCALE * (q - ZERO_POINT).
 * There is no heap and no static variable, so calls with different arenas and states may overlap.
 */
#ifndef CIRCLET_{name}_H
#define CIRCLET_{name}_H

#include <stdbool.h>
#include <stddef.h>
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
/* The stack that a call takes, without the compiler's runtime, libm or a hook.{stack_remark} */
#define {NAME}_STACK_BYTES {built.stack_bytes}

#define {NAME}_INPUTS {inputs}
#define {NAME}_OUTPUTS {outputs}

{tensors}
/* No other compilation has this name, so a header and code that do not belong together fail to link. */
#define {name}_run {name}_run_{built.stamp}

/* Puts the state back to its initial value. */
void {name}_reset(void *state);

/* Runs the model, which overwrites its inputs. {failures} */
int {name}_run(void *arena, void *state);
{extras}
#ifdef __cplusplus
}}
#endif

#endif
"""
_STATE = " *     static uint8_t state[{NAME}_STATE_BYTES] __attribute__((aligned({alignment})));\n"
_USAGE = "Then, for each sample: write every input, call {name}_run, and read the outputs."
_SOUND_USAGE = "Then give {name}_push all sound, and read the outputs whenever it returns 1."
_SOUND = """
/* In samples of sound: the first outputs come after SPAN, and further ones every PERIOD. */
#define {NAME}_SPAN {framing.span}
#define {NAME}_PERIOD {framing.period}
{rate}
/* Takes one 16-bit sample, and runs the front end and the model when they are due.
 * Returns 1 if there are new outputs, 0 if not, or else minus one of the codes of {name}_run.
 * Outputs last until the next call.
 */
#define {name}_push_sample {name}_push_sample_{built.stamp}
int {name}_push_sample(void *arena, void *state, int sample);

/* The same for sound of any length. It stops at each new output, having advanced *pcm and *count:
 *
 *     while ({name}_push(arena, state, &pcm, &count) > 0) {{ read the outputs }}
 */
static inline int {name}_push(void *arena, void *state, const int16_t **pcm, size_t *count)
{{
    int status = 0;
    for (; *count && !status; --*count) {{
        status = {name}_push_sample(arena, state, *(*pcm)++);
    }}
    return status;
}}
"""
_LABELS = """
/* The classes' names, in UTF-8: static const char *const labels[] = {NAME}_LABELS; */
#define {NAME}_LABEL_COUNT {count}
#define {NAME}_LABELS {{ \\
    {strings}}}
"""
_AVERAGE = """
/* The sums of the last AVERAGE values of output {scores.position}, less any zero point. */
#define {NAME}_AVERAGE {scores.average}
const {type} *{name}_output{number}(void *arena);
"""
_SCORE = """
/* A class's score as a real number, for an index below SCORES. */
#define {NAME}_SCORES {count}
static inline float {name}_score(void *arena, int index)
{{
    const float score = {value};
    return {result};
}}
"""
_HOOK_TYPES = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bool", "complex64"),
)
_HOOK = """
/* The types of values. The low byte is an element's size. */
enum {{
{types}
}};

/* Define this function. It gets each output of each node, as soon as that has run.
 * The values last until it returns, and it must not change the arena.
 */
void {name}_hook({parameters});

/* Prints a hook's arguments for `circlet diff`, piece by piece. Compile {name}_log.c for it. */
void {name}_log(void (*print)(const char *text), {parameters});
"""
_SELF_TEST = """
/* Runs a golden's samples, and leaves the state reset. Compile {name}_self_test.c for it.
 * Returns 0, or else the number of the first sample that is wrong, from 1 up.
 */
int {name}_self_test(void *arena, void *state);
"""


def code_file(built: DeviceObject) -> str:
    return f"{built.name}.{'c' if built.target.is_source else 'o'}"


def header_text(built: DeviceObject, interface: Interface) -> str:
    abi, name = float_abi_of(built.target), built.name
    names = {"name": name, "NAME": name.upper(), "built": built, "alignment": BLOCK_ALIGNMENT}
    codes = [f" *   {code}: {comment_text(str(failure))}" for code, failure in enumerate(built.failures, 1)]
    failures = "\n".join(["Returns 0, or else one of these, after which state needs a reset:", *codes, ""])
    tensors = [
        "\n".join([*_tensor(name, side, position, info), ""])
        for side, infos in (("input", interface.inputs), ("output", interface.outputs))
        for position, info in enumerate(infos)
    ]
    return _TEMPLATE.format(
        **names,
        code_file=code_file(built),
        stack_remark="\n * It is an estimate on the high side for GCC. Clang may take twice as much."
        * built.target.is_source,
        target=built.target.name + (f" with the {abi} float ABI" if abi else ""),
        digest=interface.model_hash,
        numerics=interface.numerics,
        state=_STATE.format(**names) * bool(built.state_bytes),
        usage=(_SOUND_USAGE if interface.sound else _USAGE).format(**names),
        inputs=len(interface.inputs),
        outputs=len(interface.outputs),
        tensors="\n".join(tensors),
        failures=failures if codes else "This model always returns 0.",
        extras="".join(text.format(**names, **fields) for text, fields in _extras(name, interface)),
    )


def _extras(name: str, interface: Interface) -> Iterator[tuple[str, dict[str, object]]]:
    """The template of each optional part, and its own fields."""
    if sound := interface.sound:
        rate = f"#define {name.upper()}_SAMPLE_RATE {sound.rate}\n" if sound.rate else ""
        yield _SOUND, {"framing": sound.framing, "rate": rate}
    if interface.labels:
        strings = ", \\\n    ".join(map(_string_literal, interface.labels))
        yield _LABELS, {"count": len(interface.labels), "strings": strings}
    if scores := interface.scores:
        is_float, source = scores.info.dtype.kind == "f", f"{name.upper()}_OUTPUT{scores.position}"
        is_split = interface.score_count > math.prod(interface.outputs[scores.position].shape)
        index = "0" if is_split else "index"
        if scores.average > 1:
            number = len(interface.outputs)
            yield _AVERAGE, {"scores": scores, "number": number, "type": "float" if is_float else "int32_t"}
            total = f"{name}_output{number}(arena)[{index}]"
            value = f"{total if is_float else f'(float){total} * {source}_SCALE'} / {name.upper()}_AVERAGE"
        else:
            code = f"{name}_output{scores.position}(arena)[{index}]"
            value = code if is_float else f"(float)({code} - {source}_ZERO_POINT) * {source}_SCALE"
        result = "index ? score : 1 - score" if is_split else "score"
        yield _SCORE, {"count": interface.score_count, "value": value, "result": result}
    if interface.has_hook:
        types = (
            f"    {name.upper()}_{kind.upper()} = 0x{type_code(np.dtype(kind)):03X}" for kind in _HOOK_TYPES
        )
        yield _HOOK, {"types": ",\n".join(types), "parameters": HOOK_PARAMETERS}
    if interface.has_self_test:
        yield _SELF_TEST, {}


def _string_literal(text: str) -> str:
    """In UTF-8, with an octal escape for whatever is not plain ASCII or could be part of a trigraph."""
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda byte: b"\\%03o" % ord(byte[0]), text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def _tensor(name: str, side: str, position: int, info: TensorInfo) -> Iterator[str]:
    kind, count = info.tensor.type.value.lower(), math.prod(info.shape)
    macros: dict[str, object] = {"RANK": len(info.shape)}
    if info.shape:
        macros["SHAPE"] = _braced(info.shape)
    macros |= {"ELEMENTS": count, "BYTES": count * info.dtype.itemsize}
    if (coding := info.quantization) is not None:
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
