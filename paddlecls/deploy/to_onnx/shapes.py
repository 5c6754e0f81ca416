"""Rules that make tensors, or move their numbers about."""

from dataclasses import replace
from typing import Any

import numpy as np

from paddlecls.deploy.to_onnx.builder import Builder, Rule, Untranslatable, direct, known

_FAR = 2**62  # beyond either end of any axis


def _filled(g: Builder, fill: Any, shape: Any) -> Any:
    return g("Expand", g.scalar(fill), shape)


def _filled_batch(g: Builder, x: Any) -> Any:
    shape, at = g["shape"], g["output_dim_idx"]
    batch = g("Gather", g("Shape", x), [g["input_dim_idx"]])
    return g(
        "Expand", g["value"], g("Concat", known(shape[:at]), batch, known(shape[at + 1 :]), axis=0)
    )


def _flatten(g: Builder, x: Any) -> Any:
    rank = max(len(x.shape), 1)
    start, stop = g["start_axis"] % rank, g["stop_axis"] % rank + 1
    head, tail = [0] * start, list(x.shape[stop:])
    if min(tail, default=0) < 0:
        return g.reshape(x, g("Concat", [*head, -1], g("Shape", x, start=stop), axis=0))
    return g.reshape(x, [*head, -1, *tail])


def _squeeze(g: Builder, x: Any, axes: Any) -> Any:
    if len(x.shape) == len(g.result.shape):  # Paddle passes over an axis that is not of length 1
        return x
    named = g.fixed(axes)
    single = [axis for axis in named or range(len(x.shape)) if x.shape[axis] == 1]
    return g("Squeeze", x, single if len(single) == len(x.shape) - len(g.result.shape) else named)


def _unsqueeze(g: Builder, x: Any, axes: Any) -> Any:
    for axis in g.fixed(axes):  # Paddle counts each after adding the one before
        x = g("Unsqueeze", x, [axis])
    return x


def _stack(g: Builder, parts: list[Any]) -> Any:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.stack(parts, g["axis"])
    return g("Concat", *(g("Unsqueeze", part, [g["axis"]]) for part in parts), axis=g["axis"])


def _split(g: Builder, x: Any, sections: Any, axis: Any) -> Any:
    lengths: Any = g.fixed(sections)
    along = g.fixed(axis)[0]
    if -1 in lengths:  # which stands for the rest
        rest = g("Sub", g("Gather", g("Shape", x), [along]), [sum(lengths) + 1])
        at = lengths.index(-1)
        lengths = g("Concat", lengths[:at], rest, lengths[at + 1 :], axis=0)
    return g.several(len(g.result.parts), "Split", x, lengths, axis=along)


def _unstack(g: Builder, x: Any) -> Any:
    parts = g.several(len(g.result.parts), "Split", x, axis=g["axis"])
    return [g("Squeeze", part, [g["axis"]]) for part in parts]


def _slice(g: Builder, x: Any, starts: Any, ends: Any, strides: Any = None) -> Any:
    steps = None if strides is None else g.fixed(strides)
    stops = g.vector(ends)
    if steps and min(steps) < 0:  # going backwards, Paddle may write "past the start" as -1
        stops = [
            -_FAR if step < 0 and stop == -1 else stop
            for step, stop in zip(steps, g.fixed(ends), strict=True)
        ]
    part = g("Slice", x, g.vector(starts), stops, g["axes"], steps)
    dropped = g.step.attributes.get("decrease_axis")
    return g("Squeeze", part, dropped) if dropped else part


def _assign_slice(g: Builder, x: Any, values: Any, *bounds: Any) -> Any:
    """Slice a tensor of each number's place, to learn which places get the values."""
    shape, (zero, one) = g("Shape", x), (np.array(each, "int64") for each in (0, 1))
    places = _slice(g, g.reshape(g("Range", zero, g("Size", x), one), shape), *bounds)
    places = g("Squeeze", places, g["decrease_axes"]) if g["decrease_axes"] else places
    flat = (g.reshape(each, [-1]) for each in (x, places, g("Expand", values, g("Shape", places))))
    return g.reshape(g("ScatterElements", *flat), shape)


def _listed(g: Builder) -> np.ndarray:
    return np.array(g["values"], g.result.dtype).reshape(g["shape"])


def _linspace(g: Builder, first: Any, last: Any, count: Any) -> Any:
    shares = np.linspace(0, 1, g.fixed(count)[0], dtype=g.result.dtype)
    first, last = g.scalar(first), g.scalar(last)
    return g("Add", first, g("Mul", g("Sub", last, first), shares))


def _meshgrid(g: Builder, lines: list[Any]) -> Any:
    shape = g("Concat", *(g("Shape", line) for line in lines), axis=0)
    return [
        g("Expand", g.reshape(line, [-1] + [1] * (len(lines) - 1 - at)), shape)
        for at, line in enumerate(lines)
    ]


