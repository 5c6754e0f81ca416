import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from paddlecls.evaluation.calibration import fit_sharpness, reliability, softmax
from paddlecls.evaluation.metrics import Evaluation, share
from paddlecls.evaluation.predictions import Outputs, Predictions
from paddlecls.evaluation.thresholds import decide, pictures_needed, recall_threshold


def calibrated(count, classes=6):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (count, classes))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(1)


def test_figures_agree_with_scikit_learn_over_uneven_batches():
    logits, labels = calibrated(113)
    scores, guesses = softmax(logits), logits.argmax(1)
    batches = [
        Outputs(part, np.zeros(len(part), bool), part) for part in (scores[:100], scores[100:])
    ]
    found = Evaluation(
        Predictions.of(list("abcdef"), [""] * 113, labels, np.arange(113), batches, {}),
        "m",
        "d",
        "b",
    )
    assert found.accuracy == metrics.accuracy_score(labels, guesses)
    assert found.loss == pytest.approx(metrics.log_loss(labels, scores))
    assert found.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(labels, guesses)
    )
    assert found.top_k[3].value == metrics.top_k_accuracy_score(labels, scores, k=3)
    assert np.array_equal(found.confusion_matrix, metrics.confusion_matrix(labels, guesses))
    ours = [(c.precision, c.recall.value, c.f1, c.recall.total) for c in found.by_class]
    np.testing.assert_allclose(
        np.transpose(ours), metrics.precision_recall_fscore_support(labels, guesses)
    )
    assert found.baseline == np.bincount(labels).max() / 113


@pytest.mark.parametrize(("hits", "total"), [(74, 113), (0, 5), (20, 20)])
def test_the_interval_is_wilsons(hits, total):
    found = share(np.arange(total) < hits, np.arange(total))
    assert (found.low, found.high) == pytest.approx(
        tuple(binomtest(hits, total).proportion_ci(method="wilson")), abs=1e-6
    )


def test_the_interval_over_groups_covers_the_truth():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 30)
    draws = [rng.random(360) < rng.beta(4, 1, 12)[groups] for _ in range(300)]

    def coverage(units):
        return np.mean([(found := share(hits, units)).low <= 0.8 <= found.high for hits in draws])

    assert coverage(groups) > 0.92 > 0.75 > coverage(np.arange(360))


def test_overconfidence_is_measured_and_undone():
    logits, labels = calibrated(5000)
    right = logits.argmax(1) == labels
    assert fit_sharpness(3 * logits, labels) == pytest.approx(1 / 3, rel=0.05)
    assert (
        reliability(softmax(logits).max(1), right).error
        < 0.03
        < 0.15
        < reliability(softmax(3 * logits).max(1), right).error
    )


def test_a_threshold_keeps_its_promise_19_times_in_20():
    rng = np.random.default_rng(0)
    missed = np.array([recall_threshold(rng.random(200), np.arange(200), 0.9) for _ in range(400)])
    assert np.mean(missed <= 0.1) > 0.94
    assert missed.mean() > 0.05


def test_too_few_independent_pictures_promise_nothing():
    scores = np.linspace(0.5, 1, pictures_needed(0.99))
    assert len(scores) == 299
    assert recall_threshold(scores, np.arange(299), 0.99) == pytest.approx(0.5, abs=1e-3)
    assert recall_threshold(scores, np.arange(299) // 2, 0.99) is None


def test_a_class_that_reaches_its_threshold_is_the_answer():
    assert decide(np.array([[0.8, 0.2], [0.95, 0.05]]), {1: 0.1}).tolist() == [1, 0]
