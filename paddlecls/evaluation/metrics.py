"""Every figure, each with its count and its 95% interval."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from paddlecls.console import count
from paddlecls.evaluation.calibration import Reliability, reliability
from paddlecls.evaluation.predictions import Predictions

_Z = 1.959964
_MOST_CLASSES_IN_A_MATRIX = 200


class Proportion(NamedTuple):
    """So many out of so many."""

    hits: int
    total: int
    effective: float  # how many independent pictures the total is worth

    @property
    def low(self) -> float:
        """The lower end of the 95% interval."""
        return wilson(self.value or 0, self.effective)[0]

    @property
    def high(self) -> float:
        """The upper end of the 95% interval."""
        return wilson(self.value or 0, self.effective)[1]

    @property
    def value(self) -> float | None:
        """The fraction, if there was anything to count."""
        return self.hits / self.total if self.total else None

    def __str__(self) -> str:
        if not self.total:
            return "not scored"
        return (
            f"{self.value:.1%} ({self.hits:,} of {self.total:,}; "
            f"95% interval {self.low:.1%}–{self.high:.1%})"
        )

    def as_dict(self, name: str) -> dict[str, Any]:
        """Return plain values, under keys that start with `name`."""
        return {name: self.value, f"{name}_interval": [self.low, self.high]}


def share(hits: np.ndarray, units: np.ndarray) -> Proportion:
    """Count `hits`. Pictures that share a unit count as fewer.

    The effective number is Korn and Graubard's: from the variance between units, and shrunk
    again where the units are few.
    """
    total = len(hits)
    if not total:
        return Proportion(0, 0, 0.0)
    rate, effective = float(hits.mean()), float(total)
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) < total:
        from scipy.special import stdtrit

        spread = float(np.sum((np.bincount(unit, hits) - rate * sizes) ** 2)) / total**2
        effective = (
            rate * (1 - rate) / spread if spread > 1e-15 else total**2 / float(np.sum(sizes**2))
        )
        few = (stdtrit(total - 1, 0.975) / stdtrit(max(1, len(sizes) - 1), 0.975)) ** 2
        effective = max(1.0, min(total, effective * (1 - 1 / len(sizes))) * float(few))
    return Proportion(int(hits.sum()), total, effective)


def wilson(rate: float, pictures: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate."""
    if not pictures:
        return 0.0, 1.0
    pull = _Z**2 / pictures
    centre = (rate + pull / 2) / (1 + pull)
    reach = (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(rate, centre - reach)), min(1.0, max(rate, centre + reach))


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
    """A model's figures on one set of pictures, each counted once."""

    scored: Predictions
    model: str
    data: str
    basis: str  # which pictures these are, such as "test pictures"
    thresholds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what a reader must know to trust the figures
    seen: int = 0  # pictures in the source that trained the model

    @property
    def count(self) -> int:
        """How many pictures were scored."""
        return len(self.scored)

    @property
    def accuracy(self) -> float:
        """The share of pictures whose most probable class is right."""
        return float(self.scored.right.mean())

    @cached_property
    def right(self) -> Proportion:
        """The accuracy, with its count and interval."""
        return share(self.scored.right, self.scored.units)

    @property
    def baseline(self) -> float:
        """What always answering the commonest class would score."""
        return float(np.bincount(self.scored.labels).max() / self.count)

    @property
    def loss(self) -> float:
        """The mean cross-entropy."""
        return float(-np.log(np.maximum(self.scored.label_scores, 1e-30)).mean(dtype=np.float64))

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
        found = self.scored.top_ids == self.scored.labels[:, None]
        return {
            k: share(found[:, :k].any(1), self.scored.units)
            for k in (2, 3, 5)
            if k < len(self.scored.classes)
        }

    @cached_property
    def by_class(self) -> list[ClassFigures]:
        """Recall, precision and F1."""
        scored, right = self.scored, self.scored.right
        guesses = np.bincount(scored.predicted, minlength=len(scored.classes)).tolist()
        figures = []
        for label, name in enumerate(scored.classes):
            own = np.flatnonzero(scored.labels == label)
            recall = share(right[own], scored.units[own])
            precision = recall.hits / guesses[label] if guesses[label] else None
            f1 = 2 * recall.hits / (recall.total + guesses[label]) if recall.total else None
            figures.append(ClassFigures(name, recall, precision, f1))
        return figures

    @cached_property
    def confusions(self) -> list[tuple[int, int, int]]:
        """The matrix's filled cells, as (label, predicted, count), largest first."""
        cells, sizes = np.unique(
            np.stack([self.scored.labels, self.scored.predicted], 1), axis=0, return_counts=True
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
        matrix = np.zeros((len(self.scored.classes),) * 2, int)
        np.add.at(matrix, (self.scored.labels, self.scored.predicted), 1)
        return matrix

    @cached_property
    def calibration(self) -> Reliability:
        """Confidence against accuracy."""
        return reliability(self.scored.top_scores[:, 0], self.scored.right)

    @cached_property
    def promises(self) -> list[OperatingPoint]:
        """Each threshold's recall and false alarms on these pictures."""
        scored, promises = self.scored, []
        for name, threshold in self.thresholds.items():
            own, raised = (
                each == scored.classes.index(name) for each in (scored.labels, scored.decided)
            )
            promises.append(
                OperatingPoint(
                    name, threshold, *(share(raised[at], scored.units[at]) for at in (own, ~own))
                )
            )
        return promises

    def as_dict(self) -> dict[str, Any]:
        """Return what metrics.json and `eval --json` hold."""
        classes = self.scored.classes
        return {
            "model": self.model,
            "data": self.data,
            "basis": self.basis,
            "count": self.count,
            "correct": self.right.hits,
            **self.right.as_dict("accuracy"),
            "independent_units": len(np.unique(self.scored.units)),
            "baseline_accuracy": self.baseline,
            "balanced_accuracy": self.balanced_accuracy,
            "balanced_accuracy_interval": list(self.balanced_interval),
            "loss": self.loss,
            "top_k": {str(k): hits.as_dict("accuracy") for k, hits in self.top_k.items()},
            "calibration_error": self.calibration.error,
            "unfamiliar": int(self.scored.unfamiliar.sum()),
            "seen_in_training": self.seen,
            "notes": self.notes,
            "decisions": [
                {
                    "name": p.name,
                    "threshold": p.threshold,
                    **p.recall.as_dict("recall"),
                    **p.false_alarms.as_dict("false_alarm_rate"),
                }
                for p in self.promises
            ],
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
            "confusion_matrix": self.confusion_matrix.tolist()
            if len(classes) <= _MOST_CLASSES_IN_A_MATRIX
            else None,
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
