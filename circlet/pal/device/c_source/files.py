"""An LLVM module as one C file: what it needs of the compiler, then its constants, then its functions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from circlet.errors import Origin
from circlet.pal.device.c_source.functions import parameter_type, print_body
from circlet.pal.device.c_source.scalars import LIBM
from circlet.pal.device.hooks import HOOK_PARAMETERS
from circlet.pal.device.module import Code, ModuleWriter
from circlet.pal.ir.constants import round_up
from circlet.pal.ir.program import Program

_ELEMENT_TYPES = {"bool": "bool", "float16": "uint16_t", "float32": "float", "float64": "double"}
_LONGEST_TEXT = 200
_WORDS_IN_A_LINE = 5
_OPERATION_BYTES, _FRAME_BYTES = 3, 128
"""For estimates: the code of one statement, and the stack for saved registers and a block's own values."""

_OPENING = """\
/* {name}: a model that circlet compiled for {target}. {name}.h says how to call it.
 * This file is C99, for a little-endian processor. Addresses are held as integers.
 */
{math}#include <stdbool.h>
#include <stdint.h>
"""
_PREAMBLE = """\
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The weights are stored little-endian."
#endif
typedef char needs_twos_complement[(int8_t)0xFEu >> 1 == -1 ? 1 : -1];

/* The statements are already in the best order for few registers. GCC's -O2 would reorder them and spill,
 * and it would fuse float operations that must round apart. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("O1", "expensive-optimizations", "no-tree-ter", "no-tree-reassoc", "no-ivopts")
#pragma GCC optimize("no-tree-fre", "no-tree-dominator-opts", "ira-region=one", "no-schedule-insns")
#pragma GCC optimize("fp-contract=off")
#endif

/* The same bytes of the arena hold values of one type, and later of another. */
#if defined(__GNUC__)
#define ROUTINE static __attribute__((noinline))
#define ALIASING(type) typedef type __attribute__((may_alias)) any_##type
ALIASING(uint8_t); ALIASING(uint16_t); ALIASING(uint32_t); ALIASING(uint64_t);
ALIASING(float); ALIASING(double);
#define LOAD(type, address) (*(const any_##type *)(address))
#define STORE(type, address, value) (*(any_##type *)(address) = (value))
#define COPY __builtin_memcpy
#else
#include <string.h>
#define ROUTINE static
#define LOAD LOAD_UNALIGNED
#define STORE STORE_UNALIGNED
#define COPY memcpy
#endif
#define LOAD_UNALIGNED(type, address) (*(type *)COPY(&(type){0}, (const void *)(address), sizeof(type)))
#define STORE_UNALIGNED(type, address, value) COPY((void *)(address), &(type){value}, sizeof(type))
#define BIT_CAST(from, to, value) (((union { from before; to after; }){value}).after)
"""
_HELPERS = {
    r"\b(float|double)\b": """\
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) \\
    || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Compile this file with -fno-fast-math: its results depend on how each float operation rounds."
#endif
""",
    r"\bdouble\b|\bmultiply_add\(": "typedef char needs_64_bit_doubles[sizeof(double) == 8 ? 1 : -1];\n",
    r"\bbit_length\(": """\
static int bit_length(uint64_t x)
{
#if defined(__GNUC__)
    return x ? 64 - __builtin_clzll(x) : 0;
#else
    int length = 0;
    for (; x; x >>= 1) {
        length++;
    }
    return length;
#endif
}
""",
    r"\bmultiply_add\(": """\
/* a * b + c, rounded once. The fmaf of newlib and picolibc rounds twice. */
static float multiply_add(float a, float b, float c)
{
#if defined(__GNUC__) && (defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA) || defined(__riscv_flen))
    return __builtin_fmaf(a, b, c);
#else
    const double product = (double)a * (double)b, sum = product + (double)c;
    uint64_t bits = BIT_CAST(double, uint64_t, sum);
    if ((bits & 0xFFFFFFFu) == 0) { /* it may look like a tie, so move it toward the exact sum */
        const double part = sum - product, error = (product - (sum - part)) + ((double)c - part);
        if (error < 0 || error > 0) {
            bits = (error > 0) == (sum > 0) ? bits + 1 : bits - 1;
        }
    }
    return (float)BIT_CAST(uint64_t, double, bits);
#endif
}
""",
}
"""Each goes in the file if its pattern is in the code."""


