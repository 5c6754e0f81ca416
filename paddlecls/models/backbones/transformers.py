"""What the vision transformers share: the block, and position embeddings on another grid."""

from collections.abc import Callable, Sequence

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.nn import functional
from PIL import Image

from paddlecls.models.layers import resize_matrix

DEPTH = 12
_HEAD_WIDTH = 64


class Block(nn.Layer):
    """Self-attention, then a two-layer perceptron, each added to its input."""

    def __init__(self, width: int, activation: Callable[[Tensor], Tensor], scaled: bool) -> None:
        """`scaled` gives each branch a learnt factor for each channel (LayerScale)."""
        super().__init__()
        self.width, self.activation, self.scaled = width, activation, scaled
        self.norm1 = nn.LayerNorm(width, epsilon=1e-6)
        self.query, self.key, self.value, self.dense = (nn.Linear(width, width) for _ in range(4))
        self.norm2 = nn.LayerNorm(width, epsilon=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        if scaled:
            self.layer_scale1, self.layer_scale2 = (
                self.create_parameter([width], default_initializer=nn.initializer.Constant(1.0))
                for _ in range(2)
            )

    def forward(self, tokens: Tensor, only: slice | None = None) -> Tensor:
        """Return the new tokens, or `only` some of them."""
        normed = queries = self.norm1(tokens)
        if only:
            tokens, queries = tokens[:, only], normed[:, only]
        attended = self.attend(queries, normed)
        tokens = tokens + (attended * self.layer_scale1 if self.scaled else attended)
        change = self.perceptron(tokens)
        return tokens + (change * self.layer_scale2 if self.scaled else change)

    def attend(self, queries: Tensor, tokens: Tensor) -> Tensor:
        """Return what each of `queries` gathers from `tokens`."""
        query, key = self._heads(self.query(queries)), self._heads(self.key(tokens))
        scores = paddle.matmul(query, key, transpose_y=True) * _HEAD_WIDTH**-0.5
        mixed = paddle.matmul(functional.softmax(scores), self._heads(self.value(tokens)))
        return self.dense(mixed.transpose([0, 2, 1, 3]).reshape([0, 0, self.width]))

    def perceptron(self, tokens: Tensor) -> Tensor:
        """Return the second branch."""
        return self.fc2(self.activation(self.fc1(self.norm2(tokens))))

    def _heads(self, tokens: Tensor) -> Tensor:
        split = tokens.reshape([0, 0, self.width // _HEAD_WIDTH, _HEAD_WIDTH])
        return split.transpose([0, 2, 1, 3])


def on_grid(positions: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """Resize square position embeddings, of shape (tokens, width), as timm does.

    Without antialiasing, small inputs lose ten points of accuracy.
    """
    side = round(len(positions) ** 0.5)
    rows, columns = (resize_matrix(side, n, Image.Resampling.BICUBIC) for n in grid)
    planes = rows @ positions.T.reshape(-1, side, side) @ columns.T
    return np.asarray(planes.reshape(len(planes), -1).T)
