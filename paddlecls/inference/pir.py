"""Reading Paddle's two graph files without Paddle: the operations, and the parameters."""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np

_TYPES = {
    "bool": "bool",
    "ui8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "uint16",  # as Paddle itself hands it to numpy
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_TENSOR_HEADER = struct.Struct("<IQIi")  # a version, levels, a version, the description's length


class Tensor(NamedTuple):
    """What an operation makes. A side of -1 is not known before the graph runs."""

    number: int
    dtype: str
    shape: tuple[int, ...]
    parts: tuple["Tensor", ...] = ()  # where it is a list of tensors


class Operation(NamedTuple):
    """One step. Inputs are the numbers of earlier outputs, or 0 where one is left out."""

    name: str
    attributes: dict[str, Any]
    inputs: list[int]
    outputs: list[Tensor]


def operations(program: bytes) -> list[Operation]:
    """Return a program's steps in order."""
    return [_operation(node) for node in _nodes(json.loads(program))]


def parameters(steps: list[Operation], stored: bytes) -> dict[str, np.ndarray]:
    """Return the parameters by name. Raises ValueError unless `stored` holds exactly those."""
    wanted = {step.attributes["name"]: step.outputs[0] for step in steps if _is_stored(step)}
    found, at = {}, 0
    for name, tensor in sorted(wanted.items()):
        if at + _TENSOR_HEADER.size > len(stored):
            raise ValueError("its parameters are cut short")
        at += _TENSOR_HEADER.size + _TENSOR_HEADER.unpack_from(stored, at)[-1]
        values = np.frombuffer(stored, tensor.dtype, math.prod(tensor.shape), at)
        found[name] = values.reshape(tensor.shape)
        at += values.nbytes
    if at != len(stored):
        raise ValueError("its parameters belong to another graph")
    return found


def without_means(program: bytes) -> bytes | None:
    """Rewrite each mean as a scaled sum, or return None if one's divisor is not fixed."""
    document = json.loads(program)
    nodes = _nodes(document)
    steps = [_operation(node) for node in nodes]
    makers = {tensor.number: (step, tensor) for step in steps for tensor in step.outputs}
    free, rewritten = max(makers) + 1, []
    for node, step in zip(nodes, steps, strict=True):
        if step.name != "mean":
            rewritten.append(node)
            continue
        (_, source), (chooser, _) = (makers[number] for number in step.inputs)
        if chooser.name != "full_int_array":
            return None
        sides = [source.shape[axis] for axis in chooser.attributes["value"]] or source.shape
        if any(side < 1 for side in sides):
            return None
        rewritten += _scaled_sum(node, step, 1 / math.prod(sides), free)
        free += 2
    nodes[:] = rewritten
    return json.dumps(document).encode()


def _scaled_sum(mean: dict[str, Any], step: Operation, factor: float, free: int) -> list[Any]:
    def node(name: str, inputs: list[Any], output: Any, **attributes: tuple[str, Any]) -> Any:
        listed = [
            {"N": key, "AT": {"#": kind, "D": data}} for key, (kind, data) in attributes.items()
        ]
        return mean | {"#": name, "A": listed, "I": inputs, "O": [output]}

    result, total, scale = mean["O"][0], {"%": free}, {"%": free + 1}
    scalar = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [1], "NCHW", [], 0]}
    return [
        node(
            "1.sum",
            mean["I"],
            result | total,
            dtype=("1.a_dtype", step.outputs[0].dtype),
            keepdim=("0.a_bool", step.attributes["keepdim"]),
        ),
        node(
            "1.full",
            [],
            scale | {"TT": scalar},
            shape=("1.a_intarray", [1]),
            value=("0.a_f64", factor),
            dtype=("1.a_dtype", "float32"),
            place=("1.a_place", [1, 0, ""]),
        ),
        node(
            "1.scale",
            [total, scale],
            result,
            bias=("0.a_f32", 0.0),
            bias_after_scale=("0.a_bool", True),
        ),
    ]


def _nodes(document: Any) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = document["program"]["regions"][0]["blocks"][0]["ops"]
    return nodes


def _is_stored(step: Operation) -> bool:
    return step.name == "parameter" and step.attributes["stored"]


def _operation(node: dict[str, Any]) -> Operation:
    if node["#"] == "p":
        output = _tensor(node["O"]["%"], node["O"]["TT"])
        return Operation("parameter", {"name": node["A"][3], "stored": node["OA"][0]}, [], [output])
    dialect, _, name = node["#"].partition(".")
    return Operation(
        f"builtin.{name}" if dialect == "0" else name.removesuffix("_"),  # "_" means in place
        {each["N"]: _attribute(each["AT"]) for each in node["A"]},
        [each["%"] for each in node["I"]],
        [_tensor(each["%"], each["TT"]) for each in node["O"]],
    )


def _tensor(number: int, kind: dict[str, Any]) -> Tensor:
    if kind["#"] == "0.t_vec":
        return Tensor(number, "", (), tuple(_tensor(number, each) for each in kind["D"]))
    if kind["#"] != "0.t_dtensor":
        return Tensor(number, "", ())
    element, shape = kind["D"][:2]
    return Tensor(number, _TYPES.get(element["#"].removeprefix("0.t_"), ""), tuple(shape))


def _attribute(node: dict[str, Any]) -> Any:
    if "VD" in node:  # an infinity or NaN, as text
        return float(node["VD"])
    if node["#"] == "0.a_array":
        return [_attribute(each) for each in node["D"]]
    return node["D"][1] if node["#"] == "1.a_scalar" else node.get("D")
