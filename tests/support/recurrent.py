"""Operands for the tests of recurrent layers."""

import numpy as np

from tests.support.models import const, random_values, result

FLOAT_TOLERANCE = {"atol": 3e-5, "rtol": 1e-4}
"""Sums run in another order, and each step feeds its rounding errors to the next."""


def variable(type, *shape, **details):
    return result(type, shape, variable=True, **details)


def real_weights(rng, type, *shape):
    """Within 0.6 of zero, as float32 or as hybrid codes. Old files call signed codes uint8."""
    if type == "float32":
        return const(random_values(rng, type, shape, -0.6, 0.6))
    return const(random_values(rng, "int8", shape, -127, 127).view(type), scale=rng.uniform(0.002, 0.0047))


def sequence_shape(time_major, batch, steps, features):
    return (steps, batch, features) if time_major else (batch, steps, features)


def calls(rng, op, count=3):
    """Inputs like those of the `OneOperator`, for several calls. The second call's are zeros."""
    return [
        [random_values(rng, x.dtype.name, x.shape) if call != 1 else np.zeros_like(x) for x in op.inputs]
        for call in range(count)
    ]
