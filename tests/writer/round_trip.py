"""Writes a graph, and runs the file in onnxruntime and through our own front end."""

import onnx
import onnxruntime

from edgekiln import ir
from edgekiln.frontends import onnx as front_end
from edgekiln.passes import run_passes
from edgekiln.passes.pipeline import SIMPLIFYING
from edgekiln.writer import to_onnx
from tests.harness import assert_matches


def simplified(graph):
    return run_passes(graph, SIMPLIFYING)


def written(graph, **options):
    model = to_onnx(graph, **options)
    onnx.checker.check_model(model, full_check=True)
    assert [x.name for x in model.graph.input] == [x.name for x in graph.inputs]
    assert [y.name for y in model.graph.output] == list(graph.outputs)
    return model


def kinds(model):
    return [node.op_type for node in model.graph.node]


def session(model, optimised=False, **settings):
    """Unoptimised, since onnxruntime's fused int8 kernels saturate on some CPUs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in settings.items():
        setattr(options, name, value)
    is_proto = isinstance(model, onnx.ModelProto)
    return onnxruntime.InferenceSession(model.SerializeToString() if is_proto else model, options)


def in_onnxruntime(model, inputs):
    running = session(model)
    names = [y.name for y in running.get_outputs()]
    return dict(zip(names, running.run(None, inputs), strict=True))


def read_back(model, shapes):
    return front_end.load(model.SerializeToString(), None).to_graph(shapes)


def assert_all_match(actual, expected, **tolerances):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert_matches(actual[name], array, name, **tolerances)


def check(graph, *array_lists, in_peer=True, **tolerances):
    """Assert that the file means what the graph does, for each list of inputs. Returns the file."""
    model = written(graph)
    again = read_back(model, {x.name: x.shape for x in graph.inputs})
    for arrays in array_lists:
        expected = ir.evaluate(graph, arrays)
        assert_all_match(ir.evaluate(again, arrays), expected, **tolerances)
        if in_peer:
            inputs = {x.name: array for x, array in zip(graph.inputs, arrays, strict=True)}
            assert_all_match(in_onnxruntime(model, inputs), expected, **tolerances)
    return model


def check_sketch(sketch, *sizes, **options):
    return check(sketch.graph(), *map(sketch.arrays, sizes or [None]), **options)
