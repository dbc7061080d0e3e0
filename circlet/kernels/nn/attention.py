"""Circle's operators for language models: rotary position embedding, and attention over a cache."""

from __future__ import annotations

import math
from operator import floordiv

import numpy as np

from circlet.errors import ModelError
from circlet.kernels.api import shapes
from circlet.kernels.api.forms import form
from circlet.kernels.api.node import Dim, Kernel, Node, Port, Shape
from circlet.kernels.api.registry import operator
from circlet.kernels.nn.softmax import float_softmax
from circlet.pal.formula import check_range, load
from circlet.pal.ir.recorder import Recorder
from circlet.pal.ir.views import Role, View


@operator("ROPE", form("float32, float32, float32 -> float32"))
def rope(node: Node) -> Kernel:
    """x is [batch, heads, positions, channels]. The tables broadcast, and may have rows to spare."""
    (x, sin, cos), out = node.inputs, node.output
    x.require_rank(4)
    positions, channels = x.shape[2:]
    for table in (sin, cos):
        table.require_rank(2, 3, 4)
        rows, width = table.shape[-2:]
        channels = shapes.agree(channels, width, f"{table} has {width} channels, but {x} has {channels}")
        is_long = rows is not None and (positions is None or rows > positions)
        _require_broadcast(table, (*x.shape[:2], rows if is_long else positions, channels))
    _require_pairs(x, channels)

    def execute(pal: Recorder) -> None:
        tables = [t.view.slice(-2, 0, min(t.view.shape[-2], x.view.shape[2])) for t in (sin, cos)]
        _rotate(pal, out.view, x.view, tables[0], tables[1], node.options["mode"] == "GPT_J")

    return Kernel([(*x.shape[:3], channels)], execute)


def _rotate(pal: Recorder, out: View, x: View, sin: View, cos: View, pairs_neighbours: bool = False) -> None:
    """Turn pairs of channels: one from each half of the last axis, or else neighbours."""
    half = x.shape[-1] // 2
    second, step = (1, 2) if pairs_neighbours else (half, 1)
    (out0, out1), (x0, x1), (sin0, sin1), (cos0, cos1) = (
        (view.slice(-1, 0, half, step), view.slice(-1, second, half, step)) for view in (out, x, sin, cos)
    )
    pal.map(out0, load(x0) * cos0 - load(x1) * sin0)
    pal.map(out1, load(x0) * sin1 + load(x1) * cos1)


def _require_pairs(port: Port, channels: Dim) -> None:
    if channels is not None and channels % 2:
        raise ModelError(f"{port} has {channels} channels, but they are rotated in pairs")


def _require_broadcast(port: Port, shape: Shape) -> None:
    pairs = zip(port.shape[::-1], shape[::-1], strict=False)
    if port.rank > len(shape) or any(None not in (own, dim) and own not in (1, dim) for own, dim in pairs):
        raise ModelError(
            f"{port} has shape {shapes.show(port.shape)}, which does not broadcast to {shapes.show(shape)}"
        )


