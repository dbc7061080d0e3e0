"""Reads sound as values from -1 to 1, or as the features that a front end makes of them."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import soundfile

from circlet.errors import InputError, printable
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, File, Timing, flat_reader
from circlet.workbench.inputs.conversion.front_end import FrontEnd
from circlet.workbench.inputs.conversion.sound import FEATURES_ADVICE, require_waveform_input
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.sample_shapes import squeezed
from circlet.workbench.inputs.windows import Windows

_FRAMES_AT_ONCE = 2**16
_front_ends: WeakKeyDictionary[Destination, FrontEnd] = WeakKeyDictionary()


def read_audio(file: File, destination: Destination) -> Iterator[Block]:
    # libsndfile takes bytes for the system's code page on Windows, and cannot encode every name elsewhere.
    path = file.path if os.name == "nt" else os.fsencode(file.path)
    with _audio_errors(), soundfile.SoundFile(path) as sound:
        yield (_waveform if destination.options.front_end is None else _features)(sound, destination)


def _waveform(sound: Any, destination: Destination) -> Block:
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
        _check_coverage(windows, frames, rate, destination)
    else:
        windows = Windows(1, length if pads else frames, 1)
    if not windows.length:
        raise InputError("it holds no sound")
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


def _features(sound: Any, destination: Destination) -> Block:
    """A model with state gets each frame once. Any other sees its latest frames after each new one."""
    front_end, options = _front_end(destination), destination.options
    if not (hop := options.hop):
        raise InputError("--front-end needs --hop N, the sound samples from one of its windows to the next")
    read, frames, rate = _stream(sound, 1, front_end.input)
    is_streaming = bool(destination.runner.runtime.context.state)
    stride = front_end.frames if options.stack or is_streaming else 1
    heard = Windows(front_end.frames, front_end.window, hop).span
    if options.resize == "crop":
        frames = max(frames, heard) if options.stack else heard
    samples = Windows.within(frames, heard, stride * hop)
    _check_coverage(samples, frames, rate, destination, slack=hop)
    of_frames = Windows(samples.count, front_end.frames, stride)
    features = front_end.run(Windows(of_frames.span, front_end.window, hop).slide(read, 1))
    stacks = of_frames.slide(flat_reader(features), front_end.features)
    is_lone = samples.count == 1 and not options.stack
    shape = destination.info.shape if is_lone else (samples.count, *destination.info.shape)
    timing = Timing(heard / rate, samples.hop / rate)
    return Block(shape, front_end.dtype, flat_reader(stacks), is_lone, timing=timing)


def _front_end(destination: Destination) -> FrontEnd:
    """Loaded once for all of an input's files."""
    if destination not in _front_ends:
        assert destination.options.front_end is not None
        _front_ends[destination] = FrontEnd(destination.options.front_end, destination)
    return _front_ends[destination]


def _check_coverage(
    windows: Windows, frames: int, rate: int, destination: Destination, slack: int = 1
) -> None:
    if not windows.count:
        raise InputError(
            f"it lasts {frames / rate:.4g} s, but one sample takes {windows.length / rate:.4g} s; "
            "--resize crop pads it with silence"
        )
    if (left := frames - windows.span) >= slack:
        destination.note(
            "tail", f"left out the end of a recording ({left / rate:.3g} s) that fills no sample"
        )


def _stream(sound: Any, channels: int, destination: Destination) -> tuple[Callable[[int], Array], int, int]:
    """A reader of the sound and of silence after it, its length in frames, and its rate."""
    own, stated = sound.samplerate, destination.options.rate
    rate = stated or destination.metadata.sample_rate or own
    if destination.sound_rate not in (None, rate):
        raise InputError(
            f"it is at {own:,} Hz, but an earlier file is at {destination.sound_rate:,} Hz; "
            "pass the model's rate as --rate"
        )
    destination.sound_rate = rate
    if rate != own:
        reason = "" if stated else ", as the model's metadata asks"
        destination.note(f"rate {own}", f"resampled the sound from {own:,} Hz to {rate:,} Hz{reason}")
    else:
        advice = "" if stated or destination.metadata.sample_rate else "; --rate would resample it"
        destination.note(f"rate {own}", f"the sound is at {own:,} Hz{advice}")
    if channels != sound.channels:
        destination.note("mono", f"mixed {sound.channels} channels to one")
    pieces = _pieces(sound, channels)
    if rate != own:
        destination.check_size(4 * channels * min(sound.frames, _FRAMES_AT_ONCE) * rate // own)
        pieces = _resampled(pieces, own, rate, channels)
    silence = itertools.repeat(np.zeros((_FRAMES_AT_ONCE, channels), np.float32))
    return flat_reader(itertools.chain(pieces, silence)), round(sound.frames * rate / own), rate


def _pieces(sound: Any, channels: int) -> Iterator[Array]:
    for start in range(0, sound.frames, _FRAMES_AT_ONCE):
        size = min(_FRAMES_AT_ONCE, sound.frames - start)
        with _audio_errors():
            piece = sound.read(size, "float32", always_2d=True)
        if len(piece) < size:
            raise InputError("it is cut off")
        with np.errstate(all="ignore"):
            piece = piece if channels == sound.channels else piece.mean(axis=1, keepdims=True)
        yield piece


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


@contextmanager
def _audio_errors() -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound: {printable(error.error_string)}") from None
