"""LLVM's scalar values and operations as C expressions.

Integers are unsigned, so that they wrap as LLVM's do, and are cast where an operation needs a sign.
Addresses are integers too: a loop may move one beyond its array, which a C pointer must not do.
"""

from __future__ import annotations

import math
import re
import struct
from typing import NamedTuple

from circlet.errors import UnsupportedError

C_TYPES = {
    "i1": "uint8_t",
    "i8": "uint8_t",
    "i16": "uint16_t",
    "i32": "uint32_t",
    "i64": "uint64_t",
    "float": "float",
    "double": "double",
    "ptr": "uintptr_t",
}
"""By LLVM's name for the type."""
BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
LIBM = ("fabs", "floor", "rint", "sqrt", "exp", "log", "pow", "atan2", "fmod")

_WRAPPING = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^", "udiv": "/", "urem": "%"}
_SIGNED = {"sdiv": "/", "srem": "%"}
_FLOATING = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}


class Scalar(NamedTuple):
    text: str
    """A variable, a literal, or an expression in parentheses."""
    type: str
    """LLVM's name for it."""
    number: int | None = None
    """An integer literal's value, with its sign."""


def unprintable(what: object) -> UnsupportedError:
    return UnsupportedError(f"circlet cannot write {what} as C, which is its own bug")


def literal(kind: str, spelling: str) -> Scalar:
    """From LLVM's text for a constant. One whose value does not matter is 0."""
    if kind not in C_TYPES or not re.fullmatch(
        r"-?\d+|0x[0-9A-Fa-f]+|true|false|poison|undef|null", spelling
    ):
        raise unprintable(f"the constant {kind} {spelling}")
    word = int(spelling, 0) if spelling[-1].isdigit() or spelling[0] == "0" else int(spelling == "true")
    if kind in ("float", "double"):
        return _float_literal(kind, struct.unpack("<d", struct.pack("<Q", word))[0])
    width = BITS.get(kind, 32)
    unsigned = word % 2**width
    number = unsigned - (unsigned >> width - 1 << width)
    text = f"{unsigned}u" if unsigned < 2**15 else f"0x{unsigned:X}u{'ll' * (width == 64)}"
    return Scalar(text, kind, number)


def _float_literal(kind: str, value: float) -> Scalar:
    if math.isfinite(value):
        digits = re.sub(r"\.?0*p", "p", value.hex())
        # Firmware's -fsingle-precision-constant would round a literal that has no suffix.
        return Scalar(f"({digits}f)" if kind == "float" else f"((double){digits}L)", kind)
    word = int.from_bytes(struct.pack("<f" if kind == "float" else "<d", value), "little")
    return Scalar(convert("bitcast", literal(f"i{BITS[kind]}", str(word)), kind), kind)


def signed(value: Scalar) -> str:
    if value.number is not None and abs(value.number) < 2**31:
        return f"({value.number})" if value.number < 0 else str(value.number)
    return f"(-(int){value.text})" if value.type == "i1" else f"({C_TYPES[value.type][1:]}){value.text}"


def _promoted(value: Scalar) -> str:
    """In a type that C does not promote to a signed `int`, whether that has 16 bits or 32."""
    if value.number is None and BITS[value.type] >= 32:
        return value.text
    return f"(uint{max(BITS[value.type], 32)}_t){value.text}"


def _wrapped(text: str, kind: str) -> str:
    return f"({text}) & 1" if kind == "i1" else f"({C_TYPES[kind]})({text})"


def operate(operation: str, a: Scalar, b: Scalar) -> str:
    """One of LLVM's binary instructions."""
    if operation in _FLOATING:
        return f"{a.text} {_FLOATING[operation]} {b.text}"
    if operation == "frem":
        return intrinsic("fmod", a, b)
    if operation in _SIGNED:
        return _wrapped(f"{signed(a)} {_SIGNED[operation]} {signed(b)}", a.type)
    if operation in _WRAPPING:
        text = f"{_promoted(a)} {_WRAPPING[operation]} {b.text}"
    elif operation in ("shl", "lshr", "ashr"):
        # LLVM may shift too far where it then discards the result. C must not.
        most = BITS[a.type] - 1
        count = f"({b.text} & {most})" if b.number is None else b.number & most
        if operation == "ashr":
            return _wrapped(f"{signed(a._replace(number=None))} >> {count}", a.type)
        text = f"{_promoted(a)} {'<<' if operation == 'shl' else '>>'} {count}"
    else:
        raise unprintable(f"the instruction {operation}")
    return text if BITS[a.type] >= 32 else _wrapped(text, a.type)


def compare(predicate: str, a: Scalar, b: Scalar) -> str:
    """By one of LLVM's predicates, such as "slt"."""
    is_float = a.type in ("float", "double")
    if predicate[-2:] not in _RELATIONS or (is_float and (predicate[0] != "o" or predicate == "one")):
        raise unprintable(f"the comparison {predicate}")
    left, right = (signed(each) if predicate[0] == "s" else each.text for each in (a, b))
    return f"{left} {_RELATIONS[predicate[-2:]]} {right}"


def convert(operation: str, value: Scalar, kind: str) -> str:
    """One of LLVM's casts, to the type `kind`."""
    match operation:
        case "trunc":
            return _wrapped(value.text, kind)
        case "zext" | "uitofp" | "fpext" | "fptrunc" | "fptoui":
            return f"({C_TYPES[kind]}){value.text}"
        case "sext" | "sitofp":
            return f"({C_TYPES[kind]}){signed(value)}"
        case "fptosi" if kind != "i1":
            return f"({C_TYPES[kind]})({C_TYPES[kind][1:]}){value.text}"
        case "bitcast":
            return f"BIT_CAST({C_TYPES[value.type]}, {C_TYPES[kind]}, {value.text})"
    raise unprintable(f"the cast {operation} to {kind}")


def intrinsic(name: str, a: Scalar, *others: Scalar) -> str:
    """One of LLVM's lane-wise intrinsics, named without "llvm." and its types."""
    arguments = ", ".join(each.text for each in (a, *others))
    if name in LIBM:
        return f"{name}{'f' * (a.type == 'float')}({arguments})"
    if name in _EXTREMES:
        return f"{compare(_EXTREMES[name], a, *others)} ? {a.text} : {others[0].text}"
    if name == "abs":
        return f"{signed(a)} < 0 ? {operate('sub', literal(a.type, '0'), a)} : {a.text}"
    if name == "ctlz":
        return _wrapped(f"{BITS[a.type]} - bit_length({a.text})", a.type)
    if name == "fma" and a.type == "float":
        return f"multiply_add({arguments})"
    raise unprintable(f"the intrinsic {name} of {a.type}")
