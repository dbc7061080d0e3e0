"""Lining scales up with an array."""

import numpy as np
import pytest

from circlet import ModelError
from circlet.schema.model import Quantization
from circlet.schema.shapes import lined_up

ALONG_AXIS_1 = Quantization(np.float32([1, 2, 3]), np.int64([4, 5, 6]), axis=1)


@pytest.mark.parametrize(
    ("shape", "leading", "expected"),
    [((2, 3, 4), 0, (3, 1)), ((2, None), 0, (3,)), ((9, 2, 3, 4, 5), 1, (3, 1, 1)), ((3, 4), -1, (3, 1))],
)
def test_scales_broadcast_along_their_axis(shape, leading, expected):
    assert [part.shape for part in lined_up(ALONG_AXIS_1, shape, leading)] == [expected] * 2


@pytest.mark.parametrize(("shape", "leading"), [((3, 2), 0), ((3,), 0), ((2, 3), 1), ((3,), -2)])
def test_mismatch_is_an_error(shape, leading):
    with pytest.raises(ModelError, match="has 3 scales"):
        lined_up(ALONG_AXIS_1, shape, leading)
