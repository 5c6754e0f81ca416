"""Rules for convolution, pooling, normalisation, padding, resizing and recurrent layers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from paddlecls.deploy.to_onnx.builder import Builder, Rule, Untranslatable, known

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
# ONNX's operation, which of Paddle's gates it wants in each place, and its options.
_CELLS: dict[str, tuple[str, list[int], dict[str, int]]] = {
    "LSTM": ("LSTM", [0, 3, 1, 2], {}),
    "GRU": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", [0], {}),
}
_INTERPOLATIONS = {"nearest": "nearest", "bicubic": "cubic"}


def _channels_first(rule: Rule) -> Rule:
    """Let a rule for ONNX's one layout serve for channels that come last, too."""

    def either(g: Builder, x: Any, *others: Any) -> Any:
        rank = len(x.shape)
        if not g["data_format"].endswith("C") or rank < 3:
            return rule(g, x, *others)
        order = [0, rank - 1, *range(1, rank - 1)]
        turned = replace(g("Transpose", x, perm=order), shape=tuple(x.shape[at] for at in order))
        return g("Transpose", rule(g, turned, *others), perm=[0, *range(2, rank), 1])

    return either


def _result_sides(g: Builder) -> tuple[int, ...]:
    return g.result.shape[1:-1] if g["data_format"].endswith("C") else g.result.shape[2:]


