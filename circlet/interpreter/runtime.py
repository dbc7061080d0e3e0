"""What the entry points of one interpreter share: the model, its settings, its state and its graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from circlet.errors import InputError
from circlet.interpreter.images import Entries, Images, Recipe
from circlet.interpreter.state import State
from circlet.limits import Limits, out_of_memory
from circlet.numerics import Numerics
from circlet.pal import device
from circlet.pal.image.format import Image
from circlet.pal.interface import Pal
from circlet.pal.ir.views import Buffer
from circlet.pal.locks import fork_safe_lock
from circlet.pal.runtime.executable import Variant
from circlet.schema.model import Model

if TYPE_CHECKING:
    from circlet.interpreter.context import Context
    from circlet.interpreter.executor import Executor
    from circlet.interpreter.graph import Graph
    from circlet.kernels.api.registry import Definition

T = TypeVar("T")


class Runtime:
    """The graphs are bound to kernels on first use, which a start from stored images never reaches.

    What is wrong with them goes to the context's `problems`, so any model can be inspected.
    """

    def __init__(
        self,
        model: Model,
        pal: str | Pal = "reference",
        numerics: Numerics = "tflm",
        threads: int = 1,
        limits: Limits = Limits(),  # noqa: B008 - immutable
        operators: Sequence[Definition] = (),
        entries: Entries | None = None,
    ) -> None:
        """With `entries`, the PAL is the native one and runs images that the cache may hold."""
        self.model, self.numerics, self.threads, self.limits = model, numerics, threads, limits
        self.pal, self.operators = pal, operators
        self.lock = fork_safe_lock()
        self.state: State = {}
        self.images = Images(entries, self.state, limits) if entries else None
        self._graphs: list[Graph] = []

    @property
    def is_bound(self) -> bool:
        return bool(self._graphs)

    @property
    def graphs(self) -> list[Graph]:
        with self.lock:  # also so that a fork in another thread does not catch shared tables half made
            if not self._graphs:
                from circlet.interpreter.context import Context
                from circlet.interpreter.loading import bind_graphs

                make_pal = partial(_chosen_pal, self.pal, self.images)
                settings = self.numerics, self.threads, self.limits, self.operators, self.state, self.images
                try:
                    self._graphs = bind_graphs(Context(self.model, make_pal, *settings))
                except MemoryError as error:
                    raise out_of_memory("load the model") from error
            return self._graphs

    @property
    def context(self) -> Context:
        return self.graphs[0].context

    def state_buffers(self) -> list[Buffer]:
        return [view.buffer for view in self.state.values()]

    def remembered(self, compute: Callable[[], T], *name: object) -> T:
        """A fact that takes the kernels to learn, from the cache if it is there. It must be JSON."""
        with self.lock:
            return self.images.entries.remembered(compute, *name) if self.images else compute()

    def executor(self, subgraph: int, wanted: Sequence[int]) -> Executor:
        from circlet.interpreter.executor import Executor

        return Executor(self.graphs[subgraph], wanted)

    def compile_exact(self, recipe: Recipe, variant: Variant) -> tuple[Image, Sequence[Buffer]]:
        return self.executor(recipe.subgraph, recipe.wanted).segments.compile_exact(recipe, variant)


def _chosen_pal(pal: str | Pal, images: Images | None) -> Pal:
    if isinstance(pal, Pal) and not images:
        return pal
    name = pal if isinstance(pal, str) else None
    if name == "reference":
        from circlet.pal.reference import ReferencePal

        return ReferencePal()
    if images or name == "native":
        from circlet.pal.native import NativePal

        return NativePal(images.entries.settings.target if images else None)  # the one in their keys
    if name and name in device.TARGETS:
        from circlet.pal.device.pal import DevicePal

        return DevicePal(name)
    choices = "'native', 'reference', a device such as 'cortex-m4', or a Pal object"
    raise InputError(f"pal is {choices}, not {pal!r:.80}")
