"""An OpenVINO model's names and shapes, and what is refused."""

import json
import random
import re
import subprocess
import sys

import numpy as np
import pytest

import edgekiln as ek
from edgekiln.cli import main
from edgekiln.errors import ValuesNeeded
from edgekiln.frontends import openvino
from tests.frontends.openvino_cases import CASES, made
from tests.frontends.openvino_models import (
    Maker,
    assert_same,
    core,
    graph_of,
    i64,
    loaded,
    op,
    ov,
    run_openvino,
    run_reference,
    saved,
    written,
)


def layer(m):
    return op.relu(op.convolution(m.x(1, 2, 6, 6), m.w(3, 2, 3, 3), [1, 1], [0, 0], [0, 0], [1, 1]))


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text(), count=1, flags=re.DOTALL)
    assert count
    path.write_text(text)


@pytest.mark.parametrize("version", [10, 11])
def test_ports_are_named_ordered_and_typed_as_in_openvino(version, tmp_path):
    m = Maker()
    x, y = m.x(2, 4), m.given(m.normal(2, 4).astype(np.float16))
    x.output(0).set_names({"z", "with, comma"})
    y.set_friendly_name("its layer")
    halves = op.split(x + op.convert(y, "f32"), i64(1), 2, name="halves")
    model = m.model([halves, op.abs(y), op.convert(x, "i64", name="zzz"), op.convert(x, "u8")])
    model.output(2).add_names({"another"})
    path = saved(ov.Model(model.results[::-1], [y, x]), tmp_path)
    edit(path, 'version="11"', f'version="{version}"')
    theirs = core().read_model(path).inputs
    ports = [(x.any_name, x.element_type.to_dtype()) for x in theirs]
    assert [(x.name, x.dtype.numpy) for x in loaded(path).inputs] == ports
    feeds = {name: m.uniform(0, 9, 2, 4).astype(dtype) for name, dtype in ports}
    assert_same(run_reference(path, feeds), run_openvino(path, feeds))


def test_a_tensor_without_a_name_goes_by_its_layers(tmp_path):
    x = op.parameter([3], np.float32, name="in")
    path = saved(ov.Model([op.relu(x, name="out")], [x]), tmp_path)
    path.write_text(re.sub(r' (output_)?names="[^"]*"', "", path.read_text()))
    assert ek.compile(path.read_bytes()).run({"in": np.float32([-1, 0, 2])})["out"].tolist() == [
        0,
        0,
        2,
    ]


def flattening(m):
    """Shape arithmetic as exporters write it, on a bounded batch and an open height."""
    x = m.given(m.normal(2, 3, 4, 2), ov.PartialShape("[1..4,3,?,2]"))
    batch, height = (op.gather(op.shape_of(x, "i32"), i64([axis]), i64(0)) for axis in (0, 2))
    shape = op.concat(
        [
            batch,
            height * op.constant([6], np.int32) / op.constant([2], np.int32),
            op.constant([-1], np.int32),
        ],
        0,
    )
    return op.reshape(x, shape, False) * op.convert(height, "f32")


def test_one_compile_serves_open_and_bounded_dimensions(tmp_path):
    path, _ = written(flattening, tmp_path)
    assert loaded(path).inputs[0].shape == (None, 3, None, 2)
    compiled = ek.compile(path, {"x0": (range(1, 5), 3, range(1, 9), 2)}, threads=1)
    for shape in (1, 3, 8, 2), (4, 3, 1, 2):
        feeds = {"x0": Maker().normal(*shape)}
        assert_same(compiled.run(feeds), run_openvino(path, feeds))
    with pytest.raises(ek.InputError, match=r"axis 0 of input 'x0' must have a size in 1\.\.4"):
        ek.compile(path, {"x0": (5, 3, 1, 2)})


