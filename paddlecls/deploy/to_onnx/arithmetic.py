"""Rules for arithmetic, activations, reductions and products."""

import math
from typing import Any

import numpy as np

from paddlecls.deploy.to_onnx.builder import Builder, Rule, Untranslatable, direct, known

_SAME_BUT_FOR_CASE = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Erf Exp Floor HardSwish IsInf "
    "IsNaN Log Reciprocal Relu Round Sigmoid Sign Sin Sinh Softsign Sqrt Tan Tanh Where"
)
_RENAMED = {
    "subtract": "Sub",
    "multiply": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    "elementwise_pow": "Pow",
    "greater_than": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less_than": "Less",
    "less_equal": "LessOrEqual",
    "bmm": "MatMul",
    "mv": "MatMul",
}


def _scale(g: Builder, x: Any, factor: Any) -> Any:
    def shifted(value: Any) -> Any:
        return g("Add", value, g["bias"]) if g["bias"] else value

    def scaled(value: Any) -> Any:
        is_one = isinstance(factor, np.ndarray) and factor.item() == 1
        return value if is_one else g("Mul", value, g.scalar(factor))

    return shifted(scaled(x)) if g["bias_after_scale"] else scaled(shifted(x))


def _gelu(g: Builder, x: Any) -> Any:
    """Both forms are spelt as ONNX Runtime recognises them, and runs them in one pass."""
    if not g["approximate"]:
        share = g("Add", g("Erf", g("Div", x, math.sqrt(2))), 1)
        return g("Mul", g("Mul", x, share), 0.5)
    inner = g("Add", x, g("Mul", g("Pow", x, 3), 0.044715))
    share = g("Add", g("Tanh", g("Mul", inner, math.sqrt(2 / math.pi))), 1)
    return g("Mul", g("Mul", x, 0.5), share)


def _softplus(g: Builder, x: Any) -> Any:
    scaled = g("Mul", x, g["beta"])
    smooth = g("Div", g("Softplus", scaled), g["beta"])
    return g("Where", g("Greater", scaled, g["threshold"]), x, smooth)


def _prelu(g: Builder, x: Any, slope: Any) -> Any:
    if g["mode"] != "element" and g["data_format"].startswith("NC"):
        slope = g.reshape(slope, [-1] + [1] * (len(x.shape) - 2))
    return g("PRelu", x, slope)


def _floor_divide(g: Builder, x: Any, y: Any) -> Any:
    if g.result.dtype.startswith("float"):
        return g("Floor", g("Div", x, y))
    return g("Div", g("Sub", x, g("Mod", x, y)), y)  # ONNX rounds whole numbers towards zero


def _remainder(g: Builder, x: Any, y: Any) -> Any:
    return g("Sub", x, g("Mul", _floor_divide(g, x, y), y))


def _logical(kind: str) -> Rule:
    def rule(g: Builder, *inputs: Any) -> Any:
        if g.result.dtype != "bool":
            raise Untranslatable("of numbers")
        return g(kind, *(g.cast(each) for each in inputs))

    return rule


def _reduce(g: Builder, kind: str, x: Any, axes: list[int]) -> Any:
    keeps = int(g["keepdim"] if "keepdim" in g.step.attributes else g["keep_dim"])
    if kind == "ReduceSum":
        return g(kind, x, axes or None, keepdims=keeps)
    return g(kind, x, axes=axes or None, keepdims=keeps)


def _reduction(kind: str) -> Rule:
    def rule(g: Builder, x: Any, axes: Any = None) -> Any:
        is_whole = g.step.attributes.get("reduce_all")
        chosen = [] if is_whole else g["axis"] if axes is None else g.fixed(axes)
        if g.result.dtype == "bool":
            return g.cast(_reduce(g, kind, g.cast(x, "int32"), chosen))
        return _reduce(g, kind, g.cast(x), chosen)

    return rule


def _p_norm(g: Builder, x: Any) -> Any:
    order, axes = g["porder"], [] if g["asvector"] else [g["axis"]]
    if order == 0:
        raise Untranslatable("of order 0")
    if order in (1, 2):
        return _reduce(g, f"ReduceL{order:.0f}", x, axes)
    if math.isinf(order):
        return _reduce(g, "ReduceMax" if order > 0 else "ReduceMin", g("Abs", x), axes)
    return g("Pow", _reduce(g, "ReduceSum", g("Pow", g("Abs", x), order), axes), 1 / order)


def _position(kind: str) -> Rule:
    def rule(g: Builder, x: Any, axis: Any) -> Any:
        if g["flatten"]:
            found = g.reshape(g(kind, g.reshape(x, [-1])), list(g.result.shape))
        else:
            found = g(kind, x, axis=g.fixed(axis)[0], keepdims=int(g["keepdims"]))
        return g.cast(found)

    return rule


def _top(g: Builder, x: Any, count: Any, largest: bool) -> Any:
    return tuple(g.several(2, "TopK", x, count, axis=g["axis"], largest=int(largest)))


