"""A model's answers for labelled pictures, kept small enough for a million of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlecls.arrays import concatenated, read_arrays, write_arrays
from paddlecls.evaluation.thresholds import decide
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


class Outputs(NamedTuple):
    """What a model says of a batch."""

    probabilities: np.ndarray
    unfamiliar: np.ndarray
    features: np.ndarray


def best_first(probabilities: np.ndarray, top_k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `top_k` classes and their probabilities."""
    ids = np.argsort(-probabilities, axis=1, kind="stable")[:, :top_k].copy()
    return ids, np.take_along_axis(probabilities, ids, axis=1)


@dataclass(frozen=True)
class Predictions:
    """One row a picture."""

    classes: list[str]
    names: list[str]
    labels: np.ndarray
    units: np.ndarray  # pictures that share a number are not independent
    top_ids: np.ndarray
    top_scores: np.ndarray
    label_scores: np.ndarray  # the probability given to the picture's own label
    decided: np.ndarray  # the answer once thresholds are applied
    unfamiliar: np.ndarray

    @classmethod
    def of(
        cls,
        classes: list[str],
        names: list[str],
        labels: np.ndarray,
        units: np.ndarray,
        batches: Iterable[Outputs],
        thresholds: Mapping[int, float],
    ) -> "Predictions":
        """Gather batches of outputs, in the order of `names`."""
        columns, start = [], 0
        for probabilities, unfamiliar, _ in batches:
            own = probabilities[
                np.arange(len(probabilities)), labels[start : start + len(probabilities)]
            ]
            start += len(probabilities)
            columns.append(
                (
                    *best_first(probabilities, KEPT_GUESSES),
                    own,
                    decide(probabilities, thresholds),
                    unfamiliar,
                )
            )
        return cls(classes, names, labels, units, *concatenated(columns))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def predicted(self) -> np.ndarray:
        """Each picture's most probable class."""
        return self.top_ids[:, 0]

    @property
    def right(self) -> np.ndarray:
        """Whether each picture's most probable class is its label."""
        return np.asarray(self.predicted == self.labels)

    def take(self, rows: np.ndarray) -> "Predictions":
        """Return some of the rows."""
        arrays = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, names=[self.names[row] for row in rows], **arrays)

    def mistakes(self) -> np.ndarray:
        """Return the rows that are wrong, the most confident first."""
        wrong = np.flatnonzero(~self.right)
        return wrong[np.argsort(-self.top_scores[wrong, 0], kind="stable")]

    def suspects(self) -> np.ndarray:
        """Return the rows whose labels the model doubts, the least believable first.

        Between classes that look alike, doubt is more often the model's own fault. So a label also
        gets credit for the probability that it usually has beside the same answer.
        """
        doubted, classes = np.flatnonzero(~self.right), len(self.classes)
        logs = np.log(np.maximum(self.label_scores[doubted], 1e-30))
        pairs, pair = np.unique(
            self.predicted[:, None] * classes + self.top_ids, return_inverse=True
        )
        usual = np.bincount(
            pair.ravel(), np.log(np.maximum(self.top_scores, 1e-30)).ravel()
        ) / np.bincount(pair.ravel())
        own_pairs = self.predicted[doubted] * classes + self.labels[doubted]
        at = np.searchsorted(pairs, own_pairs).clip(max=len(pairs) - 1)
        believability = logs + 0.5 * np.where(pairs[at] == own_pairs, usual[at], logs)
        return doubted[np.argsort(believability, kind="stable")]

    def write_csv(self, path: Path, model: str) -> None:
        """Write each picture's true and predicted class name."""
        with spreadsheet(path, PREDICTION_COLUMNS) as write:
            for name, label, guess, score, odd in zip(
                self.names,
                self.labels,
                self.predicted,
                self.top_scores[:, 0],
                self.unfamiliar,
                strict=True,
            ):
                write(
                    (
                        name,
                        self.classes[label],
                        self.classes[guess],
                        f"{score:.6f}",
                        label == guess,
                        odd,
                        model,
                    )
                )

    def save(self, path: Path, about: object) -> None:
        """Write everything, with a plain value that says where it came from."""
        names = np.frombuffer("\0".join(self.names).encode("utf-8", "surrogateescape"), np.uint8)
        write_arrays(
            path, {**self._arrays(), "names": names}, {"classes": self.classes, "about": about}
        )

    @classmethod
    def load(cls, path: Path) -> "tuple[Predictions, Any]":
        """Undo `save`."""
        arrays, header = read_arrays(path)
        names = arrays.pop("names").tobytes().decode("utf-8", "surrogateescape").split("\0")
        return cls(header["classes"], names, **arrays), header["about"]

    def _arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}
