"""A model as an object file or as C, and a C header."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from circlet.errors import InputError, UnsupportedError, quoted
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.interpreter.runner import Runner
from circlet.interpreter.segments import NeedsLiveValues, Segments
from circlet.interpreter.tensor_info import TensorInfo
from circlet.kernels.api.registry import Definition
from circlet.kernels.api.shapes import allows, from_signature, show
from circlet.limits import Limits
from circlet.numerics import Numerics
from circlet.pal.device.objects import compile_object
from circlet.pal.device.targets import Emit, FloatAbi, choose_target, float_abi_of, is_source
from circlet.pal.ir.program import Program
from circlet.pal.ir.views import Array
from circlet.workbench.device.header import code_file, header_text
from circlet.workbench.device.self_test import self_test_text
from circlet.workbench.files import Path, write_folder
from circlet.workbench.golden.format import model_hash, read_header
from circlet.workbench.running import entry_point


@dataclass(frozen=True)
class CompiledModel:
    """Sizes are in bytes, without the compiler's runtime and libm. For C, stack and code are estimates."""

    name: str
    target: str
    float_abi: FloatAbi | None
    emit: Emit
    arena_bytes: int
    state_bytes: int
    stack_bytes: int
    flash_bytes: int
    """Code and weights. A self-test's samples take more."""
    library_calls: tuple[str, ...] | None
    """The functions of libm that the code calls, and for an object those of the compiler's runtime.
    None for the host of Windows or macOS."""
    files: Mapping[str, bytes] = field(repr=False)
    """By name: the object or the C, the header and any self-test."""

    @property
    def ram_bytes(self) -> int:
        return self.arena_bytes + self.state_bytes + self.stack_bytes

    def write(self, directory: Path, protect: Iterable[Path] = ()) -> None:
        """Write all of the files or none, and replace nothing in `protect`."""
        write_folder(directory, self.files, protect)


def compile_model(
    model: ModelSource,
    target: str,
    *,
    float_abi: FloatAbi | None = None,
    emit: Emit | None = None,
    reserve_r9: bool = False,
    name: str = "net",
    shapes: Mapping[str | int, Sequence[int]] | None = None,
    self_test: Path | None = None,
    numerics: Numerics | None = None,
    signature: str | None = None,
    limits: Limits = Limits(),  # noqa: B008 - immutable
    operators: Sequence[Definition] = (),
) -> CompiledModel:
    """Compile a model for a microcontroller. The same arguments give the same bytes.

    Args:
        target: such as "cortex-m4".
        float_abi: "soft", "softfp" or "hard", as the firmware is built. By default, hard if the core
            usually has an FPU.
        emit: "object" or "c". By default, an object if the target can have one.
        reserve_r9: leave r9 alone, for Cortex-M firmware that keeps something there.
        name: of the files, and the prefix of the C names.
        shapes: for inputs with open dimensions, by name or position. Others keep their stored shape.
        self_test: a golden file, for a C function that checks its samples on the board.
        numerics: by default "tflm", or the golden's.
        signature: the entry point to compile. By default it is subgraph 0, or the golden's.

    Raises:
        UnsupportedError: a node needs Python; the message names it.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"the name {quoted(str(name))} must be a letter and up to 47 more letters, digits or underscores"
        )
    core = choose_target(target, float_abi, emit, reserve_r9)
    if self_test is not None:
        recorded = read_header(self_test)
        if signature not in (None, recorded.signature):
            raise InputError(f"the golden was not recorded with the signature {quoted(str(signature))}")
        numerics, signature = numerics or recorded.numerics, recorded.signature
    interpreter = Interpreter(model, "reference", numerics or "tflm", limits=limits, operators=operators)
    runner = entry_point(interpreter, signature)
    program = _record(runner, _examples(runner, shapes or {}))
    inputs, outputs = (
        [replace(info, shape=view.shape) for info, view in zip(infos, views, strict=True)]
        for infos, views in ((runner.inputs, program.inputs), (runner.outputs, program.outputs))
    )
    files = {}
    if self_test is not None:
        files[f"{name}_self_test.c"] = self_test_text(name, runner, inputs, outputs, self_test).encode()
    interface = f"{model_hash(interpreter.model)} {[info.shape for info in (*inputs, *outputs)]}"
    built = compile_object(program, core, limits, name, interface=interface)
    header = header_text(built, interpreter, inputs, outputs, has_self_test=self_test is not None)
    files = {code_file(built): built.code, f"{name}.h": header.encode(), **files}
    sizes = built.arena_bytes, built.state_bytes, built.stack_bytes, built.flash_bytes
    abi, emit = (None, "c") if is_source(core) else (float_abi or float_abi_of(core), "object")
    return CompiledModel(name, core.name, abi, emit, *sizes, built.library_calls, files)


def _examples(runner: Runner, shapes: Mapping[str | int, Sequence[int]]) -> list[Array]:
    """Arrays of the inputs' types and shapes, which take no memory."""
    chosen = [info.shape for info in runner.inputs]
    for key, shape in shapes.items():
        position = runner.input_position(key) if isinstance(key, str) else key
        if position not in range(len(chosen)):
            raise InputError(f"the model has {len(chosen)} inputs, so none at position {key!r:.80}")
        chosen[position] = _allowed(runner.inputs[position], shape)
    for info, shape in zip(runner.inputs, chosen, strict=True):
        size = math.prod(max(extent, 1) for extent in shape) * info.dtype.itemsize
        runner.runtime.limits.check("tensor_bytes", size, f"the byte size of input {quoted(info.name)}")
    return [
        np.broadcast_to(np.zeros((), i.dtype), shape) for i, shape in zip(runner.inputs, chosen, strict=True)
    ]


def _allowed(info: TensorInfo, shape: Sequence[int]) -> tuple[int, ...]:
    signature = from_signature(info.tensor.shape_signature)
    if isinstance(shape, Sequence) and all(isinstance(n, int | np.integer) and n >= 0 for n in shape):
        given = tuple(map(int, shape))
        if given == info.shape or allows(signature, given):
            return given
    raise InputError(f"input {quoted(info.name)} takes shape {show(signature)}, not {shape!r:.80}")


def _record(runner: Runner, examples: Sequence[Array]) -> Program:
    graph = runner.graph
    recorder = Segments(graph, tuple(info.index for info in runner.outputs), {})
    try:
        segment = recorder.record(0, dict(zip(graph.subgraph.inputs, examples, strict=True)), set())
        if segment.stop == len(graph.operators):
            return segment.program
        node, is_python = graph.operators[segment.stop], segment.has_python_step
    except NeedsLiveValues as signal:
        node = next(bound for bound in graph.operators if set(signal.tensors) <= set(bound.operator.inputs))
        is_python = False
    reason = "it runs in Python" if is_python else "its shapes depend on data, which only Python can follow"
    raise UnsupportedError(f"{reason}, so the model cannot be compiled for a device").at(node.origin)
