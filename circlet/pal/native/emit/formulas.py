"""Evaluates a formula on vector registers, which emits its code."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.native.abi import Slot, Status
from circlet.pal.native.emit.code import (
    F32,
    F64,
    I1,
    I8,
    I32,
    I64,
    IR,
    NULL,
    SCALARS,
    Type,
    bits,
    const,
    element,
    is_float,
    suffix,
    vector,
)
from circlet.pal.native.emit.operands import Lanes, Operands
from circlet.pal.native.routine import OUT, Formula, Op

_ARITHMETIC = {
    "add": ("add", "fadd"),
    "subtract": ("sub", "fsub"),
    "multiply": ("mul", "fmul"),
    "divide": ("", "fdiv"),
    "fmod": ("", "frem"),
    "and": ("and_", ""),
    "or": ("or_", ""),
    "xor": ("xor", ""),
}
"""The instruction for integers, then for floats."""
_SHIFTS = {"shift_left": "shl", "shift_right": "ashr"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
_INTRINSICS = {
    "round_even": "rint",
    "multiply_add": "fma",
    **{name: name for name in ("floor", "sqrt", "exp", "log", "pow", "atan2")},
}


class Formulas:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.vectors, self.code = operands, operands.vectors, operands.code

    def evaluate(self, formula: Formula, lanes: Lanes, accumulator: IR | None = None) -> list[IR]:
        """The value of every operation."""
        values: list[IR] = []
        uniform: list[bool] = []
        for op in formula:
            args = [values[position] for position in op.args]
            scalar, count = SCALARS[op.type], len(lanes.points)
            is_uniform = all(uniform[position] for position in op.args)
            match op.name:
                case "literal":
                    value = const(vector(scalar, count), op.detail)
                case "parameter":
                    value = self.vectors.splat(self.operands.parameter(op.detail, scalar), count)
                case "accumulator":
                    value, is_uniform = self.vectors.resize(accumulator, scalar), False
                case "load":
                    value = self._load(formula, op, lanes, args, is_uniform)
                    is_uniform = is_uniform and self.operands.is_uniform(op.detail, lanes)
                case "look_up":
                    value = self._look_up(op, *args)
                case "check":
                    self._check(args[1], lanes, op.detail)
                    value = self.vectors.resize(args[0], scalar)
                case _:
                    value = self._operate(op, scalar, args, lanes)
            values.append(value)
            uniform.append(is_uniform)
        return values

    def store(self, registers: Sequence[tuple[Lanes, IR | None]], offset: IR | None = None) -> None:
        """Evaluate the routine's value for each (lanes, accumulator), and write it to the output."""
        formula, vectors = self.operands.routine.value, self.vectors
        scalar, root = self.operands.types[OUT], formula[-1]
        if root.name != "saturate":
            results = [(lanes, self.evaluate(formula, lanes, total)[-1]) for lanes, total in registers]
            for lanes, value in results:
                self.operands.store(
                    OUT, lanes, vectors.resize(value, scalar, element(value) is not I1), offset
                )
            return
        signed, group = self._is_signed(OUT), 32 // bits(scalar) if registers[0][0].live is None else 1
        for start in range(0, len(registers), group):
            together = registers[start : start + group]
            values = [self.evaluate(formula[:-1], lanes, total) for lanes, total in together]
            packed, order = vectors.saturate([each[root.args[0]] for each in values], scalar, signed)
            for which, position in zip(root.detail, root.args[1:], strict=True):
                limit = vectors.shuffle(vectors.resize(values[0][position], scalar), [0] * len(order))
                packed = vectors.extreme(which, packed, limit, signed)
            points = [point for lanes, _ in together for point in lanes.points]
            merged = together[0][0]._replace(
                points=tuple(points[p] if p < len(points) else None for p in order)
            )
            self.operands.store(OUT, merged, packed, offset)

    def _load(self, formula: Formula, op: Op, lanes: Lanes, args: list[IR], has_one_offset: bool) -> IR:
        if not args:
            value = self.operands.load(op.detail, lanes)
        elif not has_one_offset:
            value = self.operands.gather(op.detail, lanes, args[0])
        else:
            offset = args[0]
            if len(lanes.points) > 1:
                offset = self.evaluate(_only_needed(formula, op.args[0]), lanes.first())[-1]
            value = self.operands.load(op.detail, lanes, self.vectors.lane(offset, 0))
        if op.type == "i1":
            return self.code.pure("icmp_signed", "!=", value, const(value.type, 0))
        return self.vectors.resize(value, SCALARS[op.type], self._is_signed(op.detail))

    def _is_signed(self, operand: int) -> bool:
        return not self.operands.routine.operands[operand].dtype.startswith("u")

    def _look_up(self, op: Op, index: IR) -> IR:
        code, vectors, (operand, registers) = self.code, self.vectors, op.detail
        stored = self.operands.types[operand]
        kind = vector(I32 if stored is F32 else stored, vectors.target.vector_bytes * 8 // bits(stored))
        table = [
            code.read(code.advance(self.operands.bases[operand], kind, i), kind) for i in range(registers)
        ]
        entries = vectors.look_up(table, index if element(index) is I8 else vectors.resize(index, I32))
        if stored is F32:
            return vectors.cast(entries, F32)
        if bits(stored) < bits(element(entries)):
            spare = const(entries.type, 32 - bits(stored))
            entries = code.pure(
                "ashr" if self._is_signed(operand) else "lshr", code.pure("shl", entries, spare), spare
            )
        return vectors.resize(entries, SCALARS[op.type], self._is_signed(operand))

    def _check(self, holds: IR, lanes: Lanes, number: int) -> None:
        code = self.code
        holds = self.operands.only_used(lanes, holds, const(holds.type, 1))
        everywhere = code.intrinsic(f"llvm.vector.reduce.and.{suffix(holds.type)}", I1, holds)
        with code.when(code.pure("xor", everywhere, const(I1, 1))):
            for slot, value in (
                (Slot.STATUS, const(I64, Status.FAILED_CHECK + number)),
                (Slot.RESUME, self.operands.instruction),
            ):
                code.effect("store", value, code.advance(self.operands.frame, I64, slot))
            code.effect("ret", NULL)

    def _operate(self, op: Op, scalar: Type, args: list[IR], lanes: Lanes) -> IR:
        code, vectors, name = self.code, self.vectors, op.name
        kind = vector(scalar, len(lanes.points))
        if name in _ARITHMETIC:
            return code.pure(
                _ARITHMETIC[name][is_float(scalar)], *(vectors.resize(arg, scalar) for arg in args)
            )
        if name in _INTRINSICS:
            return vectors.generic(_INTRINSICS[name], *args)
        match name:
            case "select":
                return code.pure("select", args[0], *(vectors.resize(arg, scalar) for arg in args[1:]))
            case "multiply_shift":
                a, b, addend, count = map(vectors.resize, args, (I32, I32, I64, I32))
                return vectors.multiply_shift(a, b, addend, count, is_high=op.detail)
            case "negate":
                return code.pure("fneg", args[0])
            case "float32" | "float64":
                widens = "fpext" if scalar is F64 else "fptrunc"
                return code.pure(widens if is_float(element(args[0])) else "sitofp", args[0], kind)
            case "truncate":
                return code.pure("fptosi", args[0], kind)
            case "float_bits":
                return vectors.cast(args[0], I32)
            case "from_bits":
                return vectors.cast(vectors.resize(args[0], I32), F32)
        # The rest need their arguments whole, however few bits of the result are wanted.
        widest = max([scalar, *map(element, args)], key=bits)
        result = self._operate_whole(name, [vectors.resize(arg, widest) for arg in args], lanes)
        return vectors.resize(result, scalar)

    def _operate_whole(self, name: str, args: list[IR], lanes: Lanes) -> IR:
        code, vectors, scalar = self.code, self.vectors, element(args[0])
        if name in _SHIFTS:
            return code.pure(_SHIFTS[name], *args)
        if name in _COMPARISONS:
            compare = (
                "fcmp_ordered" if is_float(scalar) else "icmp_unsigned" if scalar is I1 else "icmp_signed"
            )
            return code.pure(compare, _COMPARISONS[name], *args)
        match name:
            case "minimum" | "maximum":
                return vectors.extreme(name, args[0], args[1], signed=scalar is not I1)
            case "absolute":
                return (
                    vectors.generic("fabs", *args)
                    if is_float(scalar)
                    else vectors.generic("abs", *args, const(I1, 0))
                )
            case "bit_length":
                return code.pure(
                    "sub", const(args[0].type, bits(scalar)), vectors.generic("ctlz", *args, const(I1, 0))
                )
        assert name == "quotient", name
        return self._quotient(*(self.operands.only_used(lanes, arg, const(arg.type, 1)) for arg in args))

    def _quotient(self, a: IR, b: IR) -> IR:
        """Never divides by 0, nor by -1, which can overflow."""
        code, zero, one = self.code, const(a.type, 0), const(a.type, 1)
        is_unit = code.pure("icmp_unsigned", "<=", code.pure("add", b, one), one)
        divisor = code.pure("select", is_unit, one, b)
        if element(a) is I64:
            result = code.pure("sdiv", a, divisor)
        else:  # no CPU divides integer vectors, and float64 does it exactly
            real = vector(F64, a.type.count)
            ratio = code.pure("fdiv", code.pure("sitofp", a, real), code.pure("sitofp", divisor, real))
            result = code.pure("fptosi", ratio, a.type)
        is_minus_one = code.pure("icmp_signed", "==", b, const(a.type, -1))
        return code.pure("select", is_minus_one, code.pure("sub", zero, a), result)


def _only_needed(formula: Formula, root: int) -> Formula:
    """The formula up to `root`, with what `root` does not need made trivial."""
    needed = {root}
    for position in range(root, -1, -1):
        if position in needed:
            needed.update(formula[position].args)
    return tuple(
        op if i in needed else Op("literal", "i32", (), 0) for i, op in enumerate(formula[: root + 1])
    )
