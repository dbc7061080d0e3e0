"""Finds outputs that stay the same while the inputs vary. Such an output passes almost any wrong model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlet.errors import quoted
from circlet.interpreter.runner import Runner
from circlet.pal.interface import Arrays
from circlet.pal.ir.views import Array
from circlet.workbench.codes import code_sources, quantization_of
from circlet.workbench.golden.tolerance import Tolerance, distance


class Variety:
    """Compares every sample with the first. Outputs that are within the tolerance count as the same."""

    def __init__(self, runner: Runner, tolerance: Tolerance) -> None:
        self._infos, self._tolerance, sources = runner.outputs, tolerance, code_sources(runner)
        self._codes = [quantization_of(sources.get(info.index, info.tensor)) for info in self._infos]
        self._first: tuple[Arrays, Arrays] | None = None
        self._inputs_vary = False
        self._constant = list(range(len(self._infos)))

    def add(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Take in the next stacks of samples."""
        if self._first is None:
            self._first = tuple(x[:1].copy() for x in inputs), tuple(y[:1].copy() for y in outputs)
        first_inputs, first_outputs = self._first
        self._inputs_vary = self._inputs_vary or any(
            _exceeds(first, stack, np.array(0)) for first, stack in zip(first_inputs, inputs, strict=True)
        )
        self._constant = [
            n
            for n in self._constant
            if not _exceeds(
                first_outputs[n], outputs[n], self._tolerance.allowed(first_outputs[n], self._codes[n])
            )
        ]

    @property
    def is_constant(self) -> bool:
        """Whether different inputs have all given one result."""
        return self._inputs_vary and len(self._constant) == len(self._infos)

    def notes(self) -> list[str]:
        return [
            f"output {quoted(self._infos[n].name)} is the same for every input, within the tolerance, "
            "so a wrong model could pass"
            for n in (self._constant if self._inputs_vary else ())
        ]


def _exceeds(first: Array, stack: Array, allowed: Array) -> bool:
    return first.shape[1:] != stack.shape[1:] or bool((distance(first, stack) > allowed).any())
