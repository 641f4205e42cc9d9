"""Small models that OpenVINO builds, writes and runs, to compare with."""

import functools
import importlib.util

import numpy as np

import edgekiln as ek
from edgekiln import ir, ops
from edgekiln.frontends import openvino as front_end
from edgekiln.passes import in_integers
from tests.harness import assert_matches, need

need(importlib.util.find_spec("openvino"), "OpenVINO is not installed", whole_module=True)

import openvino as ov  # noqa: E402
from openvino import opset16 as op  # noqa: E402

_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
# Its own integer kernels round and saturate in ways that depend on the CPU.
_SETTINGS |= {"LP_TRANSFORMS_MODE": "NO", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}

core = functools.cache(ov.Core)


class Maker:
    """Makes a model's inputs and constants, and remembers what to feed."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.parameters, self.feeds = [], {}

    def given(self, array, shape=None):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = array = np.asarray(array)
        self.parameters.append(
            op.parameter(array.shape if shape is None else shape, array.dtype, name=name)
        )
        self.parameters[-1].output(0).set_names({name})
        return self.parameters[-1]

    def normal(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def uniform(self, low, high, *shape):
        return np.asarray(self.random.uniform(low, high, shape), np.float32)

    def whole(self, low, high, *shape, dtype=np.int32):
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def x(self, *shape):
        return self.given(self.normal(*shape))

    def positive(self, *shape):
        return self.given(self.uniform(0.1, 0.9, *shape))

    def ints(self, low, high, *shape, dtype=np.int32):
        return self.given(self.whole(low, high, *shape, dtype=dtype))

    def bools(self, *shape):
        return self.given(self.normal(*shape) > 0)

    def w(self, *shape):
        return op.constant(self.normal(*shape))

    def model(self, built):
        nodes = built if isinstance(built, list) else [built]
        outputs = [y for x in nodes for y in (x.outputs() if isinstance(x, ov.Node) else [x])]
        for number, output in enumerate(outputs):
            output.add_names({f"y{number}"})
        return ov.Model(outputs, self.parameters)


def f32(value):
    return op.constant(np.array(value, np.float32))


def i64(value):
    return op.constant(np.array(value, np.int64))


def saved(model, folder, *, compress=False):
    ov.save_model(model, folder / "model.xml", compress_to_fp16=compress)
    return folder / "model.xml"


def written(build, folder, seed=0, **options):
    """The file of the model that `build` makes with a `Maker`, and its feeds."""
    maker = Maker(seed)
    return saved(maker.model(build(maker)), folder, **options), maker.feeds


def run_openvino(path, feeds):
    model = core().read_model(path)
    results = core().compile_model(model, "CPU", _SETTINGS)(feeds)
    return dict(zip((y.any_name for y in model.outputs), results.values(), strict=True))


def loaded(path):
    return front_end.load(path.read_bytes(), path.with_suffix(".bin").read_bytes())


def graph_of(path, feeds):
    return loaded(path).to_graph({name: x.shape for name, x in feeds.items()})


def contractions(path, feeds):
    """The type in which each convolution or matrix product takes its data."""
    nodes = in_integers(graph_of(path, feeds)).nodes
    return [node.inputs[0].dtype for node in nodes if isinstance(node.op, ops.Conv | ops.MatMul)]


def run_reference(path, feeds):
    graph = graph_of(path, feeds)
    return ir.evaluate(graph, [feeds[x.name] for x in graph.inputs])


def run_compiled(path, feeds, shapes=None):
    return ek.compile(path, shapes, threads=1).run(feeds)


def assert_same(outputs, expected):
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        assert_matches(outputs[name], array, name)


def check(build, folder, seed=0, *, run=run_reference, **options):
    path, feeds = written(build, folder, seed, **options)
    assert_same(run(path, feeds), run_openvino(path, feeds))
    return path, feeds
