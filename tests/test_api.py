import copy
import logging
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import paddlecls
from paddlecls import ImageClassifier, InputError
from paddlecls.data.fingerprints import Fingerprints
from paddlecls.inference.backends import Backend
from paddlecls.models import MyCNN
from tests.helpers import QUICK, photo, python

pytestmark = pytest.mark.usefixtures("no_report")
SMALL = {"model.name": "mobilenet_v3", "data.size": 48}
PICTURES = [photo(seed, tint=seed) for seed in range(700, 730)]


@pytest.mark.parametrize("classes", [(10, -3, 2), (False, True), (0.5, 2.0), ("2", "10")])
def test_labels_come_back_in_the_type_given(classes):
    labels = [classes[at % 3 % len(classes)] for at in range(30)]
    path = paddlecls.train(PICTURES, np.array(labels), overrides=SMALL).path
    found = [each.label for each in paddlecls.load(path).predict(PICTURES)]
    assert found == labels and {type(each) for each in found} == {type(classes[0])}


def test_probabilities_and_features_are_arrays(small_model):
    probabilities, features = small_model.predict_proba(PICTURES), small_model.embed(PICTURES)
    assert [small_model.classes[at] for at in probabilities.argmax(1)] == [
        each.label for each in small_model.predict(PICTURES)
    ]
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), np.ones(30), atol=1e-5)
    assert small_model.predict_proba([]).shape == (0, 3)


def test_a_model_is_pickled_copied_saved_and_shared_by_threads(default_model):
    expected = default_model.predict_proba(PICTURES[:3])
    models = [
        default_model,
        pickle.loads(pickle.dumps(default_model)),
        paddlecls.load(default_model.save("a/model.safetensors")),
    ]
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda model: model.predict_proba(PICTURES[:3]), models * 2):
            np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(InputError, match="already exists"):
        default_model.save("a/model.safetensors")


def test_the_accuracy_compares_and_formats_as_a_number(small_model):
    right = copy.deepcopy(small_model).evaluate().right
    assert 0.9 < right <= 1 and f"{right:.0%}" == "100%" and right + 1 == 2
    assert f"{right}" == str(pickle.loads(pickle.dumps(right))) and "6 of 6" in str(right)


def test_a_model_of_millions_of_pictures_saves(small_model):
    """Their digests alone would overflow a safetensors header."""
    count = 10_000_000
    seen = Fingerprints(np.arange(count, dtype="<u8"), np.full(count, 2, np.uint8))
    large = paddlecls.Classifier(replace(small_model.parts, fingerprints=seen))
    assert len(paddlecls.load(large.save("large.safetensors")).parts.fingerprints.digests) == count


def test_a_model_whose_second_half_is_blank_is_refused(small_model):
    content = small_model.path.read_bytes()
    Path("a.safetensors").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match="damaged"):
        paddlecls.load("a.safetensors")


def test_a_layer_instance_is_trained_as_a_copy(photos, new_photos):
    layer = MyCNN(3, 32)
    before = layer.head[1].weight.numpy()
    keys = {"data.size": 32, "train.epochs": 6, "train.batch_size": 8, "train.learning_rate": 0.01}
    model = paddlecls.train(photos, network=layer, overrides=keys)
    assert paddlecls.load(model.path).evaluate(new_photos).accuracy == 1
    assert np.array_equal(layer.head[1].weight, before)


def test_notices_can_be_silenced(photos, capfd):
    logger = logging.getLogger("paddlecls")
    logger.setLevel(logging.WARNING)
    try:
        paddlecls.train(photos, overrides=QUICK)
    finally:
        logger.setLevel(logging.INFO)
    assert capfd.readouterr() == ("", "")


def test_the_host_is_left_as_it_was(photos):
    code = f"""
import logging, os, sys
from PIL import Image
state = lambda: (os.getcwd(), sys.stdout, sys.stderr, logging.root.level,
                 logging.root.handlers[:], Image.MAX_IMAGE_PIXELS)
before = state()
import paddlecls, paddlecls.models, paddle
paddle.seed(5); drawn = paddle.rand([1]).item(); paddle.seed(5)
paddlecls.train({str(photos)!r}, overrides={QUICK}).predict({str(photos)!r})
assert (state(), paddle.rand([1]).item()) == (before, drawn)
"""
    result = python("-c", code)
    assert result.returncode == 0, result.stderr


