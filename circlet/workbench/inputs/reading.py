"""Pairs the inputs' feeds up into batches."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.schema.source import split_key
from circlet.workbench.batches import Batch, side_by_side
from circlet.workbench.inputs.binding import Binding, Sources, bind
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.feed import Feed
from circlet.workbench.inputs.folders import LeftOut
from circlet.workbench.inputs.options import ReadOptions
from circlet.workbench.inputs.sample_shapes import Partition
from circlet.workbench.inputs.samples import Samples

_LARGE_SAMPLE = 2**18
"""The elements above which one sample is worth streaming by rows."""


def read_samples(
    runner: Runner,
    sources: Sources,
    options: ReadOptions | None = None,
    *,
    truth: tuple[str | None, str | None] = (None, None),
) -> Samples:
    """Samples for `runner` (an Interpreter or one of its signatures).

    Args:
        sources: files, folders or arrays, as the commands take them: one for each input, in order or as
            "NAME=FILE" or in a mapping by name; any number for a model with one input; or files that each
            hold all the inputs.
        truth: a file, or None for any, and its column or key that has the true classes and so is no input.

    Raises:
        InputError: here or during a pass, if a file is damaged, does not fit, or could be read in two ways;
            or if an option would have no effect.
    """
    if isinstance(sources, str | os.PathLike | np.ndarray):
        sources = [sources]
    options = options or ReadOptions()
    truth_path, truth_key = truth
    left_out = LeftOut(truth_path)
    bindings = bind(runner, sources, options, left_out)
    notes = left_out.notes()
    paths = [source.path for binding in bindings for source in binding.sources if isinstance(source, File)]
    if truth_path is not None and not any(os.path.samefile(truth_path, path) for path in paths[:1]):
        truth_key = None
    by_input = _options_by_input(options, bindings)
    feeds = [
        Feed(binding, Destination(runner, position, own_options, binding.is_sole, truth_key))
        for position, (binding, own_options) in enumerate(zip(bindings, by_input, strict=True))
    ]
    obeyed = {option for feed in feeds for option in feed.obeyed}
    options.refuse_others(obeyed, ", or ".join(map(_describe, feeds)) or "a model without inputs")
    if not feeds:
        return Samples(lambda: iter([Batch(1, ())]), 1, is_stack=False)
    partitions = [feed.expected for feed in feeds]
    rows = _rows_to_stream(runner, partitions, notes)
    for feed in feeds:
        feed.splits_rows = rows > 0
    if isinstance(options.front_end, str | os.PathLike):
        paths.append(split_key(os.fspath(options.front_end))[0])
    expected = rows or max(each.samples for each in partitions)
    return Samples(
        batches=lambda: _paired(runner, feeds, expected),
        expected=expected,
        is_stack=rows > 0 or any(each.is_stack for each in partitions),
        paths=list(dict.fromkeys(paths)),
        notes=lambda: notes + [note for feed in feeds for note in feed.notes()],
        name=feeds[0].name,
        files=[source for source in bindings[0].sources if isinstance(source, File)],
        origin=feeds[0].origin,
        are_recordings=feeds[0].are_recordings,
        is_sequence=options.front_end is not None and bool(runner.runtime.state),
        are_codes=any(feed.are_codes for feed in feeds),
        is_split=rows > 0,
        is_sliding=options.hop is not None or options.front_end is not None,
        unread=left_out.unread,
        windows=feeds[0].windows.values(),
    )


def _options_by_input(options: ReadOptions, bindings: list[Binding]) -> list[ReadOptions]:
    """Each input's options. If only some inputs get sound files, the options for sound are theirs alone."""
    get_sound = [any(isinstance(s, File) and s.format == "audio" for s in each.sources) for each in bindings]
    without_sound = replace(options, hop=None, rate=None, front_end=None) if any(get_sound) else options
    return [options if gets_sound else without_sound for gets_sound in get_sound]


def _describe(feed: Feed) -> str:
    info = feed.destination.info
    return f"{' and '.join(feed.kinds)} for {feed.destination.label} ({info.tensor.type} {list(info.shape)})"


def _rows_to_stream(runner: Runner, partitions: list[Partition], notes: list[str]) -> int:
    """The length of a large lone sample's batch axis, if each row can be a sample instead. Otherwise 0."""
    sizes = [0 if each.is_stack else math.prod(each.shape) for each in partitions]
    is_dynamic = all((info.shape_signature or ())[:1] == (-1,) for info in runner.inputs)
    if not is_dynamic or min(sizes) == 0 or sum(sizes) <= _LARGE_SAMPLE:
        return 0
    rows = partitions[0].shape[0]
    if rows == 1 or any(each.shape[0] != rows for each in partitions):
        return 0
    row_shapes = [each.shape[1:] for each in partitions]

    def prove() -> bool:
        from circlet.workbench.inputs.batch_axis import rows_are_independent  # which loads the kernels

        return rows_are_independent(runner, row_shapes)

    outputs = [info.index for info in runner.outputs]
    if runner.runtime.remembered(prove, "independent rows", runner.subgraph_index, outputs, row_shapes):
        notes.append(f"streamed the {rows:,} rows as samples, since the model keeps them apart")
        return rows
    notes.append(f"ran all {rows:,} rows as one sample; if they are separate samples, --stack streams them")
    return 0


def _paired(runner: Runner, feeds: list[Feed], expected: int) -> Iterator[Batch]:
    with runner.expecting(expected):
        for parts in side_by_side([feed.batches() for feed in feeds]):
            yield Batch(parts[0].size, tuple(p.arrays[0] for p in parts), any(p.restarts for p in parts))
    short, long = (pick(feeds, key=lambda feed: feed.count) for pick in (min, max))
    if short.count < long.count:
        raise InputError(
            f"{short.destination.label} has {short.count:,} sample(s), but {long.destination.label} has more"
        )
