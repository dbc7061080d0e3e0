"""The size of the activation arena that the tflite-micro wheel plans, which it only prints.

Run as a script, this file loads each model that it is given and has the wheel print its allocations.
"""

import re
import subprocess
import sys


def head_sizes(models, folder):
    """For each model's bytes: activations and kernel scratch, without the runtime's own structures."""
    from tests.support import peers  # here, because the child process cannot import it

    peers.require("tflite_micro")
    paths = [folder / f"{number}.tflite" for number in range(len(models))]
    for path, model in zip(paths, models, strict=True):
        path.write_bytes(model)
    printed = subprocess.run([sys.executable, "-I", __file__, *paths], capture_output=True, text=True)
    sizes = [int(size) for size in re.findall(r"Arena allocation head (\d+) bytes", printed.stderr)]
    assert len(sizes) == len(models), printed.stderr[-2000:]
    return sizes


if __name__ == "__main__":
    from tflite_micro.python.tflite_micro import runtime

    for path in sys.argv[1:]:
        runtime.Interpreter.from_file(path, arena_size=2**25).print_allocations()
