"""Reads images into the size, colours and axis order that an input takes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from circlet.errors import InputError, printable
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.blocks import Block, File, one_sample
from circlet.workbench.inputs.conversion.pixels import ImageLayout, blue_first, image_layout
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.formats.plain_png import decode_plain_png
from circlet.workbench.inputs.placement import Placement, Size, letterbox, place
from circlet.workbench.inputs.sample_shapes import squeezed

_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
"""Pillow has others, and one of them runs Ghostscript."""
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def read_image(file: File, destination: Destination) -> Iterator[Block]:
    """A sample for each frame or page."""
    stated, wanted = _stated_type(destination), image_layout(destination.info)
    is_signed = stated is not None and stated.kind == "i"
    options = destination.options
    for frame, (image, count) in enumerate(_decode(file.path, destination)):
        layout = _layout(image, wanted, destination)
        destination.check_size(layout.height * layout.width * layout.channels)
        if is_signed:  # offset, so that recolouring and resizing see the values in order
            image = Image.fromarray(_bytes(image) ^ 0x80)
        size = layout.width, layout.height
        placement = place(image.size, size, options.resize, frame)
        pixels = _fitted(_recoloured(image, layout, destination), size, placement, destination)
        if pixels.shape[2] < layout.channels:
            pixels = pixels.repeat(layout.channels, axis=2)
        if stated is not None:
            pixels = np.rint(pixels).astype(np.uint8) if pixels.dtype != np.uint8 else pixels
            pixels = (pixels ^ 0x80).view(np.int8) if is_signed else pixels
        if wanted is None:
            if options.bgr and layout.channels == 1:
                raise InputError(f"--bgr would have no effect, since {destination.label} takes gray pixels")
            pixels = (blue_first(pixels, -1) if options.bgr else pixels).ravel()
        elif layout.channels_first:
            pixels = pixels.transpose(2, 0, 1)
        yield one_sample(pixels, "pixels" if stated is None else stated, count, placement)


def open_picture(path: str, frame: int = 0) -> Image.Image:
    """A picture that has been read as a sample, upright and in RGB, to draw on."""
    with Image.open(path, formats=_DECODERS) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file.seek(frame)
        image = _within_8_bits(_upright(file), file.format, lambda topic, text: None)
        return _on_white(image.convert("RGBA")).convert("RGB")


def _stated_type(destination: Destination) -> np.dtype[Any] | None:
    """The type of the image's bytes, if the user says that they are no ordinary pixels."""
    options, dtype = destination.options, destination.info.dtype
    if options.raw_type in ("int8", "uint8"):
        return np.dtype(options.raw_type)
    return dtype if dtype.char in "bB" and options.values == "codes" else None


def _decode(path: str, destination: Destination) -> Iterator[tuple[Image.Image, int]]:
    """Each frame, and how many there are."""
    file, number, count = None, 0, 1
    try:
        if path.endswith(".png") and (plain := decode_plain_png(path)):
            yield plain, 1
            return
        while number < count:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about damaged metadata, and sizes that the limits judge
                if file is None:
                    file = Image.open(path, formats=_DECODERS)
                    # The later frames of a camera's JPEG are previews and depth maps.
                    count = 1 if file.format == "MPO" else getattr(file, "n_frames", 1)
                else:
                    file.seek(number)
                destination.check_size(4 * math.prod(file.size))
                image = _upright(file)
            yield _within_8_bits(image, file.format, destination.note), count
            number += 1
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or printable(str(error))
        raise InputError(f"it cannot be read as an image: {cause}") from None
    finally:
        if file is not None:
            file.close()


def _upright(file: Image.Image) -> Image.Image:
    file.load()
    # Looking for an orientation takes as long as decoding a small image, and only TIFF keeps it elsewhere.
    if not file.info and file.format != "TIFF":
        return file
    return ImageOps.exif_transpose(file) or file


def _within_8_bits(image: Image.Image, format: str | None, note: Callable[[str, str], None]) -> Image.Image:
    """The image with levels from 0 to 255. Those of a 16-bit image keep their fractions."""
    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.asarray(image)
    if image.mode.startswith("I;16") or (image.mode, format) == ("I", "PPM"):
        if 0 < levels.max() <= 255:
            note("dark", f"16-bit pixels reach only {levels.max()} of 65,535, which is black")
        return Image.fromarray((levels / 257).astype(np.float32))
    # Floats often run from 0 to 1, so only whole ones beyond that show their range.
    is_unclear = image.mode == "F" and (levels.max() <= 1 or (np.rint(levels) != levels).any())
    if is_unclear or not 0 <= levels.min() <= levels.max() <= 255:
        raise InputError(f"its pixels are {levels.dtype}, of no set range; save the values as a .npy file")
    note("depth", f"took {levels.dtype} pixels to run from 0 to 255")
    return Image.fromarray(levels.astype(np.uint8))


