"""Lays out blocks of memory in one arena, so that blocks alive at the same time do not overlap.

No layout is smaller than the peak sum of live sizes, and finding the smallest is NP-hard. So `plan` tries
a few greedy strategies, cheapest first, and stops at one that reaches that bound:

1. Two stacks. In order of first use, each block goes to the bottom or the top of an arena of the bound's
   size. In a chain of layers, inputs and outputs then alternate between the ends.
2. Lowest fit by falling size. This is TFLite Micro's planner, so the result is never worse than that.
3. Lowest fit in other orders, each then repaired by moving the blocks that stick out to the front.

A block is only compared with those alive at the same time, which keeps the work near linear for networks.
`find_overlaps` checks any plan.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from circlet.pal.ir.constants import round_up

_REPAIR_ROUNDS = 24
_REPAIR_WORK = 60_000
"""The placements and comparisons that repairs may spend on each order, so that large graphs stay quick."""


class Block(NamedTuple):
    """`size` bytes that are needed from time `first_use` to `last_use`, both included."""

    size: int
    first_use: int
    last_use: int


class Plan(NamedTuple):
    """Each block's offset in bytes, the arena's size, and the size that no plan can beat."""

    offsets: tuple[int, ...]
    size: int
    lower_bound: int


def plan(blocks: Sequence[Block], alignment: int = 16) -> Plan:
    """A layout in which every offset is a multiple of `alignment`."""
    rounded = _rounded(blocks, alignment)
    bound, plans = lower_bound(rounded, 1), []
    for offsets in _layouts(rounded, bound):
        plans.append(Plan(tuple(offsets), _extent(rounded, offsets), bound))
        if plans[-1].size == bound:
            break
    return min(plans, key=lambda each: each.size)


def plan_with_leads(blocks: Sequence[Block], lead: Callable[[int, int], int], alignment: int = 16) -> Plan:
    """`plan`, where a block may overlap one that it outlasts if it starts `lead(new, old)` bytes before it.

    Its `lower_bound` is still that of a plan without overlaps.
    """
    rounded, best = _rounded(blocks, alignment), plan(blocks, alignment)
    rivals, by_size, leads = _rivals(rounded), _by_size(rounded), {}
    for new, (size, first_use, last_use) in enumerate(rounded):
        for old in rivals[new]:
            is_outlasted = rounded[old].first_use < first_use and rounded[old].last_use < last_use
            if is_outlasted and (needed := lead(new, old)) < size:
                leads[new, old] = round_up(needed, alignment)
    rounds = 1 + min(_REPAIR_ROUNDS, _REPAIR_WORK // (len(blocks) + sum(map(len, rivals)) + 1))
    for order in (by_size, sorted(by_size, key=lambda i: -blocks[i].last_use)) if leads else ():
        for _ in range(rounds):
            offsets = _lowest_fit(rounded, rivals, order, leads)
            if (size := _extent(rounded, offsets)) < best.size:
                best = Plan(tuple(offsets), size, best.lower_bound)
            order.sort(key=lambda i: offsets[i] + rounded[i].size < best.size)
    return best


def find_overlaps(
    blocks: Sequence[Block], offsets: Sequence[int], lead: Callable[[int, int], int] | None = None
) -> list[tuple[int, int]]:
    """The index pairs of blocks that share a byte while both are alive: none, in a sound plan.

    With `lead`, a block may overlap an older one as `plan_with_leads` allows. This shares no code with the
    planner, so that it can check it.
    """
    found: list[tuple[int, int]] = []
    alive: list[int] = []
    for new in sorted(range(len(blocks)), key=lambda i: blocks[i].first_use):
        alive = [old for old in alive if blocks[old].last_use >= blocks[new].first_use]
        for old in alive:
            end = min(offsets[old] + blocks[old].size, offsets[new] + blocks[new].size)
            if max(offsets[old], offsets[new]) < end and not (
                lead and offsets[old] - offsets[new] >= lead(new, old)
            ):
                found.append((min(old, new), max(old, new)))
        alive.append(new)
    return sorted(found)


def settled(blocks: Sequence[Block], offsets: Sequence[int], alignment: int = 16) -> list[int]:
    """A sound layout's offsets after each block has sunk as low as it can. No block rises."""
    rounded = _rounded(blocks, alignment)
    return _lowest_fit(rounded, _rivals(rounded), sorted(range(len(blocks)), key=offsets.__getitem__))


def lower_bound(blocks: Sequence[Block], alignment: int = 16) -> int:
    """The peak sum of live sizes, each rounded up to `alignment`."""
    changes = []
    for size, first_use, last_use in _rounded(blocks, alignment):
        changes += [(first_use, size), (last_use + 1, -size)]
    return max(accumulate(change for _, change in sorted(changes)), default=0)


def _rounded(blocks: Sequence[Block], alignment: int) -> list[Block]:
    return [Block(round_up(size, alignment), first_use, last_use) for size, first_use, last_use in blocks]


