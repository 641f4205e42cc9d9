"""Each rule on quantised graphs as IR before and after, beside a near miss."""

import textwrap

import numpy as np
import pytest

from edgekiln import ir, ops
from edgekiln.passes import in_fixed_point, in_integers
from tests.harness import Sketch

_PREAMBLE = """
    graph(%x: u8[1, 2, 4, 4], %other: u8[1, 2, 4, 4], %real: f32[1, 2, 4, 4]) {
      %s = constant(f32[1, 1, 1, 1]{0.03})
      %z = constant(u8[1, 1, 1, 1]{100})
      %t = constant(f32[1, 1, 1, 1]{0.07})
      %signed = constant(i8[1, 1, 1, 1]{-28})
      %none = constant(i8[1, 1, 1, 1]{0})
      %zero = constant(f32[1, 1, 1, 1]{0.0})
      %odd = constant(f32[1, 1, 1, 1]{1.234})
      %channels = constant(f32[1, 2, 1, 1]{0.01, 0.02})
      %filters = constant(f32[2, 1, 1, 1]{0.01, 0.02})
      %bytes = constant(i8[2, 2, 1, 1]{127, -128, 50, 3})
      %a = dequantize(%x, %s, %z)
      %b = dequantize(%other, %t, %z)
      %w = dequantize(%bytes, %filters, %none)
      %sums = conv(%a, %w, size=(1, 1))
"""
QUANTIZED = "%y = quantize(%v, %t, %z)"


def rewritten(*statements, by=in_integers, steps=0):
    """The graph for `%y`, after checking that it is within so many steps of what was written."""
    lines = "\n".join([textwrap.dedent(_PREAMBLE), *statements, "return %y", "}"])
    before = ir.parse(lines).without_dead_nodes()
    after, numbers = by(before), Sketch()
    for _ in range(20):
        arrays = [numbers.numbers(x.shape, x.dtype) for x in before.inputs]
        actual, expected = (ir.evaluate(graph, arrays)["y"] for graph in (after, before))
        assert actual.dtype == expected.dtype
        atol = 1e-5 if actual.dtype.kind == "f" else steps
        np.testing.assert_allclose(actual.astype(float), expected, rtol=1e-6, atol=atol)
    return after


def outline(*statements, **options):
    """Each op that is left, but for changes of code, with the type that it gives."""
    nodes = (node for node in rewritten(*statements, **options).nodes if node.inputs)
    return "; ".join(
        f"{getattr(node.op, 'function', node.op.mnemonic)} {node.result.dtype}"
        for node in nodes
        if not isinstance(node.op, ops.Recode)
    )


def test_a_convolution_sums_integers_whether_or_not_its_result_is_quantised():
    assert outline("%y = quantize(%sums, %t, %z)", steps=1) == "conv i32; requantize u8"
    found = outline('%v = map(%sums, function="tanh")', QUANTIZED, steps=1)
    assert found == "conv i32; dequantize f32; tanh f32; requantize u8"


@pytest.mark.parametrize(
    ("data", "weights"),
    [("%a", "%by_input"), ("%by_channel", "%w"), ("%real", "%w")],
    ids=["weights scaled by input", "data scaled by channel", "float data"],
)
def test_a_convolution_stays_in_floats_unless_its_terms_share_a_scale(data, weights):
    found = outline(
        "%by_input = dequantize(%bytes, %channels, %none)",
        "%by_channel = dequantize(%x, %channels, %z)",
        f"%y = conv({data}, {weights}, size=(1, 1))",
    )
    assert found.endswith("conv f32")


def test_scales_follow_their_axis_through_a_transpose():
    found = outline(
        "%by_input = dequantize(%bytes, %channels, %none)",
        "%turned = transpose(%by_input, order=(1, 0, 2, 3))",
        "%y = conv(%a, %turned, size=(1, 1))",
    )
    assert found == "conv i32; dequantize f32"


@pytest.mark.parametrize(("weight", "dtype"), [(32767, "i32"), (-32768, "f32")])
def test_sums_are_integers_only_if_they_cannot_overflow(weight, dtype):
    found = outline(
        "%short = constant(i16[1, 1, 1, 1]{0})",
        "%tiny = constant(f32[1, 1, 1, 1]{0.000001})",
        f"%stored = constant(i16[1, 2, 1, 1]{{{weight}, {weight}}})",
        "%large = dequantize(%stored, %tiny, %short)",
        "%q = quantize(%real, %tiny, %short)",
        "%wide = dequantize(%q, %tiny, %short)",
        "%y = conv(%wide, %large, size=(1, 1))",
    )
    assert f"conv {dtype}" in found