@pytest.mark.parametrize(
    ("text", "shape", "default"),
    [("[...]", None, None), ("[..7,2]", (None, 2), (7, 2)), ("[3..,2]", (None, 2), None)],
)
def test_what_an_input_declares(text, shape, default, tmp_path):
    path, feeds = written(
        lambda m: op.abs(m.given(m.normal(4, 2), ov.PartialShape(text))), tmp_path
    )
    (x,) = loaded(path).inputs
    assert (x.shape, x.default) == (shape, default)
    np.testing.assert_array_equal(run_reference(path, feeds)["y0"], abs(feeds["x0"]))


def test_a_shape_that_is_an_input_waits_for_its_value(tmp_path):
    path, feeds = written(lambda m: op.reshape(m.x(6), m.given([3, 2]), False), tmp_path)
    with pytest.raises(ValuesNeeded):
        graph_of(path, feeds)
    assert_same(ek.compile(path).run(feeds), run_openvino(path, feeds))


def test_layers_may_come_in_any_order(tmp_path):
    path, feeds = written(layer, tmp_path)
    expected, text = run_openvino(path, feeds), path.read_text()
    layers = re.findall(r"<layer .*?</layer>", text, re.DOTALL)
    edit(path, "<layers>.*</layers>", f"<layers>{''.join(layers[::-1])}</layers>")
    assert_same(run_reference(path, feeds), expected)


def test_every_unsupported_layer_is_listed(tmp_path):
    def build(m):
        first = op.inverse(m.x(3, 3), name="first")
        second = op.search_sorted(op.relu(first), m.x(3, 3), name="second")
        third = op.lrn(m.x(1, 2, 4, 4), i64([2, 3]), 1.0, 1.0, 1.0, 3, name="third")
        return [second, third, made(1, "Abs", m.x(2)), *CASES["if-False"](m)]

    path, _ = written(build, tmp_path)
    edit(
        path,
        r'name="\w+" type="Abs" version="opset1"',
        'name="fourth" type="Abs" version="opset99"',
    )
    edit(path, r'name="\w+" type="Exp"', 'name="nested" type="Custom"')
    with pytest.raises(ek.UnsupportedError) as caught:
        ek.compile(path)
    named = {(x.node, x.op) for x in caught.value.refusals if x.op != "If"}
    assert named == {
        ("first", "Inverse"),
        ("second", "SearchSorted"),
        ("third", "LRN"),
        ("fourth", "Abs"),
        ("nested", "Custom"),
    }


