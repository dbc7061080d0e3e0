"""How a routine's output is cut into tiles and registers. Nothing here changes a result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from circlet.pal.compiler.cpu.costs import routine_cycles
from circlet.pal.compiler.cpu.lane_dot import is_by_lane, is_by_matrices
from circlet.pal.compiler.routine import OUT, TILED_AXES, WEIGHTS, Method, Multiply, Number, Routine, Tile, X
from circlet.pal.compiler.target import BUSY_ACCUMULATORS, Target
from circlet.pal.ir.coding import NIBBLE_RANGES
from circlet.pal.ir.constants import ALIGNMENT
from circlet.pal.ir.operations import Op

_USUAL_EXTENT = 64
"""Assumed for an extent that is only known at run time."""
_DIVISIBLE_EXTENT = 96
"""Assumed instead when counting tiles, since it divides evenly by most tile sizes."""

# A dot's tile. Costs are in issue slots, for one step of depth.
_LONG_CYCLES = 45_000
"""A layer above this is *long*: it repays compiling the largest tiles, and copies for their edges."""
_MOST_ROWS, _MOST_SHORT_ROWS = 14, 12
"""The tallest tiles, for long and short layers. Each row's address takes a scalar register."""
_SHORT_ACCUMULATORS = 16
"""About what a short layer's tile holds: twice `BUSY_ACCUMULATORS`."""
_LOAD_COST = 0.25
"""Loads have their own ports, so they only compete for the front end."""
_LOOP_COST = 1
_PLANE_COST = 0.05
"""Breaks ties toward rows, which are nearer each other in memory."""
_EDGE_COST, _SHORT_EDGE_COST = 0.01, 0.08
"""The share of a layer's time that a further kind of edge must save."""
_SPARE_REGISTERS, _SPARE_FOR_WIDENING = 4, 10
"""What a dot by lanes leaves for its weights; and for those, two broadcasts and four 16-bit products."""
_PREFETCHED_ROWS = range(16, 400)
"""The row counts that gain by prefetching the next panel. Fewer cannot hide a miss; more hardly notice it."""

_LEAST_SKIPPED_PANEL = 128
"""Distant weights in narrower panels come quicker as a stream than with gaps where inputs are zero."""

_STREAM_BYTES = 2048
"""The least bytes of in-place weights for a one-row tile. With fewer, finishing sums dominates."""
_LONG_STREAM_BYTES, _LONG_STREAMS = 8192, 4
"""The hardware follows each column of float32 this long as a stream, and so many keep memory busiest."""
_MOST_SHARED_VECTORS = 4
"""The most vectors in a tile when columns share them, since the shuffles need registers too."""

# A depthwise tile.
_SHARING_PLANES, _SEPARATE_PLANES = 5, 2
"""The planes in a tile, if they share inputs (being one image row apart) and if not."""
_ARM_PLANES, _ARM_LIVE_PLANES = 6, 3
"""The same on Arm, where planes share the reloads of constants; and if all their sums are live at once."""
_WINDOW_PLANES = 3
"""The planes in floats, where accumulators take half of the registers and shared inputs the rest."""
_FEW_CHANNELS = 64
"""So few floats are best read in order, if a vector is only part of a cache line."""
_ARM_WINDOW_SUMS, _ARM_UNROLLED_TAPS = 12, 25
"""On Arm, a float tile's vectors of sums; and the largest window that unrolls, so that they share inputs."""

# A reduction along its depth.
_SHORT_VECTORS, _MANY_OUTPUTS = 6, 256
"""Several outputs share a tile if each sums at most so many vectors, and there are at least so many."""

# A map's or a reduction's tile, by the instructions of its formulas.
_TINY_FORMULA, _SMALL_TERMS, _MEDIUM_FORMULA = 8, 20, 30
"""Below these, a tile has four vectors, `BUSY_ACCUMULATORS`, or two. Longer ones keep the core busy alone."""
_SHUFFLED_STRIDES = (-1, 0, 1, 2, 3, 4)
"""Columns this far apart are loaded whole and shuffled. Any others make the map a transpose."""


