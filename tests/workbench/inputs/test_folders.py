"""Every file under a folder is read, or named in a note."""

import os
from pathlib import Path

import pytest

from circlet import InputError, Interpreter
from circlet.workbench.inputs import read_samples
from tests.support.commands import identity
from tests.support.input_files import read, samples, write
from tests.support.links import symlink


def test_a_folder_is_read_in_numeric_order_and_says_what_it_left_out():
    for name in ("d/10.csv", "d/9.csv", "d/sub/1.csv"):
        write(name, ",".join([Path(name).stem] * 3))
    write("d/README.md", "notes")
    write("d/.DS_Store", b"\0")
    found = samples(identity(), "d")
    assert [x[0, 0] for (x,) in found] == [9, 10, 1]
    assert found.name(1) == os.path.join("d", "10.csv")
    assert "README.md" in found.notes()[0]
    write("d/more.npy", b"")
    with pytest.raises(InputError, match="mixes npy and text"):
        samples(identity(), "d")


def test_linked_folders_are_followed_but_not_in_circles():
    write("d/1.csv", "1,1,1")
    write("elsewhere/2.csv", "2,2,2")
    symlink("../elsewhere", "d/linked")
    symlink("../d", "elsewhere/back")
    assert read(identity(), "d")[:, 0, 0].tolist() == [1, 2]
    symlink("../gone", "d/broken")
    with pytest.raises(InputError, match="broken link"):
        read(identity(), "d")


def test_hidden_files_are_left_out_with_a_note():
    for name in ("d/1.csv", "d/.2.csv", "d/._1.csv"):
        write(name, "1,2,3")
    found = samples(identity(), "d")
    assert len(list(found)) == 1
    assert "1 hidden" in found.notes()[0]


def test_the_truth_may_lie_among_the_samples():
    files = write("d/1.csv", "1,2,3"), write("d/2.heic", b""), write("d/metadata.jsonl", "{}")
    found = read_samples(Interpreter(identity(), pal="reference"), "d", truth=(files[2], "label"))
    assert (len(list(found)), found.unread) == (1, [os.path.join("d", "2.heic")])
