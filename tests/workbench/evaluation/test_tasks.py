"""Each task's metrics against scikit-learn's and pycocotools', and marks that wrong truth must miss."""

import copy
import importlib
import os

import numpy as np
import pytest
from PIL import Image

from tests.support import peers
from tests.support.commands import affine, call, identity
from tests.support.input_files import write
from tests.support.tasks import PIXELS, SIDE, coco, dictate, relay, write_json


def peer(name):
    peers.require(name)
    return importlib.import_module(name)


@pytest.fixture
def evaluate(capsys):
    return lambda model, *words: call(capsys, "eval", write("model.bin", model), *words, "--json")


def test_regression(evaluate):
    metrics, rng = peer("sklearn.metrics"), np.random.default_rng(0)
    x = rng.random((40, 3)).astype(np.float32)
    y, made = 2 * x + 1 + rng.normal(0, [0.1, 0.2, 0.3], x.shape), np.float64(2 * x + 1)
    np.savetxt("d.csv", np.hstack([y, x]), delimiter=",", header="u,v,w,a,b,c", comments="")
    words = ["d.csv", "--truth", "u,v,w", "--task", "regression"]
    found = evaluate(affine(), *words, "--against", write("other.bin", affine(3)), "--plot", "p.png").json
    assert [found["mae"], found["rmse"], found["r2"]] == pytest.approx(
        [
            metrics.mean_absolute_error(y, made),
            metrics.mean_squared_error(y, made) ** 0.5,
            metrics.r2_score(y, made),
        ]
    )
    assert found["against"]["mae"] == pytest.approx(metrics.mean_absolute_error(y, 3 * x + 1))
    assert found["worst"][0]["name"] == str(np.abs(y - made).sum(axis=1).argmax())
    marks = ["--max", "mae=0.2", "--min", "r2=0.8"]
    assert [evaluate(model, *words, *marks).status for model in (affine(), affine(-2, 3))] == [0, 1]


@pytest.mark.parametrize(
    "text", ["1\n2\n4", "1 2 4", "Heights\nh\n1,\n2,\n4,", "sep=;\n1,0\n2,0\n4,0", "[1. 2. 4.]"]
)
def test_true_values_in_many_spellings(evaluate, text):
    np.save("x.npy", [1.0, 2.0, 3.0])
    found = evaluate(identity(shape=(1, 1)), "x.npy", "--truth", write("y.txt", text), "--task", "regression")
    assert found.json["mae"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("truth", "words", "message"),
    [
        ("1\nnan\n3", [], "answer 2 of the truth is 'nan'"),
        ("1\n2", [], "2 answer"),
        ("0,1\n1,2\n2,3", [], "picks columns"),
        ("2\n2\n2", ["--min", "r2=0"], "gives no r2"),
        ("1\n2\n3", ["--min-accuracy", "0"], "gives no accuracy"),
        ("1\n2\n3", ["--min", "mae=0"], "takes METRIC=X"),
        ("1\n2\n3", ["--threshold", "1"], "no effect"),
    ],
)
def test_no_verdict_without_the_evidence(evaluate, truth, words, message):
    np.save("x.npy", [1.0, 2.0, 3.0])
    result = evaluate(
        identity(shape=(1, 1)), "x.npy", "--truth", write("y.txt", truth), "--task", "regression", *words
    )
    assert (result.status, result.out, message in result.err) == (2, "", True)


@pytest.mark.parametrize("form", ["d/{kind}/{n}.npy", "d/{kind}_id_{n}.npy"])
def test_reconstruction_judges_a_file_by_its_mean_error(evaluate, form):
    metrics, rng = peer("sklearn.metrics"), np.random.default_rng(0)
    is_anomaly = rng.random(30) < 0.4
    files = rng.normal(0, 1 + 0.5 * is_anomaly[:, None, None], (30, 4, 3)).astype(np.float32)
    for n, frames in enumerate(files):
        np.save(write(form.format(kind="anomaly" if is_anomaly[n] else "normal", n=n), ""), frames)
    errors = np.square(files).mean(axis=(1, 2))
    found = evaluate(
        affine(0, 0), "d", "--task", "reconstruction", "--threshold", 1.5, "--plot", "p.png"
    ).json
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(is_anomaly, errors))
    _, false, missed, _ = metrics.confusion_matrix(is_anomaly, errors > 1.5).ravel()
    assert (found["false_positives"], found["false_negatives"], len(found["worst"])) == (
        false,
        missed,
        false + missed,
    )


