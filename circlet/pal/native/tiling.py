"""How work is cut into registers and tiles. Nothing here changes an integer result.

What fixes the order of a float sum (fold, chains) depends on the shapes alone, never on which of them
are arguments or on the thread count, so the same call always gives the same bytes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlet.pal.native.routine import OUT, TILED_AXES, WEIGHTS, Number, Routine, Tile, X
from circlet.pal.native.targets import Target

BUSY_ACCUMULATORS = 8
"""Two multiply units with a latency of four cycles need this many independent sums."""
_LONG_CYCLES = 45_000
_FIRST_LEVEL_CACHE = 32 * 1024
_SECOND_LEVEL_CACHE = 512 * 1024


def choose_fold(target: Target, columns: int, outer: int, inner: int, must_divide: bool) -> int:
    """How many successive depths share a vector, for `inner` contiguous words in each of `outer` runs.

    Folding fills the lanes that an odd number of columns would leave idle.
    """

    def cost(fold: int) -> float:
        """For each row: its products, the shuffles that unfold them, and its epilogue."""
        vectors = -(-columns * fold // target.lanes)
        return vectors * (outer * -(-inner // fold) + 3 * (1 - 1 / fold) + 5 / fold) * (1 + fold / 50)

    folds = [fold for fold in (2, 4, 8, 16) if fold <= target.lanes and columns * fold <= 8 * target.lanes]
    return min([1, *(fold for fold in folds if not must_divide or inner % fold == 0)], key=cost)


def choose_panel(target: Target, columns: int, fold: int, is_one_row: bool) -> int:
    """The columns that a tile of a dot spans."""
    width = target.lanes // fold
    vectors = -(-columns // width)
    widest = BUSY_ACCUMULATORS if is_one_row else 2 if target.registers <= 16 else 5 if vectors == 5 else 4
    return -(-vectors // -(-vectors // widest)) * width


def choose_tile(routine: Routine, target: Target) -> Tile:
    last = routine.kept - 1
    if routine.method == "reduce_along":
        return Tile(column_level=last)
    return {"dot": _dot_tile, "depthwise": _depthwise_tile}.get(routine.method, _map_tile)(routine, target)


def _tiled_extents(routine: Routine) -> Sequence[Number]:
    return routine.extents[routine.kept - TILED_AXES : routine.kept]


def _bytes(routine: Routine, operand: int) -> int:
    """Roughly the memory that an operand spans."""
    spans = zip(routine.extents, routine.operands[operand].strides, strict=True)
    return (
        max((n or 64) * (1 if s is None else abs(s)) for n, s in spans)
        * np.dtype(routine.operands[operand].dtype).itemsize
    )


def _stretch(extent: Number, most: int) -> int:
    """A tile's length along an axis. One that divides the extent needs no second copy of the code."""
    if extent is None:
        return most
    dividing = max(size for size in range(1, most + 1) if extent % size == 0)
    if 2 * dividing > min(most, extent):
        return dividing
    return min(range(most // 2 + 1, most + 1), key=lambda size: (extent % size, -size))


def _dot_tile(routine: Routine, target: Target) -> Tile:
    last = routine.kept - 1
    vectors = routine.panel * routine.fold // target.lanes
    # Beside the accumulators: a register for each vector of weights, one for inputs and a spare.
    room = (target.registers - vectors - 2) // (vectors * routine.chains)
    # The largest tiles, and edges, which are further copies of the code, repay compiling only in long layers.
    is_long = estimate_cycles(routine, [extent or 64 for extent in routine.extents]) > _LONG_CYCLES
    most = max(min(room, 14 if is_long else min(16 // vectors + 2, 12)), 1)
    edge_charge = 0.01 if is_long else 0.08
    weights = routine.operands[WEIGHTS].strides
    planes, rows = (1 if weights[axis] != 0 else routine.extents[axis] for axis in (last - 2, last - 1))

    def cost(size: tuple[int, int]) -> float:
        """Cycles for each step of depth, over all tiles, with a charge for each kind of edge."""
        total = 0.0
        for height, tall in _pieces(planes, size[0]):
            for width, wide in _pieces(rows, size[1]):
                count = height * width
                products, loads = count * vectors, count + vectors
                total += (
                    tall * wide * (max(products, loads, BUSY_ACCUMULATORS) + 0.25 * loads + 1 + 0.05 * height)
                )
                total += edge_charge * (planes or 64) * (rows or 64) * vectors
        return total

    sizes = [
        (p, r)
        for r in range(1, min(most, rows or most) + 1)
        for p in range(1, min(most // r, planes or 1) + 1)
    ]
    # A panel of weights stays in the nearest cache while the rows stream past, unless all of them fit.
    streams_rows = (
        _bytes(routine, WEIGHTS) <= _FIRST_LEVEL_CACHE // 2
        and _bytes(routine, OUT) > _SECOND_LEVEL_CACHE // 4
    )
    batch_level = max([axis + 1 for axis in range(last) if weights[axis] != 0], default=0)
    level = (
        last
        if streams_rows or _bytes(routine, X) > max(_SECOND_LEVEL_CACHE, _bytes(routine, WEIGHTS))
        else batch_level
    )
    return Tile((*min(sizes, key=cost), routine.panel), (1, target.lanes), level)


def _pieces(extent: Number, size: int) -> list[tuple[int, int]]:
    """The lengths of the tiles along an axis, and how many there are of each."""
    whole, rest = divmod(extent or 96, size)
    return [(length, count) for length, count in ((size, whole), (rest, 1)) if length and count]


def _register(rows: Number, columns: Number, lanes: int) -> tuple[int, int]:
    """Rows narrower than half a vector share one."""
    if columns is None or 2 * columns > lanes:
        return 1, lanes
    return min(1 << (lanes // columns).bit_length() - 1, rows or lanes), columns


def _depthwise_tile(routine: Routine, target: Target) -> Tile:
    lanes = target.vector_bytes // np.dtype(routine.operands[X].dtype).itemsize
    planes, rows, columns = _tiled_extents(routine)
    height, width = _register(rows, columns, lanes)
    # Planes share the inputs of their common taps, which pays when they are one row apart.
    strides = routine.operands[X].strides
    planes = _stretch(planes, 5 if strides[routine.kept - TILED_AXES] in strides[routine.kept :] else 2)
    # Channels go outermost, so that weights and multipliers are set up once, unless that thrashes the cache.
    level = 0 if _bytes(routine, X) <= _SECOND_LEVEL_CACHE // 2 else routine.kept - 2
    edge_rows, _ = _register(rows, (columns or 0) % width or None, lanes)
    return Tile((planes, height, width), (height, width), level, edge_rows)


def _map_tile(routine: Routine, target: Target) -> Tile:
    last, lanes = routine.kept - 1, routine.lanes
    _, rows, columns = _tiled_extents(routine)
    size = len(routine.value) + len(routine.inner)
    count = 4 if routine.value[-1].name == "saturate" or size < 8 else 2 if size < 30 else 1
    if routine.method == "reduce":
        count = BUSY_ACCUMULATORS if size < 20 else count
    (height, width), widest = _register(rows, columns, lanes), count
    if any(
        op.name == "load" and op.args and routine.operands[op.detail].strides[last] for op in routine.value
    ):
        height, width = 1, lanes  # one offset for each row makes a plain load
    elif height == 1 and any(
        o.strides[last] not in (-1, 0, 1, 2, 3, 4) and o.strides[last - 1] == 1 for o in routine.operands
    ):
        height = min(1 << (lanes.bit_length() - 1) // 2, rows or lanes)  # a transpose goes in squares
        width = lanes // (1 << (height - 1).bit_length())
        if _bytes(routine, OUT) > 4 * _FIRST_LEVEL_CACHE and count > 1:
            count, widest = 16, 4  # use all of each cache line before it is evicted
    across = -(-columns // width) if columns else count
    if routine.method == "reduce" and (rows or 4) >= 4 * height:
        across = min(across, 2)  # neighbouring rows of a window share their loads
    across = min(across, widest)
    down = _stretch(rows and -(-rows // height), count // across) if across < count else 1
    return Tile((1, down * height, across * width), (height, width), last)


def estimate_cycles(routine: Routine, extents: Sequence[int]) -> int:
    """A rough cost, for deciding about threads and pauses."""
    outputs, everything = math.prod(extents[: routine.kept]), math.prod(extents)
    inner = {"dot": 1.5 * routine.fold, "depthwise": 2}.get(routine.method, len(routine.inner))
    return 10 + int(outputs * (len(routine.value) + 2) + everything * inner) // (3 * routine.lanes)


def estimate_instructions(routine: Routine) -> int:
    """A rough size of the routine's IR."""
    registers = -(-math.prod(routine.tile.size) // routine.lanes)
    return 50 + 3 * registers * (len(routine.value) + len(routine.inner)) + 150 * (routine.method != "map")
