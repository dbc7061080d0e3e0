"""The results of diff, inspect, plan and bench are one line at a prompt, and tables in a notebook."""

import numpy as np
import pytest

from circlet.workbench.bench import bench
from circlet.workbench.diff import diff
from circlet.workbench.inspection import inspect_model
from circlet.workbench.memory import plan_memory
from tests.support.comparisons import DIGITS, FLOAT, HURT, INT8, loaded

RESULTS = {
    "first divergence at node 3 (FULLY_CONNECTED)": lambda: diff(*loaded(FLOAT, HURT), DIGITS),
    "6 nodes, 4,108 bytes of weights": lambda: inspect_model(INT8),
    "activations need 544": lambda: plan_memory(INT8),
    "median of 2 run(s)": lambda: bench(*loaded(INT8), [np.zeros((1, 8, 8, 1), np.int8)], 0.01, runs=2),
}


@pytest.mark.parametrize("headline", RESULTS)
def test_a_result_is_short_and_has_a_table(headline):
    result = RESULTS[headline]()
    assert headline in repr(result)
    assert len(repr(result)) < 110
    assert ">hidden</td>" in result._repr_html_()