def test_a_product_may_have_two_live_operands_and_a_factor():
    found = outline(
        '%c = map(%a, %odd, function="div")', "%v = mat_mul(%c, %b)", QUANTIZED, steps=1
    )
    assert found == "mat_mul i32; requantize u8"


@pytest.mark.parametrize(
    ("bias", "scale", "joins"),
    [(0.12345, 0.07, True), (0.12345, 0.001, False), (1e6, 1e4, False)],
    ids=["fine steps", "coarse steps", "overflow"],
)
def test_a_float_bias_joins_the_sums_if_that_is_harmless(bias, scale, joins):
    found = outline(
        f"%bias = constant(f32[1, 1, 1, 1]{{{bias}}})",
        f"%step = constant(f32[1, 1, 1, 1]{{{scale}}})",
        '%v = map(%sums, %bias, function="add")',
        "%y = quantize(%v, %step, %z)",
        steps=1,
    )
    assert found == f"conv i32; {'add i32' if joins else 'dequantize f32; add f32'}; requantize u8"


@pytest.mark.parametrize(("scales", "joins"), [("0.0003, 0.0006", True), ("0.0003, 0.0005", False)])
def test_a_bias_on_the_scale_of_the_sums_joins_them_at_once(scales, joins):
    found = outline(
        "%stored = constant(i32[1, 2, 1, 1]{1001, -77})",
        f"%scales = constant(f32[1, 2, 1, 1]{{{scales}}})",
        "%nought = constant(i32[1, 1, 1, 1]{0})",
        "%bias = dequantize(%stored, %scales, %nought)",
        '%y = map(%bias, %sums, function="add")',
    )
    assert ("add i32" in found) == joins


def test_padding_is_left_to_the_window():
    padded = "%p = pad(%a, before=(0, 0, 1, 1), after=(0, 0, 0, 2), value={})"
    convolved = "%y = conv(%p, %w, size=(1, 1))"
    assert outline(padded.format(0.0), convolved) == "conv i32; dequantize f32"
    assert outline(padded.format(0.06), convolved) == "pad u8; conv i32; dequantize f32"
    assert outline(padded.format(0.05), convolved).endswith("conv f32")


def test_moves_and_maxima_work_on_the_bytes():
    found = outline(
        "%positions = constant(i32[3]{3, 0, 0})",
        "%c = gather(%a, %positions, axis=2)",
        '%d = map(%c, %zero, function="max")',
        "%e = concat(%d, %a, axis=2)",
        "%f, %g = split(%e, axis=3, sizes=(3, 1))",
        '%y = pool(%f, size=(2, 2), kind="max")',
    )
    assert found == "gather u8; max u8; concat u8; slice u8; pool u8; dequantize f32"


def test_a_negative_scale_turns_the_order_round():
    flipped = "%minus = constant(f32[1, 1, 1, 1]{-0.5})", "%c = dequantize(%x, %minus, %z)"
    assert outline(*flipped, '%y = pool(%c, size=(2, 2), kind="max")').endswith("pool f32")
    assert outline(*flipped, '%y = map(%c, %zero, function="max")').endswith("max f32")
    assert "max f32" in outline(
        *flipped, '%v = map(%sums, %odd, function="max")', "%y = quantize(%v, %minus, %z)"
    )


def test_only_the_pieces_on_another_scale_are_requantised():
    assert outline("%v = concat(%a, %b, axis=1)", QUANTIZED, steps=1) == "requantize u8; concat u8"
    assert outline("%y = concat(%a, %b, axis=1)").endswith("concat f32")


def test_sums_are_requantised_before_a_maximum_is_taken():
    found = outline(
        '%c = map(%sums, %zero, function="max")',
        '%d = map(%c, %odd, function="min")',
        '%v = pool(%d, size=(2, 2), kind="max")',
        QUANTIZED,
        steps=1,
    )
    assert found == "conv i32; requantize u8; pool u8"


@pytest.mark.parametrize("source", ["%real", "%root"])
def test_quantising_stays_behind_a_clamp_that_could_meet_nan(source):
    root = '%root = map(%a, function="sqrt")'
    found = outline(
        root,
        f'%c = map({source}, %b, function="add")',
        '%v = map(%c, %odd, function="max")',
        QUANTIZED,
    )
    assert found.endswith("max f32; quantize u8")


def test_a_run_of_clamps_and_roundings_on_one_scale_collapses():
    def run(bounds):
        return outline(
            '%c = map(%sums, %zero, function="max")',
            "%d = quantize(%c, %t, %z)",
            "%e = dequantize(%d, %t, %z)",
            f"%bounds = constant(f32[1, 2, 1, 1]{{{bounds}}})",
            '%f = map(%e, %bounds, function="min")',
            "%g = quantize(%f, %t, %z)",
            "%h = dequantize(%g, %t, %z)",
            '%v = map(%h, %zero, function="max")',
            QUANTIZED,
            steps=1,
        )

    assert run("1.0, 1.0") == "conv i32; requantize u8"
    assert run("1.0, 2.0") == "conv i32; requantize u8; min u8"
    assert run("-1.0, 2.0") == "conv i32; requantize u8; min u8; max u8"