def test_what_is_normal_is_never_guessed(evaluate):
    np.save("x.npy", np.float32([[0] * 3, [1] * 3, [2] * 3]))
    words = [
        affine(0, 0),
        "x.npy",
        "--task",
        "reconstruction",
        "--truth",
        write("y.txt", "idle\nidle\nbroken"),
    ]
    assert "--labels NORMAL,ANOMALY" in evaluate(*words).err
    assert [
        evaluate(*words, "--labels", each).json["roc_auc"] for each in ("idle,broken", "broken,idle")
    ] == [1, 0]
    write("y.txt", "normal\nnormal\nbroken")
    for labels in ("normal", "broken,normal"):
        assert "names the anomalies" in evaluate(*words, "--labels", labels).err


CATEGORIES = {3: "cat", 7: "dog"}
YOLO = ["d", "--task", "yolo", *PIXELS, "--labels", "dog,cat"]


@pytest.fixture
def scenes():
    """COCO's truth about pictures in which `relay` finds most objects roughly, and some false ones."""
    rng, objects = np.random.default_rng(0), {}
    for n in range(12):
        table = np.hstack(
            [rng.uniform(0.3, 0.7, (21, 2)), rng.uniform(0.1, 0.4, (21, 2)), rng.random((21, 2)) ** 8]
        )
        dictate(f"d/{n}.png", table.T)
        true = table[np.argsort(-table[:, 4:].max(axis=1))[: n % 5]]
        boxes = SIDE * (true[:, :4] - np.pad(true[:, 2:4] / 2, [(0, 0), (0, 2)])) + rng.normal(
            0, 0.6, (len(true), 4)
        )
        objects[f"{n}.png"] = [
            ((7, 3)[row[4:].argmax()], box) for row, box in zip(true, boxes.tolist(), strict=True)
        ]
    return coco(objects, CATEGORIES)


def coco_figures(truth, records, kind):
    whole = peer("pycocotools.coco").COCO(write_json("peer.json", truth))
    scorer = peer("pycocotools.cocoeval").COCOeval(whole, whole.loadRes(records), kind)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer


def test_detection(evaluate, capsys, scenes):
    peer("pycocotools")
    scenes["annotations"][0]["iscrowd"] = 1
    found = evaluate(relay(1, 6, 21), *YOLO, "--truth", write_json("t.json", scenes), "--plot", "p.png").json
    samples = call(capsys, "run", "model.bin", *YOLO, "--threshold", 0.001, "--json").json["samples"]
    records = [
        {
            "image_id": n,
            "category_id": (7, 3)[each["class"]],
            "score": each["score"],
            "bbox": [x, y, r - x, b - y],
        }
        for n, sample in enumerate(samples)
        for each in sample["objects"]
        for x, y, r, b in [each["box"]]
    ]
    # The boxes that `run` prints are rounded, but none of these lies that near to an IoU that counts.
    scorer = coco_figures(scenes, records, "bbox")
    assert [found["map"], found["map_50"], found["map_75"]] == pytest.approx(scorer.stats[:3])
    assert 0.1 < found["map"] < found["map_50"] < 1
    pictures = [each for each in scorer.evalImgs if each and each["aRng"] == scorer.params.areaRng[0]]
    hits = sum(
        ((e["dtMatches"][0] > 0) & ~e["dtIgnore"][0].astype(bool) & (np.array(e["dtScores"]) > 0.25)).sum()
        for e in pictures
    )
    assert found["recall"] == hits / (len(scenes["annotations"]) - 1)


