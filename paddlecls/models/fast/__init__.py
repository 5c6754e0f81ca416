"""Faster stand-ins for Paddle's operations on a CPU. Tests hold each to the plain one's results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import paddle
from paddle import Tensor, nn

from paddlecls.models.fast import convolution, elementwise, normalisation
from paddlecls.runtime import on_cpu

_STAND_INS: dict[type[nn.Layer], Callable[..., Tensor]] = {
    nn.Conv2D: convolution.conv2d,
    nn.MaxPool2D: elementwise.max_pool,
    nn.Upsample: elementwise.upsample,
    nn.Dropout: elementwise.dropout,
    nn.Linear: elementwise.linear,
    nn.BatchNorm2D: normalisation.batch_norm,
}
_FUSED = [nn.BatchNorm2D, nn.ReLU, nn.Dropout2D]


@contextmanager
def faster(network: nn.Layer) -> Iterator[None]:
    """Run `network` on the stand-ins for a while. Its parameters and source stay as they are."""
    changed = []
    for layer in network.sublayers(include_self=True) if on_cpu() else []:
        in_a_row = type(layer).forward is nn.Sequential.forward
        stand_in = _sequential if in_a_row else _STAND_INS.get(type(layer))
        if stand_in and "forward" not in vars(layer):
            vars(layer)["forward"] = partial(stand_in, layer)
            changed.append(layer)
    # Paddle copies a transposed view ten times more slowly than it transposes outright.
    flags = paddle.get_flags("FLAGS_use_stride_kernel")
    paddle.set_flags({"FLAGS_use_stride_kernel": False} if changed else flags)
    try:
        yield
    finally:
        paddle.set_flags(flags)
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
