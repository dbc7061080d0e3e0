"""Decides whether an array is one sample or many, and of what shape. Elements are never reordered."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from circlet.errors import InputError
from circlet.workbench.inputs.blocks import Block, Target

Shape = tuple[int, ...]


class Layout(NamedTuple):
    samples: int
    shape: Shape
    is_stack: bool


def fit(block: Block, target: Target) -> Layout:
    """How `block` serves the input."""
    if layout := try_fit(block.shape, target, block.is_sample):
        return layout
    signature = target.info.shape_signature or ()
    advice = block.advice
    if not block.is_sample and _cut(block.shape, signature, target.info.shape):
        advice = "to cut it into consecutive samples, pass --stack" + (f"; {advice}" if advice else "")
    elif sorted(squeezed(block.shape)) == sorted(squeezed(target.info.shape)):
        advice = "its axes are in another order, so transpose it"
    raise InputError(
        f"its shape {list(block.shape)} is neither one sample nor a stack of samples for {target.label}, "
        f"which takes {list(signature)}{'; ' if advice else ''}{advice}"
    )


def try_fit(shape: Shape, target: Target, is_sample: bool = False) -> Layout | None:
    info = target.info
    may_be_one, may_be_many = is_sample or not target.options.stack, not is_sample
    return _layout(shape, info.shape_signature or (), info.shape, may_be_one, may_be_many)


def squeezed(shape: Shape) -> Shape:
    return tuple(dim for dim in shape if dim != 1)


@lru_cache(maxsize=256)
def _layout(shape: Shape, signature: Shape, stored: Shape, one: bool, many: bool) -> Layout | None:
    for match in (_strictly, _loosely):
        if one and (sample := match(shape, signature, stored)) is not None:
            return Layout(1, sample, False)
        if many and shape and (sample := match(shape[1:], signature, stored)) is not None:
            return Layout(shape[0], sample, True)
    return None if one else _cut(shape, signature, stored)


def _strictly(shape: Shape, signature: Shape, stored: Shape) -> Shape | None:
    """As it is, or with a batch axis of 1."""
    return next((tried for tried in (shape, (1, *shape)) if _allows(signature, tried)), None)


def _loosely(shape: Shape, signature: Shape, stored: Shape) -> Shape | None:
    """With axes of 1 added or dropped anywhere, or flat."""
    dims = squeezed(shape)
    single = (1, *signature[1:]) if signature[:1] == (-1,) else signature
    if _allows(squeezed(single), dims):
        remaining = iter(dims)
        return tuple(1 if dim == 1 else next(remaining) for dim in single)
    if len(dims) > 1:
        return None
    size, known = math.prod(dims), abs(math.prod(single))
    if size == math.prod(stored):
        return stored
    if single.count(-1) == 1 and known and size % known == 0:
        return tuple(size // known if dim < 0 else dim for dim in single)
    return None


def _cut(shape: Shape, signature: Shape, stored: Shape) -> Layout | None:
    """Samples that follow each other along the first axis, such as windows of a recording."""
    dims, wanted, size = squeezed(shape), squeezed(stored), math.prod(stored)
    if size and math.prod(dims) % size == 0 and (len(dims) <= 1 or dims[1:] == wanted[1:]):
        return Layout(math.prod(dims) // size, stored, True)
    return None


def _allows(signature: Shape, shape: Shape) -> bool:
    return len(signature) == len(shape) and all(
        want in (-1, dim) for want, dim in zip(signature, shape, strict=True)
    )
