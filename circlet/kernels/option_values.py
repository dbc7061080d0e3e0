"""Checked access to options. A custom operator's map may lack any key, or hold anything under it."""

from __future__ import annotations

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.node import Node


def whole_option(
    node: Node, name: str, low: int = 0, high: int = 2**31 - 1, default: int | None = None
) -> int:
    """An integer in `low..high`."""
    value = _number(node, name, default)
    if not low <= value <= high or value != int(value):
        raise ModelError(f"its option {name} is {value}; it must be a whole number from {low} to {high}")
    return int(value)


def real_option(node: Node, name: str) -> np.float32:
    """A number other than NaN, rounded as a device reads it."""
    with np.errstate(over="ignore"):
        value = np.float32(_number(node, name, None))
    if np.isnan(value):
        raise ModelError(f"its option {name} is NaN")
    return value


def flag_option(node: Node, name: str) -> bool:
    """False if absent."""
    return bool(_number(node, name, False))


def _number(node: Node, name: str, default: int | None) -> float:
    value = node.options.get(name)
    value = default if value is None else value
    if not isinstance(value, int | float):
        raise ModelError(f"its option {name} is {'missing' if value is None else 'not a number'}")
    return value
