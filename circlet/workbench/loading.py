"""Loads a model to report on it, whether it can run or not."""

from circlet.interpreter.interpreter import ModelSource
from circlet.interpreter.runtime import Runtime
from circlet.limits import Limits
from circlet.schema import Model, load


def examine(model: ModelSource, limits: Limits) -> Runtime:
    """A runtime of its own, so that assumed shapes never reach one that runs."""
    return Runtime(model if isinstance(model, Model) else load(model, limits), limits=limits)
