"""Both sides get the same sample."""

import numpy as np

from circlet.workbench.comparing.shared_inputs import choose_samples
from circlet.workbench.diff import diff
from circlet.workbench.inputs import read_samples
from tests.support import commands
from tests.support.comparisons import (
    loaded,
)


def test_real_values_reach_the_float_model_unclipped_and_codes_are_dequantized():
    a, b = loaded(commands.identity(), commands.identity("int8", scale=0.5))
    for data, error in ((np.float32([[1, 2, 100]]), 36.5), (np.int8([[1, 2, 100]]), 0)):
        samples, source = choose_samples(a, b, lambda runner, data=data: read_samples(runner, [data]))
        assert diff(a, b, samples, source=source).layers[0].max_error == error
