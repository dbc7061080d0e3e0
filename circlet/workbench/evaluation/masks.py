"""Scores segmentation by each class's intersection over union, over all the pixels of a data set."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.matching import rows_of_files
from circlet.workbench.evaluation.metrics import ratio
from circlet.workbench.evaluation.report import Report
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.files import blaming
from circlet.workbench.inputs.folders import files_under
from circlet.workbench.inputs.formats import format_of
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.tasks.masks import UNSEEN, Mask, over_picture

_VOID = 255
"""As in PASCAL VOC and Cityscapes, a pixel that has no true class."""


def score_masks(task: Mask, run: Run) -> Report:
    if task.classes > _VOID:
        raise InputError(f"masks are scored for up to {_VOID} classes, and the model has {task.classes}")
    masks, notes = _true_masks(run)
    tallies, cropped = [], 0
    for sample, (arrays, placement) in enumerate(run.pictures(task)):
        if sample >= len(masks) or placement.frame:
            raise InputError(f"the truth has {len(masks):,} mask(s), but the data has more samples")
        with blaming(f"the true mask of {quoted(run.samples.file_name(sample))}"):
            true = _checked(masks[sample], task.classes or _VOID)
            made = _aligned(task.classify(arrays), true, placement)
        if made.max() >= _VOID:
            raise InputError(f"masks are scored for up to {_VOID} classes, and the model gives {made.max()}")
        counts = np.bincount(((made - UNSEEN) << 8 | true).ravel())
        cropped += counts[:256].sum()
        (pairs,) = np.nonzero(counts[256:])
        tallies.append(np.stack([np.full(len(pairs), sample), pairs >> 8, pairs & 255, counts[256:][pairs]]))
    if len(tallies) < len(masks):
        raise InputError(f"the truth has {len(masks):,} mask(s), but the data has {len(tallies):,} sample(s)")
    notes += [f"left out {cropped:,} pixel(s) that were cropped away"] * bool(cropped)
    return _report(task, run.names(), np.hstack(tallies), notes)


def _report(task: Mask, names: Sequence[str], tallies: Array, notes: list[str]) -> Report:
    """`tallies` has a column for each sample, predicted class and true class, with their number of pixels."""
    if set(tallies[2].tolist()) in ({0, _VOID}, {_VOID}):
        if task.classes != 2:  # without their white, a model that finds nothing would be perfect
            raise InputError(
                "the true masks are black and white, but the model is not known to have two classes; "
                "name the two with --labels, or give masks of class numbers"
            )
        tallies[2] //= _VOID
        notes.append("took white for class 1, since the true masks are black and white")
    elif void := tallies[3, tallies[2] == _VOID].sum():
        notes.append(f"left out {void:,} pixel(s) of the value {_VOID}, which have no true class")
    sample, made, true, pixels = tallies[:, tallies[2] != _VOID]
    if not len(pixels):
        raise InputError("no pixel has a true class")
    right = pixels * (made == true)
    shared, truths, predictions = (
        np.bincount(*each, _VOID) for each in ((true, right), (true, pixels), (made, pixels))
    )
    unions = truths + predictions - shared
    classes = [
        {"label": task.title(n), "pixels": int(truths[n]), "iou": ratio(shared[n], unions[n])}
        for n in np.flatnonzero(unions).tolist()
    ]
    metrics = {"mean_iou": float((shared[unions > 0] / unions[unions > 0]).mean())}
    metrics["pixel_accuracy"] = float(right.sum() / pixels.sum())
    wrong = np.bincount(sample, pixels - right, len(names)) / np.bincount(sample, pixels, len(names)).clip(1)
    return Report(task.name, metrics, names, {"wrong_share": wrong}, wrong, classes, notes=notes)


def _true_masks(run: Run) -> tuple[Sequence[str] | Array, list[str]]:
    """For each sample an array or the path of a picture; and notes."""
    source, paths = run.request.source, run.samples.file_paths
    if source is None:
        raise InputError("the true masks are missing; give a folder or an array of them with --truth")
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "?"
    if not os.path.isdir(name) and format_of(name) != "image":
        truth = run.truth()
        is_lone = truth.values.squeeze().ndim == 2 and len(truth.values) > 1
        return truth.values[None] if is_lone else truth.values, [*truth.notes]
    run.request.refuse_match()
    if not os.path.isdir(name):
        return [name], []
    pictures = set(map(os.path.abspath, paths))  # which may lie beside their masks
    masks = [path for path in files_under(name, []) if format_of(path) == "image"]
    masks = [path for path in masks if os.path.abspath(path) not in pictures]
    if not masks:
        raise InputError(f"{quoted(name)} has no pictures to be the masks; arrays go in one .npy file")
    stems = [os.path.splitext(os.path.relpath(mask, name))[0].removesuffix("_mask") for mask in masks]
    rows = rows_of_files(stems, paths, lambda n: quoted(masks[n]), run.request.partial)
    unused = len(masks) - len(rows)
    return [masks[row] for row in rows], [f"left out {unused:,} mask(s), which have no picture"] * (
        unused > 0
    )


def _checked(source: str | Array, classes: int) -> Array:
    mask = (_read_picture(source, classes) if isinstance(source, str) else source).squeeze()
    if mask.ndim != 2 or mask.dtype.kind not in "biuf":
        raise InputError("it must have a class number for each pixel, as a grey or palette picture has")
    with np.errstate(invalid="ignore"):
        whole = mask.astype(np.uint8)
    if (odd := mask[(whole != mask) | ((whole >= classes) & (whole != _VOID))]).size:
        raise InputError(f"it has the value {odd[0]}, but the model's classes are 0 to {classes - 1}")
    return whole


def _read_picture(path: str, classes: int) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=("PNG", "BMP", "GIF", "PPM", "TIFF")) as file:
            pixels = np.asarray(ImageOps.exif_transpose(file))
            palette = np.reshape(file.getpalette() or (), (-1, 3))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(
            f"{quoted(path)} is damaged, or in a format such as JPEG that blurs class numbers"
        ) from None
    if pixels.ndim == 2:
        # GIF and PNG optimizers store grey class numbers in a palette, in an order of their own.
        is_grey = (palette == palette[:, :1]).all() and np.isin(palette, [*range(classes), _VOID]).all()
        return palette[pixels, 0] if is_grey and palette.any() and pixels.max() < len(palette) else pixels
    colours, alpha = np.split(pixels, [3 if pixels.shape[2] > 2 else 1], axis=2)
    is_in_alpha = alpha.size and np.ptp(alpha) and not np.ptp(colours)
    return pixels if is_in_alpha or (colours != colours[..., :1]).any() else colours[..., 0]


def _aligned(made: Array, true: Array, placement: Placement) -> Array:
    """The model's mask at the size of the true one."""
    if true.shape == placement.size[::-1]:
        return over_picture(made, placement)
    if true.shape != made.shape or placement.box != (0, 0, *placement.size):
        raise InputError(
            "it is {1} by {0} pixels, but the picture {2} by {3}".format(*true.shape, *placement.size)
        )
    return made
