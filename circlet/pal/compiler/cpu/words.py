"""The words of an image while they are being written."""

from __future__ import annotations

from circlet.pal.image.abi import WORD
from circlet.pal.image.format import Base


class Words:
    def __init__(self) -> None:
        self.values: list[int] = []
        """Some may be symbolic."""
        self.bases: dict[int, int] = {}
        """For each word that is an address, the `Base` that it counts from."""

    def __len__(self) -> int:
        return len(self.values)

    def add(self, *values: int) -> int:
        """Append words, and give the position of the first."""
        self.values += values
        return len(self.values) - len(values)

    def add_address(self, base: int, offset: int) -> int:
        self.bases[len(self.values)] = base
        return self.add(offset)

    def point_at(self, position: int, destination: int) -> None:
        """Make the word at `position` the address of another word."""
        self.values[position], self.bases[position] = WORD * destination, Base.WORDS
