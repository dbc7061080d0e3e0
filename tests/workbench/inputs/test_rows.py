"""--hop and --stack cut the rows of any table or array into samples."""

import json

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.inputs import ReadOptions, read_samples
from tests.support import corpus
from tests.support.commands import accumulator, identity
from tests.support.input_files import read, samples, write, write_one_dataset, write_wav

LOG = np.arange(36, dtype=np.float32).reshape(12, 3) / 2


def saved(name):
    """The log in the format that `name` shows, and the options that it needs."""
    lines = [",".join(map(str, row)) for row in LOG]
    writers = {
        "npy": lambda: np.save(name, LOG),
        "csv": lambda: write(name, "x,y,z\n" + "\n".join(lines)),
        "json": lambda: write(name, json.dumps(LOG.tolist())),
        "jsonl": lambda: write(name, "\n".join(f"[{line}]" for line in lines)),
        "h": lambda: write(name, "float log[][3] = {{" + "}, {".join(lines) + "}};"),
        "h5": lambda: write_one_dataset(name, LOG[:, None]),
        "bin": lambda: LOG.tofile(name),
    }
    writers[name.partition(".")[2]]()
    return {"raw_type": "float32"} if name == "a.bin" else {}


@pytest.mark.parametrize("name", ["a.npy", "a.csv", "a.json", "a.jsonl", "a.h", "a.h5", "a.bin"])
@pytest.mark.parametrize("shape", [(1, 4, 3), (1, 4, 3, 1), (12,)])
@pytest.mark.parametrize("hop", [1, 3, 5, None])
def test_windows_are_whole_rows_that_start_a_hop_apart(name, shape, hop):
    expected = [LOG[start : start + 4].reshape(shape) for start in range(0, 9, hop or 4)]
    if hop and (name, shape) == ("a.bin", (12,)):
        hop *= 3  # neither the file nor the input shows a row, so each value is one
    found = read(identity(shape=shape), name, hop=hop, stack=not hop, **saved(name))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_arduinos_gesture_files_are_stacked_into_a_flat_input():
    gestures = np.random.default_rng(0).integers(-999, 999, (3, 119, 6)) / 8
    blocks = ["\r\n".join(",".join(map(str, row)) for row in gesture) for gesture in gestures]
    write("punch.csv", "aX,aY,aZ,gX,gY,gZ\r\n" + "\r\n\r\n".join(blocks))
    model = identity(shape=(1, 714), signature=(-1, 714))
    np.testing.assert_array_equal(read(model, "punch.csv", stack=True), gestures.reshape(3, 1, 714))
    with pytest.raises(InputError, match="pass --stack"):
        read(model, "punch.csv")


@pytest.mark.parametrize("clock", ["timestamp", "Time (ms)", "t_us"])
@pytest.mark.parametrize("cutting", [{"stack": True}, {"hop": 119}])
def test_a_clock_is_not_joined_into_a_flat_input(clock, cutting):
    rows = np.arange(714 * 7).reshape(714, 7) / 8  # 714 values are also 102 rows of 7
    np.savetxt("log.csv", rows, delimiter=",", header=f"{clock},aX,aY,aZ,gX,gY,gZ", comments="")
    model = identity(shape=(1, 714))
    with pytest.raises(InputError, match="may be a clock"):
        read(model, "log.csv", **cutting)
    np.testing.assert_array_equal(
        read(model, "log.csv", columns="2-", **cutting), rows[:, 1:].reshape(6, 1, 714)
    )


def test_a_published_model_slides_over_its_frames():
    # MLPerf Tiny's anomaly detector takes five frames of 128 mel bands, flat.
    model = Interpreter(corpus.case("tinyml/ad01_int8").model_path)
    frames = np.random.default_rng(0).integers(-128, 128, (9, 128), np.int8)
    found = [x for (x,) in read_samples(model, [frames], ReadOptions(hop=1))]
    np.testing.assert_array_equal(found, [frames[n : n + 5].reshape(1, 640) for n in range(5)])


def test_an_input_with_time_last_gets_each_column_as_a_channel():
    found = samples(identity(shape=(1, 3, 5)), LOG, hop=6)
    np.testing.assert_array_equal([x[0] for (x,) in found], [LOG[:5].T, LOG[6:11].T])
    assert "left out the last 1 row(s)" in found.notes()[0]
    assert "each column as a channel" in found.notes()[1]


def test_windows_and_state_never_run_into_the_next_file():
    found = samples(accumulator(), np.zeros(2), np.ones(2), hop=1)
    assert [(batch.size, batch.restarts) for batch in found.batches()] == [(2, False), (2, True)]


def test_beside_a_sound_file_the_hop_is_for_the_sound():
    found = samples(
        identity("int16", (2,), names="ab"),
        write_wav("a.wav", np.arange(4)),
        np.int16([[7, 8], [9, 9]]),
        hop=2,
    )
    assert np.array(list(found)).tolist() == [[[0, 1], [7, 8]], [[2, 3], [9, 9]]]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (identity(shape=(1, 13, 3)), {"hop": 1}, "12 row.*one sample takes 13"),
        (identity(shape=(1, 4, 2)), {"hop": 1}, "whole rows"),
        (identity(shape=(1, 10)), {"hop": 1}, "whole rows"),
        (identity(shape=(1, 1, 3), signature=(1, -1, 3)), {"hop": 1}, "open dimension"),
        (identity(shape=(1, 15)), {"stack": True}, "remainder of 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_that_do_not_fill_the_input_are_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        read(model, LOG, **options)


def test_records_of_several_shapes_are_no_rows():
    with pytest.raises(InputError, match="not all of one shape"):
        read(identity(shape=(4,)), write("a.jsonl", "[1, 2]\n[3]\n[4, 5, 6]"), hop=1)


def test_logs_agree_on_the_order_of_their_columns():
    logs = write("a.csv", "p,q,r\n1,2,3"), write("b.csv", "q,p,r\n2,1,3")
    with pytest.raises(InputError, match=r"b\.csv.*'p,q,r'.*--columns"):
        read(identity(), *logs)
    assert read(identity(), *logs, columns="p,q,r").reshape(2, 3).tolist() == [[1, 2, 3]] * 2


def test_samples_have_a_short_repr():
    found = read_samples(Interpreter(identity(shape=(1, 3))), [write("log.csv", "1,2,3\n" * 2000)])
    assert repr(found) == "<Samples: about 2,000, from 1 file(s)>"