def _bytes(image: Image.Image) -> Array:
    if image.mode not in ("L", "P", "RGB"):
        raise InputError("only the bytes of an 8-bit gray or RGB image can be read as int8")
    return np.asarray(image.convert("RGB") if image.mode == "P" else image)


def _layout(image: Image.Image, layout: ImageLayout | None, destination: Destination) -> ImageLayout:
    """The layout for this image: it sets the open dimensions, and all those of a flat input."""
    if layout is not None and layout.height > 0 < layout.width:
        return layout
    axes = squeezed(destination.info.shape)
    if layout is None and len(axes) < 2 and (channels := math.prod(axes) / math.prod(image.size)) in (1, 3):
        layout = ImageLayout(image.height, image.width, int(channels))
    if layout is None or not layout.height * layout.width:
        raise InputError(
            f"an image of {image.width}x{image.height} pixels does not suit {destination.label}, "
            f"which takes {list(destination.info.shape_signature or ())}"
        )
    return layout._replace(
        height=image.height if layout.height < 0 else layout.height,
        width=image.width if layout.width < 0 else layout.width,
    )


def _recoloured(image: Image.Image, layout: ImageLayout, destination: Destination) -> Image.Image:
    mode = _MODES[layout.channels]
    if image.mode == mode and not image.info:  # which could name a transparent colour
        return image
    if image.mode == "LAB" or (image.mode == "F" and layout.channels == 4):
        raise InputError(f"its colours cannot be turned into {mode}; save it as 8-bit RGB")
    if image.mode == "F":
        return image
    if image.has_transparency_data and layout.channels < 4:
        image = image.convert("RGBA")
        if np.asarray(image.getchannel("A")).min() < 255:
            destination.note("alpha", "put a white background behind transparent pixels")
            image = _on_white(image)
    if layout.channels == 1 and Image.getmodebase(image.mode) != "L":
        destination.note("gray", "turned colour to gray")
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: Image.Image) -> Image.Image:
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)


def _fitted(image: Image.Image, size: Size, placement: Placement, destination: Destination) -> Array:
    """The pixels at the input's size, with axes of height, width and channels."""
    if image.size == size:
        return _pixels(image)
    options = destination.options
    _note_resize(image.size, size, destination)
    resize = _resize_as_tensorflow if options.interpolation == "tensorflow" else _resize_as_pillow
    if options.resize != "letterbox":
        return resize(image, size, placement.box)
    (left, top), inner = letterbox(image.size, size)
    bars = (top, size[1] - inner[1] - top), (left, size[0] - inner[0] - left), (0, 0)
    return np.pad(resize(image, inner, (0, 0, *image.size)), bars)


def _note_resize(own: Size, size: Size, destination: Destination) -> None:
    options, advice = destination.options, ""
    if options.resize is None and own[0] * size[1] != own[1] * size[0]:
        advice += "; --resize crop or letterbox would keep their proportions"
    if options.interpolation is None:
        advice += "; the filter is Pillow's, and --interpolation tensorflow gives TensorFlow's"
    if advice or options.resize is None:
        destination.note(f"size{advice}", f"resized {own[0]}x{own[1]} pixels to {size[0]}x{size[1]}{advice}")


def _resize_as_pillow(image: Image.Image, size: Size, box: tuple[float, float, float, float]) -> Array:
    """Bilinear with antialiasing: in shrinking, each result averages all the pixels that it covers."""
    box = *box[:2], min(box[2], image.width), min(box[3], image.height)
    return _pixels(image.resize(size, Image.Resampling.BILINEAR, box))


def _resize_as_tensorflow(image: Image.Image, size: Size, box: tuple[float, float, float, float]) -> Array:
    """As `tf.image.resize`: each result mixes the four pixels around its centre, and keeps its fraction."""
    pixels = _pixels(image)
    for axis, count, start, end in ((0, size[1], box[1], box[3]), (1, size[0], box[0], box[2])):
        last = pixels.shape[axis] - 1
        centres = np.clip(start + (np.arange(count) + 0.5) * (end - start) / count - 0.5, 0, last)
        before = centres.astype(np.intp)
        first, second = (
            pixels.take(at, axis).astype(np.float32) for at in (before, np.minimum(before + 1, last))
        )
        pixels = first + (second - first) * np.float32(centres - before).reshape(-1, *[1] * (2 - axis))
    return np.clip(pixels, 0, 255)


def _pixels(image: Image.Image) -> Array:
    is_deep = image.mode == "F"
    pixels = np.frombuffer(image.tobytes(), np.float32 if is_deep else np.uint8)
    return (np.clip(pixels, 0, 255) if is_deep else pixels).reshape(image.height, image.width, -1)