def choose_tile(routine: Routine, target: Target) -> Tile:
    if routine.method is Method.REDUCE and _suits_window_tile(routine, target):
        return _window_tile(routine, target)
    tilers = {
        Method.DOT: _dot_tile,
        Method.STORED_DOT: _stored_dot_tile,
        Method.DEPTHWISE: _depthwise_tile,
        Method.REDUCE_ALONG: _along_tile,
        Method.TRANSFORM: _transform_tile,
    }
    return tilers.get(routine.method, _map_tile)(routine, target)


def for_distant_weights(routine: Routine, target: Target) -> Routine:
    """The tiled `routine`, in a program whose weights outgrow the second cache."""
    is_one_row = routine.is_packed and set(routine.extents[: routine.kept - 1]) == {1}
    if not is_one_row or target.multiplies_by_lane or _bytes(routine, WEIGHTS) <= target.caches.first:
        return routine
    if routine.skips_zeros and routine.panel >= _LEAST_SKIPPED_PANEL:
        return routine
    return routine._replace(skips_zeros=False, tile=routine.tile._replace(streams=True))


def _tiled_extents(routine: Routine) -> Sequence[Number]:
    return routine.extents[routine.kept - TILED_AXES : routine.kept]


def _bytes(routine: Routine, operand: int) -> int:
    """Roughly the memory that an operand spans."""
    access = routine.operands[operand]
    spans = zip(routine.extents, access.strides, strict=True)
    return max((n or _USUAL_EXTENT) * (1 if s is None else abs(s)) for n, s in spans) * access.itemsize


