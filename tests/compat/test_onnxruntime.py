"""Each program runs on onnxruntime and on our stand-in, and must see the same."""

import pickle
import queue
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import edgekiln as ek
import edgekiln.compat.onnxruntime as ours
from benchmarks.files import CORPUS
from tests.frontends.onnx_models import assert_same, ints, model, node, random
from tests.harness import need

X = random(2, 3)
CPU = ["CPUExecutionProvider"]


def affine(shape=(2, 3)):
    """Its bias is also an input, and so can be overridden."""
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "y"), node("Relu", "y", "z")]
    proto = model(nodes, {"x": shape, "b": (4,)}, {"w": random(3, 4), "b": random(4)}, "z y")
    onnx.helper.set_model_props(proto, {"classes": "cat\ndog"})
    proto.producer_name, proto.doc_string, proto.graph.doc_string = "tests", "model", "graph"
    return proto


FIXED, OPEN = affine().SerializeToString(), affine(("n", 3)).SerializeToString()


def agree(program):
    assert_same(program(ours), program(onnxruntime))


def interface(session):
    sides = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    meta = session.get_modelmeta()
    return (
        [[(x.name, x.type, x.shape, str(x)) for x in side] for side in sides],
        {key: getattr(meta, key) for key in dir(onnxruntime.ModelMetadata) if key[0] != "_"},
        session.get_providers(),
        session.get_provider_options(),
    )


def published(name):
    need((path := CORPUS / "models" / name).exists(), "no corpus")
    return path


@pytest.mark.parametrize("shape", [(2, 3), ("n", 3), (None, 3), (-1, 3), ("?", "n", 3), None])
def test_the_interface_is_described_alike(shape):
    data = affine(shape).SerializeToString()
    assert interface(ours.InferenceSession(data)) == interface(onnxruntime.InferenceSession(data))


@pytest.mark.parametrize("name", ["silero_vad", "ppocr_v2_cls", "ppocr_v4_det"])
def test_published_interfaces_are_described_alike(name):
    path = published(f"{name}.onnx")
    assert interface(ours.InferenceSession(path)) == interface(onnxruntime.InferenceSession(path))


@pytest.mark.parametrize("gain", [np.array(2, np.float32), np.float32([2]), [[2.0]]])
def test_a_scalar_may_come_with_axes(gain):
    data = model([node("Mul", "x gain", "y")], {"x": (2, 3), "gain": ()}, {}, "y")
    feed = {"x": X, "gain": gain}
    agree(lambda ort: ort.InferenceSession(data.SerializeToString()).run(None, feed))


def test_numpy_reads_a_value():
    agree(lambda ort: [np.asarray(ort.OrtValue.ortvalue_from_numpy(X))])
    value = ours.OrtValue.ortvalue_from_numpy(X)
    assert np.shares_memory(np.asarray(value), X) and not np.shares_memory(np.array(value), X)


def test_a_shape_may_be_filled_in_by_its_reader():
    session = ours.InferenceSession(OPEN)
    session.get_inputs()[0].shape[0] = 1
    assert session.get_inputs()[0].shape == ["n", 3]


@pytest.mark.parametrize("data", [FIXED, OPEN], ids=["fixed", "open"])
@pytest.mark.parametrize("names", [None, [], ["y"], ("y", "z", "y")])
def test_outputs_are_chosen_by_name(data, names):
    agree(lambda ort: ort.InferenceSession(data).run(names, {"x": X}))


def test_a_feed_takes_lists_strided_arrays_and_either_kind_of_value():
    def program(ort):
        session = ort.InferenceSession(FIXED)
        values = (x.OrtValue.ortvalue_from_numpy(X) for x in (ort, onnxruntime))
        feeds = [[1, 2, 3], [4, 5, 6]], list(X), X[::-1], *values
        return [session.run(["y"], {"x": x})[0] for x in feeds]

    agree(program)


def test_an_initializer_is_overridden_for_one_run():
    def program(ort):
        session = ort.InferenceSession(FIXED)
        feeds = {"x": X, "b": random(4, seed=1)}, {"x": X}, {"x": X, "b": random(4, seed=2)}
        return [session.run(["y"], feed)[0] for feed in feeds]

    agree(program)


