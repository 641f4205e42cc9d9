"""`ek.quantize`: its file in onnxruntime, its report against figures worked out here."""

from dataclasses import astuple
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import edgekiln as ek
from tests.frontends.onnx_models import ints, model, node, random
from tests.writer.round_trip import in_onnxruntime, kinds

HOSTILE = "</title></svg><script>alert(1)</script>\" onload='x' &amp; \x1b[2J"


def convnet(shape=(1, 3, 8, 8), first="first"):
    nodes = [
        node("Conv", "x w1 b1", "a", name=first, pads=[1] * 4),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", name="second"),
        node("GlobalAveragePool", "c", "d"),
        node("Flatten", "d", "y"),
    ]
    weights = {"w1": random(8, 3, 3, 3), "b1": random(8), "w2": random(4, 8, 1, 1)}
    return model(nodes, {"x": shape}, weights)


def samples(count=8, shape=(1, 3, 8, 8), seed=0, gain=1.0):
    numbers = np.random.default_rng(seed)
    return ({"x": gain * numbers.random(shape, np.float32)} for _ in range(count))


def declared(path):
    dims = onnx.load(path).graph.input[0].type.tensor_type.shape.dim
    return [dim.dim_param or dim.dim_value for dim in dims]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "int8.onnx"


def error_between(source, path, feeds, name="y", part=...):
    exact, got = (
        np.concatenate([in_onnxruntime(file, inputs)[name][part].ravel() for inputs in feeds])
        for file in (source, path)
    )
    return np.linalg.norm(got - exact) / np.linalg.norm(exact)


@pytest.mark.filterwarnings("error")
def test_the_report_is_true_of_the_written_file(out):
    source, feeds = convnet(), list(samples(seed=1))
    labels = [in_onnxruntime(source, inputs)["y"].argmax() for inputs in feeds]
    labels[0] = labels[1] = (labels[0] + 1) % 4
    report = ek.quantize(source, samples(), out, evaluation=iter(feeds), labels=labels, threads=1)

    onnx.checker.check_model(out, full_check=True)
    assert kinds(onnx.load(out)).count("Conv") == 2 and "QuantizeLinear" in kinds(onnx.load(out))
    assert [(x.name, x.precision) for x in report.layers] == [("first", "int8"), ("second", "int8")]
    assert report.size == (source.ByteSize(), out.stat().st_size)
    assert astuple(report.score) == ("top-1", 0.75, 0.75, 8)
    (output,) = report.outputs
    assert 0 < output.error == pytest.approx(error_between(source, out, feeds), rel=0.05)
    assert output.error < 0.02 and not report.on_calibration_data


@pytest.mark.parametrize(("gain", "sign"), [(0.5, "spans only 50%"), (2.0, "'x'.* is clipped")])
def test_data_unlike_the_calibration_data_is_warned_of(out, gain, sign):
    with pytest.warns(UserWarning, match=sign):
        ek.quantize(convnet(), samples(), out, evaluation=samples(gain=gain), threads=1)


def test_a_sorted_stack_is_calibrated_from_all_over(out, tmp_path):
    stack = np.concatenate([x["x"] for gain in (0.1, 1) for x in samples(500, gain=gain)])
    np.save(tmp_path / "sorted.npy", stack)
    report = ek.quantize(convnet(), tmp_path / "sorted.npy", out, threads=1)
    assert report.calibration_samples == 500
    assert error_between(convnet(), out, list(samples(seed=1))) < 0.02


def test_labels_that_the_float_model_never_gives_are_warned_of(out):
    source, feeds = convnet(), list(samples())
    labels = [in_onnxruntime(source, inputs)["y"].argmin() for inputs in feeds]
    with pytest.warns(UserWarning, match="float model's top-1 is only 0.0%"):
        ek.quantize(source, feeds, out, labels=labels, threads=1)


