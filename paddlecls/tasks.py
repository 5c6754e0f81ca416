"""What is being learnt. Only this module asks whether a picture has one class or several."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from paddlecls.data.imageset import ImageSet
from paddlecls.evaluation import multilabel
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Predictions
from paddlecls.evaluation.thresholds import (
    RISK,
    Evidence,
    best_f1_threshold,
    competing_thresholds,
    decide,
    recall_threshold,
    too_few,
)

if TYPE_CHECKING:
    from paddle import Tensor


@dataclass(frozen=True)
class Task:
    """One class a picture: its targets, loss, activation and decision."""

    classes: list[str]

    name: ClassVar[str] = "single_label"  # in a model's file
    reading: ClassVar[dict[str, bool]] = {}  # the `data` keys with which to read pictures for it
    predictions_class: ClassVar[type[Predictions]] = Predictions
    evaluation_class: ClassVar[type[Evaluation]] = Evaluation
    # A closed-form head weighs each picture by its class's size to this power, negated, so that a
    # rare class is learnt too. Calibration then brings back the classes' real shares.
    balance: ClassVar[float] = 0.75

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Encode labels as a matrix with a column for each class."""
        targets = np.zeros((len(labels), len(self.classes)), np.float32)
        targets[np.arange(len(labels)), labels] = 1
        return targets

    def regression_targets(self, labels: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Return what a closed-form head is fitted to."""
        return self.targets(labels)

    def scorable(self, strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Tell which pictures can be held out: their class has another group to learn from."""
        pairs = np.unique(np.stack([strata, groups], 1), axis=0)
        return np.asarray(np.bincount(pairs[:, 0])[strata] > 1)

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        """Spread a `share` of each target over all classes."""
        return targets * (1 - share) + share / len(self.classes)

    def prior(self, labels: np.ndarray) -> np.ndarray:
        """Return the logits of a model that knows only how common each class is."""
        logs = np.log(np.bincount(labels, minlength=len(self.classes)).clip(1), dtype=np.float32)
        return np.asarray(logs - logs.mean())

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Return a batch's summed loss, for gradients."""
        from paddle.nn import functional

        return -(functional.log_softmax(logits) * targets).sum()

    def activation(self, logits: "Tensor") -> "Tensor":
        """Turn logits into probabilities inside a network."""
        from paddle.nn import functional

        return functional.softmax(logits)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """The same as `activation`, on arrays."""
        return np.asarray(np.exp(_log_softmax(logits)))

    def log_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each picture's loss."""
        return np.asarray(-np.einsum("nc,nc->n", _log_softmax(logits), targets))

    def hits(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Tell for each picture whether its likeliest answer is right."""
        return np.asarray(logits.argmax(1) == targets.argmax(1))

    def doubt(self, probabilities: Any) -> Any:
        """Return the chance that each answer is wrong, for an array or a tensor."""
        return 1 - probabilities.max(1)

    def decide(
        self, probabilities: np.ndarray, thresholds: Mapping[str, float], strict: Iterable[str] = ()
    ) -> np.ndarray:
        """Return each picture's answer. This is the one decision rule."""
        by_number = {self.classes.index(name): value for name, value in thresholds.items()}
        return decide(probabilities, by_number, list(map(self.classes.index, strict)))

    def confidence(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Return the chance that each picture's answer is right."""
        return np.asarray(probabilities[np.arange(len(answers)), answers])

    def named(self, probabilities: np.ndarray, answer: Any) -> tuple[int, list[int] | None]:
        """Return one picture's main class, and all that apply if there can be several."""
        return int(answer), None

    def against(self, probabilities: np.ndarray, label: int) -> np.ndarray:
        """Return the probability that a class does not apply, exactly even where it is tiny."""
        return np.asarray(np.delete(probabilities, label, 1).sum(1))

    def calibration_groups(self) -> list[slice]:
        """Return the columns that are calibrated together."""
        return [slice(None)]

    def thresholds(
        self,
        recalls: Mapping[str, float],
        labels: np.ndarray,
        groups: np.ndarray,
        probabilities: Callable[[np.ndarray, list[int]], np.ndarray],
    ) -> tuple[dict[str, float], list[str]]:
        """Set thresholds on held-out pictures, and say why any was not set.

        `probabilities` gives those of some pictures for some classes.
        """
        columns = [self.classes.index(name) for name in recalls]
        members = {name: np.flatnonzero(labels == self.classes.index(name)) for name in recalls}
        evidence = {
            n: Evidence(probabilities(at, columns), groups[at]) for n, at in members.items()
        }
        return competing_thresholds(recalls, evidence)


class MultiLabelTask(Task):
    """Any number of labels a picture: each class is a question of yes or no."""

    name = "multi_label"
    reading: ClassVar[dict[str, bool]] = {"multi_label": True}
    predictions_class = multilabel.MultiLabelPredictions
    evaluation_class = multilabel.MultiLabelEvaluation
    balance = 0.0

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(np.float32)

    def regression_targets(self, labels: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Standardised, so that one factor suits rare and common labels."""
        shares = self.probabilities(prior)
        return np.asarray((labels - shares) / np.sqrt(shares * (1 - shares)))

    def scorable(self, strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return np.full(len(strata), len(np.unique(groups)) > 1)

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        return targets * (1 - share) + share / 2

    def prior(self, labels: np.ndarray) -> np.ndarray:
        sizes = labels.sum(0) + 0.5
        return np.log(sizes / (len(labels) + 1 - sizes), dtype=np.float32)

    def loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        from paddle.nn import functional

        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")

    def activation(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))

    def log_losses(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray((np.logaddexp(0, logits) - targets * logits).sum(1))

    def hits(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(((logits > 0) == (targets > 0.5)).all(1))

    def doubt(self, probabilities: Any) -> Any:
        return (2 * probabilities * (1 - probabilities)).sum(1)

    def decide(
        self, probabilities: np.ndarray, thresholds: Mapping[str, float], strict: Iterable[str] = ()
    ) -> np.ndarray:
        return probabilities >= np.array([thresholds.get(name, 0.5) for name in self.classes])

    def confidence(self, probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return multilabel.confidence(probabilities, answers)

    def named(self, probabilities: np.ndarray, answer: Any) -> tuple[int, list[int] | None]:
        likeliest_first = np.argsort(-probabilities, kind="stable")
        applying = likeliest_first[answer[likeliest_first]].tolist()
        return [*applying, int(likeliest_first[0])][0], applying

    def against(self, probabilities: np.ndarray, label: int) -> np.ndarray:
        return np.asarray(1 - probabilities[:, label])

    def calibration_groups(self) -> list[slice]:
        return [slice(at, at + 1) for at in range(len(self.classes))]

    def thresholds(
        self,
        recalls: Mapping[str, float],
        labels: np.ndarray,
        groups: np.ndarray,
        probabilities: Callable[[np.ndarray, list[int]], np.ndarray],
    ) -> tuple[dict[str, float], list[str]]:
        scores = probabilities(np.arange(len(labels)), list(range(len(self.classes))))
        thresholds, notes, risk = {}, [], RISK / max(1, len(recalls))
        for name, own, found in zip(self.classes, labels.T, scores.T, strict=True):
            promised = None
            if name in recalls:
                promised = recall_threshold(found[own], groups[own], recalls[name], risk)
                if promised is None:
                    notes.append(too_few(name, recalls[name], len(np.unique(groups[own])), risk))
                else:
                    notes.append(
                        f"To catch {recalls[name]:.1%} of '{name}', "
                        f"its threshold is {promised:.3g}."
                    )
            thresholds[name] = best_f1_threshold(found, own) if promised is None else promised
        return thresholds, notes


TASKS = {kind.name: kind for kind in (Task, MultiLabelTask)}


def task_of(images: ImageSet) -> Task:
    """Return the task that a set of pictures poses."""
    return (Task if images.matrix is None else MultiLabelTask)(images.classes)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Not scipy's: importing that would add a third of a second to every prediction."""
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))
