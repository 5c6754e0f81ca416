"""Fitting several heads to blocks of features, and blending them by cross-validation.

It works on plain arrays, and is only ever given the rows that may train.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddlecls.arrays import Weights, half_rounded
from paddlecls.console import progress
from paddlecls.data.splits import spread_sample
from paddlecls.data.stores import RowStore
from paddlecls.features.scaling import Standardised
from paddlecls.parallel import spans
from paddlecls.tasks import Task
from paddlecls.training.blending import fit_blend
from paddlecls.training.ridge import Ridge, Rows

Store = RowStore | np.ndarray
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)  # ties go to the first
MOST_LANDMARKS = 1500
_MOST_JUDGED = 4000
_FOLDS = 10
_CHUNK = 2048
_JITTER = 1e-4  # near copies make a kernel matrix singular


@dataclass(frozen=True)
class Sample:
    """The training rows, with the label and group of each."""

    task: Task
    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    matrix: np.ndarray | None = None  # as in ImageSet

    @property
    def truth(self) -> np.ndarray:
        """What the task learns."""
        return self.labels if self.matrix is None else self.matrix

    def take(self, at: np.ndarray) -> "Sample":
        """Return some of them."""
        matrix = None if self.matrix is None else self.matrix[at]
        return Sample(self.task, self.rows[at], self.labels[at], self.groups[at], matrix)

    def scorable(self) -> np.ndarray:
        """Return the positions that can be held out."""
        return np.flatnonzero(self.task.scorable(self.labels, self.groups))


class _Head:
    """A ridge on exp(mean cosine − 1) over some blocks, or on the blocks themselves.

    The kernel is taken to a limited number of landmarks. Where those would be too few for the
    width of the features, a linear ridge on all pictures is the better head.
    """

    def __init__(self, blend: "Blend", chosen: Sequence[int], weights: np.ndarray) -> None:
        self.chosen, sample = list(chosen), blend.sample
        blocks = [blend.blocks[at] for at in chosen]
        self.gain = len(blocks) ** -0.5

        def joined(positions: np.ndarray) -> np.ndarray:
            return np.hstack([block[sample.rows[positions]] for block in blocks]) * self.gain

        features: Rows = joined
        landmarks = np.hstack([blend.landmarks[at] for at in chosen]) * self.gain
        self.whitening = None
        if len(sample.rows) <= MOST_LANDMARKS or landmarks.shape[1] <= 0.6 * MOST_LANDMARKS:
            kernel = np.exp(landmarks @ landmarks.T - 1, dtype=np.float64)
            root = np.linalg.cholesky(kernel + _JITTER * np.eye(len(kernel)))
            self.whitening = np.linalg.inv(root).T.astype(np.float32)
            mapped = RowStore(len(sample.rows), (len(landmarks),), np.float32)
            for positions in _chunks(np.arange(len(sample.rows))):
                mapped.put(positions, np.exp(joined(positions) @ landmarks.T - 1) @ self.whitening)
            features = mapped.__getitem__
        self.ridge = Ridge(
            features,
            lambda at: sample.task.regression_targets(sample.truth[at], blend.prior),
            weights,
        )
        self.penalty = 0.3  # where nothing can be held out to choose one

    def held_out(self, positions: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return self.ridge.held_out(positions, groups, [self.penalty])[0]


class Blend:
    """Heads fitted to a sample, and the factors by which their logits are added.

    Each of `heads` lists positions in `stores`. `earlier` holds held-out logits from a cheaper
    blend, by row, which take part like a head's.
    """

    def __init__(
        self,
        sample: Sample,
        stores: Sequence[Store],
        heads: Sequence[Sequence[int]],
        earlier: Store | None = None,
        prior: np.ndarray | None = None,
    ) -> None:
        self.sample, self._earlier, task, labels = sample, earlier, sample.task, sample.labels
        self.blocks = [Standardised(store, sample.rows) for store in stores]
        marks = sample.rows[spread_sample(labels, MOST_LANDMARKS)]
        self.landmarks = [half_rounded(block[marks]) for block in self.blocks]
        self.prior = task.prior(sample.truth) if prior is None else prior
        scorable, sizes = sample.scorable(), np.bincount(labels)
        self.judged = scorable[spread_sample(labels[scorable], _MOST_JUDGED)]
        strata = labels[self.judged]
        self._targets = task.targets(sample.truth[self.judged])
        self._balance = 1 / np.bincount(strata)[strata]  # under which every class counts the same
        self._standing = self._balance * sizes[strata]  # the judged stand for all of their class
        weights = sizes[labels] ** -task.balance

        self.heads, self._scores = [], []
        with progress("Fitting", len(heads)) as advance:
            for chosen in heads:
                self.heads.append(head := _Head(self, chosen, weights / weights.mean()))
                if len(self.judged):
                    self._scores.append(self._choose_penalty(head, weights[self.judged]))
                advance(1)
        # With nothing to hold out, take the heads alike, and claim little.
        self.factors = np.array([5 / len(heads)] * len(heads) + [0] * (1 + (earlier is not None)))
        if len(self.judged):
            self._scores += self._others(self.judged)
            self.factors = self._fit_factors(np.arange(len(self.judged)))

    @property
    def judged_logits(self) -> np.ndarray:
        """The held-out logits of the `judged` positions."""
        return _weighted(self.factors, self._scores)

    def loss(self) -> float:
        """Return the class-balanced log loss of the held-out logits."""
        losses = self.sample.task.log_losses(self.judged_logits, self._targets)
        return float(np.average(losses, weights=self._balance))

    def accuracy(self) -> float:
        """Return their class-balanced accuracy."""
        hits = self.sample.task.hits(self.judged_logits, self._targets)
        return float(np.average(hits, weights=self._balance))

    def held_out_logits(
        self, positions: np.ndarray, groups: np.ndarray, earlier: np.ndarray | None = None
    ) -> np.ndarray:
        """Score some positions by heads that saw nothing of their `groups`."""
        scores = [head.held_out(positions, groups) for head in self.heads]
        return _weighted(self.factors, scores + self._others(positions, earlier))

    def fill_out_of_fold(self, logits: RowStore, nested: bool = True) -> None:
        """Put each row's held-out logits in `logits`.

        If `nested`, even the factors for a judged row are fitted without its fold.
        """
        sample = self.sample
        rest = np.setdiff1d(np.arange(len(sample.rows)), self.judged)
        for positions in _chunks(rest[np.argsort(sample.groups[rest], kind="stable")]):
            logits.put(sample.rows[positions], self.held_out_logits(positions, sample.groups))
        if not len(self.judged):
            return
        found = self.judged_logits
        names, group = np.unique(sample.groups[self.judged], return_inverse=True)
        folds = np.random.default_rng(0).permutation(len(names))[group] % _FOLDS
        for fold in range(_FOLDS) if nested and len(names) >= _FOLDS else ():
            factors = self._fit_factors(np.flatnonzero(folds != fold))
            found[folds == fold] = _weighted(
                factors, [each[folds == fold] for each in self._scores]
            )
        logits.put(sample.rows[self.judged], found)

    def as_stage(self) -> tuple[dict[str, Any], Weights]:
        """Return the shape and the weights of the `Stage` that computes this blend."""
        widths = [len(block.mean) for block in self.blocks]
        starts = np.cumsum([0, *widths])
        linear = np.zeros((starts[-1], len(self.prior)), np.float32)
        kernels: list[list[int]] = []
        bias, weights = self.factors[-1] * self.prior, {}
        for head, factor in zip(self.heads, self.factors.tolist(), strict=False):
            weight, offset = head.ridge.solve(head.penalty)
            bias = bias + factor * offset
            if head.whitening is None:
                inputs = np.concatenate(
                    [np.arange(starts[at], starts[at + 1]) for at in head.chosen]
                )
                linear[inputs] += factor * head.gain * weight
            elif factor:
                weights[f"kernels.{len(kernels)}.weight"] = factor * head.whitening @ weight
                kernels.append(head.chosen)
        for at, (block, landmarks) in enumerate(zip(self.blocks, self.landmarks, strict=True)):
            named = {"mean": block.mean, "scale": block.scale, "landmarks": landmarks.T}
            weights |= {f"standardise.{at}.{name}": value for name, value in named.items()}
        shape = {
            "widths": widths,
            "kernels": kernels,
            "landmarks": len(self.landmarks[0]),
        }
        if self._earlier is not None:
            shape["carried"] = float(self.factors[-2])
        return shape, {**weights, "head.weight": linear, "head.bias": bias}

    def _others(self, positions: np.ndarray, earlier: np.ndarray | None = None) -> list[np.ndarray]:
        prior = np.broadcast_to(self.prior, (len(positions), len(self.prior)))
        if self._earlier is None:
            return [prior]
        return [self._earlier[self.sample.rows[positions]] if earlier is None else earlier, prior]

    def _choose_penalty(self, head: _Head, weights: np.ndarray) -> np.ndarray:
        task, weights = self.sample.task, weights * self._standing
        tried = head.ridge.held_out(self.judged, self.sample.groups, PENALTIES)
        factors = (fit_blend(task, [scores], self._targets, weights)[0] for scores in tried)
        losses = [
            weights @ task.log_losses(factor * scores, self._targets)
            for factor, scores in zip(factors, tried, strict=True)
        ]
        head.penalty = PENALTIES[np.argmin(losses)]
        return tried[np.argmin(losses)]

    def _fit_factors(self, among: np.ndarray) -> np.ndarray:
        scores = [each[among] for each in self._scores]
        factors = fit_blend(self.sample.task, scores, self._targets[among], self._standing[among])
        if not factors[:-1].any():  # the features tell nothing, but may still break a tie
            factors[len(self.heads) - 1] = 0.02
        return factors


def _weighted(factors: np.ndarray, scores: Sequence[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(f * each for f, each in zip(factors.tolist(), scores, strict=True)))


def _chunks(positions: np.ndarray) -> list[np.ndarray]:
    return [positions[span] for span in spans(len(positions), _CHUNK)]
