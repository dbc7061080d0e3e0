"""What the executables of one interpreter share. They never run at once, so that includes working memory."""

from __future__ import annotations

from circlet.limits import Limits
from circlet.pal.ir.constants import aligned_bytes
from circlet.pal.ir.views import Array
from circlet.pal.runtime.threads import Helpers


class Resources:
    def __init__(self, threads: int, limits: Limits) -> None:
        self.limits = limits
        self.helpers = Helpers(threads - 1)
        self.expected_samples = 1
        """How many samples the caller says are coming, in one call or in several."""
        self._blocks: dict[int, Array] = {}

    def work(self, nbytes: int, thread: int) -> Array:
        """Working memory for a call, or for one thread of a batch."""
        held = len(self._blocks.get(thread, ()))
        if thread not in self._blocks or held < nbytes:
            # Older programs keep the block that they have, so grow by doubling. Untouched pages are free.
            self._blocks[thread] = aligned_bytes(max(nbytes, 2 * held))
        return self._blocks[thread]
