"""Arrays of numbers in C source, as `xxd -i` writes them and as firmware holds models and test inputs.

This is no C compiler: it finds initializers, and reads those whose elements are plain literals. Of the
preprocessor it knows only `#if 0` and `#if 1`.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from circlet.errors import InputError, quoted

# An unclosed string or comment matches too, which keeps the search linear.
_STRING = r'"(?:\\.|[^"\\\n])*"?'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_INITIALIZER = re.compile(rf'(?:=|(?<=\]))\s*(\{{[^;]*|(?:(?="){_STRING}\s*)+)', re.DOTALL)
_BYTE_ESCAPE = re.compile(r"""\\(?:x[0-9a-fA-F]{2}(?![0-9a-fA-F])|[0-3]|[4-7](?![0-7]{2})|[abfnrtv\\'"\n])""")
_DECLARATOR = re.compile(r"\b(\w+)\s*\[|<[\w: ]*(?:int8_t|char)(?:,[^<>]*)?>\s*(\w+)\s*$")
"""The name of an array, or of a `std::array` or `std::vector` of bytes."""
_LONGEST_DECLARATION = 300
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|ifdef|ifndef|elif|else|endif)\b(.*)", re.MULTILINE)
_TRUTH = {"0": False, "false": False, "1": True, "true": True}
_ALIGNMENT = re.compile(r"align\w{0,20}(?:\s*[(=]\s*([1-9][0-9]{0,8})\b)?", re.IGNORECASE)
"""As in `alignas(16)`, `__attribute__((aligned(16)))`, `DATA_ALIGN_ATTRIBUTE` and IAR's pragma."""
_ALIGNING_MACRO = re.compile(r"#[ \t]*define[ \t]+(\w+)\b[^\n]{0,200}align", re.IGNORECASE)
_INTEGER = re.compile(r"([-+]?)\s*(0[xX][0-9a-fA-F]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,19})[uUlL]{0,3}")
_REAL = re.compile(r"([-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+))[fFlL]?")


@dataclass(frozen=True)
class CArray:
    name: str
    """Empty for a list that stands alone."""
    declaration: str
    """What comes before the name, such as "const int8_t"."""
    initializer: str
    alignment: int | None = 1
    """The bytes that it is declared to be aligned to: 1 if nothing is declared, None if a macro has them."""

    def values(self) -> NDArray[Any]:
        """The elements in order, as written: int64 if all are integers, or else float64."""
        if self.initializer.startswith('"'):
            return np.frombuffer(self._string(), np.uint8).astype(np.int64)
        if self.initializer.count("{") != self.initializer.count("}"):
            raise InputError(f"{self.label} is cut off: its braces do not match")
        # C allows a comma before each closing brace.
        flat = re.sub(r",\s*(?=\})", "", self.initializer).replace("{", " ").replace("}", " ")
        elements = flat.strip().removesuffix(",").split(",") if flat.strip() else []
        numbers = {element: self._number(element.strip()) for element in dict.fromkeys(elements)}
        dtype = np.int64 if all(isinstance(number, int) for number in numbers.values()) else np.float64
        return np.fromiter(map(numbers.__getitem__, elements), dtype, len(elements))

    @property
    def label(self) -> str:
        return f"the C array {quoted(self.name)}" if self.name else "the C array"

    def _number(self, literal: str) -> int | float:
        if match := _REAL.fullmatch(literal):
            return float(match[1])
        if match := _INTEGER.fullmatch(literal):
            sign, digits = match.groups()
            number = int(sign + digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
            if -(2**63) <= number < 2**63:
                return number
        raise InputError(f"{self.label} holds {quoted(literal)}, which is no plain number")

    def _string(self) -> bytes:
        pieces = [piece[1:-1] for piece in re.findall(_STRING, self.initializer, re.DOTALL)]
        if any("\\" in _BYTE_ESCAPE.sub("", piece) for piece in pieces):
            raise InputError(f"{self.label} holds an escape sequence that is no byte")
        return "".join(codecs.decode(piece.encode(), "unicode_escape") for piece in pieces).encode("latin-1")


def find_arrays(source: str) -> Iterator[CArray]:
    """Each array that `source` initializes. Without any, a bare list of numbers counts as one."""
    source = re.sub(r"\\\r?\n", "", source)  # a backslash continues a line
    text = "".join(_live_parts(_STRING_OR_COMMENT.sub(lambda match: match[1] or " ", source)))
    aligning_macros = set(_ALIGNING_MACRO.findall(text))
    start, is_bare = 0, True
    for match in _INITIALIZER.finditer(text):
        before = text[max(start, match.start() - _LONGEST_DECLARATION) : match.start()]
        before = re.sub(r"(?m)^\s*#\s*pragma\s+data_alignment\s*=\s*(\w+)", r"alignas(\1)", before)
        statement = re.split("[;{}]", re.sub(r"(?m)^\s*#.*", "", before))[-1]
        start, is_bare = match.end(), False
        if declarator := _DECLARATOR.search(statement):
            group = 1 if declarator[1] else 2
            declaration, rest = statement[: declarator.start(group)], statement[declarator.end() :]
            alignment = _alignment(f"{declaration} {rest.partition(']')[2]}", aligning_macros)
            yield CArray(declarator[group], " ".join(declaration.split()), match[1].strip(), alignment)
    if is_bare and re.match(r"[\s{]*[-+.]*[0-9]", text):
        yield CArray("", "", text.strip().removesuffix(";"))


def _live_parts(text: str) -> Iterator[str]:
    """`text` without the branches that `#if 0` or `#if 1` rules out. Other conditions stay as they are."""
    # For each open `#if`: whether its surroundings are live, a branch was surely taken, and all is known.
    levels: list[tuple[bool, bool, bool]] = []
    start, is_live = 0, True
    for directive in _CONDITIONAL.finditer(text):
        word, truth = directive[1], _TRUTH.get(directive[2].strip("() \t\r"))
        if is_live:
            yield text[start : directive.start()]
        if word.startswith("if"):
            levels.append((is_live, False, True))
        outer, is_taken, is_known = levels.pop() if levels else (True, False, False)
        if word == "endif":
            is_live = outer
        else:
            truth = word == "else" or truth
            is_live = outer and not is_taken and truth is not False
            is_known = is_known and (is_taken or truth is not None)
            levels.append((outer, is_taken or truth is True, is_known))
        if outer and not is_known:  # so that an initializer with such a branch is refused
            yield directive[0]
        start = directive.end()
    if is_live:
        yield text[start:]


def _alignment(specifiers: str, aligning_macros: set[str]) -> int | None:
    stated = _ALIGNMENT.findall(re.sub(_STRING, "", specifiers))
    if any(stated):
        return max(int(number) for number in stated if number)
    return None if stated or aligning_macros & set(re.findall(r"\w+", specifiers)) else 1
