"""Small float networks with the traits that make quantising hard, and ways to judge the results."""

import numpy as np
import onnxruntime

from edgekiln import ir, ops
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import Tensor, apply, concat
from edgekiln.quantizer import Settings, quantize_graph
from edgekiln.writer import to_onnx

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: x.map("max", 0),
    "relu6": lambda x: x.clip(0, 6),
    "leaky": lambda x: x.map("max", x * 0.1),
    "silu": lambda x: x * x.map("sigmoid"),
}


class Net:
    """Builds a graph with one input, `x`. Layers are named l0, l1 and so on."""

    def __init__(self, *shape, seed=0):
        self.b, self.random, self.count = ir.Builder(), np.random.default_rng(seed), 0
        self.x = Tensor(self.b, self.b.input("x", ir.TensorType(DType.f32, shape)), DType.f32)

    def numbers(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def conv(self, x, outputs, size=1, groups=1, *, rows=1, columns=1, bias=None, **geometry):
        """`rows` scales each output channel, and `columns` the weights of each input channel."""
        shape = outputs, x.shape[1] // groups, size, size
        weights = self.numbers(*shape) / np.sqrt(np.prod(shape[1:]))
        weights *= np.reshape(rows, (-1, 1, 1, 1)) * np.reshape(columns, (1, -1, 1, 1))
        bias = self.numbers(outputs) * 0.3 * rows if bias is None else bias
        geometry = {"before": (size // 2,) * 2, "after": (size // 2,) * 2} | geometry
        op = ops.Conv(size=(size, size), groups=groups, **geometry)
        return self.layer(op, x, weights) + x.constant(np.float32(bias).reshape(1, -1, 1, 1))

    def dense(self, x, outputs, *, columns=1):
        weights = self.numbers(x.shape[-1], outputs) / np.sqrt(x.shape[-1])
        weights = (weights * np.reshape(columns, (-1, 1)))[(None,) * (x.rank - 2)]
        return self.layer(ops.MatMul(), x, weights) + x.constant(self.numbers(outputs) * 0.3)

    def layer(self, op, x, weights):
        self.b.origins, self.count = (f"l{self.count}",), self.count + 1
        return apply(op, x, x.constant(np.float32(weights)))

    def finish(self, **outputs):
        return self.b.finish({name: y.value for name, y in outputs.items()})

    def samples(self, count):
        return [{"x": self.numbers(*self.x.shape)} for _ in range(count)]

    def quantized(self, graph, count=16, **settings):
        return quantize_graph(graph, iter(self.samples(count)), Settings(**settings))

    def tangle(self, blocks):
        """Random blocks of the kinds that published networks have, with very uneven channels."""

        def layer(x, outputs=8, **options):
            activation = ACTIVATIONS[self.random.choice(list(ACTIVATIONS))]
            rows = 2.0 ** self.random.uniform(-4, 1, outputs)
            return activation(self.conv(x, outputs, rows=rows, **options))

        def shuffled(x):
            y = concat([x.slice(1, 0, 4), layer(x.slice(1, 4, 4), 4)], 1)
            return y.reshape(x.shape[0], 2, 4, *x.shape[2:]).move_axis(1, 2).reshape(*x.shape)

        def pooled(x):
            op = ops.Pool(kind="max", size=(3, 3), before=(1, 1), after=(1, 1))
            return layer(concat([x, apply(op, x)], 1))

        def resized(x):
            small = layer(x, size=3, strides=(2, 2))
            return x + apply(ops.Repeat((1, 1, 2, 2)), small)

        kinds = [
            lambda x: layer(layer(x, size=3, groups=8)),
            lambda x: layer(x, size=3, groups=2),
            lambda x: x + layer(layer(x)),
            lambda x: (layer(x) + layer(x)).map("max", 0),
            lambda x: x * self.conv(x.mean([2, 3]), 8).map("sigmoid"),
            lambda x: layer(x.pad((0, 0, 1, 0), (0, 0, 0, 0))).slice(2, 0, x.shape[2]),
            shuffled,
            pooled,
            resized,
        ]
        x = layer(self.x)
        for kind in self.random.integers(len(kinds), size=blocks):
            x = kinds[kind](x)
        return self.finish(
            map=x, y=self.dense(layer(x).reshape(x.shape[0], 8 * x.shape[2] * x.shape[3]), 5)
        )


def outputs_of(graph, samples, name="y"):
    """By onnxruntime, with its rewrites off, so that it follows the specification."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(graph).SerializeToString(), options)
    return np.concatenate([session.run([name], sample)[0] for sample in samples])


def relative(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def error_of(quantized, graph, samples, name="y"):
    return relative(outputs_of(quantized.graph, samples, name), outputs_of(graph, samples, name))
