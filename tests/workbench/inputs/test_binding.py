"""Which files feed which input."""

import json

import numpy as np
import pytest

from circlet import InputError
from tests.support.commands import identity
from tests.support.input_files import (
    ROWS,
    read,
    samples,
    write,
)


def test_files_bind_to_inputs_by_order_name_or_key():
    model = identity(names=("a:0", "b"))
    np.save("a.npy", ROWS[0])
    np.save("k=v.npy", ROWS[1])
    np.savez("named.npz", b=ROWS[1], extra=ROWS, **{"a:0": ROWS[0]})
    np.savez("ordered.npz", *ROWS)
    np.savez("other.npz", p=ROWS[0], q=ROWS[1])
    write("named.json", json.dumps({"b": ROWS[1].tolist(), "a:0": ROWS[0].tolist()}))
    for sources in (
        ["a.npy", "k=v.npy"],
        ["b=k=v.npy", "a:0=a.npy"],
        ["b=k=v.npy", "a.npy"],
        ["named.npz"],
        ["ordered.npz"],
        ["named.json"],
        ["other.npz:p", "b=other.npz:q"],
    ):
        np.testing.assert_array_equal(list(samples(model, *sources)), [ROWS[:, None]], err_msg=str(sources))
    np.savez("only_b.npz", b=ROWS[1])
    for sources, message in (
        (["other.npz"], "no array named 'a:0'; it holds 'p', 'q'"),
        (["only_b.npz", "a.npy"], "no array named 'a:0'"),
        (["a.npy"], "one for each input"),
        (["c=a.npy"], "no input is named 'c'"),
        ([ROWS, ROWS[0]], "'b' has 1 sample"),
    ):
        with pytest.raises(InputError, match=message):
            list(samples(model, *sources))


def test_two_files_that_each_hold_both_inputs_are_two_samples():
    np.savez("1.npz", a=ROWS[0], b=ROWS[1])
    np.savez("2.npz", a=ROWS[1], b=ROWS[0])
    found = samples(identity(names="ab"), "1.npz", "2.npz")
    np.testing.assert_array_equal(list(found), [ROWS[:, None], ROWS[::-1, None]])


def test_a_note_names_the_arrays_that_no_input_reads():
    np.savez("a.npz", x=ROWS, x_test=ROWS)
    assert "left out 'x_test'" in samples(identity(), "a.npz").notes()[0]


def test_a_mask_is_not_dropped():
    with pytest.raises(InputError, match="masked"):
        read(identity(), np.ma.masked_less(ROWS, 0))


def test_a_pattern_is_expanded_where_the_shell_does_not():
    for name in ("10", "9", "[9]"):
        write(f"d/{name}.csv", f"{len(name)},0,0")
    assert read(identity(), "d/*.csv")[:, 0, 0].tolist() == [1, 2, 3]
    assert read(identity(), "x=d/?.csv")[:, 0, 0].tolist() == [1]
    assert read(identity(), "d/[9].csv")[:, 0, 0].tolist() == [3]
    with pytest.raises(InputError, match="no such file"):
        read(identity(), "d/*.png")


def test_files_are_not_paired_against_their_names():
    model = identity(names="ba")
    with pytest.raises(InputError, match="not in their order"):
        read(model, write("a.csv", "1,2,3"), write("b.csv", "4,5,6"))
    for name in ("left/1", "left/2", "right/2", "right/3", "other/x", "other/y"):
        write(f"{name}.csv", "1,2,3")
    with pytest.raises(InputError, match="'1' would be paired with '2'"):
        read(model, "left", "right")
    assert len(read(model, "left", "other")) == 2
