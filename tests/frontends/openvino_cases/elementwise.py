"""Arithmetic, activations and reductions."""

import numpy as np

from tests.frontends.openvino_cases.table import BOTH, case, each, made, opset
from tests.frontends.openvino_models import f32, i64, op

ODD = np.array([np.nan, np.inf, -np.inf, 0, 1.5, -2.5, 0.5, 0.49999997], np.float32)

case("unary", lambda m: each("abs negative floor ceiling sign relu exp erf sigmoid", m.x(3, 5)))
case("circular", lambda m: each("sin cos tan asin acos atan sqrt log atanh", m.positive(3, 5)))
case(
    "hyperbolic",
    lambda m: [*each("sinh cosh tanh asinh", m.x(9)), op.acosh(m.positive(9) + f32(1))],
)
case(
    "activations",
    lambda m: each("hsigmoid hswish mish softplus softsign swish identity", m.x(40) * f32(3)),
)
case("classes", lambda m: each("is_nan is_inf is_finite", m.given(ODD)))
case("negative-infinity", lambda m: op.is_inf(m.given(ODD), {"detect_positive": False}))
case(
    "round",
    lambda m, mode: op.round(m.given(ODD[3:-1]), mode),
    mode=["half_to_even", "half_away_from_zero"],
)
ARITHMETIC = "add subtract multiply divide maximum minimum mod floor_mod squared_difference"
case("floats", lambda m: each(ARITHMETIC, m.x(2, 1, 5), m.x(3, 1)))
case(
    "integers",
    lambda m: each(ARITHMETIC, m.ints(-50, 50, 3, 8), m.given(np.int32([[-7], [3], [5]]))),
)
case(
    "truncating",
    lambda m: (
        made(1, "Divide", i64([-7, 7]), i64(2), m_pythondiv=False) + m.ints(0, 9, 2, dtype=np.int64)
    ),
)
case("power", lambda m: [op.power(m.positive(4), m.x(3, 1)), op.power(m.x(5), f32(2))])
case(
    "comparisons",
    lambda m: each(
        "equal not_equal less less_equal greater greater_equal", m.ints(0, 3, 4, 5), m.ints(0, 3, 5)
    ),
)
case(
    "logic",
    lambda m: [
        *each("logical_and logical_or logical_xor", m.bools(9), m.bools(9)),
        op.logical_not(m.bools(4)),
    ],
)
case(
    "bits",
    lambda m: [
        *each(
            "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift",
            m.ints(-99, 99, 9),
            m.ints(0, 8, 9),
        ),
        op.bitwise_not(m.ints(-9, 9, 4)),
    ],
)
case("select", lambda m: op.select(m.bools(3, 1), m.x(3, 4), m.x(4)))
case(
    "convert",
    lambda m, to: op.convert(m.given(m.uniform(0, 99, 9)), to),
    to=["i8", "u8", "i32", "i64", "boolean", "f16"],
)
case("fake-quantize", lambda m: op.fake_quantize(m.x(20), *map(f32, (-1, 2, 0, 6)), 256))
case("convert-like", lambda m: op.convert_like(m.ints(0, 255, 9, dtype=np.uint8), m.x(1)))
case(
    "prelu",
    lambda m, slope: op.prelu(m.x(2, 3, 4, 3), m.w(*slope)),
    slope=[(1,), (3,), (3, 1, 1), (4, 3)],
)
case("clamp", lambda m: [op.clamp(m.x(20), -0.5, 0.7), op.clamp(m.ints(-9, 9, 20), -2.5, 3.5)])
case("elu", lambda m: [op.elu(m.x(20), 0.7), op.selu(m.x(20), f32([1.6]), f32([1.1]))])
case("gelu", lambda m: [op.gelu(m.x(20), "erf"), op.gelu(m.x(20), "tanh"), opset(2).gelu(m.x(20))])
case("gates", lambda m: [op.hard_sigmoid(m.x(20), f32(0.7), f32(0.4)), op.swish(m.x(20), f32(1.7))])
case(
    "softmax",
    lambda m: [
        op.softmax(m.x(2, 3, 4), -2),
        opset(1).softmax(m.x(2, 3, 4), 1),
        op.log_softmax(m.x(2, 5), -1),
    ],
)

REDUCTIONS = "reduce_sum reduce_prod reduce_max reduce_min reduce_mean reduce_l1 reduce_l2"
case("reduce", lambda m, keep: each(REDUCTIONS, m.x(2, 3, 4), i64([-1, 0]), keep), keep=BOTH)
case("any-all", lambda m: each("reduce_logical_and reduce_logical_or", m.bools(9, 2), i64(1)))
case(
    "cumsum",
    lambda m, exclusive, reverse: op.cum_sum(m.x(3, 4), i64(-1), exclusive, reverse),
    exclusive=BOTH,
    reverse=BOTH,
)
case(
    "top",
    lambda m, k, mode, order: op.topk(m.x(2, 7, 3), k, 1, mode, order),
    k=[1, 3],
    mode=["max", "min"],
    order=["value", "index"],
)
case("non-zero", lambda m: op.non_zero(m.ints(0, 2, 3, 4)))
case("unique", lambda m: op.unique(m.ints(0, 5, 12)))
case(
    "one-hot",
    lambda m, mode: op.one_hot(m.ints(-4, 5, 3, 4), i64(4), f32(2), f32(-1), 1, mode),
    mode=["ignore_negative", "normalize"],
)
case(
    "bucketize",
    lambda m, right: op.bucketize(m.ints(0, 9, 3, 4), f32([1, 4, 6]), "i32", right),
    right=BOTH,
)
