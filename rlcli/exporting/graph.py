"""An ONNX graph written as expressions: `(x @ weight + bias).op("Relu")`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

import rlcli

OPSET = 17


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True)
class Tensor:
    """A value in the graph. Its first axis is the batch."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self.op("Cast", to=_element_type(dtype))

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def reshape(self, *shape: int) -> "Tensor":
        """Each row into `shape`."""
        return self.op("Reshape", [-1, *shape])

    def columns(self, start: int, stop: int) -> "Tensor":
        return self.op("Slice", [start], [stop], [1])

    def sum(self, axis: int) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=0)


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


class Graph:
    """Operands that are not Tensors become constants: Python's floats as float64 and its ints as int64."""

    def __init__(self) -> None:
        self._proto = helper.make_graph([], "policy", [], [])

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Tensor:
        return self._node(
            kind, [self._name_of(x) for x in operands], f"{kind}{len(self._proto.node)}", **attributes
        )

    def _node(self, kind: str, inputs: list[str], output: str, **attributes: Any) -> Tensor:
        self._proto.node.append(helper.make_node(kind, inputs, [output], **attributes))
        return Tensor(self, output)

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Tensor):
            return operand.name
        name = f"constant{len(self._proto.initializer)}"
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Tensor:
        self._proto.input.append(helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape]))
        return Tensor(self, name)

    def output(self, name: str, value: Tensor, dtype: DTypeLike, shape: Sequence[int]) -> None:
        self._node("Identity", [value.cast(dtype).reshape(*shape).name], name)
        self._proto.output.append(
            helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])
        )

    def include(self, model: onnx.ModelProto, inputs: dict[str, Tensor]) -> Tensor:
        """The first output of another model, given its inputs by name."""
        prefix = f"module{len(self._proto.node)}/"
        inner = onnx.compose.add_prefix_graph(model.graph, prefix)
        for needed in inner.input:
            self._node("Identity", [inputs[needed.name.removeprefix(prefix)].name], needed.name)
        self._proto.node.extend(inner.node)
        self._proto.initializer.extend(inner.initializer)
        return Tensor(self, inner.output[0].name)

    def model(self) -> onnx.ModelProto:
        return helper.make_model_gen_version(
            self._proto, opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="rlcli", producer_version=rlcli.__version__,
        )  # fmt: skip


def describe(tensors: Sequence[onnx.ValueInfoProto]) -> dict[str, str]:
    """Each name with its type and shape, as in 'float32 [batch, 4]'."""
    kinds = {tensor.name: tensor.type.tensor_type for tensor in tensors}
    return {
        name: f"{helper.tensor_dtype_to_np_dtype(kind.elem_type)} "
        f"[{', '.join(str(side.dim_param or side.dim_value) for side in kind.shape.dim)}]"
        for name, kind in kinds.items()
    }