def test_a_model_comes_from_a_path_with_its_external_data(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(affine(), path, save_as_external_data=True, size_threshold=0)
    agree(lambda ort: [ort.InferenceSession(x).run(None, {"x": X})[1] for x in (path, str(path))])


def test_options_have_the_same_defaults_and_enums():
    for kind in "SessionOptions", "RunOptions":
        own, real = getattr(ours, kind)(), getattr(onnxruntime, kind)()
        for key in dir(real):
            if key[0] != "_" and not callable(value := getattr(real, key)):
                assert getattr(own, key) == getattr(value, "value", value), key
    for kind in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder":
        members = getattr(onnxruntime, kind).__members__
        assert dict(getattr(ours, kind).__members__) == {k: x.value for k, x in members.items()}


@pytest.mark.parametrize("maker", [ours, onnxruntime])
def test_a_session_takes_either_kind_of_options(maker, tmp_path):
    options = maker.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = maker.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ours.InferenceSession(FIXED, options, [(CPU[0], {"arena_extend_strategy": "0"})])
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning")
    saved = onnxruntime.InferenceSession(options.optimized_model_filepath)
    assert_same(session.run(None, {"x": X}), saved.run(None, {"x": X}))


def test_options_fix_free_dimensions_and_replace_initializers():
    proto, weights = affine(("n", "m", 3)), random(3, 4, seed=3)
    proto.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_TIME"

    def opened(ort):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(weights)
        options.add_free_dimension_override_by_name("n", 1)
        options.add_free_dimension_override_by_denotation("DATA_TIME", 2)
        options.add_initializer("w", value)
        session = ort.InferenceSession(proto.SerializeToString(), options)
        return interface(session), session.run(None, {"x": X[None]})

    (own_interface, actual), (real_interface, expected) = opened(ours), opened(onnxruntime)
    assert own_interface == real_interface
    assert_same(actual, expected)


@pytest.mark.parametrize("ort", [ours, onnxruntime])
def test_a_missing_provider_brings_a_warning_and_the_cpu(ort):
    ort.set_default_logger_severity(3)
    assert ort.get_device() == "CPU" and CPU[0] in ort.get_available_providers()
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(FIXED, providers=["CUDAExecutionProvider", *CPU])
    session.set_providers(CPU)
    assert session.get_providers() == CPU


def test_bound_memory_is_read_and_written_at_each_run():
    def program(ort):
        session, x, y = ort.InferenceSession(OPEN), X.copy(), np.zeros((2, 4), np.float32)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        binding.bind_output("z")
        session.run_with_iobinding(binding)
        seen = [y.copy(), *binding.copy_outputs_to_cpu()]
        x *= 2
        session.run_with_iobinding(binding)
        return [*seen, y, *(value.numpy() for value in binding.get_outputs())]

    agree(program)


def test_values_are_bound_updated_and_returned():
    def program(ort):
        session, x = ort.InferenceSession(FIXED), ort.OrtValue.ortvalue_from_numpy(X.copy())
        y = ort.OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32)
        assert (y.shape(), y.data_type(), y.element_type()) == ([2, 4], "tensor(float)", 1)
        assert (y.device_name(), y.is_tensor(), y.tensor_size_in_bytes()) == ("cpu", True, 32)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_ortvalue_output("y", y)
        x.update_inplace(-X)
        session.run_with_iobinding(binding)
        return [value.numpy() for value in (y, *session.run_with_ort_values(None, {"x": x}))]

    agree(program)


def test_an_asynchronous_run_calls_back_with_outputs_or_a_message():
    def program(ort):
        options, answers = ort.SessionOptions(), queue.Queue()
        options.intra_op_num_threads = 2
        session, seen = ort.InferenceSession(FIXED, options), []
        for x in X, X.T.copy():
            session.run_async(["y"], {"x": x}, lambda *args: answers.put(args), "mine")
            seen.append(answers.get(timeout=60))
        assert [(data, bool(error)) for _, data, error in seen] == [("mine", False), ("mine", True)]
        return seen[0][0]

    agree(program)


def _terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    ort.InferenceSession(FIXED).run(None, {"x": X}, options)


