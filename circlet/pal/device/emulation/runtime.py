"""The functions of libgcc and libm that an object may call, by their C signatures and in NumPy.

A signature is the arguments' and the results' `struct` codes, such as "ff>i".
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from circlet.errors import UnsupportedError
from circlet.pal.formula import MEANING
from circlet.pal.ir.operations import Op


class Function(NamedTuple):
    arguments: str
    results: str
    compute: Callable[..., Any]
    is_libm: bool = False
    """Under the hard ABI its floats go in the FPU's registers. The compiler's runtime never uses them."""


def _divide(a: Any, b: Any) -> tuple[Any, Any]:
    quotient = MEANING[Op.QUOTIENT](a, b)
    return quotient, a - quotient * b


def _ordering(if_unordered: int) -> Callable[[Any, Any], int]:
    return lambda a, b: -1 if a < b else 0 if a == b else 1 if a > b else if_unordered


def _same(number: Any) -> Any:
    """A conversion is in the signature alone."""
    return number


def _rows() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Arm's name and GCC's, the signature, and the meaning."""
    for real, mode in (("f", "sf"), ("d", "df")):
        for name in ("add", "sub", "mul", "div"):
            compute = getattr(operator, name.replace("div", "truediv"))
            yield f"__aeabi_{real}{name} __{name}{mode}3", f"{real}{real}>{real}", compute
        for name in ("eq", "lt", "le", "gt", "ge"):
            yield f"__aeabi_{real}cmp{name}", f"{real}{real}>i", getattr(operator, name)
        yield f"__eq{mode}2 __ne{mode}2 __lt{mode}2 __le{mode}2", f"{real}{real}>i", _ordering(1)
        yield f"__gt{mode}2 __ge{mode}2", f"{real}{real}>i", _ordering(-1)
        yield f"__aeabi_{real}cmpun __unord{mode}2", f"{real}{real}>i", lambda a, b: a != a or b != b
        for arm, width, whole in (("i", "si", "i"), ("l", "di", "q")):
            yield f"__aeabi_{arm}2{real} __float{width}{mode}", f"{whole}>{real}", _same
            yield f"__aeabi_u{arm}2{real} __floatun{width}{mode}", f"{whole.upper()}>{real}", _same
            yield f"__aeabi_{real}2{arm}z __fix{mode}{width}", f"{real}>{whole}", _same
    yield "__aeabi_f2d __extendsfdf2", "f>d", _same
    yield "__aeabi_d2f __truncdfsf2", "d>f", _same
    yield "__aeabi_lmul", "qq>q", operator.mul
    yield "__aeabi_llsl __ashldi3", "qi>q", operator.lshift
    yield "__aeabi_lasr __ashrdi3", "qi>q", operator.rshift
    yield "__aeabi_llsr __lshrdi3", "QI>Q", operator.rshift
    yield "__aeabi_idiv __aeabi_idivmod", "ii>ii", _divide
    yield "__aeabi_uidiv __aeabi_uidivmod", "II>II", _divide
    yield "__aeabi_ldivmod __divdi3", "qq>qq", _divide
    yield "__aeabi_uldivmod __udivdi3", "QQ>QQ", _divide
    yield "__clzsi2", "I>i", lambda x: 32 - int(x).bit_length()
    yield "__clzdi2", "Q>i", lambda x: 64 - int(x).bit_length()


def _libm() -> Iterator[tuple[str, Function]]:
    operations = {op.value: op for op in Op} | {"rint": Op.ROUND_EVEN}
    for count, names in enumerate(("floor rint sqrt exp log", "pow atan2 fmod"), 1):
        for name in names.split():
            for real, ending in (("f", "f"), ("d", "")):
                yield name + ending, Function(real * count, real, MEANING[operations[name]], is_libm=True)


_FUNCTIONS = dict(_libm()) | {
    name: Function(*signature.partition(">")[::2], compute)
    for names, signature, compute in _rows()
    for name in names.split()
}


def function_named(name: str) -> Function:
    if name not in _FUNCTIONS:
        raise UnsupportedError(
            f"the code calls {name}, which a board's libraries have but the emulator lacks"
        )
    return _FUNCTIONS[name]


def call(function: Function, registers: bytes) -> bytes:
    """From the bytes of the argument registers to those of the results. No signature needs padding."""
    arguments, offset = [], 0
    for code in function.arguments:
        arguments.append(np.frombuffer(registers, code, 1, offset)[0])
        offset += arguments[-1].itemsize
    with np.errstate(all="ignore"):
        results = function.compute(*arguments)
        pairs = zip(results if len(function.results) > 1 else [results], function.results, strict=True)
        return b"".join(np.asarray(result).astype(code).tobytes() for result, code in pairs)
