import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paddlecls.data.decoding import Picture
from paddlecls.data.imageset import ImageSet, Row, Split
from paddlecls.data.scan import FACTS
from paddlecls.data.splits import find_bursts, hold_out


def labelled(labels):
    return ImageSet.of(
        "set", "", [Row(Picture(str(at)), str(label)) for at, label in enumerate(labels)]
    )


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 25)), min_size=1, max_size=80),
    st.one_of(st.just("tutorial"), st.floats(0.05, 0.9)),
    st.integers(0, 9),
)
def test_no_unit_is_parted_and_no_class_is_left_untrained(pairs, share, seed):
    labels, units = np.array(pairs).T
    split = hold_out(labelled(labels), units, share, seed)
    assert not set(units[split.splits == Split.TRAIN]) & set(
        units[split.splits == Split.VALIDATION]
    )
    assert split.counts(Split.TRAIN).all()
    assert np.array_equal(split.splits, hold_out(labelled(labels), units, share, seed).splits)


@given(st.lists(st.integers(2, 60), min_size=1, max_size=4), st.floats(0.05, 0.5))
def test_each_class_gives_its_share(sizes, share):
    labels = np.repeat(range(len(sizes)), sizes)
    held = hold_out(labelled(labels), np.arange(len(labels)), share, 0).counts(Split.VALIDATION)
    assert held.all()
    assert np.abs(held - np.array(sizes) * share).max() <= 1


def test_95_against_5_has_both_on_each_side():
    split = hold_out(labelled([0] * 95 + [1] * 5), np.arange(100), 0.15, 0)
    assert split.counts(Split.VALIDATION).tolist() == [14, 1]


def test_one_of_two_large_groups_is_held_out():
    assert hold_out(labelled([0, 1] * 20), np.arange(40) // 20, 0.1, 0).counts(
        Split.VALIDATION
    ).tolist() == [10, 10]


def shots(times, cameras=None):
    facts = np.zeros(len(times), FACTS)
    facts["taken"] = times
    facts["camera"] = [bytes([camera]) * 8 for camera in cameras or [0] * len(times)]
    bursts = find_bursts(facts).tolist()
    return [bursts.index(burst) for burst in bursts]


def test_bursts_are_shots_of_one_camera_seconds_apart():
    assert shots([100, 900, 102, np.nan, 101, np.nan, 101], [0, 0, 0, 0, 0, 0, 1]) == [
        0,
        1,
        0,
        3,
        0,
        5,
        6,
    ]


def test_steady_shooting_and_a_stopped_clock_are_not_one_burst():
    assert len(set(shots(np.arange(0, 600, 3.0)))) == 10
    assert len(set(shots([0] * 50))) == 50
