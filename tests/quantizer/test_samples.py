"""Calibration data of any length and shape, and what is refused."""

import tempfile
import tracemalloc

import numpy as np
import pytest

import edgekiln
from edgekiln import ops
from edgekiln.dtypes import DType
from edgekiln.frontends.tensor import apply, concat
from edgekiln.quantizer import Budget, Settings, quantize_graph
from edgekiln.symbolic import symbol
from tests.quantizer.nets import Net, error_of


def small(*shape):
    net = Net(*shape)
    return net, net.finish(y=net.conv(net.conv(net.x, 4).map("max", 0), 4))


def test_memory_does_not_grow_with_the_samples():
    net, graph = small(1, 4, 128, 128)

    def peak(count):
        tracemalloc.start()
        try:
            assert quantize_graph(graph, (net.samples(1)[0] for _ in range(count))).samples == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) + 4 * net.samples(1)[0]["x"].nbytes > peak(120)


def test_shapes_may_vary_and_a_buffer_may_be_reused():
    net = Net(symbol("n", 1, 3), 3, symbol("h", 2, 32), 8)
    rows = 2.0 ** -np.arange(4)
    x = concat([net.conv(net.x, 4, rows=rows), net.conv(net.x, 4, rows=rows / 9)], 1)
    x = x.reshape(x.shape[0], 2, 4, *x.shape[2:]).move_axis(1, 2).reshape(*x.shape)
    graph, buffer = net.finish(y=net.conv(x, 8, 3, 8)), np.empty((3, 3, 32, 8), np.float32)

    def samples():
        for batch, height in [(1, 2), (3, 32), (2, 9), (3, 20)]:
            buffer[:] = net.numbers(*buffer.shape)
            yield {"x": buffer[:batch, :, :height]}
        buffer[:] = 0

    quantized = quantize_graph(graph, samples())
    assert quantized.calibrated.gains and quantized.layers[0].macs == 2 * 8 * 3 * 4
    assert error_of(quantized, graph, [{"x": net.numbers(2, 3, 5, 8)}]) < 0.03


@pytest.mark.parametrize("value", [0, 1])
def test_one_blank_sample_gives_a_working_model(value):
    _, graph = small(1, 3, 4, 4)
    samples = [{"x": np.full((1, 3, 4, 4), value, np.float32)}]
    assert error_of(quantize_graph(graph, samples), graph, samples) < 0.02


def test_a_half_precision_model_keeps_its_ports():
    net = Net(1, 3, 4, 4)
    x = net.x.cast(DType.f16)
    y = apply(ops.Conv(size=(1, 1)), x, x.constant(np.float16(net.numbers(4, 3, 1, 1))))
    graph = net.finish(y=y.map("max", 0))
    quantized = net.quantized(graph)
    assert quantized.graph.outputs["y"].dtype == DType.f16
    assert quantized.int8_share == 1 and error_of(quantized, graph, net.samples(2)) < 0.03


def _filled(value, shape=(1, 3, 4, 4), dtype=np.float32):
    return {"x": np.full(shape, value, dtype)}


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "no calibration data"),
        (_filled(0), "iterable of dicts"),
        ([_filled(0), _filled(np.nan)], "sample 2: input 'x' holds NaN"),
        ([_filled(-np.inf)], "sample 1: input 'x' holds NaN or infinity"),
        ([_filled(0), _filled(3e38)], "sample 2 makes the float model compute NaN or infinity"),
        ([_filled(0, (1, 3, 4, 5))], "sample 1: input 'x' must have shape"),
        ([_filled(0, dtype=np.uint8)], "must be float32"),
        ([{"z": 0}], "no input 'z'"),
    ],
)
def test_bad_data_is_named_and_leaves_no_files(samples, message, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    net = Net(1, 3, 4, 4)
    with pytest.raises(edgekiln.Error, match=message):
        quantize_graph(net.finish(y=net.conv(net.x * 10, 4)), samples)
    assert not list(tmp_path.iterdir())


def test_unsuitable_models_are_refused():
    net, graph = small(1, 3, 4, 4)
    with pytest.raises(edgekiln.Error, match="already quantised"):
        net.quantized(net.quantized(graph).graph)
    with pytest.raises(edgekiln.Error, match="no convolution or matrix product"):
        net.quantized(net.finish(y=net.x + 1))
    with pytest.raises(edgekiln.Error, match="no layer 'l9'"):
        net.quantized(graph, keep_float=["l9"])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Settings(method="best"),
        lambda: Settings(percentile=0.999),
        Budget,
        lambda: Budget(-1),
        lambda: Budget(float("nan")),
        lambda: Budget(loss=0.01),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(edgekiln.Error):
        make()
