"""The scratch memory, in bytes, that ESP-NN's int8 kernels ask for. It depends on the CPU and the version."""

from __future__ import annotations

import math
from typing import NamedTuple

from circlet.workbench.tflite_micro.nodes import MicroNode, aligned
from circlet.workbench.tflite_micro.versions import NEWER_ESP_NN

_MAC16_BUDGET = 16384
_MAC16_PLANE_ROWS = 16
_S3_PADDED_BUDGET = 40 * 1024


class Convolution(NamedTuple):
    """A plain or depthwise convolution, as ESP-NN is told of it. Pairs are (height, width)."""

    image: tuple[int, ...]
    depth: int
    filter: tuple[int, ...]
    filter_depth: int
    out: tuple[int, ...]
    channels: int
    strides: tuple[int, int]
    leading: tuple[int, int]
    """The padding above and to the left. ESP-NN works out the rest."""

    @staticmethod
    def of(node: MicroNode) -> Convolution:
        x, weights, out = node.x.shape, node.weights.shape, node.out.shape
        strides = node.options["stride_h"], node.options["stride_w"]
        return Convolution(
            x[1:3], x[3], weights[1:3], weights[3], out[1:3], out[3], strides, node.leading_padding()
        )

    @property
    def trailing(self) -> tuple[int, ...]:
        """The padding below and to the right."""
        return tuple(
            max((self.out[n] - 1) * self.strides[n] + self.filter[n] - self.leading[n] - self.image[n], 0)
            for n in (0, 1)
        )

    @property
    def overhang(self) -> tuple[int, ...]:
        """ESP-NN 1.2.3's bound on `trailing`."""
        return tuple(self.out[n] * self.strides[n] + self.filter[n] - 1 - self.image[n] for n in (0, 1))

    @property
    def window(self) -> int:
        return math.prod(self.filter) * self.filter_depth

    @property
    def is_pointwise(self) -> bool:
        return self.filter == self.strides == (1, 1)

    @property
    def has_short_rows(self) -> bool:
        """Whether the ESP32-S3 gathers each window, since a row of it would not fill a vector."""
        return self.filter[1] * self.depth < 16 <= math.prod(self.filter) * self.depth

    def padded_pixels(self, *paddings: tuple[int, ...]) -> int:
        return math.prod(map(sum, zip(self.image, *paddings, strict=True)))


def scratch_size(node: MicroNode, vectors: str | None, version: str) -> int:
    """The scratch bytes of a CONV_2D, DEPTHWISE_CONV_2D or SOFTMAX."""
    is_newer = version == NEWER_ESP_NN
    if node.name == "SOFTMAX":
        return 2 * 256 * 4 + 16 if is_newer and vectors == "esp32-s3" else 4 * node.x.shape[:2][-1]
    layer, is_plain = Convolution.of(node), node.name == "CONV_2D"
    if vectors == "mac16" and is_newer:
        return _mac16_convolution(layer) if is_plain else _mac16_depthwise(layer)
    if vectors != "esp32-s3":
        return 0
    if is_plain:
        return _newer_s3_convolution(layer) if is_newer else _s3_convolution(layer)
    return _newer_s3_depthwise(layer) if is_newer else _s3_depthwise(layer)


