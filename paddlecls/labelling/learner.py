"""Learning from a few labels, and choosing the points most worth a label. Arrays only."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paddlecls.tasks import MultiLabelTask, Task
from paddlecls.training.blending import fit_blend
from paddlecls.training.ridge import Ridge

_PENALTY = 0.2
_TRUST_IN_PRIORS = 3.0  # how firmly a prior's usual weight holds against the labels' evidence
_INVERSE_TEMPERATURE = 5.0
_ENOUGH_GROUPS = 8  # to hold one out
_MOST_JUDGED = 400
_CANDIDATES = 600  # of the most doubtful points, and as many more at random


class Prior(NamedTuple):
    """Probabilities that need no labels, from the classes' names or an earlier model."""

    probabilities: np.ndarray
    weight: float


class Fit:
    """A ridge on the labelled points, which corrects the priors as far as the labels bear them out.

    Attributes:
        probabilities: For every point and class.
        knows: Whether they say anything: there is a prior, or labels that differ.
    """

    def __init__(
        self,
        points: np.ndarray,
        labelled: np.ndarray,
        targets: np.ndarray,
        groups: np.ndarray,
        priors: Sequence[Prior] = (),
        several: bool = False,
    ) -> None:
        """`targets` and `groups` have a row for each of the `labelled` positions."""
        self._points, self._labelled, self._several = points, labelled, several
        self._task = (MultiLabelTask if several else Task)(list(map(str, range(targets.shape[1]))))
        _, self._groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._weights = (1 / sizes[self._groups]).astype(np.float32)  # a burst counts once
        self.knows = bool(priors) or bool((targets != targets[:1]).any())
        self.can_hold_out = len(sizes) >= _ENOUGH_GROUPS and bool(targets.size)
        self._priors = np.array([each.probabilities for each in priors], np.float32).reshape(
            len(priors), len(points), targets.shape[1]
        )
        self._factors = np.array([each.weight for each in priors], np.float32)
        self._inverse_temperature = _INVERSE_TEMPERATURE
        if not targets.size:
            self._scores = np.tensordot(self._factors, self._priors, 1)
            self.probabilities = self._scores / (self._factors.sum() or 1)
            return

        # The ridge is linear in its targets, so one fit serves for any weights of the priors.
        stacked = np.hstack([targets, *self._priors[:, labelled]])
        self._ridge = Ridge(points[labelled].__getitem__, stacked.__getitem__, self._weights)
        if self.can_hold_out:
            self._tune(targets)
        weight, bias = self._ridge.solve(_PENALTY)
        self._scores = self._corrected(points @ weight + bias, slice(None))
        self.probabilities = self._activated(self._scores, self._inverse_temperature)

    def held_out(self, at: np.ndarray) -> np.ndarray:
        """Return the probabilities that some of the labelled get without their groups' labels."""
        fitted = self._ridge.held_out(at, self._groups, [_PENALTY])[0]
        return self._activated(
            self._corrected(fitted, self._labelled[at]), self._inverse_temperature
        )

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Return answers as a true or false for each class."""
        return self._task.targets(self._task.decide(probabilities, {})) > 0

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the chance that each whole answer is right."""
        return self._task.confidence(probabilities, self._task.decide(probabilities, {}))

    def most_informative(self, candidates: np.ndarray, count: int, bursts: np.ndarray) -> list[int]:
        """Choose candidates that are doubtful, and whose labels would settle many doubtful others.

        Each is the one that most lowers the ridge's variance over the doubtful points, given the
        labels so far and those chosen before it. The candidates come in random order.
        """
        doubt = self._doubt()[candidates]
        size = max(_CANDIDATES, 2 * count)
        kept = np.union1d(np.argsort(-doubt, kind="stable")[:size], np.arange(len(doubt))[:size])
        sample, x = self._points[candidates[: 4 * size]], self._points[candidates[kept]]
        spread = sample.T @ (sample * doubt[: 4 * size, None])
        known = self._points[self._labelled] * self._weights[:, None] ** 0.5
        precision = known.T @ known / _PENALTY + np.eye(x.shape[1], dtype=np.float32)
        reach = x @ np.linalg.inv(precision)
        pull = reach @ spread
        candidates, doubt, is_open = candidates[kept], doubt[kept], np.ones(len(kept), bool)
        chosen: list[int] = []
        while len(chosen) < count and is_open.any():
            variances = np.einsum("nd,nd->n", reach, x) + _PENALTY
            gains = doubt * np.einsum("nd,nd->n", reach, pull) / variances
            best = int(np.where(is_open, gains, -np.inf).argmax())
            chosen.append(int(candidates[best]))
            is_open &= bursts[candidates] != bursts[candidates[best]]
            shares = (reach @ x[best] / variances[best])[:, None]
            reach, pull = reach - shares * reach[best], pull - shares * pull[best]
        return chosen

    def _doubt(self) -> np.ndarray:
        if not (self.knows and len(self._labelled)):
            return np.ones(len(self._points), np.float32)
        probabilities = self._activated(self._scores, _INVERSE_TEMPERATURE)
        return np.asarray(self._task.doubt(probabilities))

    def _tune(self, targets: np.ndarray) -> None:
        """Weigh the priors and calibrate, on labels that are held out in turn."""
        at = np.sort(np.random.default_rng(0).permutation(len(targets))[:_MOST_JUDGED])
        fitted = self._ridge.held_out(at, self._groups, [_PENALTY])[0]
        if count := len(self._priors):
            own, *of_priors = np.split(fitted, count + 1, axis=1)
            news = (self._priors[:, self._labelled[at]] - of_priors).reshape(count, -1)
            self._factors = np.linalg.solve(
                news @ news.T + _TRUST_IN_PRIORS * np.eye(count),
                news @ (targets[at] - own).ravel() + _TRUST_IN_PRIORS * self._factors,
            ).astype(np.float32)
            self._factors = self._factors.clip(0, 1)
        if not self._several:
            scores = self._corrected(fitted, self._labelled[at])
            found = fit_blend(self._task, [scores], targets[at], self._weights[at])[0]
            self._inverse_temperature = float(np.clip(found, 2, 20))

    def _corrected(self, fitted: np.ndarray, positions: np.ndarray | slice) -> np.ndarray:
        """Add what the priors know and the ridge could not have told."""
        scores, *of_priors = np.split(fitted, len(self._priors) + 1, axis=1)
        for factor, prior, expected in zip(self._factors, self._priors, of_priors, strict=True):
            scores = scores + factor * (prior[positions] - expected)
        return scores

    def _activated(self, scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
        scores = 2 * scores - 1 if self._several else scores  # yes against no
        return self._task.probabilities(inverse_temperature * scores)


def names_prior(logits: np.ndarray) -> np.ndarray:
    """Return probabilities. A name that fits every photo a little loses half of that lead."""
    return Task([]).probabilities(logits - 0.5 * logits.mean(0))
