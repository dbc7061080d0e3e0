"""The driver: the functions that are the same in every image, as LLVM IR.

builder   the helpers that the others are written with
control   runs the commands, and steers
entry     the way in from Python
resize    checks a new shape's guards, and works out its extents
"""

from __future__ import annotations

from typing import Any

from circlet.pal.compiler.cpu.driver.control import CONTROL, emit_control
from circlet.pal.compiler.cpu.driver.entry import emit_entry
from circlet.pal.compiler.cpu.driver.resize import emit_resize
from circlet.pal.compiler.target import Target

FUNCTIONS = ("run", "run_one", "assist", "resize", "enter", *CONTROL)


def emit_driver(module: Any, target: Target) -> None:
    emit_control(module, target)
    emit_resize(module)
    emit_entry(module)
