"""The runtimes whose integers circlet can reproduce. `kernels/api/profile.py` has their differences."""

from typing import Literal, TypeAlias

Numerics: TypeAlias = Literal["tflm", "litert"]
