"""DINOv2, a vision transformer whose frozen features suit most kinds of photo."""

import re
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional
from PIL import Image

from paddlecls.arrays import Weights
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.layers import resize_matrix

PATCH = 14
_HEAD_WIDTH = 64
_FULL_DEPTH = 12


class Block(nn.Layer):
    """Self-attention, then a two-layer perceptron, each scaled and added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.norm1 = nn.LayerNorm(width, epsilon=1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(width, width) for _ in range(4))
        self.norm2 = nn.LayerNorm(width, epsilon=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        self.layer_scale1, self.layer_scale2 = (
            self.create_parameter([width], default_initializer=nn.initializer.Constant(1.0))
            for _ in range(2)
        )

    def forward(self, tokens: Tensor, class_token_only: bool = False) -> Tensor:
        seen = asking = self.norm1(tokens)
        if class_token_only:
            tokens, asking = tokens[:, :1], seen[:, :1]
        query, key = self._heads(self.query(asking)), self._heads(self.key(seen))
        scores = paddle.matmul(query, key, transpose_y=True) * _HEAD_WIDTH**-0.5
        mixed = paddle.matmul(functional.softmax(scores), self._heads(self.value(seen)))
        mixed = mixed.transpose([0, 2, 1, 3]).reshape([0, 0, self.width])
        tokens = tokens + self.dense(mixed) * self.layer_scale1
        return tokens + self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))) * self.layer_scale2

    def _heads(self, tokens: Tensor) -> Tensor:
        split = tokens.reshape([0, 0, self.width // _HEAD_WIDTH, _HEAD_WIDTH])
        return split.transpose([0, 2, 1, 3])


class Dinov2(Backbone):
    """DINOv2 for one input size. Its taps are 'last' and 'layer1' to 'layer12'."""

    def __init__(self, width: int, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.width = width
        self.grid = [side // PATCH for side in input_size]
        small = nn.initializer.TruncatedNormal(std=0.02)
        self.projection = nn.Conv2D(3, width, PATCH, stride=PATCH)
        self.cls_token = self.create_parameter([1, 1, width], default_initializer=small)
        self.position_embeddings = self.create_parameter(
            [1, 1 + self.grid[0] * self.grid[1], width], default_initializer=small
        )
        self.layer = nn.LayerList([Block(width) for _ in range(_FULL_DEPTH)])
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
            tokens = block(tokens, depth == _FULL_DEPTH and name not in taps)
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
        if "position_embeddings" in weights:
            weights["position_embeddings"] = self._on_our_grid(weights["position_embeddings"])
        return weights

    def _on_our_grid(self, positions: np.ndarray) -> np.ndarray:
        """Resize as timm does. Without antialiasing, small inputs lose ten points of accuracy."""
        side = round((positions.shape[1] - 1) ** 0.5)
        rows, columns = (resize_matrix(side, n, Image.Resampling.BICUBIC) for n in self.grid)
        planes = rows @ positions[0, 1:].T.reshape(-1, side, side) @ columns.T
        return np.concatenate([positions[:, :1], planes.reshape(len(planes), -1).T[None]], axis=1)
