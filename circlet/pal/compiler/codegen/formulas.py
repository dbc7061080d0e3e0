"""Evaluates a formula on vector registers, which emits its code."""

from __future__ import annotations

from collections.abc import Sequence

from circlet.pal.compiler.codegen.operands import Lanes, Operands
from circlet.pal.compiler.llvm.builder import (
    F32,
    F64,
    I1,
    I8,
    I32,
    I64,
    IR,
    SCALARS,
    Type,
    bits,
    const,
    element,
    is_float,
    suffix,
    vector,
)
from circlet.pal.compiler.routine import OUT, Instruction, Instructions
from circlet.pal.ir.operations import Op

_ZERO = Instruction(Op.LITERAL, "i32", (), 0)
_ARITHMETIC = {
    Op.ADD: ("add", "fadd"),
    Op.SUBTRACT: ("sub", "fsub"),
    Op.MULTIPLY: ("mul", "fmul"),
    Op.DIVIDE: ("", "fdiv"),
    Op.FMOD: ("", "frem"),
    Op.AND: ("and_", ""),
    Op.OR: ("or_", ""),
    Op.XOR: ("xor", ""),
}
"""The instruction for integers, then for floats."""
_MOST_LOADED_TOGETHER = 6
_SHIFTS = {Op.SHIFT_LEFT: "shl", Op.SHIFT_RIGHT: "ashr"}
_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_INTRINSICS = {
    Op.ROUND_EVEN: "rint",
    Op.MULTIPLY_ADD: "fma",
    **{op: op.value for op in (Op.FLOOR, Op.SQRT, Op.EXP, Op.LOG, Op.POW, Op.ATAN2)},
}


