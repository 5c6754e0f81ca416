import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import paddlecls
from paddlecls.data import levels
from paddlecls.data.decoding import Picture, decode
from paddlecls.data.scan import scan
from paddlecls.data.transforms import Preprocess
from tests.helpers import QUICK, encoded, photo

SHADES = np.asarray(photo().convert("L")) / 255
SCALES = [(np.uint16, 0, 4000), (np.uint16, 29000, 2000), (np.float32, 0, 1), (np.float32, 280, 50)]


def frame(seed, dtype, low, span):
    return (low + span * (np.asarray(photo(seed).convert("L")) / 255)).astype(dtype)


def decoded_together(*frames):
    pictures = [Picture("x", lambda each=each: each) for each in frames]
    return scan(pictures, [Preprocess(frames[0].shape[:2])]).pixels(np.arange(len(frames)))


@given(
    st.sampled_from(SCALES),
    st.integers(0, 99),
    st.tuples(st.integers(0, 71), st.integers(0, 95)),
    st.sampled_from([0, 1.02, 256, 4096, 65535]),
)
def test_one_pixel_never_changes_the_others(scale, seed, place, value):
    before = frame(seed, *scale)
    after = before.copy()
    after[place] = value
    other = frame(seed + 1, *scale)
    for decoder in (
        lambda x: np.array(decode(x, "x").image),
        lambda x: decoded_together(x, other)[0],
    ):
        was, now = decoder(before), decoder(after)
        now[place] = was[place]
        assert np.array_equal(was, now)


@pytest.mark.parametrize(
    "frames",
    [
        [(level * (0.9 + 0.1 * SHADES)).astype(np.uint16) for level in (3400, 4500)],
        [(level * SHADES).astype(np.uint16) for level in (250, 4000)],
        [(level + 5 * SHADES).astype(np.float32) for level in (280, 330)],
    ],
)
def test_a_set_has_one_scale(frames):
    darker, brighter = decoded_together(*frames).mean((1, 2, 3))
    assert darker + 10 < brighter


def test_one_saturated_frame_does_not_darken_the_set():
    frames = [frame(seed, np.uint16, 0, 4000) for seed in range(30)]
    assert decoded_together(*frames, np.full(SHADES.shape, 65535, np.uint16))[0].mean() > 80


@pytest.mark.usefixtures("no_report")
def test_the_scale_is_said_and_travels_with_the_model_and_its_export(caplog):
    def files(seeds):
        frames = [frame(seed, np.uint16, 0, (250, 4000)[seed % 2]) for seed in seeds]
        return [encoded(Image.fromarray(each), "PNG") for each in frames]

    keys = QUICK | {"train.learning_rate": 0.01, "train.epochs": 6}
    with caplog.at_level(logging.INFO):
        model = paddlecls.train(
            files(range(32)), ["dim", "bright"] * 16, config="animals", overrides=keys
        )
    assert "0 is taken as black and 4095 as white" in caplog.text
    for each in (
        paddlecls.load(model.path),
        paddlecls.load(paddlecls.export(model, "out", "paddle")),
    ):
        assert [found.label for found in each.predict(files(range(40, 48)))] == [
            "dim",
            "bright",
        ] * 4
    levels._warn_once.cache_clear()
    model.predict(frame(0, np.uint16, 30000, 9000))
    assert "on another scale" in caplog.text


def test_a_small_hot_spot_is_within_the_range_and_a_dead_pixel_is_not():
    values = np.full((300, 300), 29000, np.uint16)
    values[10:14, 10:14], values[200, 200] = 33000, 0
    assert levels.extent_of(values)[1:] == (29000, 33000)


def test_a_colour_ppm_keeps_its_low_byte():
    values = np.dstack([frame(seed, np.uint16, 29000, 200) for seed in range(3)])
    content = b"P6 96 72 65535\n" + values.astype(">u2").tobytes()
    from_array, from_file = (
        decoded_together(values),
        scan([Picture("x.ppm", lambda: content)], [Preprocess((72, 96))]).pixels(np.arange(1)),
    )
    assert np.array_equal(from_file, from_array) and np.ptp(from_file) > 100
