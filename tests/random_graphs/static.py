"""Grows graphs of f32 ops whose course does not depend on the data."""

import numpy as np

from edgekiln import ir, ops
from edgekiln.symbolic import lower, upper

MOST_ELEMENTS = 40_000


class Grower:
    """Each rule makes values from `x`, or raises InvalidGraph if `x` does not suit it."""

    def __init__(self, sketch, values):
        self.s, self.values = sketch, list(values)

    def rules(self):
        rules = [self.unary, self.binary, self.residual, self.affine, self.conv, self.concat] * 2
        rules += [self.pool, self.matmul, self.reduce, self.softmax, self.select, self.gather]
        rules += [self.transpose, self.reshape, self.shuffle, self.slice, self.split, self.pad]
        return [*rules, self.repeat, self.broadcast, self.twin]

    def grow(self, count):
        s, rules = self.s, self.rules()
        while len(self.values) < count:
            x = s.pick(*self.values[-2:] * 6, *self.values)
            try:
                made = s.pick(*rules)(x)
            except ir.InvalidGraph:
                continue
            for value in made if isinstance(made, tuple) else [made]:
                if upper(value.type.size) <= MOST_ELEMENTS:
                    self.values.append(value)

    def choose_outputs(self):
        s = self.s
        read = {x for value in self.values for x in value.operands}
        ends = [value for value in self.values if value not in read]
        extras = [*self.values, ends[-1], s.inputs[0], s.weights(2, 3)]
        outputs = ends[-4:] + s.random.choices(extras, k=s.between(0, 3))
        s.keep(*s.random.sample(outputs, len(outputs)))

    def axis(self, x):
        return self.s.random.randrange(x.type.rank)

    def partner(self, x, fits):
        return self.s.pick(*(y for y in self.values if y.type.rank == x.type.rank and fits(y)))

    def broadcasting(self, x):
        shape = [self.s.pick(1, dim) if isinstance(dim, int) else 1 for dim in x.shape]
        return self.s.weights(*shape, live=self.s.pick(False, False, True))

    def unary(self, x):
        return self.s.map(
            self.s.pick("neg", "abs", "tanh", "sigmoid", "erf", "sin", "atan", "copy"), x
        )

    def binary(self, x):
        def broadcasts(y):
            return all(b in (a, 1) for a, b in zip(x.shape, y.shape, strict=True))

        operands = self.s.random.sample([x, self.partner(x, broadcasts)], 2)
        function = self.s.pick("add", "sub", "mul", "max", "min")
        if function == "mul":  # Bounded, so that products of products stay comparable.
            operands[0] = self.s.map("sigmoid", operands[0])
        return self.s.map(function, *operands)

    def affine(self, x):
        s = self.s
        if s.pick(True, False):
            return s.map(s.pick("add", "sub", "mul", "max"), x, s.pick(0, 1, -1, 0.5))
        if s.pick(True, False, False):
            return s.map("div", x, s.pick(1, -2, 3))
        operands = s.random.sample([x, self.broadcasting(x)], 2)
        return s.map(s.pick("add", "sub", "mul"), *operands)

    def select(self, x):
        other = self.partner(x, lambda y: y.shape == x.shape)
        is_low = self.s.map("less", self.broadcasting(x), 0.25)
        return self.s.apply(ops.Select(), is_low, x, other)

    def twin(self, x):
        """A common subexpression."""
        ir.require(x.producer and len(x.producer.results) == 1, "not one op's only result")
        ir.require(not isinstance(x.op, ops.Trim), "a length is defined only once")
        return self.s.apply(x.op, *x.operands)

    def window(self):
        s = self.s
        return {
            "size": s.pick((1, 1), (1, 1), (3, 3), (2, 3), (3, 1)),
            "strides": s.pick((1, 1), (1, 1), (2, 2), (1, 2)),
            "before": s.pick((0, 0), (1, 1), (0, 1)),
            "after": s.pick((0, 0), (1, 1), (1, 0)),
        }

    def channels(self, x):
        ir.require(x.type.rank == 4 and isinstance(x.shape[1], int) and x.shape[1], "not a map")
        return x.shape[1]

    def conv(self, x):
        s, channels = self.s, self.channels(x)
        groups = s.pick(1, 1, channels, 2 - channels % 2)
        outputs = groups * (s.pick(1, 1, 2) if groups > 2 else s.pick(1, 4, 9, 16))
        return s.conv(x, outputs, groups=groups, live=s.between(0, 7) == 0, **self.window())

    def residual(self, x):
        s, channels = self.s, self.channels(x)
        y = x
        if s.pick(True, False):
            y = s.conv(x, channels, (3, 3), s.pick(1, channels), before=(1, 1), after=(1, 1))
        if s.pick(True, y is x):
            y = s.conv(s.map("max", y, 0) if s.pick(True, False) else y, channels)
        return s.map("add", y, self.partner(x, lambda other: other.shape == x.shape))

    def pool(self, x):
        self.channels(x)
        window = self.window() | {"size": self.s.pick((2, 2), (3, 3), (2, 3))}
        ir.require(lower(x.type.size) > 0, "a window of nothing but padding")
        return self.s.apply(ops.Pool(kind=self.s.pick("max", "sum"), **window), x)

    def matmul(self, x):
        s, rank, depth = self.s, x.type.rank, x.shape[-1]
        ir.require(rank >= 2, "not a matrix")
        if isinstance(depth, int) and s.pick(True, True, False):
            right = s.weights(*[1] * (rank - 2), depth, s.pick(1, 5, 16), fan_in=depth)
        else:
            right = s.apply(ops.Transpose((*range(rank - 2), rank - 1, rank - 2)), x)
            right = s.map("mul", s.map("tanh", right), 1 / max(1, upper(depth)))
        return s.apply(ops.MatMul(), x, right)

    def reduce(self, x):
        axes = tuple(sorted({self.axis(x), self.axis(x)}))
        kind = self.s.pick("sum", "max", "min") if lower(x.type.size) else "sum"
        y = self.s.apply(ops.Reduce(kind, axes), x)
        count = upper(x.type.size) // max(1, upper(y.type.size))
        return self.s.map("div", y, max(1, count)) if kind == "sum" else y

    def softmax(self, x):
        return self.s.apply(ops.Softmax(self.axis(x)), x)

    def gather(self, x):
        s, axis = self.s, self.axis(x)
        ir.require(lower(x.shape[axis]) > 0, "nothing to gather")
        positions = s.random.choices(range(lower(x.shape[axis])), k=s.between(1, 6))
        return s.apply(ops.Gather(axis), x, s.pick(s.constant, s.given)(np.int32(positions)))

    def concat(self, x):
        s, axis = self.s, self.axis(x)

        def joins(y):
            return ops.with_axis(y.shape, axis, 0) == ops.with_axis(x.shape, axis, 0)

        parts = [x, *(self.partner(x, joins) for _ in range(s.pick(0, 1, 1, 1, 2)))]
        if x.type.is_static and s.between(0, 4) == 0:
            parts.append(s.weights(*ops.with_axis(x.shape, axis, s.between(0, 3))))
        return s.apply(ops.Concat(axis), *s.random.sample(parts, len(parts)))

    def transpose(self, x):
        order = self.s.random.sample(range(x.type.rank), x.type.rank)
        return self.s.apply(ops.Transpose(tuple(order)), x)

    def reshape(self, x):
        s, shape, axis = self.s, list(x.shape), self.axis(x)
        if axis > 0 and s.pick(True, False):
            shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
        if len(shape) < 4 or s.between(0, 5) == 0:
            axis, factor = s.random.randrange(len(shape)), s.pick(1, 2, 2, 3, 4)
            shape[axis : axis + 1] = s.random.sample([shape[axis] // factor, factor], 2)
        return s.apply(ops.Reshape(tuple(shape)), x)

    def shuffle(self, x):
        s, channels, groups = self.s, self.channels(x), self.s.pick(2, 3, 4)
        y = s.apply(ops.Reshape((x.shape[0], groups, channels // groups, *x.shape[2:])), x)
        return s.apply(ops.Reshape(x.shape), s.apply(ops.Transpose((0, 2, 1, 3, 4)), y))

    def slice(self, x):
        s, axis = self.s, self.axis(x)
        length, step = x.shape[axis], s.pick(1, 1, 2, -1, -2)
        skipped = s.between(0, lower(length) // 2)
        count = (length - skipped - s.pick(0, 0, 1) + abs(step) - 1) // abs(step)
        start = skipped if step > 0 else length - 1 - skipped
        return s.apply(ops.Slice(axis, start, count, step), x)

    def split(self, x):
        axis = self.axis(x)
        first = self.s.pick(x.shape[axis] // 2, 1)
        return self.s.apply_many(ops.Split(axis, (first, x.shape[axis] - first)), x)

    def pad(self, x):
        s, first = self.s, self.s.pick(0, 2, 2)
        before, after = (
            tuple(s.pick(0, 1, 2) * (axis >= first) for axis in range(x.type.rank)) for _ in "ba"
        )
        return s.apply(ops.Pad(before, after, s.pick(0.0, 0.0, -1.5)), x)

    def repeat(self, x):
        return self.s.apply(ops.Repeat(tuple(self.s.pick(1, 1, 1, 2, 3) for _ in x.shape)), x)

    def broadcast(self, x):
        shape = tuple(self.s.pick(1, 2, 5) if dim == 1 else dim for dim in x.shape)
        return self.s.apply(ops.Broadcast(shape), x)
