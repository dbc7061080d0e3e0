"""What a kernel sees, and what it returns.

A kernel is one function. Called with a `Node`, it configures: it checks ranks and quantization,
infers output shapes and derives multipliers. It returns a `Kernel`, whose `execute` records
primitives on the ports' views.

Configure runs at load, where a dimension may be None, and again once the inputs' shapes are known. Execute
only sees the second kind, though an extent may be symbolic (see `pal.ir.extents`). The runtime deals with
unknown ranks, types (by the operator's forms), constant folding and the node's name in errors.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from circlet.errors import ModelError, UnsupportedError, quoted
from circlet.kernels.api.budget import Budget
from circlet.kernels.api.profile import Profile
from circlet.limits import Limits
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, Role, View, allocate, constant
from circlet.schema.model import Quantization, Tensor, TensorType
from circlet.schema.shapes import Dim as Dim
from circlet.schema.shapes import Shape as Shape
from circlet.schema.shapes import lined_up

T = TypeVar("T")


class Fact(NamedTuple):
    """What is known of a tensor. A shape of None is an unknown rank."""

    shape: Shape | None
    view: View | None = None
    """Where its elements are: known for constants and state, and for every tensor while recording."""
    partial_value: Array | None = None
    """A shape held as a tensor: objects, each a number, a symbolic extent, or None if it is not known."""

    @staticmethod
    def of(view: View) -> Fact:
        return Fact(view.shape, view)

    @property
    def value(self) -> Array | None:
        return self.view.array if self.view is not None and self.view.is_constant else None

    @property
    def is_constant(self) -> bool:
        """Whether it has a `value`, without expanding one that is stored as codes."""
        return self.view is not None and self.view.is_constant

    @property
    def is_decided(self) -> bool:
        """Whether the elements follow from constants and the shapes of the graph's inputs."""
        if self.partial_value is not None:
            return all(element is not None for element in self.partial_value.flat)
        return self.is_constant


class Port:
    """One input or output of a node. An omitted optional input is a false port."""

    def __init__(self, tensor: Tensor, index: int, fact: Fact) -> None:
        self.tensor, self.index, self.fact = tensor, index, fact
        self.type: TensorType = tensor.type
        self.quantization: Quantization | None = tensor.quantization
        self.is_needed = False

    def __bool__(self) -> bool:
        return self.index >= 0

    def __str__(self) -> str:
        return quoted(self.tensor.name) if self.tensor.name else f"tensor {self.index}"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        assert self.fact.shape is not None, "an output has no shape until configure returns"
        return self.fact.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> Array | None:
        """The elements, if they happen to be known now."""
        return self.fact.value

    def need(self) -> Array | None:
        """The elements, which the kernel cannot execute without.

        On None, return the shapes that are certain regardless. The runtime will compute the value,
        come back to Python, and configure again. It keeps a program for each value that it sees.
        """
        if self.fact.partial_value is not None and self.fact.is_decided:
            pinned = np.array(list(map(int, self.fact.partial_value.flat)), self.dtype)
            self.fact = Fact.of(constant(pinned.reshape(concrete(self.shape))))
        self.is_needed = True
        return self.value

    def need_extents(self) -> Array | None:
        """`need` for integers that may stay symbolic, so that one program serves many shapes."""
        if self.fact.partial_value is not None and self.fact.is_decided:
            return self.fact.partial_value
        return self.need()

    def need_dims(self) -> Shape | None:
        """`need_extents` for a vector of dimensions, with None for each that is not known yet."""
        self.need_extents()
        return self.known_dims()

    def known_dims(self) -> Shape | None:
        """`need_dims` for a kernel that can also execute without them. None is an unknown length."""
        self.require_rank(1)
        value = self.value
        if value is not None:
            return tuple(value.tolist())
        if self.fact.partial_value is not None:
            return tuple(self.fact.partial_value)
        length = self.shape[0]
        return None if length is None or length > _LONGEST_SHAPE else (None,) * length

    @property
    def view(self) -> View:
        """During execute: the dense elements of an input, or where an output's go."""
        if self.fact.view is None:
            self.fact = self.fact._replace(view=allocate(self.dtype, concrete(self.shape)))
        assert self.fact.view is not None
        return self.fact.view

    def share(self, pal: Recorder, view: View) -> None:
        """Make `view` this output. It is copied only if it is not dense or may be overwritten."""
        if view.buffer.role in (Role.STATE, Role.MUTABLE) or not view.is_dense:
            view = pal.computed(view.dtype, view.shape, view)
        self.fact = Fact(view.shape, view.reshape(*view.shape), self.fact.partial_value)

    def require_rank(self, *ranks: int) -> None:
        if self.rank not in ranks:
            raise ModelError(f"{self} has rank {self.rank}, not {' or '.join(map(str, ranks))}")

    def require_axes(self, count: int) -> None:
        """Refuse a rank below `count`."""
        if self.rank < count:
            found = f"has rank {self.rank}" if self.rank else "is a scalar"
            raise ModelError(f"{self} {found}, but needs rank {count} or more")

    @property
    def is_quantized(self) -> bool:
        """Whether the elements are codes with a scale."""
        return self.quantization is not None and self.dtype.kind in "iu"

    @property
    def code_range(self) -> tuple[int, int]:
        return self.type.code_range

    @property
    def scale(self) -> float:
        """The one positive scale, widened to float64."""
        scale = float(self._per_tensor().scale[0])
        if scale == 0 and self.tensor.data is not None and not self.tensor.data.any():
            return _VANISHING_SCALE  # the 16x8 converter gives a constant of zeros the scale 0
        if not scale > 0:
            raise ModelError(f"{self} has scale {scale}; it must be positive")
        return scale

    @property
    def zero_point(self) -> int:
        """The one zero point."""
        return int(self._per_tensor().zero_point[0])

    def per_channel(self, shape: Shape | None = None) -> tuple[Array, Array]:
        """Scales and zero points that broadcast against it. An output has no shape yet, so give it one."""
        return lined_up(self._parameters(), self.shape if shape is None else shape, name=str(self))

    def check_zero_points(self) -> None:
        """Refuse a zero point outside the type. The runtime checks this before it configures a node."""
        if self.quantization is not None and self.is_quantized:
            points, (low, high) = self.quantization.zero_point.tolist(), self.code_range
            for point in (min(points), max(points)):
                if not low <= point <= high:
                    raise ModelError(f"{self} has zero point {point}, which is no {self.type} value")

    def _parameters(self) -> Quantization:
        if self.quantization is None:
            raise ModelError(f"{self} is {self.type} but has no scale")
        return self.quantization

    def _per_tensor(self) -> Quantization:
        if len((parameters := self._parameters()).scale) != 1:
            raise UnsupportedError(f"{self} has a scale for each channel, where one scale is supported")
        return parameters


