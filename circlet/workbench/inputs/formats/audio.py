"""Reads sound files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import soundfile

from circlet.errors import InputError, printable
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, File
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.recordings import FRAMES_AT_ONCE, Recording, sound_block


def read_audio(file: File, destination: Destination) -> Iterator[Block]:
    # libsndfile takes bytes for the system's code page on Windows, and cannot encode every name elsewhere.
    path = file.path if os.name == "nt" else os.fsencode(file.path)
    with _audio_errors(), soundfile.SoundFile(path) as sound:
        yield sound_block(
            Recording(_pieces(sound), sound.frames, sound.channels, sound.samplerate), destination
        )


def _pieces(sound: Any) -> Iterator[Array]:
    for start in range(0, sound.frames, FRAMES_AT_ONCE):
        size = min(FRAMES_AT_ONCE, sound.frames - start)
        with _audio_errors():
            piece = sound.read(size, "float32", always_2d=True)
        if len(piece) < size:
            raise InputError("it is cut off")
        yield piece


@contextmanager
def _audio_errors() -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(f"it cannot be read as sound: {printable(error.error_string)}") from None
