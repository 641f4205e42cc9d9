"""What the Paddle front end makes of whole files: sound, unsupported, damaged and published."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import edgekiln as ek
from benchmarks.files import CORPUS
from edgekiln.api.job import Job
from edgekiln.errors import ModelError, UnsupportedError
from edgekiln.frontends import paddle
from edgekiln.frontends.paddle.pdmodel import RENAMED
from edgekiln.passes import pipeline, run_passes
from tests.frontends.paddle_models import (
    Pdmodel,
    Pir,
    assert_all_match,
    convnet,
    convnet_in_pir,
    parameters,
    random,
    run_openvino,
)
from tests.harness import need

BOTH = pytest.mark.parametrize("program", [convnet(), convnet_in_pir()], ids=["pdmodel", "json"])


def refusals(program):
    with pytest.raises(UnsupportedError) as caught:
        program.evaluate()
    return caught.value.refusals


def test_one_compile_serves_a_range_of_shapes(tmp_path):
    path = convnet(shape=(-1, 3, -1, 8)).save(tmp_path / "m")
    model = ek.compile(path, {"x0": (range(1, 4), 3, range(4, 13), 8)}, threads=1)
    for x in random(1, 3, 5, 8), random(3, 3, 12, 8):
        assert_all_match(model.run({"x0": x}).values(), run_openvino(path, {"x0": x}))


def test_a_small_input_may_decide_a_shape(tmp_path):
    p = Pdmodel()
    p.fetch(p.op("reshape2", X=p.input(random(2, 6)), Shape=p.input(np.int32([4, 3]))))
    (y,) = ek.compile(p.save(tmp_path / "m"), threads=1).run(p.feeds).values()
    np.testing.assert_array_equal(y, random(2, 6).reshape(4, 3))


def test_every_unsupported_node_is_named():
    p = Pdmodel()
    x = p.input(random(1, 2, 4, 4))
    unknown = p.op("generate_proposals_v2", X=x)
    later = p.op("roi_align", X=p.op("relu", X=unknown))
    training = p.op("dropout", X=x, dropout_prob=0.5, is_test=False)
    fused = p.op("relu", X=x, fuse_activation="gelu")
    extra = p.op("relu", X=x, ResidualData=x)
    found = refusals(p.fetch(later, training, fused, extra))
    assert [x.node for x in found] == [unknown, later, training, fused, extra]
    assert [x.op for x in found[:2]] == ["generate_proposals_v2", "roi_align"]
    for refusal, word in zip(found[2:], ["eval()", "fuse_activation", "ResidualData"], strict=True):
        assert word in refusal.reason


def test_unsupported_nodes_are_found_before_shapes_are_known():
    p = Pdmodel()
    p.fetch(p.op("roi_align", X=p.input(random(2), (-1,))))
    with pytest.raises(UnsupportedError, match="roi_align"):
        p.load()


def test_unsupported_nodes_are_found_in_branches_that_cannot_be_built():
    p, vector = Pir(), ("f32", 1)
    x = p.input(random(1))
    regions = [p.region(lambda f=f: [p.op(f, [x], vector)]) for f in ("exp", "digamma")]
    p.fetch(p.op("if", [p.op("is_empty", [x], ("bool",))], vector, regions=regions))
    assert [x.op for x in refusals(p)] == ["is_empty", "digamma"]


def test_an_input_of_another_type_and_a_result_for_training_are_refused():
    p = Pdmodel()
    complex = p.input(np.zeros(2, np.complex64))
    p.op("dropout", "Out Mask", X=p.input(random(2)), dropout_prob=0.5, is_test=True)
    first, second = refusals(p.fetch(complex, p.results[1]))
    assert (first.node, first.op) == ("x0", "input")
    assert "dropout gives for training" in second.reason


@BOTH
def test_the_weights_must_be_the_models_own(program):
    own = program.weights
    for weights, problem in [
        (None, "weights are missing"),
        (parameters(own)[:-1], "cut short"),
        (parameters({"w0": own["w0"]}), "cut short"),
        (parameters(own | {"w2": random(1)}), "more than the 2 tensors"),
        (parameters(own | {"w1": random(2, 2)}), r"float32\[2, 2\] where 'w1' is float32\[4\]"),
        (parameters(own | {"w1": np.int32([1, 2, 3, 4])}), "another model"),
        (b"\1" + parameters(own)[1:], "damaged"),
    ]:
        with pytest.raises(ModelError, match=problem):
            paddle.load(program.encoded(), weights)


@BOTH
def test_a_program_that_is_cut_short_is_refused(program):
    data = program.encoded()
    for length in range(0, len(data) - 8, 7):
        with pytest.raises(ModelError):
            paddle.load(data[:length], parameters(program.weights))


@BOTH
@pytest.mark.seeds(1)
def test_any_damage_gives_a_graph_or_a_refusal(program, seed):
    generator, graphs = np.random.default_rng(seed), []
    for _ in range(400):
        files = [bytearray(program.encoded()), bytearray(parameters(program.weights))]
        damaged = files[int(generator.random() < 0.1)]
        damaged[generator.integers(len(damaged))] ^= 1 << generator.integers(8)
        with suppress(ek.Error):
            graphs.append(paddle.load(*map(bytes, files)).to_graph({"x0": (2, 3, 8, 8)}))
    assert 0 < len(graphs) < 300


@pytest.mark.parametrize("text", ["{}", "[]", '{"base_code": 1}', '{"a":' * 100_000])
def test_other_json_is_refused(text):
    with pytest.raises(ModelError, match="damaged"):
        paddle.load(text.encode(), None)


def test_a_result_must_have_the_type_that_the_file_declares():
    p = Pir()
    p.fetch(p.op("relu", [p.input(random(3))], ("f32", 3, 1)))
    with pytest.raises(ModelError, match=r"relu.*declares float32\[3, 1\]"):
        p.evaluate()


def test_the_manual_lists_the_operators():
    page = (Path(__file__).parents[2] / "docs" / "paddle.md").read_text()
    current, _, older = page.partition("\n## Operators")[2].partition("\n### ")
    listed = current.partition("\n\n`")[2]
    assert re.findall(r"(\w+)`", listed) == paddle.supported_ops()
    assert re.findall(r"`(\w+)`", older.partition("\n\n")[2]) == sorted(RENAMED)
    assert set(RENAMED.values()) <= set(paddle.supported_ops())


def published(suffix):
    need((path := CORPUS / "models" / f"ppocr_v2_cls{suffix}").exists(), f"{path} is missing")
    return path


@pytest.mark.slow
def test_a_published_model_matches_openvino():
    path, feeds = published(".pdmodel"), {"x": random(2, 3, 48, 192).clip(-1, 1)}
    assert_all_match(ek.compile(path, threads=1).run(feeds).values(), run_openvino(path, feeds))


@pytest.mark.slow
def test_a_published_model_is_scheduled_like_its_onnx_twin():
    def kernels(suffix):
        job = Job.of(published(suffix), {"x": (1, 3, 48, 192)}, 1, "host")
        graph = run_passes(job.graph(), pipeline(job.target, job.choices, 1))
        return [
            ([type(x.op) for x in node.op.body.nodes], [x.type for x in node.results])
            for node in graph.nodes
            if hasattr(node.op, "body")
        ]

    assert kernels(".pdmodel") == kernels(".onnx") != []
