"""SigLIP 2's picture tower, a vision transformer that learnt from captions."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.arrays import Weights
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.transformers import DEPTH, Block, on_grid

_NAMES = {
    r"^(vision|text)_model\.|embeddings\.|encoder\.|self_attn\.|attention\.|mlp\.": "",
    "layer_norm([12])": r"norm\1",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "dense",
    r"head\.layernorm": "head.norm2",
    r"head\.probe": "probe",
}


def block(width: int) -> Block:
    """Return one of SigLIP's transformer blocks."""
    return Block(width, partial(nn.functional.gelu, approximate=True), scaled=False)


def renamed(published: Weights) -> Weights:
    """Give either tower's published weights our names and layouts."""
    weights = {}
    for name, value in published.items():
        for theirs, ours in _NAMES.items():
            name = re.sub(theirs, ours, name)
        weights[name] = value.T if value.ndim == 2 and "_embedding" not in name else value
    return weights


class Siglip(Backbone):
    """The tower for one input size. Its taps are 'last' and 'layer1' to 'layer12'."""

    def __init__(self, input_size: tuple[int, int], patch: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.grid = [side // patch for side in input_size]
        small = nn.initializer.TruncatedNormal(std=0.02)
        self.patch_embedding = nn.Conv2D(3, width, patch, stride=patch)
        self.positions = self.create_parameter(
            [1, self.grid[0] * self.grid[1], width], default_initializer=small
        )
        self.layers = nn.LayerList([block(width) for _ in range(DEPTH)])
        self.post_layernorm = nn.LayerNorm(width, epsilon=1e-6)
        self.probe = self.create_parameter([1, 1, width], default_initializer=small)
        self.head = block(width)
        del self.head.norm1

    def forward(self, x: Tensor) -> Tensor:
        return self.tap(x, ["last"])[0].reshape([0, self.width, 1, 1])

    def tap(self, x: Tensor, taps: Sequence[str]) -> list[Tensor]:
        tokens = self.patch_embedding(x).flatten(2).transpose([0, 2, 1]) + self.positions
        found = {}
        for depth, layer in enumerate(self.layers, 1):
            tokens = layer(tokens)
            if (name := f"layer{depth}") in taps:
                found[name] = self.post_layernorm(tokens).sum(1) / (self.grid[0] * self.grid[1])
        if "last" in taps:
            found["last"] = self._pooled(self.post_layernorm(tokens))
        return [found[name] for name in taps]

    def stages(self) -> list[nn.Layer]:
        return [self.patch_embedding, *self.layers]

    def translate(self, published: Weights) -> Weights:
        weights = renamed(published)
        for kind in ("weight", "bias"):
            if (joined := weights.get(f"head.in_proj_{kind}")) is not None:
                names = (f"head.{part}.{kind}" for part in ("query", "key", "value"))
                weights.update(zip(names, np.split(joined, 3, axis=-1), strict=True))
        if (positions := weights.get("position_embedding.weight")) is not None:
            weights["positions"] = on_grid(positions, self.grid)[None]
        return weights

    def _pooled(self, tokens: Tensor) -> Tensor:
        """Pool by attention, with one learnt query."""
        pooled = self.head.attend(paddle.zeros_like(tokens[:, :1]) + self.probe, tokens)
        return (pooled + self.head.perceptron(pooled))[:, 0]
