"""The `circlet` process, also started by `python -m circlet`."""

import gc
import sys
from typing import NoReturn


def run_process() -> NoReturn:
    # Imports make few cycles but many objects. Collecting among them, and again at exit, would take a
    # fifth of a short command's time.
    gc.set_threshold(100_000)
    from circlet.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run_process()
