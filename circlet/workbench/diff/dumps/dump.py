"""Lines a dump's numbers up with the model's own run, a few samples at a time, and in the model's types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal, TypeAlias, get_args

import numpy as np

from circlet.errors import InputError
from circlet.interpreter.runner import Runner
from circlet.interpreter.tensor_info import TensorInfo
from circlet.pal.ir.views import Array
from circlet.schema import Tensor, TensorType
from circlet.workbench.batches import Batch
from circlet.workbench.codes import code_sources, parameters, quantization_of, real_values
from circlet.workbench.diff.dumps.names import NAMING
from circlet.workbench.diff.dumps.streams import Stream
from circlet.workbench.diff.report import DUMP_ATOL, Tolerance
from circlet.workbench.diff.runs import RunPair, Stacks
from circlet.workbench.files import blaming

DumpValues: TypeAlias = Literal["codes", "real"]
"""What the numbers for a quantized tensor are."""

_GRID_SLACK = 0.05
"""In steps: how far from a code's real value float arithmetic may leave it."""


class Dump:
    """A dump's streams, cut into samples; and the gaps in that evidence, such as what was left `unread`."""

    def __init__(
        self,
        streams: Mapping[int, Stream],
        unread: Sequence[str],
        runner: Runner,
        samples: int,
        allows_gaps: bool,
        reading: DumpValues | None,
        tolerance: Tolerance,
    ) -> None:
        if reading not in (None, *get_args(DumpValues)):
            raise InputError(f"a dump's values are 'codes' or 'real', not {reading!r:.80}")
        if not any(stream.size for stream in streams.values()):
            why = unread[0] if unread else NAMING
            raise InputError(f"nothing in the dump is a tensor that the model computes; {why}")
        self._streams, self._declared, self._samples = streams, runner.graph.tensors, samples
        self._allows_gaps, self._reading, self._tolerance = allows_gaps, reading, tolerance
        self._gaps: dict[object, str] = dict(enumerate(unread))
        if streams.keys() <= {info.index for info in runner.inputs} - {info.index for info in runner.outputs}:
            self._gaps["inputs"] = "the dump has only the model's inputs"
        self._done, self._code_sources = 0, code_sources(runner)
        self._readings: dict[int, DumpValues] = {}
        self.tensors = {index: self._declared[index] for index in streams}
        """What each dumped tensor's elements are, once the first samples have shown that."""

    def beside(self, inputs: Batch, computed: Stacks) -> Iterator[RunPair]:
        """Pairs the next samples' computed layers with the dumped ones, cut to as much as the dump has."""
        lengths = [self._lengths(stream, computed[index]) for index, stream in self._streams.items()]
        start = 0
        for counts, alike in groupby(zip(*lengths, strict=True)):
            stop = start + len(list(alike))
            ours, theirs = {}, {}
            for (index, stream), count in zip(self._streams.items(), counts, strict=True):
                with blaming(f"{self._place(stream)} in the dump"):
                    ours[index], theirs[index] = self._pair(index, count, computed[index][start:stop])
            yield RunPair(inputs.rows(start, stop), ours, theirs)
            self._done, start = self._done + stop - start, stop

    def finish(self, has_passed: bool) -> list[str]:
        """Notes on what was compared. Raises an InputError if a pass would rest on part of the evidence."""
        notes = []
        for index, stream in self._streams.items():
            if stream.taken < stream.size:
                self._misfit(
                    stream,
                    f"has {stream.size:,} values, but {self._done:,} sample(s) of its tensor have "
                    f"{stream.taken:,}; give an input for each time that the device ran",
                )
            if self.tensors[index] is not self._declared[index]:
                loose = (
                    f"the values of {stream.name} lie between its codes; --steps N rounds them to codes, "
                    "and --min-sqnr DB judges them as a float model's"
                )
                # Text may also be a device's codes, printed with few digits or a scale that is a little off.
                if stream.is_text and self._tolerance.min_sqnr is None:
                    self._gaps.setdefault(stream.name, loose)
                else:
                    notes.append(loose)
        gaps = list(self._gaps.values())
        summary = "; ".join(gaps[:2]) + (f"; and {len(gaps) - 2:,} more like that" if gaps[2:] else "")
        if gaps and has_passed and not self._allows_gaps:
            raise InputError(f"what was read agrees, but {summary}. --partial accepts that")
        return [*notes, summary] if gaps else notes

    def _lengths(self, stream: Stream, like: Array) -> Sequence[int]:
        """How many values the stream has for each sample of the stack."""
        if stream.entries:
            return [length for _, length in stream.entries[self._done : self._done + len(like)]]
        size, left = like[0].size, stream.size - stream.taken
        if left < like.size and self._samples > 1:
            whole = f"{self._done + len(like):,} sample(s) of its tensor have {stream.taken + like.size:,}"
            self._misfit(stream, f"ends after {stream.size:,} values, but {whole}")
        return [min(max(left - size * sample, 0), size) for sample in range(len(like))]

    def _misfit(self, stream: Stream, fault: str) -> None:
        """Refuse a stream of the wrong length: with its samples out of step, a difference shows nothing."""
        message = f"{stream.name} in the dump {fault}"
        if not self._allows_gaps:
            causes = "; ".join([message, *list(self._gaps.values())[:1]])
            raise InputError(f"{causes}. --partial compares from the first sample on")
        self._gaps.setdefault(stream.name, message)

    def _place(self, stream: Stream) -> str:
        return stream.entries[self._done][0] if stream.entries else stream.name

    def _pair(self, index: int, count: int, like: Array) -> tuple[Array, Array]:
        stream, size = self._streams[index], like[0].size
        values = stream.read(len(like) * count).reshape(len(like), count)
        stream.taken += values.size
        if count == like[0].nbytes > size and values.dtype.kind == "i" and not (values >> 8).any():
            values, count = values.astype(np.uint8).view(like.dtype), size  # wide elements, byte by byte
        if count > size:
            raise InputError(f"it has {count:,} values, but its tensor has {size:,}")
        if count < size:
            gap = f"{self._place(stream)} has only the first {count:,} of its {size:,} values"
            self._gaps.setdefault(stream.name, gap)
            like = like.reshape(len(like), -1)[:, :count]
        return like, self._elements(index, values.reshape(like.shape), like) if count else like

    def _elements(self, index: int, values: Array, like: Array) -> Array:
        """`values` as elements of the tensor, so that codes are compared as codes."""
        stream, tensor = self._streams[index], self._declared[index]
        is_quantized = quantization_of(tensor) is not None
        if is_quantized and index not in self._readings:
            self._readings[index] = self._reading or _reading(values, tensor, stream.rounding)
            is_loose = self._readings[index] == "real" and self._tolerance.steps is None
            if is_loose and 2 * _off_grid(values, tensor, stream.rounding).sum() > np.count_nonzero(values):
                self.tensors[index] = replace(tensor, type=TensorType.FLOAT64, quantization=None)
        codes = quantization_of(self._code_sources.get(index, self.tensors[index]))
        step, real = float(codes.scale.min()) if codes else 0.0, real_values(tensor, like.real)
        if stream.rounding and self._hides_errors(index, values, real, step):
            gap = f"{stream.name} has too few decimals to show an error below {stream.rounding:g}"
            self._gaps.setdefault(stream.name, f"{gap}; print more, or allow that with --atol")
        if self.tensors[index] is not tensor:
            return values
        if like.dtype.kind in "fc":
            with np.errstate(over="ignore"):
                return _unrounded(values, like, stream.rounding, step).astype(like.dtype)
        if not np.isfinite(values).all():
            raise InputError("it holds NaN or an infinity, which no code stands for")
        if self._readings.get(index) == "real":
            # Not clipped to the type, or any value beyond its range would pass for a saturated one.
            values = _unrounded(values, real, stream.rounding, step)
            return np.asarray(np.rint(_on_scale(values, tensor)).clip(-(2**62), 2**62), np.int64)
        plain = replace(tensor, quantization=None) if values.dtype.kind == "f" else tensor
        values = _with_own_sign(values, like) if stream.is_text else values
        return TensorInfo(tensor.name, 0, like.shape, None, plain).accept(values)

    def _hides_errors(self, index: int, values: Array, real: Array, step: float) -> bool:
        """Whether printing has rounded away more than the tolerance allows, even in the largest value."""
        tolerance = self._tolerance
        allowed = max(tolerance.rtol * np.abs(real).max(), DUMP_ATOL)
        if step:
            allowed = step * ((tolerance.steps or 0) + 1) / 2
        is_rounded = self._readings.get(index) != "codes" and bool((values != real).any())
        return is_rounded and self._streams[index].rounding > max(allowed, tolerance.atol or 0)


