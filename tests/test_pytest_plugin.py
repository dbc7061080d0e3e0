"""The `golden` fixture, in a project of a user's own."""

import os
import subprocess
import sys

from tests.support.commands import affine

SUITE = """
import os
import pytest

@pytest.mark.parametrize("label", ["a/b", "a:b"])
def test_model(golden, label):
    golden("model.tflite", [[1, 2, float(os.environ["LAST"])]], layers=True)
    golden("model.tflite", random=3)
"""


def run_pytest(folder, *flags, last=3):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "circlet.pytest_plugin", *flags]
    environment = {**os.environ, "LAST": str(last), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


def test_the_life_of_a_golden(tmp_path):
    (tmp_path / "test_mine.py").write_text(SUITE)
    (tmp_path / "model.tflite").write_bytes(affine())
    missing = run_pytest(tmp_path)
    assert "2 failed" in missing
    assert "does not exist; to record it, run pytest --update-goldens" in missing
    assert not (tmp_path / "goldens").exists()

    assert "2 passed" in run_pytest(tmp_path, "--update-goldens")
    written = {file: file.stat().st_ino for file in tmp_path.glob("goldens/test_mine/*.npz")}
    assert len(written) == 4
    assert "2 passed" in run_pytest(tmp_path, "--update-goldens")
    assert {file: file.stat().st_ino for file in written} == written
    assert "other inputs" in run_pytest(tmp_path, last=4)

    (tmp_path / "model.tflite").write_bytes(affine(offset=2))
    assert "first divergence: node 1 (ADD)" in run_pytest(tmp_path)
    run_pytest(tmp_path, "--update-goldens")
    assert "2 passed" in run_pytest(tmp_path)


def test_it_imports_nothing_until_it_is_used(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import sys\n"
        "def test_light():\n"
        "    loaded = {name for name in sys.modules if name.startswith(('circlet', 'numpy'))}\n"
        "    assert loaded == {'circlet', 'circlet.errors', 'circlet.pytest_plugin'}\n"
    )
    assert "1 passed" in run_pytest(tmp_path)
