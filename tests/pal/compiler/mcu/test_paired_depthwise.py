"""Paired taps give the reference's sums, for every shape of window and type of input."""

import numpy as np
import pytest

from circlet.pal.ir.views import constant
from tests.support.devices import assert_same_on_device
from tests.support.programs import Draft


@pytest.mark.parametrize(
    ("dtype", "height", "width", "stride", "dilation"),
    [
        ("int8", 3, 3, 1, 1),
        ("int8", 3, 3, 2, 1),
        ("uint8", 5, 5, 1, 2),
        ("int16", 2, 3, 3, 1),
        ("int8", 1, 9, 1, 3),
        ("uint8", 4, 1, 1, 1),
        ("int8", 1, 2, 2, 1),
        ("int8", 6, 5, 1, 1),
    ],
)
def test_windows(dtype, height, width, stride, dilation):
    rng, pal, limits = np.random.default_rng(0), Draft(), np.iinfo(dtype)
    rows, columns, channels = 3, 7, 5
    extents = [(n - 1) * stride + (k - 1) * dilation + 1 for n, k in ((rows, height), (columns, width))]
    x = pal.input(dtype, *extents, channels)
    down, across, _ = x.strides
    windows = x.strided(
        (rows, columns, height, width, channels),
        (down * stride, across * stride, down * dilation, across * dilation, 1),
    )
    weights = constant(rng.integers(-255, 256, (height, width, channels), np.int16))
    bias = rng.integers(-999, 999, channels)
    pal.depthwise(pal.output(np.int32, rows, columns, channels), windows, weights, lambda total: total + bias)
    values = rng.integers(limits.min, limits.max, x.shape, dtype, endpoint=True)
    assert_same_on_device("cortex-m4", pal.program, values)
