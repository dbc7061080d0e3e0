"""Carries elements from an input to an output.

An output may be quantized differently from its input. In a tflite file the codes are copied all the
same, because that is what TFLite Micro and LiteRT compute. In a circle file they are rescaled, because
TICO gives each tensor its own scale and means the real values to be kept.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import UnsupportedError
from circlet.kernels.api.forms import ANY
from circlet.kernels.api.node import Fact, Kernel, Node, Port, Shape, concrete
from circlet.kernels.quantization.checks import quantized_alike
from circlet.pal.formula import Value, load, to_float, to_int, value_of
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View, bits, constant
from circlet.pal.math.floatmath import nudge_half_away
from circlet.pal.math.quantization import dequantize

MOVABLE = f"{ANY} int4 uint4 complex64"

Read: TypeAlias = Callable[[View], Value]
"""Picks elements from any view that has the source's shape."""


class Transfer:
    """How the elements of `source` become those of `out`: copied, rescaled or dequantized."""

    def __init__(self, node: Node, source: Port, out: Port, always_rescales: bool = False) -> None:
        self.source, self.out = source, out
        rescales = always_rescales or node.profile.keeps_real_values
        self.is_copy = source.dtype == out.dtype and (not rescales or quantized_alike(source, out))
        if self.is_copy:
            return
        self._scales, self._zero_points = source.per_channel()
        if source.dtype.itemsize > 2:
            raise UnsupportedError(f"{source} and {out} differ in scale, and {out.type} is not rescaled")
        if out.dtype.kind != "f":
            self._scale, self._zero_point = np.float32(out.scale), out.zero_point

    def value(self, read: Read = load) -> Value:
        """The elements that `read` picks, ready to store in `bits(out.view)`."""
        picked = read(bits(self.source.view))
        if self.is_copy:
            return picked
        scale, zero_point = self._scales.astype(np.float32), self._zero_points
        if self.out.dtype.kind == "f":
            return dequantize(picked, self._parameter(scale, read), self._parameter(zero_point, read))
        # Step for step the float32 arithmetic of LiteRT's uint8 CONCATENATION.
        with np.errstate(all="ignore"):
            factor = scale * (1 / self._scale)
            bias = -zero_point.astype(np.float32) * factor
        steps = to_float(picked) * self._parameter(factor, read) + self._parameter(bias, read)
        low, high = (code - self._zero_point for code in self.out.code_range)
        return to_int(nudge_half_away(steps), low, high) + self._zero_point

    def view(self, pal: Recorder) -> View:
        """All of the source, densely, as elements of the output."""
        source = self.source.view
        return source if self.is_copy else pal.computed(self.out.dtype, source.shape, self.value())

    def _parameter(self, values: ArrayLike, read: Read) -> Value:
        array = np.asarray(values)
        return read(constant(array).broadcast(self.source.view.shape)) if array.ndim else value_of(array)


def deliver(pal: Recorder, out: Port, view: View) -> None:
    """Make the elements of `view`, in row-major order, the output."""
    if not view.is_dense:
        view = pal.computed(view.dtype, view.shape, view)
    out.share(pal, view.reshape(*concrete(out.shape)))


def rearranged(node: Node, shape: Shape | None, arrange: Callable[[View], View]) -> Kernel:
    """The kernel of an operator whose output is another view of its first input."""
    transfer = Transfer(node, node.inputs[0], node.output)
    return Kernel([shape], lambda pal: deliver(pal, node.output, arrange(transfer.view(pal))))


def overwritable(pal: Recorder, out: Port) -> View:
    """The output's elements, for a kernel that writes some of them twice."""
    out.fact = Fact.of(pal.temporary(out.dtype, concrete(out.shape), Role.MUTABLE))
    return bits(out.view)


def zero_of(out: Port) -> int | bool:
    """The element of `out` that stands for zero."""
    if out.quantization is None or out.dtype.kind not in "iu":
        return False if out.dtype == bool else 0
    return out.zero_point if out.quantization.zero_point.any() else 0


def blank(node: Node) -> int | bool:
    """The element for positions that get no value: code 0 in tflite, as on devices; a real 0 in circle."""
    out = node.output
    return 0 if out.is_quantized and not node.profile.keeps_real_values else zero_of(out)
