"""TFLite's larger operators against LiteRT: the LSTM, control flow and the detector's last step."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import edgekiln as ek
from tests.frontends.tflite_models import RANDOM, Net, assert_same, check, floats, ints, litert

TANH = 4


def lstm(*features, steps=5, batch=2, units=6, **settings):
    net, outputs = Net(), 4 if "projection" in features else units
    shape = (steps, batch, 3) if settings.get("timeMajor") else (batch, steps, 3)

    def gates(*shape, count=4, present=True):
        first = None if "coupled" in features else floats(*shape)
        return [first, *(floats(*shape) for _ in range(count - 1))] if present else [None] * count

    net.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        net.input(floats(*shape)),
        *gates(units, 3),
        *gates(units, outputs),
        *gates(units, count=3, present="peepholes" in features),
        *gates(units),
        *([floats(outputs, units), floats(outputs)] if "projection" in features else [None, None]),
        *(net.tensor("f", (batch, size), isVariable=True) for size in (outputs, units)),
        *gates(units, present="norm" in features),
        UnidirectionalSequenceLSTM={"fusedActivationFunction": TANH, **settings},
    )
    return net


@pytest.mark.parametrize(
    "net",
    [
        lstm(),
        lstm(steps=1),
        lstm("coupled", "peepholes", timeMajor=True),
        lstm("projection", "peepholes", cellClip=0.5, projClip=0.7),
        lstm("norm", "peepholes"),
    ],
)
def test_lstm(net):
    check(net)


def test_every_run_of_an_lstm_starts_from_zero():
    net = lstm()
    model = ek.compile(net.bytes())
    for _ in range(2):
        assert_same(model.run(net.arrays), litert(net.bytes(), net.arrays))


def rnn(time_major=False):
    net = Net()
    x, state = (
        net.input(floats(2, 5, 3)),
        net.tensor("f", (5 if time_major else 2, 4), isVariable=True),
    )
    settings = {"timeMajor": time_major, "fusedActivationFunction": TANH}
    weights = floats(4, 3), floats(4, 4), floats(4)
    net.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *weights, state, SequenceRNN=settings)
    return net


@pytest.mark.parametrize("time_major", [False, True])
def test_rnn(time_major):
    check(rnn(time_major))


@pytest.mark.parametrize("flag", [False, True])
def test_a_branch(flag):
    net, x = Net(), floats(2, 3)
    then, otherwise = Net(net), Net(net)
    for branch, kind in (then, "ADD"), (otherwise, "MUL"):
        branch.op(kind, branch.input(x), branch.input(x), shape=x.shape)
    settings = {"thenSubgraphIndex": then.index, "elseSubgraphIndex": otherwise.index}
    net.op("IF", net.input(np.array([flag])), net.input(x), floats(2, 3), If=settings)
    check(net)


def counting_loop(limit):
    """Multiplies a row by a matrix `limit` times."""
    net, start, x, weights = Net(), np.int32(0), floats(1, 4), floats(4, 4)
    test, step = Net(net), Net(net)
    count, most, *_ = map(test.input, (start, limit, x, weights))
    test.op("LESS", count, most, gives="?")
    count, most, row, matrix = map(step.input, (start, limit, x, weights))
    count = step.op("ADD", count, np.int32(1), gives="i")
    row = step.op("FULLY_CONNECTED", row, matrix, None, FullyConnected={}, shape=x.shape)
    step.returning(count, most, row, matrix)
    settings = {"condSubgraphIndex": test.index, "bodySubgraphIndex": step.index}
    operands = start, net.input(np.array(limit)), net.input(x), weights
    count, _, row, _ = net.op("WHILE", *operands, gives="iiff", While=settings)
    return net.returning(count, row)


@pytest.mark.parametrize("limit", ints(0, 1, 5))
def test_a_loop(limit):
    check(counting_loop(limit))


def test_a_composite_is_its_decomposition():
    net, x = Net(), floats(2, 3)
    callee = Net(net)
    callee.op("TANH", callee.input(x))
    settings = {"name": "example.tanh", "decompositionSubgraphIndex": callee.index}
    net.op("STABLEHLO_COMPOSITE", net.input(x), StableHLOComposite=settings)
    assert_same(ek.compile(net.bytes()).run(net.arrays), {"t1": np.tanh(x)})


def detector(count=60, background=1, **changes):
    net = Net()
    settings = {
        "num_classes": 3,
        "max_detections": 10,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
        **changes,
    }
    net.op(
        "TFLite_Detection_PostProcess",
        net.input(floats(1, count, 4)),
        net.input(RANDOM.random((1, count, 3 + background), np.float32)),
        RANDOM.uniform(0.3, 0.6, (count, 4)).astype(np.float32),
        gives="ffff",
        custom=flexbuffers.Dumps(settings),
    )
    return net


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"background": 0, "nms_score_threshold": 0.97},
        {"nms_score_threshold": 2.0},
        {"count": 4},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
        {"use_regular_nms": True, "count": 2, "max_classes_per_detection": 2},
    ],
    ids=str,
)
def test_detection_post_process(changes):
    net = detector(**changes)
    expected = litert(net.bytes(), net.arrays)
    *columns, count = expected.values()
    each = 1 if changes.get("use_regular_nms") else changes.get("max_classes_per_detection", 1)
    for column in columns:  # LiteRT leaves these rows unwritten.
        column[:, int(count[0]) * each :] = 0
    assert_same(ek.compile(net.bytes()).run(net.arrays), expected)


def test_an_unknown_option_of_the_detector_is_refused():
    with pytest.raises(ek.UnsupportedError, match="'soft_nms_sigma'"):
        ek.compile(detector(soft_nms_sigma=0.5).bytes())


@pytest.mark.parametrize("overlap", [0.0, 0.25, 0.5, 1.0])
@pytest.mark.parametrize("version", [4, 5])
def test_non_max_suppression(version, overlap):
    net, boxes = Net(), RANDOM.integers(0, 5, (40, 4)).astype(np.float32)  # Many overlaps tie.
    boxes[:, 2:] += boxes[:, :2] + 1  # LiteRT picks a box without area again and again.
    thresholds = np.float32([overlap, 0.1, 0][: version - 2])
    operands = net.input(boxes), net.input(floats(40)), np.int32(20), *thresholds
    net.op(f"NON_MAX_SUPPRESSION_V{version}", *operands, gives="ii" if version == 4 else "ifi")
    check(net)
