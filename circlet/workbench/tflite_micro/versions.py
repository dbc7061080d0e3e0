"""The versions of TFLite Micro that firmware is built with, and what the older ones lack.

The rest of this package describes the current version. An older library is that, less the changes made
since its sources were copied. Dates and commits are from the history of TFLite Micro's repository.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from circlet.workbench.tflite_micro.nodes import (
    WEIGHTED,
    Kind,
    MicroNode,
    elements,
    scale,
    scale_count,
    zero_point,
)

KernelSet: TypeAlias = Literal["reference", "cmsis-nn", "esp-nn"]

WHEEL = "0.dev20261023182759"
OLDER_ESP_NN, NEWER_ESP_NN = ESP_NN_VERSIONS = ("1.2.3", "406825b")
"""ESP-IDF picks any ESP-NN that esp-tflite-micro accepts, unless the project pins one. 1.2.3 is `d45b843`.
The newer one stands for `406825b` on the ESP32-S3, and `f56492b` on the ESP32."""


class Library(NamedTuple):
    """A distribution of TFLite Micro."""

    sources: tuple[tuple[str, str], ...]
    """The name and version of each package that it stands for."""
    date: str
    """The date of the TFLite Micro sources that it holds."""
    kernels: KernelSet | None = None
    """The kernels that it always links, if it leaves no choice."""
    optimized: tuple[str, ...] | None = None
    """The operators that those kernels replace, if fewer than today."""
    has_static_memory: bool = True
    """Whether it defines TF_LITE_STATIC_MEMORY, which makes the runtime's structures smaller."""
    source_suffix: str = ".cc"


CURRENT = Library((("TFLite Micro", "90b983c"),), "2026-08-20")
CURRENT_KERNELS: dict[KernelSet, tuple[str, str]] = {
    "reference": ("tflite-micro wheel", WHEEL),
    "cmsis-nn": ("CMSIS-NN", "4ab83cc"),
    "esp-nn": ("esp-tflite-micro", "1.4.0"),
}
ARDUINO = Library(
    (("Arduino_TensorFlowLite", "2.4.0-ALPHA"), ("Chirale_TensorFlowLite", "2.0.0")),
    "2023-02-01",  # a little before either
    "cmsis-nn",
    (
        "ADD",
        "AVERAGE_POOL_2D",
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
        "MAX_POOL_2D",
        "MUL",
        "SOFTMAX",
        "SVDF",
    ),
    has_static_memory=False,
    source_suffix=".cpp",
)
LIBRARIES = {
    "current": CURRENT,
    "esp-tflite-micro-1.3.7": Library((("esp-tflite-micro", "1.3.7"),), "2026-05-11", "esp-nn"),
    "esp-tflite-micro-1.3.5": Library((("esp-tflite-micro", "1.3.5"),), "2025-11-17", "esp-nn"),
    "esp-tflite-micro-1.3.4": Library((("esp-tflite-micro", "1.3.4"),), "2025-09-01", "esp-nn"),
    "esp-tflite-micro-1.3.3": Library((("esp-tflite-micro", "1.3.3.1"),), "2025-01-14", "esp-nn"),
    "arduino": ARDUINO,
}
"""By the name that `--library` takes, from the newest to the oldest."""


class Change(NamedTuple):
    """Something that TFLite Micro gained or mended."""

    date: str
    commit: str | None
    """None where only running Arduino's library has shown it. The date is then just after that library's."""
    operators: str
    case: str = ""
    """Which of their nodes it concerns: a type of the data, or one of `_CASES`."""
    before: Kind = "refused"
    """What becomes of such a node without it."""
    kernels: KernelSet | None = None
    """The only set of kernels that it concerns, or None for all."""

    def concerns(self, node: MicroNode) -> bool:
        name = "Signal" if node.name.startswith("Signal") else node.name
        if name not in self.operators.split():
            return False
        return _CASES[self.case](node) if self.case in _CASES else self.case in ("", node.type)

    def subject(self, node: MicroNode) -> str:
        return f"{node.name} {self.case}" if self.case in _CASES else f"{self.case} {node.name}".lstrip()

    def failure(self, node: MicroNode) -> str:
        """What a library without the change would do."""
        action = {"refused": "refuse", "differs": "give other values for", "risk": "risk an overflow in"}
        return f"{action[self.before]} {self.subject(node)}"