def _bound_too_small(ort):
    binding = (session := ort.InferenceSession(FIXED)).io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(X.copy()))
    session.run_with_iobinding(binding)


def _running(names, **feed):
    return lambda ort: ort.InferenceSession(OPEN).run(names, feed)


@pytest.mark.parametrize(
    ("program", "builtin", "message"),
    [
        (lambda ort: ort.InferenceSession(3), TypeError, "not int"),
        (lambda ort: ort.InferenceSession("absent.onnx"), RuntimeError, "absent.onnx"),
        (lambda ort: ort.InferenceSession(b"some text"), RuntimeError, "not an ONNX model"),
        (lambda ort: ort.SessionOptions().get_session_config_entry("a"), RuntimeError, "no entry"),
        (lambda ort: ort.OrtValue.ortvalue_from_numpy(X, "cuda"), RuntimeError, "'cuda'"),
        (_running(None), ValueError, "no value was given for 'x'"),
        (_running(None, x=X, other=X), ValueError, "no input 'other'"),
        (_running(["other"], x=X), ValueError, "no output 'other'"),
        (_running(None, x=X.astype(float)), ValueError, "must be float32"),
        (_running(None, x=X[0]), ValueError, "must have shape"),
        (_running(None, x=[[1], [2, 3]]), RuntimeError, "not an array"),
        (_terminated, RuntimeError, "terminate"),
        (_bound_too_small, RuntimeError, "is bound to"),
    ],
)
def test_a_refusal_is_ours_and_of_the_built_in_type(program, builtin, message):
    with pytest.raises(Exception) as real:
        program(onnxruntime)
    assert real.type is builtin or real.type.__module__.startswith("onnxruntime")
    with pytest.raises(builtin, match=message) as own:
        program(ours)
    copy = pickle.loads(pickle.dumps(own.value))
    assert isinstance(copy, ek.Error) and (type(copy), str(copy)) == (own.type, str(own.value))


def test_an_unsupported_model_is_refused_when_it_is_opened():
    proto = model([node("Mystery", "x", "y")], {"x": ("n",)})
    proto.graph.node[0].domain = "elsewhere"
    with pytest.raises(ek.UnsupportedError, match="Mystery") as refusal:
        ours.InferenceSession(proto.SerializeToString())
    assert isinstance(refusal.value, RuntimeError) and len(refusal.value.refusals) == 1


def test_an_input_may_decide_a_shape():
    data = model([node("Reshape", "x to", "y")], {"x": X, "to": ints(3, 2)}).SerializeToString()

    def program(ort):
        session = ort.InferenceSession(data)
        return [session.run(None, {"x": X, "to": to})[0] for to in ([3, 2], [1, 6])]

    agree(program)


def test_neither_peer_is_imported():
    script = (
        "import sys; sys.modules.update(onnxruntime=None, ai_edge_litert=None)\n"
        "import edgekiln.compat.litert, edgekiln.compat.onnxruntime as ort\n"
        "session = ort.InferenceSession(sys.stdin.buffer.read())\n"
        "print(session.run(None, {'x': [[0] * 3] * 2})[0].shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=FIXED) == b"(2, 4)\n"


@pytest.mark.slow
def test_a_voice_detector_carries_its_state_from_chunk_to_chunk():
    path, time = published("silero_vad.onnx"), np.arange(512 * 12, dtype=np.float32) / 16000
    voice = sum(np.sin(2 * np.pi * 130 * k * time * (1 + time)) / k for k in range(1, 9)) / 4

    def program(ort):
        options = ort.SessionOptions()
        options.inter_op_num_threads = options.intra_op_num_threads = 1
        session, seen = ort.InferenceSession(path, providers=CPU, sess_options=options), []
        for rate, size, overlap in (16000, 512, 64), (8000, 256, 32):
            state, x = np.zeros((2, 1, 128), np.float32), np.zeros((1, overlap), np.float32)
            for chunk in voice[:: 16000 // rate].reshape(-1, 1, size):
                x = np.concatenate([x[:, -overlap:], chunk], axis=1)
                feed = {"input": x, "state": state, "sr": np.array(rate, "int64")}
                chance, state = session.run(None, feed)
                seen.append(chance)
        return seen

    agree(program)
