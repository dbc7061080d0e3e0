"""Builds a graph in which each operator takes the result of the one before it."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlet.pal.ir.views import Array
from circlet.schema.builder import SubgraphBuilder

_FFT_TYPES = {"float32": 0, "int16": 7}
"""The option T of SignalRfft, which is a member of the schema's TensorType."""


class Chain:
    def __init__(self, graph: SubgraphBuilder, name: str, type: str, shape: tuple[int, ...]) -> None:
        self.graph, self.type, self.shape = graph, type, shape
        self.last = graph.input(name, type, shape)

    def then(
        self,
        operator: str,
        name: str,
        *operands: int | Array | np.generic,
        type: str | None = None,
        shape: tuple[int, ...] | None = None,
        also: int | None = None,
        **options: Any,
    ) -> None:
        """Append an operator. `operands` are tensors or constants, and `also` is a second output.

        Its result, called `name`, has the type and shape of the last one unless others are given.
        """
        graph, self.type, self.shape = self.graph, type or self.type, shape or self.shape
        inputs = [self.last, *(each if isinstance(each, int) else graph.constant(each) for each in operands)]
        self.last = graph.tensor(self.type, self.shape, name=name)
        append = graph.custom if operator.startswith("Signal") else graph.operator
        append(operator, inputs, [self.last] if also is None else [self.last, also], **options)

    def reshape(self, name: str, *shape: int) -> None:
        self.then("RESHAPE", name, np.array(shape, np.int32), shape=shape)

    def fft(self, length: int) -> None:
        """To pairs of real and imaginary parts."""
        shape = (*self.shape[:-1], length + 2)
        self.then("SignalRfft", "spectrum", shape=shape, T=_FFT_TYPES[self.type], fft_length=length)