def _tile_length(extent: Number, most: int) -> int:
    """A tile's length along an axis. One that divides the extent needs no second copy of the code."""
    if extent is None:
        return most
    dividing = max(size for size in range(1, most + 1) if extent % size == 0)
    if 2 * dividing > min(most, extent):
        return dividing
    return min(range(most // 2 + 1, most + 1), key=lambda size: (extent % size, -size))


def _rows_in_registers(routine: Routine, target: Target, sums: int, together: int) -> int:
    """The most rows of a dot's tile, if each `together` of them take so many vectors of `sums`."""
    if together > 1 or is_by_lane(routine, target):  # each row also keeps its inputs in a register
        spare = _SPARE_FOR_WIDENING if routine.is_widening else _SPARE_REGISTERS
        return (target.registers - spare) // (sums + together) * together
    # Beside the sums: a register for each vector of weights, one for inputs and a spare.
    return (target.registers - sums // routine.chains - 2) // sums


def _dot_tile(routine: Routine, target: Target) -> Tile:
    last = routine.kept - 1
    vectors = routine.panel * routine.split_k // target.lanes
    together = 2 if is_by_matrices(routine, target) else 1  # the rows in a vector of sums
    room = _rows_in_registers(routine, target, vectors * routine.chains, together)
    is_long = routine_cycles(routine, [extent or _USUAL_EXTENT for extent in routine.extents]) > _LONG_CYCLES
    short = min(_SHORT_ACCUMULATORS * together // vectors + 2, _MOST_SHORT_ROWS)
    most = max(min(room, _MOST_ROWS if is_long else short), 1)
    edge_charge = _EDGE_COST if is_long else _SHORT_EDGE_COST
    weights = routine.operands[WEIGHTS].strides
    planes, rows = (1 if weights[axis] != 0 else routine.extents[axis] for axis in (last - 2, last - 1))
    all_rows = (planes or _USUAL_EXTENT) * (rows or _USUAL_EXTENT)

    def cost(size: tuple[int, int]) -> float:
        """Cycles for each step of depth, over all tiles, with a charge for each kind of edge."""
        total = 0.0
        for height, tall in _pieces(planes, size[0]):
            for width, wide in _pieces(rows, size[1]):
                count = height * width
                products, loads = -(-count // together) * vectors, count + vectors
                busiest = max(products, loads, target.busy_accumulators)
                total += tall * wide * (busiest + _LOAD_COST * loads + _LOOP_COST + _PLANE_COST * height)
                total += edge_charge * all_rows * vectors
        return total

    heights = range(1, min(most, rows or most) + 1)
    sizes = [(p, r) for r in heights for p in range(1, min(most // r, planes or 1) + 1)]
    caches, (out_bytes, x_bytes, weight_bytes) = (
        target.caches,
        (_bytes(routine, i) for i in (OUT, X, WEIGHTS)),
    )
    # A panel of weights stays in the nearest cache while the rows stream past, unless all of them fit.
    streams_rows = weight_bytes <= caches.first // 2 and out_bytes > caches.second // 4
    batch_level = max([axis + 1 for axis in range(last) if weights[axis] != 0], default=0)
    level = last if streams_rows or x_bytes > max(caches.second, weight_bytes) else batch_level
    prefetches = (
        routine.is_packed
        and not target.multiplies_by_lane  # there, a prefetch for each vector would outnumber the loads
        and level == 0
        and (panels := (routine.extents[last] or 0) / routine.panel) > 1
        and weight_bytes / panels <= caches.second // 8  # or the next evicts this one
        and weight_bytes > caches.first
        and all_rows in _PREFETCHED_ROWS
    )
    return Tile((*min(sizes, key=cost), routine.panel), (1, target.lanes), level, prefetches=prefetches)


def _stored_dot_tile(routine: Routine, target: Target) -> Tile:
    storage, rows = routine.storage, _tiled_extents(routine)[1]
    assert storage is not None
    if rows == 1:
        # Short columns are quickest as one stream, but turning codes to floats takes several to hide.
        columns = target.registers // 4
        if routine.multiply is not Multiply.FLOAT or not storage.block:
            depth = math.prod(extent or 1 for extent in routine.extents[routine.kept :])
            column_bytes = depth * routine.operands[WEIGHTS].itemsize
            if storage.format == "float32" and column_bytes >= _LONG_STREAM_BYTES:
                return Tile((1, 1, _LONG_STREAMS), (1, target.lanes), streams=True)
            columns = min(-(-_STREAM_BYTES // column_bytes), columns)
        return Tile((1, 1, columns), (1, target.lanes))
    height = _tile_length(rows, target.registers // (5 if storage.columns_per_vector > 1 else 8))
    # Each column takes a register for each row and one for its weights; 4-bit codes take two, and a table.
    for_weights = 1 if storage.format not in NIBBLE_RANGES else 2 if storage.has_scratch else 3
    vectors = (target.registers - 2) // (height + for_weights)
    if storage.columns_per_vector > 1:
        vectors = min(vectors, _MOST_SHARED_VECTORS)
    return Tile((1, height, vectors * storage.columns_per_vector), (1, target.lanes))


def _pieces(extent: Number, size: int) -> list[tuple[int, int]]:
    """The lengths of the tiles along an axis, and how many there are of each."""
    whole, rest = divmod(extent or _DIVISIBLE_EXTENT, size)
    return [(length, count) for length, count in ((size, whole), (rest, 1)) if length and count]


def _register(rows: Number, columns: Number, lanes: int) -> tuple[int, int]:
    """The rows and columns in one vector. Rows of at most half a vector share one."""
    if columns is None or 2 * columns > lanes:
        return 1, lanes
    return min(1 << (lanes // columns).bit_length() - 1, rows or lanes), columns


def _depthwise_tile(routine: Routine, target: Target) -> Tile:
    lanes = target.vector_bytes // routine.operands[X].itemsize
    planes, rows, columns = _tiled_extents(routine)
    height, width = _register(rows, columns, lanes)
    strides = routine.operands[X].strides
    is_sharing = strides[routine.kept - TILED_AXES] in strides[routine.kept :]
    most, group = _SHARING_PLANES if is_sharing else _SEPARATE_PLANES, lanes // target.lanes
    are_all_live = (routine.extents[-1] or 0) > group or routine.is_widening  # the sums of the planes
    if target.multiplies_by_lane:
        most = _ARM_LIVE_PLANES if are_all_live else _ARM_PLANES
    elif are_all_live:
        most = min(most, target.registers // 2 // group)
    planes = _tile_length(planes, most)
    # Channels go outermost, so that weights and multipliers are set up once, unless that thrashes the cache.
    level = 0 if _bytes(routine, X) <= target.caches.second // 2 else routine.kept - 2
    edge_rows, _ = _register(rows, (columns or 0) % width or None, lanes)
    return Tile((planes, height, width), (height, width), level, edge_rows)


def _suits_window_tile(routine: Routine, target: Target) -> bool:
    """Whether it weights whole vectors of channels, on Arm or in rows that outgrow the nearest cache."""
    last = routine.kept - 1
    rows, columns, window_rows = (extent or 0 for extent in routine.extents[last - 1 : last + 2])
    has_weights = any(
        o.strides[last - 2 : last + 1] == (0, 0, 1) and any(o.strides[last + 1 :]) for o in routine.operands
    )
    is_large = 4 * window_rows * (rows + window_rows) * columns > target.caches.first
    is_large = is_large and (columns > _FEW_CHANNELS or target.vector_bytes >= ALIGNMENT)
    is_whole_vectors = columns % routine.lanes == 0 and columns > routine.lanes
    return (
        bool(routine.multiply)
        and has_weights
        and is_whole_vectors
        and (is_large or target.multiplies_by_lane)
    )


def _window_tile(routine: Routine, target: Target) -> Tile:
    """The tile of a float depthwise. Channels go outside its rows, to keep weights and inputs near."""
    planes, rows, columns = _tiled_extents(routine)
    if target.multiplies_by_lane:  # a vector is a quarter of a cache line, so channels go inside the planes
        planes = _tile_length(planes, _WINDOW_PLANES)
        size = planes, _tile_length(rows, _ARM_WINDOW_SUMS // planes), routine.lanes
        return Tile(size, (1, routine.lanes), routine.kept - 2, unroll=_ARM_UNROLLED_TAPS)
    vectors = 1 if (columns or 1) % (2 * routine.lanes) else 2  # memory comes quicker in longer runs
    planes = _tile_length(planes, _WINDOW_PLANES + 1 - vectors)
    rows = _tile_length(rows, min(target.registers // 2 // planes // vectors, BUSY_ACCUMULATORS))
    return Tile((planes, rows, vectors * routine.lanes), (1, routine.lanes), 0)


def _transform_tile(routine: Routine, target: Target) -> Tile:
    side = len(routine.stages[-1])
    return Tile((side, side, routine.lanes), (1, routine.lanes), routine.kept - TILED_AXES)


def _along_tile(routine: Routine, target: Target) -> Tile:
    """The tile of a reduction along its depth. Short sums go several at once, to share combining lanes."""
    last, extents = routine.kept - 1, [extent or 0 for extent in routine.extents]
    is_short = 0 < math.prod(extents[last + 1 :]) <= _SHORT_VECTORS * routine.lanes
    is_many = math.prod(extents[: last + 1]) >= _MANY_OUTPUTS and len(routine.inner) < _SMALL_TERMS
    most = min(routine.lanes, target.registers // 2) if is_short and is_many else 1
    return Tile((1, 1, _tile_length(extents[last], most)), column_level=last)


def _map_tile(routine: Routine, target: Target) -> Tile:
    last, lanes = routine.kept - 1, routine.lanes
    _, rows, columns = _tiled_extents(routine)
    size = len(routine.value) + len(routine.inner)
    if routine.method is Method.REDUCE and size < _SMALL_TERMS:
        count = BUSY_ACCUMULATORS
    elif size < _TINY_FORMULA or any(each.op is Op.SATURATE for each in routine.value):
        count = 4
    else:
        count = 2 if size < _MEDIUM_FORMULA else 1
    (height, width), widest = _register(rows, columns, lanes), count
    gathered = [routine.operands[each.detail] for each in routine.value if each.op is Op.LOAD and each.args]
    if any(operand.strides[last] for operand in gathered):
        height, width = 1, lanes  # one offset for each row makes a plain load
    elif height == 1 and any(
        o.strides[last] not in _SHUFFLED_STRIDES and o.strides[last - 1] == 1 for o in routine.operands
    ):
        height = min(1 << (lanes.bit_length() - 1) // 2, rows or lanes)  # a transpose goes in squares
        width = lanes // (1 << (height - 1).bit_length())
        if _bytes(routine, OUT) > 4 * target.caches.first and count > 1:
            count, widest = 16, 4  # use all of each cache line before it is evicted
    across = -(-columns // width) if columns else count
    if routine.method is Method.REDUCE and (rows or 4) >= 4 * height:
        across = min(across, 2)  # neighbouring rows of a window share their loads
    across = min(across, widest)
    down = _tile_length(rows and -(-rows // height), count // across) if across < count else 1
    return Tile((1, down * height, across * width), (height, width), last)
