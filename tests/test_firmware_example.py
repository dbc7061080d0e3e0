"""The example links with GCC, and passes its self-test on QEMU's boards."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.support import corpus
from tests.support.commands import call
from tests.support.devices import require

EXAMPLE = Path(__file__).parent.parent / "examples" / "firmware"
SAID = ["self-test passed", "it is a 7"]


def run(*words):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("abi", ["soft", "hard"])
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55"])
def test_make_builds_and_runs_it(tmp_path, core, abi):
    require("make", "arm-none-eabi-gcc", "qemu-system-arm")
    said = run("make", "-sC", EXAMPLE, "run", f"CORE={core}", f"FLOAT_ABI={abi}", f"BUILD={tmp_path}")
    assert said[-2:] == SAID


def test_cmake_builds_it(tmp_path):
    require("cmake", "make", "arm-none-eabi-gcc", "qemu-system-arm")
    run("cmake", "-S", EXAMPLE, "-B", tmp_path)
    run("cmake", "--build", tmp_path)
    board = ["-M", "mps2-an386", "-display", "none", "-serial", "none", "-monitor", "none", "-semihosting"]
    assert run("qemu-system-arm", *board, "-kernel", tmp_path / "firmware.elf") == SAID


def test_the_speech_example_hears_each_word_when_the_host_does(capsys, tmp_path):
    require("make", "arm-none-eabi-gcc", "qemu-system-arm")
    model, front_end = (
        corpus.case(f"tinyml/{name}").model_path
        for name in ("micro_speech_quantized", "audio_preprocessor_int8")
    )
    yes, no = (
        soundfile.read(corpus.PUBLIC_ROOT / f"speech/{w}.wav", dtype="int16")[0] for w in ("yes", "no")
    )
    pause, wav = np.zeros(8000, np.int16), tmp_path / "sound.wav"
    soundfile.write(wav, np.concatenate([pause, yes, pause, pause, no, pause]), 16000)
    settings = [f"MODEL={model}", f"FRONT_END={front_end}", f"WAV={wav}", f"BUILD={tmp_path}"]
    said = run("make", "-sC", EXAMPLE.with_name("speech"), "run", *settings)
    flags = ["--hop", 320, "--labels", "silence,unknown,yes,no", "--average", 5, "--threshold", 0.8, "--json"]
    found = call(capsys, "run", model, wav, "--front-end", front_end, *flags).json["detections"]
    words = [each for each in found if each["label"] in ("yes", "no")]
    assert [each["label"] for each in words] == ["yes", "no"]
    heard = [line for line in said if line.startswith("heard")]
    assert heard == [f"heard {each['label']} at {round(1000 * each['start'])} ms" for each in words]
