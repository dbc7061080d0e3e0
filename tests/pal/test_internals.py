"""What we assume of other libraries' internals is checked before it is relied on."""

import pickle

import numpy as np
import pytest

import circlet
from circlet.pal import cpython
from circlet.pal.compiler.llvm import internals
from tests.support.commands import affine


@pytest.mark.parametrize(
    ("module", "name", "value", "library"),
    [
        (cpython, "_NUMPY_ABI", 0x3000000, "NumPy"),
        (cpython, "CONTIGUOUS_AND_ALIGNED", 0x102, "NumPy"),
        (cpython, "OBJECT_HEADER_BYTES", 32, "Python"),
        (internals, "llvm_lock", lambda: None.lock, "llvmlite"),
    ],
)
def test_a_false_assumption_is_a_clear_error(monkeypatch, module, name, value, library):
    monkeypatch.setattr(module, name, value)
    with pytest.raises(circlet.UnsupportedError, match=f"{library} .*reference PAL"):
        module.check.__wrapped__()


def test_an_equal_dtype_takes_the_quick_way_in_and_a_different_one_does_not(monkeypatch):
    interpreter, x = circlet.Interpreter(affine()), np.float32([[1, 2, 3]])
    unpickled = pickle.loads(pickle.dumps(x))
    assert unpickled.dtype is not x.dtype
    for other in (x.astype(">f4"), x.astype(np.float64), x):
        assert interpreter.run(other)[0].tolist() == [[3, 5, 7]]
    monkeypatch.setattr(circlet.TensorInfo, "accept", lambda *_: pytest.fail("it went through Python"))
    assert interpreter.run(unpickled)[0].tolist() == [[3, 5, 7]]
    with pytest.raises(pytest.fail.Exception):
        interpreter.run(x.view(np.int32))
