"""How Python and generated code talk.

An image's words are 64 bits each. They start with an `Entry`, and go on with the *commands*: instructions,
each the address of a function followed by its arguments. The function is called with its own instruction and
the *frame*, and returns the next instruction, or null to stop. All that a run changes is in the frame, and an
operand's address is a slot of the frame plus an offset, so threads share the commands.
"""

from __future__ import annotations

import enum

WORD = 8
LINE_WORDS = 16
"""Words that threads write are this far apart, so that they share no cache line or pair of lines."""
MAX_THREADS = 32
FUEL = 50_000_000
"""Roughly the cycles that loops may run before Python gets a chance to see Ctrl-C."""
BLOCKS = (256, 128, 64, 16)
"""The numbers of samples that one pass may compute together. Each takes an image, so they are few."""
WORTH_A_THREAD_CYCLES = 400_000
"""Waking a thread takes tens of microseconds."""


class Slot(enum.IntEnum):
    """The fixed words of a frame."""

    STATUS = 0
    RESUME = 1
    """The instruction to start from, or the one that stopped the run."""
    FUEL = 2
    ITERATIONS = 3
    SAMPLES = 4
    """How many samples of a batch are left, this one included."""
    TEAM = 5
    """The address of the words that helper threads watch, or 0."""
    ZERO = LINE_WORDS
    """The base of absolute addresses."""
    WORK = LINE_WORDS + 1
    ARRAYS = LINE_WORDS + 2
    """The inputs, then the outputs, then state. Loop counters and moving bases follow."""


class Team(enum.IntEnum):
    """The words that helper threads watch."""

    ACTIVE = 0
    JOB = LINE_WORDS
    """The fork instruction that is running."""
    PENDING = 2 * LINE_WORDS
    CLAIMS = 3 * LINE_WORDS
    """A line for each part of the job: 1 until a thread takes it."""


class Status(enum.IntEnum):
    DONE = 0
    PAUSED = 1
    PYTHON_STEP = 2
    ENDLESS = 3
    FAILED_CHECK = 4
    """Plus the check's number within its step."""


class Entry(enum.IntEnum):
    """The words that describe a program to the Python entry point."""

    FRAME = 0
    COMMANDS = 1
    INPUTS = 2
    OUTPUTS = 3
    ARRAY_TYPE = 4
    NONE = 5
    RESUME = 6
    """The Python function that finishes a run which stopped early."""
    CYCLES = 7
    """A rough cost of one call."""
    CREDIT = 8
    """What is left of the cycles after which Python wants to see a call."""
    WORK_BYTES = 9
    CAPACITY = 10
    """The working memory that the frame has."""
    SCRIPT = 11
    """The address of the resize script."""
    IS_STALE = 12
    """An open axis has changed since the script last passed."""
    SAMPLES = 13
    ARRAYS = 14
    """For each input, then each output: its dtype's address, a bit for each open axis, rank and extents."""


class Resize(enum.IntEnum):
    """The instructions of a resize script."""

    ADD = 0
    MULTIPLY = 1
    QUOTIENT = 2
    MAXIMUM = 3
    AT_LEAST = 4
    """A guard, as is the next."""
    DIFFERENT = 5
    END = 6
