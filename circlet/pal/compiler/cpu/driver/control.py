"""The fixed functions that run an image's commands: the loop over it, and the instructions that steer.

Each instruction's docstring lists its arguments. Distances are in words, from the instruction itself.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from circlet.pal.compiler.cpu.driver.builder import DriverBuilder, Memory
from circlet.pal.compiler.llvm.builder import I1, I8, I64, IR, NULL, POINTER, VOID, const
from circlet.pal.compiler.llvm.internals import function_pointer
from circlet.pal.compiler.target import Target
from circlet.pal.image.abi import FUEL, LINE_WORDS, Slot, Status, Team

CONTROL = ("jump", "branch", "iterate", "start_repeat", "end_repeat", "move", "fork", "python", "finish")
_FUNCTION = function_pointer(ir.FunctionType(POINTER, [POINTER, POINTER]))


def _dispatch(builder: DriverBuilder, instruction: IR, frame: IR) -> IR:
    return builder.effect("call", builder.effect("load", instruction, typ=_FUNCTION), [instruction, frame])


class _Control:
    def __init__(self, module: Any, name: str) -> None:
        self.builder = builder = DriverBuilder(module, name, POINTER, [POINTER, POINTER])
        self.args, self.frame = (Memory(builder, arg) for arg in builder.args)

    def go(self, distance: IR | int) -> None:
        self.builder.effect("ret", self.args.address(distance))

    def stop(self, status: Status, distance: IR | int = 0) -> None:
        self.frame.set(Slot.STATUS, status)
        self.frame.set(Slot.RESUME, self.args.address(distance))
        self.builder.effect("ret", NULL)

    def go_round(self, distance: IR | int, cost: IR) -> None:
        """Jump back, but pause now and then."""
        with self.builder.if_(self.frame.increase(Slot.FUEL, self.builder.effect("neg", cost)), "<", 0):
            self.stop(Status.PAUSED, distance)
        self.go(distance)

    def jump(self) -> None:
        """distance"""
        self.go(self.args.get(1))

    def branch(self) -> None:
        """the flag's slot and offset; the distance to jump if it is false"""
        base = self.frame.get(self.args.get(1), POINTER)
        flag = self.builder.effect("load", self.builder.advance(base, I8, self.args.get(2)), typ=I8)
        with self.builder.if_(flag, "==", 0):
            self.go(self.args.get(3))
        self.go(4)

    def iterate(self) -> None:
        """the most iterations allowed; the cost of one; how many it counts as"""
        spent = self.frame.increase(Slot.ITERATIONS, self.args.get(3))
        with self.builder.if_(spent, ">", self.args.get(1)):
            self.stop(Status.ENDLESS)
        self.go_round(4, self.args.get(2))

    def start_repeat(self) -> None:
        """the counter's slot"""
        self.frame.set(self.args.get(1), 0)
        self.go(2)

    def end_repeat(self) -> None:
        """the counter's slot; the count; the distance to the body; the body's cost"""
        with self.builder.if_(self.frame.increase(self.args.get(1), 1), "<", self.args.get(2)):
            self.go_round(self.args.get(3), self.args.get(4))
        self.go(5)

    def move(self) -> None:
        """a slot to set; the slot that it starts from; a counter's slot; the bytes for each count"""
        distance = self.builder.effect("mul", self.frame.get(self.args.get(3)), self.args.get(4))
        self.frame.set(self.args.get(1), self.builder.add(self.frame.get(self.args.get(2)), distance))
        self.go(5)

    def python(self) -> None:
        """nothing: Python knows the step by its position"""
        self.stop(Status.PYTHON_STEP)

    def fork(self) -> None:
        """the number of parts; the distance to each, and to what follows the last

        Each part is offered to one helper. This thread runs the first, then any that no helper has
        taken, so a helper that is late, or gone after a fork, costs nothing.
        """
        builder, parts = self.builder, self.args.get(1)
        with builder.if_(self.frame.get(Slot.TEAM), "==", 0):
            self.go(self.args.get(2))
        team = Memory(builder, self.frame.get(Slot.TEAM, POINTER))
        team.set(Team.JOB, self.args.start)
        team.set(Team.PENDING, builder.effect("sub", parts, const(I64, 1)))
        for part in builder.loop(parts, start=1):
            team.exchange("xchg", _claim(builder, part), 1)
        _dispatch(builder, self.args.address(self.args.get(2)), self.frame.start)
        for part in builder.loop(parts, start=1):
            _try_part(builder, team, part, self.frame.start)
        with builder.forever(), builder.if_(team.observe(Team.PENDING), "==", 0):
            self.go(self.args.get(builder.add(parts, 2)))

    def finish(self) -> None:
        """the distance to the start; a block's cost; its number of samples; the numbers of arrays and of
        state buffers; then, for each of those, a sample's byte size and the address of its initial bytes

        The last block ends with the last sample, so it may overlap the one before.
        """
        builder, block, arrays = self.builder, self.args.get(3), self.args.get(4)
        left = builder.effect("sub", self.frame.get(Slot.SAMPLES), block)
        with builder.if_(left, "<=", 0):
            self.stop(Status.DONE)
        self.frame.set(Slot.SAMPLES, left)
        samples = builder.effect("select", builder.compare(left, "<", block), left, block)
        for number in builder.loop(builder.add(arrays, self.args.get(5))):
            entry = Memory(builder, self.args.address(builder.add(number, number)))
            slot = builder.add(number, Slot.ARRAYS)
            with builder.if_(number, "<", arrays):
                self.frame.increase(slot, builder.effect("mul", samples, entry.get(6)))
            with builder.if_(number, ">=", arrays):
                state, initial = self.frame.get(slot, POINTER), entry.get(7, POINTER)
                builder.call("llvm.memcpy.p0.p0.i64", VOID, state, initial, entry.get(6), const(I1, 0))
        self.frame.set(Slot.ITERATIONS, 0)
        self.go_round(self.args.get(1), self.args.get(2))


