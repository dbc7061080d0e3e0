"""The operators, in a package for each family. A module registers its kernels when it is imported."""

import importlib
import pkgutil
from functools import cache

from circlet.kernels.api.registry import OPERATORS, Definition

# A process imports only as far along these as its models need.
_MOST_COMMON = (
    "nn.fully_connected",
    "nn.convolution",
    "movement.reshape",
    "nn.pooling",
    "nn.softmax",
    "elementwise.add",
    "elementwise.quantize",
    "elementwise.logistic_tanh",
    "elementwise.activations",
    "elementwise.mul",
    "movement.pad",
    "movement.concatenation",
    "movement.slice",
    "nn.reductions",
    "movement.resize",
    "nn.transposed_convolution",
    "nn.detection",
)
_FAMILIES = ("elementwise", "movement", "nn", "control", "recurrent", "signal", "stablehlo")


def find_operator(name: str, is_custom: bool) -> Definition | None:
    """The definition of an operator that ships with circlet, if there is one."""
    for module in (*_MOST_COMMON, *_FAMILIES):
        if (name, is_custom) in OPERATORS:
            break
        _import_whole(module)
    return OPERATORS.get((name, is_custom))


def shipped_operators() -> dict[tuple[str, bool], Definition]:
    """All of them, by name and whether they are custom."""
    for family in _FAMILIES:
        _import_whole(family)
    return OPERATORS


@cache
def _import_whole(name: str) -> None:
    module = importlib.import_module(f"{__name__}.{name}")
    for inner in pkgutil.walk_packages(getattr(module, "__path__", ()), f"{module.__name__}."):
        importlib.import_module(inner.name)
