"""The `golden` fixture, in a project of a user's own."""

import pytest

from circlet import InputError, Interpreter
from circlet.workbench.golden import record_golden
from circlet.workbench.inputs import ReadOptions, read_samples
from tests.support.commands import MODELS, accumulator, affine, identity

SUITE = """
import circlet
import pytest

@pytest.mark.parametrize("label", ["a/b", "a:b"])
def test_model(golden, label):
    model = circlet.Interpreter("model.tflite", "reference")
    golden(model, [[1, 2, 3]], layers=True)
    golden(model, random=3)
"""


def test_the_life_of_a_golden(tmp_path, run_pytest):
    (tmp_path / "test_mine.py").write_text(SUITE)
    missing = run_pytest()
    assert "2 failed" in missing
    assert "does not exist; to record it, run pytest --update-goldens" in missing
    assert not (tmp_path / "goldens").exists()

    assert run_pytest("--update-goldens").count(".npz: recorded") == 4
    written = {file: file.stat().st_ino for file in tmp_path.glob("goldens/test_mine/*.npz")}
    assert len(written) == 4
    assert ".npz" not in run_pytest("--update-goldens")
    assert {file: file.stat().st_ino for file in written} == written

    (tmp_path / "model.tflite").write_bytes(affine(offset=3))
    assert "first divergence: node 1 (ADD)" in run_pytest()
    updated = run_pytest("--update-goldens")
    assert updated.count(".npz: rewritten, since the model has changed") == 4
    assert "output 'y': 3 of 3 values differ in 1 sample(s), by up to 2;" in updated
    assert "2 passed" in run_pytest()
    (tmp_path / "test_mine.py").write_text(SUITE.replace("3]]", "44]]"))
    assert "other inputs" in run_pytest()


def test_it_takes_reading_options_and_advises_them_by_their_names(golden, tmp_path):
    model, image = Interpreter(identity(shape=(1, 8, 8, 1)), "reference"), MODELS / "seven.png"
    path = tmp_path / "golden.npz"
    record_golden(model, read_samples(model, [image], ReadOptions(pixel_range=(-1, 1))), path)
    assert golden(model, image, pixel_range=(-1, 1), path=path)
    with pytest.raises(InputError, match=r"pixel_range=\(0, 1\)"):
        golden(model, image, path=path)
    with pytest.raises(InputError, match='raw_type="int8" would have no effect'):
        golden(model, MODELS / "seven.npy", raw_type="int8", path=path)


@pytest.mark.parametrize("settings", [{"random": 1, "bgr": True}, {"seed": 1}, {"pixel_rang": (0, 1)}])
def test_an_argument_without_effect_is_refused(golden, settings):
    with pytest.raises(TypeError, match=list(settings)[-1]):
        golden(Interpreter(affine(), "reference"), **settings)


def test_it_shows_the_commands_notes_and_refusal_in_its_own_keywords(tmp_path, run_pytest):
    (tmp_path / "model.tflite").write_bytes(accumulator())
    suite = "def test_it(golden): golden('model.tflite', random=3{})"
    (tmp_path / "test_mine.py").write_text(suite.format(""))
    assert "sequence=True, or pass allow_constant=True" in run_pytest("--update-goldens")
    (tmp_path / "test_mine.py").write_text(suite.format(", allow_constant=True"))
    for flags in (["--update-goldens"], ["-Werror"]):
        shown = run_pytest(*flags)
        assert "reset for each sample; sequence=True carries it on" in shown
        assert ("same for every input" in shown, "1 passed" in shown) == (True, True)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_tests_that_share_a_path_do_not_overwrite_each_other(tmp_path, run_pytest, workers):
    (tmp_path / "twin.tflite").write_bytes(affine(signature=[-1, 3]))
    (tmp_path / "other.tflite").write_bytes(affine(offset=3))
    (tmp_path / "test_mine.py").write_text(
        "import circlet, pytest\n"
        "@pytest.mark.parametrize('path', ['twin', 'other'])\n"
        "@pytest.mark.parametrize('is_base', [True, False])\n"
        "def test_it(golden, path, is_base):\n"
        "    model = circlet.Interpreter(('model' if is_base else path) + '.tflite', 'reference')\n"
        "    golden(model, random=2, path=path + '.npz')\n"
    )
    updated = run_pytest("--update-goldens", workers, plugins=("circlet.pytest_plugin", "xdist.plugin"))
    assert "1 failed, 3 passed" in updated
    assert "It is shared with test_mine.py::test_it[" in updated
    assert (updated.count(".npz: recorded"), updated.count("rewritten")) == (2, 0)
    assert "1 failed, 3 passed" in run_pytest()
