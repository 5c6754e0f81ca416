"""All that the gradient loop needs to go on exactly where it stopped."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from paddlecls.arrays import Weights, prefixed, read_arrays, under, write_arrays
from paddlecls.models.weights import fill, weights_of
from paddlecls.training.optimizers import Average, Precision
from paddlecls.training.trainer import History

_WORK_PER_WRITE = 20


@dataclass
class State:
    """Random numbers are absent on purpose: each epoch seeds its own."""

    learner: nn.Layer
    optimizer: paddle.optimizer.Optimizer
    average: Average
    precision: Precision
    history: History = field(default_factory=list)
    best: Weights = field(default_factory=dict)  # kept only for early stopping
    _next_write: float = 0.0

    @property
    def best_epoch(self) -> int:
        """The epoch with the least validation loss."""
        return int(min(self.history, key=lambda row: row.get("eval_loss", math.inf))["epoch"])

    @property
    def is_write_cheap(self) -> bool:
        """Whether enough work has been done since the last checkpoint to justify another."""
        return time.monotonic() >= self._next_write

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        start = time.monotonic()
        moments = {name: value.numpy() for name, value in self.optimizer.state_dict().items()}
        averaged = {name: value.numpy() for name, value in self.average.weights.items()}
        sets = {
            "weights.": weights_of(self.learner),
            "optimizer.": moments,
            "average.": averaged,
            "best.": self.best,
            "scaler.": {
                name: np.asarray(v) for name, v in self.precision.scaler.state_dict().items()
            },
        }
        arrays = {
            name: value
            for prefix, each in sets.items()
            for name, value in prefixed(prefix, each).items()
        }
        write_arrays(path, arrays, {"history": self.history})
        self._next_write = time.monotonic() + _WORK_PER_WRITE * (time.monotonic() - start)

    def restore(self, path: Path) -> None:
        """Undo `save`."""
        arrays, header = read_arrays(path)
        fill(self.learner, under("weights.", arrays), path)
        self.optimizer.set_state_dict(
            {n: paddle.to_tensor(v) for n, v in under("optimizer.", arrays).items()}
        )
        self.average.weights = {
            n: paddle.to_tensor(v) for n, v in under("average.", arrays).items()
        }
        scaler = under("scaler.", arrays)
        self.precision.scaler.load_state_dict(
            {n: v if v.ndim else v.item() for n, v in scaler.items()}
        )
        self.best, self.history = under("best.", arrays), header["history"]