def c_type(dtype: np.dtype[Any]) -> str:
    """What firmware sees a tensor's elements as."""
    return _ELEMENT_TYPES.get(dtype.name, f"{dtype.name}_t")


def comment_text(text: str) -> str:
    """A model's text in plain ASCII, with nothing that could end a comment, join lines or be a trigraph."""
    shown = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return re.sub(r'[^ -~]|[*?\\"]', lambda found: f"<U+{ord(found[0]):04X}>", shown)


def source_code(writer: ModuleWriter, run_alias: str | None, program: Program) -> Code:
    """`run_alias` is a second name for the run function."""
    name, module = writer.name, writer.module
    result_types = {
        f"{name}_{side}{number}": f"{qualifier}{c_type(view.dtype)} *"
        for side, qualifier, views in (("input", "", program.inputs), ("output", "const ", program.outputs))
        for number, view in enumerate(views)
    }
    constants = [each for each in module.global_values if isinstance(each, ir.GlobalVariable)]
    prototypes, definitions, code, frames, operations = [], [], "", {}, 0
    for function in module.functions:
        if function.name.startswith("llvm."):
            continue
        result = result_types.get(function.name) or parameter_type(function, function.ftype.return_type)
        parameters = [f"{parameter_type(function, a.type)} a{i}" for i, a in enumerate(function.args)]
        if function.name == f"{name}_hook":
            parameters = [HOOK_PARAMETERS]
        declarator = f"{result} {function.name}({', '.join(parameters) or 'void'})".replace("* ", "*")
        if function.linkage == "internal":
            declarator = f"ROUTINE {declarator}"
        else:
            prototypes.append(f"{declarator};\n")
        if not function.is_declaration:
            body = print_body(function, result)
            comment = _comment(writer.callers[function.name]) if function.name in writer.callers else ""
            definitions.append(f"{comment}{declarator}\n{{\n{body.text}\n}}\n")
            frames[function.name] = _FRAME_BYTES + body.kept_bytes + 8 * len(parameters)
            code, operations = code + body.text, operations + body.operations
    if run_alias:
        declarator = f"int {run_alias}(void *arena, void *state)"
        prototypes.append(f"{declarator};\n")
        definitions.append(
            f"/* What {name}.h calls, so that a header from another compilation fails to link. */\n"
            f"{declarator}\n{{\n    return {name}_run(arena, state);\n}}\n"
        )
    used = set(re.findall(r"\w+_constant\d+", code))
    contents = {each.name: bytes(each.initializer.constant) for each in constants if each.name in used}
    calls = sorted(set(re.findall(rf"\b((?:{'|'.join(LIBM)})f?)\(", code)))
    parts = [
        _OPENING.format(name=name, target=writer.target.name, math="#include <math.h>\n" * bool(calls)),
        _PREAMBLE,
        *(helper for pattern, helper in _HELPERS.items() if re.search(pattern, code)),
        "".join(prototypes),
        *("\n".join(_constant(name, content)) for name, content in contents.items()),
        *definitions,
    ]
    if not writer.target.has_fma:  # so perhaps no FPU, and then each float operation is a call
        operations += 2 * len(re.findall(r"\b(?:float|double) v\d+ =", code))
    flash_bytes = sum(round_up(len(content), 8) for content in contents.values())
    return Code("\n".join(parts).encode(), tuple(calls), flash_bytes + _OPERATION_BYTES * operations, frames)


def _comment(origins: Sequence[Origin]) -> str:
    return "/* " + "\n * ".join(comment_text(origin.label) for origin in origins) + " */\n"


def _constant(name: str, content: bytes) -> Iterator[str]:
    """In 64-bit words, which are aligned for every type, and compile several times as fast as bytes."""
    digits = np.frombuffer(content + bytes(-len(content) % 8), "<u8").astype(">u8").tobytes().hex() or "0"
    yield f"static const uint64_t {name}[] = {{"
    for start in range(0, len(digits), 16 * _WORDS_IN_A_LINE):
        line = digits[start : start + 16 * _WORDS_IN_A_LINE]
        yield "    " + " ".join(f"0x{line[at : at + 16]}u," for at in range(0, len(line), 16))
    yield "};\n"
