"""Max-pooling in shards, remembering where each maximum was."""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls._cpu_ops.shards import array, blank, each_shard, fitting, is_float_batch, tensor


def is_plain_pool(layer: nn.Layer) -> bool:
    """Tell whether `layer` is a MaxPool2D that Pooling can do."""
    return (
        type(layer) is nn.MaxPool2D
        and not (layer.return_mask or layer.ceil_mode)
        and layer.data_format == "NCHW"
        and all(isinstance(each, int) for each in _geometry(layer))
    )


def halves(layer: nn.MaxPool2D) -> bool:
    """Tell whether `layer` takes the largest of each 2×2 square."""
    return is_plain_pool(layer) and _geometry(layer) == (2, 2, 0)


def _geometry(layer: nn.MaxPool2D) -> tuple[int, int, int]:
    return layer.ksize, layer.stride or layer.ksize, layer.padding


class Pooling:
    """One batch's way through a pooling layer, and back."""

    def __init__(self, layer: nn.MaxPool2D, x: Tensor) -> None:
        kernel, stride, padding = self._geometry = _geometry(layer)
        self._inputs = array(x)
        sides = [(side + 2 * padding - kernel) // stride + 1 for side in x.shape[2:]]
        self.shape = (*x.shape[:2], *sides)
        self._places = np.empty(self.shape, np.int32)

    def pool(self, shard: slice, into: np.ndarray) -> None:
        """Put a shard's maxima into its rows of `into`."""
        inputs = tensor(self._inputs[shard])
        found = nn.functional.max_pool2d(inputs, *self._geometry, return_mask=True)
        into[shard], self._places[shard] = map(array, found)

    def add_back(self, shard: slice, values: np.ndarray, target: np.ndarray) -> None:
        """Add one shard's `values` to its `target`, at the places of the maxima."""
        starts = np.arange(0, target.size, self._inputs[0, 0].size)[:, None]
        places = self._places[shard].reshape(len(starts), -1) + starts
        np.add.at(target.reshape(-1), places.reshape(-1), values.reshape(-1))


def max_pool(layer: nn.MaxPool2D, x: Tensor) -> Tensor:
    """Stand in for MaxPool2D."""
    if is_plain_pool(layer) and is_float_batch(x):
        return _MaxPool.apply(Pooling(layer, x), x)
    return nn.MaxPool2D.forward(layer, x)


class _MaxPool(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, pooling: Pooling, x: Tensor) -> Tensor:
        y, outputs = blank(*pooling.shape)
        each_shard(lambda shard: pooling.pool(shard, outputs), len(outputs), fitting(x))
        ctx.saved = pooling, x.shape
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        pooling, shape = ctx.saved
        del ctx.saved
        gradients = array(dy)
        dx, results = blank(*shape)

        def unpool(shard: slice) -> None:
            results[shard] = 0
            pooling.add_back(shard, gradients[shard], results[shard])

        each_shard(unpool, len(results), fitting(dx))
        return dx
