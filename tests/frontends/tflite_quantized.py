"""Quantised models with random numbers, and the reference kernels that judge them."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from tflite_micro import runtime

from tests.frontends.tflite_models import Net, evaluated, litert, scaled

I8, U8, I16 = map(np.dtype, "bBh")


def micro(data, arrays):
    interpreter = runtime.Interpreter.from_bytes(data, arena_size=1 << 24)
    for index, array in enumerate(arrays.values()):
        interpreter.set_input(array, index)
    interpreter.invoke()
    outputs = schema.Model.GetRootAs(data).Subgraphs(0).OutputsLength()
    return list(map(interpreter.get_output, range(outputs)))


def litert_reference(data, arrays):
    return list(litert(data, arrays, OpResolverType.BUILTIN_REF).values())


class Draw(Net):
    """A model whose numbers are drawn at random, with the ends of each range as likely as not."""

    def __init__(self, dtype, seed, size=1):
        super().__init__()
        self.dtype, self.random, self.size = dtype, np.random.default_rng(seed), size
        self.style = self.pick("any", "binary", "decimal", "decimal")
        self.steps = 1 << 8 * dtype.itemsize
        self.least, self.most = np.iinfo(dtype).min, np.iinfo(dtype).max

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, least, most):
        """Evenly in the logarithm."""
        return self.scale_near(2 ** self.random.uniform(math.log2(least), math.log2(most)))

    def scale_near(self, number):
        """Powers of two make ties. Short decimals make near ties, which f32 and f64 break apart."""
        near = {"any": number, "binary": 2 ** round(math.log2(number)), "decimal": f"{number:.0e}"}
        return float(np.float32(near[self.style]))

    def integers(self, *shape, dtype=None):
        least, most = np.iinfo(dtype or self.dtype).min, np.iinfo(dtype or self.dtype).max
        numbers = self.random.integers(least, most + 1, shape)
        is_extreme = self.random.random(shape) < self.pick(0.02, 0.02, 0.5)
        ends = self.random.choice([least, most], shape)
        return np.where(is_extreme, ends, numbers).astype(dtype or self.dtype)

    def coding(self, span=None):
        """A scale with which the type covers `span`, and a zero point."""
        inside = int(self.random.integers(self.least, self.most + 1))
        zero = 0 if self.dtype == I16 else self.pick(self.least, self.most, inside, inside, inside)
        return self.scale_near(span or self.between(0.5, 40)) / self.steps, zero

    def data(self, *shape, coding=None, array=None):
        scale, zero = coding or self.coding()
        array = self.integers(*shape) if array is None else array
        return self.input(array, quantization=scaled([scale], [zero]))

    def scale(self, tensor):
        return max(self.graph.tensors[tensor].quantization.scale)

    def span(self, tensor):
        """Near that of `tensor`."""
        return self.scale(tensor) * self.steps * self.between(0.5, 2)

    def apply(self, kind, *operands, coding, gives=None, **options):
        made = self.op(kind, *operands, gives=gives or self.dtype.char, **options)
        for index in self.graph.outputs:
            if coding and self.graph.tensors[index].type in (3, 7, 9):
                self.graph.tensors[index].quantization = scaled([coding[0]], [coding[1]])
        return made

    def weights(self, *shape, axis=None, int4=False):
        count = 1 if axis is None or self.dtype == U8 else self.pick(1, shape[axis], shape[axis])
        scales = [self.between(0.002, 0.008) for _ in range(count)]
        if self.dtype == U8:
            zero = self.pick(0, 255, 100, 128, 140)
            return self.constant(self.integers(*shape), quantization=scaled(scales, [zero]))
        stored, fields = (
            self.integers(*shape, dtype=I8),
            {"quantization": scaled(scales, axis=axis or 0)},
        )
        if int4:
            stored, fields["type"] = (
                stored.reshape(-1)[: (stored.size + 1) // 2],
                schema.TensorType.INT4,
            )
        return self.constant(stored, shape, **fields)

    def bias(self, x, weights, channels, dtype):
        scales = [self.scale(x) * s for s in self.graph.tensors[weights].quantization.scale]
        stored = self.random.integers(-40 * self.steps, 40 * self.steps, channels).astype(dtype)
        return self.constant(stored, quantization=scaled(scales))

    def layer(self, x, weights, channels, terms, int4=False, wide="qqi"):
        """A bias or none, and a coding that suits the result."""
        dtype = self.pick(*wide) if self.dtype == I16 else "i"
        bias = self.pick(*[self.bias(x, weights, channels, dtype)] * 3, None)
        size = self.scale(weights) * (8 if int4 else 128) * math.sqrt(terms)
        return bias, self.coding(self.span(x) * size * 3)

    def fused(self):
        return {"fusedActivationFunction": self.pick(0, 0, 0, 1, 2, 3)}

    def window(self):
        return {
            "padding": self.pick(0, 1),
            "strideH": self.pick(1, 2),
            "strideW": self.pick(1, 2, 3),
        }

    def judged(self, judge):
        """The file, our results and the judge's. tflite-micro is told the results' shapes."""
        ours = list(evaluated(self.bytes(), self.arrays).values())
        for index, array in zip(self.graph.outputs, ours, strict=True):
            self.graph.tensors[index].shape = list(array.shape)
        data = self.bytes()
        return data, ours, judge(data, self.arrays)