def _arrivals(blocks: list[Block]) -> list[int]:
    """The blocks that take space, in order of first use. Among equals, the one that stays longest leads."""
    spacious = (index for index, block in enumerate(blocks) if block.size)
    return sorted(spacious, key=lambda i: (blocks[i].first_use, -blocks[i].last_use))


def _extent(blocks: list[Block], offsets: list[int]) -> int:
    return max((offset + block.size for offset, block in zip(offsets, blocks, strict=True)), default=0)


def _rivals(blocks: list[Block]) -> list[list[int]]:
    """For each block, those that are alive at the same time."""
    rivals: list[list[int]] = [[] for _ in blocks]
    live: list[int] = []
    for index in _arrivals(blocks):
        now = blocks[index].first_use
        live = [other for other in live if blocks[other].last_use >= now]
        rivals[index] += live
        for other in live:
            rivals[other].append(index)
        live.append(index)
    return rivals


def _by_size(blocks: list[Block]) -> list[int]:
    # Among equals, TFLite Micro takes the block that was added last.
    return sorted(range(len(blocks)), key=lambda i: (-blocks[i].size, -i))


def _layouts(blocks: list[Block], bound: int) -> Iterator[list[int]]:
    """The offsets that each strategy finds."""
    if (stacked := _two_stacks(blocks, bound)) is not None:
        yield stacked
    rivals, by_size = _rivals(blocks), _by_size(blocks)
    orders = [
        by_size,
        sorted(by_size, key=lambda i: -blocks[i].size * (blocks[i].last_use - blocks[i].first_use + 1)),
        sorted(by_size, key=lambda i: -blocks[i].last_use),
        sorted(by_size, key=lambda i: blocks[i].first_use),
    ]
    work = len(blocks) + sum(map(len, rivals))
    for _ in range(1 + min(_REPAIR_ROUNDS, _REPAIR_WORK // work)):
        for order in orders:
            offsets = _lowest_fit(blocks, rivals, order)
            yield offsets
            order.sort(key=lambda i: offsets[i] + blocks[i].size <= bound)


def _lowest_fit(
    blocks: list[Block], rivals: list[list[int]], order: list[int], leads: Mapping[tuple[int, int], int] = {}
) -> list[int]:
    """Put each block in turn at the lowest offset that is clear of the rivals placed before it."""
    offsets = [0] * len(blocks)
    spans: list[tuple[int, int] | None] = [None] * len(blocks)
    for index in order:
        size, offset = blocks[index].size, 0
        taken = [spans[rival] for rival in rivals[index]]
        if leads:
            for position, rival in enumerate(rivals[index]):
                if span := taken[position]:  # it shrinks at the end where one of the two may lead the other
                    start = span[0] + size - leads.get((index, rival), size)
                    taken[position] = start, span[0] + leads.get((rival, index), blocks[rival].size)
        for start, end in sorted(filter(None, taken)):
            if start - offset >= size:
                break
            if end > offset:
                offset = end
        offsets[index] = offset
        spans[index] = (offset, offset + size)
    return offsets


def _two_stacks(blocks: list[Block], capacity: int) -> list[int] | None:
    """Put each block in a gap as it arrives, beside the neighbour that stays longest; None if stuck."""
    offsets = [0] * len(blocks)
    forever = max((block.last_use for block in blocks), default=0) + 1
    # Free gaps as (start, end), and when the block at each edge of a gap leaves.
    gaps = [(0, capacity)]
    ends_at, starts_at = {0: forever}, {capacity: forever}
    departures: list[tuple[int, int]] = []
    for index in _arrivals(blocks):
        size, now, last_use = blocks[index]
        while departures and -departures[-1][0] < now:
            gone = departures.pop()[1]
            _release(gaps, offsets[gone], offsets[gone] + blocks[gone].size)
        fitting = [gap for gap in gaps if gap[1] - gap[0] >= size]
        if not fitting:
            return None
        start, end = max(fitting, key=lambda gap: max(ends_at[gap[0]], starts_at[gap[1]]))
        at_bottom = ends_at[start] >= starts_at[end]
        offset = offsets[index] = start if at_bottom else end - size
        rest = (start + size, end) if at_bottom else (start, end - size)
        position = bisect_left(gaps, (start, end))
        gaps[position : position + 1] = [rest] if rest[0] < rest[1] else []
        starts_at[offset] = ends_at[offset + size] = last_use
        insort(departures, (-last_use, index))
    return offsets


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    """Add a gap to the sorted list, merged with those that it touches."""
    position = bisect_left(gaps, (start, end))
    if position < len(gaps) and gaps[position][0] == end:
        end = gaps.pop(position)[1]
    if position and gaps[position - 1][1] == start:
        position -= 1
        start = gaps.pop(position)[0]
    gaps.insert(position, (start, end))
