"""Each rewrite as IR before and after, beside a near miss that must stay as it is."""

import re
import textwrap

import numpy as np
import pytest

from edgekiln import CompilerError, ir, ops
from edgekiln.passes import PORTABLE, Pass, run_passes


def simplified(text, until="simplify"):
    """The statements left, without types and names, after checking that the meaning is kept."""
    before = ir.parse(textwrap.dedent(text))
    count = [each.name for each in PORTABLE].index(until) + 1
    after = run_passes(before, PORTABLE[:count])
    numbers = np.random.default_rng(0)
    arrays = [numbers.standard_normal(x.shape).astype(x.dtype.numpy) * 9 for x in before.inputs]
    expected = ir.evaluate(before, arrays)
    for name, actual in ir.evaluate(after, arrays).items():
        np.testing.assert_allclose(actual, expected[name], rtol=1e-5, atol=1e-4)
    return "; ".join(_statement(node) for node in after.nodes if node.inputs)


def _statement(node):
    constants = [x.constant for x in node.inputs if x.constant is not None]
    name = node.op.function if isinstance(node.op, ops.Map) else node.op.mnemonic
    return " ".join([name, *(f"{number:g}" for data in constants for number in data.flat)])


def test_constants_fold_through_shape_ops():
    text = """
        graph(%x: f32[2]) {
          %a = constant(f32[1, 2]{1.0, 2.0})
          %b = constant(f32[1, 2]{3.0, 4.0})
          %c = map(%a, %b, function="mul")
          %d = reshape(%c, shape=(2,))
          %y = map(%x, %d, function="add")
          return %y
        }"""
    assert simplified(text) == "add 3 8"


def test_duplicates_merge_and_dead_code_goes():
    text = """
        graph(%x: f32[4]) {
          %a = map(%x, function="tanh")
          %b = map(%x, function="tanh")
          %c = map(%x, function="erf")
          %dead = map(%x, function="exp")
          %d = map(%a, %b, function="mul")
          %y = map(%d, %c, function="add")
          return %y
        }"""
    assert simplified(text) == "tanh; erf; mul; add"


def test_constants_that_differ_only_in_sign_of_zero_stay_apart():
    text = """
        graph(%x: f32[4]) {
          %plus = constant(f32[1]{0.0})
          %minus = constant(f32[1]{-0.0})
          %a = map(%x, %plus, function="div")
          %b = map(%x, %minus, function="div")
          return %a, %b
        }"""
    assert simplified(text) == "div 0; div -0"


def test_no_ops_vanish():
    text = """
        graph(%x: f32[2, 1]) {
          %one = constant(f32[1, 1]{1.0})
          %a = map(%x, %one, function="mul")
          %b = reshape(%a, shape=(2, 1))
          %c = transpose(%b, order=(0, 1))
          %d = slice(%c, axis=0, start=0, count=2)
          %e = reduce(%d, kind="sum", axes=(1,))
          %f = concat(%e, axis=0)
          %g = pad(%f, before=(0, 0), after=(0, 0))
          %y = cast(%g, dtype=f32)
          return %y
        }"""
    assert simplified(text) == ""


def test_ops_that_keep_the_shape_but_move_data_stay():
    text = """
        graph(%x: f32[2, 2]) {
          %a = transpose(%x, order=(1, 0))
          %y = slice(%a, axis=0, start=1, count=2, step=-1)
          return %y
        }"""
    assert simplified(text) == "transpose; slice"


def test_scales_and_shifts_collapse():
    text = """
        graph(%x: f32[4]) {
          %two = constant(f32[1]{2.0})
          %four = constant(f32[1]{4.0})
          %a = map(%four, %x, function="mul")
          %b = map(%a, %two, function="sub")
          %c = map(%b, %two, function="div")
          %y = map(%c, %four, function="add")
          return %y
        }"""
    assert simplified(text) == "mul 2; add 3"


def test_scales_whose_product_would_overflow_stay_apart():
    text = """
        graph(%x: f32[4]) {
          %tiny = constant(f32[1]{1e-30})
          %a = map(%x, %tiny, function="mul")
          %y = map(%a, %tiny, function="mul")
          return %y
        }"""
    assert simplified(text) == "mul 1e-30; mul 1e-30"


@pytest.mark.parametrize("step", ['map(%a, function="floor")', "cast(%a, dtype=i32)"])
def test_a_division_before_a_step_function_stays_exact(step):
    text = f"""
        graph(%x: f32[4]) {{
          %c = constant(f32[1]{{41.0}})
          %d = map(%x, %c, function="div")
          %e = concat(%d, %x, axis=0)
          %a, %b = split(%e, axis=0, sizes=(5, 3))
          %y = {step}
          return %y
        }}"""
    assert simplified(text).startswith("div 41;")


def test_rounding_by_a_large_shift_stays():
    text = """
        graph(%x: f32[4]) {
          %c = constant(f32[1]{12582912.0})
          %a = map(%x, %c, function="add")
          %y = map(%a, %c, function="sub")
          return %y
        }"""
    assert simplified(text).count("add") == 2


def test_broadcasts_become_implicit():
    text = """
        graph(%x: f32[2, 3], %row: f32[1, 3]) {
          %same = constant(f32[2, 3]{1.0, 2.0, 3.0, 1.0, 2.0, 3.0})
          %a = broadcast(%row, shape=(2, 3))
          %b = map(%a, %same, function="max")
          %y = map(%x, %b, function="mul")
          return %y
        }"""
    assert simplified(text) == "max 1 2 3; mul"


