"""Files as people have them give the values that they hold, or a message that names the fix."""

import json
import os
import tracemalloc
import wave
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from circlet import CircletError, InputError, Interpreter
from circlet.workbench.inputs import ReadOptions, random_samples, read_samples
from tests.support.commands import identity

ROWS = np.array([[0.5, -1.25, 1200.5], [2, 3.5, -4]], np.float32)
HALVES = {"scale": 0.5, "zero_point": 10}
UNIT = {"scale": 1 / 255, "zero_point": -128}
PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 11


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(model, *sources, **options):
    return read_samples(Interpreter(model, pal="reference"), sources, ReadOptions(**options))


def read(model, *sources, **options):
    """Every sample of the first input, stacked."""
    return np.array([sample[0] for sample in samples(model, *sources, **options)])


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def write_wav(name, frames):
    with wave.open(name, "wb") as file:
        file.setparams((frames.shape[1] if frames.ndim > 1 else 1, 2, 16000, 0, "NONE", ""))
        file.writeframes(frames.astype("<i2").tobytes())
    return name


def write_one_dataset(name, records, **attributes):
    with h5py.File(name, "w") as file:
        file.create_group("value").attrs.update(attributes)
        for number, record in enumerate(records):
            for position, array in enumerate(record):
                file[f"value/{number}/{position}"] = array
    return name


@pytest.mark.parametrize(
    ("given", "wanted", "is_stack"),
    [
        ((1, 2, 3, 1), (1, 1, 2, 3, 1), False),
        ((2, 3, 1), (1, 1, 2, 3, 1), False),
        ((2, 3), (1, 1, 2, 3, 1), False),
        ((6,), (1, 1, 2, 3, 1), False),
        ((1, 1, 2, 3, 1), (1, 1, 2, 3, 1), True),
        ((5, 2, 3, 1), (5, 1, 2, 3, 1), True),
        ((5, 2, 3), (5, 1, 2, 3, 1), True),
        ((5, 6), (5, 1, 2, 3, 1), True),
    ],
)
def test_axes_of_one_are_added_and_a_leading_axis_is_samples(given, wanted, is_stack):
    array, model = np.arange(np.prod(given)).reshape(given), identity(shape=(1, 2, 3, 1))
    np.testing.assert_array_equal(read(model, array), array.reshape(wanted).astype(np.float32), strict=True)
    assert samples(model, array).is_stack == is_stack


@pytest.mark.parametrize(
    ("given", "advice"), [((3, 2), "transpose"), ((4, 3), "--stack"), ((7,), r"\[1, 2, 3\]")]
)
def test_a_shape_is_never_forced_to_fit(given, advice):
    with pytest.raises(InputError, match=advice):
        read(identity(shape=(1, 2, 3)), np.zeros(given))


def test_a_dynamic_axis_takes_the_whole_file_unless_it_is_called_a_stack():
    model = identity(signature=(-1, 3))
    assert read(model, ROWS).shape == (1, 2, 3)
    assert read(model, ROWS, stack=True).shape == (2, 1, 3)


@pytest.mark.parametrize(
    "array", [ROWS, np.asfortranarray(ROWS), ROWS.astype(">f8"), ROWS.astype(np.float64)]
)
def test_npy_and_npz_in_any_order_and_type(array):
    np.save("a.npy", array)
    np.savez_compressed("a.npz", anything=array)
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(read(identity(), name), ROWS[:, None], strict=True)


def test_pickles_are_never_loaded():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", x=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="never unpickled"):
            read(identity(), name)
    assert not os.path.exists("sprung")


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
        [write_one_dataset("one.h5", [ROWS])],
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


def test_an_error_names_the_file_among_many():
    for number, value in enumerate([1, 300, 2]):
        write(f"d/{number}.txt", f"{value} 0 0")
    with pytest.raises(InputError, match=r"1\.txt.*cannot hold"):
        read(identity("uint8"), "d")


def test_real_values_are_quantized_and_clipping_is_counted():
    found = samples(identity("int8", **HALVES), np.array([[1.0, -0.25, 58.7], [58.8, -69.3, 0]]))
    assert [x.tolist() for (x,) in found] == [[[12, 9, 127]], [[127, -128, 10]]]
    assert "quantized 6 real values to int8; 2 clipped" in found.notes()[0]


