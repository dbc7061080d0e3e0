"""The real values of constants that are stored as codes or float16. Large ones stay as they are stored."""

from __future__ import annotations

import math

import numpy as np

from circlet.kernels.api.node import Node, Port
from circlet.kernels.api.values import read
from circlet.pal.formula import Value, load, to_float
from circlet.pal.ir.coding import LEAST_CODED_ELEMENTS, NIBBLE_RANGES, CodedBuffer, Coding, coded, coding_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Array, View, bits, constant
from circlet.schema.model import Nibbles, Tensor


def stored_constant(tensor: Tensor) -> View:
    stored = tensor.stored
    if not isinstance(stored, Nibbles):
        return constant(np.asarray(stored))
    coding = Coding(tensor.type.value, constant(stored.pairs))
    return coded(stored.dtype, tensor.shape, coding, lambda: np.asarray(tensor.data))


def is_coded_weights(port: Port) -> bool:
    """Whether it is a constant that is better read through `real_constant` than element by element."""
    is_large = port.fact.is_constant and port.view.size >= LEAST_CODED_ELEMENTS and port.dtype.itemsize <= 2
    return is_large or port.tensor.block_scales is not None


def real_constant(node: Node, port: Port) -> View:
    """A constant of float16, or of codes of up to 16 bits, in float32."""
    view = port.view

    def make() -> View:
        shape, scales, zero_points = _scaling(port)

        def expand() -> Array:
            node.environment.budget.count_converted(4 * view.size)
            real = view.array.reshape(shape).astype(np.float32)
            if scales is not None:
                with np.errstate(over="ignore", invalid="ignore"):
                    real -= zero_points
                    real *= scales
            return real.reshape(view.shape)

        coding = _with_scaling(coding_of(view), shape, scales, zero_points)
        if coding and view.has_buffer_size and is_coded_weights(port):
            return coded(np.float32, view.shape, coding, expand)
        return constant(expand())

    return view.once(("real", node.key[0], port.index), make)


def _scaling(port: Port) -> tuple[tuple[int, ...], Array | None, Array]:
    """A shape for the elements, and the scales and float32 zero points that broadcast against it."""
    shape, no_zero_point = port.view.shape, np.zeros((), np.float32)
    if (scales := port.tensor.block_scales) is not None:
        return (scales.size, math.prod(shape) // scales.size), scales.reshape(-1, 1), no_zero_point
    if port.dtype.kind == "f":
        return shape, None, no_zero_point
    scales, zero_points = port.per_channel()
    return shape, scales.astype(np.float32), zero_points.astype(np.float32)


def _with_scaling(
    coding: Coding, shape: tuple[int, ...], scales: Array | None, zero_points: Array
) -> Coding | None:
    """`coding` with these scales and zero points. None unless they run along the first axis."""
    if scales is None:
        return coding
    if len(shape) < 2 or (scales.size > 1 and scales.ndim < len(shape)):
        return None

    def each(numbers: Array) -> View:
        return constant(np.broadcast_to(numbers.ravel(), shape[:1]))

    return coding._replace(
        block=math.prod(shape[1:]),
        scales=each(scales),
        zero_points=each(zero_points) if zero_points.any() else None,
    )


def has_coded_rows(table: View) -> bool:
    """Whether `coded_rows` can read it."""
    if not isinstance(table.buffer, CodedBuffer) or table.dtype != np.float32:
        return False
    coding, width = table.buffer.coding, math.prod(table.shape[1:])
    is_misaligned = width % coding.unit or width % (coding.block or 1) or coding.block % coding.unit
    return table.has_buffer_size and not is_misaligned


def coded_rows(pal: Recorder, out: View, table: View, position: Value) -> None:
    """Fill `out` [count, width] with the rows of `table` at `position` [count, 1], expanding no others."""
    coding, (count, width) = coding_of(table), out.shape
    blocks = width // coding.block if coding.block else 1

    def picked(stored: View) -> View:
        length = stored.size // table.shape[0]
        rows = pal.temporary(stored.dtype, (count, length))
        pal.map(bits(rows), load(bits(stored).slice(0, 0, length), position * length))
        return rows.reshape(count, blocks, length // blocks)

    codes = picked(coding.codes)
    if coding.format in NIBBLE_RANGES:
        pairs, low = pal.temporary(np.int8, (*codes.shape, 2)), NIBBLE_RANGES[coding.format][0]
        for half in (0, 1):
            pal.map(pairs.at(-1, half), ((load(codes) >> 4 * half) - low & 15) + low)
        codes = pairs.reshape(count, blocks, width // blocks)
    real = to_float(read(codes))
    if coding.zero_points is not None:
        real -= picked(coding.zero_points)
    if coding.scales is not None:
        real *= read(picked(coding.scales))
    pal.map(out.reshape(*codes.shape), real)
