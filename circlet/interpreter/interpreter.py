"""The public face of the runtime."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, get_args

import numpy as np

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.interpreter.runtime import Runtime
from circlet.kernels.api.profile import Numerics
from circlet.kernels.api.registry import Definition
from circlet.limits import Limits, out_of_memory
from circlet.pal import device
from circlet.pal.interface import Pal, reset
from circlet.pal.ir.views import Array, state
from circlet.pal.locks import fork_safe_lock
from circlet.pal.reference import ReferencePal
from circlet.schema import load
from circlet.schema.checks import require_callable
from circlet.schema.model import Model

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
        self.model = model if isinstance(model, Model) else load(model, limits)
        self.numerics, self.threads, self.limits = numerics, int(threads), limits
        self._pal, self._operators = pal, tuple(operators)
        lock = fork_safe_lock()
        with lock:  # so that a fork in another thread does not catch shared tables half made
            try:
                runtime = Runtime(self.model, _choose_pal(pal), numerics, self.threads, limits, operators)
            except MemoryError as error:
                raise out_of_memory("load the model") from error
        runtime.require_runnable()
        super().__init__(runtime, lock)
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
            self._runners[key] = Runner(self.runtime, self._lock, signature)
        return self._runners[key]

    def reset(self) -> None:
        """Put all state back to its initial value."""
        with self._lock:
            reset(self.runtime.context.state_buffers())

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            saved = {key: view.array.copy() for key, view in self.runtime.context.state.items()}
        settings = {
            "pal": self._pal,
            "numerics": self.numerics,
            "threads": self.threads,
            "limits": self.limits,
        }
        return {
            "settings": {"model": self.model.source, "operators": self._operators, **settings},
            "state": saved,
        }

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        Interpreter.__init__(self, **pickled["settings"])
        saved: dict[Hashable, Array] = pickled["state"]
        for key, array in saved.items():
            # State that loading does not make, because its shape was not known yet, starts from zeros.
            self.runtime.context.state.setdefault(key, state(np.zeros_like(array))).array[...] = array


def _check_settings(numerics: object, threads: object, limits: object, operators: object) -> None:
    if not isinstance(numerics, str) or numerics not in get_args(Numerics):
        raise InputError(f"numerics is 'tflm' or 'litert', not {numerics!r:.80}")
    if not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads is a whole number from 1 up, not {threads!r:.80}")
    if not isinstance(limits, Limits):
        raise InputError(f"limits is a circlet.Limits, not {limits!r:.80}")
    if not isinstance(operators, Sequence) or not all(isinstance(own, Definition) for own in operators):
        raise InputError("operators is a list of what circlet.custom's numpy_operator or define returns")
    for name, count in Counter(own.name for own in operators).items():
        if count > 1:
            raise InputError(f"operators holds {count} kernels for {quoted(name)}")


def _choose_pal(pal: str | Pal) -> Pal:
    if isinstance(pal, Pal):
        return pal
    name = pal if isinstance(pal, str) else None
    if name == "reference":
        return ReferencePal()
    if name == "native":
        from circlet.pal.native import NativePal

        return NativePal()
    if name in device.TARGETS:
        from circlet.pal.device.pal import DevicePal

        return DevicePal(pal)
    raise InputError(
        f"pal is 'native', 'reference', a device such as 'cortex-m4', or a Pal object, not {pal!r:.80}"
    )
