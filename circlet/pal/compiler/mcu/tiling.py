"""Specializes and tiles an assembly for a microcontroller. Nothing here changes an integer result.

Flash is slow, and comes through a small cache, so a tile's code should fit in that.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from circlet.errors import Origin
from circlet.pal.compiler.assembly import Assembly, Call, Command, CountedLoop
from circlet.pal.compiler.mcu.row_sums import is_row_sum
from circlet.pal.compiler.mcu.targets.microcontroller import Microcontroller, is_compact
from circlet.pal.compiler.routine import OUT, TILED_AXES, WEIGHTS, Method, Multiply, Number, Routine, Tile, X
from circlet.pal.ir.operations import Op

_LOOP_BYTES = 70
"""The code size of the loops around a tile, and of starting its sums."""
_INSTRUCTION_BYTES = 3.3
"""On average, in an epilogue."""
_WIDENING_BYTES = 8
"""The code that widens one row's inputs for a step, which int16 inputs do without."""
_FLOAT_BYTES = 4.5
"""For each instruction in the loop of a float dot, with a margin for its longer epilogue."""
_NIBBLE_CODE = 1.5
"""How many times as long a step's code is if it unpacks 4-bit weights."""
_LEAST_UNROLL = 2
"""The fewest steps of a dot to unroll. Below it, the loop costs more than a cache miss for each tile."""
_MAP_OPERATIONS, _REDUCE_OPERATIONS = 64, 160
"""About how many operations one iteration of the innermost loop should do."""
_PAIRED_WINDOWS = 6
_TALL_WINDOWS = 16
"""From this many tiles of windows, a reduction takes one channel through all of them before the next."""
_TALL_ROWS = 32
"""From this many rows, a dot takes one panel of columns through all of them before the next."""


class Unrolling(NamedTuple):
    """How much flash to spend on speed."""

    heavy_dots: int
    """How many dots, those with the most work, get the quickest code. The other dots get short code."""
    others: Literal["quick", "short", "minimal"]
    """The code of the other kinds of step. Minimal code has one row and no unrolling, in dots too."""


UNROLLINGS = (
    *(Unrolling(count, "quick") for count in (16, 8, 4)),
    *(Unrolling(count, "short") for count in (4, 2, 1, 0)),
    Unrolling(0, "minimal"),
)
"""From the default, which is the fastest, to the smallest."""


class _Step(NamedTuple):
    """Identifies a step: the calls for its bands of rows differ in nothing but their height."""

    origin: Origin
    routine: Routine
    numbers: tuple[Number, ...]


def specialize(assembly: Assembly, target: Microcontroller, unrolling: Unrolling) -> Assembly:
    """Compile in every number, but for the height of a step's bands of rows where that varies."""
    assembly = _with_single_rows_as_bands(assembly)
    bands: dict[_Step, list[tuple[int, ...]]] = defaultdict(list)
    for call in assembly.calls:
        bands[_step_of(call)].append(call.numbers)

    work: Counter[_Step] = Counter()
    for call, turns in _dots(assembly.commands):
        work[_step_of(call)] += turns * math.prod(call.extents)
    light = {step for step, _ in work.most_common()[unrolling.heavy_dots :]}

    def specialized(call: Call) -> Call:
        routine, alike = call.routine, bands[_step_of(call)]
        if routine.method is Method.REDUCE_ALONG and routine.lanes == 1:
            routine = routine._replace(method=Method.REDUCE, chains=1)
        fixed = [each[0] if len(set(each)) == 1 else None for each in zip(*alike, strict=True)]
        routine = routine.with_numbers(fixed)
        tile = _tile(routine, max(alike), target)
        is_dot = routine.method is Method.DOT
        if unrolling.others == "minimal":
            columns = routine.lanes if routine.method is Method.MAP else tile.size[2]
            tile = tile._replace(size=(1, 1, columns), unroll=1)
        elif _step_of(call) in light if is_dot else unrolling.others == "short":
            tile = _shortened(tile, max(alike)[routine.kept - TILED_AXES : routine.kept])
        return call._replace(routine=routine._replace(tile=tile))

    return assembly.with_calls(specialized)


