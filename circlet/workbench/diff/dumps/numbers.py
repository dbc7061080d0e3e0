"""Numbers as firmware prints them: decimal or hexadecimal, between spaces or C's punctuation."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from circlet.errors import InputError
from circlet.pal.ir.views import Array

NUMBER = re.compile(
    r"(?i:(?:0x)?[0-9a-f]+|[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?f?|nan|inf))"
)
_SEPARATORS = str.maketrans(dict.fromkeys('",;[]{}\t\r\n\0', " "))
_INTEGERS = re.compile(r"[-0-9 ]*")
DOTS = re.compile(r"\.\.\.|\N{HORIZONTAL ELLIPSIS}")
"""They stand for values that were left out, after which none has a known place."""
_REMARK = re.compile(f"(?:#|{DOTS.pattern}).*")


def read_text(path: str) -> str:
    """A file's text. A serial port delivers stray bytes, and PowerShell redirects as UTF-16."""
    with open(path, "rb") as file:
        data = file.read()
    return data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig", "replace")


def spaced(text: str) -> str:
    """The text with spaces for its punctuation and line breaks, and without remarks."""
    return _REMARK.sub("", text).translate(_SEPARATORS)


def count_numbers(text: str) -> int | None:
    """How many numbers a `spaced` text has, or None if it has anything else."""
    words = text.split()
    is_plain = _INTEGERS.fullmatch(text) and "--" not in text and "- " not in f"{text} "  # quicker
    return len(words) if is_plain or all(map(NUMBER.fullmatch, words)) else None


def is_hexadecimal(texts: Sequence[str]) -> bool:
    """Whether the numbers are hexadecimal. Without 0x, it takes a letter or a padded byte to show it."""
    if not all(re.fullmatch(r"(?i)[0-9a-fx ]*", text) for text in texts):
        return False
    words = {word for text in texts for word in text.split()}
    if not all(map(str.isdecimal, words)):
        return True
    widths = set(map(len, words))
    is_padded = len(widths) == 1 and min(widths) % 2 == 0 and any(word[0] == "0" for word in words)
    if is_padded and min(widths) in (4, 6, 8) and max(map(int, words)) > 9:
        raise InputError("its padded numbers could be decimal or hexadecimal; drop the padding, or print 0x")
    return is_padded


def require_one_reading(texts: Sequence[str]) -> None:
    """Refuse bare digits in a hexadecimal log that may be decimal: all but bytes and padded words."""
    words = {word for text in texts for word in text.split()}
    if set(map(len, words)) not in ({2}, {4}, {8}, {16}) and any(1 < len(word) < 16 for word in words):
        raise InputError(
            "its numbers could be decimal, or hexadecimal like the others; print 0x before those"
        )


def parse_lines(texts: Sequence[str], dtype: np.dtype[Any], is_hex: bool) -> tuple[Array, list[int]]:
    """All their numbers, and how many each line has.

    Hexadecimal gives the bits of `dtype`. Decimal gives integers, unless any is written as a float.
    """
    try:
        if is_hex:
            rows = [_from_hexadecimal(text.lower().replace("0x", "").split(), dtype) for text in texts]
        elif all(_INTEGERS.fullmatch(text.replace("+", "")) for text in texts):
            rows = _from_decimal(texts, np.uint64 if dtype == np.uint64 else np.int64)
        else:
            rows = _from_decimal([re.sub(r"(?<=[0-9.])f\b", "", text) for text in texts], np.float64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"it holds something other than {dtype} numbers: {str(error)[:100]}") from None
    return np.concatenate(rows), [row.size for row in rows]


def printed_rounding(texts: Sequence[str]) -> float:
    """Half of the last decimal, if all numbers have as many: six from %f, or two from Arduino's print."""
    words = (word for text in texts for word in text.split() if not word.lstrip("+-").isalpha())
    decimals = {len(word.partition(".")[2]) if "e" not in word.lower() else 0 for word in words}
    return 0.5 * 10.0 ** -min(decimals) if len(decimals) == 1 and min(decimals) > 1 else 0.0


def _from_decimal(texts: Sequence[str], dtype: type[np.generic]) -> list[Array]:
    if all(map(str.strip, texts)):
        with suppress(ValueError):  # much faster, but only for lines of one length
            return list(np.loadtxt(texts, dtype, ndmin=2))
    return [np.array(text.split(), dtype) for text in texts]


def _from_hexadecimal(words: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """Bytes in memory order, apart or run together; or a word for each element."""
    width, bits = max(map(len, words), default=0), 8 * dtype.itemsize
    if width > 2:
        numbers = [int(word, 16) for word in words]
        # printf widens a negative element to an int.
        if width <= max(8, bits // 4) and all(n < 2**bits or 0 < 2**32 - n <= 2**bits // 2 for n in numbers):
            return np.array([number % 2**bits for number in numbers], f"u{dtype.itemsize}").view(dtype)
    return np.frombuffer(bytes.fromhex(" ".join(word.zfill(2) for word in words)), dtype)
