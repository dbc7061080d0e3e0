"""Looks at which code an interpreter runs, which no result shows."""

import time


def runs_exact_code(runner, *inputs):
    """After one more call, which switches to whatever has arrived."""
    executable = runner._whole(inputs)
    runner.run(*inputs)
    return any(variant.shapes == tuple(x.shape for x in inputs) for variant in executable._exact)


def until(condition, seconds=100):
    """Call `condition` until it holds."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
    return result