def test_inspect_lists_the_ports_of_a_model_that_is_refused(tmp_path, capsys):
    m = Maker()
    x = m.given(m.normal(2, 3, 3), [ov.Dimension(1, 8), ov.Dimension(), ov.Dimension(3)])
    odd = op.parameter([2], ov.Type.bf16, name="odd")
    m.parameters.append(odd)
    path = saved(m.model([op.inverse(x), op.is_nan(odd), op.abs(odd)]), tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", str(path), "--json"])
    report = json.loads(capsys.readouterr().out)
    inputs, outputs = ([list(x.values()) for x in report[side]] for side in ("inputs", "outputs"))
    assert inputs == [["x0", "float32", ["1..8", None, 3]], ["odd", "bf16", [2]]]
    assert outputs == [
        ["y0", "float32", [None, None, 3]],
        ["y1", "bool", [2]],
        ["y2", "bf16", [2]],
    ]


def test_a_coefficient_that_openvino_would_ignore_is_refused(tmp_path):
    def build(m):
        return op.interpolate(m.x(1, 1, 4, 4), i64([1, 1, 6, 6]), "bicubic_pillow", "sizes")

    with pytest.raises(ek.UnsupportedError, match="cube_coeff"):
        graph_of(*written(build, tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</net>", "", "not well-formed XML"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a "b">]><net ', "DOCTYPE"),
        ('version="1.0"', 'version="1.0" encoding="nothing"', "not well-formed XML"),
        ("<net .*", "<svg/>", "its root is <svg>"),
        ('version="11"', 'version="7"', "IR version 7"),
        ('<layer id="1"', '<layer id="0"', "another layer has its id"),
        ("<edge [^>]*>", "", "no edge enters port"),
        ("(<edge [^>]*>)", r"\1\1", "two edges enter"),
        ('from-layer="0"', 'from-layer="77"', "layer 77, which is no output"),
        ('from-layer="0" from-port="0"', 'from-layer="3" from-port="1"', "depends on itself"),
        ('type="Result"', 'type="ReLU"', "no outputs"),
        ('shape="1,2,6,6"', 'shape="1,2,6,-6"', "the dimension -6"),
        ('shape="1,2,6,6"', 'shape="1,2,999999,999999"', "exceeds the limit"),
        ('shape="3, 2, 3, 3"', 'shape="3, 2, 3, 4"', "216 bytes are not those of"),
        ('offset="0"', 'offset="-4"', "negative"),
        ('offset="0"', 'offset="4"', "cut short"),
        ('strides="1, 1"', 'strides="1, x"', "'strides' must be a list of integers"),
        ('strides="1, 1"', 'strides="0, 1"', "under 1"),
        ('strides="1, 1"', 'strides="2, 1"', r"not \[1, 3, 4, 4\]"),
        ('auto_pad="explicit"', 'auto_pad="sideways"', "not one of"),
    ],
)
def test_a_damaged_file_is_explained(old, new, message, tmp_path):
    path, _ = written(layer, tmp_path)
    edit(path, old, new)
    with pytest.raises(ek.ModelError, match=message):
        ek.compile(path)


def test_weights_must_be_the_models_own(tmp_path):
    path, _ = written(layer, tmp_path)
    weights = path.with_suffix(".bin").read_bytes()
    for other, message in (weights[:-1], "cut short"), (weights * 2, "another model or precision"):
        path.with_suffix(".bin").write_bytes(other)
        with pytest.raises(ek.ModelError, match=message):
            ek.compile(path)
    path.with_suffix(".bin").unlink()
    for model in path, path.read_bytes():
        with pytest.raises(ek.ModelError, match="its weights are missing"):
            ek.compile(model)


ODD_TEXTS = [
    "",
    "0",
    "1",
    "2",
    "-1",
    "-3",
    "99",
    "1,1",
    "2000000000000",
    "nan",
    "inf",
    "x",
    "i32",
    "true",
]


def damaged(text, weights, numbers):
    """With another value for an attribute, another source for an edge, or another constant."""
    if weights and numbers.random() < 0.3:
        place = numbers.randrange(len(weights)) // 8 * 8
        # A size within the limits, such as 2**31, would really be allocated.
        number = np.int64(numbers.choice([0, 1, -1, -9, 77, 2**40, 2**62])).tobytes()
        return text, (weights[:place] + number + weights[place + 8 :])[: len(weights)]
    spots = list(re.finditer(r'(?<!name=")(?<!precision=")(?<==")[^"]*', text))
    spot = numbers.choice(spots)
    return text[: spot.start()] + numbers.choice(ODD_TEXTS) + text[spot.end() :], weights


@pytest.mark.seeds(1)
def test_a_model_that_is_damaged_at_random_is_imported_or_refused(seed, tmp_path):
    numbers, refused = random.Random(seed), 0
    for name in numbers.sample(sorted(CASES), 25):
        path, feeds = written(CASES[name], tmp_path)
        # Without the shapes that the file repeats, damage gets further.
        text = re.sub(r"<dim>.*?</dim>", "", path.read_text())
        for _ in range(20):
            xml, weights = damaged(text, path.with_suffix(".bin").read_bytes(), numbers)
            try:
                model = openvino.load(xml.encode(), weights)
                model.to_graph(
                    {
                        x.name: x.default or feeds[x.name].shape
                        for x in model.inputs
                        if x.default or x.name in feeds
                    }
                )
            except ek.Error:
                refused += 1
    assert 0 < refused < 25 * 20


def test_the_front_end_does_not_import_openvino():
    script = "import sys, edgekiln.frontends.openvino; print('openvino' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
