"""`resize(script)` runs what `resize_script` writes. It gives 0 if a guard fails or a number overflows."""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from circlet.pal.compiler.cpu.driver.builder import DriverBuilder, Memory
from circlet.pal.compiler.llvm.builder import I1, I64, IR, POINTER, const
from circlet.pal.image.abi import Resize

_INSTRUCTION_WORDS = 4
_WITH_OVERFLOW = ir.LiteralStructType([I64, I1])


def emit_resize(module: Any) -> None:
    builder = DriverBuilder(module, "resize", I64, [POINTER])

    def fail_if(condition: IR) -> None:
        with builder.when(condition):
            builder.effect("ret", const(I64, 0))

    def checked(operation: str, a: IR, b: IR) -> IR:
        pair = builder.call(f"llvm.s{operation}.with.overflow.i64", _WITH_OVERFLOW, a, b)
        fail_if(builder.effect("extract_value", pair, 1))
        return builder.effect("extract_value", pair, 0)

    def floor_quotient(a: IR, b: IR) -> IR:
        fail_if(builder.compare(b, "<=", 0))
        is_short = builder.compare(builder.effect("srem", a, b), "<", 0)
        return builder.effect("sub", builder.effect("sdiv", a, b), builder.effect("zext", is_short, I64))

    for position in builder.loop(2**62, _INSTRUCTION_WORDS):
        instruction = Memory(builder, builder.advance(builder.args[0], I64, position))
        a, b, result = (Memory(builder, instruction.get(word, POINTER)) for word in (1, 2, 3))
        operation, a, b = instruction.get(0), a.get(0), b.get(0)
        for case in Resize:
            with builder.if_(operation, "==", case):
                match case:
                    case Resize.ADD | Resize.MULTIPLY:
                        result.set(0, checked(case.name[:3].lower(), a, b))
                    case Resize.QUOTIENT:
                        result.set(0, floor_quotient(a, b))
                    case Resize.MAXIMUM:
                        result.set(0, builder.call("llvm.smax.i64", I64, a, b))
                    case Resize.AT_LEAST | Resize.DIFFERENT:
                        fail_if(builder.compare(a, "<" if case is Resize.AT_LEAST else "==", b))
                    case Resize.END:
                        builder.effect("ret", const(I64, 1))
    builder.effect("unreachable")