def _dots(commands: Sequence[Command], turns: int = 1) -> Iterator[tuple[Call, int]]:
    """Each dot outside branches and open loops, with its trip count."""
    for command in commands:
        if isinstance(command, CountedLoop):
            yield from _dots(command.body, turns * command.turns)
        elif isinstance(command, Call) and command.routine.method is Method.DOT:
            yield command, turns


def _with_single_rows_as_bands(assembly: Assembly) -> Assembly:
    """Restores the axis that a band of one row has lost, so that it shares the code of the other bands."""
    bands = {_as_one_row(call): call for call in assembly.calls if _height_axis(call) < call.routine.kept - 1}

    def restored(call: Call) -> Call:
        band = bands.get((call.origin, call.routine.with_numbers(call.numbers)))
        if band is None:
            return call
        axis = _height_axis(band)
        return call._replace(
            routine=band.routine, numbers=(*band.numbers[:axis], 1, *band.numbers[axis + 1 :])
        )

    return assembly.with_calls(restored)


def _as_one_row(call: Call) -> Hashable:
    """The key that the call would have if its band were one row high: extent 1 and strides 0."""
    axis, rank = _height_axis(call), len(call.extents)
    numbers = [int(i == axis) if i % rank == axis else n for i, n in enumerate(call.numbers)]
    return call.origin, call.routine.with_numbers(numbers)


def _height_axis(call: Call) -> int:
    """The first axis with a nonzero output stride; earlier ones are padding."""
    return next((axis for axis, stride in enumerate(call.routine.operands[OUT].strides) if stride != 0), 0)


def _step_of(call: Call) -> _Step:
    axis = _height_axis(call)
    return _Step(call.origin, call.routine, (*call.numbers[:axis], None, *call.numbers[axis + 1 :]))


