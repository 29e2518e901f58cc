"""Build an ONNX graph node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from paceline.base.errors import InputError
from paceline.base.version import __version__

# The onnx package defaults to newer versions than runtimes can read.
OPSET = 18
UNITY_OPSET = 9
_IR_VERSIONS = {OPSET: 8, UNITY_OPSET: 4}


class Graph:
    """A graph under construction. Methods take and return values by their names, as ONNX does.

    The first axis of every value is the batch, and a `shape` leaves that axis out.
    """

    def __init__(self, opset: int = OPSET) -> None:
        self._opset = opset
        self._graph = onnx.GraphProto(name="policy")
        self._port_names: set[str] = set()

    def input(self, name: str, dtype: type, shape: Sequence[int]) -> str:
        port = self._port(name, dtype, shape)
        self._graph.input.append(port)
        return str(port.name)

    def output(self, name: str, value: str, dtype: type, shape: Sequence[int]) -> None:
        port = self._port(name, dtype, shape)
        self._graph.output.append(port)
        self._graph.node.append(helper.make_node("Identity", [value], [port.name]))

    def constant_output(self, name: str, value: Any) -> None:
        """Add an output of floats that has no batch axis."""
        array = np.asarray(value, np.float32)
        port = helper.make_tensor_value_info(name, _onnx_type(np.float32), array.shape)
        self._graph.output.append(port)
        self._graph.node.append(helper.make_node("Identity", [self._constant(array)], [name]))

    def _port(self, name: str, dtype: type, shape: Sequence[int]) -> Any:
        """Describe an input or an output of the graph, under a name that no other has."""
        # Names can clash: a Dict space's key "a.b" gives the same as a key "b" nested in "a".
        while name in self._port_names:
            name += "_"
        self._port_names.add(name)
        return helper.make_tensor_value_info(name, _onnx_type(dtype), ["batch", *shape])

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node of the operator `kind`, and return its result.

        An input that is not a name becomes a constant: float32, or int64 if it holds integers.
        """
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [result], result, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def cast(self, value: str, dtype: type) -> str:
        return self.op("Cast", value, to=_onnx_type(dtype))

    def reshape(self, value: str, shape: Sequence[int]) -> str:
        return self.op("Reshape", value, [0, *shape])  # To ONNX, 0 means "keep this axis".

    def columns(self, value: str, start: int, count: int) -> str:
        """Return `value[:, start : start + count]`."""
        if self._opset == UNITY_OPSET:  # Later versions take these attributes as inputs.
            return self.op("Slice", value, starts=[start], ends=[start + count], axes=[1])
        return self.op("Slice", value, [start], [start + count], [1])

    def clip(self, value: str, limit: float) -> str:
        """Clip to within `limit` of 0."""
        if self._opset == UNITY_OPSET:
            return self.op("Clip", value, min=-float(limit), max=float(limit))
        return self.op("Clip", value, -limit, limit)

    def concatenate(self, values: Sequence[str]) -> str:
        return self.op("Concat", *values, axis=1) if len(values) > 1 else values[0]

    def include(self, other: onnx.GraphProto, inputs: Sequence[str]) -> str:
        """Copy in a graph that has one output, connect `inputs` to it, and return its output."""
        prefixed = onnx.compose.add_prefix_graph(other, "encoder/")
        for port, value in zip(prefixed.input, inputs, strict=True):
            self._graph.node.append(helper.make_node("Identity", [value], [port.name]))
        for node in prefixed.node:
            node.ClearField("metadata_props")  # It holds tracebacks with this machine's paths.
        self._graph.node.extend(prefixed.node)
        self._graph.initializer.extend(prefixed.initializer)
        return str(prefixed.output[0].name)

    def to_bytes(self, metadata: Mapping[str, str]) -> bytes:
        """Check the finished graph, and return the contents of an ONNX file."""
        model = helper.make_model(
            self._graph,
            ir_version=_IR_VERSIONS[self._opset],
            opset_imports=[helper.make_opsetid("", self._opset)],
            producer_name="paceline",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(metadata))
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"The saved weights do not fit the network: {cause}") from None
        return bytes(model.SerializeToString())


def _onnx_type(dtype: type) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
