"""What is being learnt. Only this module knows that a picture has exactly one class."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from paddlecls.evaluation.thresholds import Evidence, competing_thresholds, decide

if TYPE_CHECKING:
    from paddle import Tensor


@dataclass(frozen=True)
class Task:
    """One class a picture: its targets, loss, activation and decision."""

    classes: list[str]

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Encode labels as a matrix with a column for each class."""
        targets = np.zeros((len(labels), len(self.classes)), np.float32)
        targets[np.arange(len(labels)), labels] = 1
        return targets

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

    def decide(self, probabilities: np.ndarray, thresholds: Mapping[str, float]) -> np.ndarray:
        """Return each picture's answer. This is the one decision rule."""
        return decide(probabilities, {self.classes.index(n): t for n, t in thresholds.items()})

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


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    """Not scipy's: importing that would add a third of a second to every prediction."""
    shifted = logits - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))
