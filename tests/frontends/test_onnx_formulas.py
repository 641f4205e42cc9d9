"""Ops that are decomposed into longer formulas, as compiled code."""

from itertools import product

import numpy as np
import pytest

from edgekiln import ops
from edgekiln.errors import ModelError
from tests.frontends.onnx_compiled import check_fed, fed, run_compiled
from tests.frontends.onnx_models import (
    assert_same,
    evaluate,
    floats,
    import_graph,
    ints,
    ops_of,
    random,
)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iji,j->i", [(3, 4, 3), (4,)]),
        ("ii", [(4, 4)]),
        ("bA", [(2, 3)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("abc,cd->d", [(2, 3, 4), (4, 1)]),
        (",i->i", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    arrays = [random(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    proto, feeds = fed("Einsum", *arrays, equation=equation)
    assert_same(evaluate(import_graph(proto), feeds), [np.einsum(equation, *arrays)])


def test_einsum_contracts_by_a_matrix_product():
    proto, _ = fed("Einsum", random(2, 3, 4), random(4, 3, 5), equation="abc,cbd->da")
    assert len(ops_of(import_graph(proto), ops.MatMul)) == 1


@pytest.mark.parametrize("equation", ["ij", "i,j", "ij,jk->z", "ij,jk->ii", "i1,jk", "ij,ij"])
def test_an_equation_must_fit_its_operands(equation):
    with pytest.raises(ModelError, match="'it'"):
        import_graph(fed("Einsum", random(2, 3), random(3, 4), equation=equation)[0])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("edge", ["zeros", "border", "reflection"])
def test_grid_sample(mode, edge):
    options = {"mode": mode, "padding_mode": edge, "opset": 20}
    for corners in 0, 1:
        x, grid = random(2, 3, 4, 5), random(2, 6, 7, 2) * 2
        check_fed("GridSample", x, grid, align_corners=corners, **options)
    if mode != "cubic":  # onnxruntime has none in three dimensions.
        check_fed("GridSample", random(2, 2, 3, 4, 5), random(2, 2, 3, 4, 3), **options)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode):
    regions = floats([0, 1, 9, 8], [-6, 2, 5, 30], [3, 3, 3.5, 4])
    sizes = {"output_height": 2, "output_width": 3, "sampling_ratio": 2, "spatial_scale": 0.5}
    check_fed("RoiAlign", random(2, 3, 6, 7), regions, ints(1, 0, 1), mode=mode, opset=16, **sizes)


def test_attention_gives_zeros_for_a_query_that_sees_nothing():
    mask = np.ones((3, 5), bool)
    mask[1] = False
    arrays = random(2, 4, 3, 8), random(2, 2, 5, 8), random(2, 2, 5, 6)
    (y,) = run_compiled(*fed("Attention", *arrays, mask, opset=23))
    (unmasked,) = run_compiled(*fed("Attention", *arrays, opset=23))
    assert_same([y], [unmasked * mask[:, :1]])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32])
def test_remainders_follow_either_sign(dtype):
    x, y = np.array(list(product(range(-7, 8), [-3, -1, 2, 5])), dtype).T.copy()
    assert_same(run_compiled(*fed("Mod", x, y, opset=28)), [np.mod(x, y)])
    assert_same(run_compiled(*fed("Mod", x, y, fmod=1)), [np.fmod(x, y)])


def test_integer_powers_are_exact():
    check_fed("Pow", ints(3, -2, 7, 0), ints(30, 5, 0, 2))
    check_fed("Pow", ints(9, 16, 10, -3), floats(0.5, 0.25, 1.5, 3))


def test_integer_matmul():
    check_fed("MatMul", np.arange(24).reshape(2, 3, 4) << 33, np.arange(20).reshape(4, 5))


@pytest.mark.parametrize("depth", [258, 3001])
def test_sums_of_extreme_bytes_are_exact(depth):
    left, right = np.full((2, depth), 255, np.uint8), np.full((depth, 3), -128, np.int8)
    result = run_compiled(*fed("MatMulInteger", left, right, None, np.int8(127)))
    assert_same(result, [np.full((2, 3), -255 * 255 * depth, np.int32)])


def test_integer_convolution_pads_with_the_zero_point():
    x, weights = ((abs(random(*s)) * 60).astype(np.uint8) for s in [(1, 40, 5, 4), (3, 40, 3, 3)])
    check_fed("ConvInteger", x, weights, np.uint8(99), np.uint8(7), pads=[1, 0, 2, 1])


def test_quantising_rounds_to_even_and_saturates():
    x = floats(-1e9, -2.5, -1.5, 0.5, 1.5, 2.5, 1e9) * 2
    result = run_compiled(*fed("QuantizeLinear", x, np.float32(2), np.int8(1)))
    assert_same(result, [np.int8([-128, -1, -1, 1, 3, 3, 127])])


@pytest.mark.parametrize(("exclusive", "backwards"), list(product([0, 1], [0, 1])))
def test_cumulative_sum(exclusive, backwards):
    check_fed("CumSum", random(3, 20, 2), np.int64(1), exclusive=exclusive, reverse=backwards)


@pytest.mark.parametrize(("allowzero", "shape"), [(0, (0, 4, 0)), (1, (3, 0, 7)), (1, (0, 0))])
def test_a_zero_in_a_reshape_copies_an_axis_unless_it_is_allowed(allowzero, shape):
    check_fed("Reshape", random(2, 4, 0), ints(*shape), allowzero=allowzero)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint64])
def test_a_mean_of_integers_does_not_wrap(dtype):
    x = np.array([[2**31 - 1, 2**31 - 3, 2**31 - 5], [1, 2, 5]], dtype)
    result = run_compiled(*fed("ReduceMean", x, ints(1), keepdims=0))
    assert_same(result, [x.mean(1).astype(dtype)])


def test_pad_with_a_value_from_run_time():
    check_fed("Pad", random(3, 4), ints(1, -1, 0, 2), np.float32(2.5))


def test_log_sum_exp_survives_extremes():
    x = floats([1e4, 1e4], [-np.inf, -np.inf], [np.inf, 0])
    result = run_compiled(*fed("ReduceLogSumExp", x, ints(1), keepdims=0))
    assert_same(result, [floats(1e4 + np.log(2), -np.inf, np.inf)])


def test_columns_to_image():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    check_fed("Col2Im", random(2, 12, 12), ints(5, 6), ints(2, 3), **window)


def test_deformable_convolution():
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
    arrays = random(2, 6, 5, 6), random(3, 2, 2, 3), random(2, 24, 4, 3), random(3)
    check_fed("DeformConv", *arrays, random(2, 12, 4, 3), group=3, offset_group=2, **window)


def test_log_softmax_keeps_small_losses():
    (y,) = run_compiled(*fed("LogSoftmax", floats([0, -30], [5, 5])))
    np.testing.assert_allclose(y, [[-np.exp(-30), -30], [-np.log(2)] * 2], rtol=1e-6)
