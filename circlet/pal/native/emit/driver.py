"""The fixed functions that run a table: the loop over it, and the instructions that steer.

Each instruction's docstring lists its arguments. Distances are in words, from the instruction itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from circlet.pal.native.abi import CONTROL, FUEL, LINE_WORDS, Slot, Status, Team
from circlet.pal.native.emit.code import I1, I8, I32, I64, IR, NULL, POINTER, VOID, Code, Type, const
from circlet.pal.native.targets import Target

_FUNCTION = ir.PointerType()
_FUNCTION.pointee = ir.FunctionType(POINTER, [POINTER, POINTER])  # llvmlite calls only what has one


class Words:
    """An array of 64-bit words that may change at any time."""

    def __init__(self, code: Code, start: IR) -> None:
        self.code, self.start = code, start

    def address(self, index: IR | int) -> IR:
        return self.code.effect("gep", self.start, [_word(index)], source_etype=I64)

    def get(self, index: IR | int, kind: Type = I64) -> IR:
        return self.code.effect("load", self.address(index), typ=kind)

    def set(self, index: IR | int, value: IR | int) -> None:
        self.code.effect("store", _word(value), self.address(index))

    def increase(self, index: IR | int, amount: IR | int) -> IR:
        total = self.code.effect("add", self.get(index), _word(amount))
        self.set(index, total)
        return total

    def observe(self, index: IR | int) -> IR:
        """A word that another thread writes."""
        return self.code.effect("load_atomic", self.address(index), "acquire", 8, typ=I64)

    def exchange(self, operation: str, index: IR | int, value: int) -> IR:
        return self.code.effect("atomic_rmw", operation, self.address(index), _word(value), "acq_rel")


def _word(value: IR | int) -> IR:
    return const(I64, value) if isinstance(value, int) else value


def compare(code: Code, a: IR, relation: str, b: IR | int) -> IR:
    return code.effect("icmp_signed", relation, a, const(a.type, b) if isinstance(b, int) else b)


@contextmanager
def forever(code: Code) -> Iterator[None]:
    """A loop that only a return leaves."""
    for _ in code.loop(2**63 - 1):
        yield
    code.effect("unreachable")


def _dispatch(code: Code, instruction: IR, frame: IR) -> IR:
    return code.effect("call", code.effect("load", instruction, typ=_FUNCTION), [instruction, frame])


class _Control:
    def __init__(self, module: Any, name: str) -> None:
        self.code = code = Code(module, name, POINTER, [POINTER, POINTER])
        self.args, self.frame = (Words(code, arg) for arg in code.args)

    def go(self, distance: IR | int) -> None:
        self.code.effect("ret", self.args.address(distance))

    def stop(self, status: Status, distance: IR | int = 0) -> None:
        self.frame.set(Slot.STATUS, status)
        self.frame.set(Slot.RESUME, self.args.address(distance))
        self.code.effect("ret", NULL)

    def go_round(self, distance: IR | int, cost: IR) -> None:
        """Jump back, but pause now and then."""
        with self.code.when(
            compare(self.code, self.frame.increase(Slot.FUEL, self.code.effect("neg", cost)), "<", 0)
        ):
            self.stop(Status.PAUSED, distance)
        self.go(distance)

    def jump(self) -> None:
        """distance"""
        self.go(self.args.get(1))

    def branch(self) -> None:
        """the flag's slot and offset; the distance to jump if it is false"""
        base = self.frame.get(self.args.get(1), POINTER)
        flag = self.code.effect("load", self.code.advance(base, I8, self.args.get(2)), typ=I8)
        with self.code.when(compare(self.code, flag, "==", 0)):
            self.go(self.args.get(3))
        self.go(4)

    def iterate(self) -> None:
        """the most iterations allowed; the cost of one; how many it counts as"""
        spent = self.frame.increase(Slot.ITERATIONS, self.args.get(3))
        with self.code.when(compare(self.code, spent, ">", self.args.get(1))):
            self.stop(Status.ENDLESS)
        self.go_round(4, self.args.get(2))

    def start_repeat(self) -> None:
        """the counter's slot"""
        self.frame.set(self.args.get(1), 0)
        self.go(2)

    def end_repeat(self) -> None:
        """the counter's slot; the count; the distance to the body; the body's cost"""
        with self.code.when(
            compare(self.code, self.frame.increase(self.args.get(1), 1), "<", self.args.get(2))
        ):
            self.go_round(self.args.get(3), self.args.get(4))
        self.go(5)

    def move(self) -> None:
        """a slot to set; the slot that it starts from; a counter's slot; the bytes for each count"""
        distance = self.code.effect("mul", self.frame.get(self.args.get(3)), self.args.get(4))
        self.frame.set(self.args.get(1), self.code.effect("add", self.frame.get(self.args.get(2)), distance))
        self.go(5)

    def python(self) -> None:
        """nothing: Python knows the step by its position"""
        self.stop(Status.PYTHON_STEP)

    def fork(self) -> None:
        """the number of parts; the distance to each, and to what follows the last

        Each part is offered to one helper. This thread runs the first, then any that no helper has
        taken, so a helper that is late, or gone after a fork, costs nothing.
        """
        code, parts = self.code, self.args.get(1)
        with code.when(compare(code, self.frame.get(Slot.TEAM), "==", 0)):
            self.go(self.args.get(2))
        team = Words(code, self.frame.get(Slot.TEAM, POINTER))
        team.set(Team.JOB, self.args.start)
        team.set(Team.PENDING, code.effect("sub", parts, const(I64, 1)))
        for part in code.loop(parts, start=1):
            team.exchange("xchg", _claim(code, part), 1)
        _dispatch(code, self.args.address(self.args.get(2)), self.frame.start)
        for part in code.loop(parts, start=1):
            _try_part(code, team, part, self.frame.start)
        with forever(code), code.when(compare(code, team.observe(Team.PENDING), "==", 0)):
            self.go(self.args.get(code.effect("add", parts, const(I64, 2))))

    def finish(self) -> None:
        """the distance to the start; a sample's cost; the numbers of arrays and of state buffers;
        then, for each of those, its byte size and the address of its initial bytes"""
        code = self.code
        with code.when(compare(code, self.frame.increase(Slot.SAMPLES, -1), "<=", 0)):
            self.stop(Status.DONE)
        arrays = self.args.get(3)
        for number in code.loop(code.effect("add", arrays, self.args.get(4))):
            entry = Words(code, self.args.address(code.effect("add", number, number)))
            slot = code.effect("add", number, const(I64, Slot.ARRAYS))
            with code.when(compare(code, number, "<", arrays)):
                self.frame.increase(slot, entry.get(5))
            with code.when(compare(code, number, ">=", arrays)):
                state, initial = self.frame.get(slot, POINTER), entry.get(6, POINTER)
                code.call("llvm.memcpy.p0.p0.i64", VOID, state, initial, entry.get(5), const(I1, 0))
        self.frame.set(Slot.ITERATIONS, 0)
        self.go_round(self.args.get(1), self.args.get(2))


