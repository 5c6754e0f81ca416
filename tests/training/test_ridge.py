from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge as Reference

from paddlecls.training.ridge import Ridge
from paddlecls.training.selection import Block, hold_contest


@pytest.mark.parametrize(
    ("count", "width", "unit_size"), [(30, 50, 1), (30, 50, 4), (60, 8, 1), (60, 8, 3), (60, 8, 20)]
)
def test_held_out_scores_equal_refitting_without_the_unit(count, width, unit_size, monkeypatch):
    monkeypatch.setattr("paddlecls.training.ridge._CHUNK", 16)
    rng = np.random.default_rng(0)
    x, labels = (
        rng.normal(1, 1, (count, width)).astype(np.float32),
        rng.integers(3, size=count),
    )
    weights, units = rng.uniform(0.5, 2, count), rng.permutation(count) // unit_size
    ridge = Ridge(x.__getitem__, labels, 3, weights, units)

    def refit(rows):
        return Reference(2.0).fit(x[rows], np.eye(3)[labels[rows]], weights[rows])

    expected = np.array([refit(units != units[row]).predict(x[[row]])[0] for row in range(count)])
    for rows in (np.arange(count), np.arange(0, count, 3)):
        np.testing.assert_allclose(ridge.held_out(rows, [2.0])[0], expected[rows], atol=2e-3)
    folds = units % 3 if unit_size < 20 else units
    for fold, scores in ridge.held_out_twice(np.arange(count), folds, 2.0):
        expected = [
            refit((units != units[row]) & (folds != fold)).predict(x[[row]])[0]
            for row in np.flatnonzero(folds != fold)
        ]
        np.testing.assert_allclose(scores, expected, atol=5e-3)
    weight, bias = ridge.solve(2.0)
    np.testing.assert_allclose(x @ weight + bias, refit(units >= 0).predict(x), atol=1e-3)


def test_choosing_among_useless_features_does_not_flatter():
    rng, rows, winners, reported = np.random.default_rng(0), np.arange(80), [], []
    labels = rows % 2
    data = SimpleNamespace(
        images=SimpleNamespace(labels=labels, classes="ab"), units=rows, scorable=np.ones(2, bool)
    )
    for _ in range(8):
        contest = hold_contest(
            data,
            rows,
            [[Block(rng.normal(size=(80, 60)).astype(np.float32), rows)] for _ in range(15)],
        )
        winners.append(contest.accuracy(contest.best()))
        reported.append(np.mean(contest.out_of_fold_logits(2)[rows].argmax(1) == labels))
    assert np.mean(reported) < 0.55 < np.mean(winners)
