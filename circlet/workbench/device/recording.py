"""Records the programs that a device runs: a whole model, and any front end with its conversions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circlet.errors import CircletError, InputError, ModelError, Origin, UnsupportedError
from circlet.interpreter.graph import NeedsValues
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.kernels.api.node import Fact, NeedsPython, Port
from circlet.pal.device.hooks import call_hook
from circlet.pal.device.streaming import FrontEndProgram
from circlet.pal.formula import Value, load, to_float
from circlet.pal.ir.program import Program
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View, allocate, filled_state
from circlet.pal.math.quantization import dequantize, quantize
from circlet.schema.model import TensorType
from circlet.workbench.device.scores import Scores, coding_of
from circlet.workbench.inputs.conversion.converter import Conversion, Converter
from circlet.workbench.inputs.conversion.front_end import FrontEnd
from circlet.workbench.inputs.conversion.sound import takes_pcm
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.framing import Framing
from circlet.workbench.inputs.options import ReadOptions


class Sound(NamedTuple):
    """How a compiled model takes sound."""

    front_end: FrontEndProgram
    framing: Framing
    rate: int | None


def record_model(
    runner: Runner, shapes: Sequence[Sequence[int]], scores: Scores | None, hook: bool
) -> Program:
    """If the `scores` are averaged, their sums are one more output."""
    pal = Recorder(runner.runtime.limits)
    inputs = [allocate(i.dtype, shape, Role.INPUT) for i, shape in zip(runner.inputs, shapes, strict=True)]
    try:
        results = _record_nodes(pal, runner, inputs, hook)
    except ModelError as error:  # it loaded, so only these shapes are at fault
        shown = ", ".join(str(list(shape)) for shape in shapes)
        raise error.as_kind(InputError, f" (with inputs of shape {shown}; --shape gives others)") from None
    if scores and scores.average > 1:
        results.append(_moving_sums(pal, results[scores.position], scores))
    return _program(pal, inputs, results, Origin("the graph's outputs", runner.subgraph_index))


def record_front_end(runner: Runner, options: ReadOptions) -> Sound:
    """It frames and converts as `circlet run` does with the same `options`."""
    assert options.front_end is not None
    if len(runner.inputs) != 1:
        raise InputError(f"a front end feeds a model's only input, but this one has {len(runner.inputs)}")
    destination = Destination(runner, 0, options, is_sole=True)
    host = FrontEnd(options.front_end, destination)
    front_end, framing, pal = host.input.runner, host.framing, Recorder(runner.runtime.limits)
    (taken,), (given,), converter = front_end.inputs, front_end.outputs, Converter(destination)
    if options.values and f"values={options.values}" not in converter.obeyed(host.dtype):
        raise InputError(f"--values {options.values} would have no effect on {destination.label}")
    try:
        window = pcm = allocate(np.int16, taken.shape, Role.INPUT)
        if not takes_pcm(host.input):
            pal.origin = Origin("input")
            window = _from_real(pal, to_float(pcm) * 2.0**-15, taken, pcm.shape)
        (frame,) = _record_nodes(pal, front_end, [window], hook=False)
        pal.origin = Origin("output")
        if frame.size != framing.features:
            raise InputError(f"it declares {framing.features} features, but gives {frame.size}")
        frame = _as_input(pal, frame, given, destination, converter.choose(host.dtype))
    except CircletError as error:
        raise type(error)(f"the front end: {error}") from None
    program = _program(pal, [pcm], [frame], pal.origin).transformed(
        lambda step: [
            replace(step, origin=step.origin._replace(label=f"the front end's {step.origin.label}"))
        ]
    )
    rate = host.rate or host.input.metadata.sample_rate
    return Sound(FrontEndProgram(program, framing.hop, framing.stride), framing, rate)


def _record_nodes(pal: Recorder, runner: Runner, inputs: Sequence[View], hook: bool) -> list[View]:
    graph = runner.graph
    graph.context.budget.begin_segment()
    facts = {index: Fact.of(view) for index, view in zip(graph.subgraph.inputs, inputs, strict=True)}
    for index, fact in facts.items():
        graph.check_size(Port(graph.tensors[index], index, fact))

    def view_of(index: int) -> View:
        view = graph.fact(facts, index).view
        assert view is not None
        return view

    for bound in graph.operators:
        try:
            graph.record(bound, pal, facts)
        except NeedsPython as signal:
            is_shape = isinstance(signal, NeedsValues) and signal.bound is bound
            reason = (
                "its shapes depend on data, which only Python can follow" if is_shape else "it runs in Python"
            )
            raise UnsupportedError(f"{reason}, so the model cannot be compiled for a device").at(
                bound.origin
            ) from None
        if hook and not bound.is_folded:
            pal.origin = bound.origin
            for output, index in enumerate(bound.operator.outputs):
                if graph.tensors[index].type is not TensorType.RESOURCE and view_of(index).size:
                    call_hook(pal, view_of(index), output)
    return [view_of(info.index) for info in runner.outputs]


def _program(pal: Recorder, inputs: Sequence[View], results: Sequence[View], origin: Origin) -> Program:
    outputs = tuple(allocate(result.dtype, result.shape, Role.OUTPUT) for result in results)
    pal.limits.check("arena_bytes", sum(out.buffer.nbytes for out in outputs), "the byte size of the outputs")
    pal.origin = origin
    for out, result in zip(outputs, results, strict=True):
        pal.map(out, result)
    return Program(tuple(inputs), outputs, pal.steps)


def _moving_sums(pal: Recorder, latest: View, scores: Scores) -> View:
    """Of each score's last values. Codes count from their zero point, so integers stay exact."""
    pal.origin, length = Origin("the moving average"), scores.average
    if latest.size != scores.columns:
        raise InputError("--average needs one row of scores for each sample")
    is_float = latest.dtype.kind == "f"
    zero = 0 if is_float else coding_of(scores.info)[1]
    history = filled_state(latest.dtype, (length, *latest.shape), zero)
    kept = history.slice(0, 1, length - 1)
    pal.map(history.slice(0, 0, length - 1), pal.computed(kept.dtype, kept.shape, kept))
    pal.map(history.at(0, length - 1), latest)
    sums, terms = (
        pal.temporary(np.float32 if is_float else np.int32, latest.shape),
        history.move_axis(0, latest.rank),
    )
    pal.reduce(sums, "sum", terms if is_float else load(terms) - zero, [length])
    return sums


