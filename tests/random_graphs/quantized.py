"""Grows QDQ networks in which every step has an integer form, and so one right answer."""

import math

import numpy as np

from edgekiln import ir, ops
from edgekiln.dtypes import DType
from edgekiln.symbolic import lower
from tests.random_graphs.static import Grower

_SPAN = 6  # Of data with unit variance, so that a little of it saturates.


class QuantizedGrower(Grower):
    """Its values are dequantised bytes. Each rule's result is rounded to bytes again."""

    def __init__(self, sketch, values):
        super().__init__(sketch, [])
        self.values = [self.rounded(x) for x in values]

    def rules(self):
        rules = [self.conv] * 5 + [self.residual, self.concat, self.matmul, self.pool] * 2
        rules += [self.unary, self.binary, self.rectify, self.reduce, self.softmax, self.gather]
        rules += [self.transpose, self.reshape, self.shuffle, self.slice, self.split, self.pad]
        return [self.rounding(rule) for rule in (*rules, self.repeat, self.broadcast)]

    def rounding(self, rule):
        def rounded_rule(x):
            made = rule(x)
            return tuple(self.rounded(y, x) for y in (made if isinstance(made, tuple) else [made]))

        return rounded_rule

    def choose_outputs(self):
        super().choose_outputs()
        self.s.keep(*(self.s.pick(*self.values).operands[0] for _ in range(self.s.between(0, 2))))

    def rounded(self, x, like=None):
        """Often with the parameters of `like`, and often with a zero point at an end."""
        s, dtype = self.s, self.s.pick(DType.u8, DType.i8)
        least, most = dtype.limits
        zero = dtype.numpy.type(s.pick(least, least, most, *[s.between(least, most)] * 3))
        parameters = np.float32(s.random.uniform(0.5, 2) * _SPAN / 256), zero
        if like and s.pick(True, False):
            parameters = (parameter.constant for parameter in like.operands[1:])
        scale, zero = (s.constant(np.reshape(p, [1] * x.type.rank)) for p in parameters)
        return s.apply(ops.Dequantize(), s.apply(ops.Quantize(), x, scale, zero), scale, zero)

    def weights(self, shape, axis, fan_in):
        """Of full bytes, of 9 bits with their zero point, or small enough for 16-bit sums."""
        s, dtype = self.s, self.s.pick(DType.i8, DType.i8, DType.i8, DType.u8)
        shift = s.pick(0, 0, 1, 2, 3) if dtype == DType.i8 else 0
        ones = (1,) * len(shape)
        channels = s.pick(ones, ops.with_axis(ones, axis, shape[axis]))
        scale = np.exp(s.numbers(channels) / 4) / ((64 >> shift) * math.sqrt(fan_in))
        zero = np.full(ones, s.between(100, 156) if dtype == DType.u8 else 0, dtype.numpy)
        data = s.pick(*[s.constant] * 9, s.given)(s.numbers(shape, dtype) >> shift)
        return s.apply(ops.Dequantize(), data, s.constant(scale), s.constant(zero))

    def layer(self, op, x, shape, fan_in):
        """With perhaps a bias and an activation."""
        s, (own, axis) = self.s, (0, 1) if isinstance(op, ops.Conv) else (len(shape) - 1,) * 2
        y = s.apply(op, x, self.weights(shape, own, fan_in))
        if s.pick(True, True, False):
            y = s.map("add", y, s.weights(*ops.with_axis((1,) * len(shape), axis, shape[own])))
        return self.rectify(y) if s.pick(True, False) else y

    def convolved(self, x, outputs, groups, **window):
        shape = self.channels(x) // groups, *window["size"]
        return self.layer(ops.Conv(groups=groups, **window), x, (outputs, *shape), math.prod(shape))

    def window(self):
        return super().window() | {"dilations": self.s.pick(*[(1, 1)] * 5, (2, 1), (2, 2))}

    def conv(self, x):
        s, channels = self.s, self.channels(x)
        groups = s.pick(1, 1, channels, 2 - channels % 2)
        outputs = groups * (s.pick(1, 1, 2) if groups > 2 else s.pick(1, 3, 4, 9, 16, 24, 72))
        return self.convolved(x, outputs, groups, **self.window())

    def residual(self, x):
        channels, same = self.channels(x), {"size": (3, 3), "before": (1, 1), "after": (1, 1)}
        y = self.rounded(self.convolved(x, channels, self.s.pick(1, channels), **same))
        return self.s.map("add", self.rounded(self.convolved(y, channels, 1, size=(1, 1))), x)

    def matmul(self, x):
        s, rank, depth = self.s, x.type.rank, x.shape[-1]
        ir.require(rank >= 2 and lower(x.type.size) > 0, "not a matrix")
        if isinstance(depth, int) and s.pick(True, True, False):
            return self.layer(ops.MatMul(), x, (*[1] * (rank - 2), depth, s.pick(1, 5, 16)), depth)
        right = s.apply(ops.Transpose((*range(rank - 2), rank - 1, rank - 2)), x)
        return s.map("div", s.apply(ops.MatMul(), x, right), lower(depth))

    def binary(self, x):
        operands = self.s.random.sample([x, self.partner(x, lambda y: y.shape == x.shape)], 2)
        return self.s.map(self.s.pick("add", "sub", "mul"), *operands)

    def rectify(self, x):
        y = self.s.map("max", x, 0)
        return self.s.pick(y, self.s.map("min", y, 1.5))
