"""Turns a recording into samples: its waveform from -1 to 1, or the features that a front end makes of it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, Timing, flat_reader
from circlet.workbench.inputs.conversion.front_end import FrontEnd
from circlet.workbench.inputs.conversion.sound import FEATURES_ADVICE, require_waveform_input
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.sample_shapes import squeezed
from circlet.workbench.inputs.windows import Windows

FRAMES_AT_ONCE = 2**16
_USUAL_RATE = 16000
_SILENCE = np.zeros(FRAMES_AT_ONCE, np.float32)
_front_ends: WeakKeyDictionary[Destination, FrontEnd] = WeakKeyDictionary()
"""Each is loaded once for all of an input's files."""


class Recording(NamedTuple):
    pieces: Iterator[Array]
    """Values from -1 to 1, of shape [frames, channels]."""
    frames: int
    channels: int
    rate: int | None
    """None for an array, which is taken to be at the model's rate."""


def sound_block(sound: Recording, destination: Destination) -> Block:
    if destination.options.front_end is None:
        return _waveform(sound, destination)
    if destination not in _front_ends:
        _front_ends[destination] = FrontEnd(destination.options.front_end, destination)
    return _features(sound, _front_ends[destination], destination)


def array_as_sound(block: Block, destination: Destination) -> Block:
    """An array read as a recording: one channel of 16-bit samples, or of floats from -1 to 1."""
    frames, full_scale = math.prod(block.shape), 32768 if block.content == np.int16 else 1
    sizes = (min(FRAMES_AT_ONCE, frames - start) for start in range(0, frames, FRAMES_AT_ONCE))
    pieces = (block.read(size).astype(np.float32)[:, None] / full_scale for size in sizes)
    return sound_block(Recording(pieces, frames, 1, None), destination)._replace(format="audio")


