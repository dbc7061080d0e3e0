"""`circlet run --task` and `--draw`, on published models."""

import os
import sys

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageChops

from tests.support.commands import call, identity
from tests.support.input_files import public, write
from tests.support.tasks import PIXELS, dictate, relay

FACE = ["--task", "ssd", "--pixel-range", -1, 1]
ANCHORS = "10,13,16,30,33,23,30,61,62,45,59,119,116,90,156,198,373,326"
# Model-labelled places in the portrait, which stands 300 pixels from the left of a wider picture.
EYES, NOSE, CHEST, WALL = [(525, 192), (605, 190)], (568, 225), (560, 480), (780, 60)


@pytest.fixture
def show(tmp_path, monkeypatch, capsys):
    """The one sample of a published model's JSON for Grace Hopper's portrait, which is drawn to out.png."""
    monkeypatch.chdir(tmp_path)
    picture = Image.new("RGB", (900, 600), "grey")
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        picture.paste(portrait, (300, 0))
    picture.save("in.png")

    def show(name, *words):
        (sample,) = call(capsys, "run", public(name), "in.png", *words, "--draw", "out.png", "--json").json[
            "samples"
        ]
        with Image.open("out.png") as drawn:
            return sample, np.asarray(ImageChops.difference(drawn, picture)).any(axis=2)

    return show


def holds(box, point):
    return box[0] < point[0] < box[2] and box[1] < point[1] < box[3]


@pytest.mark.parametrize("resize", ["letterbox", "crop", "stretch"])
def test_a_face_is_found_in_the_pictures_own_pixels(show, resize):
    sample, changed = show("face_detection_short_range", *FACE, "--labels", "face", "--resize", resize)
    (face,) = sample["objects"]
    assert (face["class"], face["label"], face["score"] > 0.5) == (0, "face", True)
    assert [holds(face["box"], point) for point in (*EYES, NOSE, CHEST, WALL)] == [True] * 3 + [False] * 2
    assert changed[NOSE[1], int(face["box"][0])]
    assert not changed[NOSE[::-1]]


def test_a_yolo_finds_the_person(show):
    sample, _ = show("mcunet_detection", "--task", "yolo", "--anchors", ANCHORS, "--pixel-range", -1, 1)
    assert [holds(sample["objects"][0]["box"], point) for point in (NOSE, CHEST, (100, 300))] == [
        True,
        True,
        False,
    ]


def test_a_mask_covers_the_person(show):
    sample, changed = show(
        "selfie_segmentation_landscape", "--task", "mask", *PIXELS, "--resize", "letterbox"
    )
    assert [changed[y, x] for x, y in (NOSE, CHEST, WALL, (100, 300))] == [True, True, False, False]
    assert sample["shares"][1]["share"] == pytest.approx(changed.mean(), abs=0.03)  # the legend is drawn too


def test_movenet_needs_no_task(show):
    sample, changed = show("movenet_single_pose_lightning_ptq", "--resize", "letterbox")
    points = {point["label"]: (point["x"], point["y"]) for point in sample["keypoints"]}
    np.testing.assert_allclose(
        [points[name] for name in ("right_eye", "left_eye", "nose")], [*EYES, NOSE], atol=20
    )
    assert changed[round(points["nose"][1]), round(points["nose"][0])]


def test_a_regressor_gives_real_values(run, capsys):
    np.save("x.npy", x := np.linspace(0.5, 6, 12))
    result = call(
        capsys, "run", public("../corpus/tinyml/hello_world_int8"), "x.npy", "--task", "regression", "--json"
    )
    # It was trained on noisy data, and is that far from a sine.
    np.testing.assert_allclose([s["prediction"][0] for s in result.json["samples"]], np.sin(x), atol=0.1)


def test_an_autoencoder_gives_its_error(run, capsys):
    model = public("../corpus/tinyml/ad01_fp32")
    with np.load(model.parent / "data.npz") as case:
        np.save("x.npy", case["in_0_0"])
        error = np.square(case["in_0_0"] - case["out_0_0"]).mean()
    words = ["run", model, "x.npy", "--task", "reconstruction", "--json", "--threshold"]
    samples = [call(capsys, *words, factor * error).json["samples"][0] for factor in (0.99, 1.01)]
    assert [(s["error"], s["is_anomaly"]) for s in samples] == [
        (pytest.approx(error, 1e-4), v) for v in (True, False)
    ]


def test_an_evident_task_leaves_the_values_within_reach(run):
    words = [relay(1, 1, 17, 3), dictate("a.png", []), *PIXELS]
    assert "left_ankle" in run(*words).out
    assert run(*words, "--json").json["samples"][0].keys() == {"name", "keypoints", "values"}
    for flags in (["--task", "none"], ["-o", "y.npy"]):
        assert "float32 [1, 1, 17, 3]" in run(*words, *flags).out


def test_a_folder_of_drawings_mirrors_the_pictures_and_replaces_none(run):
    for name in ("d/a/1.png", "d/b/1.png", "d/b/1.bmp"):
        dictate(name, [0, 1])
    words = [relay(1, 2), "d", *PIXELS, "--draw"]
    assert run(*words, "out").status == 0
    assert (os.listdir("out/a"), sorted(os.listdir("out/b"))) == (["1.png"], ["1.bmp.png", "1.png.png"])
    assert "needs a folder" in run(*words, "out.png").err
    assert "also being read" in run(*words, "d").err
    assert "needs pictures" in run(identity(), "x.npy", "--draw", "out").err


def test_printing_never_floods(run, monkeypatch):
    words = [relay(1, 20, 20, 2), dictate("a.png", []), *PIXELS, "--scores", 0, "--top", 1]
    assert [len(run(*words, *more).out.splitlines()) for more in ([], ["--all"])] == [101, 400]
    words = [identity(), write("x.csv", "3,2,1\n" * 500), "--top", 1]
    assert len(run(*words).out.splitlines()) == 500
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run(*words).out.splitlines()[50:] == ["... and 450 more lines, which --all or a pipe shows"]


def test_nor_does_a_golden_flood_a_terminal(tmp_path, monkeypatch, capsys):
    (model := tmp_path / "model.tflite").write_bytes(identity())
    call(capsys, "golden", "record", model, "--random", 100, "-o", golden := tmp_path / "g.npz")
    whole = call(capsys, "golden", "show", golden).out.splitlines()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rest = f"... and {len(whole) - 50} more lines, which --all or a pipe shows"
    assert call(capsys, "golden", "show", golden).out.splitlines() == [*whole[:50], rest]
