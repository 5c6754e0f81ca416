"""Whether two models differ by more than chance, judged on the same pictures."""

from collections.abc import Sequence

import numpy as np

LEVEL = 0.05  # the share of pairs of equally good models that may be called different


def paired_p_value(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> float:
    """Return the chance of so large a difference in right answers between equally good models.

    Each group's lead is then as likely to favour either, so the test is exact: it counts all the
    ways to flip their signs. With no groups it is McNemar's exact test.
    """
    from scipy.signal import convolve
    from scipy.stats import binom

    group = np.unique(groups, return_inverse=True)[1]
    leads = np.bincount(group, first.astype(int) - second.astype(int)).astype(int)
    chances = np.ones(1)  # of each sum of the leads that favour the first model
    for size, times in zip(*np.unique(np.abs(leads[leads != 0]), return_counts=True), strict=True):
        spaced = np.zeros(size * times + 1)
        spaced[::size] = binom.pmf(np.arange(times + 1), times, 0.5)
        chances = convolve(chances, spaced)
    smaller = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    return float(np.clip(2 * chances[: smaller + 1].sum(), 0, 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Raise p-values by Holm's method, so that LEVEL holds for all of the tests together."""
    order = np.argsort(p_values)
    raised = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return list(raised.clip(max=1)[np.argsort(order)].tolist())
