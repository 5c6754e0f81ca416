"""Calibration, and weighing several heads against each other: one fit does both."""

from collections.abc import Sequence

import numpy as np

from paddlecls.tasks import Task


def fit_blend(
    task: Task, scores: Sequence[np.ndarray], targets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the non-negative factors under which the sum of held-out `scores` has the least loss.

    For one array of logits, that is the inverse temperature. Beside the logarithms of the classes'
    shares, it also undoes whatever favour training showed to rare classes.
    """
    from scipy.optimize import minimize

    stacked = np.stack([np.broadcast_to(each, targets.shape) for each in scores], dtype=np.float32)
    spreads = np.maximum(np.sqrt((stacked**2).mean((1, 2))), 1e-6)
    flat = stacked.reshape(len(scores), -1) / spreads[:, None]
    # As in Platt scaling, a little doubt keeps a few faultless pictures from buying certainty.
    aimed = task.smoothed(targets, 1 / (len(targets) + 2))
    shares = weights / weights.sum()

    def loss_and_slope(factors: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (factors.astype(np.float32) @ flat).reshape(targets.shape)
        errors = (task.probabilities(logits) - aimed) * shares[:, None]
        slope = flat @ errors.ravel().astype(np.float32)
        return float(shares @ task.log_losses(logits, aimed)), slope.astype(np.float64)

    start = np.full(len(scores), 2 / len(scores))
    bounds = [(0, 100)] * len(scores)
    found = minimize(
        loss_and_slope, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-6}
    )
    return np.asarray(found.x / spreads, np.float32)


def fit_calibration(
    task: Task, logits: np.ndarray, targets: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return an inverse temperature for each of the task's groups of columns, and each's offset."""
    temperatures, offsets, weights = [], np.zeros(len(prior), np.float32), np.ones(len(logits))
    for columns in task.calibration_groups():
        own = prior[columns]
        # A lone column has no rival against which its prior would cancel: it gets a free offset.
        shifts = [own] if len(own) > 1 else [np.ones(1), -np.ones(1)]
        factors = fit_blend(task, [logits[:, columns], *shifts], targets[:, columns], weights)
        # Never quite nothing, so that the network's own order survives.
        temperatures.append(max(float(factors[0]), 0.02))
        offsets[columns] = factors[1:] @ np.array(shifts)
    return np.array(temperatures, np.float32), offsets
