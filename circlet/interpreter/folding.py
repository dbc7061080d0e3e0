"""Computes a node while configuring, when its inputs are known: shape arithmetic and constant subgraphs."""

from __future__ import annotations

import numpy as np

from circlet.errors import InputError, ModelError
from circlet.kernels import shapes
from circlet.kernels.node import UNKNOWN_ELEMENT, Fact, Kernel, Node, Port, concrete
from circlet.kernels.registry import Definition
from circlet.pal.program import Origin, Program
from circlet.pal.recorder import Recorder
from circlet.pal.reference import ReferencePal
from circlet.pal.views import Role, View, allocate, constant

_SMALL_ELEMENTS = 4096
"""A larger result is folded only if it is no larger than its inputs, so a small file stays small."""


def fold(definition: Definition, origin: Origin, node: Node, kernel: Kernel) -> bool:
    """Put whatever can be known into the output ports' facts. True if they are now constants."""
    inputs = [port for port in node.inputs if port]
    if any(port.tensor.is_variable for port in node.outputs):
        return False
    if kernel.values is not None:
        return _settle(node, [constant(value) for value in kernel.values], is_sketch=True)
    if definition.has_effects or kernel.execute is None or not all(map(shapes.is_known, kernel.shapes)):
        return False
    unknown = [port for port in inputs if port.value is None]
    if unknown and not (
        definition.moves_elements and all(_is_movable_sketch(node, port) for port in unknown)
    ):
        return False
    if _elements(list(node.outputs)) > max(_SMALL_ELEMENTS, _elements(inputs)):
        return False
    for port in unknown:
        assert port.fact.sketch is not None
        port.fact = Fact.of(constant(port.fact.sketch))
    return _settle(node, _evaluate(origin, node, kernel), is_sketch=bool(unknown))


def _is_movable_sketch(node: Node, port: Port) -> bool:
    """A partly known shape may be moved about, but not used as an index or cut to a narrow type."""
    is_data = port is node.inputs[0] or node.name in ("PACK", "CONCATENATION")
    is_wide = all(out.dtype in (np.int32, np.int64) for out in node.outputs)
    return port.fact.sketch is not None and not port.is_needed and is_data and is_wide


def _elements(ports: list[Port]) -> int:
    return sum(shapes.element_count(port.shape) or 0 for port in ports)


def _evaluate(origin: Origin, node: Node, kernel: Kernel) -> list[View]:
    assert kernel.execute is not None
    limits = node.environment.limits
    pal = Recorder(limits)
    pal.origin = origin
    kernel.execute(pal)
    if all(out.view.is_constant for out in node.outputs):
        return [out.view for out in node.outputs]
    results = tuple(allocate(out.dtype, concrete(out.shape), Role.OUTPUT) for out in node.outputs)
    for result, out in zip(results, node.outputs, strict=True):
        pal.map(result, out.view)
    try:
        arrays = ReferencePal().compiler(1, limits)(Program((), results, pal.steps)).run(())
    except InputError as error:
        raise ModelError(*error.args) from None  # the bad index or divisor is the model's own
    return [constant(array) for array in arrays]


def _settle(node: Node, results: list[View], is_sketch: bool) -> bool:
    is_complete = True
    for out, result in zip(node.outputs, results, strict=True):
        if is_sketch and (result.array == UNKNOWN_ELEMENT).any():
            out.fact, is_complete = Fact(result.shape, sketch=result.array), False
        else:
            out.fact = Fact.of(result)
    return is_complete
