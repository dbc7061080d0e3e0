"""Decides whether an array is sound, and whether an input takes a waveform, in which units."""

from __future__ import annotations

import numpy as np

from circlet.errors import InputError
from circlet.workbench.inputs.blocks import Block
from circlet.workbench.inputs.conversion.quantizing import real_range
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.sample_shapes import squeezed

FEATURES_ADVICE = "pass the model that computes them as --front-end MODEL; `circlet front-end` writes one"
_LOPSIDED = 4
"""A waveform swings both ways, so one end of its calibrated range is never this many times the other."""


def is_sound(block: Block, destination: Destination) -> bool:
    """Whether a flat array is a recording: 16-bit samples or floats, where sound is what is wanted."""
    if block.is_sample or block.timing or isinstance(block.content, str) or len(squeezed(block.shape)) > 1:
        return False
    options = destination.options
    is_asked = options.front_end is not None or options.rate is not None
    if block.content == np.int16:
        return is_asked or (options.values is None and destination.metadata.sample_rate is not None)
    return is_asked and block.content.kind == "f" and len(destination.runner.inputs) == 1


def require_waveform_input(destination: Destination) -> None:
    info = destination.info
    if info.quantization is None:
        if info.dtype.kind == "f" or info.dtype == np.int16:
            return
        evidence = f"is {info.dtype}"
    else:
        low, high = real_range(info)
        if _LOPSIDED * min(-low, high) >= max(-low, high):
            return
        evidence = f"has codes for {low:.4g} to {high:.4g}"
    raise InputError(
        f"{destination.label} {evidence}, which suits features such as a spectrogram, not sound; "
        f"{FEATURES_ADVICE}"
    )


def takes_pcm(destination: Destination) -> bool:
    """Whether the input takes 16-bit samples, rather than real values from -1 to 1."""
    info, options = destination.info, destination.options
    if info.dtype == np.int16 and (options.values == "codes" or info.quantization is None):
        return True
    if options.values == "real" or info.quantization is None:
        return False
    low, high = real_range(info)
    if info.dtype == np.int16 and high == 32767:
        return True
    if max(-low, high) <= 2:
        return False
    codes = ", or --values codes to use 16-bit samples as they are" if info.dtype == np.int16 else ""
    raise InputError(
        f"{destination.label} has codes for {low:.4g} to {high:.4g}, which does not show how loud sound "
        f"should be. If it takes features such as a spectrogram, {FEATURES_ADVICE}. If it takes the "
        f"waveform, pass --values real for -1 to 1{codes}"
    )