def _repeat(g: Builder, x: Any) -> Any:
    places = np.arange(*known([x.shape[g["axis"]]])).repeat(g["repeats"])
    return g("Gather", x, places.tolist(), axis=g["axis"])


def _flip(g: Builder, x: Any) -> Any:
    count = len(g["axis"])
    return g("Slice", x, [-1] * count, [-_FAR] * count, g["axis"], [-1] * count)


def _roll(g: Builder, x: Any, shifts: Any) -> Any:
    if not g["axis"]:
        raise Untranslatable("without an axis")
    for shift, axis in zip(g.fixed(shifts), g["axis"], strict=True):
        cut = -shift % x.shape[axis] if x.shape[axis] > 0 else -shift
        last, first = g("Slice", x, [cut], [_FAR], [axis]), g("Slice", x, [0], [cut], [axis])
        x = replace(g("Concat", last, first, axis=axis), shape=x.shape)
    return x


def _expand(g: Builder, x: Any, shape: Any) -> Any:
    return g("Expand", x, g("Abs", g.vector(shape)))  # ONNX keeps a side for 1, Paddle for -1


def _tile(g: Builder, x: Any, repeats: Any) -> Any:
    rank, counts = len(g.result.shape), g.vector(repeats)
    given = len(counts) if isinstance(counts, list) else rank
    return g("Tile", g("Expand", x, [1] * rank), g("Concat", [1] * (rank - given), counts, axis=0))


def _gather(g: Builder, x: Any, indices: Any, axis: Any) -> Any:
    flat = g.reshape(indices, [-1]) if len(indices.shape) > 1 else indices
    return g("Gather", x, flat, axis=g.fixed(axis)[0])


def _one_hot(g: Builder, x: Any, depth: Any) -> Any:
    return g("OneHot", g.cast(x, "int64"), g.vector(depth), np.array([0, 1], g.result.dtype))


def _triangle(upper: int) -> Rule:
    return lambda g, x: g("Trilu", x, np.array(g["diagonal"], "int64"), upper=upper)


RULES: dict[str, Rule] = {
    "builtin.combine": lambda g, *parts: list(parts),
    "builtin.slice": lambda g, parts: parts[g["index"]],
    "builtin.split": lambda g, parts: tuple(parts),
    **dict.fromkeys(("assign", "share_data", "memcpy"), lambda g, x: x),
    **dict.fromkeys(("shape", "shape64"), lambda g, x: g.cast(g("Shape", x))),
    **dict.fromkeys(("slice", "strided_slice"), _slice),
    **dict.fromkeys(("unstack", "unbind"), _unstack),
    "arange": lambda g, *bounds: g("Range", *map(g.scalar, bounds)),
    "assign_value": lambda g, *_: _listed(g),
    "concat": lambda g, parts, axis: g("Concat", *parts, axis=g.fixed(axis)[0]),
    "embedding": lambda g, indices, table: g("Gather", table, indices),
    "expand": _expand,
    "expand_as": lambda g, x, y: g("Expand", x, g["target_shape"] if y is None else g("Shape", y)),
    "eye": lambda g, *_: np.eye(*known(g.result.shape), dtype=g.result.dtype),
    "flatten": _flatten,
    "flip": _flip,
    "full": lambda g: np.full(g["shape"], g["value"]).astype(g.result.dtype),
    "full_batch_size_like": _filled_batch,
    "full_int_array": lambda g: np.array(g["value"], g.result.dtype),
    "full_like": lambda g, x, fill: _filled(g, fill, g("Shape", x)),
    "full_with_tensor": lambda g, fill, shape: _filled(g, fill, g.vector(shape)),
    "gather": _gather,
    "gather_nd": lambda g, x, indices: g("GatherND", x, g.cast(indices, "int64")),
    "index_select": direct("Gather", axis="axis"),
    "linspace": _linspace,
    "meshgrid": _meshgrid,
    "numel": direct("Size"),
    "one_hot": _one_hot,
    "repeat_interleave": _repeat,
    "reshape": lambda g, x, shape: g.reshape(x, g.vector(shape)),
    "roll": _roll,
    "set_value": lambda g, x, *bounds: _assign_slice(g, x, _listed(g), *bounds),
    "set_value_with_tensor": _assign_slice,
    "split": _split,
    "split_with_num": lambda g, x, axis: g.several(g["num"], "Split", x, axis=g.fixed(axis)[0]),
    "squeeze": _squeeze,
    "stack": _stack,
    "take_along_axis": direct("GatherElements", axis="axis"),
    "tile": _tile,
    "transpose": lambda g, x: g("Transpose", x, perm=[at % len(x.shape) for at in g["perm"]]),
    "tril": _triangle(0),
    "triu": _triangle(1),
    "unsqueeze": _unsqueeze,
}
