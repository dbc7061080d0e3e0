"""Scores a model against the truth about a data set.

`truth` finds the answers, with `truth_tables` to read them and `matching` to pair them with files. `runs`
runs the models. A classifier goes on through `classifying` to an `Evaluation`, and any other task through
`scoring` to a `Report`.
"""

from circlet.workbench.evaluation.evaluating import evaluate
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.results import Evaluation

__all__ = ["Evaluation", "Report", "evaluate"]
