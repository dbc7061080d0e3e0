"""What the graphs of one interpreter share: settings, state, budget and compiler.

Nothing here refers back to a graph, so an interpreter holds no reference cycle and is freed at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from circlet.errors import CircletError, ModelError, Origin, UnsupportedError
from circlet.interpreter.images import Images
from circlet.interpreter.state import State
from circlet.kernels import find_operator
from circlet.kernels.api.budget import Budget
from circlet.kernels.api.profile import Profile
from circlet.kernels.api.registry import Definition
from circlet.limits import Limits
from circlet.numerics import Numerics
from circlet.pal.interface import Compiler, Pal
from circlet.schema.model import Model


class Context:
    """Kernels see it as their `Environment`."""

    def __init__(
        self,
        model: Model,
        make_pal: Callable[[], Pal],
        numerics: Numerics,
        threads: int,
        limits: Limits,
        operators: Sequence[Definition],
        state: State,
        images: Images | None,
    ) -> None:
        self.model, self.numerics, self.profile = model, numerics, Profile(numerics, model.format)
        self._make_pal, self.threads, self.limits = make_pal, threads, limits
        self.own_operators = {(own.name, own.is_custom): own for own in operators}
        self.takes_symbols = images is not None or (self.pal.takes_symbols and not operators)
        """Whether extents may be symbolic. The kernels of custom operators are promised plain integers."""
        self.budget = Budget(limits, len(model.source))
        self.state, self.images = state, images
        self.resources: dict[tuple[str, str], int] = {}
        self.problems: dict[Origin, CircletError] = {}
        """Why the model cannot run."""
        self.is_loading = True
        self._state_bytes = 0

    @cached_property
    def pal(self) -> Pal:
        """Made on first use, since the native one imports the compiler, which stored images do not need."""
        return self._make_pal()

    def definition(self, name: str, is_custom: bool) -> Definition | None:
        return self.own_operators.get((name, is_custom)) or find_operator(name, is_custom)

    def note_problem(self, origin: Origin, error: CircletError) -> None:
        # A copy, since the error's traceback leads back here.
        self.problems.setdefault(origin, error.as_kind(type(error)))

    def require_runnable(self) -> None:
        """Raise one error that lists every problem. It is a ModelError if any of them is."""
        found = self.problems
        problems = [found[origin] for origin in sorted(found, key=lambda at: (at.subgraph, at.node))]
        if len(problems) == 1:
            raise problems[0].as_kind(type(problems[0]))
        if problems:
            kind = ModelError if any(isinstance(p, ModelError) for p in problems) else UnsupportedError
            heading = f"the model cannot run, for {len(problems)} reasons:"
            raise kind("\n  ".join([heading, *map(str, problems)]))

    @cached_property
    def compile(self) -> Compiler:
        return self.pal.compiler(self.threads, self.limits)

    def reserve_state(self, nbytes: int) -> None:
        self._state_bytes += nbytes
        self.limits.check("arena_bytes", self._state_bytes, "the byte size of the model's state")
