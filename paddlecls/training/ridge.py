"""Weighted ridge regression onto a matrix of targets, with exact leave-one-group-out scores.

One eigendecomposition, of whichever Gram matrix is smaller, serves every penalty. A group's
held-out residuals are then (I - H)⁻¹ times its fitted ones, where H is the group's block of the
hat matrix: no model is ever refitted. Rows stream through in chunks, so memory does not grow
with their number.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from paddlecls.data.splits import members_of
from paddlecls.parallel import spans

Rows = Callable[[np.ndarray], np.ndarray]
_CHUNK = 4096


class Ridge:
    """The fit of `targets(rows)` from `features(rows)`, for rows from 0 to len(weights)."""

    def __init__(self, features: Rows, targets: Rows, weights: np.ndarray) -> None:
        self._features, self._raw_targets = features, targets
        self._roots = np.sqrt(weights).astype(np.float32)[:, None]
        self._total = float(weights.sum())
        everything = np.arange(len(weights))
        self._mean, self._prior = (
            np.asarray(
                sum(weights[r] @ of(r) for r in _chunks(everything)) / self._total, np.float32
            )
            for of in (features, targets)
        )

        is_wide = len(weights) < len(self._mean)
        if is_wide:
            x = self._centred(everything)
            gram, cross = x @ x.T, x.T @ self._targets(everything)
        else:
            gram, cross = (
                np.zeros((len(self._mean),) * 2),
                np.zeros((len(self._mean), len(self._prior))),
            )
            for rows in _chunks(everything):
                x = self._centred(rows)
                gram += x.T @ x
                cross += x.T @ self._targets(rows)
        values, vectors = np.linalg.eigh(gram.astype(np.float64))
        kept = values > max(1e-7 * values[-1], 1e-9)
        self._values, basis = values[kept].astype(np.float32), vectors[:, kept].astype(np.float32)
        self._basis = x.T @ (basis / np.sqrt(self._values)) if is_wide else basis
        self._projected = self._basis.T @ cross.astype(np.float32)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias fitted to every row."""
        weight = self._basis @ (self._projected / (self._values + penalty)[:, None])
        return weight, self._prior - self._mean @ weight

    def held_out(
        self, rows: np.ndarray, groups: np.ndarray, penalties: Sequence[float]
    ) -> list[np.ndarray]:
        """Return, for each penalty, the scores that `rows` get from fits that lack their groups."""
        shrinks = [1 / np.sqrt(self._values + penalty) for penalty in penalties]
        rotated, targets = self._rotated(rows), self._targets(rows)
        whitened = (self._whitened(rotated, rows, shrink) for shrink in shrinks)
        sizes = np.bincount(groups)[groups[rows]]
        alone = sizes == 1
        residuals = []
        for z, shrink in zip(whitened, shrinks, strict=True):
            residual = targets - self._fitted(z, shrink)
            residual[alone] /= np.maximum(1 - (z[alone] ** 2).sum(1, keepdims=True), 1e-6)
            residuals.append(residual)
        shared = np.flatnonzero(~alone)
        for asked in (shared[at] for at in members_of(groups[rows[shared]])):
            is_whole = len(asked) == sizes[asked[0]] <= len(self._values)
            for residual, shrink in zip(residuals, shrinks, strict=True):
                z = self._whitened(rotated[asked], rows[asked], shrink)
                if is_whole:
                    residual[asked] = _solve_complement(z @ z.T, residual[asked])
                else:
                    residual[asked] += z @ self._correction(
                        np.flatnonzero(groups == groups[rows[asked[0]]]), shrink
                    )
        return [(targets - residual) / self._roots[rows] + self._prior for residual in residuals]

    def _correction(self, members: np.ndarray, shrink: np.ndarray) -> np.ndarray:
        """Return Zᵀ(I - ZZᵀ)⁻¹R for a whole group, by Woodbury's identity if the group is large."""
        width = len(shrink) + 1
        gram, cross = np.zeros((width, width)), np.zeros((width, len(self._prior)))
        for rows in _chunks(members):
            z = self._whitened(self._rotated(rows), rows, shrink)
            residual = self._targets(rows) - self._fitted(z, shrink)
            if len(rows) == len(members) <= len(shrink):
                return np.asarray(z.T @ _solve_complement(z @ z.T, residual))
            gram += z.T @ z
            cross += z.T @ residual
        return _solve_complement(gram, cross)

    def _fitted(self, z: np.ndarray, shrink: np.ndarray) -> np.ndarray:
        return np.asarray(z[:, :-1] @ (self._projected * shrink[:, None]))

    def _whitened(self, rotated: np.ndarray, rows: np.ndarray, shrink: np.ndarray) -> np.ndarray:
        """Return Z, for which H = ZZᵀ. Its last column is the unpenalised intercept."""
        return np.hstack([rotated * shrink, self._roots[rows] / self._total**0.5])

    def _rotated(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self._centred(rows) @ self._basis)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((self._features(rows) - self._mean) * self._roots[rows])

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((self._raw_targets(rows) - self._prior) * self._roots[rows])


def _solve_complement(hat: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve((1 + 1e-7) * np.eye(len(hat)) - hat, right).astype(np.float32)


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[span] for span in spans(len(rows), _CHUNK))
