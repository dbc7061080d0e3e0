"""The model input that a file is being read for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.schema.model_metadata import TensorMetadata, read_metadata
from circlet.workbench.inputs.options import ReadOptions


class Destination:
    """A model input, with the options for reading its files and the notes that this leaves."""

    def __init__(
        self,
        runner: Runner,
        position: int,
        options: ReadOptions,
        is_sole: bool,
        truth_key: str | None = None,
        takes_names: bool = False,
    ) -> None:
        self.runner, self.position, self.options = runner, position, options
        self.is_sole = is_sole
        """Its files are meant for no other input."""
        self.truth_key = truth_key
        """A column or array of its files that is not for the model."""
        self.takes_names = takes_names
        """Classes are being read in place of inputs, so strings will do as well as numbers."""
        self.info = runner.inputs[position]
        self.label = f"input {quoted(self.info.name) if self.info.name else position}"
        self.notes: dict[str, str] = {}
        self.sound_rate: int | None = None
        """The sample rate of its first recording, which the others must share."""
        self.headings: dict[frozenset[str], list[str]] = {}
        """The order in which each set of named columns first came, which later tables must share."""
        self._positions: dict[str, int | None] = {}

    @cached_property
    def metadata(self) -> TensorMetadata:
        metadata = read_metadata(self.runner.runtime.model)
        if metadata.fault:
            self.note("metadata", metadata.fault)
        return metadata.of_tensor(self.runner.subgraph_index, self.info.index)

    def note(self, topic: str, text: str) -> None:
        """Tell the user, once for each topic however many files there are."""
        self.notes.setdefault(topic, f"{self.label}: {text}")

    def check_size(self, nbytes: int) -> None:
        limits = self.runner.runtime.limits
        if nbytes > limits.tensor_bytes:
            limits.check("tensor_bytes", nbytes, f"the byte size of the data for {self.label}")

    def choose(self, keys: Sequence[str], key: str | None) -> str:
        """Which of a file's named arrays is this input's. `key` is the user's own choice."""
        keys = [name for name in keys if name != self.truth_key]
        if key is not None:
            matches = [key] if key in keys else []
        elif len(keys) == 1 and self.is_sole and self.position_of(keys[0]) in (None, self.position):
            matches = list(keys)
        elif sorted(keys) == sorted(f"arr_{position}" for position in range(len(self.runner.inputs))):
            matches = [f"arr_{self.position}"]  # numpy.savez's names for arrays given in order
        else:
            matches = [name for name in keys if self.position_of(name) == self.position]
        if len(matches) != 1:
            held = ", ".join(map(quoted, keys[:12])) + (", ..." if len(keys) > 12 else "")
            raise InputError(
                f"it has no array named {quoted(key or self.info.name)}; it holds {held or 'nothing'}. "
                "Pick one with FILE:KEY, or with NAME=FILE:KEY for each input"
            )
        unread = [name for name in keys if self.position_of(name) is None]
        if key is None and unread and matches[0] not in unread:
            self.note("unread", f"read {quoted(matches[0])}, and left out {quoted(', '.join(unread))}")
        return matches[0]

    def position_of(self, name: str) -> int | None:
        """Which input has this name, if any."""
        if name not in self._positions:
            try:
                self._positions[name] = self.runner.input_position(name)
            except InputError:
                self._positions[name] = None
        return self._positions[name]
