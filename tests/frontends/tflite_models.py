"""Small TFLite models, written with LiteRT's own schema classes, and LiteRT as their judge."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import edgekiln as ek
from edgekiln import ir
from edgekiln.frontends import tflite

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def table(name, /, **fields):
    """One of the schema's tables."""
    made = getattr(schema, f"{name}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def scaled(scales, zero_points=None, axis=0):
    zero_points = zero_points or [0] * len(scales)
    return table(
        "QuantizationParameters", scale=scales, zeroPoint=zero_points, quantizedDimension=axis
    )


def serialize(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class Net:
    """A subgraph in the making. Tensors are their indices, and an array operand is a constant."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else self._empty_model()
        self.graph = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.arrays = {}

    @staticmethod
    def _empty_model():
        return table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")])

    def tensor(self, dtype, shape=(), **fields):
        index = len(self.graph.tensors)
        code = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        fields = {"name": f"t{index}", "type": code, "shape": list(shape), **fields}
        self.graph.tensors.append(table("Tensor", **fields))
        return index

    def input(self, array, **fields):
        index = self.tensor(array.dtype, array.shape, **fields)
        self.graph.inputs.append(index)
        self.arrays[self.graph.tensors[index].name] = array
        return index

    def constant(self, array, shape=None, **fields):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        buffer = len(self.model.buffers) - 1
        return self.tensor(array.dtype, shape or array.shape, buffer=buffer, **fields)

    def op(self, kind, *operands, gives="f", shape=(), custom=None, **options):
        """`gives` has a NumPy type code for each result. `Conv2D={...}` gives Conv2DOptions."""
        code = schema.BuiltinOperator.CUSTOM if custom else getattr(schema.BuiltinOperator, kind)
        self.model.operatorCodes.append(
            table(
                "OperatorCode",
                builtinCode=code,
                version=2 if kind == "BROADCAST_TO" else 1,  # LiteRT has no version 1 of it.
                deprecatedBuiltinCode=min(code, 127),
                customCode=kind if custom else None,
            )
        )
        inputs = [-1 if x is None else x if type(x) is int else self.constant(x) for x in operands]
        outputs = [self.tensor(dtype, shape) for dtype in gives]
        operator = table(
            "Operator",
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=inputs,
            outputs=outputs,
            customOptions=custom and list(custom),
        )
        for name, fields in options.items():
            made = table(f"{name}Options", **fields)
            if tag := getattr(schema.BuiltinOptions, f"{name}Options", None):
                operator.builtinOptionsType, operator.builtinOptions = tag, made
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{name}Options")
                operator.builtinOptions2 = made
        self.graph.operators.append(operator)
        self.graph.outputs = outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def returning(self, *outputs):
        self.graph.outputs = list(outputs)
        return self

    def bytes(self):
        return serialize(self.model)


def single(kind, x, *operands, **settings):
    """One operator on an input and some constants."""
    net = Net()
    net.op(kind, net.input(x), *operands, **settings)
    return net


def litert(data, arrays, resolver=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=resolver)
    indices = {x["name"]: x["index"] for x in interpreter.get_input_details()}
    for name, index in indices.items():
        interpreter.resize_tensor_input(index, arrays[name].shape)
    interpreter.allocate_tensors()
    for name, index in indices.items():
        interpreter.set_tensor(index, arrays[name])
    interpreter.invoke()
    return {y["name"]: interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()}


def evaluated(data, arrays):
    """By the core ops' NumPy references."""
    graph = tflite.load(data).to_graph({name: x.shape for name, x in arrays.items()})
    ir.verify(graph)
    return ir.evaluate(graph, list(arrays.values()))


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max(initial=0))
        else:
            np.testing.assert_array_equal(got, want)


def check(net, *, like=None, xnnpack=False):
    """The graph and its compiled code both agree with LiteRT, on this model or one `like` it."""
    data = net.bytes()
    expected = litert((like or net).bytes(), net.arrays, *[OpResolverType.AUTO] * xnnpack)
    for actual in evaluated(data, net.arrays), ek.compile(data, threads=1).run(net.arrays):
        assert_same(actual, dict(zip(actual, expected.values(), strict=True)))
