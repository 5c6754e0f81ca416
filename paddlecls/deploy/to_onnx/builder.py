"""What the rules build with. A tensor is a Value, or a numpy array if it is a constant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from paddlecls.inference.pir import Operation, Tensor

# Takes the Builder and an operation's inputs, in Paddle's order, and returns its outputs.
Rule = Callable[..., Any]


class Untranslatable(Exception):
    """An operation is known, but not in this form. The message goes on from its name."""


@dataclass(frozen=True)
class Value:
    """A tensor that the graph computes. Only a rule's inputs have their type and shape."""

    name: str
    dtype: str = ""
    shape: tuple[int, ...] = ()


class Builder:
    """Collects nodes and constants. Index it for an attribute of the operation at hand."""

    step: Operation

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._named: dict[int, tuple[str, np.ndarray]] = {}

    def __getitem__(self, attribute: str) -> Any:
        return self.step.attributes[attribute]

    @property
    def result(self) -> Tensor:
        """What the operation at hand makes first."""
        return self.step.outputs[0]

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add a node. A number takes the result's type, and a list is one of int64."""
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add a node that has `count` outputs."""
        names = [f"{kind}_{len(self.nodes)}_{at}" for at in range(count)]
        given = [self.name(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, given, names, names[0], **attributes))
        return [Value(name) for name in names]

    def name(self, value: Any) -> str:
        """Return the name by which a node takes `value`. A shared weight is stored once."""
        if value is None or isinstance(value, Value):
            return value.name if value else ""
        if not isinstance(value, np.ndarray):
            value = np.array(value, "int64" if isinstance(value, list) else self.result.dtype)
        if id(value) not in self._named:
            self._named[id(value)] = f"constant_{len(self.constants)}", value
            self.constants.append(numpy_helper.from_array(value, self._named[id(value)][0]))
        return self._named[id(value)][0]

    def cast(self, x: Any, dtype: Any = None) -> Any:
        """Convert to `dtype`, or to the result's type."""
        dtype = dtype or self.result.dtype
        if isinstance(x, np.ndarray):
            return x.astype(dtype, copy=False)
        return x if x.dtype == dtype else self("Cast", x, to=onnx_type(dtype))

    def reshape(self, x: Any, shape: Any) -> Any:
        """Reshape, where 0 keeps a side."""
        if isinstance(x, np.ndarray) and isinstance(shape, list):
            return x.reshape([side or x.shape[at] for at, side in enumerate(shape)])
        return self("Reshape", x, shape)

    def scalar(self, x: Any) -> Any:
        """Return a tensor of one number with no axes, and the result's type."""
        return self.reshape(self.cast(x), [])

    def vector(self, x: Any) -> Any:
        """Return a shape or indices, which Paddle gives as a tensor or a list of them, as int64."""
        parts = [self.cast(each, "int64") for each in (x if isinstance(x, list) else [x])]
        if all(isinstance(each, np.ndarray) for each in parts):
            return [number for each in parts for number in each.ravel().tolist()]
        return self("Concat", *(self.reshape(each, [-1]) for each in parts), axis=0)

    def fixed(self, x: Any) -> list[int]:
        """Return whole numbers that ONNX must know before it runs."""
        numbers = self.vector(x)
        if not isinstance(numbers, list):
            raise Untranslatable("with axes or sizes that are computed while it runs")
        return numbers


def onnx_type(dtype: Any) -> int:
    """Return ONNX's code for one of numpy's types."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def direct(kind: str, **attributes: str) -> Rule:
    """Return the rule of an operation that ONNX has too, given Paddle's names of its attributes."""
    return lambda g, *inputs: g(kind, *inputs, **{key: g[name] for key, name in attributes.items()})


def known(sides: Sequence[int]) -> list[int]:
    """Return sides that a rule cannot do without."""
    if any(side < 0 for side in sides):
        raise Untranslatable("on a tensor whose size is computed while it runs")
    return list(sides)