@operator("ATTENTION", form("F, F, F, F, F, F, F, F, F, F, int64|int32 -> F", F="float32"))
def attention(node: Node) -> Kernel:
    """Attends from new tokens [batch, tokens, width] to caches [batch, slots, heads, channels].

    The tokens' own keys and values first take the slots at `position`. They stay there only in a cache
    that is a variable: ONE also writes to a model's input, but here that is the caller's array.
    """
    hidden, wq, wk, wv, wo, cos, sin, mask, keys, values, position = node.inputs
    batch, tokens, width = shapes.require_shape(hidden, None, None, None)
    cache_shape = shapes.require_shape(values, *shapes.require_shape(keys, batch, None, None, None))
    batch, slots, cache_heads, channels = cache_shape
    _require_pairs(keys, channels)
    cache_width = shapes.element_count((cache_heads, channels))
    query_width, _ = shapes.require_shape(wq, None, width)
    if 0 in (slots, cache_width) or (query_width and cache_width and query_width % cache_width):
        raise ModelError(
            f"{keys} of shape {shapes.show(keys.shape)} cannot serve queries of {query_width} elements"
        )
    for weights in (wk, wv):
        shapes.require_shape(weights, cache_width, width)
    shape = (batch, tokens, shapes.require_shape(wo, None, query_width)[0])
    for table in (cos, sin):
        shapes.require_shape(table, None, None, channels)
        _require_broadcast(table, (batch, tokens, channels))
    _require_broadcast(mask, (batch, shapes.derive(floordiv, query_width, channels), tokens, slots))
    shapes.agree(
        shapes.element_count(position.shape),
        tokens,
        f"{position} must hold a slot for each of {tokens} tokens",
    )

    def execute(pal: Recorder) -> None:
        q, k, v = (_projected(pal, hidden.view, weights.view, keys.view.shape[3]) for weights in (wq, wk, wv))
        q, k = (_rotated(pal, heads, sin.view, cos.view) for heads in (q, k))
        caches = [_with_tokens(pal, cache.view, new, position) for cache, new in ((keys, k), (values, v))]
        mixed = _attend(pal, q, caches[0], caches[1], mask.view)
        pal.dot(node.output.view, mixed, wo.view.transpose(1, 0))

    weight_counts = [shapes.element_count(weights.shape) or 0 for weights in (wq, wk, wv, wo)]
    per_token = sum(weight_counts) + 2 * (shapes.element_count((query_width, slots)) or 0)
    return Kernel([shape], execute, multiply_adds=shapes.element_count((batch, tokens, per_token)) or 0)


def _projected(pal: Recorder, hidden: View, weights: View, channels: int) -> View:
    """`hidden` times the weights, as [batch, tokens, heads, channels]."""
    out = pal.temporary(np.float32, (*hidden.shape[:2], weights.shape[0]))
    pal.dot(out, hidden, weights.transpose(1, 0))
    return out.reshape(*hidden.shape[:2], weights.shape[0] // channels, channels)


def _rotated(pal: Recorder, heads: View, *tables: View) -> View:
    out = pal.temporary(np.float32, heads.shape)
    sin, cos = (table.reshape(*table.shape[:2], 1, table.shape[2]) for table in tables)
    _rotate(pal, out, heads, sin, cos)
    return out


def _with_tokens(pal: Recorder, cache: View, new: View, position: Port) -> View:
    """`cache` with each of the `new` tokens in its slot."""
    if cache.buffer.role is not Role.STATE:
        cache, past = pal.temporary(cache.dtype, cache.shape, Role.MUTABLE), cache
        pal.map(cache, past)
    slots = cache.shape[1]
    with pal.repeat(new.shape[1]) as token:
        wanted = load(position.view.reshape(position.view.size).at(0, token))
        slot = check_range(wanted, 0, slots - 1, f"{position} holds a cache position outside 0..{slots - 1}")
        pal.map(cache.at(1, 0), new.at(1, token), slot * cache.strides[1])
    return cache


def _attend(pal: Recorder, queries: View, keys: View, values: View, mask: View) -> View:
    """Attention, as [batch, tokens, heads * channels]. If the caches have fewer heads, some share one."""
    batch, tokens, heads, channels = queries.shape
    _, slots, cache_heads, _ = keys.shape

    def by_head(view: View) -> View:
        return view.reshape(batch, tokens, cache_heads, heads // cache_heads, channels).move_axis(1, 3)

    scores = pal.temporary(np.float32, (*by_head(queries).shape[:-1], slots))
    bias = load(mask.broadcast((batch, heads, tokens, slots)).reshape(*scores.shape))
    pal.dot(
        scores, by_head(queries), keys.move_axis(1, 3), lambda total: total * (1 / math.sqrt(channels)) + bias
    )
    shares, mixed = pal.temporary(np.float32, scores.shape), pal.temporary(np.float32, queries.shape)
    float_softmax(pal, shares, scores, 1.0)
    pal.dot(by_head(mixed), shares, values.move_axis(1, 2))
    return mixed.reshape(batch, tokens, heads * channels)
