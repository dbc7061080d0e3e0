"""A model loads from C source and from archives as it does from its own file."""

import io
import json
import zipfile

import numpy as np
import pytest

from circlet import InputError, LimitError, Limits, ModelError, load
from circlet.schema.source import model_array
from tests.schema.samples import add_model
from tests.support.commands import call

MODEL = add_model()
HEX = ",\n  ".join(f"0x{byte:02x}" for byte in MODEL)
SIGNED = ", ".join(map(str, np.frombuffer(MODEL, np.int8)))
ESCAPED = '"\n"'.join(f"\\x{byte:02x}" for byte in MODEL)
MANIFEST = json.dumps({"models": ["net.tflite"]})


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "source",
    [
        f"unsigned char model_tflite[] = {{\n  {HEX}\n}};\nunsigned int model_tflite_len = {len(MODEL)};\n",
        f'// café\n#include "model.h"\nconst unsigned char g_model[] DATA_ALIGN_ATTRIBUTE = {{{HEX},}};',
        f'const char *labels[] = {{"a", "b"}};\nfloat mean[] = {{0.5}};\nALIGN(16) char m[9] = {{{SIGNED}}};',
        f'alignas(8) const char model[] __attribute__((section(".rodata"))) = "{ESCAPED}";',
        HEX,
        f"#if 0\nchar m[] = {{{HEX}, 0}};\n#endif\nchar m[] = {{{HEX}}};",
    ],
    ids=["xxd", "arduino", "among others", "string", "bare", "#if 0"],
)
def test_a_model_loads_from_a_c_array(source, encoding):
    assert load(source.replace("\n", "\r\n").encode(encoding)).source == MODEL


def test_a_name_picks_one_of_several_models(tmp_path):
    path = tmp_path / "model.cpp"
    path.write_text(f"char encoder[] = {{{HEX}, 0}};\nalignas(8) char decoder[] = {{{HEX}}};")
    assert load(f"{path}:decoder").source == MODEL
    assert load(f"{path}:encoder").source == MODEL + b"\0"
    assert (model_array(f"{path}:decoder").alignment, model_array(MODEL)) == (8, None)
    with pytest.raises(ModelError, match="no array 'other'; it defines 'encoder', 'decoder'"):
        load(f"{path}:other")
    path.write_bytes(MODEL)
    with pytest.raises(ModelError, match="no C source"):
        load(f"{path}:decoder")


@pytest.mark.parametrize("folder", ["", "package/"])
def test_a_model_loads_from_a_zipped_nnpackage(folder, tmp_path, capsys):
    package = tmp_path / "package.zip"
    package.write_bytes(zipped({f"{folder}metadata/MANIFEST": MANIFEST, f"{folder}net.tflite": MODEL}))
    assert load(package).source == MODEL
    assert call(capsys, "run", package, "--random", 1).status == 0
    with pytest.raises(LimitError, match="unpacked size"):
        load(package, Limits(tensor_bytes=100))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            f"char a[] = {{{HEX}}}; char b[] = {{{HEX}}};".encode(),
            r"2 models \('a', 'b'\); pick one as FILE:a",
        ),
        (
            f"#if X\nchar a[] = {{{HEX}}};\n#else\nchar a[] = {{{HEX}}};\n#endif".encode(),
            "keep one definition",
        ),
        (b"const unsigned char a[] = { /* paste it here */ };", "'a' is empty"),
        (f"char a[] = {{{HEX[:200]}".encode(), "'a' is cut off"),
        (f"char a[] = {{{HEX}, 256}};".encode(), "'a' holds something else"),
        (b"extern const unsigned char g_model[];", "only declares"),
        (b"<!DOCTYPE html><script>extern [0]; a[0] = {b: 1};</script>", "HTML"),
        (b"\0\0" + zipped({"hand.tflite": MODEL, "palm.tflite": MODEL}), "'hand.tflite', 'palm.tflite'"),
        (zipped({"metadata/MANIFEST": MANIFEST}), "no such file"),
        (zipped({"config.json": "{}"}), "Keras"),
        (zipped({"metadata/MANIFEST": MANIFEST, "net.tflite": MODEL})[:-30], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_holds_no_single_model_is_explained(data, message):
    with pytest.raises(ModelError, match=message):
        load(data)


def test_an_object_is_no_model():
    with pytest.raises(InputError, match="not object"):
        load(object())
