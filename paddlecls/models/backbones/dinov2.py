"""DINOv2, a vision transformer whose frozen features suit most kinds of photo."""

import re
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.arrays import Weights
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.transformers import DEPTH, Block, on_grid


class Dinov2(Backbone):
    """DINOv2 for one input size. Its taps are 'last' and 'layer1' to 'layer12'."""

    def __init__(self, input_size: tuple[int, int], patch: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.grid = [side // patch for side in input_size]
        small = nn.initializer.TruncatedNormal(std=0.02)
        self.projection = nn.Conv2D(3, width, patch, stride=patch)
        self.cls_token = self.create_parameter([1, 1, width], default_initializer=small)
        self.position_embeddings = self.create_parameter(
            [1, 1 + self.grid[0] * self.grid[1], width], default_initializer=small
        )
        self.layer = nn.LayerList([Block(width, nn.functional.gelu, True) for _ in range(DEPTH)])
        self.layernorm = nn.LayerNorm(width, epsilon=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return self.tap(x, ["last"])[0].reshape([0, self.width, 1, 1])

    def tap(self, x: Tensor, taps: Sequence[str]) -> list[Tensor]:
        patches = self.projection(x).flatten(2).transpose([0, 2, 1])
        class_tokens = paddle.zeros_like(patches[:, :1]) + self.cls_token
        tokens = paddle.concat([class_tokens, patches], 1) + self.position_embeddings
        found = {}
        for depth, block in enumerate(self.layer, 1):
            name = f"layer{depth}"
            tokens = block(tokens, slice(1) if depth == DEPTH and name not in taps else None)
            if name in taps:
                normed = self.layernorm(tokens)
                mean_patch = normed[:, 1:].sum(1) / (self.grid[0] * self.grid[1])
                found[name] = paddle.concat([normed[:, 0], mean_patch], 1)
        if "last" in taps:
            found["last"] = self.layernorm(tokens[:, 0])
        return [found[name] for name in taps]

    def stages(self) -> list[nn.Layer]:
        return [self.projection, *self.layer]

    def translate(self, published: Weights) -> Weights:
        weights = {}
        for name, value in published.items():
            name = re.sub(r"^(patch_|encoder\.|embeddings\.)+|attention\.|output\.|mlp\.", "", name)
            weights[name.removesuffix(".lambda1")] = value.T if value.ndim == 2 else value
        if (positions := weights.get("position_embeddings")) is not None:
            resized = on_grid(positions[0, 1:], self.grid)[None]
            weights["position_embeddings"] = np.concatenate([positions[:, :1], resized], axis=1)
        return weights
