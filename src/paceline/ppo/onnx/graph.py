"""Put an ONNX graph together, node by node. A value is known by its name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from paceline.base.errors import InputError
from paceline.base.version import __version__

OPSET, _IR_VERSION = 18, 8  # The onnx package would stamp newer ones than runtimes read.


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")
        self._ports: set[str] = set()

    def input(self, name: str, dtype: type, shape: Sequence[int]) -> str:
        """`shape` is that of one row of the batch."""
        self._graph.input.append(port := self._port(name, dtype, shape))
        return str(port.name)

    def output(self, name: str, value: str, dtype: type, shape: Sequence[int]) -> None:
        self._graph.output.append(port := self._port(name, dtype, shape))
        self._graph.node.append(helper.make_node("Identity", [value], [port.name]))

    def _port(self, name: str, dtype: type, shape: Sequence[int]) -> Any:
        while name in self._ports:  # As with the key "a.b" beside a key "b" within "a".
            name += "_"
        self._ports.add(name)
        return helper.make_tensor_value_info(name, _type_of(dtype), ["batch", *shape])

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no name is a constant: float32, or int64 if it holds integers."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self._graph.initializer)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, dtype: type) -> str:
        return self.op("Cast", value, to=_type_of(dtype))

    def reshape(self, value: str, shape: Sequence[int]) -> str:
        """Each row of the batch."""
        return self.op("Reshape", value, [0, *shape])

    def columns(self, value: str, start: int, count: int) -> str:
        return self.op("Slice", value, [start], [start + count], [1])

    def join(self, values: Sequence[str]) -> str:
        return self.op("Concat", *values, axis=1) if len(values) > 1 else values[0]

    def include(self, other: onnx.GraphProto, inputs: Sequence[str]) -> str:
        """Feed a graph that has one output, and return that."""
        own = onnx.compose.add_prefix_graph(other, "encoder/")
        for port, value in zip(own.input, inputs, strict=True):
            self._graph.node.append(helper.make_node("Identity", [value], [port.name]))
        for node in own.node:
            node.ClearField("metadata_props")  # Tracebacks, with the exporting machine's paths.
        self._graph.node.extend(own.node)
        self._graph.initializer.extend(own.initializer)
        return str(own.output[0].name)

    def to_bytes(self, notes: Mapping[str, str]) -> bytes:
        model = helper.make_model(
            self._graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="paceline",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(notes))
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"The saved weights do not fit the network: {cause}") from None
        return bytes(model.SerializeToString())


def _type_of(dtype: type) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
