"""Faster stand-ins for Paddle's operations on a CPU. Tests hold each to the plain one's results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from paddle import Tensor, nn

from paddlecls._cpu_ops import convolution, elementwise, normalisation, pooling
from paddlecls.models.backbones.base import Backbone
from paddlecls.runtime import flags, using_paddle

_StandIns = dict[Callable[..., Tensor], Callable[..., Tensor]]


@contextmanager
def faster(network: nn.Layer) -> Iterator[None]:
    """Run `network`, forward and backward, on the stand-ins. It is left as it was."""
    with using_paddle(None) as device:
        if device != "cpu":
            yield
            return
        with (
            # Paddle copies a transposed view ten times more slowly than it transposes outright.
            flags({"FLAGS_use_stride_kernel": False}),
            _standing_in(network, _STAND_INS),
            np.errstate(all="ignore"),
            _unwrapping(),
        ):
            yield


@contextmanager
def _unwrapping() -> Iterator[None]:
    """Raise Ctrl-C as itself: Paddle turns whatever a Python backward raises into an OSError.

    A backward cannot catch it, since a pending signal strikes before the first line.
    """
    try:
        yield
    except OSError as error:
        for kind in (KeyboardInterrupt, MemoryError):
            if "GradNodePyLayer" in str(error) and f"{kind.__name__}:" in str(error):
                raise kind from None
        raise


@contextmanager
def traceable(network: nn.Layer) -> Iterator[None]:
    """Avoid nearest-neighbour resizing in a graph: Paddle Inference cannot run it with oneDNN."""
    layers = network.sublayers(include_self=True)
    before = [vars(layer).get("forward") for layer in layers]
    try:
        for layer, forward in zip(layers, before, strict=True):
            if getattr(forward, "func", None) in _STAND_INS.values():  # within `faster`
                del vars(layer)["forward"]
        upsample = partial(elementwise.upsample, in_graph=True)
        with _standing_in(network, {nn.Upsample.forward: upsample}):
            yield
    finally:  # paddle.jit.to_static gives each layer that it rewrites a forward of its own
        for layer, forward in zip(layers, before, strict=True):
            vars(layer).pop("forward", None)
            vars(layer).update({"forward": forward} if forward else {})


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