def _reading(values: Array, tensor: Tensor, rounding: float) -> DumpValues:
    """Whether numbers are codes or real values. Whole floats may be codes, as numpy.savetxt writes them."""
    if values.dtype.kind != "f":
        return "codes"
    low, high = tensor.type.code_range
    if (np.rint(values) != values).any() or values.min() < low or values.max() > max(high, high - low):
        return "real"
    codes = np.rint(_on_scale(values, tensor))
    is_in_range = low <= codes.min() and codes.max() <= high + 1  # a softmax's 1.0 is one step beyond
    if is_in_range and (codes != values).any() and not _off_grid(values, tensor, rounding).any():
        raise InputError("its whole numbers could be codes or real values; say which with --dump-values")
    return "codes"


def _unrounded(values: Array, expected: Array, rounding: float, step: float) -> Array:
    """Undo the rounding of printing: move each value toward the `expected` one, by `rounding` at most.

    Taking the nearest code later moves it by up to half a `step`, which counts toward that.
    """
    if (reach := rounding - 0.499 * step) <= 0:
        return values
    return np.where(np.isnan(expected), values, np.clip(expected, values - reach, values + reach))


def _on_scale(values: Array, tensor: Tensor) -> Array:
    scale, zero_point = parameters(tensor, values)
    return np.asarray(values.astype(np.float64) / scale + zero_point)


def _off_grid(values: Array, tensor: Tensor, rounding: float) -> Array:
    with np.errstate(all="ignore"):
        nearest = real_values(tensor, np.rint(_on_scale(values, tensor)))
        return np.asarray(np.abs(values - nearest) > _GRID_SLACK * parameters(tensor, values)[0] + rounding)


def _with_own_sign(values: Array, like: Array) -> Array:
    """Undo printing with the other signedness, which gives 252 for an int8 of -4, or the reverse."""
    if like.dtype.kind not in "iu" or like.itemsize > 4:
        return values
    other = np.iinfo(f"{'u' if like.dtype.kind == 'i' else 'i'}{like.itemsize}")
    fits = other.min <= values.min() and values.max() <= other.max
    return values.astype(np.int64).astype(like.dtype) if fits else values
