"""Making probabilities mean what they say, and measuring whether they do."""

from typing import NamedTuple

import numpy as np

BINS = 10


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Return log probabilities, row by row."""
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Return probabilities, row by row."""
    return np.asarray(np.exp(log_softmax(logits)))


def fit_sharpness(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the factor on held-out `scores` (one over a temperature) with the least log loss."""
    count, classes = scores.shape
    weights = np.ones(count) if weights is None else weights
    # As in Platt scaling, a little doubt keeps a few faultless pictures from buying certainty.
    doubt = 1 / (count + 2)
    aimed = (1 - doubt) * scores[np.arange(count), labels] + doubt * scores.sum(1) / classes
    low, high = np.log(0.02), np.log(200.0)
    for _ in range(12):  # the loss is convex, so the sign of its slope finds the minimum
        middle = (low + high) / 2
        expected = (softmax(scores * float(np.exp(middle))) * scores).sum(1)
        low, high = (low, middle) if weights @ (expected - aimed) > 0 else (middle, high)
    return float(np.exp((low + high) / 2))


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
