"""Small TFLite models for delegates, and the stock interpreter to run them in."""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from tests.frontends.tflite_models import Net, floats, ints, scaled, table

MAP, ROWS = floats(1, 32, 32, 8), floats(4, 6)
_FILTERS, _BIAS, _DENSE = floats(32, 3, 3, 8), floats(32), floats(6, 6)
_BYTES = np.random.default_rng(0).integers(-127, 128, (32, 1, 1, 32), np.int8)
_STEPS = {"strideH": 1, "strideW": 1}


def interpreter(net, delegate=None, **settings):
    settings.setdefault(
        "experimental_op_resolver_type", OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    )
    delegates = [delegate] if delegate else None
    return Interpreter(model_content=net.bytes(), experimental_delegates=delegates, **settings)


def run(interpreter, arrays):
    interpreter.allocate_tensors()
    for x in interpreter.get_input_details():
        interpreter.set_tensor(x["index"], arrays[x["name"]])
    interpreter.invoke()
    return {y["name"]: interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()}


def kernels(interpreter):
    """How many of the first subgraph's nodes are a delegate's."""
    return sum(x["op_name"] == "DELEGATE" for x in interpreter._get_ops_details())


def convolutions():
    """With fp16 and int8 weights behind DEQUANTIZE, and enough work for several threads."""
    net = Net()
    x = net.input(MAP, shapeSignature=[-1, 32, 32, 8])
    halves = net.op("DEQUANTIZE", _FILTERS.astype(np.float16), shape=_FILTERS.shape)
    x = net.op("CONV_2D", x, halves, _BIAS, Conv2D={**_STEPS, "fusedActivationFunction": 1})
    stored = net.constant(_BYTES, quantization=scaled([0.01]))
    net.op("CONV_2D", x, net.op("DEQUANTIZE", stored, shape=_BYTES.shape), _BIAS, Conv2D=_STEPS)
    return net


def foreign(net, x):
    """An operator that only LiteRT has."""
    return net.op("ATAN2", x, np.ones_like(ROWS), shape=ROWS.shape)


def dense(net, x, weights=_DENSE):
    return net.op("FULLY_CONNECTED", x, weights, None, shape=ROWS.shape, FullyConnected={})


def wide_and_narrow():
    """Two parts that are worth sharing out, and one that is not."""
    net = convolutions()
    (x,), shape = net.graph.outputs, (1, 32, 32, 32)
    x = net.op("ATAN2", x, np.full(shape, 50, np.float32), shape=shape)
    x = net.op("CONV_2D", x, floats(32, 3, 3, 32), _BIAS, Conv2D=_STEPS)
    corner = net.op("SLICE", x, ints(0, 0, 0, 0), ints(1, 4, 6, 1))
    small = net.op(
        "ATAN2", net.op("RESHAPE", corner, ints(4, 6)), np.full_like(ROWS, 50), shape=ROWS.shape
    )
    return net.returning(x, dense(net, small))


def middle_is_foreign():
    """Its first result is an output, and is read by LiteRT and by both parts."""
    net = Net()
    first = dense(net, net.input(ROWS))
    return net.returning(net.op("ADD", foreign(net, net.op("ABS", first)), first), first)


def branches():
    """One part could do, but LiteRT starts with the first node's side."""
    net = Net()
    x = net.input(ROWS)
    net.op("MUL", dense(net, x), foreign(net, x))
    return net


def shared_weights(litert_reads_them=False):
    net = Net()
    weights = net.op("DEQUANTIZE", _DENSE.astype(np.float16), shape=_DENSE.shape)
    y = dense(net, foreign(net, dense(net, net.input(ROWS), weights)), weights)
    return net.returning(y, net.op("ATAN2", weights, _DENSE)) if litert_reads_them else net


def weights_before_a_foreign_operator():
    net = Net()
    weights = net.op("DEQUANTIZE", _DENSE.astype(np.float16), shape=_DENSE.shape)
    dense(net, foreign(net, net.input(ROWS)), weights)
    return net


def shape_from_another_part():
    net = Net()
    shape = net.op("SHAPE", net.input(ROWS.T.copy()), gives="i", Shape={"outType": 2})
    net.op("RESHAPE", foreign(net, net.op("NEG", net.input(ROWS))), shape)
    return net