_LONGEST_SHAPE = 64
_VANISHING_SCALE = 2.0**-64
OMITTED = Port(Tensor("", TensorType.FLOAT32, (), ()), -1, Fact(()))


class NeedsPython(Exception):
    """A subgraph cannot be recorded whole: a shape in it depends on data, or it has a NumPy operator."""


class Callee(Protocol):
    """A subgraph, as IF, WHILE and CALL_ONCE use it."""

    input_types: list[TensorType]
    output_types: list[TensorType]

    def passes_through(self, position: int) -> bool:
        """Whether the output at `position` is the input at `position`."""

    def infer(self, arguments: Sequence[Fact]) -> list[Fact]:
        """What can be known of the outputs without data."""

    def inline(self, pal: Recorder, arguments: Sequence[Fact]) -> list[Fact]:
        """Record the subgraph's steps. May raise `NeedsPython`."""

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        """Run it now, from Python."""


class Environment(Protocol):
    """What the nodes of one interpreter share."""

    profile: Profile
    limits: Limits
    budget: Budget
    state: dict[Hashable, View]
    """Memory that outlives a call, by a picklable key. Add to it with `views.state`."""
    resources: dict[tuple[str, str], int]
    """The number of each resource variable, by container and name."""

    def reserve_state(self, nbytes: int) -> None:
        """Count memory that is about to be added to `state`; fails past the limit."""


@dataclass(eq=False)
class Node:
    """An operator in a graph, with what is known of its inputs."""

    name: str
    options: Mapping[str, Any]
    inputs: tuple[Port, ...]
    """Padded with false ports to the length of the operator's form."""
    outputs: tuple[Port, ...]
    intermediates: tuple[Port, ...]
    environment: Environment
    callees: Mapping[int, Callee] = field(repr=False)
    """The subgraphs that it may call, by index."""
    key: tuple[int, int]
    """Its subgraph and its position there."""
    memo: dict[Hashable, Any] = field(repr=False)
    custom_options: bytes = field(default=b"", repr=False)
    """A custom operator's options as the file holds them, for those that are not a FlexBuffers map."""

    @property
    def output(self) -> Port:
        return self.outputs[0]

    @property
    def profile(self) -> Profile:
        return self.environment.profile

    def once(self, key: Hashable, derive: Callable[[], T]) -> T:
        """Derive something that no input shape affects, such as a table, once for this node."""
        if key not in self.memo:
            self.memo[key] = derive()
        derived: T = self.memo[key]
        return derived

    def derived(self, port: Port, key: Hashable, derive: Callable[[Array], Array]) -> View:
        """A constant made from the constant `port`, made once for as long as that constant lives."""

        def convert() -> View:
            converted = constant(derive(port.view.array))
            self.environment.budget.count_converted(converted.buffer.nbytes)
            return converted

        return port.view.once((self.key, key), convert)


@dataclass(frozen=True)
class Kernel:
    """A configured node: its output shapes (None for an unknown rank), and how to compute them."""

    shapes: Sequence[Shape | None]
    execute: Callable[[Recorder], None] | None = None
    """Fills each output's `view`, or calls its `share`. Skipped if all are empty, unless it has effects."""
    compute: Callable[..., Sequence[Array]] | None = None
    """NumPy instead, from input arrays (None if omitted) to outputs. With `execute`, the fallback
    for `NeedsPython`."""
    ends_call: Callable[[], bool] | None = None
    """Asked after `compute`: whether to skip the graph's remaining nodes, whose outputs then repeat."""
    values: Sequence[Array] | None = None
    """The outputs themselves, where configure already knows them. May be partial values."""
    in_place: bool = False
    """Elementwise: the output may overwrite an input of its own shape and element size."""
    aliases: bool = False
    """The output is the bytes of the first input."""
    multiply_adds: int = 0
    arguments: Sequence[Fact] = ()
    """What is known of the inputs of each subgraph that it calls, in every one of those calls."""


def concrete(shape: Shape) -> tuple[int, ...]:
    """A shape that is known to have no unknown dimension."""
    dims = tuple(dim for dim in shape if dim is not None)
    assert len(dims) == len(shape), shape
    return dims
