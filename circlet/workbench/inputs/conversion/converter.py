"""Chooses how a file's numbers become an input's values, and converts them. It refuses to guess."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array, type_name
from circlet.workbench.inputs.blocks import Content
from circlet.workbench.inputs.conversion.pixels import (
    black_and_white,
    blue_first,
    image_layout,
    metadata_clips_most,
)
from circlet.workbench.inputs.conversion.quantizing import Quantizer, real_range
from circlet.workbench.inputs.conversion.sound import takes_pcm
from circlet.workbench.inputs.destination import Destination


class Normalization(NamedTuple):
    """Pixels are mapped to `pixel_range`, if there is one. Then values become (value - mean) / std."""

    pixel_range: tuple[float, ...] | None
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Conversion(NamedTuple):
    units: Literal["own", "real", "pixel codes", "pcm", "unknown"]
    """The input's own values (codes, if it is quantized); real values; pixels that are one code each;
    sound to be made 16-bit; or codes or real values, which only the numbers can settle."""
    normalization: Normalization | None = None
    swaps_colours: bool = False


class Converter:
    """Turns stacks of samples into an input's type, and counts what that loses."""

    def __init__(self, destination: Destination) -> None:
        self._destination, self._info, self._options = destination, destination.info, destination.options
        self._quantizer = Quantizer(destination.runner, self._info) if self._info.quantization else None
        self._layout = image_layout(self._info)
        self._channel_axis = -3 if self._layout is not None and self._layout.channels_first else -1
        self._chosen: dict[Content, Conversion] = {}
        self._sound_values = self._too_loud = 0

    def choose(self, content: Content) -> Conversion:
        """What the flags, the input and the kind of file call for."""
        if content not in self._chosen:
            has_colours = self._layout is not None and self._layout.channels > 1
            swaps = has_colours and self._options.bgr
            self._chosen[content] = self._choose(content)._replace(swaps_colours=swaps)
        return self._chosen[content]

    def obeyed(self, content: Content) -> set[str]:
        """The options that have an effect on the conversion of such content."""
        units, normalization, swaps_colours = self.choose(content)
        effects = {
            "values=codes": units in ("own", "pcm") and self._info.dtype.kind != "f",
            "values=real": units != "pcm",
            "bgr": swaps_colours,
            **dict.fromkeys(("pixel_range", "mean", "std"), normalization is not None),
        }
        return {option for option, has_effect in effects.items() if has_effect}

    def settle(self, content: Content, values: Array) -> Conversion:
        """What `choose` gives, but with known units, judging by the first `values` of a file."""
        if (conversion := self.choose(content)).units != "unknown":
            return conversion
        if values.size and _is_whole(values):
            least, most = values.min().item(), values.max().item()
            (low, high), (real_low, real_high) = self._info.tensor.type.code_range, real_range(self._info)
            if low <= least <= most <= high or not real_low <= least <= most <= real_high:
                hint = ", or --pixel-range BLACK WHITE if they are pixels" * (0 <= least <= most <= 255)
                raise InputError(
                    f"its whole numbers, from {least:g} to {most:g}, could mean several things to "
                    f"{self._destination.label}, whose {self._info.tensor.type} codes stand for "
                    f"{real_low:.4g} to {real_high:.4g}; pass --values codes or --values real{hint}"
                )
        return conversion._replace(units="real")

    def convert(self, stack: Array, conversion: Conversion) -> Array:
        if conversion.swaps_colours:
            stack = blue_first(stack, self._channel_axis)
        if conversion.normalization is not None:
            stack = self._normalized(stack, conversion.normalization)
        if conversion.units == "pixel codes":
            levels = stack if stack.dtype == np.uint8 else np.rint(stack).astype(np.uint8)
            stack = (levels ^ 0x80).view(np.int8) if self._info.dtype == np.int8 else levels
        elif conversion.units == "pcm":
            self._sound_values += int(np.count_nonzero(stack))
            self._too_loud += int(np.count_nonzero(np.abs(stack) > 1))
            stack = np.rint(np.clip(stack, -1, 32767 / 32768) * 32768.0)
        if conversion.units == "real":
            return (self._quantizer or self._info).quantize(stack)
        return self._as_own(stack)

    def refuse_heavy_clipping(self) -> None:
        """Raise if most values so far have clipped, unless the user has said what the numbers mean."""
        options, quantizer, label = self._options, self._quantizer, self._destination.label
        if 2 * self._too_loud > self._sound_values:
            raise InputError(f"most of the sound for {label} lies beyond -1 to 1; scale it to that range")
        said = options.values, options.pixel_range, options.mean, options.std
        if quantizer and quantizer.clips_most and all(option is None for option in said):
            low, high = real_range(self._info)
            remedy = "--values codes if they are codes, --pixel-range or --mean and --std to scale them"
            remedy = remedy if options.front_end is None else "the --front-end that it was trained with"
            raise InputError(
                f"most values for {label}, which run from {quantizer.least:g} to {quantizer.most:g}, would "
                f"clip to its range of {low:.4g} to {high:.4g}; pass {remedy}, or --values real to clip them"
            )

    def notes(self) -> list[str]:
        notes = []
        if self._too_loud:
            notes.append(f"clipped {self._too_loud:,} value(s) of sound beyond -1 to 1, to fit 16 bits")
        if self._quantizer is not None and self._quantizer.values:
            low, high = real_range(self._info)
            notes.append(
                f"quantized {self._quantizer.values:,} real values to {self._info.tensor.type}; "
                f"{self._quantizer.clipped:,} clipped to its range of {low:.4g} to {high:.4g}"
            )
            least, most = self._quantizer.least, self._quantizer.most
            if self._quantizer.values >= 64 and 0 < 128 * (most - least) < high - low:
                notes.append(
                    f"the values span only {least:g} to {most:g}; check that they are scaled as it expects"
                )
        return [f"{self._destination.label}: {note}" for note in notes]

    def _choose(self, content: Content) -> Conversion:
        kind, dtype = (content, None) if isinstance(content, str) else ("array", content)
        if kind == "sound":
            return Conversion("pcm" if takes_pcm(self._destination) else "real")
        info, options, coding = self._info, self._options, self._info.quantization
        if kind != "pixels" and info.dtype.kind != "f" and options.values == "codes":
            return Conversion("own")
        is_real = options.values == "real"
        is_own_type = dtype is not None and type_name(dtype) == type_name(info.dtype)
        # Of several inputs, the flags for pixels are meant for those that get pixels.
        if kind == "pixels" or dtype == np.uint8 or len(self._destination.runner.inputs) == 1:
            stated = self._stated_normalization((0, 255) if kind == "pixels" and is_real else None)
            if stated and not stated.pixel_range and kind == "pixels":
                stated = self._in_place_of_metadata(stated)
            if stated and not stated.pixel_range and coding and is_own_type and not is_real:
                raise InputError(
                    f"--mean and --std would have no effect on {dtype} codes; "
                    "if they are real values, pass --values real"
                )
            if stated:
                return Conversion("real", stated)
        if is_own_type and not is_real:
            return Conversion("own")
        metadata = self._destination.metadata
        are_bytes = dtype == np.uint8 and self._layout is not None and not is_real
        if kind == "pixels" or (are_bytes and metadata.mean and metadata.std):
            return self._choose_for_pixels()
        if metadata.mean and not is_real:
            self._destination.note(
                "mean", "took the values to be normalized already; if not, pass --mean and --std"
            )
        if coding is None:
            if are_bytes and info.dtype.kind == "f" and self._layout and self._layout.channels == 3:
                self._destination.note("bytes", "took bytes as values of 0 to 255; --pixel-range scales them")
            return Conversion("own")
        codes_are_values = (coding.scale == 1).all() and not coding.zero_point.any()
        is_float = dtype is not None and dtype.kind == "f"
        return Conversion("real" if is_real or is_float or codes_are_values else "unknown")

    def _stated_normalization(self, default_range: tuple[float, float] | None) -> Normalization | None:
        pixel_range, mean, std = self._options.pixel_range, self._options.mean, self._options.std
        if pixel_range is not None and np.shape(pixel_range) != (2,):
            raise InputError("--pixel-range takes two numbers, for black and white")
        pixel_range = default_range if pixel_range is None else tuple(pixel_range)
        if pixel_range is None and mean is None and std is None:
            return None
        return Normalization(pixel_range, _by_channel(mean, 0), _by_channel(std, 1))

    def _in_place_of_metadata(self, stated: Normalization) -> Normalization:
        """--mean and --std replace those of the metadata, if they are clearly in its units of 0 to 255."""
        metadata = self._destination.metadata
        mean = metadata.mean if self._options.mean is None else stated.mean
        std = metadata.std if self._options.std is None else stated.std
        is_small = 0 < max(mean, default=0) <= 1 or max(std, default=0) <= 1
        if is_small or not (metadata.mean and metadata.std):
            raise InputError("--mean and --std need --pixel-range, such as 0 1 or 0 255, for their units")
        self._destination.note("pixels", f"normalized pixels of 0 to 255 by {_described(mean, std)}")
        return Normalization((0, 255), mean, std)

    def _choose_for_pixels(self) -> Conversion:
        """The conversion of pixels whose range no flag states: by the input's scale, or by the metadata."""
        destination, info, metadata = self._destination, self._info, self._destination.metadata
        described, is_refuted = _described(metadata.mean, metadata.std), metadata_clips_most(destination)
        if is_refuted:
            destination.note(
                "refuted", f"ignored the metadata's {described}, by which most pixels would clip"
            )
        if ends := black_and_white(destination):
            if info.quantization is not None:
                low, high = info.tensor.type.code_range
                destination.note(
                    "pixels", f"pixels are codes {low} to {high}, meaning {ends[0]:.4g} to {ends[1]:.4g}"
                )
            return Conversion("pixel codes")
        if metadata.mean and metadata.std and not is_refuted:
            destination.note("pixels", f"normalized pixels by {described}, from the model's metadata")
            return Conversion("real", Normalization((0, 255), metadata.mean, metadata.std))
        span = " with codes for {:.4g} to {:.4g}".format(*real_range(info)) if info.quantization else ""
        span += f" (its metadata's {described} would clip most pixels)" * is_refuted
        raise InputError(
            f"{destination.label} is {info.tensor.type}{span}, which does not show what range of pixels the "
            "model was trained on; pass --pixel-range 0 1, -1 1 or 0 255, and any --mean and --std"
        )

    def _normalized(self, stack: Array, normalization: Normalization) -> Array:
        pixel_range, axis = normalization.pixel_range, self._channel_axis
        channels = stack.shape[axis] if stack.ndim > 1 else 1
        mean, std = (np.reshape(values, (-1, *[1] * (-1 - axis))) for values in normalization[1:])
        if not {len(mean), len(std)} <= {1, channels}:
            raise InputError(f"--mean and --std take one value, or one for each of the {channels} channel(s)")
        if not (np.isfinite([*(pixel_range or ()), *mean.flat, *std.flat]).all() and std.all()):
            raise InputError("--pixel-range, --mean and --std must be finite, and --std cannot be 0")
        black, white = pixel_range or (0, 255)

        def normalized(values: Array) -> Array:
            real = values.astype(np.float64)
            with np.errstate(all="ignore"):
                return np.asarray(
                    ((real * (white - black) / 255 + black if pixel_range else real) - mean) / std
                )

        if stack.dtype == np.uint8 and stack.ndim > 1:  # each channel has only 256 results
            table = normalized(np.arange(256).reshape(-1, *[1] * mean.ndim)).reshape(256, -1).T
            offsets = 256 * np.arange(len(table)).reshape(-1, *mean.shape[1:])
            return table.astype(np.result_type(np.float32, self._info.dtype)).take(stack + offsets)
        if pixel_range and stack.size and not 0 <= stack.min() <= stack.max() <= 255:
            raise InputError(f"pixels run from 0 to 255, not from {stack.min():g} to {stack.max():g}")
        return normalized(stack)

    def _as_own(self, stack: Array) -> Array:
        info = self._info
        if info.quantization is not None and stack.dtype != info.dtype and stack.size:
            low, high = info.tensor.type.code_range
            if not _is_whole(stack) or not low <= stack.min().item() <= stack.max().item() <= high:
                raise InputError(
                    f"{info.tensor.type} codes are whole numbers from {low} to {high}, unlike these values "
                    f"from {stack.min():g} to {stack.max():g}; for real values, pass --values real"
                )
            stack = stack.astype(info.dtype)
        return info.accept(stack, batched=True)


def _by_channel(values: object, default: float) -> tuple[float, ...]:
    return tuple(np.asarray(default if values is None else values, np.float64).ravel().tolist())


def _described(mean: tuple[float, ...], std: tuple[float, ...]) -> str:
    return "mean {} and std {}".format(*(",".join(f"{value:g}" for value in each) for each in (mean, std)))


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool((np.trunc(values) == values).all())
