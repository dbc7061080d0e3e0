"""What preflight knows of TFLite Micro that could explain where a device diverges."""

from __future__ import annotations

from collections.abc import Collection

from circlet.errors import CircletError
from circlet.interpreter.runner import Runner
from circlet.workbench.preflight import preflight


def known_causes(runner: Runner, tensor: int, dumped: Collection[int]) -> tuple[str, ...]:
    """The findings at the tensor's node, and at those that feed it unseen, since the dump lacks them."""
    suspects, tensors = set(), {tensor}
    for node, operator in reversed(list(enumerate(runner.subgraph.operators))):
        if tensors.intersection(operator.outputs):
            suspects.add(node)
            tensors.update(index for index in operator.inputs if index not in dumped)
    try:
        findings = preflight(runner.runtime.model, limits=runner.runtime.limits).findings
    except CircletError:  # the divergence stands without an explanation
        return ()
    return tuple(
        f"{finding}; {finding.remedy}"
        for finding in findings
        if finding.subgraph == runner.subgraph_index
        and finding.node in suspects
        and finding.kind != "unchecked"
    )