def _tile(routine: Routine, extents: Sequence[int], target: Microcontroller) -> Tile:
    last, lanes = routine.kept - 1, routine.lanes
    planes, rows, columns = extents[routine.kept - TILED_AXES : routine.kept]
    if routine.method is Method.DOT:
        return _dot_tile(routine, target, planes, rows)
    if routine.method is Method.REDUCE_ALONG or is_row_sum(routine, target):
        return Tile(column_level=last)
    if routine.method is Method.DEPTHWISE:
        return Tile((1, _most_even(rows, _PAIRED_WINDOWS), 1), column_level=last)
    if routine.method is Method.MAP:
        count = (
            1 << max(_MAP_OPERATIONS // (_operations(routine) + len(routine.operands)), 1).bit_length() - 1
        )
        return Tile((1, 1, min(count, 8) * lanes), (1, lanes), last)
    is_wide = routine.inner[-1].type in ("i64", "f64")
    height = _most_even(rows, max(target.window_tile >> is_wide, 1))
    if _epilogue_bytes(routine, height, 1) > target.code_cache_bytes // 2:
        height = 1
    # With columns outermost, a channel's weights and multiplier are fetched once, but mostly to the stack.
    level = last if not target.has_vectors and planes * rows < _TALL_WINDOWS * height else 0
    shared = _expanding_operations(routine)
    unroll = max(_REDUCE_OPERATIONS // (height * (len(routine.inner) - 1 - shared) + shared), 1)
    return Tile((1, height, min(lanes, columns)), (1, lanes), level, unroll=unroll)


def _expanding_operations(routine: Routine) -> int:
    """How many operations of a reduction's terms expand compact weights, once for all the rows of a tile."""
    is_shared: list[bool] = []
    for each in routine.inner:
        varies = each.op is Op.LOAD and any(routine.operands[each.detail].strides[: routine.kept - 1])
        is_shared.append(not varies and all(is_shared[arg] for arg in each.args))
    pairs = zip(routine.inner, is_shared, strict=True)
    return (
        sum(is_shared) - 1
        if any(each.op is Op.LOAD and each.args and shared for each, shared in pairs)
        else 0
    )


def _shortened(tile: Tile, extents: Sequence[int]) -> Tile:
    """A tile with less code: little unrolling, and one row if more would need a copy for the edge."""
    (planes, rows, columns), unroll = tile.size, min(tile.unroll, _LEAST_UNROLL)
    has_edge = extents[0] % planes or extents[1] % rows
    return tile._replace(size=(1, 1, columns) if has_edge else tile.size, unroll=unroll)


def _most_even(extent: int, most: int) -> int:
    """The tile height, up to `most`, that covers `extent` in the fewest tiles, preferring no partial one."""
    most = min(most, extent)
    return min(range(most, most // 2, -1), key=lambda size: -(-extent // size) + (extent % size > 0) / 2)


def _epilogue_bytes(routine: Routine, rows: int, vectors: int) -> int:
    """The code size of a tile's epilogue. Its rows share loads, and each operand has a pointer to move."""
    loads = sum(each.op is Op.LOAD for each in routine.value)
    count = vectors * (rows * _operations(routine) + loads) + 2 * len(routine.operands)
    return round(count * _INSTRUCTION_BYTES)


def _operations(routine: Routine) -> int:
    """About how many instructions its value takes, with the store but without the loads."""
    wide = sum(each.type == "i64" for each in routine.value)
    return 2 * wide + sum(bool(each.args) and each.op is not Op.LOAD for each in routine.value)


def _dot_tile(routine: Routine, target: Microcontroller, planes: int, rows: int) -> Tile:
    assert routine.multiply is not None
    last, weights = routine.kept - 1, routine.operands[WEIGHTS].strides
    level = max([axis + 1 for axis in range(last) if weights[axis] != 0], default=0)
    planes, rows = (1 if axis < level else n for axis, n in ((last - 2, planes), (last - 1, rows)))
    if routine.multiply is Multiply.FLOAT:
        height = _most_even(rows, target.float_tile[0] if target.has_fma or routine.has_blocks else 1)
        vectors = routine.panel // routine.lanes
        expansion = 6 if routine.has_blocks else 3 if is_compact(routine) else 1
        loads, products = height + vectors * expansion, height * vectors
        step_bytes = _FLOAT_BYTES * (loads + products * (1 if target.has_vectors else 2))
        room = target.code_cache_bytes - _LOOP_BYTES - _epilogue_bytes(routine, height, vectors)
        unroll = max(int(room / step_bytes), 1) if target.has_fma else 1
        return Tile((1, height, routine.panel), (1, routine.lanes), level, unroll=unroll)
    most = target.dot_tile[0] if routine.panel <= target.dot_tile[1] else 1
    is_by_planes = planes % most / planes < rows % most / rows
    size = (most, 1) if is_by_planes else (1, min(most, rows))
    outputs = math.prod(size) * routine.panel
    room = (
        target.code_cache_bytes
        - _LOOP_BYTES
        - _epilogue_bytes(routine, math.prod(size), routine.panel // routine.lanes)
    )
    step_bytes = outputs * routine.multiply.group * routine.split_k * target.product_bytes
    is_widened = target.widens_inputs and routine.operands[X].dtype == "int16"
    if is_compact(routine):
        step_bytes *= _NIBBLE_CODE
    elif is_widened and routine.multiply is not Multiply.PAIR:
        step_bytes -= _WIDENING_BYTES * math.prod(size)
    unroll = min(max(int(room / step_bytes), _LEAST_UNROLL), target.most_steps)
    # With a panel outermost its multipliers are fetched once, but its edges push its code out of the cache.
    is_tall = planes * rows >= _TALL_ROWS
    return Tile((*size, routine.panel), (1, routine.lanes), level if is_tall else last, unroll=unroll)
