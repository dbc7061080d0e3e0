"""What the two pipelines share: the type of a pass, and running a list of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

from circlet.pal.compiler.options import Options
from circlet.pal.ir.program import Program

OptionsT = TypeVar("OptionsT", bound=Options)
Pass: TypeAlias = Callable[[Program, OptionsT], Program]
"""Either a *rewrite*, which is optional and changes no result, or a required *stage*."""


def run_passes(program: Program, options: OptionsT, passes: Iterable[Pass[OptionsT]]) -> Program:
    for run_pass in passes:
        program = run_pass(program, options)
    return program
