"""`--shape`, which sets the open dimensions of a model's inputs."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from circlet.errors import InputError, quoted

if TYPE_CHECKING:
    from circlet.schema import Tensor


def add_shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="[NAME=]DIMS",
        help="the shape of an input with open dimensions, as in 1,128 or ids=1,128",
    )


def shapes_from(args: argparse.Namespace, inputs: Sequence[tuple[str, Tensor]]) -> list[tuple[int, ...]]:
    """A shape for each of the named `inputs`. Those given without a name go to the open inputs in order."""
    from circlet.schema.shapes import allows, from_signature, show

    names, chosen = [name for name, _ in inputs], dict[int, tuple[int, ...]]()
    open_inputs = [position for position, (_, tensor) in enumerate(inputs) if -1 in tensor.shape_signature]
    for name, shape in sorted(args.shape, key=lambda given: not given[0]):
        candidates = [at for at, known in enumerate(names) if known == name] if name else open_inputs
        position = next((at for at in candidates if at not in chosen), None)
        if position is None:
            known = ", ".join(quoted(names[at]) for at in open_inputs) or "none"
            which = f"no input {quoted(name)}" if name else "no input with open dimensions"
            raise InputError(
                f"--shape finds {which} left to set; the inputs with open dimensions are: {known}"
            )
        signature = from_signature(inputs[position][1].shape_signature)
        if not allows(signature, shape):
            raise InputError(f"--shape: {quoted(names[position])} takes {show(signature)}, not {show(shape)}")
        chosen[position] = shape
    return [chosen.get(position, tensor.shape) for position, (_, tensor) in enumerate(inputs)]


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, dims = text.rpartition("=")
    sizes = [size.strip() for size in re.split("[,x]", dims.strip("[]()"))]
    if not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"takes dimensions such as 1,128 or ids=1,128, not {text!r}")
    return name, tuple(map(int, sizes))
