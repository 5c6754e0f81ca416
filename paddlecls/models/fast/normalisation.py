"""BatchNorm, with the ReLU and channel dropout after it, in passes that stay in the cache."""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.models.fast.elementwise import kept
from paddlecls.models.fast.shards import (
    CACHE_FLOATS,
    array,
    blank,
    each_shard,
    is_float_batch,
    tensor,
)

_SMALLEST_MAP = 64  # below this numpy's loops are too short to pay


def batch_norm(layer: nn.BatchNorm2D, x: Tensor, *then: nn.Layer) -> Tensor:
    """Stand in for BatchNorm2D, perhaps followed by ReLU, perhaps followed by Dropout2D."""
    learns = layer.training and not layer._use_global_stats
    has_parameters = all(p is not None and not p.stop_gradient for p in (layer.weight, layer.bias))
    is_usual = is_float_batch(x) and layer._data_format == "NCHW" and has_parameters
    if not (is_usual and learns and x.shape[2] * x.shape[3] >= _SMALLEST_MAP):
        x = type(layer).forward(layer, x)
        for each in then:
            x = each(x)
        return x
    drops = len(then) > 1 and then[1].training
    keep = kept((*x.shape[:2], 1), then[1].p if drops else 0)
    return _Normalise.apply(layer, bool(then), keep, x, layer.weight, layer.bias)


def _maps(x: Tensor) -> np.ndarray:
    return array(x).reshape(*x.shape[:2], -1)


def _sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the sums of `a` and of `a * b` over each map."""
    return np.stack([np.einsum("ncs->nc", a), np.einsum("ncs,ncs->nc", a, b)])[..., None]


class _Normalise(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any,
        layer: nn.BatchNorm2D,
        rectify: bool,
        keep: np.ndarray,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        inputs = _maps(x)
        count, size = len(inputs), CACHE_FLOATS // inputs[0].size
        sums = np.concatenate(
            each_shard(lambda s: _sums(inputs[s], inputs[s]), count, size), axis=1
        )
        mean, square = sums.sum(1, dtype=np.float64) / (count * inputs.shape[2])
        variance = np.maximum(square - mean**2, 0)
        for running, now in ((layer._mean, mean), (layer._variance, variance)):
            array(running)[...] = (
                layer._momentum * array(running) + (1 - layer._momentum) * now[:, 0]
            )

        spread = np.sqrt(variance + layer._epsilon)
        gain = array(weight)[:, None] / spread
        # Dropout's factor is never negative, so it may come before the ReLU.
        scale = (keep * gain).astype(np.float32)
        shift = (keep * (array(bias)[:, None] - mean * gain)).astype(np.float32)
        y, _ = blank(*x.shape)
        outputs = _maps(y)
        floor = np.zeros(inputs.shape[1:], np.float32)  # numpy's maximum is slow against a scalar

        def normalise(shard: slice) -> None:
            result = np.multiply(inputs[shard], scale[shard], out=outputs[shard])
            result += shift[shard]
            if rectify:
                np.maximum(result, floor, out=result)

        each_shard(normalise, count, size)
        ctx.saved = inputs, outputs if rectify else None, keep, mean, spread, gain, x.stop_gradient
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        inputs, outputs, keep, mean, spread, gain, input_is_fixed = ctx.saved
        del ctx.saved
        count, size = len(inputs), CACHE_FLOATS // inputs[0].size
        dx, _ = blank(*dy.shape)
        gradients, results = _maps(dy), _maps(dx)
        passed = gradients if outputs is None else results

        def gather(shard: slice) -> np.ndarray:
            if outputs is not None:
                np.multiply(gradients[shard], outputs[shard] > 0, out=results[shard])
            return _sums(passed[shard], inputs[shard])

        sums = np.concatenate(each_shard(gather, count, size), axis=1) * keep
        by_bias, by_input = sums.sum(1, dtype=np.float64)
        by_weight = (by_input - mean * by_bias) / spread
        slope = -gain * by_weight / spread / (count * inputs.shape[2])
        offset = -gain * by_bias / (count * inputs.shape[2]) - slope * mean
        scale, slope, offset = (each.astype(np.float32) for each in (keep * gain, slope, offset))

        def spread_back(shard: slice) -> None:
            result = np.multiply(passed[shard], scale[shard], out=results[shard])
            result += inputs[shard] * slope
            result += offset

        each_shard(spread_back, count, size)
        d_weight, d_bias = (tensor(each[:, 0].astype(np.float32)) for each in (by_weight, by_bias))
        return None if input_is_fixed else dx, d_weight, d_bias
