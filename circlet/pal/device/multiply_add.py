"""A fused float32 multiply-add, for objects whose core has no instruction for one.

LLVM would call libm's `fmaf`, which newlib and picolibc round twice. The product of two floats is exact as a
double, so only a sum that lands on a tie between two floats needs care: it moves toward the exact sum.
"""

from __future__ import annotations

from collections.abc import Callable

from circlet.pal.compiler.llvm.builder import F32, F64, I32, I64, IR, Builder, Type, const, poison
from circlet.pal.compiler.llvm.microcontroller_builder import MicrocontrollerBuilder

_BELOW_A_TIE = 2**28 - 1
"""The bits of a double that are 0 in every tie between two floats."""


class FusingBuilder(MicrocontrollerBuilder):
    multiply_add: Callable[[], IR] | None = None
    """If set, gives the function to call in place of LLVM's intrinsic."""

    def intrinsic(self, name: str, result: Type, *args: IR, pinned: bool = False) -> IR:
        if self.multiply_add is None or not name.startswith("llvm.fma."):
            return super().intrinsic(name, result, *args, pinned=pinned)
        assert result.element is F32
        total = poison(result)
        for lane in (const(I32, number) for number in range(result.count)):
            operands = [self.pure("extract_element", arg, lane) for arg in args]
            fused = self.pure("call", self.multiply_add(), operands, pinned=pinned)
            total = self.pure("insert_element", total, fused, lane)
        return total


def write_multiply_add(builder: Builder) -> None:
    """The body of a function from three floats to one."""
    do, zero = builder.effect, const(F64, 0)
    a, b, c = (do("fpext", arg, F64) for arg in builder.args)
    product = do("fmul", a, b)
    total = do("fadd", product, c)
    word = do("bitcast", total, I64)
    with builder.when(do("icmp_unsigned", "==", do("and_", word, const(I64, _BELOW_A_TIE)), const(I64, 0))):
        part = do("fsub", total, product)
        error = do("fadd", do("fsub", product, do("fsub", total, part)), do("fsub", c, part))
        is_under = do("fcmp_ordered", ">", error, zero)
        with builder.when(do("or_", is_under, do("fcmp_ordered", "<", error, zero))):
            is_inward = do("xor", is_under, do("fcmp_ordered", ">", total, zero))
            moved = do("add", word, do("select", is_inward, const(I64, -1), const(I64, 1)))
            do("ret", do("fptrunc", do("bitcast", moved, F64), F32))
    do("ret", do("fptrunc", total, F32))
