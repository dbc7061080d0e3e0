"""Goldens: a model's inputs and outputs, stored so that later runs can be compared with them."""

from circlet.workbench.golden.checking import check_golden
from circlet.workbench.golden.format import Header, read_header
from circlet.workbench.golden.recording import record_golden
from circlet.workbench.golden.report import Report
from circlet.workbench.golden.revision import Revision, compare_goldens
from circlet.workbench.golden.tolerance import Tolerance

__all__ = [
    "Header",
    "Report",
    "Revision",
    "Tolerance",
    "check_golden",
    "compare_goldens",
    "read_header",
    "record_golden",
]
