"""Mixed precision, and the errors that explain it."""

import numpy as np
import pytest

from edgekiln.quantizer import Budget, Settings, layer_errors, quantize_graph
from tests.quantizer.nets import Net, error_of, outputs_of, relative


@pytest.fixture(scope="module")
def fragile():
    """l2 and l4 read a small signal on a large offset, which bytes cannot hold."""
    net = Net(1, 8, 8, 8)
    x = net.conv(net.x, 8)
    for offset in (150, 60):
        x = net.conv(x, 8, bias=[offset])
        weights = np.eye(8) - np.eye(8, k=1) - np.eye(8, k=-7)
        x = net.layer(x.value.operands[0].op, x, weights.reshape(8, 8, 1, 1))
    return net.finish(y=net.conv(x, 8)), net.samples(8)


def kept(quantized):
    return [layer.name for layer in quantized.layers if layer.precision == "fp32"]


@pytest.mark.parametrize(("error", "expected"), [(0.5, []), (0.1, ["l2"]), (0.04, ["l2", "l4"])])
def test_the_fewest_layers_stay_float(fragile, error, expected):
    graph, samples = fragile
    quantized = quantize_graph(graph, iter(samples), Settings(budget=Budget(error)))
    assert kept(quantized) == expected
    assert quantized.int8_share == pytest.approx(1 - len(expected) / 6)
    assert error_of(quantized, graph, samples) <= error


def test_a_budget_of_nothing_keeps_everything(fragile):
    assert quantize_graph(*fragile, Settings(budget=Budget(0))).int8_share == 0


def test_a_budget_on_a_score(fragile):
    graph, samples = fragile
    labels = outputs_of(graph, samples).argmax(1)

    def score(run):
        return np.mean(np.concatenate([run(x)["y"] for x in samples]).argmax(1) == labels)

    quantized = quantize_graph(graph, samples, Settings(budget=Budget(score=score, loss=0.04)))
    assert "l2" in kept(quantized) and len(kept(quantized)) <= 2
    assert np.mean(outputs_of(quantized.graph, samples).argmax(1) == labels) >= 0.96


def test_errors_blame_the_right_layers(fragile):
    graph, samples = fragile
    quantized = quantize_graph(graph, samples, Settings(keep_float=["l0"]))
    losses = layer_errors(quantized, iter(samples))
    worst = sorted(losses.layers, key=lambda layer: -layer.own)
    assert [layer.name for layer in worst[:2]] == ["l2", "l4"]
    assert (worst[-1].name, worst[-1].own, worst[-1].accumulated) == ("l0", 0, 0)
    error = error_of(quantized, graph, samples)
    assert losses.outputs["y"] == losses.layers[-1].accumulated == pytest.approx(error, rel=0.05)

    others = [layer.name for layer in losses.layers[:-1]]
    alone = quantize_graph(graph, samples, Settings(keep_float=others))
    assert losses.layers[-1].own == pytest.approx(error_of(alone, graph, samples), rel=0.01)


def test_errors_are_in_the_models_own_units():
    net = Net(1, 8, 8, 8)
    x = net.conv(net.x, 8, rows=2.0 ** -np.arange(8)).map("max", 0)
    graph, samples = net.finish(x2=x, y=net.conv(x, 8, 3, 8)), net.samples(8)
    quantized = quantize_graph(graph, samples)
    assert quantized.calibrated.gains
    expected = relative(*(outputs_of(each, samples, "x2") for each in (quantized.graph, graph)))
    assert layer_errors(quantized, samples).layers[0].own == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("factor", [0.25, 1, 3])
def test_data_unlike_the_calibration_is_noticed(factor):
    net = Net(1, 3, 16, 16)
    quantized = net.quantized(net.finish(y=net.conv(net.conv(net.x, 8).map("max", 0), 4)))
    samples = [{"x": x["x"] * factor} for x in net.samples(8)]
    losses = layer_errors(quantized, samples)
    flags = [(x.is_input, x.is_underfilled, x.is_outside) for x in losses.tensors]
    assert flags == [(is_input, factor < 1, factor > 1) for is_input in (True, False)]
    values, range = np.array([x["x"] for x in samples]), quantized.ranges["x"]
    steps = np.rint(values / range.scale) + range.zero
    assert losses.layers[0].clipped == pytest.approx(np.mean((steps < 0) | (steps > 255)), abs=2e-4)
