"""The frame that all commands share."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from circlet.cli import COMMANDS, display
from tests.support.commands import MODELS, affine, call

CIRCLET = [sys.executable, "-m", "circlet"]
DIGITS = [MODELS / "digits_int8.circle", MODELS / "seven.npy"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples_and_json(command, capsys):
    result = call(capsys, *command.split(), "--help")
    assert result.status == 0
    assert "--json" in result.out
    assert f"circlet {command} " in result.out.partition("examples:")[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "commands:"),
        (["golden"], "golden record"),
        (["run", "missing.tflite"], "missing.tflite"),
        (["run", DIGITS[0]], "'image' (int8 [1, 8, 8, 1])"),
        (["run", DIGITS[0], "missing\x1b[2J.npy"], r"missing\x1b[2J.npy"),
        (["run", *DIGITS, "--labels", "missing.txt"], "missing.txt"),
        (["run", *DIGITS, "--labels", MODELS / "digits_answers.txt"], "100 label(s)"),
        (["run", *DIGITS, "--limit", "nodes=2"], "--limit nodes=N"),
        (["run", *DIGITS, "--limit", "size=2"], "tensor_bytes"),
        (["run", *DIGITS, "--threads", "0"], "from 1 up"),
        (["run", *DIGITS, "--random", "1"], "not both"),
        (["run", *DIGITS, "--seed", "1"], "--seed would have no effect"),
        (["run", *DIGITS, "-o", "a.npy", "-o", "b.npy"], "-o is given twice"),
        (
            ["golden", "show", "new.npz", "--against", "a.npz", "--against", "b.npz"],
            "--against is given twice",
        ),
        (["run", *DIGITS, "--columns", "2-"], "--columns 2- would have no effect"),
        (["bench", DIGITS[0], "--pixel-range", "0", "1"], "--pixel-range would have no effect"),
        (["diff", DIGITS[0], DIGITS[0], "--random", "1", "--bgr"], "--bgr would have no effect"),
        (["golden", "record", *DIGITS, "-o", "g.npz", "--resize", "crop"], "no effect"),
        (["run", *DIGITS, "-o", "out.xlsx"], ".npz"),
        (["run", *DIGITS, "-o", "no/such/folder.npy"], "cannot write"),
        (["golden", "check", DIGITS[0], MODELS / "add_inputs.npz"], "not a golden"),
        (["golden", "check", *DIGITS, "--atol", "-1"], "from 0 up"),
    ],
)
def test_mistakes_exit_with_2_and_name_the_cause(words, message, capsys):
    result = call(capsys, *words)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_terminal_shows_progress_for_long_work(monkeypatch, capsys):
    monkeypatch.setattr(display, "_QUIET_SECONDS", -1)
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        monkeypatch.setenv("TERM", "xterm")
        with display.progress("running", 10) as advance:
            advance(4)
        assert ("4/10" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize("stop", ["close", "interrupt"] if os.name == "posix" else ["close"])
def test_a_closed_pipe_and_ctrl_c_are_quiet_and_leave_no_file(stop, tmp_path):
    command = [*CIRCLET, "run", DIGITS[0], "--random", "1000000000", "--top", "1", "-o", tmp_path / "y.npy"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A background job inherits SIG_IGN.
        preexec_fn=(lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) if stop == "interrupt" else None,
    ) as process:
        process.stdout.readline()
        if stop == "close":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert process.stderr.read() == b""
    assert process.returncode == {"close": 141, "interrupt": 130}[stop]
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["run", "--help"], {"numpy"}),
        (["run", *DIGITS], {"circlet.workbench.golden"}),
    ],
)
def test_only_what_is_used_is_imported(words, unwanted):
    script = "import sys; from circlet.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script, *words], capture_output=True, text=True, check=True
    )
    loaded = set(printed.stdout.splitlines()[-1].split())
    assert not loaded & {"rich", "h5py", "PIL", "matplotlib", "soundfile", "pytest", *unwanted}


def test_golden_commands_exit_with_1_on_a_difference(run, capsys):
    Path("a.tflite").write_bytes(affine())
    Path("b.tflite").write_bytes(affine(offset=1.5))
    record = [
        "golden",
        "record",
        "a.tflite",
        "--random",
        "3",
        "--numerics",
        "litert",
        "-o",
        "g.npz",
        "--json",
    ]
    assert call(capsys, *record).json["samples"] == 3
    assert call(capsys, *record).status == 2
    same = call(capsys, "golden", "check", "a.tflite", "g.npz", "--json")
    assert (same.status, same.json["passed"], same.json["numerics"]) == (0, True, "litert")
    other = call(capsys, "golden", "check", "b.tflite", "g.npz", "--json")
    assert (other.status, other.json["mismatches"][0]["values"]) == (1, 9)
    assert call(capsys, "golden", "check", "b.tflite", "g.npz", "--atol", "0.6").status == 0
