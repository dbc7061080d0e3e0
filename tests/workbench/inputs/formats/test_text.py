"""Every row of a table is a sample, or an error that gives its line."""

import numpy as np
import pytest

from circlet import InputError
from tests.support.commands import identity
from tests.support.input_files import ROWS, read, samples, write


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25,1200.5\n2,3.5,-4",
        "\ufeffx,y,z\r\n0.5,-1.25,1200.5\r\n\r\n2,3.5,-4\r\n,,\r\n",
        "Export of 2024\nx;y;z\n0,5;-1,25;1200,5\n2;3,5;-4\n",
        '"0,5","-1,25","1200,5"\n"2","3,5","-4"\n',
        "# from the logger\n 0.5   -1.25 1.2005e3\n 2 3.5\t-4 # last\n".replace("\t", " "),
        "0.5\t-1.25\t1200.5\n2\t3.5\t\N{MINUS SIGN}4\n",
        "{\n  {0.5f, -1.25f, 1200.5f},\n  {0x2, 3.5f, -4.f},\n};\n",
        "[[ 0.5 -1.25 1200.5 ]\n [ 2.  3.5 -4. ]]\n",
        "température,y,z\n0.5,-1.25,1200.5,\n2,3.5,-4,\n".encode("cp1252"),
    ],
)
def test_tables_in_many_spellings(text):
    np.testing.assert_array_equal(read(identity(), write("a.csv", text)), ROWS[:, None], strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,x\n4,5,6", "line 1, column 3: 'x' is not a number"),
        ("n/a,2,3\n4,5,6", "line 1, column 1"),
        ("1,2,3\n#DIV/0!,5,6", "line 2, column 1"),
        ("1,2,3\n\n4,,6", "line 3, column 2: the cell is empty"),
        ("1,2,3\n4,5", "line 2 has 2 value"),
        ("1,2,3\n4,5,6,7", "line 2 has 4 value"),
        ("1,234;2;3\n4;5;6", "--decimal"),
        ("0,5;1.200,5;3", "column 2"),
        ("0,1,2\n4,5,6", "--skip-rows 1"),
        ("t,x,y,z\n0,1,2,3\n1,4,5,6", "--columns"),
        ("1,2,3".encode("utf-16"), "UTF-16"),
        ("x,y,z", "no table"),
        ("", "no numbers"),
    ],
)
def test_a_doubtful_table_names_the_place_or_the_flag(text, message):
    with pytest.raises(InputError, match=message):
        read(identity(), write("a.csv", text))


def test_flags_settle_a_doubtful_table():
    model, labelled = identity(), write("b.csv", "time,z,y,x,label\n10:00,3,2,1,cat\n10:01,6,5,4,\n")
    assert read(model, labelled, columns="x,Y,z").tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
    assert read(model, labelled, columns="2-4").tolist() == [[[3, 2, 1]], [[6, 5, 4]]]
    assert read(model, write("a.csv", ",0,1,2\n0,4,5,6"), skip_rows=1, columns="2-").tolist() == [[[4, 5, 6]]]
    assert read(model, write("a.csv", "1,250;2;3"), decimal="comma").tolist() == [[[1.25, 2, 3]]]
    with pytest.raises(InputError, match="--decimal comma"):
        read(identity(shape=(1, 1)), write("a.csv", "0,5\n1,5"))
    assert read(identity(shape=(1, 1)), "a.csv", decimal="comma").ravel().tolist() == [0.5, 1.5]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_spreadsheets_may_state_their_delimiter(encoding):
    text = write("a.csv", "sep=;\r\ntempérature\r\n1,5\r\n2,25\r\n".encode(encoding))
    assert read(identity(shape=(1, 1)), text).ravel().tolist() == [1.5, 2.25]


