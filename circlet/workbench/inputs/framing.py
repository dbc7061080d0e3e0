"""The rule by which sound becomes a model's inputs through a front end, on the host and on a board.

Window k is the `window` samples of sound from sample `k * hop` on. The front end turns it into frame k, of
`features` values. Input n of the model is the `frames` frames from frame `n * stride` on, oldest first.
Nothing is padded, and the state of both models starts afresh with each recording.
"""

from __future__ import annotations

import json
import math
from typing import NamedTuple

from circlet.errors import InputError, ModelError
from circlet.schema import Model

ENTRY = "CIRCLET_FRONT_END"
"""The metadata in which `circlet front-end` states the rate and hop, as a JSON object."""


class Framing(NamedTuple):
    window: int
    hop: int
    features: int
    frames: int
    stride: int

    @property
    def span(self) -> int:
        """The samples of sound behind one input."""
        return (self.frames - 1) * self.hop + self.window

    @property
    def period(self) -> int:
        """The samples of sound from one input to the next."""
        return self.stride * self.hop


def plan_framing(front_end: Model, input_shape: tuple[int, ...], hop: int | None, overlaps: bool) -> Framing:
    """The framing that fills a model's input of that shape. Without a `hop`, the front end must state one.

    If inputs may overlap, each new frame gives one. They may not for a model with state, or with --stack.
    """
    graph = front_end.subgraphs[0]
    if (len(graph.inputs), len(graph.outputs)) != (1, 1):
        raise InputError("a front end takes one input, a window of sound, and gives one output, its features")
    window, features = (math.prod(graph.tensors[index].shape) for index in (*graph.inputs, *graph.outputs))
    size = math.prod(input_shape)
    row_sizes = {math.prod(input_shape[axis:]) for axis in range(len(input_shape))} - {1}
    if not window * features * size or size % features or not (len(row_sizes) <= 1 or features in row_sizes):
        raise InputError(
            f"the front end gives frames of {features} values, which do not stack into the model's input "
            f"of {list(input_shape)}"
        )
    if not (hop := hop or stated(front_end, "hop")):
        raise InputError("--front-end needs --hop N, the sound samples from one of its windows to the next")
    frames = size // features
    return Framing(window, hop, features, frames, 1 if overlaps else frames)


def stated(front_end: Model, name: str) -> int | None:
    """The "rate" or "hop" that a front end was written for, if it says."""
    if ENTRY not in front_end.metadata:
        return None
    try:
        value = json.loads(front_end.metadata[ENTRY])[name]
    except (ValueError, LookupError, TypeError, RecursionError):
        value = None
    if type(value) is not int or not 0 < value < 2**31:
        raise ModelError(f"the front end's metadata {ENTRY} is damaged: it has no {name}")
    return value


def stated_entry(rate: int, hop: int) -> bytes:
    return json.dumps({"rate": rate, "hop": hop}).encode()
