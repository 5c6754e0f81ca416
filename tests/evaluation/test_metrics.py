import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from paddlecls.evaluation.calibration import reliability
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Origin, Outputs, Predictions
from paddlecls.evaluation.proportions import Proportion
from paddlecls.evaluation.thresholds import (
    decide,
    pictures_needed,
    recall_threshold,
    sure_threshold,
)
from paddlecls.tasks import Task
from paddlecls.training.blending import fit_blend

TASK = Task(list("abcdef"))
softmax, share = TASK.probabilities, Proportion.of


def calibrated(count, classes=6):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (count, classes))
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(1)


def test_figures_agree_with_scikit_learn_over_uneven_batches():
    logits, labels = calibrated(113)
    scores, guesses = softmax(logits), logits.argmax(1)
    batches = [
        Outputs(part, part.argmax(1), *np.zeros((2, len(part)), bool), part)
        for part in (scores[:100], scores[100:])
    ]
    about = {"classes": TASK.classes, "names": [""] * 113, "groups": np.arange(113)}
    found = Evaluation(Predictions.of(batches, labels, origin=Origin.TEST, **about), "m", "d")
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


@pytest.mark.parametrize("count", [5, 10, 20])
@pytest.mark.parametrize(("rate", "correlation"), [(0.7, 0.3), (0.8, 0.2), (0.9, 0.3)])
def test_the_interval_over_groups_covers_the_truth(count, rate, correlation):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(count), 30)
    shape = np.array([rate, 1 - rate]) * (1 / correlation - 1)
    draws = [rng.random(len(groups)) < rng.beta(*shape, count)[groups] for _ in range(500)]

    def coverage(groups):
        return np.mean([(found := share(hits, groups)).low <= rate <= found.high for hits in draws])

    assert coverage(groups) >= 0.93 > 0.75 > coverage(np.arange(len(groups)))


def test_overconfidence_is_measured_and_undone():
    logits, labels = calibrated(5000)
    right = logits.argmax(1) == labels
    assert fit_blend(TASK, [3 * logits], TASK.targets(labels), np.ones(5000)) == pytest.approx(
        [1 / 3], rel=0.05
    )
    assert (
        reliability(softmax(logits).max(1), right).error
        < 0.03
        < 0.15
        < reliability(softmax(3 * logits).max(1), right).error
    )


@pytest.mark.parametrize("names", ["a", "abc"])
def test_thresholds_keep_their_promises_together_19_times_in_20(names):
    rng, kept, made = np.random.default_rng(0), [], []

    def draw(count):
        labels = np.arange(count) % 6
        return softmax(rng.normal(size=(count, 6)) + 2.6 * TASK.targets(labels)), labels

    future, truth = draw(30_000)
    for _ in range(200):
        held_out, labels = draw(900)
        thresholds, notes = TASK.thresholds(
            dict.fromkeys(names, 0.9),
            labels,
            np.arange(900),
            lambda rows, classes, held_out=held_out: held_out[rows][:, classes],
        )
        assert len(thresholds) + len(notes) == len(names)
        right = TASK.decide(future, thresholds) == truth
        kept.append(all(right[truth == "abc".index(name)].mean() >= 0.9 for name in thresholds))
        made.append(len(thresholds))
    assert np.mean(kept) >= 0.95 and np.mean(made) > len(names) / 2


def test_too_few_independent_pictures_promise_nothing():
    scores = np.linspace(0.5, 1, pictures_needed(0.99))
    assert len(scores) == 299
    assert recall_threshold(scores, np.arange(299), 0.99) == pytest.approx(0.5, abs=1e-3)
    assert recall_threshold(scores, np.arange(299) // 2, 0.99) is None


def test_a_class_that_reaches_its_threshold_is_the_answer():
    assert decide(np.array([[0.8, 0.2], [0.95, 0.05]]), {1: 0.1}).tolist() == [1, 0]


def test_sure_answers_are_right_as_often_as_asked():
    rng, sure_and_right = np.random.default_rng(0), []
    for _ in range(200):
        confidence = rng.beta(4, 0.3, 2400)
        right = rng.random(2400) < confidence
        if threshold := sure_threshold(confidence[:400], right[:400], 0.99):
            sure_and_right.append(right[400:][confidence[400:] >= threshold])
    found = np.concatenate(sure_and_right)
    assert found.mean() >= 0.987 and len(found) > 0.5 * 200 * 2000
    assert sure_threshold(rng.random(400), rng.random(400) < 0.7, 0.99) is None
