"""Gives a result a short `repr`, and a table in a notebook."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from circlet.errors import printable

_MOST_ROWS = 50
_LONGEST_TEXT = 200


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Iterable[Sequence[object]]


def table_of(records: Sequence[Mapping[str, object]]) -> Table:
    """A table of records that all have the same keys."""
    return Table(list(records[0]) if records else [], (list(record.values()) for record in records))


class Result:
    """A base for what a command's function returns. It suits dataclasses, and leaves any `__str__` alone."""

    def __init_subclass__(cls) -> None:
        # `dataclass` writes its own long repr unless the class itself has one.
        if "__repr__" not in vars(cls):
            cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    def _headline(self) -> str:
        """The result in one line."""
        raise NotImplementedError

    def _tables(self) -> Iterable[Table]:
        return ()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {_shown(self._headline())}>"

    def _repr_html_(self) -> str:
        return "\n".join([_element("p", self._headline()), *map(_table_html, self._tables())])


def _table_html(table: Table) -> str:
    if not (rows := list(table.rows)):
        return ""
    lines = ["".join(_element("th", header) for header in table.headers)]
    lines += ["".join(_element("td", cell) for cell in row) for row in rows[:_MOST_ROWS]]
    rest = _element("p", f"and {len(rows) - _MOST_ROWS:,} more rows") if len(rows) > _MOST_ROWS else ""
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>{rest}"


def _element(tag: str, value: object) -> str:
    import html

    # Notebooks typeset what stands between dollar signs, unless it has one of these classes.
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{html.escape(_shown(value))}</{tag}>'


def _shown(value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return printable(text[:_LONGEST_TEXT]) + "..." * (len(text) > _LONGEST_TEXT)
