"""BatchNorm, with the ReLU and dropout or pooling after it, in passes that stay in the cache."""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls._cpu_ops.elementwise import kept
from paddlecls._cpu_ops.pooling import Pooling, is_plain_pool
from paddlecls._cpu_ops.shards import array, blank, each_shard, fitting, is_float_batch, tensor

_SMALLEST_MAP = 64  # below this numpy's loops are too short to pay


def batch_norm(
    layer: nn.BatchNorm2D, x: Tensor, relu: nn.ReLU | None = None, last: nn.Layer | None = None
) -> Tensor:
    """Stand in for BatchNorm2D, perhaps with a ReLU and a `last` layer after it."""
    learns = layer.training and not layer._use_global_stats
    has_parameters = all(p is not None and not p.stop_gradient for p in (layer.weight, layer.bias))
    fits = is_float_batch(x, layer.weight, layer.bias, layer._mean, layer._variance)
    is_usual = fits and layer._data_format == "NCHW" and has_parameters
    if not (is_usual and learns and x.shape[2] * x.shape[3] >= _SMALLEST_MAP):
        x = nn.BatchNorm2D.forward(layer, x)
        x = relu(x) if relu else x
        return last(x) if last else x
    drop = last if last and type(last) is nn.Dropout2D and last.data_format == "NCHW" else None
    keep = kept((*x.shape[:2], 1), drop.p if drop and drop.training else 0)
    # With positive weights nothing here changes which value is largest, so pooling may come first.
    pools = last is not None and is_plain_pool(last) and array(layer.weight).min() > 0
    pooling = Pooling(last, x) if pools else None
    y = _Normalise.apply(layer, relu is not None, keep, pooling, x, layer.weight, layer.bias)
    return y if last is None or drop or pools else last(y)


def _maps(values: np.ndarray) -> np.ndarray:
    return values.reshape(*values.shape[:2], -1)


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
        pooling: Pooling | None,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        inputs, count = _maps(array(x)), len(x)
        pooled = np.empty(pooling.shape, np.float32) if pooling else array(x)

        def measure(shard: slice) -> np.ndarray:
            if pooling:
                pooling.pool(shard, pooled)
            return _sums(inputs[shard], inputs[shard])

        sums = np.concatenate(each_shard(measure, count, fitting(x)), axis=1)
        mean, square = sums.sum(1, dtype=np.float64) / (count * inputs.shape[2])
        variance = np.maximum(square - mean**2, 0)
        for running, now in ((array(layer._mean), mean), (array(layer._variance), variance)):
            running[...] = layer._momentum * running + (1 - layer._momentum) * now[:, 0]

        spread = np.sqrt(variance + layer._epsilon)
        gain = array(weight)[:, None] / spread
        # Dropout's factor is never negative, so it may come before the ReLU.
        scale = (keep * gain).astype(np.float32)
        shift = (keep * (array(bias)[:, None] - mean * gain)).astype(np.float32)
        y, outputs = blank(*pooled.shape)
        sources, outputs = _maps(pooled), _maps(outputs)
        floor = np.zeros(outputs.shape[1:], np.float32)  # numpy's maximum is slow against a scalar

        def normalise(shard: slice) -> None:
            result = np.multiply(sources[shard], scale[shard], out=outputs[shard])
            result += shift[shard]
            if rectify:
                np.maximum(result, floor, out=result)

        each_shard(normalise, count, fitting(y))
        ctx.maps = x.detach(), sources, outputs if rectify else None, pooling
        ctx.figures = keep, mean, spread, gain, x.stop_gradient
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, sources, outputs, pooling = ctx.maps
        keep, mean, spread, gain, input_is_fixed = ctx.figures
        del ctx.maps
        dx, results = blank(*x.shape)
        inputs, gradients, results = _maps(array(x)), _maps(array(dy)), _maps(results)
        passed = gradients if outputs is None else np.empty_like(sources) if pooling else results

        def gather(shard: slice) -> np.ndarray:
            if outputs is not None:
                np.multiply(gradients[shard], outputs[shard] > 0, out=passed[shard])
            return _sums(passed[shard], sources[shard])

        sums = np.concatenate(each_shard(gather, len(x), fitting(dy)), axis=1) * keep
        by_bias, by_input = sums.sum(1, dtype=np.float64)
        by_weight = (by_input - mean * by_bias) / spread
        slope = -gain * by_weight / spread / inputs[:, 0].size
        offset = -gain * by_bias / inputs[:, 0].size - slope * mean
        scale, slope, offset = (each.astype(np.float32) for each in (keep * gain, slope, offset))

        def spread_back(shard: slice) -> None:
            direct = passed[shard] * scale[shard]
            result = np.multiply(inputs[shard], slope, out=results[shard])
            result += offset
            if pooling:
                pooling.add_back(shard, direct, result)
            else:
                result += direct

        each_shard(spread_back, len(x), fitting(x))
        d_weight, d_bias = (tensor(each[:, 0].astype(np.float32)) for each in (by_weight, by_bias))
        return None if input_is_fixed else dx, d_weight, d_bias
