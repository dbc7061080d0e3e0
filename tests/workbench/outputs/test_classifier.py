"""Which output scores classes, and which models have none."""

import numpy as np
import pytest

from circlet import InputError, Interpreter
from circlet.workbench.outputs.classifier import Classifier
from tests.support.commands import dense_chain, identity
from tests.support.input_files import public


def classifier(model, **settings):
    return Classifier(Interpreter(model, pal="reference"), **settings)


@pytest.mark.parametrize(
    "name",
    [
        "face_detection_short_range",
        "mcunet_detection",
        "movenet_single_pose_lightning_ptq",
        "selfie_segmentation_landscape",
        "hand_landmark_lite",
        "../corpus/tinyml/ad01_int8",
    ],
)
def test_other_models_are_refused_until_their_scores_are_named(name):
    with pytest.raises(InputError, match="--scores NAME"):
        classifier(public(name))
    assert classifier(public(name), output="0").position == 0


def test_a_bottleneck_tells_a_small_autoencoder_from_a_classifier():
    assert classifier(dense_chain([4, 8, 4])).classes == 4
    with pytest.raises(InputError, match="autoencoder"):
        classifier(dense_chain([4, 2, 4]))


def test_a_note_says_whose_a_single_score_is():
    found = classifier(identity(shape=(1, 1)), labels=["left", "right"])
    assert "goes to the second label, 'right'" in found.notes[0]
    assert found.rank([np.float32([[[0.75]]])], 1).classes.item() == 1


def test_nan_is_not_hidden_behind_the_best_class():
    scores = np.float32([[[0.5, np.nan, 0.25]]])
    assert classifier(identity()).rank([scores], 1).classes.item() == scores.argmax()
