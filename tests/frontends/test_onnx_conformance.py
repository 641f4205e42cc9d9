"""ONNX's own node cases as compiled code, and the backend interface that runs them."""

import random

import numpy as np
import pytest

import edgekiln as ek
from benchmarks.conformance import judge, plain_cases
from edgekiln import onnx_backend
from tests.frontends.onnx_models import floats, ints, model, node


def test_every_case_is_right_or_refused(full):
    cases = plain_cases()
    chosen = cases if full else random.Random(0).sample(cases, 150)
    outcomes = list(map(judge, chosen))
    assert [outcome for outcome in outcomes if outcome.verdict == "wrong"] == []
    assert sum(outcome.verdict == "passed" for outcome in outcomes) >= 0.9 * len(chosen)


def test_inputs_and_outputs_go_by_position_or_by_name():
    prepared = onnx_backend.prepare(model([node("Sub", "a b", "y")], {"a": (1,), "b": (1,)}))
    assert prepared.run([floats(5), floats(2)])[0] == 3
    assert prepared.run({"b": floats(5), "a": floats(2)})["y"] == -3
    with pytest.raises(ek.InputError, match="takes 2 inputs"):
        prepared.run(floats(5))


def test_one_node_runs_alone():
    (y,) = onnx_backend.run_node(node("Tile", "x times", "y"), [floats(1, 2), ints(2)])
    np.testing.assert_array_equal(y, floats(1, 2, 1, 2))


def test_compatibility():
    known, unknown = (model([node(op, "x", "y")], {"x": (1,)}) for op in ("Relu", "Unheard"))
    assert onnx_backend.is_compatible(known)
    assert not onnx_backend.is_compatible(unknown)
    assert not onnx_backend.is_compatible(known, "CUDA")
    with pytest.raises(ek.TargetError):
        onnx_backend.prepare(known, "CUDA")