@pytest.mark.parametrize("pal", ["reference", "native"])
def test_much_data_is_quantized_like_a_little(pal):
    real = np.random.default_rng(0).integers(-320, 320, (201, 1, 999)) / 4  # half of them are ties
    unclipped = np.sign(real) * np.floor(np.abs(real) * 2 + 0.5) + 10
    interpreter = Interpreter(identity("int8", (1, 999), **HALVES), pal=pal)
    found = read_samples(interpreter, [real])
    np.testing.assert_array_equal([x for (x,) in found], unclipped.clip(-128, 127))
    assert f"; {((real < -69.25) | (real > 58.75)).sum():,} clipped" in found.notes()[0]
    real[100, 0, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        list(read_samples(interpreter, [real]))


@pytest.mark.parametrize("source", ["a.csv", "a.json", np.array([1, 2, 3]), np.uint8([1, 2, 3])], ids=repr)
def test_whole_numbers_for_a_quantized_input_need_a_flag(source):
    model = identity("int8", **HALVES)
    write("a.csv", "1.0,2,3e0")
    write("a.json", "[1, 2, 3]")
    with pytest.raises(InputError, match="--values codes or --values real"):
        read(model, source)
    assert read(model, source, values="codes").tolist() == [[[1, 2, 3]]]
    assert read(model, source, values="real").tolist() == [[[12, 14, 16]]]


def test_types_and_fractions_settle_what_values_mean():
    model = identity("int8", **HALVES)
    assert read(model, np.int8([1, 2, 3])).tolist() == [[[1, 2, 3]]]
    assert read(model, write("a.jsonl", "[0.5, 1, 1]\n[1, 2, 3]\n")).tolist() == [
        [[11, 12, 12]],
        [[12, 14, 16]],
    ]
    for values in ([0.5, 1, 2], [1, 2, 128]):
        with pytest.raises(InputError, match="whole numbers from -128 to 127"):
            read(model, values, values="codes")


def test_raw_bytes_of_another_size_need_a_type():
    model = identity("int8", **HALVES)
    assert read(model, write("m.circle.input0", bytes([1, 2, 255]))).tolist() == [[[1, 2, -1]]]
    write("a.bin", np.float32([1, 2, 3]).tobytes())
    with pytest.raises(InputError, match="--raw-type"):
        read(model, "a.bin")
    assert read(model, "a.bin", raw_type="float32").tolist() == [[[12, 14, 16]]]
    assert read(model, "a.bin", raw_type="int8").shape == (4, 1, 3)
    with pytest.raises(InputError, match="12 bytes"):
        read(model, "a.bin", raw_type="float64")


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
    assert read(model, labelled, columns="x,y,z").tolist() == [[[1, 2, 3]], [[4, 5, 6]]]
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
        values(write("b.csv", "b_0,b_1\n3,4"), write("a.csv", "a_0,a_1\n1,2"))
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


def test_json_lists_records_and_lines():
    rows = ROWS.tolist()
    for name, text in (
        ("a.json", json.dumps(rows)),
        ("a.json", json.dumps({"x": rows})),
        ("a.json", json.dumps([{"id": "s", "x": row} for row in rows])),
        ("a.jsonl", "\n".join(map(json.dumps, rows))),
    ):
        np.testing.assert_array_equal(read(identity(), write(name, text)), ROWS[:, None], strict=True)
    np.testing.assert_array_equal(
        read(identity(), write("a.json", '["NaN", "-Infinity", 1]')), [[[np.nan, -np.inf, 1]]]
    )
    for text in ("[1, null, 3]", '[1, "2", 3]', "[[1, 2, 3], [4]]", '{"x": 1, "x": 2}', "[" * 100_000, "[]"):
        with pytest.raises(InputError, match=r"a\.json"):
            read(identity(), write("a.json", text))


@pytest.mark.parametrize("piece_bytes", [1, 2, 3, 7, 50])
def test_json_is_the_same_in_pieces_of_any_size(piece_bytes, monkeypatch):
    monkeypatch.setattr("circlet.workbench.inputs.json_parsing._PIECE_BYTES", piece_bytes)
    rows, awkward = np.arange(60.0).reshape(20, 1, 3).tolist(), 'a\\"],:{\\'
    for document in (
        rows,
        {awkward: [awkward, {"x": 1}] * 9, "x": rows, "n": 2},
        [{awkward: awkward, "x": row} for row in rows],
    ):
        for indent in (None, 1):
            text = "\ufeff" + json.dumps(document, indent=indent) + "\n"
            assert read(identity(), write("a.json", text)).tolist() == rows
    good = "[1, 2, 3], " * 9
    lists = [
        "[1, 2, 3]",
        "]",
        "[1, 2, 3]}",
        "[1, 2]]",
        ", [1, 2, 3]]",
        "[1, 2, 3]: [1, 2, 3]]",
        "[1, 2, 3]] [",
    ]
    objects = ['"x": 1}', '"y"}', "}", '"y":}', '"y": 1: 2}', '"y": 1]', '"y": 1}' + " " * 99 + "{}"]
    for text in [f"[{good}{end}" for end in lists] + [f'{{"x": [{good}[1, 2, 3]], {end}' for end in objects]:
        with pytest.raises(InputError, match=r"a\.json"):
            read(identity(), write("a.json", text))


def test_hdf5_samples_come_in_numeric_order():
    rows = np.arange(36, dtype=np.float32).reshape(12, 1, 3)
    np.testing.assert_array_equal(read(identity(), write_one_dataset("a.h5", rows[:, None])), rows)
    raw = write_one_dataset("raw.h5", [[row.ravel().view(np.uint8)] for row in rows], rawData="1")
    np.testing.assert_array_equal(read(identity(), raw), rows)
    with h5py.File("plain.h5", "w") as file:
        file["test/images"] = rows
    np.testing.assert_array_equal(read(identity(), "plain.h5:test/images"), rows)


@pytest.mark.parametrize(
    ("type", "coding", "black"),
    [
        ("uint8", {}, 0),
        ("int8", UNIT, -128),
        ("int8", {"scale": 2 / 255, "zero_point": -1}, -128),
        ("uint8", {"scale": 1 / 128, "zero_point": 128}, 0),
    ],
)
def test_pixels_are_codes_where_the_scale_shows_their_range(type, coding, black):
    Image.fromarray(PIXELS).save("a.png")
    np.testing.assert_array_equal(
        read(identity(type, (1, 2, 4, 3), **coding), "a.png")[0, 0], PIXELS.astype(int) + black
    )


@pytest.mark.parametrize(
    ("type", "coding"), [("float32", {}), ("int8", {"scale": 0.0187, "zero_point": -14})]
)
def test_other_inputs_need_the_pixel_range(type, coding):
    Image.fromarray(PIXELS).save("a.png")
    with pytest.raises(InputError, match="--pixel-range"):
        read(identity(type, (1, 2, 4, 3), **coding), "a.png")


def test_images_are_normalized_and_laid_out_as_the_model_needs():
    Image.fromarray(PIXELS).save("a.png")
    mean, std = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
    planar = read(identity(shape=(1, 3, 2, 4)), "a.png", pixel_range=(0, 1), mean=mean, std=std, bgr=True)
    np.testing.assert_allclose(
        planar[0, 0], ((PIXELS[..., ::-1] / 255 - mean) / std).transpose(2, 0, 1), 1e-6
    )
    np.testing.assert_allclose(
        read(identity(shape=(1, 24)), "a.png", pixel_range=(-1, 1))[0, 0], PIXELS.ravel() / 127.5 - 1, 1e-6
    )
    assert read(identity("uint8", (1, 1, 1, 3), signature=(1, -1, -1, 3)), "a.png").shape == (1, 1, 2, 4, 3)


def test_images_are_turned_resized_and_recoloured_with_a_note():
    gray, exif = identity("uint8", (1, 2, 2, 1)), Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save("turned.png", exif=exif)
    Image.fromarray(np.uint16([[0, 257], [514, 65535]])).save("deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save("clear.png")
    Image.fromarray(np.uint8([[9, 9, 1, 2, 9, 9], [9, 9, 3, 4, 9, 9]])).save("wide.png")
    assert read(gray, "turned.png", "deep.png", "clear.png", "wide.png", resize="crop").reshape(
        4, 4
    ).tolist() == [
        [4, 3, 2, 1],
        [0, 1, 2, 255],
        [255] * 4,
        [1, 2, 3, 4],
    ]
    assert "resized 6x2 pixels to 2x2; --resize crop" in samples(gray, "wide.png").notes()[0]


def test_sound_suits_the_input_type():
    pcm = np.array([0, 16384, -32768, 32767])
    write_wav("a.wav", pcm)
    assert read(identity("int16", (1, 4)), "a.wav").tolist() == [[pcm.tolist()]]
    assert read(identity("float32", (1, 4, 1)), "a.wav").ravel().tolist() == (pcm / 32768).tolist()
    assert read(identity("int8", (4,), scale=1 / 128), "a.wav").tolist() == [[0, 64, -128, 127]]
    with pytest.raises(InputError, match="--values"):
        read(identity("int8", (4,), **HALVES), "a.wav")


def test_sound_is_cut_padded_or_mixed():
    model, stereo = identity("int16", (1, 3)), np.array([[0, 2], [4, 6], [8, 10]])
    write_wav("long.wav", np.arange(7))
    with pytest.raises(InputError, match=r"--stack.*--resize crop"):
        read(model, "long.wav")
    with pytest.raises(InputError, match="spectrogram"):
        read(identity(shape=(1, 2, 3)), "long.wav", resize="crop")
    assert read(model, "long.wav", stack=True).tolist() == [[[0, 1, 2]], [[3, 4, 5]]]
    assert read(model, "long.wav", write_wav("short.wav", np.array([5])), resize="crop").tolist() == [
        [[0, 1, 2]],
        [[5, 0, 0]],
    ]
    assert read(model, write_wav("two.wav", stereo)).tolist() == [[[1, 5, 9]]]
    assert read(identity("int16", (1, 3, 2)), "two.wav").tolist() == [[stereo.tolist()]]
    assert read(identity("int16", (1, 2, 3)), "two.wav").tolist() == [[stereo.T.tolist()]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a.json", "a.png", "a.jpg", "a.wav"])
def test_a_damaged_file_raises_only_our_errors(name):
    array = np.arange(12, dtype=np.uint8).reshape(3, 4)
    np.save("a.npy", array)
    np.savez_compressed("a.npz", x=array)
    np.savetxt("a.csv", array, "%.1f", ",")
    write("a.json", json.dumps({"x": array.tolist()}))
    Image.fromarray(array).save("a.png")
    Image.fromarray(array).save("a.jpg")
    write_wav("a.wav", array.ravel())
    interpreter, options = (
        Interpreter(identity(shape=(1, 3, 4)), pal="reference"),
        ReadOptions(pixel_range=(0, 1)),
    )
    whole, rng = Path(name).read_bytes(), np.random.default_rng(0)
    assert len(list(read_samples(interpreter, name, options))) == 1
    for _ in range(150):
        data = bytearray(whole[: rng.integers(1, len(whole))] if rng.random() < 0.2 else whole)
        for place in rng.integers(len(data), size=rng.integers(1, 4)):
            data[place] = rng.integers(256)
        with suppress(CircletError):
            list(read_samples(interpreter, write(name, bytes(data)), options))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.bin"])
def test_a_large_file_is_streamed(name):
    data = np.zeros((8192, 1024), np.float32)
    data[:, 0] = np.arange(len(data))
    {"a.npy": np.save, "a.npz": np.savez, "a.bin": lambda path, array: array.tofile(path)}[name](name, data)
    found = samples(identity(shape=(1, 1024)), name, raw_type="float32")
    tracemalloc.start()
    firsts = np.concatenate([batch.arrays[0][:, 0, 0].copy() for batch in found.batches()])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(firsts, data[:, 0])
    assert peak < data.nbytes / 4


def test_inputs_of_different_files_stay_paired_across_batches():
    numbers = np.arange(9000)
    np.savetxt("a.txt", numbers + 0.5)
    for part, values in enumerate(np.split(numbers, [10, 5000])):
        np.save(f"b{part}.npy", values)
    found = samples(identity(shape=(1,), names="ab"), "a=a.txt", "b=b0.npy", "b=b1.npy", "b=b2.npy")
    assert [(a[0], b[0]) for a, b in found] == [(n + 0.5, n) for n in numbers]


@pytest.mark.parametrize(
    ("type", "low", "high"),
    [("int8", -128, 127), ("uint8", 0, 255), ("int4", -8, 7), ("int32", 0, 1), ("bool", 0, 1)],
)
def test_random_samples_cover_their_type_and_depend_only_on_the_seed(type, low, high):
    interpreter = Interpreter(identity(type), pal="reference")
    many = np.array(list(random_samples(interpreter, 5000, seed=1)))
    assert (many.dtype, many.min(), many.max()) == (interpreter.inputs[0].dtype, low, high)
    np.testing.assert_array_equal(list(random_samples(interpreter, 50, seed=1)), many[:50])
    assert not np.array_equal(list(random_samples(interpreter, 50, seed=2)), many[:50])