def test_one_scale_needs_no_requantising_unless_it_clamps():
    assert outline("%y = quantize(%a, %s, %z)") == ""
    assert outline("%y = quantize(%a, %s, %signed)") == ""
    assert outline("%y = quantize(%a, %s, %none)") == "requantize i8"
    assert outline("%y = quantize(%real, %s, %z)") == "quantize u8"


def test_sums_and_products_of_two_tensors_need_no_division():
    def combined(function, other="%b"):
        return outline(f'%v = map(%a, {other}, function="{function}")', QUANTIZED, steps=1)

    assert combined("sub") == "dequantize f32; dequantize f32; sub f32; requantize u8"
    assert combined("mul") == "mul i32; requantize u8"
    assert combined("add", "%real") == "dequantize f32; add f32; quantize u8"


def test_pools_and_reductions_sum_integers():
    pooled = '%c = pool(%a, size=(3, 3), kind="sum")', '%v = map(%c, %odd, function="div")'
    assert outline(*pooled, QUANTIZED, steps=1) == "pool i16; requantize u8"
    by_channel = "%c = dequantize(%x, %channels, %z)"
    assert "reduce i32" in outline(by_channel, '%y = reduce(%c, kind="sum", axes=(2, 3))')
    assert "reduce f32" in outline(by_channel, '%y = reduce(%c, kind="sum", axes=(1,))')


@pytest.mark.parametrize(("weights", "dtype"), [("0.25, 0.75", "f32"), ("0.3, 0.7", "f64")])
def test_interpolation_is_as_wide_as_exactness_needs(weights, dtype):
    found = outline(
        "%at = constant(i32[1, 2]{1, 2})",
        f"%by = constant(f32[1, 2]{{{weights}}})",
        "%v = resample(%a, %at, %by, %at, %by, axes=(2, 3))",
        QUANTIZED,
        steps=1,
    )
    assert f"resample {dtype}" in found and found.endswith("requantize u8")


def test_softmax_of_bytes_takes_its_exponentials_from_a_table():
    assert "softmax" not in outline("%y = softmax(%a, axis=3)")
    assert "softmax" in outline("%y = softmax(%sums, axis=3)")


def test_a_function_of_one_tensor_of_bytes_is_one_table():
    def gated(other):
        return outline(
            '%c = map(%a, function="sigmoid")',
            "%d = quantize(%c, %s, %z)",
            "%e = dequantize(%d, %s, %z)",
            f'%v = map(%e, {other}, function="mul")',
            QUANTIZED,
            steps=1,
        )

    assert gated("%a") == gated("%odd") == "lookup u8"
    assert gated("%b") == "lookup u8; mul i32; requantize u8"
    assert gated("%channels") == "lookup u8; requantize u8"


def test_a_table_is_reached_across_a_reshape_and_keeps_its_name():
    statements = '%c = map(%a, function="tanh")', "%v = reshape(%c, shape=(1, 1, 1, 32))"
    assert outline(*statements, QUANTIZED) == "lookup u8; reshape u8"
    assert rewritten('%v = map(%a, function="tanh")', QUANTIZED).outputs["y"].name == "y"


@pytest.mark.parametrize(
    "statements",
    [
        ['%v = map(%sums, %zero, function="max")'],
        ['%v = map(%a, %b, function="add")'],
        ['%v = map(%sums, %b, function="sub")'],
        ['%v = map(%odd, %a, function="sub")'],
        ["%mask = constant(f32[1, 2, 1, 1]{0.5, -1e9})", '%v = map(%a, %mask, function="add")'],
        ["%flip = constant(f32[1, 2, 1, 1]{-0.5, 0.5})", '%v = map(%a, %flip, function="mul")'],
    ],
)
def test_fixed_point_leaves_no_float(statements):
    graph = rewritten(*statements, QUANTIZED, by=in_fixed_point, steps=1)
    assert all(node.result.dtype.is_integer for node in graph.nodes if node.inputs)
    assert all(getattr(node.op, "rounding", "twice") == "twice" for node in graph.nodes)


def test_sides_too_far_apart_for_fixed_point_keep_their_default_arithmetic():
    found = outline(
        "%huge = constant(f32[1, 2, 1, 1]{0.03, 1e6})",
        "%c = dequantize(%x, %huge, %z)",
        '%v = map(%c, %b, function="add")',
        QUANTIZED,
        by=in_fixed_point,
        steps=1,
    )
    assert "add f32" in found
