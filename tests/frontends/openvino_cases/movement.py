"""Operations that move, cut and index tensors."""

import numpy as np

from tests.frontends.openvino_cases.table import case, each, made, opset
from tests.frontends.openvino_models import f32, i64, op

case("reshape", lambda m: op.reshape(m.x(2, 3, 4), i64([0, -1, 2]), True))
case(
    "squeeze",
    lambda m: [
        op.squeeze(m.x(1, 3, 1)),
        op.squeeze(m.x(1, 3, 1), i64([1, -1])),
        op.unsqueeze(m.x(2, 3), i64([-1, 1])),
    ],
)
case("transpose", lambda m, order: op.transpose(m.x(2, 3, 4), i64(order)), order=[[], [1, 2, 0]])
case("concat", lambda m: op.concat([m.x(2, 3), m.w(2, 0), m.x(2, 1)], -1))
case(
    "broadcast",
    lambda m: [
        op.broadcast(m.x(3, 1), i64([2, 3, 4])),
        op.broadcast(m.x(3, 1), i64([1, 4]), None, "bidirectional"),
        op.broadcast(m.x(3), i64([2, 3, 3]), i64([1]), "explicit"),
        opset(1).broadcast(m.x(3), i64([2, 3])),
    ],
)
case("tile", lambda m, repeats: op.tile(m.x(2, 3), i64(repeats)), repeats=[[2], [2, 1, 3]])
case("range", lambda m: op.range(i64(9), op.squeeze(op.shape_of(m.x(2))), f32(-2), "f32") + m.x(4))
case("eye", lambda m: op.eye(i64(3), i64(4), m.ints(-1, 2, dtype=np.int64), "f32", i64([2])))
case("shuffle", lambda m: op.shuffle_channels(m.x(2, 6, 3), 1, 2))
case(
    "blocks",
    lambda m, mode, rank: [
        op.depth_to_space(m.x(1, 16, *[3] * rank), mode, 2),
        op.space_to_depth(m.x(1, 3, *[4] * rank), mode, 2),
    ],
    mode=["blocks_first", "depth_first"],
    rank=[2, 3],
)
case(
    "phases",
    lambda m: each(
        "space_to_batch batch_to_space",
        m.x(6, 2, 3, 4),
        i64([1, 1, 2, 3]),
        i64([0, 0, 1, 0]),
        i64([0, 0, 0, 2]),
    ),
)
case(
    "slice",
    lambda m: op.slice(m.x(5, 6, 7), i64([-1, 1]), i64([-99, 99]), i64([-2, 2]), i64([-1, 0])),
)
case(
    "subscripts",
    lambda m: op.strided_slice(
        m.x(4, 5, 6, 7),
        i64([-2, 0, 0, 5, 1]),
        i64([0, 0, 0, 1, 4]),
        i64([1, 1, 1, -2, 1]),
        [0, 0, 0, 0, 1],
        [0, 0, 0, 1, 0],
        [0, 1, 0, 0, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 1, 0, 0],
    ),
)
case(
    "split",
    lambda m: [
        op.split(m.x(2, 6), i64(-1), 3),
        op.variadic_split(m.x(7, 2), i64(0), i64([2, -1, 1])),
    ],
)
case(
    "pad",
    lambda m, mode: op.pad(m.x(3, 5), i64([2, -1]), i64([1, 2]), mode, f32(1.5)),
    mode=["constant", "edge", "reflect", "symmetric"],
)
case(
    "pad-with-what-is-cropped",
    lambda m, mode: op.pad(m.x(4, 3), i64([3, -2]), i64([-2, 2]), mode),
    mode=["edge", "reflect", "symmetric"],
)
case(
    "reverse",
    lambda m: [
        made(1, "Reverse", m.x(2, 3), i64([1]), mode="index"),
        made(1, "Reverse", m.x(2, 3), op.constant([True, False]), mode="mask"),
    ],
)
case("roll", lambda m: op.roll(m.x(4, 5), i64([-1, 7]), i64([0, -1])))
case(
    "gather",
    lambda m, batch: op.gather(m.x(2, 3, 5, 2), m.ints(-5, 5, 2, 3, 4), i64(2), batch),
    batch=[0, 1, 2],
)
case("gather-elements", lambda m: op.gather_elements(m.x(3, 5), m.ints(0, 5, 3, 2), -1))
case(
    "gather-nd",
    lambda m, version: opset(version).gather_nd(m.x(2, 3, 4, 2), m.ints(0, 4, 2, 3, 5, 1), 2),
    version=[5, 8],
)
case(
    "scatter",
    lambda m: [
        op.scatter_update(m.x(2, 5), indices, m.x(2, 1, 2), i64(1))
        for indices in (i64([[3, 0]]), m.given([[4, 1]]))
    ],
)
case(
    "scatter-elements",
    lambda m, kind: op.scatter_elements_update(
        m.x(2, 5), m.given([[3, 0], [-1, 2]]), m.x(2, 2), i64(1), kind
    ),
    kind=["none", "sum", "prod", "max", "mean"],
)
case(
    "scatter-nd",
    lambda m, kind: op.scatter_nd_update(m.x(4, 3), m.given([[2], [0]]), m.x(2, 3), kind),
    kind=["none", "sum", "sub", "min"],
)
case("reverse-sequence", lambda m: op.reverse_sequence(m.x(3, 2, 5), m.ints(1, 6, 3), 0, 2))