def _claim(code: Code, part: IR) -> IR:
    return code.effect("add", code.effect("mul", part, const(I64, LINE_WORDS)), const(I64, Team.CLAIMS))


def _try_part(code: Code, team: Words, part: IR, frame: IR) -> None:
    claim = _claim(code, part)
    is_offered = compare(code, team.observe(claim), "!=", 0)
    with code.when(is_offered), code.when(compare(code, team.exchange("xchg", claim, 0), "!=", 0)):
        job = Words(code, team.get(Team.JOB, POINTER))
        _dispatch(code, job.address(job.get(code.effect("add", part, const(I64, 2)))), frame)
        team.exchange("add", Team.PENDING, -1)


def emit_driver(module: Any, target: Target) -> None:
    for name in CONTROL:
        getattr(_Control(module, name), name)()

    # run(frame): from the RESUME slot until something stops; gives the status.
    code = Code(module, "run", I64, [POINTER])
    frame = Words(code, code.args[0])
    frame.set(Slot.FUEL, FUEL)
    carry = [frame.get(Slot.RESUME, POINTER)]
    for _ in code.loop(2**63 - 1, carry=carry):
        carry[0] = _dispatch(code, carry[0], frame.start)
        with code.when(code.effect("icmp_unsigned", "==", carry[0], NULL)):
            code.effect("ret", frame.get(Slot.STATUS))
    code.effect("unreachable")

    # step(instruction, frame): one instruction, for the profiler.
    code = Code(module, "step", POINTER, [POINTER, POINTER])
    code.effect("ret", _dispatch(code, *code.args))

    # assist(frame, team, part): a helper thread's share of one run.
    code = Code(module, "assist", VOID, [POINTER, POINTER, I64])
    team = Words(code, code.args[1])
    with forever(code):
        with code.when(compare(code, team.observe(Team.ACTIVE), "==", 0)):
            code.effect("ret_void")
        _try_part(code, team, code.args[2], code.args[0])
        if target.architecture == "x86_64":
            code.call("llvm.x86.sse2.pause", VOID)
        elif target.architecture == "aarch64":
            code.call("llvm.aarch64.hint", VOID, const(I32, 1))
