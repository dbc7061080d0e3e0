"""TICO's `CircleModel` on circlet. All but the last two tests need the tico package, and so torch."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import circlet
from circlet.compat.tico import install
from tests.support import corpus


@pytest.fixture
def tico():
    return pytest.importorskip("tico")


def test_one_script_gives_the_same_on_both_runtimes(tico):
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.linear = torch.nn.Conv2d(3, 4, 3), torch.nn.Linear(6, 5)

        def forward(self, image, offset):
            features = torch.relu(self.conv(image))
            return features, self.linear(features) + offset

    torch.manual_seed(0)
    image, offset = torch.randn(1, 3, 8, 8), torch.randn(5)
    model = tico.convert(Net().eval(), (image, offset))
    expected = model(image, offset=offset)
    with install():
        found = model(image.requires_grad_(), offset=offset)
    assert type(found) is type(expected)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)  # sums are ordered differently


def test_a_quantized_model_runs_only_while_circlet_is_installed(tico):
    import torch
    from tico.circle.runtime.errors import UnsupportedCircleOperatorError
    from tico.utils.model import CircleModel

    case = corpus.case("tico/uint8_cnn")
    model, (inputs, outputs) = CircleModel.load(case.model_path), case.steps[0]
    with install():
        np.testing.assert_allclose(
            model(*map(torch.from_numpy, inputs)), outputs[0], 0, case.atol, strict=True
        )
    with pytest.raises(UnsupportedCircleOperatorError, match="quantized"):
        model(*map(torch.from_numpy, inputs))


def test_a_tico_with_other_internals_is_refused(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "tico.interpreter.backends", SimpleNamespace(DEFAULT_RUNTIME="reference")
    )
    with pytest.raises(circlet.UnsupportedError, match="_RUNTIMES"):
        install()


def test_a_tico_that_passes_no_bytes_is_refused(monkeypatch):
    backends = SimpleNamespace(DEFAULT_RUNTIME="reference", _RUNTIMES={"reference": None})
    monkeypatch.setitem(sys.modules, "tico.interpreter.backends", backends)
    install()
    with pytest.raises(circlet.UnsupportedError, match=r"\(bytes, inputs\)"):
        backends._RUNTIMES["reference"]("model.circle", [])
