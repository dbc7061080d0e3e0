"""Cuts the rows of a table or array into samples: windows --hop rows apart, or with --stack end to end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, flat_reader
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.sample_shapes import row_layout, try_partition
from circlet.workbench.inputs.windows import Windows


def windowed(first: Block, others: Iterator[Block], destination: Destination) -> Iterator[Block]:
    """A source's blocks as the options cut them. What they cannot cut is left for `partition` to refuse."""
    options = destination.options
    needs_cutting = options.hop or (
        options.stack and not try_partition(first.shape, destination, first.is_sample)
    )
    if not needs_cutting or first.timing or first.placement:
        return itertools.chain([first], others)
    if first.is_sample:  # records, as in JSON Lines, are then rows
        rows = flat_reader(_records(itertools.chain([first], others), first.shape))
        return iter([_cut(Block((first.siblings, *first.shape), first.content, rows), destination)])
    return itertools.chain([_cut(first, destination)], others)


def _records(blocks: Iterator[Block], shape: tuple[int, ...]) -> Iterator[Array]:
    for block in blocks:
        if block.shape != shape:
            raise InputError(
                f"its rows are not all of one shape: {list(shape)}, and then {list(block.shape)}"
            )
        yield block.read(math.prod(shape))


def _cut(block: Block, destination: Destination) -> Block:
    info, hop = destination.info, destination.options.hop
    layout = row_layout(block.shape, info.shape)
    if not hop and (layout is None or layout.rows % layout.length):
        return block
    if hop and -1 in (info.shape_signature or ())[len(info.shape) > 1 :]:
        raise InputError(
            f"--hop needs a window of fixed length, but {destination.label} has an open dimension"
        )
    if layout is None:
        raise InputError(
            f"--hop cannot fill the {list(info.shape)} of {destination.label} with whole rows of its "
            f"{list(block.shape)}; --columns picks those of a table"
        )
    windows = Windows.within(layout.rows, layout.length, hop * layout.hop_unit if hop else layout.length)
    if not windows.count:
        raise InputError(f"it has {layout.rows:,} {layout.unit}, but one sample takes {layout.length:,}")
    if left := layout.rows - windows.span:
        destination.note("tail", f"left out the last {left:,} {layout.unit} of a file, which fill no sample")
    if layout.width > 1 < layout.length:
        order = ", with each column as a channel" * layout.is_transposed
        destination.note("rows", f"each sample is {layout.length:,} rows of {layout.width:,} values{order}")
    stacks = windows.slide(block.read, layout.width)
    read = flat_reader(stack.swapaxes(1, 2) if layout.is_transposed else stack for stack in stacks)
    return block._replace(shape=(windows.count, *info.shape), read=read, windows=windows)
