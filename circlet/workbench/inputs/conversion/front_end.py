"""Runs a preprocessor model over windows of sound, as firmware does before the model itself."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from circlet.errors import CircletError, InputError
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.conversion.converter import Converter
from circlet.workbench.inputs.conversion.sound import require_waveform_input
from circlet.workbench.inputs.destination import Destination


class FrontEnd:
    """Turns each `window` of sound into a frame of `features`. The model's input takes `frames` of those."""

    def __init__(self, source: ModelSource, destination: Destination) -> None:
        context, info = destination.runner.runtime.context, destination.info
        try:
            model = Interpreter(source, context.pal, context.numerics, limits=context.limits)
        except CircletError as error:
            raise type(error)(f"the front end: {error}") from None
        if (len(model.inputs), len(model.outputs)) != (1, 1):
            raise InputError(
                "a front end takes one input, a window of sound, and gives one output, its features"
            )
        self._model, (self._output,) = model, model.outputs
        self.input = Destination(model, 0, destination.options, is_sole=True)
        self.input.label, self.input.notes = "the front end", destination.notes
        require_waveform_input(self.input)
        self._converter = Converter(self.input)
        self._conversion = self._converter.choose("sound")
        self.window, self.features = math.prod(self.input.info.shape), math.prod(self._output.shape)
        self.dtype = self._output.dtype if self._output.quantization is None else np.dtype(np.float32)

        size = math.prod(info.shape)
        rows = {math.prod(info.shape[axis:]) for axis in range(len(info.shape))} - {1}
        is_flat = len(rows) <= 1
        if (
            not self.window * self.features * size
            or size % self.features
            or not (is_flat or self.features in rows)
        ):
            raise InputError(
                f"the front end gives frames of {self.features} values, which do not stack into the "
                f"{list(info.shape)} of {destination.label}"
            )
        if self.dtype.kind != "f" and info.dtype.kind == "f" and destination.options.values != "real":
            raise InputError(
                f"the front end gives {self.dtype} with no scale, but {destination.label} is {info.dtype}; "
                "use the model's own front end, or pass --values real if those are its real values"
            )
        self.frames = size // self.features

    def run(self, stacks: Iterable[Array]) -> Iterator[Array]:
        """The frames for one recording's windows. State, such as a noise estimate, starts afresh."""
        self._model.reset()
        for stack in stacks:
            windows = self._converter.convert(stack.reshape(-1, *self.input.info.shape), self._conversion)
            self._converter.refuse_heavy_clipping()
            for number, note in enumerate(self._converter.notes()):
                self.input.notes[f"front end {number}"] = note
            frames = np.array([self._model.run(window)[0] for window in windows])
            yield self._output.dequantize(frames)