def sized_by_data():
    """As older converters write it, with no sign that the size is open."""
    net = Net()
    x = dense(net, net.input(ROWS))
    found = net.op("WHERE", net.op("GREATER", x, np.float32(0), gives="?"), gives="l", shape=(1, 2))
    flat = net.op("RESHAPE", net.op("FLOOR", x), ints(-1))
    distinct, _ = net.op("UNIQUE", flat, gives="fi", shape=(1,), Unique={"idxOutType": 2})
    return net.returning(net.op("CAST", found), net.op("NEG", distinct))


def refused_for_its_options():
    net = Net()
    x = dense(net, net.input(ROWS))
    net.op("NEG", net.op("TANH", x, shape=ROWS.shape, Softmax={"beta": 2.0}))
    return net


def custom(stride=2):
    net = Net()
    options = flexbuffers.Dumps({"window_size": 4, "stride": stride, "magnitude_squared": False})
    x = dense(net, net.input(ROWS))
    net.op("NEG", net.op("AudioSpectrogram", x, shape=(6, 1, 3), custom=bytes(options)))
    return net


def recurrent():
    net = Net()
    x, state = dense(net, net.input(ROWS)), net.tensor("f", ROWS.shape, isVariable=True)
    x = net.op("RESHAPE", x, ints(4, 1, 6))
    operands = x, _DENSE, _DENSE.T.copy(), _DENSE[0], state
    settings = {"shape": (4, 1, 6), "SequenceRNN": {"fusedActivationFunction": 4}}
    net.op("NEG", net.op("UNIDIRECTIONAL_SEQUENCE_RNN", *operands, **settings))
    return net


def resource_variable():
    """NEG could run at once, but ADD must wait for a read that no tensor ties to the write."""
    net = Net()
    x, handle = net.input(ROWS), net.op("VAR_HANDLE", VarHandle={"sharedName": "v"})
    net.graph.tensors[handle].type = schema.TensorType.RESOURCE
    net.op("ASSIGN_VARIABLE", handle, dense(net, x), gives="")
    net.op("ADD", net.op("READ_VARIABLE", handle, shape=ROWS.shape), net.op("NEG", x))
    return net


def loop():
    """Three trips of a dense layer, between two more."""
    net = Net()
    test, body = Net(net), Net(net)
    (trip, _), (count, x) = ([y.input(np.int32(0)), y.input(ROWS)] for y in (test, body))
    test.op("LESS", trip, np.int32(3), gives="?")
    body.returning(body.op("ADD", count, np.int32(1), gives="i"), dense(body, x))
    calls = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    start = dense(net, net.input(ROWS))
    _, y = net.op("WHILE", np.int32(0), start, gives="if", While=calls)
    net.graph.tensors[y].shape = ROWS.shape
    dense(net, y)
    return net


def signatures():
    net = Net()
    net.model.signatureDefs = []
    for key, graph in {"plain": net, "twice": Net(net)}.items():
        y = dense(graph, graph.input(ROWS))
        y = dense(graph, foreign(graph, y)) if graph.index else y
        ports = ([table("TensorMap", name=x, tensorIndex=i)] for x, i in (("x", 0), ("y", y)))
        fields = dict(zip(("inputs", "outputs"), ports, strict=True))
        signature = table("SignatureDef", signatureKey=key, subgraphIndex=graph.index, **fields)
        net.model.signatureDefs.append(signature)
    return net


def drop_last_signature(net):
    del net.model.subgraphs[-1], net.model.signatureDefs[-1]


def merge(net, other):
    """Put another model's only subgraph beside what `net` has."""
    other, first = copy.deepcopy(other), len(net.graph.tensors)
    for tensor in other.graph.tensors:
        name, tensor.name = tensor.name, f"{tensor.name} after {first}"
        if name in other.arrays:
            net.arrays[tensor.name] = other.arrays[name]
        tensor.buffer += len(net.model.buffers)
    for operator in other.graph.operators:
        operator.opcodeIndex += len(net.model.operatorCodes)
    for x in other.graph, *other.graph.operators:
        x.inputs, x.outputs = ([i + first * (i >= 0) for i in y] for y in (x.inputs, x.outputs))
    for field in "tensors", "inputs", "outputs", "operators":
        getattr(net.graph, field).extend(getattr(other.graph, field))
    net.model.buffers += other.model.buffers
    net.model.operatorCodes += other.model.operatorCodes
