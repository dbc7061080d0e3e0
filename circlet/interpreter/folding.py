"""Computes a node while configuring, when its inputs are known: shape arithmetic and constant subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError, ModelError, Origin
from circlet.interpreter.binding import BoundOperator
from circlet.interpreter.partial_values import follow
from circlet.kernels.api import shapes
from circlet.kernels.api.node import Fact, Kernel, Node, Port, concrete
from circlet.kernels.api.registry import Trait
from circlet.pal.ir.extents import is_symbolic
from circlet.pal.ir.program import Program
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Role, View, allocate, constant
from circlet.pal.reference import ReferencePal

_SMALL_ELEMENTS = 4096
"""A larger result is folded only if it is no larger than its inputs, so a small file stays small."""
_PARTIAL_ELEMENTS = 128


def fold(bound: BoundOperator, node: Node, kernel: Kernel) -> bool:
    """Put whatever can be known into the output ports' facts. True if that decides them all."""
    inputs = [port for port in node.inputs if port]
    if any(port.tensor.is_variable for port in node.outputs):
        return False
    if kernel.values is not None:
        return _settle(node, kernel.values)
    if bound.has(Trait.EFFECTS) or kernel.execute is None or not all(map(shapes.is_known, kernel.shapes)):
        return False
    unknown = [port for port in inputs if not port.fact.is_constant]
    if unknown:
        return _can_follow(bound, node, unknown) and _follow(node, kernel, unknown)
    if is_symbolic(*(dim for out in node.outputs for dim in out.shape)):
        return False
    if _elements(node.outputs) > max(_SMALL_ELEMENTS, _elements(inputs)):
        return False
    results = _evaluate(bound.origin, node, kernel)
    for out, result in zip(node.outputs, results, strict=False):
        out.fact = Fact.of(result)
    return bool(results)


def _can_follow(bound: BoundOperator, node: Node, unknown: Sequence[Port]) -> bool:
    """Whether the node works on short integer vectors, of whose elements something is known."""
    ports = [*unknown, *node.outputs]
    is_joined_to_constant = bound.has(Trait.JOINS) and len(unknown) < len(node.inputs)
    return (
        (is_joined_to_constant or any(port.fact.partial_value is not None for port in unknown))
        and not any(port.is_needed for port in unknown)
        and all(port.dtype in (np.int32, np.int64, np.bool_) and not port.is_quantized for port in ports)
        and all(shapes.is_known(port.shape) and not is_symbolic(*port.shape) for port in ports)
        and _elements(ports) <= _PARTIAL_ELEMENTS
    )


def _follow(node: Node, kernel: Kernel, unknown: Sequence[Port]) -> bool:
    """Run the node on the partial values of the `unknown` inputs."""
    assert kernel.execute is not None
    facts, pal = [port.fact for port in unknown], Recorder(node.environment.limits)
    for port in unknown:
        port.fact = port.fact._replace(view=allocate(port.dtype, concrete(port.shape)))
    kernel.execute(pal)
    given = {port.view: port.fact.partial_value for port in unknown if port.fact.partial_value is not None}
    results = follow(pal.steps, given, [out.view for out in node.outputs])
    for port, fact in zip(unknown, facts, strict=True):
        port.fact = fact
    return _settle(node, results)


def _elements(ports: Sequence[Port]) -> int:
    return sum(shapes.element_count(port.shape) or 0 for port in ports)


def _evaluate(origin: Origin, node: Node, kernel: Kernel) -> list[View]:
    """A constant node's outputs, computed on the reference PAL. Empty if the budget does not allow it."""
    assert kernel.execute is not None
    limits = node.environment.limits
    pal = Recorder(limits)
    pal.origin = origin
    kernel.execute(pal)
    if all(out.view.is_constant for out in node.outputs):
        return [out.view for out in node.outputs]
    if not node.environment.budget.allows_fold(pal.operations or _elements(node.outputs)):
        for out in node.outputs:
            out.fact = Fact(out.shape)
        return []
    results = tuple(allocate(out.dtype, concrete(out.shape), Role.OUTPUT) for out in node.outputs)
    for result, out in zip(results, node.outputs, strict=True):
        pal.map(result, out.view)
    try:
        arrays = ReferencePal().compiler(1, limits)(Program((), results, pal.steps)).run(())
    except InputError as error:
        raise error.as_kind(ModelError) from None  # the bad index or divisor is the model's own
    return [constant(array) for array in arrays]


def _settle(node: Node, results: Sequence[Array]) -> bool:
    """Make `results` the outputs' facts. True if all are decided, and no needed input is still unknown."""
    is_waiting = any(port.is_needed and port.value is None for port in node.inputs)
    for out, elements in zip(node.outputs, results, strict=True):
        is_partial = elements.dtype == object and any(e is None or is_symbolic(e) for e in elements.flat)
        if is_partial or is_waiting:
            out.fact = Fact(elements.shape, None, elements.astype(object))
        else:
            out.fact = Fact.of(constant(elements.astype(out.dtype, copy=False)))
    return not is_waiting and all(out.fact.is_decided for out in node.outputs)
