"""Stand-ins for resizing, dropout and a linear layer's bias."""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls._cpu_ops.shards import array, blank, is_float_batch, is_plain, tensor


def kept(shape: tuple[int, ...], share: float) -> np.ndarray:
    """Return dropout's factors, drawn by numpy from a seed that Paddle's generator gives."""
    if not 0 < share < 1:
        return np.full(shape, 1 - share, np.float32)
    rng = np.random.default_rng(paddle.randint(2**31 - 1, shape=[2]).tolist())
    count = int(np.prod(shape))
    levels = rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
    return (levels >= round(share * 2**16)).reshape(shape) * np.float32(1 / (1 - share))


def dropout(layer: nn.Dropout, x: Tensor) -> Tensor:
    """Stand in for Dropout, whose own random numbers are slow."""
    if layer.training and layer.axis is None and layer.mode == "upscale_in_train" and is_plain(x):
        return x * tensor(kept(tuple(x.shape), layer.p))
    return nn.Dropout.forward(layer, x)


def upsample(layer: nn.Upsample, x: Tensor, in_graph: bool = False) -> Tensor:
    """Stand in for nearest-neighbour Upsample, as products with matrices of zeros and ones."""
    is_usual = (
        layer.mode == "nearest" and layer.data_format in (None, "NCHW") and not layer.align_corners
    )
    fits = x.ndim == 4 and min(x.shape[2:]) > 0 if in_graph else is_float_batch(x)
    if not (is_usual and fits and isinstance(layer.size, list | tuple)):
        return nn.Upsample.forward(layer, x)
    rows, columns = map(_nearest, x.shape[2:], layer.size)
    if in_graph:  # oneDNN miscalculates those products
        return x.gather(paddle.to_tensor(columns), 3).gather(paddle.to_tensor(rows), 2)
    down, across = (
        paddle.to_tensor(np.eye(old, dtype=np.float32)[new].T.copy())
        for old, new in zip(x.shape[2:], (rows, columns), strict=True)
    )
    return paddle.matmul(down, paddle.matmul(x, across), transpose_x=True)


def _nearest(old: int, new: int) -> np.ndarray:
    """Return the input that each output copies, rounding in float32 as Paddle does."""
    return (np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))).astype(int)


def linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """Stand in for Linear, whose bias has a slow gradient."""
    if layer.bias is None or layer.bias.stop_gradient or not is_plain(x, layer.weight, layer.bias):
        return nn.Linear.forward(layer, x)
    return _AddBias.apply(paddle.matmul(x, layer.weight), layer.bias)


class _AddBias(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
        ctx.input_is_fixed = x.stop_gradient
        y, outputs = blank(*x.shape)
        np.add(array(x), array(bias), out=outputs)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor]:
        d_bias = tensor(array(dy).reshape(-1, dy.shape[-1]).sum(0))
        return None if ctx.input_is_fixed else dy, d_bias
