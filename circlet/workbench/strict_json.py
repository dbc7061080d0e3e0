"""JSON that any parser accepts: the numbers that JSON lacks become "NaN", "Infinity" and "-Infinity"."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def dumps(document: object, indent: int | None = None) -> str:
    """`document`, which may hold dataclasses and NumPy values, as ASCII text."""
    return json.dumps(_plain(document), indent=indent, allow_nan=False)


def dumps_rows(stack: np.ndarray[Any, Any]) -> list[str]:
    """`dumps` of each row, but quickly."""
    rows = stack.tolist()
    # Python prints lists of finite numbers as JSON does.
    return list(map(str if stack.dtype.kind in "iuf" and np.isfinite(stack).all() else dumps, rows))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        is_finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if is_finite else _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value
