"""Putting features of any origin on one footing."""

import numpy as np

from paddlecls.arrays import unit_rows
from paddlecls.data.stores import RowStore

_MOST_MEASURED = 5000


class Standardised:
    """One block of features, standardised on some `rows` and then scaled to unit length."""

    def __init__(self, store: RowStore | np.ndarray, rows: np.ndarray) -> None:
        self._store = store
        values = store[np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_MEASURED])]
        self.mean, spread = values.mean(0), values.std(0)
        self.scale = 1 / (spread + 0.05 * spread.mean() + 1e-6)  # so a dead feature is not blown up

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.of(self._store[rows])

    def of(self, values: np.ndarray) -> np.ndarray:
        """Standardise other pictures' features in the same way."""
        return unit_rows((values - self.mean) * self.scale)
