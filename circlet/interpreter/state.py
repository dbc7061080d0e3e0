"""A model's state by name, and its description as plain data for the cache and for other processes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from circlet.pal.ir.views import Array, Buffer, View, filled_state

State: TypeAlias = dict[Hashable, View]
StateLayout: TypeAlias = Sequence[tuple[Hashable, str, Sequence[int], int]]
"""For each buffer: its name, type and shape, and the number that every element starts as."""


def layout_of(state: State, buffers: Iterable[Buffer] | None = None) -> StateLayout:
    """The layout of `buffers`, in their order, or else of all the state."""
    named = {view.buffer: (name, view) for name, view in state.items()}
    chosen = named.values() if buffers is None else [named[buffer] for buffer in buffers]
    return [(name, view.dtype.name, view.shape, _first_element(view)) for name, view in chosen]


def adopt(state: State, layout: StateLayout) -> list[Buffer]:
    """The buffers of `layout`, which are added to `state` if it lacks them."""
    buffers = []
    for name, dtype, shape, fill in layout:
        if (key := _hashable(name)) not in state:
            state[key] = filled_state(dtype, shape, fill)
        buffers.append(state[key].buffer)
    return buffers


def initial_value(view: View) -> Array:
    """The elements that state starts with."""
    assert view.buffer.initial is not None
    return view.over(view.buffer.initial)


def _first_element(view: View) -> int:
    return int(initial_value(view).flat[0].real) if view.size else 0


def _hashable(name: Any) -> Hashable:
    """A name that was read from JSON, with its lists as tuples again."""
    return tuple(map(_hashable, name)) if isinstance(name, list | tuple) else name