def _window(g: Builder, x: Any, kernel: Any) -> dict[str, Any]:
    """Return where a sliding window goes. ONNX lists all pads before, then all pads after."""
    strides, pads, algorithm = g["strides"], g["paddings"], g["padding_algorithm"]
    if algorithm == "SAME":
        totals = [
            max((-(-side // stride) - 1) * stride + size - side, 0)
            for side, stride, size in zip(known(x.shape[2:]), strides, kernel, strict=True)
        ]
        pads = [each // 2 for each in totals] + [each - each // 2 for each in totals]
    elif algorithm == "VALID":
        pads = [0] * 2 * len(kernel)
    else:
        pads = pads * 2 if len(pads) == len(kernel) else pads[::2] + pads[1::2]
    return {"kernel_shape": list(kernel), "strides": strides, "pads": pads}


def _filters(g: Builder, x: Any, weight: Any) -> dict[str, Any]:
    dilations = None if g["padding_algorithm"] == "SAME" else g["dilations"]  # as Paddle does
    return _window(g, x, known(weight.shape[2:])) | {"dilations": dilations, "group": g["groups"]}


@_channels_first
def _conv(g: Builder, x: Any, weight: Any) -> Any:
    return g("Conv", x, weight, **_filters(g, x, weight))


@_channels_first
def _conv_transpose(g: Builder, x: Any, weight: Any, _size: Any = None) -> Any:
    options = _filters(g, x, weight)
    pads = np.reshape(options["pads"], (2, -1)).sum(0)
    reach = np.multiply(options["dilations"] or 1, np.subtract(weight.shape[2:], 1)) + 1
    least = np.subtract(known(x.shape[2:]), 1) * g["strides"] + reach - pads
    extra = (known(_result_sides(g)) - least).tolist()
    return g("ConvTranspose", x, weight, output_padding=extra, **options)


def _pool(g: Builder, x: Any, kernel: list[int], is_max: bool) -> Any:
    if g["global_pooling"] or (g["adaptive"] and set(kernel) == {1}):
        return g("GlobalMaxPool" if is_max else "GlobalAveragePool", x)
    if g["adaptive"]:
        return _adaptive_pool(g, x, kernel, is_max)
    options = _window(g, x, kernel) | {"ceil_mode": int(g["ceil_mode"])}
    if is_max:
        return g("MaxPool", x, **options)
    return g("AveragePool", x, count_include_pad=int(not g["exclusive"]), **options)


def _adaptive_pool(g: Builder, x: Any, wanted: list[int], is_max: bool) -> Any:
    sides = known(x.shape[2:])
    kernel, rest = np.divmod(sides, wanted)
    if not rest.any():
        kind = "MaxPool" if is_max else "AveragePool"
        return g(kind, x, kernel_shape=kernel.tolist(), strides=kernel.tolist())
    # The windows differ in size: gather each, and repeat its last place to fill it up.
    for axis, (old, new) in enumerate(zip(sides, wanted, strict=True), 2):
        starts, ends = np.arange(new)[:, None] * old // new, np.arange(1, new + 1)[:, None] * old
        ends = -(-ends // new)
        places = starts + np.arange((ends - starts).max())
        windows = g("Gather", x, np.minimum(places, ends - 1).astype("int64"), axis=axis)
        if is_max:
            x = g("ReduceMax", windows, axes=[axis + 1], keepdims=0)
        else:
            shares = ((places < ends) / (ends - starts)).astype(g.result.dtype)
            shares = shares.reshape(shares.shape + (1,) * (len(sides) + 1 - axis))
            x = g("ReduceSum", g("Mul", windows, shares), [axis + 1], keepdims=0)
    return x


@_channels_first
def _any_pool(g: Builder, x: Any, kernel: Any = None) -> Any:
    sides = g["kernel_size"] if kernel is None else g.fixed(kernel)
    return _pool(g, x, sides, g["pooling_type"] == "max")


def _max_pool_with_index(g: Builder, x: Any) -> Any:
    g.step.attributes["padding_algorithm"] = "EXPLICIT"
    return _pool(g, x, g["kernel_size"], True)


def _affine(g: Builder, shape: Any, weight: Any, bias: Any) -> list[Any]:
    """Return a normalisation's weight and bias, either of which Paddle may leave out."""
    return [
        np.full(known(shape), fill, g.result.dtype) if given is None else g.reshape(given, [*shape])
        for given, fill in ((weight, 1), (bias, 0))
    ]


@_channels_first
def _batch_norm(g: Builder, x: Any, mean: Any, variance: Any, weight: Any, bias: Any) -> Any:
    if not g["use_global_stats"] and (g["trainable_statistics"] or not g["is_test"]):
        raise Untranslatable("with the statistics of each batch")
    affine = _affine(g, mean.shape, weight, bias)
    return g("BatchNormalization", x, *affine, mean, variance, epsilon=g["epsilon"])


def _layer_norm(g: Builder, x: Any, weight: Any, bias: Any) -> Any:
    shape = x.shape[g["begin_norm_axis"] :]
    affine = _affine(g, shape, weight, bias)
    return g("LayerNormalization", x, *affine, axis=-len(shape), epsilon=g["epsilon"])


def _instance_norm(g: Builder, x: Any, weight: Any, bias: Any) -> Any:
    affine = _affine(g, x.shape[1:2], weight, bias)
    return g("InstanceNormalization", x, *affine, epsilon=g["epsilon"])


@_channels_first
def _group_norm(g: Builder, x: Any, weight: Any, bias: Any) -> Any:
    groups, neutral = g.reshape(x, [0, g["groups"], -1]), _affine(g, [g["groups"]], None, None)
    normal = g("InstanceNormalization", groups, *neutral, epsilon=g["epsilon"])
    weight, bias = _affine(g, [x.shape[1]] + [1] * (len(x.shape) - 2), weight, bias)
    return g("Add", g("Mul", g.reshape(normal, g("Shape", x)), weight), bias)


def _dropout(g: Builder, x: Any, _seed: Any, share: Any) -> Any:
    return x if g["mode"] == "upscale_in_train" else g("Mul", x, g("Sub", 1, g.scalar(share)))


@_channels_first
def _pad3d(g: Builder, x: Any, pads: Any) -> Any:
    numbers = g.fixed(pads)
    before, after = [0, 0, *numbers[-2::-2]], [0, 0, *numbers[::-2]]
    if g["mode"] != "circular":
        return g("Pad", x, before + after, g["pad_value"], mode=_PAD_MODES[g["mode"]])
    for axis, side in enumerate(known(x.shape[2:]), 2):
        x = g(
            "Gather", x, (np.arange(-before[axis], side + after[axis]) % side).tolist(), axis=axis
        )
    return x


@_channels_first
def _interpolate(g: Builder, x: Any, size: Any, sizes: Any, scale: Any) -> Any:
    mode = _INTERPOLATIONS.get(g["interp_method"], "linear")
    is_shifted = mode == "cubic" or (mode == "linear" and g["align_mode"] == 0)
    grid = "align_corners" if g["align_corners"] else "half_pixel" if is_shifted else "asymmetric"
    options = {
        "mode": mode,
        "coordinate_transformation_mode": grid,
        "nearest_mode": "round_prefer_ceil" if g["align_corners"] else "floor",
    }
    if scale is not None:
        raise Untranslatable("by a factor that is a tensor")
    if size is None and sizes is None and g["scale"] and not g["align_corners"]:
        return g("Resize", x, None, np.array([1, 1, *g["scale"]], "float32"), **options)
    given = size if sizes is None else sizes
    sides = known(_result_sides(g)) if given is None else g.vector(given)
    return g("Resize", x, None, None, g("Concat", g("Shape", x, end=2), sides, axis=0), **options)


@_channels_first
def _channel_shuffle(g: Builder, x: Any) -> Any:
    order = np.arange(*known(x.shape[1:2])).reshape(g["groups"], -1).T
    return g("Gather", x, order.ravel().tolist(), axis=1)


@_channels_first
def _pixel_shuffle(g: Builder, x: Any) -> Any:
    return g("DepthToSpace", x, blocksize=g["upscale_factor"], mode="CRD")


@_channels_first
def _pixel_unshuffle(g: Builder, x: Any) -> Any:
    factor, channels = g["downscale_factor"], known(x.shape[1:2])[0]
    order = np.arange(channels * factor**2).reshape(-1, channels).T  # ONNX puts the channel last
    return g("Gather", g("SpaceToDepth", x, blocksize=factor), order.ravel().tolist(), axis=1)


def _unfold(g: Builder, x: Any) -> Any:
    """Copy out each window, by a convolution whose filters each pick one place."""
    kernel, channels = g["kernel_sizes"], known(x.shape[1:2])[0]
    picks = np.tile(np.eye(math.prod(kernel), dtype=g.result.dtype), (channels, 1))
    geometry = {"strides": g["strides"], "pads": g["paddings"], "dilations": g["dilations"]}
    windows = g("Conv", x, picks.reshape(-1, 1, *kernel), group=channels, **geometry)
    return g.reshape(windows, [0, 0, -1])


def _grid_sample(g: Builder, x: Any, grid: Any) -> Any:
    options = {key: g[key] for key in ("mode", "padding_mode")}
    return g("GridSample", x, grid, align_corners=int(g["align_corners"]), **options)


def _rnn(g: Builder, x: Any, starts: list[Any], weights: list[Any], lengths: Any, _: Any) -> Any:
    if g["mode"] not in _CELLS or lengths is not None:
        raise Untranslatable("with ReLU or with sequence lengths")
    kind, gates, options = _CELLS[g["mode"]]
    ways, width = 1 + g["is_bidirec"], g["hidden_size"]
    rows = np.arange(len(gates) * width).reshape(-1, width)[gates].ravel()
    # Paddle lists a pair of matrices for each layer and direction, and then the pairs of biases.
    ordered = [each[rows] for each in weights]
    matrices, biases = ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
    ends = []
    for first in range(0, g["num_layers"] * ways, ways):
        pairs = slice(2 * first, 2 * (first + ways))
        x, *last = g.several(
            1 + len(starts),
            kind,
            x,
            np.stack(matrices[pairs][::2]),
            np.stack(matrices[pairs][1::2]),
            np.reshape(biases[pairs], (ways, -1)),
            None,
            *(g("Slice", start, [first], [first + ways], [0]) for start in starts),
            hidden_size=width,
            direction="bidirectional" if g["is_bidirec"] else "forward",
            **options,
        )
        x = g.reshape(g("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])
        ends.append(last)
    return x, None, [g("Concat", *state, axis=0) for state in zip(*ends, strict=True)]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("conv2d", "depthwise_conv2d", "conv3d"), _conv),
    **dict.fromkeys(("conv2d_transpose", "depthwise_conv2d_transpose"), _conv_transpose),
    **dict.fromkeys(("pool2d", "pool3d"), _any_pool),
    **{
        f"{method}_interp": _interpolate
        for method in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    "batch_norm": _batch_norm,
    "channel_shuffle": _channel_shuffle,
    "dropout": _dropout,
    "grid_sample": _grid_sample,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "layer_norm": _layer_norm,
    "max_pool2d_with_index": _max_pool_with_index,
    "pad": lambda g, x, fill: g("Pad", x, g["paddings"][::2] + g["paddings"][1::2], g.scalar(fill)),
    "pad3d": _pad3d,
    "pixel_shuffle": _pixel_shuffle,
    "pixel_unshuffle": _pixel_unshuffle,
    "rnn": _rnn,
    "unfold": _unfold,
}