def test_no_corruption_of_coco_passes(evaluate, scenes):
    peer("pycocotools")
    model = relay(1, 6, 21)
    mark = evaluate(model, *YOLO, "--truth", write_json("t.json", scenes)).json["map"]

    def status(change, *words):
        change(document := copy.deepcopy(scenes))
        truth = write_json("t.json", document)
        return evaluate(model, *YOLO, "--truth", truth, "--min", f"map={mark}", *words).status

    def swap_pictures(document):
        first, second = document["images"][3:5]
        first["id"], second["id"] = second["id"], first["id"]

    def add_picture(document):
        document["images"].append({"id": 99, "file_name": "99.png"})

    assert status(lambda d: [d[key].reverse() for key in ("images", "categories")]) == 0
    assert (status(swap_pictures), status(add_picture), status(add_picture, "--partial")) == (1, 2, 0)
    for key, change in (
        ("images", {"file_name": "0.jpg"}),
        ("images", {"width": 64, "height": 64}),
        ("images", {"id": 1}),
        ("categories", {"name": "cow"}),
        ("categories", {"name": "dog"}),
        ("annotations", {"image_id": 99}),
        ("annotations", {"category_id": 0}),
        ("annotations", {"bbox": [1, 2, 3]}),
    ):
        assert status(lambda d: d[key][0].update(change)) == 2, change  # noqa: B023


def test_whole_numbers_in_coco_may_be_strings(evaluate, scenes):
    peer("pycocotools")
    words = [relay(1, 6, 21), *YOLO, "--truth", write_json("t.json", scenes)]
    expected = evaluate(*words).json
    for each in scenes["annotations"]:
        each |= {key: str(each[key]) for key in ("image_id", "category_id", "iscrowd")} | {"keypoints": None}
    for each in scenes["images"]:
        each |= {"width": str(SIDE), "height": str(SIDE)}
    write_json("t.json", scenes)
    assert evaluate(*words).json == expected


@pytest.mark.parametrize(("names", "status"), [([], 2), (["cow"], 2), (["cat"], 1)])
def test_false_objects_in_empty_scenes_never_pass(evaluate, scenes, names, status):
    peer("pycocotools")
    scenes |= {"annotations": [], "categories": [{"id": 1, "name": name} for name in names]}
    words = ["--truth", write_json("t.json", scenes), "--max", "false_positives=0"]
    assert evaluate(relay(1, 6, 21), *YOLO, *words).status == status


def test_fomo_is_scored_by_centres(evaluate):
    grid = np.zeros((8, 8, 3))
    grid[0, 0, 1] = grid[0, 2, 1] = grid[7, 7, 2] = grid[4, 4, 2] = 0.9
    dictate("d/a.png", grid)
    truth = coco({"a.png": [(3, [2, 0, 4, 4]), (7, [24, 24, 8, 8]), (3, [14, 14, 8, 8])]}, CATEGORIES)
    found = evaluate(
        relay(1, 8, 8, 3), "d", "--task", "fomo", *PIXELS, "--truth", write_json("t.json", truth)
    ).json
    # Two hits; a second find of one cat and a dog in a cat's place are false; that cat is missed.
    expected = peer("sklearn.metrics").precision_recall_fscore_support(
        [1, 1, 0, 0, 1], [1, 1, 1, 1, 0], average="binary"
    )
    assert [found["precision"], found["recall"], found["f1"]] == pytest.approx(expected[:3])


def test_masks(evaluate):
    metrics, rng = peer("sklearn.metrics"), np.random.default_rng(0)
    made = rng.integers(0, 3, (5, 8, 8))
    large = made.repeat(4, axis=1).repeat(4, axis=2)
    true = np.where(rng.random(large.shape) < 0.7, large, rng.choice([0, 1, 255], large.shape)).astype(
        np.uint8
    )
    for n in range(5):
        dictate(f"d/{n}.png", np.eye(4)[made[n]])
        mask = Image.fromarray(true[n]).convert("P")
        mask.putpalette(rng.integers(0, 256, 768).tolist())
        mask.save(write(f"masks/{n}.png", ""))
    np.save("masks.npy", true)
    words, known = [relay(1, 8, 8, 4), "d", "--task", "mask", *PIXELS, "--truth"], true != 255
    for truth in ("masks", "masks.npy"):
        found = evaluate(*words, truth, "--against", "model.bin").json
        assert found["mean_iou"] == pytest.approx(
            metrics.jaccard_score(true[known], large[known], average="macro")
        )
        assert found["pixel_accuracy"] == pytest.approx(metrics.accuracy_score(true[known], large[known]))
        assert found["against"]["changes"] == []
    for wrong, status in (
        (true[::-1], 1),
        (true[1:], 2),
        (true[[*range(5), 0]], 2),
        (true + 4, 2),
        (true[:, 1:], 2),
    ):
        np.save("masks.npy", wrong)
        assert evaluate(*words, "masks.npy", "--min", "mean_iou=0.5").status == status
    os.remove("masks/2.png")
    assert "no row" in evaluate(*words, "masks").err
    np.save(write("arrays/0.npy", ""), true[0])
    assert "has no pictures" in evaluate(*words, "arrays").err


