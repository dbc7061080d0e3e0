"""Runs a front end over windows of sound, as firmware does before the model itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from circlet.errors import CircletError, InputError
from circlet.interpreter.interpreter import Interpreter, ModelSource
from circlet.pal.ir.views import Array
from circlet.workbench.inputs.conversion.converter import Converter
from circlet.workbench.inputs.conversion.sound import require_waveform_input
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.framing import plan_framing, stated


class FrontEnd:
    """A model that turns each window of sound into a frame of features for the `destination`."""

    def __init__(self, source: ModelSource, destination: Destination) -> None:
        runtime, info, options = destination.runner.runtime, destination.info, destination.options
        try:
            model = Interpreter(source, runtime.pal, runtime.numerics, limits=runtime.limits)
        except CircletError as error:
            raise type(error)(f"the front end: {error}") from None
        overlaps = not (runtime.state or options.stack)
        self.framing = plan_framing(model.runtime.model, info.shape, options.hop, overlaps)
        self.rate = stated(model.runtime.model, "rate")
        if self.rate and options.rate not in (None, self.rate):
            raise InputError(f"the front end was written for {self.rate:,} Hz, not for --rate {options.rate}")
        self._model, (self._output,) = model, model.outputs
        self.input = Destination(model, 0, options, is_sole=True)
        self.input.label, self.input.notes = "the front end", destination.notes
        require_waveform_input(self.input)
        self._converter = Converter(self.input)
        self._conversion = self._converter.choose("sound")
        self.dtype = self._output.dtype if self._output.quantization is None else np.dtype(np.float32)
        if self.dtype.kind != "f" and info.dtype.kind == "f" and options.values != "real":
            raise InputError(
                f"the front end gives {self.dtype} with no scale, but {destination.label} is {info.dtype}; "
                "use the model's own front end, or pass --values real if those are its real values"
            )

    def run(self, stacks: Iterable[Array]) -> Iterator[Array]:
        """The frames for one recording's windows. State, such as a noise estimate, starts afresh."""
        model = self._model
        model.reset()
        for stack in stacks:
            windows = self._converter.convert(stack.reshape(-1, *self.input.info.shape), self._conversion)
            self._converter.refuse_heavy_clipping()
            for number, note in enumerate(self._converter.notes()):
                self.input.notes[f"front end {number}"] = note
            if model.runtime.state:
                frames = np.array([model.run(window)[0] for window in windows])
            else:
                (frames,) = model.run_batch(windows)
            yield self._output.dequantize(frames)
