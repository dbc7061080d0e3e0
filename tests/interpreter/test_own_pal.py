"""A PAL of the user's own: a subclass that overrides one primitive."""

import pickle

import numpy as np
import pytest

from circlet import Interpreter, NativePal, ReferencePal
from tests.support.commands import MODELS
from tests.support.models import OneOperator, assert_same, const, feed, result

pytestmark = pytest.mark.parametrize("base", [ReferencePal, NativePal])
MODEL_OF = {
    "map": "add_int8.circle",
    "reduce": "digits_int8.circle",
    "dot": "digits_int8.circle",
    "depthwise": "mobilenet_front.tflite",
}


@pytest.mark.parametrize("primitive", MODEL_OF)
def test_an_override_is_called_and_may_defer_to_its_base(base, primitive):
    calls = []

    def override(self, *args):
        calls.append(args)
        return getattr(base, primitive)(self, *args)

    plain = Interpreter(MODELS / MODEL_OF[primitive], "reference")
    rng = np.random.default_rng(0)
    stacks = [rng.integers(-128, 128, (3, *info.shape), np.int8) for info in plain.inputs]
    own = Interpreter(plain.model, type("Own", (base,), {primitive: override})())
    first = [stack[0] for stack in stacks]
    assert_same(own.run(*first), plain.run(*first))
    assert calls
    assert_same(own.run_batch(*stacks), plain.run_batch(*stacks))


class Doubling:
    def dot(self, x, weights, bound):
        if not x.any():
            raise ZeroDivisionError
        return 2 * super().dot(x, weights, bound)


class DoublingReferencePal(Doubling, ReferencePal):
    pass


class DoublingNativePal(Doubling, NativePal):
    pass


def test_an_override_decides_the_result_may_raise_and_pickles(base):
    inputs = [feed([[0, 0]], "float32"), const([[3, 4]], "float32"), const([100], "float32")]
    model = OneOperator("FULLY_CONNECTED", inputs, [result("float32")]).model
    interpreter = Interpreter(model, globals()[f"Doubling{base.__name__}"]())
    with pytest.raises(ZeroDivisionError):
        interpreter.run([[0, 0]])
    for each in (interpreter, pickle.loads(pickle.dumps(interpreter))):
        assert each.run([[1, 2]])[0].item() == 2 * 11 + 100
