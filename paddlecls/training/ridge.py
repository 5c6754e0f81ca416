"""Weighted ridge regression onto one-hot labels, with exact leave-one-unit-out scores.

One eigendecomposition, of whichever Gram matrix is smaller, serves every penalty. A unit's
held-out residuals are then (I - H)⁻¹ times its fitted ones, where H is the unit's block of the
hat matrix: no model is ever refitted. Rows stream through in chunks, so memory does not grow
with their number.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from paddlecls.data.splits import members_of
from paddlecls.parallel import spans

_CHUNK = 4096


class Ridge:
    """The fit to `features(rows)`, for rows from 0 to len(labels)."""

    def __init__(
        self,
        features: Callable[[np.ndarray], np.ndarray],
        labels: np.ndarray,
        classes: int,
        weights: np.ndarray,
        units: np.ndarray,
    ) -> None:
        self._features, self._labels, self._units = features, labels, units
        self._roots = np.sqrt(weights).astype(np.float32)[:, None]
        self._total = float(weights.sum())
        self._prior = (np.bincount(labels, weights, classes) / self._total).astype(np.float32)
        everything = np.arange(len(labels))
        total = sum(weights[rows] @ features(rows) for rows in _chunks(everything))
        self._mean = np.asarray(total / self._total, np.float32)

        is_wide = len(labels) < len(self._mean)
        if is_wide:
            x = self._centred(everything)
            gram, cross = x @ x.T, x.T @ self._targets(everything)
        else:
            gram, cross = np.zeros((len(self._mean),) * 2), np.zeros((len(self._mean), classes))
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

    def held_out(self, rows: np.ndarray, penalties: Sequence[float]) -> list[np.ndarray]:
        """Return, for each penalty, the scores that `rows` get from fits that lack their units."""
        shrinks = [1 / np.sqrt(self._values + penalty) for penalty in penalties]
        rotated, targets = self._rotated(rows), self._targets(rows)
        whitened = (self._whitened(rotated, rows, shrink) for shrink in shrinks)
        sizes = np.bincount(self._units)[self._units[rows]]
        alone = sizes == 1
        residuals = []
        for z, shrink in zip(whitened, shrinks, strict=True):
            residual = targets - self._fitted(z, shrink)
            residual[alone] /= np.maximum(1 - (z[alone] ** 2).sum(1, keepdims=True), 1e-6)
            residuals.append(residual)
        shared = np.flatnonzero(~alone)
        for asked in (shared[at] for at in members_of(self._units[rows[shared]])):
            is_whole = len(asked) == sizes[asked[0]] <= len(self._values)
            for residual, shrink in zip(residuals, shrinks, strict=True):
                z = self._whitened(rotated[asked], rows[asked], shrink)
                if is_whole:
                    residual[asked] = _solve_complement(z @ z.T, residual[asked])
                else:
                    residual[asked] += z @ self._correction(self._units[rows[asked[0]]], shrink)
        return [(targets - residual) / self._roots[rows] + self._prior for residual in residuals]

    def held_out_twice(
        self, rows: np.ndarray, folds: np.ndarray, penalty: float
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each fold, and the other `rows`' held-out scores had that fold never been there."""
        shrink = 1 / np.sqrt(self._values + penalty)
        z, targets = self._whitened(self._rotated(rows), rows, shrink), self._targets(rows)
        residuals = targets - self._fitted(z, shrink)
        for fold in np.unique(folds):
            gone, kept = folds == fold, folds != fold
            link = z[kept] @ z[gone].T
            through = link @ _solve_complement(z[gone] @ z[gone].T, np.eye(gone.sum()))
            residual = residuals[kept] + through @ residuals[gone]
            # H = left·rightᵀ
            left, right = np.hstack([z[kept], through]), np.hstack([z[kept], link])
            units = members_of(self._units[rows[kept]])
            alone = [unit[0] for unit in units if len(unit) == 1]
            residual[alone] /= np.maximum(
                1 - (left[alone] * right[alone]).sum(1, keepdims=True), 1e-6
            )
            for unit in (unit for unit in units if len(unit) > 1):
                residual[unit] = _solve_complement(left[unit] @ right[unit].T, residual[unit])
            yield fold, (targets[kept] - residual) / self._roots[rows[kept]] + self._prior

    def _correction(self, unit: int, shrink: np.ndarray) -> np.ndarray:
        """Return Zᵀ(I - ZZᵀ)⁻¹R for a whole unit, by Woodbury's identity if the unit is large."""
        members = np.flatnonzero(self._units == unit)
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
        targets = np.tile(-self._prior, (len(rows), 1))
        targets[np.arange(len(rows)), self._labels[rows]] += 1
        return np.asarray(targets * self._roots[rows])


def _solve_complement(hat: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve((1 + 1e-7) * np.eye(len(hat)) - hat, right).astype(np.float32)


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[span] for span in spans(len(rows), _CHUNK))
