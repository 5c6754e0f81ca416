"""Convolution as matrix products over shards of the batch.

Paddle works through a batch one picture at a time, on one core outside the products. That is
worst for small feature maps, whose pictures are here laid side by side into one wide product.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import paddle
from numpy.lib.stride_tricks import as_strided
from paddle import Tensor, nn

from paddlecls.models.fast.shards import (
    CACHE_FLOATS,
    array,
    blank,
    each_shard,
    is_float_batch,
    tensor,
)

_WIDE_ENOUGH = 500  # output positions a picture, for a product of its own to be efficient
_COLUMNS = 2048


def conv2d(layer: nn.Conv2D, x: Tensor) -> Tensor:
    """Stand in for Conv2D."""
    padding = [layer._padding] * 2 if isinstance(layer._padding, int) else layer._padding
    is_usual = (
        layer._groups == 1
        and list(layer._dilation) == [1, 1]
        and (layer._padding_mode, layer._data_format) == ("zeros", "NCHW")
        and [type(each) for each in padding] == [int, int]
    )
    if not is_usual or not is_float_batch(x) or x.shape[1] != layer.weight.shape[1]:
        return nn.Conv2D.forward(layer, x)
    plan = _Plan(
        tuple(x.shape[1:]), tuple(layer.weight.shape[2:]), tuple(layer._stride), tuple(padding)
    )
    bias = [] if layer.bias is None else [layer.bias]
    return _Convolution.apply(plan, x, layer.weight, *bias)


@dataclass(frozen=True)
class _Plan:
    """Geometry. A shard is laid out (products, channels, height, width, pictures in a product)."""

    picture: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]

    @property
    def padded(self) -> list[int]:
        return [side + 2 * pad for side, pad in zip(self.picture[1:], self.padding, strict=True)]

    @property
    def output(self) -> list[int]:
        return [
            (side - k) // s + 1
            for side, k, s in zip(self.padded, self.kernel, self.stride, strict=True)
        ]

    @property
    def positions(self) -> int:
        return self.output[0] * self.output[1]

    @property
    def depth(self) -> int:
        return self.picture[0] * self.kernel[0] * self.kernel[1]

    def shard_size(self, count: int) -> int:
        fitting = 2 * CACHE_FLOATS // (self.depth * self.positions)
        if self.positions >= _WIDE_ENOUGH:
            return fitting
        return min(max(fitting, _COLUMNS // self.positions, 16), -(-count // 2))

    def laid_out(self, batch: np.ndarray) -> np.ndarray:
        """View (N, C, H, W) in the shard's layout."""
        return (
            batch[..., None]
            if self.positions >= _WIDE_ENOUGH
            else batch.transpose(1, 2, 3, 0)[None]
        )

    def inside(self, padded: np.ndarray) -> np.ndarray:
        (top, left), (height, width) = self.padding, self.picture[1:]
        return padded[:, :, top : top + height, left : left + width]

    def blank_padded(self, like: np.ndarray) -> np.ndarray:
        return np.zeros((*like.shape[:2], *self.padded, like.shape[4]), np.float32)

    def windows(self, padded: np.ndarray) -> np.ndarray:
        """View as (products, C, kernel rows, kernel columns, H', W', pictures)."""
        products, channel, row, column, picture = padded.strides
        shape = (*padded.shape[:2], *self.kernel, *self.output, padded.shape[4])
        steps = (row * self.stride[0], column * self.stride[1])
        return as_strided(padded, shape, (products, channel, row, column, *steps, picture))

    def columns(self, batch: np.ndarray) -> Tensor:
        """Return each output position's inputs as a column."""
        padded = pictures = self.laid_out(batch)
        if any(self.padding):
            padded = self.blank_padded(pictures)
            self.inside(padded)[...] = pictures
        return tensor(
            self.windows(np.ascontiguousarray(padded)).reshape(len(padded), self.depth, -1)
        )

    def scatter(self, columns: np.ndarray, batch: np.ndarray) -> None:
        """The reverse of `columns`: add up what each input received, into `batch`."""
        pictures = self.laid_out(batch)
        padded = self.blank_padded(pictures)
        windows = self.windows(padded)
        columns = columns.reshape(windows.shape)
        if self.stride == (1, 1) and self.positions >= _WIDE_ENOUGH:
            # A plane for each kernel place: numpy copies short rows faster than it adds them.
            planes = np.zeros((*self.kernel, *padded.shape), np.float32)
            strides = np.add(windows.strides, (0, 0, *planes.strides[:2], 0, 0, 0))
            as_strided(planes, windows.shape, strides)[...] = columns
            pictures[...] = self.inside(planes.reshape(-1, *padded.shape).sum(0))
            return
        for row, column in product(*map(range, self.kernel)):
            window = windows[:, :, row, column]
            window += columns[:, :, row, column]
        pictures[...] = self.inside(padded)


def _product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> np.ndarray:
    return array(paddle._C_ops.matmul(a, b, flip_a, flip_b))


class _Convolution(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
        inputs, filters = array(x), weight.detach().reshape([1, -1, plan.depth])
        y, outputs = blank(len(inputs), weight.shape[0], *plan.output)
        shift = array(bias[0])[:, None] if bias else None

        def convolve(shard: slice) -> None:
            result = _product(filters, plan.columns(inputs[shard]))
            if shift is not None:
                result += shift
            target = plan.laid_out(outputs[shard])
            target[...] = result.reshape(target.shape)

        each_shard(convolve, len(inputs), plan.shard_size(len(inputs)))
        ctx.saved = plan, inputs, filters, [not each.stop_gradient for each in (x, weight, *bias)]
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        plan, inputs, filters, wanted = ctx.saved
        del ctx.saved
        gradients = array(dy)
        dx, input_gradients = blank(*inputs.shape) if wanted[0] else (None, None)

        def differentiate(shard: slice) -> tuple[np.ndarray, np.ndarray]:
            laid_out = plan.laid_out(gradients[shard])
            flat = np.ascontiguousarray(laid_out).reshape(*laid_out.shape[:2], -1)
            gradient = tensor(flat)
            if input_gradients is not None:
                plan.scatter(_product(filters, gradient, flip_a=True), input_gradients[shard])
            by_filter = _product(gradient, plan.columns(inputs[shard]), flip_b=True)
            by_bias = np.einsum("pfn->f", flat) if len(wanted) > 2 else np.zeros(1)
            return by_filter.sum(0) if len(by_filter) > 1 else by_filter[0], by_bias

        (by_filter, by_bias), *others = each_shard(
            differentiate, len(inputs), plan.shard_size(len(inputs))
        )
        for more_by_filter, more_by_bias in others:
            by_filter += more_by_filter
            by_bias += more_by_bias
        found = dx, tensor(by_filter.reshape(-1, plan.picture[0], *plan.kernel)), tensor(by_bias)
        return tuple(
            each if is_wanted else None for each, is_wanted in zip(found, wanted, strict=False)
        )
