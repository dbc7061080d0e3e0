"""Works out which files feed which input, and what format each has."""

from __future__ import annotations

import glob
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from circlet.errors import InputError, quoted
from circlet.interpreter.runner import Runner
from circlet.pal.ir.views import Array
from circlet.schema.source import split_key
from circlet.workbench.files import Path
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.destination import Destination
from circlet.workbench.inputs.folders import LeftOut, folder_files, in_numeric_order
from circlet.workbench.inputs.formats import FORMATS, format_of, read_blocks
from circlet.workbench.inputs.options import ReadOptions

Sources: TypeAlias = Sequence[Path | ArrayLike] | Mapping[str, Path | ArrayLike]


class Binding(NamedTuple):
    """Where one input's samples come from."""

    sources: list[File | Array]
    is_sole: bool
    """The sources feed no other input."""
    from_folder: bool


def bind(runner: Runner, sources: Sources, options: ReadOptions, left_out: LeftOut) -> list[Binding]:
    """A binding for each input. What folders hold besides samples is added to `left_out`."""
    named: dict[int, list[Binding]] = {}
    unnamed: list[Binding] = []
    pairs = sources.items() if isinstance(sources, Mapping) else [_split_name(source) for source in sources]
    for name, source in pairs:
        group = unnamed if name is None else named.setdefault(runner.input_position(name), [])
        group.append(_expand(source, options, left_out))
    free = [position for position in range(len(runner.inputs)) if position not in named]
    bound = {position: _joined(group, is_sole=True) for position, group in named.items()}
    files = [source for binding in unnamed for source in binding.sources]
    bundles = [f for f in files if isinstance(f, File) and FORMATS[f.format].has_names and f.key is None]
    are_bundles = len(bundles) == len(files)
    if len(unnamed) == len(free) and not (len(free) > 1 and are_bundles and _holds(bundles[0], runner, free)):
        bound.update(zip(free, unnamed, strict=True))
        _refuse_misordered(runner, {position: bound[position] for position in free})
    elif unnamed and free and (len(runner.inputs) == 1 or are_bundles):
        bound.update(dict.fromkeys(free, _joined(unnamed, is_sole=len(free) == 1)))
    else:
        wanted = ", ".join(f"{quoted(i.name)} ({i.tensor.type} {list(i.shape)})" for i in runner.inputs)
        raise InputError(
            f"the model takes {wanted or 'no input'}, but got {len(sources)} file(s); give one for each "
            "input, in order or as NAME=FILE, or one .npz, CSV, JSON or HDF5 file with them all, "
            "or --random N"
        )
    _refuse_unpaired([binding for binding in bound.values() if binding.from_folder and binding.is_sole])
    return [bound[position] for position in range(len(runner.inputs))]


def _refuse_misordered(runner: Runner, in_order: dict[int, Binding]) -> None:
    """Files that are named after the inputs, but given in another order, as a shell's `*` gives them."""
    names = [runner.inputs[position].name for position in in_order]
    stems = [_stem(binding.sources[0]) for binding in in_order.values()]
    if names != stems and sorted(names) == sorted(stems) and all(stems):
        raise InputError(
            f"the files are named after the inputs, but are not in their order ({quoted(', '.join(names))}); "
            "reorder them, or bind each as NAME=FILE"
        )


def _refuse_unpaired(folders: list[Binding]) -> None:
    """The folders of several inputs are paired in order, so files of one name must have one place."""
    for first, second in itertools.pairwise(folders):
        stems, others = ([_stem(source) for source in folder.sources] for folder in (first, second))
        shared = set(stems) & set(others)
        for stem, other in zip(stems, others, strict=False):
            if stem != other and shared & {stem, other}:
                raise InputError(
                    f"the inputs' folders hold files of the same names, yet {quoted(stem)} would be paired "
                    f"with {quoted(other)}; add the missing file, or list the files as NAME=FILE"
                )


def _stem(source: File | Array) -> str:
    return os.path.splitext(os.path.basename(source.path))[0] if isinstance(source, File) else ""


def _holds(file: File, runner: Runner, positions: list[int]) -> bool:
    """Whether the file has an array for each of these inputs."""
    destinations = [Destination(runner, position, ReadOptions(), False) for position in positions]
    try:
        return all(next(read_blocks(file, destination), None) for destination in destinations)
    except (InputError, OSError):
        return False


def _joined(group: list[Binding], is_sole: bool) -> Binding:
    sources = [source for binding in group for source in binding.sources]
    return Binding(sources, is_sole, any(binding.from_folder for binding in group))


def _split_name(source: Path | ArrayLike) -> tuple[str | None, Path | ArrayLike]:
    """NAME=FILE, where either may hold "=" too: what exists decides."""
    if isinstance(source, str) and "=" in source and not os.path.exists(split_key(source)[0]):
        splits = [(source[: sign.start()], source[sign.end() :]) for sign in re.finditer("=", source)]
        return next((split for split in splits if os.path.exists(split_key(split[1])[0])), splits[0])
    return None, source


def _expand(source: Path | ArrayLike, options: ReadOptions, left_out: LeftOut) -> Binding:
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, np.ndarray) and np.any(getattr(source, "mask", False)):
            raise InputError("an input array has masked elements; fill them first")
        try:
            return Binding([np.asarray(source)], True, False)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"an input is neither a path nor an array: {error}") from None
    path, key = split_key(os.fspath(source))
    format = options.format
    if format is not None and format not in FORMATS:
        raise InputError(f"--format takes one of {', '.join(FORMATS)}, not {format!r}")
    if os.path.isdir(path):
        return Binding([*folder_files(path, format, left_out)], True, True)
    if not os.path.exists(path) and (matches := in_numeric_order(glob.glob(path))):  # Windows' shells do not
        bindings = [_expand(match, options, left_out) for match in matches]
        return _joined(bindings, is_sole=True)
    if not os.path.isfile(path):
        cause = "it is not a regular file" if os.path.exists(path) else "there is no such file"
        raise InputError(f"cannot read {quoted(path)}: {cause}")
    format = format or format_of(path)
    if format is None:
        raise InputError(
            f"the format of {quoted(path)} is unknown; pass --format with one of {', '.join(FORMATS)}"
        )
    if key is not None and not FORMATS[format].has_names:
        raise InputError(f"{quoted(path)} has no named arrays to pick {quoted(key)} from")
    return Binding([File(path, format, key)], True, False)
