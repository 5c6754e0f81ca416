"""The last layer of every model: calibrated probabilities, familiarity, and the features."""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.models.layers import unit_length
from paddlecls.models.probe import Probe
from paddlecls.tasks import Task


def logits_and_embedding(network: nn.Layer, x: Tensor) -> tuple[Tensor, Tensor]:
    """Run any classifier, and also return what its last linear layer was given."""
    if isinstance(network, Probe):
        return network.with_embedding(x)
    met: list[Tensor] = []

    def note(_layer: nn.Layer, inputs: Any) -> None:
        met[:] = inputs[:1]

    linears = [
        layer for layer in network.sublayers(include_self=True) if isinstance(layer, nn.Linear)
    ]
    hooks = [layer.register_forward_pre_hook(note) for layer in linears]
    try:
        logits = network(x)
    finally:
        for hook in hooks:
            hook.remove()
    return logits, met[0] if met and met[0].ndim == 2 else logits


class Scorer(nn.Layer):
    """Wraps a network. Familiarity is the cosine to the nearest of some training pictures."""

    def __init__(self, network: nn.Layer, task: Task, width: int, references: int) -> None:
        super().__init__()
        self.network, self.task = network, task
        self.register_buffer("inverse_temperature", paddle.ones([len(task.calibration_groups())]))
        self.register_buffer("offsets", paddle.zeros([len(task.classes)]))
        self.register_buffer("references", paddle.zeros([width, references]))
        self.eval()

    def set_constants(
        self, inverse_temperature: np.ndarray, offsets: np.ndarray, references: np.ndarray
    ) -> None:
        """Set the calibration, and the training pictures' features, one a row."""
        self.inverse_temperature.set_value(inverse_temperature)
        self.offsets.set_value(np.zeros(self.offsets.shape, np.float32) + offsets)
        self.references.set_value(np.ascontiguousarray(references.T))

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.score(*logits_and_embedding(self.network, x))

    def score(self, logits: Tensor, embedding: Tensor) -> list[Tensor]:
        """Return the probabilities, the familiarity and the features."""
        features = unit_length(embedding)
        familiarity = paddle.matmul(features, self.references).max(1)
        calibrated = logits * self.inverse_temperature + self.offsets
        return [self.task.activation(calibrated), familiarity, features]
