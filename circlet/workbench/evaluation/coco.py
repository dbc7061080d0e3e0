"""Reads annotations in COCO's JSON, and has pycocotools work out the mean average precision."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

import numpy as np

from circlet.errors import InputError, quoted
from circlet.pal.ir.views import Array
from circlet.workbench.evaluation.matching import rows_of_files
from circlet.workbench.evaluation.runs import Run
from circlet.workbench.files import blaming
from circlet.workbench.inputs.blocks import File
from circlet.workbench.inputs.formats.json_documents import load_json
from circlet.workbench.inputs.placement import Placement
from circlet.workbench.outputs.labels import folded

_LARGEST_AREA = 1e10
"""pycocotools would leave out anything larger without a word."""

Record = dict[str, Any]


class Annotations:
    """The COCO annotations of the data's pictures. A picture's `image_id` is its position in the data."""

    def __init__(self, run: Run) -> None:
        (path, key), self._paths = run.request.locate(), run.samples.file_paths
        run.request.refuse_match()
        if path is None or key is not None or not self._paths or run.samples.files[0].format != "image":
            raise InputError(
                "this task is scored on picture files, against COCO's JSON; give that with --truth"
            )
        with blaming(f"the truth in {quoted(path)}"):
            document = load_json(File(path, "json"))
            try:
                self._read(document, run.request.partial)
            except (KeyError, OverflowError, TypeError, ValueError) as error:
                lack = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
                raise InputError(
                    f"it is not COCO's JSON of images, annotations and categories: {lack}"
                ) from None

    def _read(self, document: Any, partial: bool) -> None:
        images, categories = document["images"], document["categories"]
        self.categories = {int(np.int64(each["id"])): str(each["name"]) for each in categories}
        self.point_names = {int(each["id"]): list(each.get("keypoints") or ()) for each in categories}
        by_image: dict[Any, list[Record]] = {_whole(image["id"]): [] for image in images}
        if len(by_image) < len(images) or len(self.categories) < len(categories):
            raise ValueError("two images or categories have one id")
        for number, each in enumerate(document["annotations"], 1):
            box = np.array(each["bbox"], np.float64)
            image, category, crowd = (_whole(each.get(k)) for k in ("image_id", "category_id", "iscrowd"))
            if image not in by_image or category not in self.categories:
                raise ValueError(f"annotation {number} is of an image or a category that is not listed")
            if box.shape != (4,) or not np.isfinite(box).all() or box[2:].min() < 0:
                raise ValueError(f"the bbox of annotation {number} is not x, y, width and height")
            points = np.array(each.get("keypoints") or (), np.float64).reshape(-1, 3)
            area = float(each.get("area") or box[2] * box[3])
            if not (0 <= area < _LARGEST_AREA and np.isfinite(points).all()):
                raise ValueError(f"annotation {number} has an impossible area or keypoint")
            # pycocotools takes an id of 0 for no match.
            known = {"id": number, "category_id": category, "bbox": box.tolist(), "iscrowd": int(bool(crowd))}
            known |= {"area": area, "keypoints": points, "num_keypoints": int((points[:, 2] > 0).sum())}
            by_image[image].append(known)
        rows = rows_of_files(
            [str(i["file_name"]) for i in images], self._paths, lambda n: f"image {n + 1}", partial
        )
        self._sizes = [tuple(_whole(images[row].get(side)) for side in ("width", "height")) for row in rows]
        of_row = list(by_image.values())
        self.of_picture = [[each | {"image_id": n} for each in of_row[row]] for n, row in enumerate(rows)]
        unused = len(images) - len(rows)
        self.notes = [f"left out {unused:,} image(s) of the truth, which have no file"] if unused else []

    def check(self, sample: int, placement: Placement) -> None:
        """Refuse a sample whose size or frames show that it is not the picture which was annotated."""
        if placement.frame:
            raise InputError(
                f"{quoted(self._paths[sample - 1])} has several frames, but one set of annotations"
            )
        if all(stated := self._sizes[sample]) and stated != placement.size:
            raise InputError(
                "{} is {} by {} pixels when upright, but was annotated at {} by {}".format(
                    quoted(os.path.basename(self._paths[sample])), *placement.size, *stated
                )
            )

    def category_ids(self, labels: Sequence[str] | None, classes: range) -> dict[int, int]:
        """The category of each of a model's classes that the truth knows: by name, or else in order."""
        if not labels:
            if not 0 < len(classes) == len(self.categories):
                raise InputError(
                    f"the truth has {len(self.categories)} categories, which are not known to be the model's "
                    "classes; name those with --labels"
                )
            self.notes.append("took the model's classes for the truth's categories in the order of their ids")
            return dict(zip(classes, sorted(self.categories), strict=True))
        used = {each["category_id"] for picture in self.of_picture for each in picture}
        names, found = [folded(labels[number]) for number in classes], dict[int, int]()
        # One that is in use comes last and so wins, since Roboflow repeats a name for the parent of all.
        for category in sorted(self.categories, key=used.__contains__):
            name = folded(self.categories[category])
            if names.count(name) == 1 and found.get(number := classes[names.index(name)]) not in used:
                found[number] = category
            elif category in used:
                raise InputError(
                    f"the category {quoted(self.categories[category])} is not exactly one of the labels, "
                    f"{quoted(', '.join(labels))}"
                )
        if not found:  # every object would be left out, and so none would be false
            raise InputError(f"no category of the truth is among the labels, {quoted(', '.join(labels))}")
        return found

    def average_precisions(
        self, found: list[Record], kind: str
    ) -> tuple[dict[str, float | None], dict[int, float]]:
        """COCO's three headline figures, and each category's. `kind` is "bbox" or "keypoints"."""
        new_set, new_scorer = require_pycocotools()
        with redirect_stdout(io.StringIO()):
            truth, made = new_set(), new_set()
            shared = {"images": [{"id": n} for n in range(len(self._paths))]}
            shared["categories"] = [{"id": category} for category in self.categories]
            truth.dataset = shared | {
                "annotations": [each for picture in self.of_picture for each in picture]
            }
            made.dataset = shared | {"annotations": [each | {"id": n} for n, each in enumerate(found, 1)]}
            truth.createIndex()
            made.createIndex()
            scorer = new_scorer(truth, made, kind)
            settings = scorer.params  # only objects of all sizes together, and the longest list of them
            settings.areaRng, settings.maxDets = settings.areaRng[:1], settings.maxDets[-1:]
            scorer.evaluate()
            scorer.accumulate()
        # By IoU from 0.5 to 0.95, recall and category; -1 where a category has no truth.
        precision = scorer.eval["precision"][..., 0, 0]
        metrics = {"map": _mean(precision), "map_50": _mean(precision[0]), "map_75": _mean(precision[5])}
        each = ((category, _mean(precision[..., n])) for n, category in enumerate(settings.catIds))
        return metrics, {int(category): figure for category, figure in each if figure is not None}


def require_pycocotools() -> tuple[Any, Any]:
    """The classes COCO and COCOeval of pycocotools, or an error that says how to install it."""
    try:
        return import_module("pycocotools.coco").COCO, import_module("pycocotools.cocoeval").COCOeval
    except ImportError:
        raise InputError("mAP needs pycocotools; run `pip install 'circlet[coco]'`") from None


def _whole(value: Any) -> Any:
    """A whole number that a labelling tool wrote as a string, as that number. Anything else as it is."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _mean(precision: Array) -> float | None:
    return float(precision[precision >= 0].mean()) if (precision >= 0).any() else None
