"""Has helper threads stand by, during a call, for the parts of each large step."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from circlet.pal.image.abi import LINE_WORDS, MAX_THREADS, WORD, Slot, Team
from circlet.pal.interface import Arrays, Shortcut
from circlet.pal.ir.constants import address_of, aligned_bytes
from circlet.pal.runtime.frame import Frame


def with_team(enter: Shortcut, frame: Frame) -> Shortcut:
    helpers = frame.resources.helpers
    words = aligned_bytes((Team.CLAIMS + MAX_THREADS * LINE_WORDS) * WORD).view(np.int64)
    frame.words[Slot.TEAM] = address_of(words)

    def assist(part: int) -> None:
        frame.loaded.function("assist", 3)(frame.address, address_of(words), part)

    def enter_with_team(inputs: tuple[Any, ...]) -> Arrays | None:
        try:
            words[Team.ACTIVE] = 1
            for helper in range(helpers.count):
                helpers.post(helper, partial(assist, helper + 1))
            return enter(inputs)
        finally:
            words[Team.ACTIVE] = 0

    return enter_with_team