def _waveform(sound: Recording, destination: Destination) -> Block:
    require_waveform_input(destination)
    info, options = destination.info, destination.options
    axes = squeezed(info.shape_signature or ())
    is_planar = len(axes) > 1 and axes[-2] == sound.channels != axes[-1]
    channels = sound.channels if is_planar or (len(axes) > 1 and axes[-1] == sound.channels) else 1
    read, frames, rate = _stream(sound, channels, destination)
    length = max(math.prod(info.shape) // channels, 1)
    if len(squeezed(info.shape)) > 1 + (channels > 1) and frames != length:
        raise InputError(
            f"{destination.label} takes {list(info.shape)}, which looks like features such as a spectrogram, "
            f"not sound; {FEATURES_ADVICE}"
        )
    hop = options.hop or (length if options.stack else None)
    pads = options.resize == "crop"
    if hop:
        windows = Windows.within(max(frames, length * pads), length, hop)
    else:
        windows = Windows(1, length if pads else frames, 1)
    _check_coverage(windows, frames, rate, destination)
    destination.check_size(4 * windows.length * channels)
    stacks = (stack.swapaxes(1, 2) if is_planar else stack for stack in windows.slide(read, channels))
    shape = (channels, windows.length) if is_planar else (windows.length, channels)[: 1 + (channels > 1)]
    advice = (
        "pass --stack for consecutive samples, or --resize crop to cut it or pad it with silence. "
        f"But if the input takes features such as a spectrogram, {FEATURES_ADVICE}"
    )
    timing = Timing(windows.length / rate, windows.hop / rate)
    shape = (windows.count, *info.shape) if hop else shape
    return Block(shape, "sound", flat_reader(stacks), not hop, advice, timing=timing)


def _features(sound: Recording, front_end: FrontEnd, destination: Destination) -> Block:
    framing, options = front_end.framing, destination.options
    read, length, rate = _stream(sound, 1, front_end.input, front_end.rate)
    heard, is_whole = length, options.stack or destination.runner.runtime.state
    if options.resize == "crop":  # a model with state takes only a moment at a time, so it gets all of them
        heard = max(length, framing.span) if is_whole else framing.span
    samples = Windows.within(heard, framing.span, framing.period)
    _check_coverage(samples, length, rate, destination, slack=framing.hop)
    of_frames = Windows(samples.count, framing.frames, framing.stride)
    of_sound = Windows(of_frames.span, framing.window, framing.hop)
    stacks = of_frames.slide(flat_reader(front_end.run(of_sound.slide(read, 1))), framing.features)
    is_lone = samples.count == 1 and not options.stack
    shape = destination.info.shape if is_lone else (samples.count, *destination.info.shape)
    timing = Timing(framing.span / rate, framing.period / rate)
    return Block(shape, front_end.dtype, flat_reader(stacks), is_lone, timing=timing)


def _check_coverage(
    windows: Windows, frames: int, rate: int, destination: Destination, slack: int = 1
) -> None:
    if not frames:
        raise InputError("it holds no sound")
    if not windows.count:
        raise InputError(
            f"it lasts {frames / rate:.4g} s, but one sample takes {windows.length / rate:.4g} s; "
            "--resize crop pads it with silence"
        )
    if (left := frames - windows.span) >= slack:
        destination.note(
            "tail", f"left out the end of a recording ({left / rate:.3g} s) that fills no sample"
        )


def _stream(
    sound: Recording, channels: int, destination: Destination, model_rate: int | None = None
) -> tuple[Callable[[int], Array], int, int]:
    """A reader of the sound and of silence after it, its length in frames, and its rate."""
    rate = _choose_rate(sound.rate, model_rate or destination.metadata.sample_rate, destination)
    own, pieces = sound.rate or rate, sound.pieces
    if channels != sound.channels:
        destination.note("mono", f"mixed {sound.channels} channels to one")
        pieces = map(_mixed, pieces)
    if rate != own:
        destination.check_size(4 * channels * min(sound.frames, FRAMES_AT_ONCE) * rate // own)
        pieces = _resampled(pieces, own, rate, channels)
    if destination.options.full_scale:
        destination.check_size(4 * channels * sound.frames * rate // own)
        pieces = _at_full_scale(list(pieces))
    read = flat_reader(itertools.chain(pieces, itertools.repeat(_SILENCE)))
    return read, round(sound.frames * rate / own), rate


def _choose_rate(own: int | None, model_rate: int | None, destination: Destination) -> int:
    """The sample rate that the model gets. A note says which, and why."""
    stated = destination.options.rate
    rate = stated or model_rate or own or destination.sound_rate or _USUAL_RATE
    if destination.sound_rate not in (None, rate):
        raise InputError(
            f"it is at {own:,} Hz, but an earlier file is at {destination.sound_rate:,} Hz; "
            "pass the model's rate as --rate"
        )
    destination.sound_rate = rate
    if own is None:
        advice = "" if stated or model_rate else "; --rate would change only its times"
        destination.note("array", f"took the array as sound at {rate:,} Hz{advice}")
    elif rate != own:
        reason = "" if stated else ", as the model's metadata asks"
        destination.note(f"rate {own}", f"resampled the sound from {own:,} Hz to {rate:,} Hz{reason}")
    else:
        advice = "" if stated or model_rate else "; --rate would resample it"
        destination.note(f"rate {own}", f"the sound is at {own:,} Hz{advice}")
    return rate


def _at_full_scale(pieces: list[Array]) -> Iterator[Array]:
    peak = max((np.abs(piece).max(initial=0) for piece in pieces), default=0)
    return (piece / peak if 0 < peak < np.inf else piece for piece in pieces)


def _mixed(piece: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(piece.mean(axis=1, keepdims=True))


def _resampled(pieces: Iterator[Array], own: int, rate: int, channels: int) -> Iterator[Array]:
    try:
        import soxr
    except ImportError:  # it has no wheel for Windows on Arm
        raise InputError(
            f"resampling needs the package soxr; run `pip install soxr`, or save the sound at {rate:,} Hz"
        ) from None

    resampler = soxr.ResampleStream(own, rate, channels)
    yield from map(resampler.resample_chunk, pieces)
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)
