import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from paddlecls.data.decoding import Picture
from paddlecls.data.imageset import ImageSet, Row, Split
from paddlecls.data.splits import hold_out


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
