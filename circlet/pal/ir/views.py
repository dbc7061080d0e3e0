"""Symbolic memory: buffers, and strided views of them."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from circlet.pal.ir.extents import hint, is_symbolic

Array: TypeAlias = NDArray[Any]
Extents: TypeAlias = tuple[int, ...]
T = TypeVar("T")

_CARRIERS: dict[np.dtype[Any], DTypeLike] = {
    np.dtype(np.float16): np.uint16,
    np.dtype(np.complex64): np.int64,
}


class Role(enum.Enum):
    """Who owns a buffer, and when its contents may change."""

    CONSTANT = enum.auto()
    INPUT = enum.auto()
    """A caller's array: never written."""
    OUTPUT = enum.auto()
    """A new array for the caller. Each element is written once."""
    TEMPORARY = enum.auto()
    """Each element is written once, before it is read (once per iteration, inside a loop)."""
    MUTABLE = enum.auto()
    """A temporary that is overwritten, such as a value carried around a loop."""
    STATE = enum.auto()
    """Kept from one call to the next."""


@dataclass(eq=False)
class Buffer:
    """A run of bytes. Buffers compare by identity."""

    role: Role
    nbytes: int
    data: Array | None = None
    """The bytes of a constant, or the current bytes of state."""
    initial: Array | None = None
    """The bytes that state starts from."""
    intervals: dict[np.dtype[Any], tuple[int, int]] = field(default_factory=dict, repr=False)
    """What its elements are known to lie in, when read as an integer type."""

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Facts and forms worked out from a constant (packed weights, sums), which die with it."""
        return {}


@dataclass(eq=False)
class Counter:
    """The iteration number of a `Repeat`, from 0 to `count - 1`."""

    count: int


class View(NamedTuple):
    """Elements of a buffer. Strides and offsets count elements; a stride may be 0 or negative."""

    buffer: Buffer
    dtype: np.dtype[Any]
    shape: Extents
    strides: Extents
    offset: int = 0
    moves: tuple[tuple[Counter, int], ...] = ()
    """Inside loops, the offset grows by each stride times its counter."""

    def __hash__(self) -> int:
        """It hashes the hints, since hashing a symbolic extent would pin it."""
        return hash((self.buffer, hint(self.offset), *map(hint, self.shape)))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        """Whether the elements are known now. A symbolic extent may only repeat them."""
        if self.buffer.role is not Role.CONSTANT or self.moves:
            return False
        return not is_symbolic(self.offset, *self.strides, *self.unbroadcast().shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements follow each other in row-major order."""
        expected = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return all(extent == 1 or stride == dense for extent, stride, dense in expected)

    @property
    def has_buffer_size(self) -> bool:
        """Whether it has as many elements as its whole buffer."""
        return self.size * self.dtype.itemsize == self.buffer.nbytes

    def whole_buffer(self) -> View:
        """A flat view of all of its buffer."""
        return View(self.buffer, self.dtype, (self.buffer.nbytes // self.dtype.itemsize,), (1,))

    def strided(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> View:
        """Any other view of the same buffer, starting `shift` elements further on."""
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + shift, self.moves)

    def reshape(self, *shape: int) -> View:
        """The same elements in another shape. Axes that merge must be dense with each other."""
        assert math.prod(shape) == self.size, (self.shape, shape)
        if not self.size:
            return self.strided(shape, dense_strides(shape))
        runs = [(extent, stride) for extent, (stride,) in merge_axes(self.shape, [self.strides])]
        strides, left, stride = [], 1, 1
        for extent in reversed(shape):
            if left == 1 and extent != 1:
                left, stride = runs.pop()
            assert left % extent == 0, f"{self.shape} by {self.strides} cannot be viewed as {shape}"
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return self.strided(shape, strides[::-1])

    def transpose(self, *order: int) -> View:
        return self.strided([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def move_axis(self, source: int, destination: int) -> View:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(destination % self.rank, source % self.rank)
        return self.transpose(*order)

    def broadcast(self, shape: Sequence[int]) -> View:
        """Repeat the elements by NumPy's rules."""
        if self.rank == len(shape) and self.shape == shape:
            return self
        strides = [0] * (len(shape) - self.rank)
        for extent, stride, wanted in zip(self.shape, self.strides, shape[len(strides) :], strict=True):
            assert extent in (1, wanted), (self.shape, shape)
            strides.append(0 if extent == 1 else stride)
        return self.strided(shape, strides)

    def unbroadcast(self) -> View:
        """Shrink each axis that only repeats to one element."""
        if 0 not in self.strides:
            return self
        pairs = zip(self.shape, self.strides, strict=True)
        return self.strided([extent if stride else min(extent, 1) for extent, stride in pairs], self.strides)

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> View:
        """`count` positions along `axis`, from `start`."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.strided(shape, strides, start * self.strides[axis] if count else 0)

    def at(self, axis: int, position: int | Counter, backwards: bool = False) -> View:
        """One position along `axis`, which disappears. `backwards` counts from the end."""
        shape, strides = list(self.shape), list(self.strides)
        extent, stride = shape.pop(axis), strides.pop(axis)
        first, stride = ((extent - 1) * stride, -stride) if backwards else (0, stride)
        if isinstance(position, Counter):
            return self.strided(shape, strides, first)._replace(moves=(*self.moves, (position, stride)))
        return self.strided(shape, strides, first + position * stride)

    def reinterpret(self, dtype: DTypeLike) -> View:
        """The same bits as another type of the same size."""
        assert np.dtype(dtype).itemsize == self.dtype.itemsize
        return self._replace(dtype=np.dtype(dtype))

    def once(self, key: Hashable, derive: Callable[[], T]) -> T:
        """Something worked out from this view of a constant, once for as long as its buffer lives."""
        # The result outlives any symbols, so they are pinned.
        full_key = (key, self.dtype, *map(int, (*self.shape, *self.strides, self.offset)))
        known = self.buffer.derived
        if full_key not in known:
            known[full_key] = derive()
        result: T = known[full_key]
        return result

    def span(self) -> tuple[int, int]:
        """The lowest and highest element of the buffer that the view touches, in any iteration."""
        low = high = self.offset
        moves = ((counter.count, stride) for counter, stride in self.moves)
        for extent, stride in (*zip(self.shape, self.strides, strict=True), *moves):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high

    def over(self, memory: Array, shift: int = 0) -> Array:
        """The view as a NumPy array on `memory`, its buffer's bytes. NumPy checks the bounds."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        item = self.dtype.itemsize
        strides = [stride * item for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, (self.offset + shift) * item, strides)

    @property
    def array(self) -> Array:
        """The elements of a constant, or the current elements of state."""
        assert self.buffer.data is not None
        return self.over(self.buffer.data)


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which NumPy works out slowly each time."""
    return dtype.name


def bits(view: View) -> View:
    """The view as formulas can copy it: float16 and complex64 become integers of their size."""
    carrier = _CARRIERS.get(view.dtype)
    return view if carrier is None else view.reinterpret(carrier)


def complex_parts(view: View) -> View:
    """A dense complex64 view as float32, with a last axis for the real and the imaginary part."""
    assert view.is_dense
    assert not view.moves
    shape = (*view.shape, 2)
    return View(view.buffer, np.dtype(np.float32), shape, dense_strides(shape), 2 * view.offset)


def dense_strides(shape: Sequence[int]) -> Extents:
    strides, stride = [], 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


def merge_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, Extents]]:
    """The fewest (extent, stride of each view) axes that visit several views in the same order."""
    axes: list[tuple[int, Extents]] = []
    for extent, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if extent == 1:
            continue
        if axes and axes[-1][1] == tuple([step * extent for step in steps]):
            axes[-1] = (axes[-1][0] * extent, steps)
        else:
            axes.append((extent, steps))
    return axes


def allocate(dtype: DTypeLike, shape: Sequence[int], role: Role = Role.TEMPORARY) -> View:
    """A dense view of a new buffer. No memory is taken until a PAL compiles the program."""
    element = np.dtype(dtype)
    buffer = Buffer(role, math.prod(shape) * element.itemsize)
    return View(buffer, element, tuple(shape), dense_strides(shape))


def constant(elements: ArrayLike) -> View:
    """A dense view of known elements, which are shared rather than copied where possible."""
    array = np.asarray(elements, order="C")
    view = allocate(array.dtype, array.shape, Role.CONSTANT)
    view.buffer.data = array.reshape(-1).view(np.uint8)
    return view


def filled_state(dtype: DTypeLike, shape: Sequence[int], fill: int = 0) -> View:
    """`state` whose elements all start as `fill`. Zeros take no memory until they are used."""
    if fill:
        return state(np.full(shape, fill, dtype))
    view = allocate(dtype, shape, Role.STATE)
    view.buffer.data, view.buffer.initial = (np.zeros(view.buffer.nbytes, np.uint8) for _ in range(2))
    return view


def state(initial: Array) -> View:
    """A dense view of memory that outlives a call."""
    view = constant(initial.copy())
    view.buffer.role, view.buffer.initial = Role.STATE, constant(initial).buffer.data
    return view
