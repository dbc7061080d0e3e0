"""The table of operators."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from circlet.kernels.api.forms import Form
from circlet.kernels.api.node import Kernel, Node

Configure: TypeAlias = Callable[[Node], Kernel]


class Trait(enum.Flag):
    """What holds of an operator whatever its node. Code outside the kernels asks these, not names."""

    NONE = 0
    EFFECTS = enum.auto()
    """It touches state or calls a subgraph, so it is never folded. It sees unknown ranks itself."""
    JOINS = enum.auto()
    """Its output holds the elements of all its inputs, and no others."""
    RESHAPES = enum.auto()
    """Its output is the elements of its first input, in their order."""
    CONVERTS = enum.auto()
    """Its output stands for the real values of its first input, on another grid or in another type."""
    MEASURES = enum.auto()
    """Its output depends on the shape of its input alone."""
    ROW_WISE = enum.auto()
    """It mixes elements along an axis only by changing its length, or along the last of several."""
    READS_BLOCKS = enum.auto()
    """With a float32 output, it takes weights that have `block_scales`."""


class Definition(NamedTuple):
    """An operator: the types it takes, the function that configures it, and what else holds of it."""

    name: str
    forms: tuple[Form, ...]
    configure: Configure
    is_custom: bool = False
    traits: Trait = Trait.NONE
    shape_input: int | None = None
    """The position of an input that only states the output's shape."""

    def has(self, traits: Trait) -> bool:
        """Whether it has any of `traits`."""
        return bool(self.traits & traits)


OPERATORS: dict[tuple[str, bool], Definition] = {}
"""What ships with circlet, by name and whether it is custom."""


def operator(
    name: str,
    *forms: Form,
    is_custom: bool = False,
    traits: Trait = Trait.NONE,
    shape_input: int | None = None,
) -> Callable[[Configure], Configure]:
    """Register the decorated function as the kernel of `name`. Decorators may be stacked."""

    def register(configure: Configure) -> Configure:
        assert (name, is_custom) not in OPERATORS, name
        OPERATORS[name, is_custom] = Definition(name, forms, configure, is_custom, traits, shape_input)
        return configure

    return register
