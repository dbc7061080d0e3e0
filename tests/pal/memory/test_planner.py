"""Plans are sound, near the lower bound, and never worse than TFLite Micro's."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from circlet.pal.memory.planner import Block, Plan, find_overlaps, lower_bound, plan
from circlet.schema import load
from tests.support import corpus

BLOCKS = st.lists(
    st.builds(
        lambda size, start, span: Block(size, start, start + span),
        st.integers(0, 300),
        st.integers(-1, 15),
        st.integers(0, 6),
    ),
    max_size=40,
)


def greedy_size(blocks, alignment):
    """TFLite Micro's rule: largest first, the later of equals first, each at the lowest offset that fits."""
    placed = []
    sized = [Block(math.ceil(size / alignment) * alignment, *uses) for size, *uses in blocks]
    for size, first, last in sorted(sized, key=lambda block: block.size)[::-1]:
        taken = [(low, high) for low, high, since, until in placed if since <= last and first <= until]
        candidates = sorted([0, *(high for _, high in taken)])
        offset = next(at for at in candidates if all(at + size <= low or high <= at for low, high in taken))
        placed.append((offset, offset + size, first, last))
    return max((high for _, high, _, _ in placed), default=0)


def check(blocks, alignment=16):
    result = plan(blocks, alignment)
    assert not find_overlaps(blocks, result.offsets)
    for offset, block in zip(result.offsets, blocks, strict=True):
        assert offset % alignment == 0
        assert 0 <= offset <= result.size - block.size
    assert lower_bound(blocks, alignment) == result.lower_bound <= result.size
    return result


def lifetimes(graph):
    first = dict.fromkeys(graph.inputs, 0)
    first |= {tensor: time for time, op in enumerate(graph.operators) for tensor in op.outputs}
    last = {tensor: time for time, op in enumerate(graph.operators) for tensor in op.inputs}
    last |= dict.fromkeys(graph.outputs, len(graph.operators))
    sizes = [math.prod(tensor.shape) * tensor.type.dtype.itemsize for tensor in graph.tensors]
    return [Block(sizes[tensor], time, last.get(tensor, time)) for tensor, time in first.items()]


@given(BLOCKS, st.sampled_from([1, 16, 64]))
def test_plans_are_sound_and_no_worse_than_greedy(blocks, alignment):
    assert check(blocks, alignment).size <= greedy_size(blocks, alignment)


def test_times_are_inclusive_and_sizes_rounded():
    assert lower_bound([Block(1, 0, 1), Block(17, 1, 2)]) == 48
    assert lower_bound([Block(1, 0, 1), Block(17, 2, 2)]) == 32
    assert plan([]) == Plan((), 0, 0)


def test_the_checker_finds_overlaps():
    blocks = [Block(16, 0, 1), Block(16, 1, 2), Block(16, 2, 3), Block(0, 0, 3)]
    assert find_overlaps(blocks, (0, 15, 31, 4)) == [(0, 1)]


def test_the_checker_allows_an_overlap_only_with_its_whole_lead():
    blocks = [Block(64, 0, 1), Block(64, 1, 2)]
    found = [find_overlaps(blocks, offsets, lambda new, old: 16) for offsets in [(16, 0), (15, 0), (0, 16)]]
    assert found == [[], [(0, 1)], [(0, 1)]]


def test_a_long_chain_reaches_the_bound():
    rng = random.Random(0)
    result = check([Block(rng.randrange(1, 10**5), time, time + 1) for time in range(20_000)])
    assert result.size == result.lower_bound


@pytest.mark.parametrize("case", [c for c in corpus.cases() if len(c.ops) > 1], ids=str)
def test_real_networks_come_within_five_percent(case):
    for graph in load(case.model_path).subgraphs:
        blocks = lifetimes(graph)
        result = check(blocks)
        assert result.size <= min(1.05 * result.lower_bound, greedy_size(blocks, 16))
