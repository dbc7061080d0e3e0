"""What an interpreter accepts as input: nothing is cast in a way that changes its meaning."""

import numpy as np
import pytest

from circlet import InputError, Interpreter
from tests.support.commands import affine, identity
from tests.support.models import PALS, OneOperator, assert_same, feed, result

pytestmark = pytest.mark.parametrize("pal", PALS)
CODES = {"scale": 0.5, "zero_point": 3}


def warmed_up(pal, type, **details):
    """After a first call, the native PAL checks arrays in generated code."""
    interpreter = Interpreter(identity(type, **details), pal)
    interpreter.run(np.zeros((1, 3), interpreter.inputs[0].dtype))
    return interpreter


def unaligned(values):
    return np.frombuffer(b"\0" + np.float32(values).tobytes(), np.float32, offset=1).reshape(1, 3)


@pytest.mark.parametrize(
    ("type", "details", "data"),
    [
        ("float32", {}, [[1, 2, 3]]),
        ("float32", {}, np.float64([[1, 2, 3]])),
        ("float32", {}, np.float32([[1, 9, 2, 9, 3]])[:, ::2]),
        ("float32", {}, np.float32([[3, 2, 1]])[:, ::-1]),
        ("float32", {}, np.array([[1, 2, 3]], ">f4")),
        ("float32", {}, unaligned([1, 2, 3])),
        ("int32", {}, [[1.0, 2.0, 3.0]]),
        ("int64", {}, np.array([[1, 2, 3]], np.longlong)),
        ("int8", CODES, [[1, 2, 3]]),
        ("int16", {"scale": 0.5}, np.int8([[1, 2, 3]])),
    ],
)
def test_data_that_fits_is_accepted(pal, type, details, data):
    assert_same(warmed_up(pal, type, **details).run(data), [np.array([[1, 2, 3]], type)])


@pytest.mark.parametrize(
    ("type", "details", "data", "complaint"),
    [
        ("int8", CODES, np.float32([[1, 2, 3]]), r"not float32.*quantize\(\)"),
        ("int8", CODES, np.uint8([[1, 2, 3]]), r"not uint8.*quantize\(\)"),
        ("uint8", CODES, np.int8([[1, 2, 3]]), r"not int8.*quantize\(\)"),
        ("int8", CODES, [[0, 1, 128]], r"from 0 to 128.*quantize\(\)"),
        ("int4", CODES, np.int8([[0, 1, 8]]), "from 0 to 8"),
        ("int32", {}, [[1, 2, 2.5]], "fractions"),
        ("int32", {}, [[1, 2, np.nan]], "NaN"),
        ("int32", {}, [[1, 2, 2**31]], "cannot hold"),
        ("bool", {}, [[0, 1, 2]], "from 0 to 2"),
        ("float32", {}, [[1, 2, 1e39]], "that large"),
        ("float32", {}, [[1, 2, 3j]], "not complex128"),
        ("float32", {}, [["1", "2", "3"]], "takes float32 numbers"),
        ("float32", {}, None, "takes float32 numbers"),
        ("float32", {}, [[1, 2], [3]], "not an array"),
        ("float32", {}, np.ma.masked_equal(np.float32([[1, 2, 3]]), 2), "masked"),
        ("float32", {}, np.float32([1, 2, 3]), r"takes shape \[1, 3\], but the data has shape \[3\]"),
        ("float32", {}, np.float32([[1], [2], [3]]), r"has shape \[3, 1\]"),
    ],
)
def test_data_that_would_change_meaning_is_refused(pal, type, details, data, complaint):
    with pytest.raises(InputError, match=f"'x'.*{complaint}"):
        warmed_up(pal, type, **details).run(data)


def test_inputs_go_by_position_or_by_name(pal):
    a, b = np.float32([5]), np.float32([2])
    model = OneOperator("SUB", [feed(a, name="a"), feed(b, name="self")], [result("float32")]).model
    run = Interpreter(model, pal).run
    for outputs in (run(a, b), run(a, self=b), run(self=b, a=a)):
        assert_same(outputs, [a - b])
    for inputs, named, complaint in [
        ([a], {}, "takes 2 inputs"),
        ([a, b, b], {}, "takes 2 inputs"),
        ([a], {"a": a}, "'a' is given twice"),
        ([a], {"c": b}, "no input is named 'c'; the inputs are 'a', 'self'"),
    ]:
        with pytest.raises(InputError, match=complaint):
            run(*inputs, **named)


def test_a_signature_has_names_of_its_own(pal):
    interpreter = Interpreter(affine(), pal)
    assert interpreter.signatures == ("serve",)
    serve = interpreter.signature("serve")
    assert [info.name for info in serve.inputs + serve.outputs] == ["argument", "result"]
    for runner in (serve, interpreter):
        assert runner.run(argument=[[1, 2, 3]])[0].tolist() == [[3, 5, 7]]
    with pytest.raises(InputError, match="no signature 'train'; it has 'serve'"):
        interpreter.signature("train")


def test_quantize_rounds_ties_away_from_zero_and_saturates(pal):
    (x,) = Interpreter(identity("int8", **CODES), pal).inputs
    codes = x.quantize([-np.inf, -0.25, 0.24, 0.25, 1.25, 1e300])
    assert_same([codes], [np.int8([-128, 2, 3, 4, 6, 127])])
    assert_same([x.dequantize(codes)], [np.float32([-65.5, -0.5, 0, 0.5, 1.5, 62])])
    with pytest.raises(InputError, match="NaN"):
        x.quantize([np.nan])
