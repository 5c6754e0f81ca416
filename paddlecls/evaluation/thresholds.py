"""Thresholds for the classes that must not be missed."""

import math
from collections.abc import Mapping

import numpy as np

CONFIDENCE = 0.95


def decide(probabilities: np.ndarray, thresholds: Mapping[int, float]) -> np.ndarray:
    """Answer with the likeliest class that reaches its threshold, or else the likeliest of all."""
    raised = probabilities.copy()
    for label, threshold in thresholds.items():
        raised[:, label] += 2 * (probabilities[:, label] >= threshold)
    return np.asarray(raised.argmax(1))


def pictures_needed(recall: float) -> int:
    """Return how many held-out pictures, all caught, it takes to promise `recall`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(recall))


def recall_threshold(scores: np.ndarray, units: np.ndarray, recall: float) -> float | None:
    """Return the highest threshold that catches `recall` of a class with 95% confidence, if any.

    `scores` are held-out probabilities of the class for its own pictures. Pictures of one unit
    count as one piece of evidence, by their lowest score.
    """
    from scipy.special import bdtr

    order = np.argsort(scores)
    lowest = np.sort(scores[order][np.unique(units[order], return_index=True)[1]])
    may_miss = np.flatnonzero(
        bdtr(np.arange(len(lowest)), len(lowest), 1 - recall) <= 1 - CONFIDENCE
    )
    # A hair lower, so that rounding in another backend can't lose the picture that set it.
    return float(lowest[may_miss[-1]]) * 0.999 if len(may_miss) else None
