"""Each layout of outputs, with a result that is worked out from its definition."""

import importlib

import numpy as np
import pytest

from circlet import InputError, Interpreter, ModelBuilder
from circlet.workbench.inputs import read_samples
from circlet.workbench.inputs.placement import place
from circlet.workbench.tasks import TaskOptions, choose_task
from tests.support import peers
from tests.support.commands import affine, identity
from tests.support.tasks import SIDE, first_values, relay

CELLS = 4 * 4 + 2 * 2 + 1
WIDE = place((200, 100), (SIDE, SIDE), "letterbox", 0)
"""The input covers x from 0 to 200, and y from -50 to 150."""


def decoded(name, values, **options):
    values = np.float32(values)[None]
    task = choose_task(Interpreter(relay(*values.shape), pal="reference"), name, TaskOptions(**options))
    return task.result([values], WIDE)


def objects(result):
    return [(row["class"], round(row["score"], 3), row["box"]) for row in result.fields["objects"]]


# Centre, size and two scores. The second box is the first again but weaker; the third is of the other class.
BOXES = [[0.5, 0.5, 0.5, 0.25, 0.8, 0.1], [0.51, 0.5, 0.5, 0.25, 0.7, 0], [0.5, 0.5, 0.5, 0.75, 0.2, 0.9]]
FOUND = [(1, 0.9, [50, 0, 150, 100]), (0, 0.8, [50, 25, 150, 75])]


@pytest.mark.parametrize("unit", [1, SIDE], ids=["fractions", "pixels"])
def test_yolo_in_every_layout(unit):
    boxes = np.array(BOXES) * [unit, unit, unit, unit, 1, 1]
    v8 = np.pad(boxes, [(0, CELLS - 3), (0, 0)])
    v5 = np.pad(np.insert(boxes, 4, 0.5, axis=1), [(0, 3 * CELLS - 3), (0, 0)])
    listed = np.array([[0.25, 0.375, 0.75, 0.625, 0.8, 0], [0.25, 0.125, 0.75, 0.875, 0.9, 1], [0] * 6])
    for table in (v8.T, v8, listed * [unit, unit, unit, unit, 1, 1]):
        assert objects(decoded("yolo", table)) == FOUND
    assert objects(decoded("yolo", v5)) == [(c, score / 2, box) for c, score, box in FOUND]
    assert len(objects(decoded("yolo", v8.T, iou=0.99))) == 3
    assert (
        objects(decoded("yolo", v8.T, threshold=0.85)) == objects(decoded("yolo", v8.T, top=1)) == FOUND[:1]
    )


def test_a_lone_box_in_pixels_may_start_at_the_corner():
    assert objects(decoded("yolo", [[0, 0, 16, 16, 0.5, 0], [0] * 6])) == [(0, 0.5, [0, 0, 100, 50])]


def test_yolo_grids_need_their_anchors():
    grid = np.full((2, 2, 6), -20.0)
    grid[0, 1] = [0, 20, np.log(2), 0, 20, 0]
    assert objects(decoded("yolo", grid, anchors=[4, 8])) == [(0, 1, [125, 25, 175, 75])]
    with pytest.raises(InputError, match="--anchors"):
        decoded("yolo", grid)


def test_fomo_joins_cells_that_touch():
    grid = np.zeros((4, 4, 3))
    grid[1, 0, 1], grid[2, 1, 1], grid[1, 3, 1], grid[1, 1, 2], grid[2, 3, 1] = 0.6, 0.9, 0.7, 0.8, 0.5
    result = decoded("fomo", grid, labels=["cup", "pen"])
    assert objects(result) == [
        (1, 0.9, [0, 0, 100, 100]),
        (2, 0.8, [50, 0, 100, 50]),
        (1, 0.7, [150, 0, 200, 50]),
    ]
    assert [row["label"] for row in result.rows] == ["cup", "pen", "cup"]