def test_cross_validation_computes_each_picture_once_and_writes_nothing(monkeypatch):
    computed, run = [], Backend.__call__
    monkeypatch.setattr(Backend, "__call__", lambda self, x: computed.extend(x) or run(self, x))
    estimator = ImageClassifier(overrides=SMALL | {"data.size": 44})
    scores = cross_val_score(estimator, PICTURES, np.arange(30) % 3, error_score="raise")
    assert scores.mean() > 0.9 and len(computed) == 30 and os.listdir() == []


def test_the_estimator_fits_a_pipeline_on_a_table_with_groups(photos):
    table = pd.DataFrame({"file": sorted(map(str, photos.glob("*/*"))), "camera": [0, 1, 2] * 16})
    labels = table["file"].map(lambda name: Path(name).parent.name)
    column = FunctionTransformer(lambda rows: rows["file"])
    pipeline = make_pipeline(column, ImageClassifier(overrides=SMALL))
    by_camera = {"cv": GroupKFold(3), "groups": table["camera"], "error_score": "raise"}
    assert cross_val_score(pipeline, table, labels, **by_camera).min() > 0.9
    fitted = pipeline.fit(table, labels, imageclassifier__groups=table["camera"])[-1]
    assert fitted.model_.evaluate().as_dict()["independent_units"] == 3


@pytest.mark.parametrize("keys", [SMALL, QUICK | {"train.epochs": 8, "train.learning_rate": 0.01}])
def test_the_estimators_columns_follow_its_sorted_classes(keys):
    labels = np.array(["9", "10", "2"] * 10)
    estimator = ImageClassifier(overrides=keys)
    with pytest.raises(NotFittedError):
        estimator.predict(PICTURES)
    estimator = pickle.loads(pickle.dumps(clone(estimator).fit(np.stack(PICTURES), labels)))
    assert estimator.classes_.tolist() == ["10", "2", "9"]
    assert np.array_equal(estimator.predict(PICTURES), labels)
    assert np.array_equal(estimator.classes_[estimator.predict_proba(PICTURES).argmax(1)], labels)


class RowsAsPictures(ImageClassifier):
    """scikit-learn's checks make rows of numbers. This draws each as a picture of stripes."""

    def fit(self, X, y):
        return super().fit(self.drawn(X), y)

    def __sklearn_tags__(self):
        return super(ImageClassifier, self).__sklearn_tags__()

    def _outputs(self, X):
        return super()._outputs(self.drawn(X))

    @staticmethod
    def drawn(X):
        return [
            (128 + 120 * np.tanh(row / 3))[None].astype(np.uint8) for row in np.asarray(X, float)
        ]


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_estimators_unfitted",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_dont_overwrite_parameters",
        "check_dict_unchanged",
        "check_fit_score_takes_y",
        "check_fit_idempotent",
        "check_fit_check_is_fitted",
        "check_pipeline_consistency",
        "check_estimators_pickle",
        "check_classifiers_classes",
        "check_classifiers_one_label",
        "check_classifiers_regression_target",
        "check_supervised_y_2d",
        "check_requires_y_none",
    ],
)
def test_scikit_learns_own_checks(check):
    """The two on subsets and order ask for 1e-7, which float32 lacks: the next test has them."""
    estimator = RowsAsPictures(overrides=SMALL | {"data.size": 32})
    getattr(estimator_checks, check)("ImageClassifier", estimator)


def test_an_answer_does_not_depend_on_the_other_pictures():
    estimator = ImageClassifier(overrides=SMALL).fit(PICTURES, np.arange(30) % 3)
    singly = [estimator.predict_proba([each])[0] for each in PICTURES[5::-1]]
    np.testing.assert_allclose(singly[::-1], estimator.predict_proba(PICTURES)[:6], atol=1e-5)
    np.testing.assert_allclose(
        singly[::-1], estimator.model_.predict_proba(PICTURES[:6]), atol=1e-4
    )


def test_frames_from_one_reused_buffer_stay_apart(small_model):
    frames = [np.asarray(photo(tint, tint=tint)) for tint in range(3)]

    def camera():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield buffer

    assert np.allclose(small_model.predict_proba(camera()), small_model.predict_proba(frames))


def test_a_threshold_set_by_hand_also_withholds_an_answer(small_model):
    picture = photo(5, tint=0)
    first = small_model.predict(picture)[0]
    above = (1 + first.confidence) / 2
    assert (
        small_model.with_thresholds({first.label: above}).predict(picture)[0].label != first.label
    )


def test_a_changed_class_name_in_the_file_is_noticed(small_model):
    small_model.save("model.safetensors")
    file = Path("model.safetensors")
    file.write_bytes(file.read_bytes().replace(b"green", b"greet"))
    with pytest.raises(InputError, match="checksum"):
        paddlecls.load(file)
