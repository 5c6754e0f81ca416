"""What either trainer hands on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from paddle import nn

History = list[dict[str, float]]


@dataclass(frozen=True)
class Trained:
    """A network, and its answers for the run's pictures."""

    network: nn.Layer
    description: str
    architecture: dict[str, Any]
    # Rows of the run's pictures to (logits, embeddings). `sharpness` calibrates the logits.
    outputs: Callable[[np.ndarray], list[np.ndarray]]
    sharpness: float
    # The rows, test pictures aside, whose logits did not learn from their labels.
    honest: np.ndarray
    history: History = field(default_factory=list)  # a row an epoch
    candidates: list[dict[str, Any]] = field(default_factory=list)  # the features compared
    validation_chose_epoch: bool = False
