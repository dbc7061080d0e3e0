"""What a program is compiled for."""

from __future__ import annotations

from dataclasses import dataclass, field

from circlet.limits import Limits
from circlet.pal.compiler.target import Target
from circlet.pal.ir.program import Compute


@dataclass(frozen=True)
class Options:
    target: Target
    limits: Limits = field(default_factory=Limits)
    threads: int = 1
    opaque: tuple[type[Compute], ...] = ()
    """The primitives that Python will run. The first stage wraps their steps in `Opaque`."""
    samples: int = 1
    """With more, the result runs a block of that many samples, stacked along a new first axis."""
