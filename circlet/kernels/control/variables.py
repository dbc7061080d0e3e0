"""Resource variables: state that any subgraph or signature reaches by name.

A handle is the variable's number, a constant. The variable's type and size are those of the first
tensor that is read from it or assigned to it, and they stay so, as on a device.
"""

from __future__ import annotations

import math

import numpy as np

from circlet.errors import ModelError, UnsupportedError, quoted
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import ANY, form
from circlet.kernels.api.node import Kernel, Node, Port, Shape, concrete
from circlet.kernels.api.registry import Trait, operator
from circlet.pal.ir.views import View, filled_state


@operator("VAR_HANDLE", form(" -> resource"))
def var_handle(node: Node) -> Kernel:
    resources, name = node.environment.resources, (node.options["container"], node.options["shared_name"])
    return Kernel([()], values=[np.array(resources.setdefault(name, len(resources)), np.int32)])


def _memory(node: Node, data: Port, shape: Shape | None) -> View | None:
    """The variable that the first input names, made now if `data` of `shape` is the first to touch it.

    None if the handle is not known yet, or the variable is new and its shape is not.
    """
    environment, handle = node.environment, node.inputs[0].need()
    if handle is None:
        return None
    if handle.size != 1 or not 0 <= handle.item() < len(environment.resources):
        raise ModelError(f"{node.inputs[0]} is not a handle that VAR_HANDLE gave")
    key = ("variable", handle.item())
    if key not in environment.state:
        if shape is None or not shapes.is_known(shape):
            return None
        dims = tuple(map(int, concrete(shape)))  # state outlives the recording, so it has no symbols
        environment.reserve_state(math.prod(dims) * data.dtype.itemsize)
        # TFLite Micro fills a new variable's bytes with the zero point.
        start = data.zero_point if data.is_quantized and data.dtype.itemsize == 1 else 0
        environment.state[key] = filled_state(data.dtype, dims, start)
    memory = environment.state[key]
    if memory.dtype != data.dtype:
        raise ModelError(f"{data} is {data.type}, but {_name(node)} is {memory.dtype}")
    return memory


def _name(node: Node) -> str:
    handle = node.inputs[0].value
    assert handle is not None
    return f"the variable {quoted(list(node.environment.resources)[handle.item()][1])}"


@operator("READ_VARIABLE", form("resource -> T", T=ANY), traits=Trait.EFFECTS)
def read_variable(node: Node) -> Kernel:
    out, declared = node.output, node.output.tensor.shape
    memory = _memory(node, out, declared)
    if memory is None:
        return Kernel([None])
    view = memory.reshape(*declared) if declared and math.prod(declared) == memory.size else memory
    return Kernel([view.shape], lambda pal: out.share(pal, view))


@operator("ASSIGN_VARIABLE", form("resource, T -> ", T=ANY), traits=Trait.EFFECTS)
def assign_variable(node: Node) -> Kernel:
    data = node.inputs[1]
    memory = _memory(node, data, data.fact.shape)
    if memory is None or data.fact.shape is None:
        return Kernel([])
    if shapes.element_count(data.shape) not in (None, memory.size):
        raise UnsupportedError(
            f"{data} has shape {shapes.show(data.shape)}, but {_name(node)} has {shapes.show(memory.shape)}; "
            "a variable that changes size is not implemented"
        )
    return Kernel([], lambda pal: pal.map(memory.reshape(*data.view.shape), data.view))
