"""A session that meets ever new shapes compiles only a few times."""

import warnings

import numpy as np
import pytest

import edgekiln.compat.onnxruntime as ort
from edgekiln.api import specialising
from tests.frontends.onnx_models import assert_same, ints, model, node, random, run_onnxruntime


@pytest.fixture
def builds(monkeypatch):
    """The shapes of each plan that is made."""
    made, build = [], specialising.build

    def recorded(job, *rest):
        package = build(job, *rest)
        made.append(job.shapes["x"])
        return package

    monkeypatch.setattr(specialising, "build", recorded)
    return made


def check(proto, shapes, **others):
    session = ort.InferenceSession(proto.SerializeToString())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for shape in shapes:
            feed = {"x": random(*shape), **others}
            assert_same(session.run(None, feed), run_onnxruntime(proto, feed))
    return [str(warning.message) for warning in caught]


def test_only_the_sizes_that_vary_become_ranges_and_a_larger_one_widens_them(builds):
    proto = model([node("Softmax", "x", "y")], {"x": ("n", "w")})
    assert not check(proto, [(2, w) for w in (5, 7, 6, 1, 32, 9, 33, 200, 5)] + [(3, 4), (1, 99)])
    assert builds[:4] == [(2, 5), (2, 7), (2, range(1, 33)), (2, range(1, 257))]
    assert builds[4:] == [(range(1, 9), range(1, 129))]


def test_a_model_that_halves_and_doubles_gets_a_step(builds):
    nodes = [
        node("MaxPool", "x", "half", kernel_shape=[2], strides=[2]),
        node("Concat", "half half", "whole", axis=2),
        node("Add", "x whole", "y"),
    ]
    assert not check(model(nodes, {"x": (1, 1, "w")}), [(1, 1, w) for w in (8, 24, 16, 40, 128)])
    assert builds[2:] == [(1, 1, range(8, 129, 8))]


def test_a_model_that_takes_no_range_is_specialised_with_advice_that_can_be_followed(builds):
    proto = model([node("Reshape", "x to", "y")], {"x": ("w",)}, {"to": ints(-1, 3)})
    shapes = [(3 * n,) for n in range(1, 11)]
    (message,) = check(proto, shapes)
    assert builds == shapes and "pad or resize" in message and "shapes=" not in message


def test_sizes_that_share_a_name_may_still_differ():
    proto = model([node("Relu", "x", "y")], {"x": ("size", "size")})
    assert not check(proto, [(2, 2), (3, 3), (4, 4), (3, 4), (5, 5)])


def test_ranges_go_with_an_input_that_decides_a_shape(builds):
    proto = model([node("ReduceSum", "x axes", "y")], {"x": ("n", 3), "axes": ints(1)})
    assert not check(proto, [(n, 3) for n in range(1, 9)], axes=ints(1))
    assert builds[2:] == [(range(1, 17), 3)]


def test_a_refused_shape_does_not_spoil_the_ranges(builds):
    session = ort.InferenceSession(
        model([node("Neg", "x", "y")], {"x": ("n", 2)}).SerializeToString()
    )
    for n in range(1, 7):
        with pytest.raises(ValueError, match=rf"not \({n}, 5\)"):
            session.run(None, {"x": random(n, 5)})
        np.testing.assert_array_equal(session.run(None, {"x": random(n, 2)})[0], -random(n, 2))
    assert len(builds) == 3