def _broadcasts(node: MicroNode) -> bool:
    return node.x.shape != node.input(1).shape


_CASES: dict[str, Callable[[MicroNode], bool]] = {
    "in integers": lambda n: n.type != "float32",
    "in int8 with a batch": lambda n: n.type == "int8" and n.x.shape[0] > 1,
    "in int8 with groups": lambda n: n.type == "int8" and n.weights.shape[3] != n.x.shape[3],
    "in int8 with per-channel scales": lambda n: n.type == "int8" and scale_count(n.weights) > 1,
    "in int8 with per-tensor scales": lambda n: n.type == "int8" and scale_count(n.weights) == 1,
    "in int16 with per-channel scales": lambda n: n.type == "int16" and scale_count(n.weights) > 1,
    "in int16 with per-tensor scales": lambda n: n.type == "int16" and scale_count(n.weights) == 1,
    "in int16 with an int32 bias": lambda n: (n.type, n.bias_type) == ("int16", "int32"),
    "in int16 without a bias": lambda n: n.type == "int16" and n.bias is None,
    "in int16 with broadcasting": lambda n: n.type == "int16" and _broadcasts(n),
    "in integers with a fused activation": lambda n: (
        bool(scale(n.out)) and n.type != "float32" and n.activation_clamps
    ),
    "with broadcasting above rank 4": lambda n: len(n.out.shape) > 4 and _broadcasts(n),
    "with a zero point in its weights": lambda n: bool(zero_point(n.weights)),
    "with compressed constants": lambda n: bool(n.compressed),
    "with adj_x": lambda n: n.options["adj_x"],
    "with half-pixel centres, by a fraction": lambda n: (
        n.options["half_pixel_centers"]
        and any(n.out.shape[axis] % max(n.x.shape[axis], 1) for axis in (1, 2))
    ),
    "over more than two axes": lambda n: elements(n.input(1)) > 2,
    "of single values": lambda n: elements(n.out) == 1,
}
_UNDATED = "2023-02-28", None
_WEIGHTED = " ".join(WEIGHTED)

