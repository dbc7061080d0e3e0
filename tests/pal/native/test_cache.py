"""Whatever happens to the code cache, a new process gives the right answer."""

import hashlib
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import circlet
from circlet.pal import cache
from circlet.pal.compiler.cpu.host import host_targets
from circlet.pal.image import file
from tests.support.commands import affine

needs_posix = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX modes and limits")

_RUN = """
import os, signal, sys
{setup}
import numpy as np, circlet
assert circlet.Interpreter("model.tflite").run(np.float32([[1, 2, 3]]))[0].tolist() == [[3, 5, 7]]
heavy = {{"circlet.pal.compiler", "circlet.kernels", "llvmlite.binding"}} & sys.modules.keys()
print("compiled" if heavy else "cached")
"""
_SMALL_FILES = (
    "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))"
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(affine())
    return tmp_path / "cache"


def start(setup=""):
    code = _RUN.format(setup=setup)
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finish(process):
    out, err = process.communicate(timeout=120)
    assert (process.returncode, err) == (0, "")
    return out.strip()


def run(setup=""):
    return finish(start(setup))


def key(number):
    return hashlib.sha256(b"%d" % number).hexdigest()


def write(number, document):
    cache.write(key(number), file.dump(key(number), document))


def test_concurrent_writers_leave_whole_entries(folder):
    assert "compiled" in [finish(process) for process in [start() for _ in range(4)]]
    assert {path.suffix for path in folder.iterdir()} == {".circlet-code"}
    assert run() == "cached"


@needs_posix
def test_only_the_user_can_touch_entries(folder):
    run("os.umask(0)")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}


@needs_posix
def test_a_kill_in_mid_write_leaves_no_entry(folder):
    fatal = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    killed = start(f"{_SMALL_FILES}; {fatal}")
    killed.communicate(timeout=120)
    assert killed.returncode == -signal.SIGXFSZ
    assert [path.suffix for path in folder.iterdir()] == [".circlet-partial"]
    assert (run(), run()) == ("compiled", "cached")


@needs_posix
def test_a_full_disk_leaves_nothing(folder):
    assert run(_SMALL_FILES) == "compiled"
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_written(folder, monkeypatch):
    folder.write_text("")  # modes do not stop root, but a file in the way does
    monkeypatch.setenv(cache.DIRECTORY_VARIABLE, str(folder / "below"))
    assert run() == "compiled"


@needs_posix
def test_no_home_directory(folder, monkeypatch):
    for name in (cache.DIRECTORY_VARIABLE, "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert run("import pwd; pwd.getpwuid = {}.__getitem__") == "compiled"
    assert os.listdir() == ["model.tflite"]


def test_damaged_entries_are_replaced(folder):
    run()
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:-200] + bytes(200))
    assert (run(), run()) == ("compiled", "cached")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: shutil.copy(path.with_stem(key(2)), path),
        pytest.param(lambda path: path.chmod(0o666), marks=needs_posix),
        pytest.param(lambda path: path.parent.chmod(0o777), marks=needs_posix),
        lambda path: (path.unlink(), path.mkdir()),
    ],
    ids=["empty", "short", "another entry", "writable by others", "in an open folder", "a folder"],
)
def test_an_entry_that_cannot_be_trusted_is_not_read(folder, damage):
    write(1, "code")
    write(2, "else")
    assert cache.read(key(1)) == "code"
    damage(folder / f"{key(1)}.circlet-code")
    assert cache.read(key(1)) is None
    write(1, "code")


@needs_posix
def test_another_user_s_entry_is_not_read(folder, monkeypatch):
    write(1, "code")
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cache.read(key(1)) is None


def test_another_cpu_or_an_upgrade_compiles_anew(folder):
    run()
    if len(host_targets()) > 1:
        assert run(f"os.environ['CIRCLET_TARGET'] = {list(host_targets())[1]!r}") == "compiled"
    other_model = "from circlet.pal import processor; processor.identity = lambda: ['another']"
    assert run(other_model) == "compiled"
    assert run("import llvmlite; llvmlite.__version__ += '.1'") == "compiled"
    upgraded = shutil.copytree(Path(circlet.__file__).parent, "upgraded/circlet")
    with open(f"{upgraded}/kernels/nn/softmax.py", "a") as source:
        source.write("# changed\n")
    assert run("sys.path.insert(0, 'upgraded')") == "compiled"
    assert run() == "cached"


def test_size_is_bounded_and_what_is_used_or_foreign_stays(folder, monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY_BYTES", 2**21)
    write(0, "code")
    (folder / "notes.txt").write_text("not ours")
    for number in range(1, 100):
        write(number, np.zeros(2**17, np.uint8))
        assert cache.read(key(0)) == "code"
    assert sum(path.stat().st_size for path in folder.iterdir()) <= cache.CAPACITY_BYTES
    assert (folder / "notes.txt").exists()
    assert cache.read(key(99)) is not None
    shutil.rmtree(folder)
