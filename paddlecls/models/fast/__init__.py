"""Faster stand-ins for Paddle's operations on a CPU. Tests hold each to the plain one's results."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls.models.fast import convolution, elementwise, normalisation
from paddlecls.runtime import on_cpu

_StandIns = dict[Callable[..., Tensor], Callable[..., Tensor]]
_FUSED = [nn.BatchNorm2D, nn.ReLU, nn.Dropout2D]


@contextmanager
def faster(network: nn.Layer) -> Iterator[None]:
    """Run `network` on the stand-ins for a while. Its parameters and source stay as they are."""
    # Paddle copies a transposed view ten times more slowly than it transposes outright.
    flags = paddle.get_flags("FLAGS_use_stride_kernel")
    paddle.set_flags({"FLAGS_use_stride_kernel": False} if on_cpu() else flags)
    try:
        with _standing_in(network, _STAND_INS if on_cpu() else {}), np.errstate(all="ignore"):
            yield
    finally:
        paddle.set_flags(flags)


def traceable(network: nn.Layer) -> AbstractContextManager[None]:
    """Avoid nearest-neighbour resizing in a graph: Paddle Inference cannot run it with oneDNN."""
    return _standing_in(
        network, {nn.Upsample.forward: partial(elementwise.upsample, in_graph=True)}
    )


@contextmanager
def _standing_in(network: nn.Layer, stand_ins: _StandIns) -> Iterator[None]:
    layers = network.sublayers(include_self=True)
    changed = [
        each for each in layers if type(each).forward in stand_ins and "forward" not in vars(each)
    ]
    for layer in changed:
        vars(layer)["forward"] = partial(stand_ins[type(layer).forward], layer)
    try:
        yield
    finally:
        for layer in changed:
            del vars(layer)["forward"]


def _sequential(sequence: nn.Sequential, x: Tensor) -> Tensor:
    """Run the layers in turn, BatchNorm with the ReLU and channel dropout after it in one pass."""
    layers = list(sequence._sub_layers.values())
    while layers:
        kinds = [type(layer) for layer in layers[:3]]
        fused = 3 if kinds == _FUSED else 2 if kinds[:2] == _FUSED[:2] else 0
        x = normalisation.batch_norm(layers[0], x, *layers[1:fused]) if fused else layers[0](x)
        del layers[: fused or 1]
    return x


# By the method that each replaces, so that a subclass with a forward of its own is left alone.
_STAND_INS: _StandIns = {
    nn.Sequential.forward: _sequential,
    nn.Conv2D.forward: convolution.conv2d,
    nn.MaxPool2D.forward: elementwise.max_pool,
    nn.Upsample.forward: elementwise.upsample,
    nn.Dropout.forward: elementwise.dropout,
    nn.Linear.forward: elementwise.linear,
    nn.BatchNorm2D.forward: normalisation.batch_norm,
}
