"""Faster stand-ins for Paddle's operations on a CPU. Tests hold each to the plain one's results."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

import numpy as np
import paddle
from paddle import Tensor, nn

from paddlecls._cpu_ops import convolution, elementwise, normalisation, pooling
from paddlecls.models.backbones.base import Backbone
from paddlecls.runtime import on_cpu

_StandIns = dict[Callable[..., Tensor], Callable[..., Tensor]]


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


def _backbone(backbone: Backbone, x: Tensor) -> Tensor:
    for stage in backbone.stages():
        x = _sequential(stage, x) if type(stage) is nn.Sequential else stage(x)
    return x


def _sequential(sequence: nn.Sequential, x: Tensor) -> Tensor:
    """Run the layers, joining or exchanging neighbours where that gives the same for less."""
    layers = list(sequence._sub_layers.values())
    while layers:
        kinds = [None if _has_hooks(layer) else type(layer) for layer in layers[:3]]
        if kinds[:2] == [nn.BatchNorm2D, nn.ReLU]:
            taken = 3 if kinds[-1] in (nn.Dropout2D, nn.MaxPool2D) else 2
            x = normalisation.batch_norm(layers[0], x, *layers[1:taken])
        elif kinds[:2] == [nn.BatchNorm2D, nn.MaxPool2D]:
            taken, x = 2, normalisation.batch_norm(layers[0], x, last=layers[1])
        elif kinds == [nn.Conv2D, nn.ReLU, nn.MaxPool2D] and pooling.is_plain_pool(layers[2]):
            taken, x = 3, layers[1](convolution.conv2d(layers[0], x, layers[2]))
        else:
            taken, x = 1, layers[0](x)
        del layers[:taken]
    return x


def _has_hooks(layer: nn.Layer) -> bool:
    """A joined layer is never called, so its hooks, such as weight_norm's, would not run."""
    return bool(layer._forward_pre_hooks or layer._forward_post_hooks)


# By the method that each replaces, so that a subclass with a forward of its own is left alone.
_STAND_INS: _StandIns = {
    nn.Sequential.forward: _sequential,
    Backbone.forward: _backbone,
    nn.Conv2D.forward: convolution.conv2d,
    nn.MaxPool2D.forward: pooling.max_pool,
    nn.Upsample.forward: elementwise.upsample,
    nn.Dropout.forward: elementwise.dropout,
    nn.Linear.forward: elementwise.linear,
    nn.BatchNorm2D.forward: normalisation.batch_norm,
}
