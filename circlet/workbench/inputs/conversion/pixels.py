"""What an input shows of the images that it takes: their layout, and the range of their pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.conversion.quantizing import real_range
from circlet.workbench.inputs.destination import Destination

_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))
# Calibration data rarely holds both pure black and pure white, and zero points are rounded.
_RANGE_SLACK = 0.02
_SMALLEST_PICTURE = 64
_NOISE = 48
"""Neighbouring pixels of a picture differ by less than this on average. Random bytes differ by 85."""


class ImageLayout(NamedTuple):
    height: int
    width: int
    """Like the height, -1 if it may vary."""
    channels: int
    channels_first: bool = False


def image_layout(info: TensorInfo) -> ImageLayout | None:
    """The size, channels and axis order of an input. None if its axes are not those of an image."""
    return _image_layout(info.shape_signature or (), info.shape)


@lru_cache(maxsize=16)
def _image_layout(axes: tuple[int, ...], stored: tuple[int, ...]) -> ImageLayout | None:
    if len(axes) > 3 or (len(axes) > 1 and stored[0] == 1 and -1 not in axes[1:]):
        axes = axes[1:]  # the batch axis
    if len(axes) == 3 and (axes[2] in (1, 3) or (axes[2] == 4 and axes[0] not in (1, 3))):
        return ImageLayout(axes[0], axes[1], axes[2])
    if len(axes) == 3 and axes[0] in (1, 3, 4):
        return ImageLayout(axes[1], axes[2], axes[0], channels_first=True)
    return ImageLayout(axes[0], axes[1], 1) if len(axes) == 2 else None


def blue_first(pixels: Array, channel_axis: int) -> Array:
    return pixels.take([2, 1, 0, 3][: pixels.shape[channel_axis]], channel_axis)


def black_and_white(destination: Destination) -> tuple[float, float] | None:
    """What pixels 0 and 255 mean if each pixel is one code, as on a device; otherwise None.

    That holds if 256 codes span the range that the model's metadata states or, without any, a usual one.
    Metadata by which most pixels would clip counts for none.
    """
    info, mean, std = destination.info, destination.metadata.mean, destination.metadata.std
    if info.quantization is None:
        return (0, 255) if info.dtype == np.uint8 else None
    ranges: Sequence[tuple[float, float]] = _USUAL_RANGES
    if metadata_clips_most(destination):
        if info.dtype == np.uint8:  # TFLite's Task library never normalizes uint8, so such metadata is common
            return real_range(info)
    elif mean and std:
        is_one_range = len(set(mean)) == len(set(std)) == 1 and std[0] > 0
        ranges = [(-mean[0] / std[0], (255 - mean[0]) / std[0])] if is_one_range else []
    (low, high), (real_low, real_high) = info.tensor.type.code_range, real_range(info)
    for black, white in ranges if high - low == 255 else ():
        if max(abs(real_low - black), abs(real_high - white)) <= _RANGE_SLACK * (white - black):
            return black, white
    return None


def metadata_clips_most(destination: Destination) -> bool:
    """Whether the metadata's normalization takes half of the 256 levels or more outside the input's range."""
    metadata = destination.metadata
    if destination.info.quantization is None or not (metadata.mean and metadata.std):
        return False
    channels = max(len(metadata.mean), len(metadata.std))
    mean, std = (np.resize(values, channels) for values in (metadata.mean, metadata.std))
    low, high = real_range(destination.info)
    with np.errstate(all="ignore"):
        real = (np.arange(256)[:, None] - mean) / std
    return bool(np.mean((real < low) | (real > high)) >= 0.5)


def may_take_camera_bytes(destination: Destination) -> bool:
    """Whether it is an int8 input for pictures, for which a raw file might hold unsigned pixels."""
    info, layout = destination.info, image_layout(destination.info)
    if info.dtype != np.int8 or math.prod(info.shape) < _SMALLEST_PICTURE:
        return False
    ends = black_and_white(destination)
    return layout.channels == 3 or ends is not None if layout else ends is not None and ends[0] == 0


def could_be_unsigned_pixels(codes: Array) -> bool:
    """Whether one sample's bytes make a picture as uint8 at least as well as they do as int8.

    Under the wrong sign, a picture jumps between black and white wherever it crosses mid-gray, and a black
    or white background turns mid-gray. This only decides whether to ask; it never picks a reading.
    """
    pixels = codes.view(np.uint8)
    counts = np.bincount(pixels.ravel())
    commonest = int(counts.argmax())
    if 4 * counts[commonest] >= pixels.size and commonest in (0, 127, 128, 255):
        return commonest in (0, 255) and counts[commonest] < pixels.size
    axis = int(np.argmax(codes.shape))
    signed, unsigned = (np.abs(np.diff(each.astype(np.int16), axis=axis)).mean() for each in (codes, pixels))
    # Dark print on white is smooth under the wrong sign too, but only because it loses its contrast.
    is_as_smooth = unsigned <= signed or unsigned * codes.std() <= signed * pixels.std()
    return bool(is_as_smooth and unsigned <= _NOISE)