def test_a_header_binds_columns_to_the_inputs_that_it_names():
    def values(*sources):
        return [[x.tolist() for x in sample] for sample in samples(model, *sources)]

    model = identity(shape=(1, 2), names=("a", "b"))
    write("both.csv", "time,B_0,B_1,a[1],a[0],label\n10:00,3,4,2,1,cat\n10:01,7,8,6,5,\n")
    assert values("both.csv") == [[[[1, 2]], [[3, 4]]], [[[5, 6]], [[7, 8]]]]
    assert values("a=both.csv:b", "b=both.csv")[0] == [[[3, 4]], [[3, 4]]]
    with pytest.raises(InputError, match="header names 'b', but it was given for input 'a'"):
        values(write("second.csv", "b_0,b_1\n3,4"), write("a.csv", "a_0,a_1\n1,2"))
    with pytest.raises(InputError, match="no header"):
        values(write("bare.csv", "1,2,3,4"))
    with pytest.raises(InputError, match="no array named 'b'"):
        values("a.csv")
    assert read(identity(), write("a.csv", "y,x,z\n1,2,3")).tolist() == [[[1, 2, 3]]]


def test_text_may_be_a_column_a_grid_or_wrapped_but_not_transposed():
    model = identity("int64", shape=(1, 2, 4))
    for text in ("1\n2\n3\n4\n5\n6\n7\n8", "1 2 3 4\n5 6 7 8", "1, 2, 3,\n4, 5, 6,\n7, 8"):
        assert read(model, write("a.txt", text)).tolist() == [[[[1, 2, 3, 4], [5, 6, 7, 8]]]]
    with pytest.raises(InputError, match="transpose"):
        read(model, write("a.txt", "1 5\n2 6\n3 7\n4 8"))
    assert read(identity("int64", shape=()), write("a.txt", str(2**62 + 1))).tolist() == [2**62 + 1]


def test_rows_that_start_with_words_are_not_headers():
    rows = [f"bob,walk,home,{n}.5,2,3," for n in range(150)]
    found = read(identity(), write("a.csv", "\n".join(rows) + "a note\n"), columns="4-6")
    assert found[:, 0, 0].tolist() == [n + 0.5 for n in range(150)]


@pytest.mark.parametrize(
    ("text", "columns", "line"),
    [
        ("s1,NA,NA,3\ns2,4,5,6", "2-", 1),
        ("s1,NA,NA,NA\ns2,4,5,6", "2-", 1),
        ("bob,walk,,,\nbob,walk,4,5,6", "3-", 1),
        ("id,x,y,z\ns1,NA,NA,3\ns2,4,5,6", "2-", 2),
        ("id,x,y,z\ns1,,,\ns2,4,5,6", "x,y,z", 2),
        ("id,x,y,z,note\ns1,ERR,ERR,ERR,\ns2,4,5,6,", "2-4", 2),
        ("id,0,1,2\ns2,4,5,6", "2-", 1),
        (",,\n4,5,6", None, 1),
        ("x,y,z\n,,\n4,5,6", None, 2),
        ("x,y,z\n1,2,3\n,,\n4,5,6", None, 3),
        ("1\t2\t3\n\t\t\n4\t5\t6", None, 2),
        ("[1,2,3],\n[],\n[4,5,6]", None, 2),
        ("x,y,z\nm,m,m\n4,5,6", None, 2),
        ("1,2,3\nx,y,z\n4,5,6", None, 2),
        ('x\n1\n""\n3', None, 3),
        ('1,2,3,"a\n4,5,6,b', "1-3", 1),
    ],
)
def test_no_row_vanishes(text, columns, line):
    with pytest.raises(InputError, match=rf"line {line}\b"):
        read(identity(), write("a.csv", text), columns=columns)


def test_notes_say_which_lines_were_skipped():
    text = "Walks of 2024,,\n,,\n# by Bob\nu,v,w\n1,2,3\n\n# rest\n4,5,6\n,,\n,,\n"
    found = samples(identity(), write("a.csv", text))
    assert [x.tolist() for (x,) in found] == [[[1, 2, 3]], [[4, 5, 6]]]
    assert found.notes() == [
        "input 'x': skipped line 1 as a title: 'Walks of 2024,,'",
        "input 'x': skipped line 4 as a header: 'u,v,w'",
    ]


def test_cells_that_are_not_read_may_hold_anything():
    text = 'id,z,y,x,note\nRun #1,3,2,1,"two\n7,8,9 lines"\nRun #2,6,5,4,5" disk\n'
    assert read(identity(), write("a.csv", text), columns="x,y,z").tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
    assert read(identity(), write("a.csv", f"1 Jan\n{text}"), skip_rows=2, columns="x,y,z").shape == (2, 1, 3)
