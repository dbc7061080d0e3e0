"""Records a golden."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from circlet.errors import InputError, quoted
from circlet.interpreter.interpreter import Interpreter
from circlet.schema import Subgraph
from circlet.workbench.files import Path, atomic_output
from circlet.workbench.files.npy import create_npz
from circlet.workbench.golden.format import Header, StoredTensor, model_hash, write_header
from circlet.workbench.golden.revision import Revision, compare_goldens
from circlet.workbench.golden.tolerance import Tolerance
from circlet.workbench.golden.variety import Variety
from circlet.workbench.running import entry_point, run_paired, signature_notes

if TYPE_CHECKING:  # a golden check reads no input files
    from circlet.workbench.inputs import Samples


def record_golden(
    interpreter: Interpreter,
    samples: Samples,
    path: Path,
    *,
    sequence: bool = False,
    layers: bool = False,
    signature: str | None = None,
    allow_constant: bool = False,
    replace: bool = False,
    protect: Iterable[Path] = (),
    progress: Callable[[int], None] = lambda samples: None,
    notify: Callable[[str], None] = lambda note: None,
    review: Callable[[Revision], None] | None = None,
) -> Header:
    """Run `samples`, and store them with their outputs.

    Args:
        samples: from `read_samples` or `random_samples`, for the interpreter or for its `signature`.
        sequence: carry state from each sample to the next. Either way the first starts from fresh state.
        layers: also store every node's outputs, so that a failed check can name the first node that differs.
        allow_constant: record even if different inputs all give one output.
        replace: allow `path` to exist.
        protect: files that must never be replaced, besides those of the samples.
        progress: called with each number of samples done.
        notify: called with a note on each output that never varies.
        review: called with how the new golden differs from the one that it replaces.
    """
    if os.path.lexists(path) and not replace:
        raise InputError(
            f"{quoted(os.fspath(path))} exists; to replace it, pass --force (replace=True in Python)"
        )
    runner = entry_point(interpreter, signature)
    if not runner.outputs:
        raise InputError("the model has no outputs, so a golden would pin nothing")
    sequence, variety = sequence or samples.is_sequence, Variety(runner, Tolerance())
    traced = [index for _, index in stored_layers(runner.subgraph) if layers]
    header = Header(
        model_hash(interpreter.model),
        interpreter.numerics,
        signature,
        sequence,
        groups=(),
        inputs=tuple(StoredTensor.of(info.tensor, info.name) for info in runner.inputs),
        outputs=tuple(StoredTensor.of(info.tensor, info.name) for info in runner.outputs),
        layers=tuple(StoredTensor.of(runner.subgraph.tensors[index]) for index in traced),
    )
    if layers:
        runner = runner.with_outputs([*(info.index for info in runner.outputs), *traced])
    groups: list[int] = []
    restarts: list[int] = []
    shapes = None
    with atomic_output(path, [*samples.paths, *protect], is_golden=True) as file:
        with create_npz(file) as archive:
            for inputs, results in run_paired(runner, samples.batches(), sequence):
                stacks = (*inputs.arrays, *results.arrays)
                if sequence and inputs.restarts:
                    shapes, restarts = None, [*restarts, len(groups)]
                before, shapes = shapes, [stack.shape[1:] for stack in stacks]
                if shapes != before:
                    archive.flush()
                    groups.append(0)
                for key, stack in zip(header.keys(len(groups) - 1, *header.entries), stacks, strict=True):
                    archive.append(key, stack)
                groups[-1] += inputs.size
                variety.add(inputs.arrays, results.arrays)
                progress(inputs.size)
            if not groups:
                raise InputError("a golden needs at least one sample")
            if variety.is_constant and not allow_constant:
                raise _constant_error(sum(groups), bool(runner.runtime.state) and not sequence)
            header = dataclasses.replace(header, groups=tuple(groups), restarts=tuple(restarts))
            write_header(archive, header)
        if review is not None and os.path.exists(path):
            file.flush()
            with suppress(InputError):  # what is being replaced may be damaged, or no golden
                review(compare_goldens(path, file.name))
    for note in variety.notes() + signature_notes(entry_point(interpreter, signature)):
        notify(note)
    return header


def stored_layers(graph: Subgraph) -> list[tuple[int, int]]:
    """The node and the tensor's index of each layer that a golden stores."""
    return [
        (node, index)
        for node, operator in enumerate(graph.operators)
        for index in operator.outputs
        if graph.tensors[index].type.dtype.kind != "c"  # a complex layer shows in the next real one
    ]


def _constant_error(samples: int, resets_state: bool) -> InputError:
    return InputError(
        f"all {samples:,} samples give the same output, so a wrong model could pass this golden; "
        "record real inputs that the model responds to, "
        + "carry its state on with --sequence, " * resets_state
        + "or pass --allow-constant"
    )
