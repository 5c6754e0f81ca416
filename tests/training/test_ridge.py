import numpy as np
import pytest
from sklearn.linear_model import Ridge as Reference

from paddlecls.training.ridge import Ridge


@pytest.mark.parametrize(
    ("count", "width", "group_size"),
    [(30, 50, 1), (30, 50, 4), (60, 8, 1), (60, 8, 3), (60, 8, 20)],
)
def test_held_out_scores_equal_refitting_without_the_group(count, width, group_size, monkeypatch):
    monkeypatch.setattr("paddlecls.training.ridge._CHUNK", 16)
    rng = np.random.default_rng(0)
    x, labels = (
        rng.normal(1, 1, (count, width)).astype(np.float32),
        rng.integers(3, size=count),
    )
    weights, groups = rng.uniform(0.5, 2, count), rng.permutation(count) // group_size
    ridge = Ridge(x.__getitem__, np.eye(3, dtype=np.float32)[labels].__getitem__, weights)

    def refit(rows):
        return Reference(2.0).fit(x[rows], np.eye(3)[labels[rows]], weights[rows])

    expected = np.array([refit(groups != groups[row]).predict(x[[row]])[0] for row in range(count)])
    for rows in (np.arange(count), np.arange(0, count, 3)):
        np.testing.assert_allclose(
            ridge.held_out(rows, groups, [2.0])[0], expected[rows], atol=2e-3
        )
    weight, bias = ridge.solve(2.0)
    np.testing.assert_allclose(x @ weight + bias, refit(groups >= 0).predict(x), atol=1e-3)
