"""Convolution as matrix products over shards of the batch.

Paddle works through a batch one picture at a time, on one core outside the products.
"""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls._cpu_ops.columns import HalvingPlan, Plan, StackedPlan, rows_to_stack
from paddlecls._cpu_ops.direct import Direct
from paddlecls._cpu_ops.pooling import halves
from paddlecls._cpu_ops.shards import array, blank, each_shard, is_float_batch, tensor
from paddlecls._cpu_ops.winograd import Winograd, saves_work


def conv2d(layer: nn.Conv2D, x: Tensor, pool: nn.MaxPool2D | None = None) -> Tensor:
    """Stand in for Conv2D, and perhaps a `pool` after it."""
    padding = [layer._padding] * 2 if isinstance(layer._padding, int) else layer._padding
    is_usual = (
        list(layer._dilation) == [1, 1]
        and (layer._padding_mode, layer._data_format) == ("zeros", "NCHW")
        and [type(each) for each in padding] == [int, int]
    )
    fits = is_float_batch(x, layer.weight, layer.bias) and x.shape[1] == layer._in_channels
    if not (is_usual and fits):
        y = nn.Conv2D.forward(layer, x)
        return pool(y) if pool else y
    weight = array(layer.weight)
    geometry = x.shape, weight.shape, layer._stride, padding
    plan, slides = Plan(*geometry), max(layer._stride) == 1
    method: Direct | Winograd
    if pool and halves(pool) and plan.is_cheap_side_by_side:
        method, pool = Direct(HalvingPlan(*geometry), weight), None
    elif slides and saves_work(x.shape, weight.shape, plan.output):
        method = Winograd(x.shape, weight, padding, plan.output)
    elif slides and plan.groups == 1 and (rows := rows_to_stack(weight.shape, plan.output)) > 1:
        method = Direct(StackedPlan(x.shape, weight.shape, padding, rows), weight)
    else:
        method = Direct(plan, weight)
    bias = [] if layer.bias is None else [layer.bias]
    y = _Convolution.apply(method, x, layer.weight, *bias)
    return pool(y) if pool else y


class _Convolution(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any, method: Direct | Winograd, x: Tensor, weight: Tensor, *bias: Tensor
    ) -> Tensor:
        inputs = array(x)
        y, outputs = blank(len(inputs), weight.shape[0], *method.output)
        shift = array(bias[0])[:, None, None] if bias else None
        fill = method.convolver(inputs, outputs)

        def convolve(shard: slice) -> None:
            fill(shard)
            if shift is not None:
                outputs[shard] += shift

        each_shard(convolve, len(inputs), method.shard_size)
        ctx.saved = method, inputs, [not each.stop_gradient for each in (x, weight, *bias)]
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        method, inputs, wanted = ctx.saved
        del ctx.saved
        dx, input_gradients = blank(*inputs.shape) if wanted[0] else (None, None)
        by_weight = method.gradients(inputs, array(dy), input_gradients)
        d_bias = [tensor(np.einsum("nchw->c", array(dy))) for _ in wanted[2:]]
        found = zip((dx, tensor(by_weight), *d_bias), wanted, strict=True)
        return tuple(each if is_wanted else None for each, is_wanted in found)
