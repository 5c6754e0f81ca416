import io
import multiprocessing
import sys

import numpy as np
import pandas as pd
import pytest

from paddlecls import InputError
from paddlecls.data.decoding import Picture, decode
from paddlecls.data.memory import find_pictures, read_memory
from paddlecls.errors import PictureError
from tests.helpers import encoded, photo

PICTURES = [np.asarray(photo(seed)) for seed in range(4)]


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b", float("nan")],
        ["a", "", "b", " "],
        pd.Series(["a", None, "b", None], index=[7, 3, 1, 0], dtype="string"),
        pd.Series([3, None, 4, None], dtype="Int64"),
        np.array([0, -1, 1, -1]),
    ],
)
def test_a_missing_label_is_no_class(labels):
    images = read_memory(PICTURES, labels)
    assert (images.labels.tolist(), len(images.classes), len(images.unlabelled)) == ([0, 1], 2, 2)


def test_minus_one_is_unlabelled_in_a_dataset_but_a_class_beside_one():
    class Dataset(list):
        classes = ("cat", "dog")

    images = read_memory(Dataset(zip(PICTURES, [0, 1, -1, 1], strict=True)))
    assert (images.labels.tolist(), len(images.unlabelled)) == ([0, 1, 1], 1)
    assert read_memory(PICTURES, [-1, 1, 1, -1]).classes == ["-1", "1"]
    with pytest.raises(InputError, match="not one of the Dataset's 2 classes"):
        read_memory(Dataset(zip(PICTURES, [0, 1, -2, 1], strict=True)))


def test_three_grey_pictures_are_never_taken_for_one():
    assert len(list(find_pictures(np.zeros((4, 28, 28), np.uint8)))) == 4
    with pytest.raises(InputError, match="one colour picture or three grey"):
        list(find_pictures(np.zeros((3, 28, 28), np.uint8)))


def test_every_form_of_a_picture_gets_the_same_probabilities(small_model):
    image = photo(5, tint=0)
    image.save("a.png")
    table = pd.DataFrame({"file": ["a.png"], "other": [1]}, index=[9])
    expected = small_model.predict_proba(image)
    with open("a.png", "rb") as file:
        for form in (
            file,
            [file],
            io.BytesIO(encoded(image, "PNG")),
            table["file"],
            table[["file"]],
        ):
            np.testing.assert_allclose(small_model.predict_proba(form), expected, atol=1e-5)
        assert small_model.predict(file)[0].file_name == "a.png"
    frame = np.asarray(image)[:, :, ::-1]
    np.testing.assert_allclose(small_model.predict_proba(frame, bgr=True), expected, atol=1e-5)
    assert small_model.predict(frame)[0].label != small_model.predict(frame, bgr=True)[0].label
    with pytest.raises(InputError, match="one column"):
        small_model.predict(table)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_broken_picture_is_raised_through_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(PictureError) as error:
        pool.apply_async(decode, (b"junk", "a.jpg")).get(30)
    assert (error.value.name, error.value.reason) == ("a.jpg", "it is not a picture")


def test_a_preview_keeps_the_pictures_shape():
    assert Picture("x", lambda: PICTURES[0]).preview(48).size == (48, 36)
