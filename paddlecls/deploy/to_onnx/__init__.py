"""A traced Paddle graph as an ONNX model, one operation at a time."""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper

from paddlecls import __version__
from paddlecls.deploy.to_onnx import arithmetic, layers, shapes
from paddlecls.deploy.to_onnx.builder import Builder, Untranslatable, Value, onnx_type
from paddlecls.errors import InputError, some
from paddlecls.inference import pir
from paddlecls.inference.graphs import Graph

OPSET = 17
_IR_VERSION = 8  # the one of that opset: a newer one would shut out older runtimes
_RULES = arithmetic.RULES | layers.RULES | shapes.RULES
_ENDS = ("parameter", "data", "fetch")


def to_onnx(graph: Graph, output_names: Sequence[str]) -> onnx.ModelProto:
    """Translate a graph whose input is 'x'. The batch size stays free."""
    steps = pir.operations(graph.program)
    if unknown := sorted({step.name for step in steps}.difference(_RULES, _ENDS)):
        raise _refusal(some(unknown, 8))
    stored = pir.parameters(steps, graph.parameters)
    builder, inputs, results = Builder(), [], {}
    values: dict[int, Any] = {0: None}
    for step in steps:
        given = [values[number] for number in step.inputs]
        if step.name == "fetch":
            results[step.attributes["col"]] = given[0]
        elif step.name not in _ENDS:
            made = _translated(builder, step, given)
            values.update(zip((each.number for each in step.outputs), made, strict=False))
        elif step.name == "parameter":
            values[step.outputs[0].number] = stored.get(step.attributes["name"])
        else:
            inputs.append(_typed(Value("x"), step.outputs[0]))
            values[step.outputs[0].number] = inputs[-1]

    outputs = []
    for name, (_, value) in zip(output_names, sorted(results.items()), strict=True):
        builder.nodes.append(helper.make_node("Identity", [builder.name(value)], [name]))
        outputs.append(Value(name, value.dtype, value.shape))
    body = helper.make_graph(
        builder.nodes, "model", map(_declared, inputs), map(_declared, outputs), builder.constants
    )
    return helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="paddlecls",
        producer_version=__version__,
    )


def _translated(builder: Builder, step: pir.Operation, given: list[Any]) -> list[Any]:
    """Return a step's outputs. A rule gives several as a tuple, and a list of tensors as a list."""
    builder.step = step
    try:
        made = _RULES[step.name](builder, *given)
    except Untranslatable as error:
        raise _refusal(f"{step.name} {error}") from error
    return list(map(_typed, made if isinstance(made, tuple) else [made], step.outputs))


def _typed(value: Any, tensor: pir.Tensor) -> Any:
    if isinstance(value, list):
        return list(map(_typed, value, tensor.parts))
    return Value(value.name, tensor.dtype, tensor.shape) if isinstance(value, Value) else value


def _declared(value: Value) -> onnx.ValueInfoProto:
    sides = ["batch", *(side if side >= 0 else None for side in value.shape[1:])]
    return helper.make_tensor_value_info(value.name, onnx_type(value.dtype), sides)


def _refusal(what: str) -> InputError:
    return InputError(
        f"This network uses what cannot be written as ONNX: {what}. Use --format paddle."
    )