@pytest.mark.parametrize("is_joined", [True, False])
def test_boxes_and_scores_in_one_output_are_judged_apart(out, is_joined):
    weights = abs(random(8, 9)) * np.float32(
        [8] * 4 + [1] * 5 if is_joined else [1e3] * 4 + [1] * 5
    )
    nodes, stored = [node("MatMul", "x w", "y")], {"w": weights}
    if is_joined:
        nodes = [node("MatMul", "x v", "a"), node("MatMul", "x w", "b")]
        nodes.append(node("Concat", "a b", "y", axis=2))
        stored = {"v": weights[:, :4], "w": weights[:, 4:]}
    source, feeds = model(nodes, {"x": (1, 20, 8)}, stored), list(samples(shape=(1, 20, 8)))
    boxes, scores = ek.quantize(source, feeds, out, threads=1).outputs
    assert (boxes.part, scores.part) == ("[:, :, 0:4]", "[:, :, 4:9]")
    expected = error_between(source, out, feeds, part=np.s_[:, :, 4:])
    assert scores.error == pytest.approx(expected, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_open_dimensions_stay_open_for_samples_of_many_shapes(out):
    source = convnet(("batch", 3, "height", 8))
    feeds = [*samples(3, (1, 3, 5, 8)), *samples(3, (1, 3, 9, 8))]
    ek.quantize(source, feeds, out, threads=1)
    assert declared(out) == ["batch", 3, "height", 8]
    assert error_between(source, out, list(samples(1, (7, 3, 30, 8)))) < 0.02
    assert ek.compile(out, threads=1).run(next(samples(1, (2, 3, 4, 8))))["y"].shape == (2, 4)


def test_a_dimension_that_cannot_stay_open_is_fixed_and_named(out):
    nodes = [node("Reshape", "x shape", "a"), node("MatMul", "a w", "y")]
    source = model(nodes, {"x": ("n", "length")}, {"shape": ints(0, 6), "w": random(6, 3)})
    with pytest.warns(UserWarning, match="'x' .* on axis 1, so the size there is fixed"):
        ek.quantize(source, samples(shape=(1, 6)), out, threads=1)
    assert declared(out) == ["n", 6]


def test_a_budget_keeps_layers_in_float_until_it_is_met(out):
    report = ek.quantize(convnet(), samples(), out, budget=0.001, threads=1)
    assert report.int8_share < 1 and report.outputs[0].error <= 1e-5


def test_scores_that_miss_the_budget_beside_boxes_are_warned_of(out):
    nodes = [node("Gemm", "x w b", "y")]
    stored = {"w": random(8, 6), "b": np.float32([1e4] * 4 + [0] * 2)}
    source, feeds = model(nodes, {"x": (1, 8)}, stored), samples(shape=(1, 8))
    with pytest.warns(UserWarning, match=r"'y\[:, 4:6\]' has an error of"):
        ek.quantize(source, feeds, out, budget=0.01, threads=1)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_names_stay_text(out, tmp_path):
    ek.quantize(convnet(first=HOSTILE), samples(), out, report=tmp_path / "r.html", threads=1)
    text = (tmp_path / "r.html").read_text("utf-8")
    page = Page(text)
    assert HOSTILE.replace("\x1b", "\\x1b") in page.text
    assert "svg" in page.tags and not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"onload", "src", "href"} and "url(" not in text


def never_read():
    pytest.fail("the data was read before the arguments were checked")
    yield


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "net.onnx"}, "one of the inputs"),
        ({"output": "link.onnx"}, "one of the inputs"),
        ({"report": "net.onnx"}, "one of the inputs"),
        ({"report": "int8.onnx"}, "cannot both"),
        ({"output": "missing/int8.onnx"}, "cannot write"),
        ({"output": "int8.tflite"}, "is an ONNX file"),
        ({"output": None}, "by its path"),
        ({"method": "best"}, "no method 'best'"),
        ({"budget": -1}, "from 0 to 100"),
        ({"budget": float("nan")}, "from 0 to 100"),
        ({"shapes": {"z": (1,)}}, "no input 'z'"),
        ({"calibration": []}, "no samples"),
        ({"calibration": [{"x": np.zeros((1, 3, 8, 8))}]}, "must be float32"),
        ({"calibration": samples(), "evaluation": samples(gain=np.nan)}, "item 0.*NaN"),
        ({"calibration": samples(2), "labels": [[0], [1, 2]]}, "one class index"),
        ({"calibration": samples(2), "labels": [0, 4], "threads": 1}, "classes are 0 to 3"),
    ],
)
def test_bad_arguments_are_refused_at_once(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    onnx.save(convnet(), "net.onnx")
    (tmp_path / "link.onnx").symlink_to("net.onnx")
    with pytest.raises(ek.InputError, match=message):
        ek.quantize("net.onnx", **{"calibration": never_read(), "output": "int8.onnx"} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.onnx", "net.onnx"]
