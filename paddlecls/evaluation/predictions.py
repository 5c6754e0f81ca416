"""A model's answers for labelled pictures, kept small enough for a million of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlecls.arrays import Weights, concatenated
from paddlecls.files import spreadsheet

KEPT_GUESSES = 10
PREDICTION_COLUMNS = (
    "file_name",
    "label",
    "predicted",
    "probability",
    "correct",
    "unfamiliar",
    "model",
)


class Origin(Enum):
    """What the scored pictures were to the model."""

    OUT_OF_FOLD = "out_of_fold"
    VALIDATION = "validation"
    TEST = "test"
    UNSEEN = "unseen"
    TRAINING = "training"

    def __str__(self) -> str:
        return "out-of-fold predictions" if self is Origin.OUT_OF_FOLD else f"{self.value} pictures"


class Outputs(NamedTuple):
    """What a model says of a batch."""

    probabilities: np.ndarray
    answers: np.ndarray  # once thresholds are applied
    unfamiliar: np.ndarray
    unsure: np.ndarray
    features: np.ndarray


def best_first(probabilities: np.ndarray, top_k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `top_k` classes and their probabilities."""
    ids = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k].copy()
    return ids, np.take_along_axis(probabilities, ids, axis=1)


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One row a picture. Every figure, plot and page is made from this."""

    classes: list[str]
    origin: Origin
    names: list[str]
    labels: np.ndarray
    groups: np.ndarray  # pictures that share a number are not independent
    answers: np.ndarray
    answer_scores: np.ndarray  # the probability given to the answer
    label_scores: np.ndarray  # and to the picture's own label
    top_ids: np.ndarray
    top_scores: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def of(cls, batches: Iterable[Outputs], labels: np.ndarray, **known: Any) -> "Predictions":
        """Gather batches of outputs, in the order of `labels`. `known` are the other fields."""
        columns, start = [], 0
        for batch in batches:
            rows = np.arange(len(batch.answers))
            columns.append(
                (
                    batch.answers,
                    batch.probabilities[rows, batch.answers],
                    batch.probabilities[rows, labels[start + rows]],
                    *best_first(batch.probabilities, KEPT_GUESSES),
                    batch.unfamiliar,
                )
            )
            start += len(rows)
        names = ("answers", "answer_scores", "label_scores", "top_ids", "top_scores", "unfamiliar")
        known |= zip(names, concatenated(columns), strict=True)
        return cls(labels=labels, **known)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def right(self) -> np.ndarray:
        """Whether each picture's answer is its label."""
        return np.asarray(self.answers == self.labels)

    def scores_of(self, label: int) -> np.ndarray:
        """Return each picture's probability of one class; nothing if ten others are likelier."""
        among_the_first = np.where(self.top_ids == label, self.top_scores, 0).sum(1)
        return np.where(self.labels == label, self.label_scores, among_the_first)

    def has(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        """Tell which pictures are of a class, and for which it is the answer."""
        return self.labels == label, self.answers == label

    def decided_anew(self, decide: Callable[[np.ndarray], np.ndarray]) -> "Predictions":
        """Return the same with other thresholds' answers."""
        scores = np.stack([self.scores_of(label) for label in range(len(self.classes))], 1)
        answers = decide(scores)
        return replace(self, answers=answers, answer_scores=scores[np.arange(len(self)), answers])

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return some of the rows."""
        arrays = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, names=[self.names[row] for row in rows], **arrays)

    def mistakes(self) -> np.ndarray:
        """Return the rows that are wrong, the most confident first."""
        wrong = np.flatnonzero(~self.right)
        return wrong[np.argsort(-self.answer_scores[wrong], kind="stable")]

    def suspects(self) -> np.ndarray:
        """Return the rows whose labels the model doubts, the least believable first.

        Between classes that look alike, doubt is more often the model's own fault. So a label also
        gets credit for the probability that it usually has beside the same answer.
        """
        likeliest, classes = self.top_ids[:, 0], len(self.classes)
        doubted = np.flatnonzero(likeliest != self.labels)
        logs = np.log(np.maximum(self.label_scores[doubted], 1e-30))
        pairs, pair = np.unique(likeliest[:, None] * classes + self.top_ids, return_inverse=True)
        usual = np.bincount(
            pair.ravel(), np.log(np.maximum(self.top_scores, 1e-30)).ravel()
        ) / np.bincount(pair.ravel())
        own_pairs = likeliest[doubted] * classes + self.labels[doubted]
        at = np.searchsorted(pairs, own_pairs).clip(max=len(pairs) - 1)
        believability = logs + 0.5 * np.where(pairs[at] == own_pairs, usual[at], logs)
        return doubted[np.argsort(believability, kind="stable")]

    def write_csv(self, path: Path, model: str) -> None:
        """Write each picture's true and predicted class name."""
        columns = self.names, self.labels, self.answers, self.answer_scores, self.unfamiliar
        with spreadsheet(path, PREDICTION_COLUMNS) as write:
            for name, label, answer, score, odd in zip(*columns, strict=True):
                classes = self.named(label), self.named(answer)
                write((name, *classes, f"{score:.6f}", classes[0] == classes[1], odd, model))

    def named(self, truth: Any) -> str:
        """Return a row of `labels` or `answers` in words."""
        return self.classes[truth]

    def write_suspects(self, path: Path) -> None:
        """Write the labels that may be wrong, the least believable first."""
        rows = (
            (
                self.names[row],
                self.named(self.labels[row]),
                self.label_scores[row],
                self.classes[self.top_ids[row, 0]],
                self.top_scores[row, 0],
            )
            for row in self.suspects()
        )
        self._write_suspects(path, rows)

    @staticmethod
    def _write_suspects(path: Path, rows: Iterable[tuple[str, str, float, str, float]]) -> None:
        columns = "rank file_name label label_probability suggested suggested_probability"
        with spreadsheet(path, columns.split()) as write:
            for rank, (name, label, own, suggested, other) in enumerate(rows, 1):
                write((rank, name, label, f"{own:.6f}", suggested, f"{other:.6f}"))

    def stored(self) -> tuple[Weights, dict[str, Any]]:
        """Return everything as arrays and plain values."""
        names = np.frombuffer("\0".join(self.names).encode("utf-8", "surrogateescape"), np.uint8)
        header = {"classes": self.classes, "origin": self.origin.value}
        return {**self._arrays(), "names": names}, header

    @classmethod
    def restored(cls, arrays: Weights, header: dict[str, Any]) -> "Predictions":
        """Undo `stored`."""
        names = arrays["names"].tobytes().decode("utf-8", "surrogateescape").split("\0")
        values: dict[str, Any] = {**arrays, "names": names}
        return cls(classes=header["classes"], origin=Origin(header["origin"]), **values)

    def _arrays(self) -> Weights:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