def test_ssd_is_evident_whatever_the_order_of_its_outputs():
    builder = ModelBuilder()
    graph = builder.subgraph()
    scores = first_values(graph, graph.input("picture", "float32", [1, SIDE, SIDE, 1]), (1, 2, 3))
    anchors = np.float32([[0.5, 0.5, 0.25, 0.5], [0.5, 0.125, 0.25, 0.25]])  # y, x, height, width
    inputs = [graph.constant(np.zeros((1, 2, 4), np.float32)), scores, graph.constant(anchors)]
    outputs = [graph.tensor("float32", shape) for shape in ([1, 3, 4], [1, 3], [1, 3], [1])]
    settings = {f"{axis}_scale": 1.0 for axis in "xywh"} | {"num_classes": 2, "max_detections": 3}
    settings |= {"max_classes_per_detection": 1, "nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    graph.custom("TFLite_Detection_PostProcess", inputs, outputs, **settings)
    graph.outputs(*(outputs[n] for n in (2, 0, 3, 1)))
    model = Interpreter(builder.build(), pal="reference")
    arrays = model.run(np.resize(np.float32([0, 0.6, 0.1, 0, 0.2, 0.7]), (1, SIDE, SIDE, 1)))
    for labels in (["cat", "dog"], ["???", "cat", "dog"]):
        result = choose_task(model, options=TaskOptions(labels)).result(arrays, WIDE)
        assert objects(result) == [(1, 0.7, [0, 25, 50, 75]), (0, 0.6, [50, 25, 150, 75])]
        assert repr(result) == "<Outcome: dog 0.70 at [0 25 50 75], cat 0.60 at [50 25 150 75]>"


@pytest.mark.parametrize(
    ("side", "shape", "row", "centre"),
    [  # the sizes of MediaPipe's graphs; the row is the first of the second cell in the coarsest grid
        (128, (896, 16), 16 * 16 * 2 + 6, (24, 8)),
        (192, (2304, 16), 1, (6, 2)),
        (192, (2016, 18), 24 * 24 * 2 + 6, (24, 8)),
        (224, (2254, 12), 28 * 28 * 2 + 14 * 14 * 2 + 6, (48, 16)),
    ],
    ids=["near faces", "far faces", "palms", "poses"],
)
def test_mediapipes_boxes_are_offsets_from_the_centres_of_cells(side, shape, row, centre):
    offsets, logits = np.zeros((1, *shape), np.float32), np.full((1, shape[0], 1), -20, np.float32)
    offsets[0, row, :4], logits[0, row] = (10, 20, 8, 4), 20
    builder = ModelBuilder()
    graph = builder.subgraph()
    graph.input("picture", "float32", [1, side, side, 3])
    outputs = [graph.tensor("float32", array.shape) for array in (offsets, logits)]
    for array, output in zip((offsets, logits), outputs, strict=True):
        graph.operator("RESHAPE", [graph.constant(array), graph.constant(np.int32(array.shape))], [output])
    graph.outputs(*outputs)
    task = choose_task(Interpreter(builder.build(), pal="reference"), "ssd")
    x, y = centre[0] + 10, centre[1] + 20
    result = task.result([offsets, logits], place((side, side), (side, side), "stretch", 0))
    assert objects(result) == [(0, 1, [x - 4, y - 2, x + 4, y + 2])]


def test_a_masks_shares_leave_out_the_letterbox():
    classes = np.ones((8, 8), int)
    classes[2:6, :6] = 0
    scores = np.eye(2)[classes]
    for values in (scores, scores.transpose(2, 0, 1), scores[..., 1:], scores[..., 1]):
        assert decoded("mask", values, labels="sky,cat").summary == "sky 75.0%, cat 25.0%"


def test_class_numbers_stay_so_when_they_are_cast_to_floats():
    builder = ModelBuilder()
    graph = builder.subgraph()
    picture = graph.input("picture", "float32", [1, 8, 8, 3])
    best, cast = (graph.tensor(type, [1, 8, 8]) for type in ("int32", "float32"))
    graph.operator("ARG_MAX", [picture, graph.constant(np.int32(3))], [best], output_type="int32")
    graph.operator("CAST", [best], [cast])
    graph.outputs(cast)
    model, classes = Interpreter(builder.build(), pal="reference"), np.arange(64).reshape(8, 8) % 3
    (outcome,) = choose_task(model).run(read_samples(model, np.eye(3, dtype=np.float32)[classes]))
    assert (outcome.mask == classes).all()


def test_keypoints_are_y_then_x():
    rows = decoded("keypoints", [[[0.5, 0.25, 0.75]] + [[0, 0, 0]] * 16], threshold=0.5).rows
    assert rows == [{"index": 0, "label": "nose", "score": 0.75, "x": 50, "y": 50}]


@pytest.mark.parametrize("name", ["ssd", "yolo", "fomo", "mask", "keypoints", "reconstruction"])
def test_a_classifier_suits_no_other_task(name):
    for model in (relay(1, 10), identity(names="ab")):
        with pytest.raises(InputError, match=f"--task {name} needs"):
            choose_task(Interpreter(model, pal="reference"), name)


@pytest.mark.parametrize(
    ("name", "values", "options", "message"),
    [
        ("yolo", np.full((6, CELLS), 3), {}, "not decoded"),
        ("yolo", np.full((10, 6), 0.5), {}, "whole class number"),
        ("yolo", np.zeros((6, CELLS)), {"labels": "a,b,c"}, "3 label"),
        ("fomo", np.full((4, 4, 2), -2), {}, "from 0 to 1"),
        ("fomo", np.zeros((4, 4, 2)), {"iou": 0.5}, "--iou would have no effect"),
        ("mask", np.full((4, 4, 1), 7), {}, "pass --threshold"),
    ],
)
def test_values_that_belie_the_task_are_refused(name, values, options, message):
    with pytest.raises(InputError, match=message):
        decoded(name, values, **options)


def test_suppression_by_blocks_is_the_greedy_one():
    rng = np.random.default_rng(0)
    table = np.hstack(
        [rng.uniform(0.4, 0.6, (150, 2)), rng.uniform(0.05, 0.2, (150, 2)), rng.random((150, 2))]
    )
    table = np.float32(table[np.argsort(-table[:, 4:].max(axis=1))])
    boxes, kept = np.hstack([table[:, :2] - table[:, 2:4] / 2, table[:, 2:4]]), []
    peers.require("pycocotools")
    overlaps = importlib.import_module("pycocotools.mask").iou(boxes, boxes, [0] * len(boxes))
    for n, number in enumerate(classes := table[:, 4:].argmax(axis=1)):
        kept += [n] * all(overlaps[n, k] <= 0.45 or classes[k] != number for k in kept)
    task = choose_task(Interpreter(relay(1, 6, CELLS), pal="reference"), "yolo")
    assert task.find([table.T[None]], WIDE, 0).scores.tolist() == table[kept, 4:].max(axis=1).tolist()


def test_a_task_runs_samples():
    model = Interpreter(affine())
    outcomes = choose_task(model, "regression").run(read_samples(model, np.float32([[1, 2, 3], [0, 0, 0]])))
    assert [outcome.summary.replace(",", "").split() for outcome in outcomes] == [["3", "5", "7"], ["1"] * 3]
