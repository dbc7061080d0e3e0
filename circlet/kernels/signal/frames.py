"""Between a stream of samples and frames: delaying, cutting, windowing, stacking and overlapping."""

from __future__ import annotations

from operator import floordiv, mul

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Port, Shape
from circlet.kernels.api.options import option, whole_option
from circlet.kernels.api.registry import operator
from circlet.kernels.api.streaming import private_state, slide, streaming_operator
from circlet.pal.formula import equal, load, minimum, saturate, select
from circlet.pal.ir.recorder import Recorder


def split_last(port: Port, count: int = 1) -> tuple[Shape, Shape]:
    """The leading dimensions, and the last `count`."""
    port.require_axes(count)
    return port.shape[:-count], port.shape[-count:]


def _whole_frames(port: Port, samples: Dim, frame: Dim) -> Dim:
    if frame == 0 or (samples and frame and samples % frame):
        raise ModelError(f"{port} of shape {shapes.show(port.shape)} does not divide into runs of {frame}")
    return shapes.derive(floordiv, samples, frame)


@streaming_operator("SignalDelay", form("int16 -> int16"))
def delay(node: Node) -> Kernel:
    (x,), out = node.inputs, node.output
    outer, _ = split_last(x)
    history = private_state(node, "history", x.dtype, (*outer, whole_option(node, "delay_length")))

    def execute(pal: Recorder) -> None:
        pal.map(out.view, slide(pal, history, x.view).slice(-1, 0, x.view.shape[-1]))

    return Kernel([x.shape], execute)


@streaming_operator("SignalFramer", form("int16 -> int16, bool"))
def framer(node: Node) -> Kernel:
    """One frame for each step of new samples. Frames that have not filled up yet are zeros."""
    (x,), (out, is_valid) = node.inputs, node.outputs
    size = whole_option(node, "frame_size", 1)
    step = whole_option(node, "frame_step", 1, size)
    outer, (samples,) = split_last(x)
    early_frames = 0 if option(node, "prefill", bool, False) else (size - 1) // step
    overlap = early_frames * step or size - step
    history = private_state(node, "history", x.dtype, (*outer, overlap))
    frames_seen = private_state(node, "count", np.int32, ())

    def execute(pal: Recorder) -> None:
        joined, count = slide(pal, history, x.view), out.view.shape[-2]
        frames = joined.strided(out.view.shape, (*joined.strides[:-1], step, 1))
        if not early_frames:
            pal.map(out.view, frames)
            pal.map(is_valid.view, True)
            return
        seen = load(frames_seen)
        pal.map(out.view, select(seen + np.arange(count)[:, None] >= early_frames, frames, 0))
        pal.map(is_valid.view, seen >= early_frames)
        pal.map(frames_seen, minimum(seen + count, early_frames))

    return Kernel([(*outer, _whole_frames(x, samples, step), size), ()], execute)


@operator("SignalWindow", form("int16, int16 -> int16"), is_custom=True)
def window(node: Node) -> Kernel:
    (x, weights), out = node.inputs, node.output
    shift = whole_option(node, "shift", 0, 31)
    weights.require_rank(1)
    _whole_frames(x, shapes.element_count(x.shape), weights.shape[0])

    def execute(pal: Recorder) -> None:
        frames = (x.view.size // weights.view.size, weights.view.size)
        weighted = load(x.view.reshape(*frames)) * weights.view >> shift
        pal.map(out.view.reshape(*frames), saturate(weighted, np.int16))

    return Kernel([x.shape], execute)


@streaming_operator("SignalStacker", form("int16 -> int16, bool"))
def stacker(node: Node) -> Kernel:
    """A frame with its neighbours, at every `stacker_step`th call. In between, the output repeats."""
    (x,), (out, is_valid) = node.inputs, node.outputs
    channels = whole_option(node, "num_channels", 1)
    left, right = (whole_option(node, f"stacker_{side}_context") for side in ("left", "right"))
    step = whole_option(node, "stacker_step", 1)
    shapes.require_shape(x, channels)
    history = private_state(node, "history", x.dtype, (left + right, channels))
    latest = private_state(node, "stack", x.dtype, (left + right + 1, channels))
    calls = private_state(node, "count", np.int64, ())

    def execute(pal: Recorder) -> None:
        # The count runs up to `right`, when the first stack is full, and then circles above that.
        count = load(calls)
        is_due = equal(count, right) | equal(count, right + step)
        pal.map(history, select(equal(count, 0), x.view, history))  # the first frame is its own past
        stack = slide(pal, history, x.view.reshape(1, channels), axis=0)
        pal.map(latest, select(is_due, stack, latest))
        pal.map(out.view, latest.reshape(latest.size))
        pal.map(is_valid.view, is_due)
        pal.map(calls, select(is_due, right, count) + 1)

    return Kernel([(latest.size,), ()], execute)


@streaming_operator("SignalOverlapAdd", form("T -> T", T="float32 int16"))
def overlap_add(node: Node) -> Kernel:
    (x,), out = node.inputs, node.output
    outer, (frames, size) = split_last(x, 2)
    step = whole_option(node, "frame_step", 1, 2**31 - 1 if size is None else size)
    pending = private_state(node, "overlap", x.dtype, (*outer, size))

    def execute(pal: Recorder) -> None:
        count, overlap = x.view.shape[-2], x.view.shape[-1] - step
        finished = out.view.reshape(*x.view.shape[:-1], step)
        with pal.repeat(count) as frame:
            total = load(x.view.at(-2, frame)) + pending
            sums = pal.computed(
                x.dtype, pending.shape, saturate(total, x.dtype) if x.dtype.kind == "i" else total
            )
            pal.map(finished.at(-2, frame), sums.slice(-1, 0, step))
            pal.map(pending.slice(-1, 0, overlap), sums.slice(-1, step, overlap))

    return Kernel([(*outer, shapes.derive(mul, frames, step))], execute)
