"""What the outputs of a model mean, if it is no classifier: values, errors, objects, a mask or points.

A `Task` turns each sample's outputs into an `Outcome`, which can be printed, stored as JSON and drawn.
`circlet.workbench.evaluation` scores the same tasks. A task's module is imported only when it is chosen.
"""

from circlet.workbench.tasks.choosing import TASKS, choose_task
from circlet.workbench.tasks.task import Outcome, Task, TaskOptions

__all__ = ["TASKS", "Outcome", "Task", "TaskOptions", "choose_task"]
