"""What a compiled model offers its firmware, from which the header and an example are written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from circlet.interpreter.tensor_info import TensorInfo
from circlet.workbench.device.recording import Sound
from circlet.workbench.device.scores import Scores


class Interface(NamedTuple):
    model_hash: str
    numerics: str
    inputs: Sequence[TensorInfo]
    """With the shapes that were compiled, as are the outputs."""
    outputs: Sequence[TensorInfo]
    scores: Scores | None
    labels: Sequence[str]
    sound: Sound | None
    has_hook: bool
    has_self_test: bool

    @property
    def score_count(self) -> int:
        """A single score with two labels counts as two, as it does in `circlet run`."""
        count = math.prod(self.outputs[self.scores.position].shape) if self.scores else 0
        return 2 if (count, len(self.labels)) == (1, 2) else count

    def facts(self) -> str:
        """All that the header says beyond the code, so that no other header links with it."""
        shapes = [info.shape for info in (*self.inputs, *self.outputs)]
        scores = self.scores and (self.scores.position, self.scores.average)
        return repr((self.model_hash, shapes, scores, list(self.labels), self.sound and self.sound[1:]))
