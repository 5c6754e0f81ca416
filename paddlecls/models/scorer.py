"""The last layer of every model: calibrated probabilities, familiarity, and the features."""

from typing import Any

import paddle
from paddle import Tensor, nn

from paddlecls.models.probe import Probe, unit_length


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

    def __init__(self, network: nn.Layer, width: int, references: int) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("sharpness", paddle.ones([1]))
        self.register_buffer("references", paddle.zeros([width, references]))
        self.eval()

    def forward(self, x: Tensor) -> list[Tensor]:
        logits, embedding = logits_and_embedding(self.network, x)
        features = unit_length(embedding)
        familiarity = paddle.matmul(features, self.references).max(1)
        return [nn.functional.softmax(logits * self.sharpness), familiarity, features]
