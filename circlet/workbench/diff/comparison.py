"""Sums up how the layers of two sides differ, and gives the verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.schema import Subgraph, Tensor
from circlet.workbench.codes import code_sources, quantization_of, same_encoding
from circlet.workbench.comparing.float_noise import FloatNoise
from circlet.workbench.diff.layer_errors import Criterion, LayerErrors
from circlet.workbench.diff.matching import Match, layers_of
from circlet.workbench.diff.report import DEFAULT_MIN_SQNR, DEFAULT_RTOL, DUMP_ATOL, Diff, Tolerance
from circlet.workbench.diff.runs import RunPair

Progress: TypeAlias = Callable[[int], None]

_FLOAT_ROUNDING = 100.0
"""In dB. Above it, a layer has only the noise of float sums in another order, and is not hurt."""
_LEAST_LOSS = 0.1
_DECIBELS_PER_BIT = 20 * math.log10(2)


class Comparison:
    """Holds each matched layer of B to its criterion. `tensors_b` say how B's values are encoded."""

    def __init__(
        self,
        a: Runner,
        b: Runner,
        tensors_b: Sequence[Tensor] | Mapping[int, Tensor],
        found: Mapping[int, Match],
        tolerance: Tolerance,
        sequence: bool,
        is_dump: bool = False,
    ) -> None:
        matches = {index: match.tensor for index, match in found.items()}
        self._uncertain = {index for index, match in found.items() if not match.is_certain}
        self._b, self._matches, self._tolerance, self._sequence = b, matches, tolerance, sequence
        self._layers_a, self._layers_b = layers_of(a), layers_of(b)
        self._noise = FloatNoise(a, set(matches.values()), sequence)
        self._errors: dict[int, LayerErrors] = {}
        if tolerance.atol is None:
            tolerance = replace(tolerance, atol=DUMP_ATOL if is_dump else 0.0)
        outputs, codes, codes_b = {info.index for info in b.outputs}, code_sources(a), code_sources(b)
        requantized: set[int] = set()  # B's layers at or after one that A encodes in another way
        for index in self._layers_b:
            pair = (a.graph.tensors[matches[index]], tensors_b[index]) if index in matches else None
            # A dump's codes are held to the model's, whatever form an earlier tensor was dumped in.
            follows = not is_dump and not requantized.isdisjoint(self._sources(index))
            is_requantized = follows or bool(pair and not same_encoding(*pair))
            # An input that both sides turn into the same codes passes no error on.
            if is_requantized and not (pair and _enter_alike(a, matches[index], b, index)):
                requantized.add(index)
            if pair is None:
                continue
            min_sqnr = tolerance.min_sqnr
            if all(t.type.dtype.kind not in "fc" and t.quantization is None for t in pair):
                min_sqnr = None
            elif min_sqnr is None and is_requantized:
                min_sqnr = DEFAULT_MIN_SQNR
            elif min_sqnr is None and any(t.type.dtype.kind == "c" for t in pair):
                # An FFT's rounding is relative to its largest bin, so `rtol` applies to the whole.
                min_sqnr = -20 * math.log10(tolerance.rtol or 1e-300)
            grids = map(quantization_of, (codes.get(matches[index], pair[0]), codes_b.get(index, pair[1])))
            is_between_codes = is_dump and is_requantized and tolerance.min_sqnr is None
            unexplained = partial(self._noise.unexplained, matches[index])
            criterion = Criterion(
                tolerance,
                min_sqnr,
                is_between_codes,
                index in outputs,
                codes.get(matches[index]),
                max((float(grid.scale.max()) for grid in grids if grid), default=0.0),
                unexplained,
            )
            self._errors[index] = LayerErrors(*pair, criterion)

    def over(self, chunks: Iterable[RunPair], progress: Progress) -> Diff:
        done = 0
        for chunk in chunks:
            self._noise.begin_batch(chunk.inputs)
            for index, errors in self._errors.items():
                errors.add(chunk.a[self._matches[index]], chunk.b[index], done)
            done += chunk.inputs.size
            progress(chunk.inputs.size)
        if not any(errors.values for errors in self._errors.values()):
            raise InputError("every tensor is empty, so there is nothing to compare")
        notes = [*self._drop_wrong_pairs(), *self._notes()]
        if not any(errors.diverges for errors in self._errors.values()):
            self._require_evidence()
        losses = self._losses()
        layers = [
            errors.summary(self._layers_a[self._matches[index]], self._layers_b[index], losses[index])
            for index, errors in self._errors.items()
        ]
        diverging = [layer for layer in layers if layer.diverges]
        if self._sequence:
            # State carries an error back to earlier nodes, so the earliest sample shows its source.
            diverging.sort(key=lambda layer: layer.first_difference.sample if layer.first_difference else 0)
        hurt = [layer for layer in layers if diverging and layer.sqnr_loss >= _LEAST_LOSS]
        matched = set(self._matches.values())
        return Diff(
            passed=not diverging,
            samples=done,
            first_divergence=next(iter(diverging), None),
            most_hurt=max(hurt, key=lambda layer: layer.sqnr_loss, default=None),
            layers=tuple(layers),
            only_in_a=tuple(layer for index, layer in self._layers_a.items() if index not in matched),
            only_in_b=tuple(layer for index, layer in self._layers_b.items() if index not in self._matches),
            notes=tuple(notes),
        )

    def _drop_wrong_pairs(self) -> Iterator[str]:
        """Unmatch and note each uncertain pair that diverges, unless its error reaches a certain one."""
        feeds_an_error: set[int] = set()
        for index in reversed(self._layers_b):
            errors = self._errors.get(index)
            if errors is not None and not errors.diverges:
                continue
            if index in feeds_an_error or (errors is not None and index not in self._uncertain):
                feeds_an_error.update(self._sources(index))
            elif errors is not None:
                del self._errors[index]
                other = self._layers_a[self._matches.pop(index)]
                yield f"B's {self._layers_b[index].label} resembles A's {other.label}, but is not that layer"

    def _require_evidence(self) -> None:
        """Refuse a pass that a wrong model would get as well."""
        for index, errors in self._errors.items():
            label = self._layers_b[index].label
            if errors.criterion.is_output and errors.both_nan == errors.values > 0:
                raise InputError(f"{label} gives only NaN on both sides, so there is nothing to compare")
            if errors.rests_on_its_mean and self._tolerance.min_sqnr is None:
                raise InputError(
                    f"{label} is off by {errors.max_error:.3g}, and its SQNR of {errors.sqnr:.1f} dB may be "
                    "that of a large mean alone; give samples whose outputs differ, or pass --min-sqnr DB"
                )

    def _notes(self) -> Iterator[str]:
        """Notes on whatever makes the verdict mean less than it seems to."""
        for index, errors in self._errors.items():
            if errors.both_nan == errors.values > 0:
                yield f"{self._layers_b[index].label} is NaN throughout on both sides"
                break
        by_sqnr = (e for e in self._errors.values() if e.criterion.min_sqnr is not None)
        if any(e.criterion.is_output and e.varying_sqnr is None and not e.diverges for e in by_sqnr):
            yield "A's output hardly varies between these samples, so they cannot show that B follows it"
        tolerance = self._tolerance
        by_element = [errors for errors in self._errors.values() if errors.criterion.min_sqnr is None]
        if tolerance.steps is not None and not any(e.quantized or e.criterion.codes for e in by_element):
            yield "steps have no effect, since no layer is compared as codes"
        is_stated = tolerance.atol is not None or tolerance.rtol != DEFAULT_RTOL
        if is_stated and not any(errors.has_floats for errors in by_element):
            yield "atol and rtol have no effect, since no layer is compared float by float"

    def _sources(self, index: int) -> tuple[int, ...]:
        node = self._layers_b[index].node
        return () if node is None else self._b.graph.subgraph.operators[node].inputs

    def _losses(self) -> dict[int, float]:
        """The dB that each layer loses from its noisiest input, or from the best that its type allows."""
        finite = [errors.sqnr for errors in self._errors.values() if math.isfinite(errors.sqnr)]
        best = min(max(finite, default=0.0), _FLOAT_ROUNDING)
        sqnr: dict[int, float] = {}
        losses = {}
        for index in self._layers_b:
            sqnr[index] = before = min(
                (sqnr.get(i, math.inf) for i in self._sources(index)), default=math.inf
            )
            if (errors := self._errors.get(index)) is not None:
                sqnr[index] = errors.sqnr
                before = min(before, _ideal_sqnr(errors.quantized) if errors.quantized else best)
                losses[index] = before - errors.sqnr if before > errors.sqnr else 0.0
        return losses


def _enter_alike(a: Runner, input_a: int, b: Runner, input_b: int) -> bool:
    """Whether two tensors are inputs that hold the same codes, once any QUANTIZE has converted them."""

    def entry(graph: Subgraph, index: int) -> Tensor:
        readers = [operator for operator in graph.operators if index in operator.inputs]
        return graph.tensors[readers[0].outputs[0] if [r.name for r in readers] == ["QUANTIZE"] else index]

    are_inputs = input_a in a.subgraph.inputs and input_b in b.subgraph.inputs
    return are_inputs and same_encoding(entry(a.subgraph, input_a), entry(b.subgraph, input_b))


def _ideal_sqnr(tensor: Tensor) -> float:
    """The SQNR of rounding alone. Bell-shaped values that fill a type waste about a bit and a half."""
    low, high = tensor.type.code_range
    return _DECIBELS_PER_BIT * ((high - low).bit_length() - 1.5)
