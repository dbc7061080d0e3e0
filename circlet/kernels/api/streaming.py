"""What operators share that remember part of a stream from one call to the next."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from circlet.kernels.api.forms import Form
from circlet.kernels.api.node import Kernel, Node, Shape
from circlet.kernels.api.registry import Configure, Trait, operator
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View, filled_state


def streaming_operator(name: str, form: Form) -> Callable[[Configure], Configure]:
    """`operator`, for a custom operator of one input that has `private_state`."""

    def decorate(configure: Configure) -> Configure:
        @operator(name, form, is_custom=True, traits=Trait.EFFECTS)
        def at_any_rank(node: Node) -> Kernel:
            has_rank = node.inputs[0].fact.shape is not None
            return configure(node) if has_rank else Kernel([None] * len(node.outputs))

        return configure

    return decorate


def private_state(node: Node, name: str, dtype: DTypeLike, shape: Shape) -> View:
    """Memory of the node's own, which starts as zeros. Each shape is a stream of its own.

    While a dimension is unknown nothing executes, and the memory is empty.
    """
    dims = tuple(int(dim or 0) for dim in shape)
    environment, key = node.environment, (*node.key, name, dims)
    if key not in environment.state:
        nbytes = math.prod(max(dim, 1) for dim in dims) * np.dtype(dtype).itemsize
        environment.limits.check("tensor_bytes", nbytes, f"the byte size of its {name}")
        environment.reserve_state(nbytes if all(dims) else 0)
        environment.state[key] = filled_state(dtype, dims)
    return environment.state[key]


def slide(pal: Recorder, history: View, fresh: View, axis: int = -1) -> View:
    """`history` followed by `fresh` along `axis`. `history` is left holding the end of that."""
    old, new = history.shape[axis], fresh.shape[axis]
    shape = list(history.shape)
    shape[axis] = old + new
    joined = pal.temporary(history.dtype, shape)
    pal.map(joined.slice(axis, 0, old), history)
    pal.map(joined.slice(axis, old, new), fresh)
    pal.map(history, joined.slice(axis, new, old))
    return joined
