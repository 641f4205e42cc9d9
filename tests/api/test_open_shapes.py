"""What the plans of a model with open dimensions have in common."""

import gc
import warnings

import pytest

import edgekiln as ek
from edgekiln.backends.cpu import native
from edgekiln.runtime import Executable
from tests.frontends.onnx_models import assert_same, model, node, random, run_onnxruntime


@pytest.fixture
def proto(request):
    """Its own weights for each test, so that none finds another's plans in the cache."""
    nodes = [
        node("Conv", "x filters", "a", pads=[1, 1, 1, 1]),
        node("GlobalAveragePool", "a", "b"),
        node("Flatten", "b", "c"),
        node("MatMul", "c matrix", "y"),
    ]
    seed = len(request.node.name)
    weights = {"filters": random(200, 40, 3, 3) / 20, "matrix": random(200, 300, seed=seed) / 15}
    return model(nodes, {"x": (1, 40, "height", "width")}, weights)


def check(compiled, proto, side):
    x = random(1, 40, side, side)
    assert_same(compiled.run({"x": x}).values(), run_onnxruntime(proto, {"x": x}))


def plans():
    gc.collect()
    return {item for item in gc.get_objects() if type(item) is Executable}


def test_plans_are_bounded_share_their_weights_and_warn_once(proto):
    before, compiled = plans(), ek.compile(proto)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for side in [*range(1, 11), 30, 1]:
            check(compiled, proto, side)
    (warning,) = caught
    assert "range(" in str(warning.message) and warning.filename == __file__

    kept = plans() - before
    weights = {c.ctypes.data: c.nbytes for plan in kept for c in plan.weights.constants}
    assert len(kept) == 8
    *small, _product, _convolution = sorted(weights.values())
    assert sum(small) < 4096


def test_a_kernel_that_two_shapes_have_in_common_is_compiled_once(proto, monkeypatch):
    texts, original = [], native.object_code
    monkeypatch.setattr(
        native, "object_code", lambda text, t: texts.append(text) or original(text, t)
    )
    compiled = ek.compile(proto)
    for side in (3, 5, 8):
        check(compiled, proto, side)
    defined = [line.partition("@")[2] for line in "\n".join(texts).splitlines() if "define" in line]
    assert [sum(name.startswith(stem) for name in defined) for stem in ("conv", "matmul")] == [3, 1]
