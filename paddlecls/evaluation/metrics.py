"""Every figure, each with its count and its 95% interval."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from paddlecls.console import count
from paddlecls.evaluation.calibration import Reliability, reliability
from paddlecls.evaluation.predictions import Origin, Predictions
from paddlecls.evaluation.proportions import Proportion, wilson

_MOST_CLASSES_IN_A_MATRIX = 200


class ClassFigures(NamedTuple):
    """One class's results."""

    name: str
    recall: Proportion
    precision: float | None
    f1: float | None


class OperatingPoint(NamedTuple):
    """How a threshold from `decision.recall` did."""

    name: str
    threshold: float
    recall: Proportion
    false_alarms: Proportion


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's figures on one set of pictures, each counted once.

    Attributes:
        predictions: Each picture's label, answer and probabilities.
        notes: What a reader must know to trust the figures.
        seen: How many pictures of the source trained the model.
        other_scenes: The accuracy where no look-alike helps, if that is clearly lower.
        mean_average_precision: For several labels a picture; so are `f1` and `average_precisions`.

    Example:
        >>> evaluation = model.evaluate("more_photos/")
        >>> print(evaluation.right, evaluation.balanced_accuracy)
    """

    predictions: Predictions
    model: str
    data: str
    thresholds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seen: int = 0
    other_scenes: Proportion | None = None

    @property
    def basis(self) -> str:
        """Which pictures these are, such as 'test pictures'."""
        return str(self.predictions.origin)

    @property
    def unscored(self) -> list[str]:
        """The classes of which no picture was scored. No figure says anything of them."""
        return [each.name for each in self.by_class if not each.recall.total]

    @property
    def headline(self) -> str:
        """The result in one line, which never passes off some of the classes as all."""
        if self.predictions.origin is Origin.TRAINING:
            return "These pictures trained the model"
        if self.unscored:
            classes = len(self.by_class)
            return f"Only {classes - len(self.unscored):,} of {classes:,} classes could be scored"
        times = min(round(100 * self.right), 100 if self.right == 1 else 99)
        if self.other_scenes is not None:
            return f"{times}% on photos like these; {self.other_scenes:.0%} on other scenes"
        return f"Right about {times} times in 100"

    @property
    def accuracy_range(self) -> tuple[float, float]:
        """What to expect on new pictures: the 95% interval, reaching down to other scenes'."""
        lower = self.right if self.other_scenes is None else self.other_scenes
        return min(self.right.low, lower.low), self.right.high

    @property
    def count(self) -> int:
        """How many pictures were scored."""
        return len(self.predictions)

    @property
    def accuracy(self) -> float:
        """The share of pictures whose answer is right."""
        return float(self.predictions.right.mean())

    @cached_property
    def right(self) -> Proportion:
        """The accuracy, with its count and interval."""
        return Proportion.of(self.predictions.right, self.predictions.groups)

    @property
    def baseline(self) -> float:
        """What always answering the commonest class would score."""
        return float(np.bincount(self.predictions.labels).max() / self.count)

    @property
    def loss(self) -> float:
        """The mean cross-entropy."""
        return float(
            -np.log(np.maximum(self.predictions.label_scores, 1e-30)).mean(dtype=np.float64)
        )

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have pictures."""
        return float(np.mean([c.recall.value for c in self.by_class if c.recall.value is not None]))

    @property
    def balanced_interval(self) -> tuple[float, float]:
        """Its 95% interval, which the smallest classes decide."""
        worths = np.array([c.recall.effective for c in self.by_class if c.recall.total])
        worth = min(len(worths) ** 2 / float(np.sum(1 / worths)), self.right.effective)
        return wilson(self.balanced_accuracy, worth)

    @cached_property
    def top_k(self) -> dict[int, Proportion]:
        """How often the label is among the first k guesses, for each k that tells anything."""
        found = self.predictions.top_ids == self.predictions.labels[:, None]
        return {
            k: Proportion.of(found[:, :k].any(1), self.predictions.groups)
            for k in (2, 3, 5)
            if k < len(self.predictions.classes)
        }

    @cached_property
    def by_class(self) -> list[ClassFigures]:
        """Recall, precision and F1."""
        figures = []
        for label, name in enumerate(self.predictions.classes):
            own, raised = self.predictions.has(label)
            recall, guesses = Proportion.of(raised[own], self.predictions.groups[own]), raised.sum()
            precision = recall.hits / int(guesses) if guesses else None
            f1 = 2 * recall.hits / int(recall.total + guesses) if recall.total else None
            figures.append(ClassFigures(name, recall, precision, f1))
        return figures

    @cached_property
    def confusions(self) -> list[tuple[int, int, int]]:
        """The matrix's filled cells, as (label, predicted, count), largest first."""
        cells, sizes = np.unique(
            np.stack([self.predictions.labels, self.predictions.answers], 1),
            axis=0,
            return_counts=True,
        )
        return sorted(
            ((int(a), int(b), int(n)) for (a, b), n in zip(cells, sizes, strict=True)),
            key=lambda c: -c[2],
        )

    @property
    def mix_ups(self) -> list[tuple[int, int, int]]:
        """The `confusions` that are mistakes."""
        return [cell for cell in self.confusions if cell[0] != cell[1]]

    @property
    def confusion_matrix(self) -> np.ndarray:
        """Counts, with a row for each label and a column for each prediction."""
        matrix = np.zeros((len(self.predictions.classes),) * 2, int)
        np.add.at(matrix, (self.predictions.labels, self.predictions.answers), 1)
        return matrix

    @cached_property
    def calibration(self) -> Reliability:
        """Confidence against accuracy."""
        return reliability(self.predictions.answer_scores, self.predictions.right)

    @cached_property
    def operating_points(self) -> list[OperatingPoint]:
        """Each threshold's recall and false alarms on these pictures."""
        predictions, points = self.predictions, []
        for name, threshold in self.thresholds.items():
            own, raised = predictions.has(predictions.classes.index(name))
            points.append(
                OperatingPoint(
                    name,
                    threshold,
                    *(Proportion.of(raised[at], predictions.groups[at]) for at in (own, ~own)),
                )
            )
        return points

    def as_dict(self) -> dict[str, Any]:
        """Return what metrics.json and `eval --json` hold."""
        return {
            "model": self.model,
            "data": self.data,
            "basis": self.basis,
            "count": self.count,
            "correct": self.right.hits,
            **self.right.as_dict("accuracy"),
            "accuracy_range": list(self.accuracy_range),
            "other_scenes_accuracy": getattr(self.other_scenes, "value", None),
            "headline": self.headline,
            "unscored_classes": self.unscored,
            "independent_units": len(np.unique(self.predictions.groups)),
            "loss": self.loss,
            "calibration_error": self.calibration.error,
            "unfamiliar": int(self.predictions.unfamiliar.sum()),
            "seen_in_training": self.seen,
            "notes": self.notes,
            "decisions": [
                {
                    "name": p.name,
                    "threshold": p.threshold,
                    **p.recall.as_dict("recall"),
                    **p.false_alarms.as_dict("false_alarm_rate"),
                }
                for p in self.operating_points
            ],
            **self._own_figures(),
            "classes": [
                {
                    "name": c.name,
                    "count": c.recall.total,
                    "correct": c.recall.hits,
                    **c.recall.as_dict("recall"),
                    "precision": c.precision,
                    "f1": c.f1,
                }
                for c in self.by_class
            ],
        }

    def _own_figures(self) -> dict[str, Any]:
        classes = self.predictions.classes
        is_small = len(classes) <= _MOST_CLASSES_IN_A_MATRIX
        return {
            "baseline_accuracy": self.baseline,
            "balanced_accuracy": self.balanced_accuracy,
            "balanced_accuracy_interval": list(self.balanced_interval),
            "top_k": {str(k): hits.as_dict("accuracy") for k, hits in self.top_k.items()},
            "confusion_matrix": self.confusion_matrix.tolist() if is_small else None,
            "confusions": [
                {"label": classes[a], "predicted": classes[b], "count": n}
                for a, b, n in self.mix_ups
            ],
        }

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {self.model} on {count(self.count, 'picture')} ({self.basis}): "
            f"{self.right}>"
        )