BATCH_NORM = """
    graph(%x: f32[1, 1, 2, 2]) {{
      %w = constant(f32[2, 1, 1, 1]{{1.0, 2.0}})
      %bias = constant(f32[1, 2, 1, 1]{{1.0, -1.0}})
      %scale = constant(f32[{scale_shape}]{{3.0, 5.0}})
      %a = conv(%x, %w, size=(1, 1)) from("conv")
      %b = map(%a, %bias, function="add") from("conv")
      %c = map(%b, %scale, function="mul") from("norm")
      %y = map(%c, %bias, function="add") from("norm")
      return {outputs}
    }}"""


def test_batch_norm_folds_into_the_weights():
    text = BATCH_NORM.format(scale_shape="1, 2, 1, 1", outputs="%y")
    assert simplified(text) == "conv 3 10; add 4 -6"
    conv, add = (node for node in run_passes(ir.parse(text), PORTABLE).nodes if node.inputs)
    assert conv.origins[0] == "conv" and "norm" in add.origins
    assert (conv.result.name, add.result.name) == ("", "y"), "only equal tensors keep a name"


def test_a_scale_along_another_axis_stays_out_of_the_weights():
    text = BATCH_NORM.format(scale_shape="1, 1, 1, 2", outputs="%y")
    assert simplified(text).startswith("conv 1 2; mul 3 5")


def test_a_convolution_that_others_read_is_not_repeated():
    text = BATCH_NORM.format(scale_shape="1, 2, 1, 1", outputs="%y, %a")
    assert simplified(text).count("conv") == 1


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("0.0", "sum", "pool"),
        ("-inf", "max", "pool"),
        ("0.0", "max", "pad; pool"),
        ("1.0", "sum", "pad; pool"),
    ],
)
def test_padding_folds_only_where_the_window_would_ignore_it(value, kind, expected):
    text = f"""
        graph(%x: f32[1, 2, 4, 5]) {{
          %a = pad(%x, before=(0, 0, 1, 0), after=(0, 0, 0, 1), value={value})
          %y = pool(%a, size=(2, 2), kind="{kind}")
          return %y
        }}"""
    assert simplified(text) == expected


def test_transposes_around_channel_last_ops_cancel():
    text = """
        graph(%x: f32[1, 2, 3, 4]) {
          %bias = constant(f32[1, 1, 1, 2]{1.0, 2.0})
          %a = pool(%x, size=(2, 2), kind="max")
          %b = transpose(%a, order=(0, 2, 3, 1))
          %c = map(%b, %bias, function="add")
          %d = map(%c, function="sigmoid")
          %e = map(%c, %d, function="mul")
          %f = pad(%e, before=(0, 1, 1, 0), after=(0, 0, 0, 0))
          %g = transpose(%f, order=(0, 3, 1, 2))
          %y = pool(%g, size=(2, 2), kind="sum")
          return %y
        }"""
    assert simplified(text) == "pool; add 1 2; sigmoid; mul; pool"


def test_a_bias_stays_a_constant_when_the_batch_varies():
    text = """
        symbol n in 1..4
        graph(%x: f32[n, 2, 3, 4]) {
          %bias = constant(f32[1, 1, 1, 2]{1.0, 2.0})
          %a = pool(%x, size=(2, 2), kind="max")
          %b = transpose(%a, order=(0, 2, 3, 1))
          %c = map(%b, %bias, function="add")
          %y = transpose(%c, order=(0, 3, 1, 2))
          return %y
        }"""
    after = run_passes(ir.parse(textwrap.dedent(text)), PORTABLE)
    assert [_statement(node) for node in after.nodes if node.inputs] == ["pool", "add 1 2"]


def test_splits_and_pads_lower_to_views_and_concatenations():
    text = """
        graph(%x: f32[5]) {
          %a, %b = split(%x, axis=0, sizes=(2, 3))
          %y = pad(%b, before=(1,), after=(2,), value=7.0)
          return %a, %y
        }"""
    assert simplified(text, until="lower") == "slice; slice; concat 7 7 7"


@pytest.mark.parametrize(("addend", "expected"), [("%c", "fma 2"), ("%x", "mul; add")])
def test_only_a_constant_makes_a_fused_multiply_add(addend, expected):
    text = f"""
        graph(%x: f32[4]) {{
          %c = constant(f32[1]{{2.0}})
          %a = map(%x, %x, function="mul")
          %y = map(%a, {addend}, function="add")
          return %y
        }}"""
    assert simplified(text, until="lower") == expected


def test_the_manager_shows_each_pass_and_blames_a_faulty_one():
    graph = ir.parse('graph(%x: f32[4]) {\n%y = map(%x, function="exp")\nreturn %y\n}')
    dumps = {}
    run_passes(graph, PORTABLE, lambda name, result: dumps.update({name: ir.to_text(result)}))
    assert list(dumps) == [each.name for each in PORTABLE]
    assert all(ir.to_text(ir.parse(text)) == text for text in dumps.values())

    faulty = Pass("forgetful", lambda g: ir.Graph(g.inputs, (), g.outputs))
    with pytest.raises(CompilerError, match=re.escape("pass forgetful made an invalid graph")):
        run_passes(graph, [faulty])