def _mac16_convolution(layer: Convolution) -> int:
    """One filter and a band of windows as int16, and a sum for each window."""
    row = 2 * aligned(layer.window, 4)
    band = min((_MAC16_BUDGET - row - 32) // (row + 4), math.prod(layer.out))
    return (band + 1) * row + 4 * band + 20 if band > 0 and layer.depth == layer.filter_depth else 0


def _mac16_depthwise(layer: Convolution) -> int:
    """An int16 plane for each of a chunk of channels, and the sums of a band of rows."""
    (down, across), (rows, columns) = layer.strides, layer.out
    sums = 4 * columns * min((_MAC16_PLANE_ROWS - 3) // down + 1, rows)
    plane = 2 * _MAC16_PLANE_ROWS * ((columns - 1) * across + 3 + max(across - 2, 0))
    most = min((_MAC16_BUDGET - 4 - sums) // plane, layer.depth)
    if layer.filter != (3, 3) or most < 1:
        return 0
    chunk = math.ceil(layer.depth / math.ceil(layer.depth / most))
    return (aligned(chunk, 4) if aligned(chunk, 4) <= most else chunk) * plane + sums + 4


def _s3_convolution(layer: Convolution) -> int:
    """Aligned copies of the weights and a padded one of the input."""
    (height, width), depth, channels = layer.filter, layer.depth, layer.channels
    if layer.is_pointwise:
        pixels, padded_depth = math.prod(layer.image), aligned(depth, 8)
        return padded_depth * (pixels * (padded_depth != depth) + channels + 16 * (pixels >= 8)) + 64
    if layer.has_short_rows:
        return (channels + 1) * aligned(height * width * depth) + 4 * channels + 96
    overhang = tuple(max(size, 0) for size in layer.overhang)
    pixels = layer.padded_pixels(layer.leading, layer.leading) * any(layer.leading)
    pixels += layer.padded_pixels(overhang) * any(overhang)
    weights = height * (width * aligned(depth) + aligned(width * depth))
    return pixels * depth + (weights + 4) * channels + 64


def _newer_s3_convolution(layer: Convolution) -> int:
    depth, channels, pixels = layer.depth, layer.channels, math.prod(layer.out)
    if (groups := depth // layer.filter_depth) > 1:  # each group's input and output are copied
        group = layer._replace(depth=layer.filter_depth, channels=channels // groups)
        return (
            _newer_s3_convolution(group) + math.prod(layer.image) * group.depth + pixels * group.channels + 64
        )
    panel = 16 * 1024 + 64
    if layer.filter == (3, 3) and depth % 16 == 0 and channels >= 16:
        return 32 + (
            40 * layer.window + panel if pixels >= 16 else (channels + 1) * layer.window + 4 * channels
        )
    if layer.is_pointwise:
        transposed = 16 * aligned(depth, 8) * (pixels >= 8)
        return max(
            transposed + 64, 24 * depth + max(8 * channels + 64, panel * (depth * channels > 24 * 1024))
        )
    if layer.has_short_rows:
        return _s3_convolution(layer)
    padded = layer.padded_pixels(layer.leading, layer.trailing) * any(layer.leading + layer.trailing)
    return padded * depth + (layer.filter[0] * aligned(layer.filter[1] * depth) + 4) * channels + 64


def _s3_depthwise(layer: Convolution) -> int:
    """Padded or widened copies of the weights and the input."""
    depth, columns, weights, pixels = layer.depth, layer.image[1], layer.window, math.prod(layer.out)
    widened = 2 * (weights + math.prod(layer.image) * depth) + 32
    if layer.channels != depth:
        return widened if layer.channels // depth % 4 == 0 else 32
    if depth % 8:
        padded_depth = aligned(depth, 8)
        copies = 2 * padded_depth * (math.prod(layer.filter) + math.prod(layer.image))
        return copies + aligned(pixels * padded_depth) + 12 * padded_depth + 16 if depth > 3 else 32
    if layer.filter != (3, 3):
        return (
            widened if widened - 32 <= 48 * 1024 else 2 * (weights + layer.filter[0] * columns * depth) + 32
        )
    if depth % 16 == 0:
        padding = tuple(2 * size for size in layer.leading) if any(layer.leading) else layer.overhang
        padded = layer.padded_pixels(padding) * depth * any(padding)
        return weights + (padded if padded <= _S3_PADDED_BUDGET else 3 * (columns + padding[1]) * depth) + 16
    if depth == 8:
        return widened
    padded = layer.padded_pixels(layer.leading, layer.leading, tuple(max(size, 0) for size in layer.overhang))
    return aligned(depth) * (9 + padded + pixels) + 64


def _newer_s3_depthwise(layer: Convolution) -> int:
    depth, (height, width) = layer.depth, layer.filter
    if layer.channels != depth or depth % 8 or depth == 8:
        return _s3_depthwise(layer)
    if depth % 16 == 0 and width == layer.image[1] == layer.strides[1] == 1 and height <= 32:
        return 4 * depth + 2 * layer.window + 64
    if layer.filter != (3, 3):
        return _s3_depthwise(layer)
    if depth % 16:
        return _s3_depthwise(layer) + 12 * aligned(depth)
    padded = layer.padded_pixels(layer.leading, layer.trailing) * depth * any(layer.leading + layer.trailing)
    if padded <= _S3_PADDED_BUDGET:
        return layer.window + padded + 16
    row = (layer.image[1] + layer.leading[1] + layer.trailing[1]) * depth
    return layer.window + row * max((_S3_PADDED_BUDGET - layer.window - 32) // row, 3) + 32
