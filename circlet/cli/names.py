"""Tensor names in tables. Converters join the names of all fused layers, which can fill several lines."""

_WIDTH = 40


def shortened(name: str) -> str:
    """The start of a name, which is where converters put the last of the fused layers."""
    return name if len(name) <= _WIDTH else f"{name[: _WIDTH - 3]}..."
