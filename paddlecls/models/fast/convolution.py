"""Convolution as matrix products over shards of the batch.

Paddle works through a batch one picture at a time, on one core outside the products.
"""

from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.models.fast.columns import HalvingPlan, Plan
from paddlecls.models.fast.pooling import halves
from paddlecls.models.fast.shards import array, blank, each_shard, is_float_batch, tensor


def conv2d(layer: nn.Conv2D, x: Tensor, pool: nn.MaxPool2D | None = None) -> Tensor:
    """Stand in for Conv2D, and perhaps a `pool` after it."""
    padding = [layer._padding] * 2 if isinstance(layer._padding, int) else layer._padding
    is_usual = (
        list(layer._dilation) == [1, 1]
        and (layer._padding_mode, layer._data_format) == ("zeros", "NCHW")
        and [type(each) for each in padding] == [int, int]
    )
    if not is_usual or not is_float_batch(x) or x.shape[1] != layer._in_channels:
        y = nn.Conv2D.forward(layer, x)
        return pool(y) if pool else y
    geometry = x.shape, layer.weight.shape, layer._stride, padding
    plan = Plan(*geometry)
    if pool and halves(pool) and plan.is_cheap_side_by_side:
        plan, pool = HalvingPlan(*geometry), None
    bias = [] if layer.bias is None else [layer.bias]
    y = _Convolution.apply(plan, x, layer.weight, *bias)
    return pool(y) if pool else y


def _product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> np.ndarray:
    return array(paddle._C_ops.matmul(a, b, flip_a, flip_b))


def _filters(weight: np.ndarray, plan: Plan) -> Tensor:
    return tensor(weight.reshape(1, plan.groups, len(weight) // plan.groups, -1))


class _Convolution(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, plan: Plan, x: Tensor, weight: Tensor, *bias: Tensor) -> Tensor:
        inputs, filters = array(x), _filters(array(weight), plan)
        y, outputs = blank(len(inputs), weight.shape[0], *plan.output)
        shift = array(bias[0])[:, None, None] if bias else None

        def convolve(shard: slice) -> None:
            plan.unflatten(_product(filters, tensor(plan.columns(inputs[shard]))), outputs, shard)
            if shift is not None:
                outputs[shard] += shift

        each_shard(convolve, len(inputs), plan.shard_size)
        wanted = [not each.stop_gradient for each in (x, weight, *bias)]
        ctx.saved = plan, inputs, array(weight), wanted
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        plan, inputs, weight, wanted = ctx.saved
        del ctx.saved
        dx, input_gradients = blank(*inputs.shape) if wanted[0] else (None, None)
        if input_gradients is not None and plan.is_worth_mirroring:
            by_weight = _mirrored_gradients(plan, inputs, weight, array(dy), input_gradients)
        else:
            by_weight = _gradients(plan, inputs, weight, array(dy), input_gradients)
        d_bias = [tensor(np.einsum("nchw->c", array(dy))) for _ in wanted[2:]]
        found = zip((dx, tensor(by_weight), *d_bias), wanted, strict=True)
        return tuple(each if is_wanted else None for each, is_wanted in found)


def _gradients(
    plan: Plan, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray | None
) -> np.ndarray:
    """Fill `dx`, and return the weight's gradient."""
    filters = _filters(weight, plan)

    def differentiate(shard: slice) -> np.ndarray:
        gradient = tensor(plan.flattened(dy, shard))
        if dx is not None:
            plan.scatter(_product(filters, gradient, flip_a=True), dx[shard])
        return _product(gradient, tensor(plan.columns(x[shard])), flip_b=True)

    return _total(each_shard(differentiate, len(x), plan.shard_size)).reshape(weight.shape)


def _mirrored_gradients(
    plan: Plan, x: np.ndarray, weight: np.ndarray, dy: np.ndarray, dx: np.ndarray
) -> np.ndarray:
    """The same, where input and output are alike: the columns of `dy` then serve for both."""
    filters = _filters(_mirrored(weight, plan.groups), plan)

    def differentiate(shard: slice) -> np.ndarray:
        columns = tensor(plan.columns(dy[shard]))
        plan.unflatten(_product(filters, columns), dx, shard)
        return _product(tensor(plan.flattened(x, shard)), columns, flip_b=True)

    total = _total(each_shard(differentiate, len(x), plan.shard_size))
    return _mirrored(total.reshape(weight.shape), plan.groups)


def _mirrored(weight: np.ndarray, groups: int) -> np.ndarray:
    """Exchange each group's inputs and outputs, and turn each kernel round."""
    grouped = weight.reshape(groups, weight.shape[1], weight.shape[1], -1)
    return grouped.transpose(0, 2, 1, 3)[..., ::-1].reshape(weight.shape)


def _total(stacks: list[np.ndarray]) -> np.ndarray:
    total, *others = (stack.sum(0) if len(stack) > 1 else stack[0] for stack in stacks)
    for other in others:
        total += other
    return np.asarray(total)