def test_white_is_the_foreground_of_a_black_and_white_mask(evaluate):
    words = [dictate("a.png", np.tri(SIDE)), "--truth", dictate("mask.png", np.ones((SIDE, SIDE))), *PIXELS]
    assert (
        evaluate(relay(1, SIDE, SIDE, 1), *words, "--task", "mask").json["pixel_accuracy"]
        == np.tri(SIDE).mean()
    )


def test_black_and_white_masks_need_a_model_of_two_classes(evaluate):
    words = [dictate("a.png", []), "--truth", dictate("mask.png", np.tri(SIDE)), *PIXELS, "--task", "mask"]
    assert "black and white" in evaluate(relay(1, 8, 8, 3), *words, "--min", "mean_iou=0.9").err


def test_a_grey_mask_means_the_same_however_it_is_stored(evaluate):
    true = 2 * np.tri(8, dtype=np.uint8)
    words = [relay(1, 8, 8, 3), dictate("d/a.jpg.png", np.eye(3)[true]), *PIXELS, "--task", "mask", "--truth"]
    grey = Image.fromarray(true)
    reordered = Image.fromarray(1 - true // 2)
    reordered.putpalette([2, 2, 2, 0, 0, 0])
    forms = {"a.gif": grey, "b.png": reordered, "c.png": grey.convert("LA"), "e.png": grey.copy()}
    forms["e.png"].putpalette([0] * 768)  # a palette that was never filled in
    for name, mask in forms.items():
        mask.save(name)
        assert evaluate(*words, name).json["mean_iou"] == 1
    grey.save("d/a.jpg_mask.png")
    write("d/_classes.csv", "Pixel Value, Class")  # as Roboflow exports them
    assert evaluate(*words, "./d").json["mean_iou"] == 1
    Image.merge("RGBA", [Image.new("L", (8, 8))] * 3 + [grey]).save("alpha.png")
    assert "a class number for each pixel" in evaluate(*words, "alpha.png").err


def test_keypoints(evaluate, capsys):
    peer("pycocotools")
    rng = np.random.default_rng(0)
    made = rng.integers(0, 256, (8, 17, 3)) / 255
    points = made[..., [1, 0, 2]] * [SIDE, SIDE, 1]
    true = points * [1, 1, 0] + [0, 0, 2] + rng.normal(0, [1.5, 1.5, 0], points.shape)
    truth = coco({dictate(f"d/{n}.png", made[n]): [(1, [0, 0, SIDE, SIDE])] for n in range(8)}, {1: "person"})
    for annotation, rows in zip(truth["annotations"], true, strict=True):
        annotation |= {"keypoints": rows.ravel().tolist(), "num_keypoints": 17}
    words = [relay(1, 1, 17, 3), "d", *PIXELS]
    found = evaluate(*words, "--truth", write_json("t.json", truth)).json
    assert evaluate(*words, "--against", "model.bin", "--max", "distance=0").status == 0
    records = [
        {"image_id": n, "category_id": 1, "keypoints": rows.ravel().tolist(), "score": rows[:, 2].mean()}
        for n, rows in enumerate(points)
    ]
    assert 0 < found["map"] == pytest.approx(coco_figures(truth, records, "keypoints").stats[0])
    assert found["distance"] == pytest.approx(np.linalg.norm((true - points)[..., :2], axis=2).mean())
    capsys.readouterr()  # what pycocotools printed
    names = ["Nose"] + [
        f"{side} {part}"
        for part in ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
        for side in ("left", "right")
    ]
    truth["categories"][0]["keypoints"] = names[::-1]
    for annotation, rows in zip(truth["annotations"], true, strict=True):
        annotation["keypoints"] = rows[::-1].ravel().tolist()
    assert evaluate(*words, "--truth", write_json("t.json", truth)).json == found
    assert "no effect" in evaluate(*words, "--truth", "t.json", "--threshold", 0.5).err
