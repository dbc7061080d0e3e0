"""What commands print: results on standard output, notes and progress on standard error."""

from __future__ import annotations

import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from circlet.errors import printable

_QUIET_SECONDS = 0.5
_SCREENFUL = 50
_Item = TypeVar("_Item")


def print_json(document: object) -> None:
    """Print strict JSON; see `circlet.workbench.files.strict_json`."""
    from circlet.workbench.files import strict_json

    print(strict_json.dumps(document, indent=2))


def print_text(text: str = "") -> None:
    """Print lines that may hold text from a model or a user."""
    shown = "\n".join(map(printable, text.split("\n")))
    encoding = sys.stdout.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print columns, never cut or wrapped. `align` has "<" (the default) or ">" for each."""
    cells = [list(headers), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (
            " " * (width - _width(cell)) + cell if side == ">" else cell + " " * (width - _width(cell))
            for cell, width, side in zip(row, widths, align.ljust(len(widths)), strict=True)
        )
        print_text("  ".join(padded).rstrip())


def print_records(records: Sequence[Mapping[str, object]]) -> None:
    """`print_table` for rows that all have the same keys. Numbers are rounded to be read."""
    print_table(list(records[0]), ([_cell(value) for value in record.values()] for record in records))


class Listing:
    """Prints a line for each of many things. A terminal gets only the first screenful, unless `is_whole`."""

    def __init__(self, is_whole: bool) -> None:
        self._room = sys.maxsize if is_whole or not sys.stdout.isatty() else _SCREENFUL

    def kept(self, items: Sequence[_Item]) -> Sequence[_Item]:
        """The first of `items`, as many as there is still room for."""
        room, self._room = max(self._room, 0), self._room - len(items)
        return items[:room]

    def print(self, lines: Sequence[str]) -> None:
        if kept := self.kept(lines):
            print_text("\n".join(map(printable, kept)))

    def close(self) -> None:
        """Says how many lines were left out, and makes room for another list."""
        if self._room < 0:
            print_text(f"... and {-self._room:,} more lines, which --all or a pipe shows")
        self._room = max(self._room, _SCREENFUL)


def print_notes(notes: Iterable[str]) -> None:
    """Say what was assumed or changed on the user's behalf."""
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done. A terminal shows a bar for long work."""
    started, done = time.monotonic(), 0
    show: Callable[[int], None] | None = None
    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done, show
            done += amount
            if show is None and time.monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
                show = stack.enter_context(_bar(description, total))
            if show is not None:
                show(done)

        yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Results that go to the same terminal are printed above the bar; those that go elsewhere are left alone.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)


def _cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value[:4])) + " ..." * (len(value) > 4)
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.6g}"
    return "" if value is None else str(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )
