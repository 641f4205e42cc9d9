"""Small Paddle programs in both formats, written byte by byte, and OpenVINO's view of them."""

import functools
import importlib.util
import json
import struct
from pathlib import Path

import numpy as np

from edgekiln import ir
from edgekiln.frontends import paddle
from tests.harness import assert_matches, need

ELEMENT_TYPES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "complex64": 23}
_TENSOR, _FEEDS, _FETCHES = 7, 9, 10


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "float32")


def _varint(number):
    number, coded = number % 2**64, b""
    while number >= 128:
        number, coded = number >> 7, coded + bytes([number & 127 | 128])
    return coded + bytes([number])


def field(number, value):
    """A field of a protocol buffer. A list repeats it."""
    if isinstance(value, list):
        return b"".join(field(number, x) for x in value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _attribute(name, value):
    """An array stands for a list of floats or of longs."""
    if isinstance(value, np.ndarray):
        kind, number = (4, 7) if value.dtype.kind == "f" else (11, 15)
        return field(1, name) + field(2, kind) + field(number, value.tolist())
    single = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10)}
    listed = {int: (3, 6), float: (4, 7)}
    kind, number = listed[type([*value, 0][0])] if isinstance(value, list) else single[type(value)]
    return field(1, name) + field(2, kind) + field(number, value)


def _tensor(dtype, shape):
    return field(1, ELEMENT_TYPES[str(dtype)]) + field(2, list(shape))


def parameters(arrays):
    """A `.pdiparams` file."""
    described = ((_tensor(x.dtype, x.shape), x) for _, x in sorted(arrays.items()))
    return b"".join(struct.pack("<IQII", 0, 0, 0, len(d)) + d + x.tobytes() for d, x in described)


class Saved:
    def save(self, path):
        """Both of its files. Gives the path of the first."""
        Path(path).with_suffix(".pdiparams").write_bytes(parameters(self.weights))
        (path := Path(path).with_suffix(self.suffix)).write_bytes(self.encoded())
        return path

    def load(self):
        return paddle.load(self.encoded(), parameters(self.weights))

    def evaluate(self):
        graph = self.load().to_graph({name: x.shape for name, x in self.feeds.items()})
        ir.verify(graph)
        return list(ir.evaluate(graph, list(self.feeds.values())).values())


class Pdmodel(Saved):
    suffix = ".pdmodel"

    def __init__(self):
        self.feeds, self.weights, self.outputs, self._operators = {}, {}, [], []
        self._variables = [
            field(1, name) + field(2, field(1, kind)) + field(3, True)
            for name, kind in (("feed", _FEEDS), ("fetch", _FETCHES))
        ]

    def _declare(self, name, dtype="float32", shape=(-1,), is_stored=False):
        type = field(1, _TENSOR) + field(3, field(1, _tensor(dtype, shape)))
        self._variables.append(field(1, name) + field(2, type) + field(3, is_stored))
        return name

    def _append(self, kind, inputs, outputs, attributes):
        slots = [
            field(side, field(1, slot) + field(2, names))
            for side, named in ((1, inputs), (2, outputs))
            for slot, names in named.items()
        ]
        listed = [_attribute(*pair) for pair in attributes.items()]
        self._operators.append(b"".join(slots) + field(3, kind) + field(4, listed))

    def input(self, example, shape=None):
        name = self._declare(f"x{len(self.feeds)}", example.dtype, shape or example.shape)
        self._append("feed", {"X": "feed"}, {"Out": name}, {"col": len(self.feeds)})
        self.feeds[name] = example
        return name

    def weight(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return self._declare(name, array.dtype, array.shape, is_stored=True)

    def _result(self, kind, slot):
        dtype = "int32" if slot.endswith(("Index", "Num")) else "float32"
        return self._declare(f"{kind}_{len(self._variables)}", dtype)

    def op(self, kind, outputs="Out", count=1, **arguments):
        """Capitalised arguments are inputs, of which arrays are stored. Gives the first result."""
        inputs = {
            slot: self.weight(x) if isinstance(x, np.ndarray) else x
            for slot, x in arguments.items()
            if slot[0].isupper()
        }
        made = {slot: [self._result(kind, slot) for _ in range(count)] for slot in outputs.split()}
        self._append(kind, inputs, made, {k: x for k, x in arguments.items() if k not in inputs})
        self.results = [name for names in made.values() for name in names]
        return self.results[0]

    def fetch(self, *names):
        for name in names:
            self._append("fetch", {"X": name}, {"Out": "fetch"}, {"col": len(self.outputs)})
            self.outputs.append(name)
        return self

    def encoded(self):
        block = field(1, 0) + field(2, -1) + field(3, self._variables) + field(4, self._operators)
        return field(1, block) + field(4, field(1, 2_006_000))


class Pir(Saved):
    """Values are dicts, as in the file. A type is an element type's short name and a shape."""

    suffix = ".json"

    def __init__(self):
        self.feeds, self.weights, self._operators, self._count = {}, {}, [], 0

    def _type(self, type):
        if isinstance(type, list):
            return {"#": "0.t_vec", "D": list(map(self._type, type))}
        return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{type[0]}"}, list(type[1:]), "NCHW", [], 0]}

    def _value(self, type):
        self._count += 1
        return {"%": self._count, "TT": self._type(type)}

    def _attribute(self, value):
        if isinstance(value, list):
            return {"#": "0.a_array", "D": list(map(self._attribute, value))}
        if value == -np.inf:
            return {"#": "0.a_f64", "VD": "-INF"}
        kind = {bool: "bool", int: "i64", float: "f64", str: "str"}[type(value)]
        return {"#": f"0.a_{kind}", "D": value}

    def op(self, kind, operands, *types, regions=(), **attributes):
        results = list(map(self._value, types))
        entry = {
            "#": kind if "." in kind else f"1.{kind}",
            "A": [{"N": name, "AT": self._attribute(x)} for name, x in attributes.items()],
            "I": [{"%": x["%"] if x else 0} for x in operands],
            "O": results,
        }
        self._operators.append(entry | ({"regions": list(regions)} if regions else {}))
        return results[0] if len(results) == 1 else results

    def region(self, body, *types):
        outer, self._operators = self._operators, []
        arguments = list(map(self._value, types))
        self.op("2.yield", body(*arguments))
        inner, self._operators = self._operators, outer
        listed = [{"#": x["%"], "TT": x["TT"]} for x in arguments]
        return {"blocks": [{"args": listed, "ops": inner}]}

    def input(self, example):
        self.feeds[name := f"x{len(self.feeds)}"] = example
        return self.op("data", [], ("f32", *example.shape), name=name)

    def weight(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        value = self._value(("f32", *array.shape))
        self._operators.append({"#": "p", "A": [0, 1, 1, name], "O": value})
        return value

    def full(self, value, dtype="float32"):
        type = dtype[0] + dtype[-2:], 1
        return self.op("full", [], type, shape=[1], value=float(value), dtype=dtype)

    def integers(self, *values):
        type = "i64", len(values)
        return self.op("full_int_array", [], type, value=list(values), dtype="int64")

    def fetch(self, *values):
        for column, value in enumerate(values):
            self.op("fetch", [value], name=f"fetch_name_{column}", col=column)
        return self

    def encoded(self):
        program = {"regions": [{"blocks": [{"args": [], "ops": self._operators}]}]}
        return json.dumps(
            {"base_code": {"magic": "pir", "version": 4}, "program": program}
        ).encode()


def convnet(seed=0, shape=None):
    """A convolution, a bias and a ReLU, flattened by a shape that it computes."""
    p = Pdmodel()
    x = p.input(random(2, 3, 8, 8), shape)
    window = {"strides": [2, 2], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
    window |= {"data_format": "NCHW", "padding_algorithm": "EXPLICIT"}
    y = p.op("conv2d", "Output", Input=x, Filter=random(4, 3, 3, 3, seed=seed), **window)
    y = p.op("relu", X=p.op("elementwise_add", X=y, Y=random(4), axis=1))
    batch = p.op(
        "slice", Input=p.op("shape", Input=y), axes=[0], starts=[0], ends=[1], decrease_axis=[]
    )
    rest = p.op("fill_constant", shape=np.int64([1]), dtype=2, value=-1.0)
    return p.fetch(p.op("reshape2", X=y, ShapeTensor=[batch, rest]))


def convnet_in_pir():
    p = Pir()
    x, weights, bias = p.input(random(2, 3, 8, 8)), *map(p.weight, convnet().weights.values())
    maps = "f32", -1, 4, 4, 4
    y = p.op("conv2d", [x, weights], maps, strides=[2, 2], paddings=[1, 1], data_format="NCHW")
    bias = p.op("reshape", [bias, p.integers(1, -1, 1, 1)], ("f32", 1, 4, 1, 1))
    y = p.op("clip", [p.op("add", [y, bias], maps), p.full(-np.inf), p.full(1e9)], maps)
    halves = p.op("split_with_num", [y, p.full(1, "int32")], [maps, maps], num=2)
    halves = [p.op("relu", [half], maps) for half in p.op("0.split", [halves], maps, maps)]
    y = p.op("concat", [p.op("0.combine", halves, [maps, maps]), p.full(1, "int32")], maps)
    return p.fetch(p.op("flatten", [y], ("f32", -1, 64), start_axis=1, stop_axis=-1))


@functools.cache
def _core():
    need(importlib.util.find_spec("openvino"), "OpenVINO is not installed")
    import openvino

    return openvino.Core()


def run_openvino(path, feeds):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    return list(_core().compile_model(str(path), "CPU", settings)(feeds).values())


def assert_all_match(actual, expected):
    for position, pair in enumerate(zip(actual, expected, strict=True)):
        assert_matches(*pair, name=f"output {position}")
