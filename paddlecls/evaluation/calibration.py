"""Whether probabilities mean what they say."""

from typing import NamedTuple

import numpy as np

BINS = 10


class Reliability(NamedTuple):
    """The bins of confidence that hold any pictures."""

    counts: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.confidence - self.accuracy), weights=self.counts))


def reliability(confidence: np.ndarray, right: np.ndarray) -> Reliability:
    """Compare confidence with accuracy in ten equal bins."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    return Reliability(
        counts[used],
        *(np.bincount(bins, each)[used] / counts[used] for each in (confidence, right)),
    )
