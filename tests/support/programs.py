"""Small programs for the compiler's tests, and what a pass makes of them."""

import textwrap

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from circlet import Interpreter
from circlet.limits import Limits
from circlet.pal.compiler.cpu import machine_code
from circlet.pal.compiler.cpu.targets import aarch64, x86_64
from circlet.pal.compiler.options import Options
from circlet.pal.ir.printer import program_text
from circlet.pal.ir.program import Program
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, allocate
from circlet.pal.reference import ReferencePal

TARGETS = {target.name: target for target in (*x86_64.TARGETS, *aarch64.TARGETS)}
VNNI = Options(TARGETS["avx512-vnni"])


def assembler_text(units, target):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = ir.Module()
    for number, unit in enumerate(units):
        machine_code.write_function(f"r{number}", unit, target, module)
    return machine_code.target_machine(target).emit_assembly(llvm.parse_assembly(str(module)))


class Draft(Recorder):
    """A recorder that also keeps the program's inputs and outputs."""

    def __init__(self):
        super().__init__(Limits())
        self.inputs, self.outputs = [], []

    def input(self, dtype, *shape):
        self.inputs.append(allocate(dtype, shape, Role.INPUT))
        return self.inputs[-1]

    def output(self, dtype, *shape):
        self.outputs.append(allocate(dtype, shape, Role.OUTPUT))
        return self.outputs[-1]

    @property
    def program(self):
        return Program(tuple(self.inputs), tuple(self.outputs), self.steps)


def body(program):
    """The printed steps, without the header and the origins."""
    lines = program_text(program).splitlines()[1:]
    return textwrap.dedent("\n".join(line for line in lines if not line.lstrip().startswith("#")))


def assert_prints(program, expected):
    assert body(program) == textwrap.dedent(expected).strip()


def assert_untouched(run_pass, program, options=VNNI):
    assert body(run_pass(program, options)) == body(program)


def assert_same_results(before, after, inputs=None):
    """On the reference PAL; by default for random bits as inputs."""
    rng = np.random.default_rng(0)
    inputs = inputs or [
        rng.integers(0, 256, view.buffer.nbytes, np.uint8).view(view.dtype).reshape(view.shape)
        for view in before.inputs
    ]
    expected, found = (
        ReferencePal().compiler(1, Limits())(each).run(tuple(inputs)) for each in (before, after)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def dense(weights, rows=1):
    """A layer with `weights` [units, depth]."""
    pal, (units, depth) = Draft(), weights.shape
    out = pal.output("float32" if weights.dtype.kind == "f" else "int32", rows, units)
    pal.dot(out, pal.input(weights.dtype, rows, depth), weights.transpose(1, 0))
    return pal.program


def recorded(model, inputs):
    """The last program that a model runs on `inputs`, and the arrays that the program is given."""
    calls = []

    class Spy(ReferencePal):
        def compiler(self, threads, limits):
            def spied(program):
                executable = ReferencePal.compiler(self, threads, limits)(program)
                run = executable.run
                executable.run = lambda arrays: calls.append((program, arrays)) or run(arrays)
                return executable

            return spied

    interpreter = Interpreter(model, Spy())
    calls.clear()  # those that folded constants
    interpreter.run(*inputs)
    return calls[-1]
