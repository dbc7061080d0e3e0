"""The `circlet` process, also started by `python -m circlet`."""

import gc
import os
import sys
from typing import NoReturn


def run_process() -> NoReturn:
    # Imports and a first compilation make many objects. Collecting them, then and at exit, would take a tenth
    # of a short command's time.
    gc.set_threshold(400_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115 - for the life of the process
    from circlet.cli import main

    status = main()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python flushes once more as it exits, and would complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run_process()
