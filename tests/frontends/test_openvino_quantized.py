"""FakeQuantize, compressed weights and half precision, against OpenVINO."""

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.passes import in_integers
from tests.frontends.openvino_models import (
    check,
    contractions,
    f32,
    graph_of,
    i64,
    op,
    ov,
    run_compiled,
    run_reference,
    written,
)


def fake(x, low, high, levels=256, to=None):
    return op.fake_quantize(x, *map(f32, (low, high, *(to or (low, high)))), levels)


def convolved(x, weights):
    return op.convolution(x, weights, [1, 1], [1, 1], [1, 1], [1, 1])


@pytest.mark.seeds(1)
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "levels", "to"),
    [
        (0, 2.55, 256, None),
        (-1.28, 1.27, 256, (-128, 127)),
        (-1, 1, 255, None),
        (-1, 1, 256, None),  # Zero lies between two levels.
        (-1, 1, 256, (0, 255)),
        (0.5, 2, 256, None),
        (-0.8, 0.7, 16, None),
        (-2, 2, 1001, None),
        (0.1, 0.3, 2, (-1, 1)),
        (-1.28, 1.27, 256, (1.28, -1.27)),
        ([[0], [-1.28], [-0.55]], [[1], [1.27], [2]], 256, None),
    ],
)
def test_fake_quantize(low, high, levels, to, is_constant, seed, tmp_path):
    def build(m):
        return fake((m.w if is_constant else m.x)(2, 3, 20), low, high, levels, to) * m.x(1)

    check(build, tmp_path, seed)


def test_limits_that_coincide_are_a_threshold(tmp_path):
    """As the specification says. OpenVINO on a CPU divides by their difference."""
    path, feeds = written(
        lambda m: fake(m.given(np.float32([0, 0.5, 1])), 0.5, 0.5, 2, (-1, 1)), tmp_path
    )
    assert run_reference(path, feeds)["y0"].tolist() == [-1, -1, 1]


def faked_weights(m, *shape):
    weights = m.normal(*shape)
    weights[0] = 0  # Pruning leaves such channels, whose limits coincide.
    reach = abs(weights).max((1, 2, 3), keepdims=True)
    return fake(op.constant(weights), -reach, reach, 255)


def stored_weights(m, *shape):
    codes = op.convert(op.constant(m.whole(0, 256, *shape, dtype=np.uint8)), "f32")
    zeros = op.convert(op.constant(m.whole(120, 136, shape[0], 1, 1, 1, dtype=np.uint8)), "f32")
    return f32(m.uniform(0.005, 0.01, shape[0], 1, 1, 1)) * (codes - zeros)


@pytest.mark.parametrize("weights", [faked_weights, stored_weights])
@pytest.mark.parametrize(("low", "high"), [(-2.56, 2.54), (0, 3), (-1.1, 4)])
def test_a_whole_zero_point_gives_an_integer_layer(weights, low, high, tmp_path):
    def build(m):
        return convolved(fake(m.x(1, 3, 6, 6), low, high), weights(m, 4, 3, 3, 3))

    (dtype,) = contractions(*check(build, tmp_path))
    assert dtype.is_integer


def test_another_zero_point_keeps_its_meaning_in_floats(tmp_path):
    def build(m):
        return convolved(fake(m.x(1, 3, 6, 6), -1, 2.2), faked_weights(m, 4, 3, 3, 3))

    assert contractions(*check(build, tmp_path)) == [DType.f32]


def test_bytes_at_both_ends_never_become_floats(tmp_path):
    def build(m):
        x = op.convert(m.ints(-128, 128, 1, 3, 6, 6, dtype=np.int8), "f32")
        y = convolved(fake(x, -128, 127, to=(-1.1, 4)), faked_weights(m, 4, 3, 3, 3))
        return op.convert(fake(op.relu(y), 0, 21.3, to=(-128, 127)), "i8")

    graph = in_integers(graph_of(*check(build, tmp_path, run=run_compiled)))
    assert not any(isinstance(node.op, ops.Quantize | ops.Dequantize) for node in graph.nodes)


@pytest.mark.parametrize("real", ["f32", "f16"])
@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [("u8", 0, 256), ("i8", -128, 128), ("u4", 0, 16), ("i4", -8, 8), ("u1", 0, 2)],
)
def test_weights_compressed_in_groups(kind, low, high, real, tmp_path):
    def build(m):
        def codes(*shape):
            values = m.whole(low, high, *shape).reshape(-1).tolist()
            return op.convert(ov.op.Constant(getattr(ov.Type, kind), ov.Shape(shape), values), real)

        scales = op.constant(m.whole(1, 8, 5, 3, 1) / 8, getattr(ov.Type, real))
        weights = op.reshape((codes(5, 3, 32) - codes(5, 3, 1)) * scales, i64([5, 96]), False)
        return op.matmul(m.x(2, 96), op.convert(weights, "f32"), False, True)

    check(build, tmp_path)


@pytest.mark.parametrize("kind", ["f16", "bf16", "f8e4m3", "f8e5m2"])
def test_short_floats_are_expanded(kind, tmp_path):
    def build(m):
        short = ov.op.Constant(getattr(ov.Type, kind), ov.Shape([9]), m.normal(9).tolist())
        return m.x(9) * op.convert(short, "f32")

    check(build, tmp_path)


def test_compressed_weights_compute_in_single_precision(tmp_path):
    def build(m):
        return op.tanh(convolved(m.x(1, 3, 6, 6), m.w(4, 3, 3, 3)) * m.w(4, 1, 1))

    path, _ = check(build, tmp_path, compress=True)
    assert 'element_type="f16"' in path.read_text()


def test_a_model_in_half_precision_rounds_only_its_outputs(tmp_path):
    def build(m):
        x = m.given(m.normal(40).astype(np.float16))
        return (x + op.constant(np.float16(1000))) - op.constant(np.full(40, 1000, np.float16))

    check(build, tmp_path)
