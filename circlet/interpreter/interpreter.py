"""The public face of the runtime."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.images import Entries, Settings
from circlet.interpreter.runner import Runner
from circlet.interpreter.runtime import Runtime
from circlet.interpreter.state import adopt, initial_value, layout_of
from circlet.limits import Limits, out_of_memory
from circlet.numerics import Numerics
from circlet.pal.interface import Pal, reset
from circlet.pal.ir.views import state
from circlet.pal.runtime.settings import named_target, usable_threads
from circlet.schema.checks import require_callable
from circlet.schema.model import Model
from circlet.schema.reader import parse
from circlet.schema.source import is_on_disk, read_source

if TYPE_CHECKING:
    from circlet.kernels.api.registry import Definition

ModelSource = Model | str | os.PathLike[str] | bytes | bytearray | memoryview


class Interpreter(Runner):
    """Runs a .circle or .tflite model.

    Args:
        model: a path, the file's bytes, or what `circlet.load` returned.
        pal: "native", "reference", a device such as "cortex-m4" to emulate, or a `Pal` of your own.
        numerics: whose integers to reproduce: "tflm" (TFLite Micro) or "litert" (its reference kernels).
        threads: how many cores a batch or one large inference may use. Results do not depend on it.
        limits: bounds on what the model may ask for.
        operators: custom operators, for this interpreter alone.

    Raises:
        ModelError: the file is invalid.
        UnsupportedError: it needs something that is not implemented; the message lists every such node.
    """

    def __init__(
        self,
        model: ModelSource,
        pal: str | Pal = "native",
        numerics: Numerics = "tflm",
        threads: int = 1,
        *,
        limits: Limits = Limits(),  # noqa: B008 - immutable
        operators: Sequence[Definition] = (),
    ) -> None:
        _check_settings(numerics, threads, limits, operators)
        self.numerics, self.threads, self.limits = numerics, int(threads), limits
        data, on_disk = _contents(model, limits)
        entries = None
        if _is_plain_native(pal) and not operators:
            target = named_target(getattr(pal, "target", None))
            entries = Entries(
                data, on_disk, Settings(numerics, target, usable_threads(self.threads), vars(limits))
            )
        known_state = entries.read("state") if entries else None  # which shows that it passed every check
        has_run = known_state is not None
        self.model = model if isinstance(model, Model) else parse(data, limits, on_disk, has_run)
        runtime = Runtime(self.model, pal, numerics, self.threads, limits, tuple(operators), entries)
        if known_state is not None:
            adopt(runtime.state, known_state)
        else:
            runtime.context.require_runnable()
            if entries:
                entries.write(layout_of(runtime.state), "state")
        super().__init__(runtime)
        self._runners: dict[str, Runner] = {}

    @property
    def signatures(self) -> tuple[str, ...]:
        """The keys that `signature` takes."""
        return tuple(signature.key for signature in self.model.signatures)

    def signature(self, key: str) -> Runner:
        """A named entry point, with the signature's names for its inputs and outputs. State is shared."""
        if not isinstance(key, str) or key not in self.signatures:
            known = ", ".join(map(quoted, self.signatures)) or "none"
            raise InputError(f"the model has no signature {quoted(str(key))}; it has {known}")
        if key not in self._runners:
            signature = self.model.signatures[self.signatures.index(key)]
            require_callable(signature, self.model)
            self._runners[key] = Runner(self.runtime, signature)
        return self._runners[key]

    def reset(self) -> None:
        """Put all state back to its initial value."""
        with self._lock:
            reset(self.runtime.state_buffers())

    def __getstate__(self) -> dict[str, Any]:
        names = "pal", "numerics", "threads", "limits", "operators"
        settings = {name: getattr(self.runtime, name) for name in names} | {"model": self.model.source}
        with self._lock:
            views = self.runtime.state.items()
            initial = {key: array for key, view in views if (array := initial_value(view)).any()}
            return {"settings": settings, "state": {k: v.array.copy() for k, v in views}, "initial": initial}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        Interpreter.__init__(self, **pickled["settings"])
        for key, array in pickled["state"].items():  # loading makes no state whose shape is still unknown
            initial = pickled.get("initial", {}).get(key, np.zeros_like(array))
            self.runtime.state.setdefault(key, state(initial)).array[...] = array


def _check_settings(numerics: object, threads: object, limits: object, operators: object) -> None:
    if not isinstance(numerics, str) or numerics not in get_args(Numerics):
        raise InputError(f"numerics is 'tflm' or 'litert', not {numerics!r:.80}")
    if not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads is a whole number from 1 up, not {threads!r:.80}")
    if not isinstance(limits, Limits):
        raise InputError(f"limits is a circlet.Limits, not {limits!r:.80}")
    if isinstance(operators, list | tuple) and not operators:
        return
    from circlet.kernels.api.registry import Definition

    if not isinstance(operators, Sequence) or not all(isinstance(own, Definition) for own in operators):
        raise InputError("operators is a list of what circlet.custom's numpy_operator or define returns")
    for name, count in Counter(own.name for own in operators).items():
        if count > 1:
            raise InputError(f"operators holds {count} kernels for {quoted(name)}")


def _contents(model: ModelSource, limits: Limits) -> tuple[bytes, bool]:
    """The model's bytes, and whether they are on disk."""
    if isinstance(model, Model):
        return model.source, model.is_on_disk
    try:
        return read_source(model, limits), is_on_disk(model)
    except MemoryError as error:
        raise out_of_memory("load the model") from error


def _is_plain_native(pal: object) -> bool:
    """Whether another process would compile the same images. A subclass may do anything."""
    if isinstance(pal, str):
        return pal == "native"
    return type(pal).__module__ == "circlet.pal.native" and vars(pal).keys() <= {"target"}
