"""Predictions and figures where a picture may have several labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from paddlecls.arrays import concatenated
from paddlecls.errors import InputError
from paddlecls.evaluation.calibration import Reliability, reliability
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.predictions import Origin, Outputs, Predictions, best_first
from paddlecls.evaluation.proportions import Proportion

_RESAMPLES = 200
_MOST_RESAMPLED = 2_000_000  # pictures times labels; beyond it the resamples are fewer


@dataclass(frozen=True, kw_only=True)
class MultiLabelPredictions(Predictions):
    """`labels`, `answers` and `label_scores` have a column for each class."""

    @classmethod
    def of(cls, batches: Iterable[Outputs], labels: np.ndarray, **known: Any) -> Predictions:
        columns = (
            (*best_first(b.probabilities, 3), b.probabilities, b.answers, b.unfamiliar)
            for b in batches
        )
        names = ("top_ids", "top_scores", "label_scores", "answers", "unfamiliar")
        known |= zip(names, concatenated(columns), strict=True)
        scores = confidence(known["label_scores"], known["answers"])
        return cls(labels=labels, answer_scores=scores, **known)

    @property
    def right(self) -> np.ndarray:
        """Whether each picture's labels are all right."""
        return np.asarray((self.answers == self.labels).all(1))

    def scores_of(self, label: int) -> np.ndarray:
        return self.label_scores[:, label]

    def has(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        return self.labels[:, label], self.answers[:, label]

    def decided_anew(self, decide: Callable[[np.ndarray], np.ndarray]) -> Predictions:
        answers = decide(self.label_scores)
        return replace(self, answers=answers, answer_scores=confidence(self.label_scores, answers))

    def named(self, truth: np.ndarray) -> str:
        return ";".join(self.classes[at] for at in np.flatnonzero(truth)) or "[]"

    def doubted(self) -> np.ndarray:
        """Return the rows and classes of labels that may be missing or wrong, worst first."""
        against = np.abs(self.label_scores - self.labels)
        pairs = np.argwhere(against > 0.5)
        return pairs[np.argsort(-against[tuple(pairs.T)], kind="stable")]

    def write_suspects(self, path: Path) -> None:
        rows = (
            (
                self.names[row],
                self.named(self.labels[row]),
                float(abs(1 - self.labels[row, at] - self.label_scores[row, at])),
                self.named(self.labels[row] ^ (np.arange(len(self.classes)) == at)),
                float(abs(self.labels[row, at] - self.label_scores[row, at])),
            )
            for row, at in self.doubted()
        )
        self._write_suspects(path, rows)


def confidence(probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return the chance that all of a picture's answers are right, were its labels independent."""
    return np.asarray(np.where(answers, probabilities, 1 - probabilities).prod(1))


class MultiLabelEvaluation(Evaluation):
    """Here `accuracy` is the share of pictures whose labels are all right."""

    @cached_property
    def average_precisions(self) -> list[float | None]:
        """Each label's, if any picture has it."""
        found = self._average_precisions(np.ones(self.count))
        return [None if np.isnan(each) else each for each in found.tolist()]

    @property
    def mean_average_precision(self) -> float:
        """The mean over the labels that any picture has."""
        return float(np.mean([each for each in self.average_precisions if each is not None] or 0))

    @property
    def f1(self) -> float:
        """The mean F1 of those labels."""
        return float(np.mean([each.f1 for each in self.by_class if each.f1 is not None] or 0))

    @cached_property
    def intervals(self) -> dict[str, list[float]]:
        """The 95% intervals of those two, by resampling groups."""
        predictions, rng = self.predictions, np.random.default_rng(0)
        names, group = np.unique(predictions.groups, return_inverse=True)
        labels, answers = (
            each.astype(np.float32) for each in (predictions.labels, predictions.answers)
        )
        found, either, draws = labels * answers, labels + answers, []
        scored = labels.any(0)
        for _ in range(max(20, min(_RESAMPLES, _RESAMPLES * _MOST_RESAMPLED // labels.size))):
            # Smooth weights, as a plain resample would lose a rare label altogether.
            weights = rng.exponential(size=len(names)).astype(np.float32)[group]
            f1 = 2 * (weights @ found)[scored] / (weights @ either)[scored]
            draws.append([self._average_precisions(weights)[scored].sum(), f1.sum()])
        reach = 1.96 * np.std(draws, axis=0) / max(1, scored.sum())
        values = {"mean_average_precision": self.mean_average_precision, "f1": self.f1}
        return {
            name: np.clip([value - each, value + each], 0, 1).tolist()
            for (name, value), each in zip(values.items(), reach, strict=True)
        }

    @cached_property
    def precisions(self) -> list[Proportion]:
        """Each label's precision, with its interval."""
        pairs = map(self.predictions.has, range(len(self.predictions.classes)))
        return [
            Proportion.of(own[raised], self.predictions.groups[raised]) for own, raised in pairs
        ]

    @property
    def headline(self) -> str:
        if self.unscored or self.predictions.origin is Origin.TRAINING:
            return super().headline
        return f"Mean average precision {self.mean_average_precision:.0%}, F1 {self.f1:.0%}"

    @property
    def loss(self) -> float:
        """The cross-entropy, averaged over pictures and labels."""
        scores = self.predictions.label_scores.astype(np.float64)
        given = np.where(self.predictions.labels, scores, 1 - scores)
        return float(-np.log(np.maximum(given, 1e-7)).mean())

    @cached_property
    def calibration(self) -> Reliability:
        """Each label's probability against how often it applies."""
        return reliability(self.predictions.label_scores.ravel(), self.predictions.labels.ravel())

    def _of_one_class(self) -> Any:
        raise InputError("That figure is for one class a picture. See by_class, or as_dict().")

    baseline = top_k = confusions = confusion_matrix = property(_of_one_class)

    def as_dict(self) -> dict[str, Any]:
        figures = super().as_dict()
        more = zip(figures["classes"], self.average_precisions, self.precisions, strict=True)
        for row, average_precision, precision in more:
            row |= {"average_precision": average_precision, **precision.as_dict("precision")}
        return figures

    def _own_figures(self) -> dict[str, Any]:
        intervals = {f"{name}_interval": ends for name, ends in self.intervals.items()}
        return {"mean_average_precision": self.mean_average_precision, "f1": self.f1, **intervals}

    @cached_property
    def _ranked(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each label: the pictures by falling score, which have it, and their ties' ends."""
        ranked = []
        for scores, labels in zip(
            self.predictions.label_scores.T, self.predictions.labels.T, strict=True
        ):
            order = np.argsort(-scores, kind="stable")
            ends = np.searchsorted(-scores[order], -scores[order][labels[order]], "right") - 1
            ranked.append((order[: ends.max(initial=-1) + 1], np.flatnonzero(labels[order]), ends))
        return ranked

    def _average_precisions(self, weights: np.ndarray) -> np.ndarray:
        """As scikit-learn's, but sorted once for all resamples."""
        found = np.full(len(self._ranked), np.nan)
        for at, (order, places, ends) in enumerate(self._ranked):
            if len(places):
                own = weights[order[places]]
                hits = np.cumsum(own)[np.searchsorted(places, ends, "right") - 1]
                found[at] = own @ (hits / np.cumsum(weights[order])[ends]) / own.sum()
        return found
