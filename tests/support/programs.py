"""Looks at what a model compiles to."""

import circlet
from circlet.pal.program import Repeat, While, all_steps


def single_program(model, inputs, **settings):
    """The one program that takes all of `inputs` to the outputs, or None if Python has to step in."""
    interpreter = circlet.Interpreter(model, pal="reference", **settings)
    executable = interpreter.runtime.executor(0).whole(tuple(inputs))
    return executable and executable.program


def loops(program):
    return [step for step in all_steps(program.steps) if isinstance(step, Repeat | While)]