def _cumsum(g: Builder, x: Any, axis: Any) -> Any:
    x, along = (g.reshape(x, [-1]), 0) if g["flatten"] else (x, g.fixed(axis)[0])
    options = {key: int(g[key]) for key in ("exclusive", "reverse")}
    return g("CumSum", x, np.array(along, "int64"), **options)


def _matmul(g: Builder, x: Any, y: Any) -> Any:
    def turned(matrix: Any, is_wanted: bool) -> Any:
        rank = len(matrix.shape)
        if not is_wanted or rank < 2:
            return matrix
        return g("Transpose", matrix, perm=[*range(rank - 2), rank - 1, rank - 2])

    return g("MatMul", turned(x, g["transpose_x"]), turned(y, g["transpose_y"]))


def _sigmoid_gated(g: Builder, x: Any) -> Any:
    return g("Mul", x, g("Sigmoid", x))


RULES: dict[str, Rule] = {
    **{kind.lower(): direct(kind) for kind in _SAME_BUT_FOR_CASE.split()},
    **{name: direct(kind) for name, kind in _RENAMED.items()},
    **{
        f"{family}_{kind.lower()}": _logical(kind)
        for family in ("logical", "bitwise")
        for kind in ("And", "Or", "Xor", "Not")
    },
    "add_n": lambda g, terms: g("Sum", *terms),
    "cast": lambda g, x: g.cast(x),
    "clip": lambda g, x, low, high: g("Clip", x, g.scalar(low), g.scalar(high)),
    "divide": lambda g, x, y: g("Div", g.cast(x), g.cast(y)),
    "expm1": lambda g, x: g("Sub", g("Exp", x), 1),
    "floor_divide": _floor_divide,
    "lerp": lambda g, x, y, share: g("Add", x, g("Mul", g("Sub", y, x), share)),
    "log10": lambda g, x: g("Div", g("Log", x), math.log(10)),
    "log1p": lambda g, x: g("Log", g("Add", x, 1)),
    "log2": lambda g, x: g("Div", g("Log", x), math.log(2)),
    "masked_fill": lambda g, x, mask, fill: g("Where", mask, g.cast(fill), x),
    "not_equal": lambda g, x, y: g("Not", g("Equal", x, y)),
    "pow": lambda g, x: g("Pow", x, g["y"]),
    "remainder": _remainder,
    "rsqrt": lambda g, x: g("Reciprocal", g("Sqrt", x)),
    "scale": _scale,
    "square": lambda g, x: g("Mul", x, x),
    # Activations
    "celu": direct("Celu", alpha="alpha"),
    "elu": direct("Elu", alpha="alpha"),
    "gelu": _gelu,
    "hardshrink": lambda g, x: g("Shrink", x, lambd=g["threshold"]),
    "hardsigmoid": direct("HardSigmoid", alpha="slope", beta="offset"),
    "hardtanh": lambda g, x: g("Clip", x, g["t_min"], g["t_max"]),
    "leaky_relu": direct("LeakyRelu", alpha="negative_slope"),
    "log_softmax": direct("LogSoftmax", axis="axis"),
    "logsigmoid": lambda g, x: g("Neg", g("Softplus", g("Neg", x))),
    "mish": lambda g, x: g("Mul", x, g("Tanh", g("Softplus", x))),
    "prelu": _prelu,
    "relu6": lambda g, x: g("Clip", x, 0, 6),
    "rrelu": lambda g, x: g("LeakyRelu", x, alpha=(g["lower"] + g["upper"]) / 2),
    "selu": direct("Selu", alpha="alpha", gamma="scale"),
    "silu": _sigmoid_gated,
    "softmax": direct("Softmax", axis="axis"),
    "softplus": _softplus,
    "softshrink": direct("Shrink", lambd="threshold", bias="threshold"),
    "swish": _sigmoid_gated,
    "tanh_shrink": lambda g, x: g("Sub", x, g("Tanh", x)),
    "thresholded_relu": lambda g, x: g("Where", g("Greater", x, g["threshold"]), x, g["value"]),
    # Reductions
    **dict.fromkeys(("max", "amax", "any"), _reduction("ReduceMax")),
    **dict.fromkeys(("min", "amin", "all"), _reduction("ReduceMin")),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "argsort": lambda g, x: _top(g, x, known((x.shape[g["axis"]],)), g["descending"]),
    "cumsum": _cumsum,
    "frobenius_norm": _reduction("ReduceL2"),
    "logsumexp": _reduction("ReduceLogSumExp"),
    "mean": _reduction("ReduceMean"),
    "p_norm": _p_norm,
    "prod": _reduction("ReduceProd"),
    "sum": _reduction("ReduceSum"),
    "topk": lambda g, x, count: _top(g, x, g.vector(count), g["largest"]),
    # Products
    "addmm": lambda g, start, x, y: g("Gemm", x, y, start, alpha=g["alpha"], beta=g["beta"]),
    "dot": lambda g, x, y: g("ReduceSum", g("Mul", x, y), [-1], keepdims=0),
    "einsum": lambda g, factors: g("Einsum", *factors, equation=g["equation"]),
    "matmul": _matmul,
}
