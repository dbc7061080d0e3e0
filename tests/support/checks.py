"""Comparisons with a corpus case's expected outputs."""

import numpy as np


def assert_outputs_match(case, found, expected):
    assert [(array.dtype, array.shape) for array in found] == [
        (array.dtype, array.shape) for array in expected
    ]
    for ours, theirs in zip(found, expected, strict=True):
        if case.atol or case.rtol:
            np.testing.assert_allclose(ours.astype(np.float64), theirs, case.rtol, case.atol)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_case_passes(case, interpreter):
    assert case.steps
    for inputs, expected in case.steps:
        assert_outputs_match(case, interpreter.run(*inputs), expected)