def _claim(builder: DriverBuilder, part: IR) -> IR:
    return builder.add(builder.effect("mul", part, const(I64, LINE_WORDS)), Team.CLAIMS)


def _try_part(builder: DriverBuilder, team: Memory, part: IR, frame: IR) -> None:
    claim = _claim(builder, part)
    with builder.if_(team.observe(claim), "!=", 0), builder.if_(team.exchange("xchg", claim, 0), "!=", 0):
        job = Memory(builder, team.get(Team.JOB, POINTER))
        _dispatch(builder, job.address(job.get(builder.add(part, 2))), frame)
        team.exchange("add", Team.PENDING, -1)


def emit_control(module: Any, target: Target) -> None:
    for name in CONTROL:
        getattr(_Control(module, name), name)()

    # run(frame): from the RESUME slot until something stops; gives the status.
    builder = DriverBuilder(module, "run", I64, [POINTER])
    frame = Memory(builder, builder.args[0])
    frame.set(Slot.FUEL, FUEL)
    carry = [frame.get(Slot.RESUME, POINTER)]
    with builder.forever(carry):
        carry[0] = _dispatch(builder, carry[0], frame.start)
        with builder.if_(carry[0], "==", NULL):
            builder.effect("ret", frame.get(Slot.STATUS))

    # run_one(instruction, frame): one instruction, for the profiler.
    builder = DriverBuilder(module, "run_one", POINTER, [POINTER, POINTER])
    builder.effect("ret", _dispatch(builder, *builder.args))

    # assist(frame, team, part): a helper thread's share of one run.
    builder = DriverBuilder(module, "assist", VOID, [POINTER, POINTER, I64])
    team = Memory(builder, builder.args[1])
    with builder.forever():
        with builder.if_(team.observe(Team.ACTIVE), "==", 0):
            builder.effect("ret_void")
        _try_part(builder, team, builder.args[2], builder.args[0])
        target.pause(builder)