class Formulas:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.vectors, self.builder = operands, operands.vectors, operands.builder
        self.target, self.value = operands.target, operands.routine.value

    def take_bias(self) -> Instructions:
        """Take out of the value what it first adds to an integer accumulator, for sums to start from."""
        formula = self.value
        first = last = next((i for i, each in enumerate(formula) if each.op is Op.ACCUMULATOR), None)
        while last is not None:
            users = [i for i, each in enumerate(formula) for arg in each.args if arg == last]
            if len(users) != 1 or formula[users[0]][:2] != (Op.ADD, "i32"):
                break
            last = users[0]
        if first is None or last is None or first == last:
            return (_ZERO,)
        self.value = _only_needed((*formula[:last], Instruction(Op.ACCUMULATOR, "i32"), *formula[last + 1 :]))
        return _only_needed((*formula[:first], _ZERO, *formula[first + 1 : last + 1]))

    def evaluate(self, formula: Instructions, lanes: Lanes, accumulator: IR | None = None) -> list[IR]:
        """The value of every operation."""
        values: list[IR] = []
        uniform: list[bool] = []
        for instruction in formula:
            args = [values[position] for position in instruction.args]
            scalar, count = SCALARS[instruction.type], len(lanes.points)
            is_uniform = all(uniform[position] for position in instruction.args)
            match instruction.op:
                case Op.LITERAL:
                    value = const(vector(scalar, count), instruction.detail)
                case Op.PARAMETER:
                    number = self.operands.convention.parameter(instruction.detail, scalar)
                    value = self.vectors.splat(number, count)
                case Op.ACCUMULATOR:
                    value, is_uniform = self.vectors.resize(accumulator, scalar), False
                case Op.LOAD:
                    if is_uniform:
                        loaded = self._load(formula, instruction, lanes, args)
                    else:
                        loaded = self.operands.gather(instruction.detail, lanes, *args)
                    value = self.widened(instruction, loaded)
                    is_uniform = is_uniform and self.operands.is_uniform(instruction.detail, lanes)
                case Op.LOOK_UP:
                    value = self._look_up(instruction, *args)
                case Op.TRUNCATE if (floor := formula[instruction.args[0]]).op is Op.FLOOR:
                    value = self.target.floor_to_int(self.vectors, values[floor.args[0]], scalar)
                case Op.CHECK:
                    self._check(args[1], lanes, instruction.detail)
                    value = self.vectors.resize(args[0], scalar)
                case _:
                    value = self._operate(instruction, scalar, args, lanes)
            values.append(value)
            uniform.append(is_uniform)
        return values

    def load_together(self, formula: Instructions, registers: Sequence[Lanes]) -> None:
        """On a core where that saves time, bring what `formula` loads into registers before any is used."""
        if self.target.pipelines_loads:
            loads = [
                _only_needed(formula[: position + 1])
                for position, each in enumerate(formula)
                if each[:2] == (Op.LOAD, "i32") and _has_fixed_address(formula, each)
            ]
            values = dict.fromkeys(self.evaluate(each, lanes)[-1] for lanes in registers for each in loads)
            if 1 < len(values) <= _MOST_LOADED_TOGETHER:
                self.builder.touch([self.vectors.lane(value, 0) for value in values])

    def store(self, registers: Sequence[tuple[Lanes, IR | None]], offset: IR | None = None) -> None:
        """Evaluate the routine's value for each (lanes, accumulator), and write it to the output."""
        formula, vectors = self.value, self.vectors
        scalar, look_up = self.operands.types[OUT], None
        if len(formula) > 1 and formula[-2].op is Op.SATURATE:
            formula, look_up = formula[:-1], formula[-1]
        root = formula[-1]
        if root.op is not Op.SATURATE:
            results = [(lanes, self.evaluate(formula, lanes, total)[-1]) for lanes, total in registers]
            for lanes, value in results:
                stored = vectors.resize(value, scalar, signed=element(value) is not I1)
                self.operands.store(OUT, lanes, stored, offset)
            return
        signed = self._is_signed(OUT) and not look_up
        group = 32 // bits(scalar) if self.target.has_packs and registers[0][0].live is None else 1
        for start in range(0, len(registers), group):
            together = registers[start : start + group]
            values = [self.evaluate(formula[:-1], lanes, total) for lanes, total in together]
            sums = [each[root.args[0]] for each in values]
            limits = {op: values[0][arg] for op, arg in zip(root.detail, root.args[1:], strict=True)}
            if Op.ADD in limits:
                packed, order = self.target.saturate_sum(vectors, sums, limits.pop(Op.ADD), signed)
            else:
                packed, order = self.target.saturate(vectors, sums, scalar, signed)
            for op, limit in limits.items():
                limit = vectors.shuffle(vectors.resize(limit, scalar), [0] * len(order))
                packed = vectors.extreme(op.value, packed, limit, signed)
            if look_up:
                packed = self._look_up(look_up, packed)
            points = [point for lanes, _ in together for point in lanes.points]
            in_order = tuple(points[p] if p < len(points) else None for p in order)
            self.operands.store(OUT, together[0][0]._replace(points=in_order), packed, offset)

    def _load(self, formula: Instructions, load: Instruction, lanes: Lanes, args: list[IR]) -> IR:
        """A load whose offset, if it has one, is the same in every lane."""
        if not args:
            offset = None
        elif _has_fixed_address(formula, load):
            offset = const(self.builder.index, formula[load.args[0]].detail)
        else:
            if len(lanes.points) > 1:
                args = self.evaluate(_only_needed(formula[: load.args[0] + 1]), lanes.first())
            offset = self.vectors.lane(args[-1], 0)
        return self.operands.load(load.detail, lanes, offset)

    def widened(self, instruction: Instruction, value: IR) -> IR:
        """What a load has read, in the type that it gives."""
        if instruction.type == "i1":
            return self.builder.pure("icmp_signed", "!=", value, const(value.type, 0))
        return self.vectors.resize(value, SCALARS[instruction.type], self._is_signed(instruction.detail))

    def _is_signed(self, operand: int) -> bool:
        return not self.operands.routine.operands[operand].dtype.startswith("u")

    def _look_up(self, instruction: Instruction, index: IR) -> IR:
        builder, vectors, (operand, registers) = self.builder, self.vectors, instruction.detail
        stored = self.operands.types[operand]
        kind = vector(I32 if stored is F32 else stored, self.target.vector_bytes * 8 // bits(stored))
        start = self.operands.bases[operand]
        table = [builder.read(builder.advance(start, kind, i), kind) for i in range(registers)]
        index = index if element(index) is I8 else vectors.resize(index, I32)
        entries = self.target.look_up(vectors, table, index)
        if stored is F32:
            return vectors.cast(entries, F32)
        if bits(stored) < bits(element(entries)):
            spare = const(entries.type, 32 - bits(stored))
            extend = "ashr" if self._is_signed(operand) else "lshr"
            entries = builder.pure(extend, builder.pure("shl", entries, spare), spare)
        return vectors.resize(entries, SCALARS[instruction.type], self._is_signed(operand))

    def _check(self, holds: IR, lanes: Lanes, number: int) -> None:
        builder = self.builder
        holds = self.operands.only_used(lanes, holds, const(holds.type, 1))
        everywhere = builder.intrinsic(f"llvm.vector.reduce.and.{suffix(holds.type)}", I1, holds)
        with builder.when(builder.pure("xor", everywhere, const(I1, 1))):
            self.operands.convention.fail(number)

    def _operate(self, instruction: Instruction, scalar: Type, args: list[IR], lanes: Lanes) -> IR:
        builder, vectors, op = self.builder, self.vectors, instruction.op
        kind = vector(scalar, len(lanes.points))
        if op in _ARITHMETIC:
            name = _ARITHMETIC[op][is_float(scalar)]
            return builder.pure(name, *(vectors.resize(arg, scalar) for arg in args))
        if op in _INTRINSICS:
            return vectors.elementwise(_INTRINSICS[op], *args)
        match op:
            case Op.SELECT:
                a, b = (vectors.resize(arg, scalar) for arg in args[1:])
                return self.target.select(vectors, args[0], a, b)
            case Op.MULTIPLY_SHIFT:
                a, b, addend, count = map(vectors.resize, args, (I32, I32, I64, I32))
                return self.target.multiply_shift(vectors, a, b, addend, count, is_high=instruction.detail)
            case Op.RESCALE | Op.RESCALE_TIES_UP:
                x, mantissa, count = (vectors.resize(arg, I32) for arg in args)
                scaled = self.target.rescale(vectors, x, mantissa, count, ties_up=op is Op.RESCALE_TIES_UP)
                return vectors.resize(scaled, scalar)
            case Op.MULTIPLY_ADD_DOWN:
                return self.target.multiply_add_down(vectors, *args)
            case Op.NEGATE:
                return builder.pure("fneg", args[0])
            case Op.FLOAT32 | Op.FLOAT64:
                widens = "fpext" if scalar is F64 else "fptrunc"
                return builder.pure(widens if is_float(element(args[0])) else "sitofp", args[0], kind)
            case Op.TRUNCATE:
                return builder.pure("fptosi", args[0], kind)
            case Op.FLOAT_BITS:
                return vectors.cast(args[0], I32)
            case Op.FROM_BITS:
                return vectors.cast(vectors.resize(args[0], I32), F32)
        # The rest need their arguments whole, however few bits of the result are wanted.
        widest = max([scalar, *map(element, args)], key=bits)
        result = self._operate_whole(op, [vectors.resize(arg, widest) for arg in args], lanes)
        return vectors.resize(result, scalar)

    def _operate_whole(self, op: Op, args: list[IR], lanes: Lanes) -> IR:
        builder, vectors, scalar = self.builder, self.vectors, element(args[0])
        if op in _SHIFTS:
            return builder.pure(_SHIFTS[op], *args)
        if op in _COMPARISONS:
            of_integers = "icmp_unsigned" if scalar is I1 else "icmp_signed"
            return builder.pure("fcmp_ordered" if is_float(scalar) else of_integers, op.value, *args)
        match op:
            case Op.MINIMUM | Op.MAXIMUM:
                return vectors.extreme(op.value, args[0], args[1], signed=scalar is not I1)
            case Op.ABSOLUTE if is_float(scalar):
                return vectors.elementwise("fabs", *args)
            case Op.ABSOLUTE:
                return vectors.elementwise("abs", *args, const(I1, 0))
            case Op.BIT_LENGTH:
                zeros = vectors.elementwise("ctlz", *args, const(I1, 0))
                return builder.pure("sub", const(zeros.type, bits(scalar)), zeros)
        assert op is Op.QUOTIENT, op
        return self._quotient(*(self.operands.only_used(lanes, arg, const(arg.type, 1)) for arg in args))

    def _quotient(self, a: IR, b: IR) -> IR:
        """Never divides by 0, nor by -1, which can overflow."""
        builder, zero, one = self.builder, const(a.type, 0), const(a.type, 1)
        is_unit = builder.pure("icmp_unsigned", "<=", builder.pure("add", b, one), one)
        divisor = builder.pure("select", is_unit, one, b)
        if element(a) is I64 or not self.target.has_float64:
            result = builder.pure("sdiv", a, divisor)
        else:  # no CPU divides integer vectors, and float64 does it exactly
            reals = (builder.pure("sitofp", each, vector(F64, a.type.count)) for each in (a, divisor))
            result = builder.pure("fptosi", builder.pure("fdiv", *reals), a.type)
        is_minus_one = builder.pure("icmp_signed", "==", b, const(a.type, -1))
        return builder.pure("select", is_minus_one, builder.pure("sub", zero, a), result)


def _has_fixed_address(formula: Instructions, load: Instruction) -> bool:
    """Whether any offset of the load is a literal."""
    return all(formula[position].op is Op.LITERAL for position in load.args)


def _only_needed(formula: Instructions) -> Instructions:
    """The formula, with what its result does not need made trivial."""
    needed = {len(formula) - 1}
    for position in reversed(range(len(formula))):
        if position in needed:
            needed.update(formula[position].args)
    return tuple(instruction if i in needed else _ZERO for i, instruction in enumerate(formula))
