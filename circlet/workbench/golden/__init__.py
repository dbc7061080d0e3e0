"""Goldens: a model's inputs and outputs, stored so that later runs can be compared with them."""

from circlet.workbench.golden.checking import check_golden
from circlet.workbench.golden.recording import record_golden
from circlet.workbench.golden.tolerance import Tolerance

__all__ = ["Tolerance", "check_golden", "record_golden"]
