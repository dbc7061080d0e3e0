"""A model as an object file or as C, and a C header."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from circlet.errors import InputError, LimitError, quoted
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.kernels.api.registry import Definition
from circlet.kernels.api.shapes import allows, from_signature, show
from circlet.limits import Limits
from circlet.numerics import Numerics
from circlet.pal.compiler.mcu.budgets import Budgets
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller
from circlet.pal.device.objects import compile_object
from circlet.pal.device.targets import Emit, FloatAbi, choose_target, float_abi_of
from circlet.workbench.device.header import code_file, header_text
from circlet.workbench.device.interface import Interface
from circlet.workbench.device.layer_log import layer_log_text
from circlet.workbench.device.packages import Package, check_package, package_files
from circlet.workbench.device.recording import record_front_end, record_model
from circlet.workbench.device.scores import find_scores
from circlet.workbench.device.self_test import self_test_text
from circlet.workbench.files import Path, write_folder
from circlet.workbench.golden.format import model_hash, read_header
from circlet.workbench.inputs.options import ReadOptions
from circlet.workbench.outputs.labels import Labels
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
    """By relative path: the object or the C, the header, and whatever else was asked for."""

    @property
    def ram_bytes(self) -> int:
        return self.arena_bytes + self.state_bytes + self.stack_bytes

    def write(self, directory: Path, protect: Iterable[Path] = ()) -> None:
        """Write all of the files or none, and replace nothing in `protect`."""
        write_folder(directory, self.files, protect)


class BudgetError(LimitError):
    """No build fits a budget."""

    def __init__(self, message: str, smallest: CompiledModel) -> None:
        super().__init__(message)
        self.smallest = smallest

    def __reduce__(self) -> tuple[type[BudgetError], tuple[str, CompiledModel]]:
        return type(self), (str(self), self.smallest)


def compile_model(
    model: ModelSource,
    target: str,
    *,
    float_abi: FloatAbi | None = None,
    emit: Emit | None = None,
    reserve_r9: bool = False,
    name: str = "net",
    shapes: Mapping[str | int, Sequence[int]] | None = None,
    package: Package | None = None,
    front_end: ModelSource | None = None,
    hop: int | None = None,
    stack: bool = False,
    values: Literal["real", "codes"] | None = None,
    labels: Labels | None = None,
    scores: str | None = None,
    average: int | None = None,
    hook: bool = False,
    arena_budget: int | None = None,
    flash_budget: int | None = None,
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
        package: "arduino", "esp-idf", "zephyr" or "cmake", for a library in a folder called `name`.
        front_end, hop, stack, values: compile a front end too, which treats sound as `circlet run` does.
        labels: the classes' names, for the header. By default, those in the model's metadata.
        scores: the output that scores the classes, where the model leaves doubt.
        average: each score is the mean of so many of the latest.
        hook: call a function of the firmware's with each layer's values.
        arena_budget, flash_budget: take the fastest code that fits so many bytes.
        self_test: a golden file, for a C function that checks its samples on the board.
        numerics: by default "tflm", or the golden's.
        signature: the entry point to compile. By default it is subgraph 0, or the golden's.

    Raises:
        UnsupportedError: a node needs Python; the message names it.
        LimitError: nothing fits a budget.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise InputError(
            f"the name {quoted(str(name))} must be a letter and up to 47 more letters, digits or underscores"
        )
    core = choose_target(target, float_abi, emit, reserve_r9)
    budgets = _budgets(core, arena_budget, flash_budget)
    if package is not None:
        check_package(package, core)
    if self_test is not None:
        recorded = read_header(self_test)
        if signature not in (None, recorded.signature):
            raise InputError(f"the golden was not recorded with the signature {quoted(str(signature))}")
        numerics, signature = numerics or recorded.numerics, recorded.signature
    interpreter = Interpreter(model, "reference", numerics or "tflm", limits=limits, operators=operators)
    runner = entry_point(interpreter, signature)
    found, class_names = find_scores(runner, labels, scores, average)
    input_shapes, sound = _input_shapes(runner, shapes or {}), None
    if front_end is not None:
        if input_shapes != [info.shape for info in runner.inputs]:
            raise InputError("a front end fills the input's stored shape, so no other can be given")
        sound = record_front_end(
            runner, ReadOptions(front_end=front_end, hop=hop, stack=stack, values=values)
        )
    elif hop is not None or stack or values:
        raise InputError("--hop, --stack and --values need --front-end")
    program = record_model(runner, input_shapes, found, hook)
    inputs, outputs = (
        [replace(info, shape=view.shape) for info, view in zip(infos, views, strict=False)]
        for infos, views in ((runner.inputs, program.inputs), (runner.outputs, program.outputs))
    )
    files = {f"{name}_log.c": layer_log_text(name).encode()} if hook else {}
    if self_test is not None:
        files[f"{name}_self_test.c"] = self_test_text(name, runner, inputs, outputs, self_test).encode()
    origin = model_hash(interpreter.model), interpreter.numerics
    interface = Interface(*origin, inputs, outputs, found, class_names, sound, hook, self_test is not None)
    built = compile_object(program, core, limits, name, budgets, interface.facts(), sound and sound.front_end)
    files = {code_file(built): built.code, f"{name}.h": header_text(built, interface).encode(), **files}
    if package is not None:
        files = package_files(package, built, interface, files)
    sizes = built.arena_bytes, built.state_bytes, built.stack_bytes, built.flash_bytes
    abi, emit = (None, "c") if core.is_source else (float_abi or float_abi_of(core), "object")
    compiled = CompiledModel(name, core.name, abi, emit, *sizes, built.library_calls, files)
    _require_within(compiled, budgets)
    return compiled


def _input_shapes(runner: Runner, shapes: Mapping[str | int, Sequence[int]]) -> list[tuple[int, ...]]:
    chosen = [info.shape for info in runner.inputs]
    for key, shape in shapes.items():
        position = runner.input_position(key) if isinstance(key, str) else key
        if position not in range(len(chosen)):
            raise InputError(f"the model has {len(chosen)} inputs, so none at position {key!r:.80}")
        chosen[position] = _allowed(runner.inputs[position], shape)
    return chosen


def _budgets(core: Microcontroller, arena: int | None, flash: int | None) -> Budgets:
    if not all(budget is None or (isinstance(budget, int) and budget >= 0) for budget in (arena, flash)):
        raise InputError("a budget is a whole number of bytes")
    if flash is not None and core.is_source:
        raise InputError(
            "a flash budget cannot be checked for C, whose size your compiler decides; "
            "compile an object if the target has one, or let your linker's memory map be the limit"
        )
    return Budgets(arena, flash)


def _require_within(compiled: CompiledModel, budgets: Budgets) -> None:
    sizes = {"arena": compiled.arena_bytes, "flash": compiled.flash_bytes}
    for (part, size), budget in zip(sizes.items(), budgets, strict=True):
        if budget is not None and size > budget:
            raise BudgetError(
                f"the {part} is over its budget of {budget:,} bytes: the least that was found is {size:,}",
                compiled,
            )


def _allowed(info: TensorInfo, shape: Sequence[int]) -> tuple[int, ...]:
    signature = from_signature(info.tensor.shape_signature)
    if isinstance(shape, Sequence) and all(isinstance(n, int | np.integer) and n >= 0 for n in shape):
        given = tuple(map(int, shape))
        if given == info.shape or allows(signature, given):
            return given
    raise InputError(f"input {quoted(info.name)} takes shape {show(signature)}, not {shape!r:.80}")
