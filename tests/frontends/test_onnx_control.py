"""Branches, loops, recurrent layers and functions, as compiled code against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from onnx import AttributeProto, TensorProto, helper

import edgekiln as ek
from benchmarks.files import CORPUS
from edgekiln import ops
from tests.frontends.onnx_models import (
    assert_same,
    block,
    import_graph,
    ints,
    model,
    node,
    ops_of,
    random,
    run_onnxruntime,
)
from tests.harness import need

TRUE, FALSE = np.array(True), np.array(False)


def agree(proto, *feeds, **options):
    compiled = ek.compile(proto, threads=2, **options)
    for each in feeds:
        assert_same(compiled.run(each).values(), run_onnxruntime(proto, each))


def branching(then, otherwise, **constants):
    branches = {
        "then_branch": block("", [then], then.output[0]),
        "else_branch": block("", [otherwise], otherwise.output[0]),
    }
    inputs = {"x": (2, 3), "z": (2, 3)} | ({} if "c" in constants else {"c": TRUE})
    return model([node("If", "c", "y", name="it", **branches)], inputs, constants)


EITHER = [{"x": random(2, 3), "z": random(2, 3, seed=1), "c": c} for c in (TRUE, FALSE)]


def test_branches_capture_different_values():
    proto = branching(node("MatMul", "x w", "a"), node("Exp", "z", "b"), w=random(3, 3))
    (op,) = ops_of(import_graph(proto), ops.If)
    assert len(op.then.inputs) == 2
    agree(proto, *EITHER)


def test_a_constant_condition_inlines_its_branch():
    proto = branching(node("Relu", "x", "a"), node("Unheard", "z", "b"), c=TRUE)
    assert not ops_of(import_graph(proto), ops.If)


def test_branches_of_different_shapes_specialise_on_the_condition():
    agree(branching(node("Transpose", "x", "a"), node("Exp", "z", "b")), *EITHER)


def test_a_refusal_inside_a_branch_names_both_nodes():
    proto = branching(node("Relu", "x", "a"), node("Unheard", "z", "b", name="inner"))
    with pytest.raises(ek.UnsupportedError, match=r"'it' \(If\): its node 'inner' \(Unheard\)"):
        ek.compile(proto)


def doubling(operands, inputs, outputs="y rows", **constants):
    """Doubles `x` while its sum is below 100."""
    nodes = [
        node("Add", "s s", "next"),
        node("ReduceSum", "next", "total", keepdims=0),
        node("Less", "total bound", "more"),
        node("Neg", "s", "row"),
    ]
    body = block("i go s", nodes, "more next row" if "rows" in outputs else "more next")
    constants |= {"bound": np.float32(100), "yes": TRUE}
    return model(
        [node("Loop", operands, outputs, name="it", body=body)], inputs, constants, outputs
    )


@pytest.mark.parametrize("outputs", ["y", "y rows"])
@pytest.mark.parametrize("most", [None, 3, 2**63 - 1])
def test_a_loop_stops_when_the_data_says(most, outputs):
    operands = "_ yes x" if most is None else "most yes x"
    proto = doubling(operands, {"x": (3,)}, outputs, most=np.int64(most or 0))
    agree(proto, *({"x": np.full(3, start, np.float32)} for start in (0.1, 9, 500)))


@pytest.mark.parametrize("outputs", ["y", "y rows"])
def test_a_trip_count_may_arrive_at_run_time(outputs):
    proto = doubling("n yes x", {"x": (3,), "n": np.array(1)}, outputs)
    agree(proto, *({"x": np.ones(3, np.float32), "n": np.array(n)} for n in (1, 2, 30)))


def test_a_loop_that_outgrows_its_rows_fails_by_name():
    compiled = ek.compile(doubling("_ yes x", {"x": (3,)}))
    with pytest.raises(ek.Error, match="'it': the loop did not end"):
        compiled.run({"x": np.zeros(3, np.float32)})


def test_large_rows_are_bounded_by_bytes():
    proto = doubling("_ yes x", {"x": (1 << 20,)})
    assert [op.trips for op in ops_of(import_graph(proto), ops.Loop)] == [256]
    agree(proto, {"x": np.full(1 << 20, 2**-16, np.float32)})


def test_a_branch_inside_a_loop_over_a_range():
    branches = {
        "then_branch": block("", [node("MatMul", "s w", "a")], "a"),
        "else_branch": block("", [node("Add", "s x", "b")], "b"),
    }
    nodes = [
        node("Mod", "i two", "parity"),
        node("Cast", "parity", "odd", to=TensorProto.BOOL),
        node("If", "odd", "next", **branches),
        node("Identity", "go", "more"),
        node("Gather", "x i", "row"),
    ]
    counting = [node("Shape", "x", "n", end=1), node("Squeeze", "n", "trips")]
    loop = node("Loop", "trips yes x", "y rows", body=block("i go s", nodes, "more next row"))
    constants = {"yes": TRUE, "two": np.int64(2), "w": random(3, 3)}
    proto = model([*counting, loop], {"x": ("n", 3)}, constants, "y rows")
    agree(proto, *({"x": random(n, 3)} for n in (1, 4, 7)), shapes={"x": (range(1, 9), 3)})


@pytest.mark.parametrize(("trips", "start"), [(0, TRUE), (-2, TRUE), (3, FALSE)])
def test_a_loop_that_never_starts(trips, start):
    x = random(3)
    proto = doubling("n start x", {"x": x, "start": start}, n=np.int64(trips))
    assert_same(ek.compile(proto).run({"x": x, "start": start}).values(), [x, random(0, 3)])


def test_a_long_loop_over_constants_is_compiled_not_folded():
    proto = doubling("n yes one", {}, "y", n=np.int64(10**9), one=np.float32(1))
    assert ek.compile(proto).run({})["y"] == 128


def test_a_state_that_grows_is_unrolled():
    nodes = [node("Concat", "s x", "next", axis=0), node("Identity", "go", "more")]
    loop = node("Loop", "n yes x", "y", body=block("i go s", nodes, "more next"))
    agree(model([loop], {"x": (2,)}, {"n": np.int64(3), "yes": TRUE}), {"x": random(2)})


def test_a_state_that_grows_until_the_data_stops_it_is_refused():
    nodes = [
        node("Concat", "s x", "next", axis=0),
        node("ReduceSum", "next", "total", keepdims=0),
        node("Less", "total bound", "more"),
    ]
    loop = node("Loop", "n yes x", "y", body=block("i go s", nodes, "more next"))
    constants = {"n": np.int64(3), "yes": TRUE, "bound": np.float32(9)}
    with pytest.raises(ek.UnsupportedError, match="a state changes"):
        ek.compile(model([loop], {"x": (2,)}, constants))


@pytest.mark.parametrize("steps", [1, 5])
def test_scan_axes_and_directions(steps):
    nodes = [node("Mul", "a b", "p"), node("Add", "s p", "next"), node("Sub", "next x", "row")]
    scan = node(
        "Scan",
        "x u v",
        "y rows",
        body=block("s a b", nodes, "next row"),
        num_scan_inputs=2,
        scan_input_axes=[0, -1],
        scan_input_directions=[0, 1],
        scan_output_axes=[1],
        scan_output_directions=[1],
    )
    feeds = {"x": random(2, 3), "u": random(steps, 2, 3), "v": random(2, 3, steps)}
    agree(model([scan], feeds, outputs="y rows"), feeds)


def recurrent(op, steps, *, lengths=False, **attributes):
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 1 + ("bi" in attributes.get("direction", ""))
    weights = {
        "w": random(ways, gates * 5, 4) / 2,
        "r": random(ways, gates * 5, 5) / 2,
        "b": random(ways, gates * 10),
    }
    feeds = {"x": random(steps, 3, 4), "h": random(ways, 3, 5)}
    operands, outputs = f"x w r b {'n' if lengths else '_'} h", "y last"
    if lengths:
        feeds["n"] = ints(steps, 1, max(steps - 2, 1)).astype(np.int32)
    if op == "LSTM":
        feeds["c"], weights["p"] = random(ways, 3, 5, seed=1), random(ways, 15)
        operands, outputs = f"{operands} c p", f"{outputs} memory"
    layer = node(op, operands, outputs, hidden_size=5, **attributes)
    return model([layer], feeds, weights, outputs), feeds


@pytest.mark.parametrize("op", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        (1, {}),
        (4, {"direction": "reverse", "clip": 0.7}),
        (6, {"direction": "bidirectional", "lengths": True}),
    ],
)
def test_recurrent_layers(op, steps, options):
    proto, feeds = recurrent(op, steps, **options)
    assert bool(ops_of(import_graph(proto), ops.Loop)) == (steps > 1)
    agree(proto, feeds)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"activations": ["Softsign", "Softplus"]}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 1.5],
                "activation_beta": [0.4, 0.6],
            },
        ),
    ],
)
def test_recurrent_variants(op, options):
    agree(*recurrent(op, 3, **options))


def test_one_compile_serves_every_sequence_length():
    proto, feeds = recurrent("LSTM", 3, direction="bidirectional")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    runs = [feeds | {"x": random(steps, 3, 4)} for steps in (1, 2, 9)]
    agree(proto, *runs, shapes={"x": (range(1, 10), 3, 4)})


def test_a_batch_is_one_size_on_whichever_axis_it_lies():
    proto, feeds = recurrent("GRU", 3, lengths=True)
    for info, axis in zip(proto.graph.input, (1, 1, 0), strict=True):
        info.type.tensor_type.shape.dim[axis].dim_param = f"batch of {info.name}"
    batch = range(1, 6)
    agree(proto, feeds, shapes={"x": (3, batch, 4), "h": (1, batch, 5), "n": (batch,)})


def calling(*nodes):
    """A model that calls its own function of `a`, with a `slope` that is 0.5 unless given."""
    calls = [
        node("Own", "x", "t", name="it", domain="local", slope=0.25),
        node("Own", "t", "y", domain="local"),
    ]
    proto = model(calls, {"x": (4,)})
    proto.opset_import.add(domain="local", version=1)
    own = helper.make_function("local", "Own", ["a"], ["b"], nodes, proto.opset_import)
    own.attribute_proto.append(helper.make_attribute("slope", 0.5))
    proto.functions.append(own)
    return proto


def test_a_function_takes_attributes_and_their_defaults():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    x = np.array([-8, -1, 0, 2], np.float32)
    assert ek.compile(calling(leaky)).run({"x": x})["y"].tolist() == [-1, -0.125, 0, 2]


def test_a_refusal_inside_a_function_names_the_call():
    with pytest.raises(ek.UnsupportedError, match=r"'it' \(local.Own\): Unheard in its definition"):
        ek.compile(calling(node("Unheard", "a", "b")))


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ek.ModelError, match="nest more than"):
        ek.compile(calling(node("Own", "a", "b", domain="local")))


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_a_voice_detector_agrees_with_its_state_fed_back(rate, samples):
    path = CORPUS / "models" / "silero_vad.onnx"
    need(path.exists(), f"the corpus is not at {CORPUS}")
    compiled = ek.compile(path)
    reference = onnxruntime.InferenceSession(path)
    # A buzz whose pitch and loudness drift is enough like a voice to move the output.
    time = np.arange(100 * samples) / rate
    phase = 2 * np.pi * (130 * time + 4 * np.sin(7 * time))
    buzz = sum(np.sin(k * phase) / k for k in range(1, 12)) * np.maximum(np.sin(9 * time), 0)
    audio = (0.2 * buzz + 0.003 * random(len(time))).astype(np.float32)
    ours = theirs = np.zeros((2, 1, 128), np.float32)
    for chunk in audio.reshape(100, 1, samples):
        feeds = {"input": chunk, "sr": np.array(rate)}
        speech, ours = compiled.run(feeds | {"state": ours}).values()
        expected, theirs = reference.run(None, feeds | {"state": theirs})
        for actual, wanted in [(speech, expected), (ours, theirs)]:
            assert actual.shape == wanted.shape
            assert np.abs(actual - wanted).max() <= 1e-3 * np.abs(wanted).max()
