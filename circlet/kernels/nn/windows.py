"""The geometry of sliding windows, and views that lay them out without copying."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from circlet.errors import ModelError
from circlet.kernels.api.node import Dim, Node, Shape
from circlet.kernels.api.options import whole_option
from circlet.pal.formula import Operand
from circlet.pal.ir.extents import is_symbolic, maximum
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import View


class Sweep(NamedTuple):
    """Windows along one axis: tap t of window i lies at `start + i * stride + t * dilation`."""

    windows: int
    taps: int
    start: int
    stride: int
    dilation: int
    skipped: int = 0
    """How many of the filter's taps come before these."""

    @property
    def end(self) -> int:
        return self.start + (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def within(self, size: int) -> Sweep:
        """The sweep less the taps that never meet an image of `size`, so no border is wider than it."""
        last_start = self.start + (self.windows - 1) * self.stride
        first = int(max(0, -(last_start // self.dilation)))
        taps = min(self.taps, (size - 1 - self.start) // self.dilation + 1) - first
        if taps <= 0 or not self.windows or not size:
            return Sweep(self.windows, 0, 0, 0, 1)
        # A step that is never taken may be any size in the file.
        stride, dilation = (self.stride if self.windows > 1 else 1), (self.dilation if taps > 1 else 1)
        return Sweep(self.windows, taps, self.start + first * self.dilation, stride, dilation, first)


class Axis(NamedTuple):
    """What a node's options say about one spatial axis."""

    stride: int
    dilation: int
    is_padded: bool

    def reach(self, taps: int) -> int:
        return (taps - 1) * self.dilation + 1

    def window_count(self, size: int, taps: int) -> int:
        if self.is_padded or not size:
            return -(-size // self.stride)
        count = (size - self.reach(taps)) // self.stride + 1
        if count < 0:
            raise ModelError(f"a window that spans {self.reach(taps)} does not fit in a dimension of {size}")
        return count

    def transposed_size(self, windows: int, taps: int) -> int:
        """The usual size of an axis that has so many windows."""
        return windows * self.stride if self.is_padded else (windows - 1) * self.stride + self.reach(taps)

    def leading_padding(self, size: int, taps: int) -> int:
        if not self.is_padded:
            return 0
        return maximum(0, (self.window_count(size, taps) - 1) * self.stride + self.reach(taps) - size) // 2

    def sweep(self, size: int, taps: int) -> Sweep:
        start = -self.leading_padding(size, taps)
        return Sweep(self.window_count(size, taps), taps, start, self.stride, self.dilation).within(size)


def spatial_axes(node: Node, names: str) -> list[Axis]:
    """The options for each axis in `names`, such as "hw"."""
    padding = node.options["padding"]
    if padding not in ("SAME", "VALID"):
        raise ModelError(f"its padding is {padding}, not SAME or VALID")
    return [
        Axis(
            whole_option(node, f"stride_{name}", low=1),
            whole_option(node, f"dilation_{name}_factor", low=1, default=1),
            padding == "SAME",
        )
        for name in names
    ]


def window_counts(axes: Sequence[Axis], sizes: Shape, filter_sizes: Shape) -> Shape:
    """How many windows fit along each axis."""
    counts: list[Dim] = []
    for axis, size, taps in zip(axes, sizes, filter_sizes, strict=True):
        if taps == 0:
            raise ModelError("its filter has a height, width or depth of 0")
        is_known = size is not None and (taps is not None or axis.is_padded)
        counts.append(axis.window_count(size or 0, taps or 1) if is_known else None)
    return tuple(counts)


def sweeps_over(x: View, axes: Sequence[Axis], filter_sizes: Sequence[int]) -> list[Sweep]:
    """The windows along each spatial axis of `x` [batch, *image, channels]."""
    return [
        axis.sweep(size, taps) for axis, size, taps in zip(axes, x.shape[1:-1], filter_sizes, strict=True)
    ]


def border(size: int, *sweeps: Sweep) -> tuple[int, int]:
    """How far windows reach before and after an axis of `size`."""
    # With a stride, SAME padding depends on a remainder of the size. Its widest serves every remainder.
    least = max([0, *(((s.taps - 1) * s.dilation + 1) // 2 for s in sweeps if is_symbolic(s.start))])
    return max([least, *(-sweep.start for sweep in sweeps)]), max([least, *(s.end - size for s in sweeps)])


def padded_windows(pal: Recorder, x: View, sweeps: Sequence[Sweep], fill: Operand) -> View:
    """The `windows` of `x`, inside as wide a border of `fill` as they reach."""
    padding = [(0, 0), *map(border, x.shape[1:-1], sweeps), (0, 0)]
    return windows(pal.padded(x, padding, fill), padding, sweeps)


def windows(padded: View, padding: Sequence[tuple[int, int]], sweeps: Sequence[Sweep]) -> View:
    """[batch, *image, channels], inside its `padding`, as [batch, *windows, *taps, channels]."""
    batch_stride, *strides, channel_stride = padded.strides
    axes = list(zip(sweeps, strides, padding[1:-1], strict=True))
    return padded.strided(
        [padded.shape[0], *(s.windows for s in sweeps), *(s.taps for s in sweeps), padded.shape[-1]],
        [
            batch_stride,
            *(sweep.stride * stride for sweep, stride, _ in axes),
            *(sweep.dilation * stride for sweep, stride, _ in axes),
            channel_stride,
        ],
        sum((sweep.start + before) * stride for sweep, stride, (before, _) in axes),
    )