def _as_input(pal: Recorder, frame: View, given: TensorInfo, to: Destination, conversion: Conversion) -> View:
    """A frame in the type of the model's input."""
    is_own, is_coded = conversion == Conversion("own"), given.quantization is not None
    if is_own and not is_coded and frame.dtype == to.info.dtype:
        return frame
    is_real = conversion == Conversion("real") or (is_own and to.info.dtype.kind == "f")
    is_number = frame.dtype == np.float32 or (frame.dtype.kind in "iu" and frame.dtype.itemsize < 8)
    if is_real and (is_coded or is_number):
        real = dequantize(load(frame), *coding_of(given)) if is_coded else to_float(frame)
        return _from_real(pal, real, to.info, frame.shape)
    raise UnsupportedError(
        f"it gives {frame.dtype}, which has no sure meaning for the model's {to.info.dtype} {to.label}; "
        "end it with float32 or with codes that have a scale, or try --values real"
    )


def _from_real(pal: Recorder, real: Value, info: TensorInfo, shape: Sequence[int]) -> View:
    if info.quantization is not None:
        real = quantize(real, *coding_of(info), *info.tensor.type.code_range)
    elif info.dtype != np.float32:
        raise UnsupportedError(f"a device cannot convert real values to {info.dtype} that has no scale")
    return pal.computed(info.dtype, shape, real)