CHANGES = (
    Change("2023-02-14", "35899fbaf", "MUL", "in int16 with broadcasting", "differs"),
    Change(*_UNDATED, "AVERAGE_POOL_2D MAX_POOL_2D", "int16"),
    Change(*_UNDATED, "AVERAGE_POOL_2D MAX_POOL_2D", "in int8 with a batch", "differs", "cmsis-nn"),
    Change(*_UNDATED, "CONV_2D", "in int8 with groups", "differs", "cmsis-nn"),
    Change(*_UNDATED, "ADD MUL", "with broadcasting above rank 4"),
    Change("2023-03-01", "dd8564729", "UNIDIRECTIONAL_SEQUENCE_LSTM", "in integers", "differs"),
    Change("2023-03-02", "cf34a2a60", "RSQRT", "int16"),
    Change("2023-03-06", "a4dc63912", "SQUARED_DIFFERENCE", "int16"),
    Change("2023-03-22", "69ada1118", "SLICE", "bool"),
    Change("2023-03-30", "e87b788f2", "ADD", "int32"),
    Change("2023-04-18", "b7a857ea7", "MEAN SUM", "in integers", "differs"),
    Change("2023-06-01", "78b4040c8", "SELECT_V2", "of single values"),
    Change("2023-07-26", "aa945a0fc", "EMBEDDING_LOOKUP"),
    Change("2023-08-23", "e01fdf05a", "Signal"),
    Change("2023-09-06", "5d542d7ed", "BATCH_MATMUL"),
    Change("2023-10-02", "13564c778", "CAST", "uint32"),
    Change("2023-10-02", "6da4e7575", "DIV", "int32"),
    Change(
        "2023-10-09",
        "a6e6ea182",
        "FULLY_CONNECTED",
        "with a zero point in its weights",
        "differs",
        "cmsis-nn",
    ),
    Change("2024-01-22", "324ae1eab", "CAST", "bool"),
    Change("2024-04-29", "e5e230552", "CONV_2D", "in int16 with an int32 bias", "differs", "cmsis-nn"),
    Change("2024-05-09", "5e4e51bbe", "CONV_2D", "in int16 without a bias", "refused", "cmsis-nn"),
    Change("2024-05-24", "be11bd79e", "EXPAND_DIMS", "int16"),
    Change("2024-09-09", "19aaea85e", "MAXIMUM MINIMUM", "int16"),
    Change("2024-09-26", "ef2179ce0", "RELU6", "int16"),
    Change("2024-09-27", "47b545074", "FULLY_CONNECTED", "in int8 with per-channel scales", "differs"),
    Change(
        "2024-12-16",
        "b1d8a0802",
        f"{_WEIGHTED} ASSIGN_VARIABLE CONCATENATION",
        "with compressed constants",
        "differs",
    ),
    # This commit is esp-tflite-micro's own.
    Change(
        "2025-02-06", "312a65a", "FULLY_CONNECTED", "in int8 with per-channel scales", "differs", "esp-nn"
    ),
    Change("2025-03-17", "39209b412", "FULLY_CONNECTED", "in int16 with per-channel scales"),
    Change("2025-03-17", "39209b412", "GREATER TRANSPOSE UNPACK", "int16"),
    Change("2025-03-21", "b78bb7e31", "RELU", "int16"),
    Change("2025-06-04", "686df2db9", "SUB", "int32"),
    Change("2025-07-10", "41a9c8a6c", "REVERSE_V2"),
    Change("2025-08-05", "3d4cdc19f", "REDUCE_MIN"),
    Change("2025-08-20", "7a7a3de09", "PACK", "int16"),
    Change("2025-09-09", "aa6e62517", "PRELU", "int16"),
    Change("2025-10-17", "d96fe663d", "TFLM_DECODE"),
    Change("2025-11-10", "62cbc8e3e", "DYNAMIC_UPDATE_SLICE"),
    Change("2026-01-08", "ef382bdaa", "REDUCE_ALL"),
    Change("2026-01-16", "0efdd51a3", "MEAN SUM", "over more than two axes", "differs"),
    Change("2026-02-10", "5b93e5b3f", "TRANSPOSE_CONV", "in integers with a fused activation", "differs"),
    Change(
        "2026-02-10",
        "ef48280f0",
        "RESIZE_NEAREST_NEIGHBOR",
        "with half-pixel centres, by a fraction",
        "differs",
    ),
    Change("2026-04-09", "c36885e9e", "BATCH_MATMUL", "with adj_x", "differs"),
    Change("2026-06-16", "7ca66d18e", _WEIGHTED, "in int16 without a bias", "risk"),
)
"""In order of date."""

ROUNDED_RATIOS = (
    Change("2026-10-23", None, "ABS BATCH_MATMUL LEAKY_RELU RELU RSQRT SUB", "int16", "risk"),
    Change("2026-10-23", None, "FULLY_CONNECTED", "in int16 with per-tensor scales", "risk"),
)
"""Where the wheel, and so circlet, forms a ratio of scales in float64, and every library in float32. That
moves about 2 in 10,000 int16 results by a step."""

ROUNDED_INT8_RATIOS = (
    Change("2026-10-23", None, "ABS BATCH_MATMUL DIV HARD_SWISH LEAKY_RELU RELU RSQRT SUB SVDF", "int8"),
    Change("2026-10-23", None, "FULLY_CONNECTED", "in int8 with per-tensor scales"),
    Change("2026-10-23", None, "UNIDIRECTIONAL_SEQUENCE_LSTM", "in integers"),
)
"""The same for int8, where it moves about 1 result in a million: a limit of the verdict, and no finding."""
