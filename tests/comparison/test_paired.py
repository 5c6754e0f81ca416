from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import binomtest

from paddlecls.evaluation.paired import LEVEL, holm, paired_p_value


def equally_good(rng, models, groups, size):
    """Each model has its own good and bad groups, as with cameras or patients."""
    hardness = rng.normal(1.2, 1, groups) + rng.normal(0, 1.5, (models, groups))
    chances = 1 / (1 + np.exp(-np.repeat(hardness, size, axis=1)))
    return rng.random(chances.shape) < chances, np.repeat(np.arange(groups), size)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (6, 0), (3, 9), (7, 7), (480, 560)])
def test_without_groups_it_is_mcnemars_exact_test(wins, losses):
    first = np.array([True] * wins + [False] * losses + [True] * 5)
    second = np.array([False] * wins + [True] * losses + [True] * 5)
    expected = binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert paired_p_value(first, second, np.arange(len(first))) == pytest.approx(expected)


def test_with_groups_it_counts_every_flip_of_their_leads():
    (first, second), groups = equally_good(np.random.default_rng(1), 2, 9, 7)
    leads = np.bincount(groups, first.astype(int) - second)
    flipped = np.abs(np.array(list(product((-1, 1), repeat=9))) @ leads)
    expected = np.mean(flipped >= abs(leads.sum()))
    assert paired_p_value(first, second, groups) == pytest.approx(expected)


@pytest.mark.parametrize(("models", "groups", "size"), [(2, 100, 1), (2, 12, 25), (3, 60, 1)])
def test_equally_good_models_are_called_different_in_at_most_one_trial_of_20(models, groups, size):
    rng, called = np.random.default_rng(0), []
    for _ in range(1000):
        right, numbers = equally_good(rng, models, groups, size)
        p_values = [paired_p_value(a, b, numbers) for a, b in combinations(right, 2)]
        called.append(min(holm(p_values)) <= LEVEL)
    assert 0 < np.mean(called) <= LEVEL


def test_holm_keeps_the_order_in_which_it_was_given():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert holm([]) == []
