"""Each program runs on LiteRT and on our stand-in, and must see the same."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as real
from tflite_micro import runtime

import edgekiln as ek
from benchmarks.files import CORPUS
from edgekiln.compat import litert as ours
from tests.frontends.test_tflite_composites import lstm, rnn
from tests.frontends.test_tflite_loading import with_signatures
from tests.frontends.test_tflite_quantized import drawn
from tests.frontends.tflite_models import Net, assert_same, floats
from tests.frontends.tflite_quantized import micro
from tests.harness import need

X = floats(2, 3)


def dense():
    net = Net()
    x = net.input(X, shapeSignature=[-1, 3])
    hidden = net.op("FULLY_CONNECTED", x, floats(4, 3), floats(4), shape=(2, 4), FullyConnected={})
    net.op("TANH", hidden, shape=(2, 4))
    return net.bytes()


DENSE, INPUT, WEIGHTS, HIDDEN, OUTPUT = dense(), 0, 1, 3, 4


def opened(litert, data=DENSE, **options):
    """The reference kernels add no tensors of their own."""
    resolver = litert.OpResolverType.BUILTIN_REF
    return litert.Interpreter(model_content=data, experimental_op_resolver_type=resolver, **options)


def allocated(litert, data=DENSE, **options):
    interpreter = opened(litert, data, **options)
    interpreter.allocate_tensors()
    return interpreter


def invoked(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def agree(program):
    assert_same(*(dict(enumerate(program(litert))) for litert in (ours, real)))


def described_alike(program):
    """A repr shows each array's dtype too."""
    with np.printoptions(threshold=10**6, floatmode="unique"):
        assert list(map(repr, program(ours))) == list(map(repr, program(real)))


def published(name):
    need((path := CORPUS / "models" / f"{name}.tflite").exists(), "no corpus")
    return path


def test_the_usual_program(tmp_path):
    (path := tmp_path / "dense.tflite").write_bytes(DENSE)

    def program(litert):
        interpreter = litert.Interpreter(str(path), num_threads=2, experimental_delegates=[])
        interpreter.allocate_tensors()
        return [invoked(interpreter, x) for x in (X, -X[::-1])]

    agree(program)


def test_tensors_are_written_and_read_in_place_and_otherwise_copied():
    def program(litert):
        interpreter, given = allocated(litert), X.copy()
        x, y = interpreter.tensor(INPUT), interpreter.tensor(OUTPUT)
        interpreter.set_tensor(INPUT, given)
        given[:] = 0
        x()[1] = 0.5
        interpreter.invoke()
        interpreter.get_tensor(OUTPUT)[:] = 0
        return y().copy(), interpreter.get_tensor(INPUT), interpreter.get_tensor(WEIGHTS)

    agree(program)


def test_resizing_changes_the_details_and_the_results():
    def details(litert):
        interpreter = allocated(litert)
        yield interpreter.get_tensor_details()
        interpreter.resize_tensor_input(INPUT, [5, 3], strict=True)
        yield interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.allocate_tensors()
        yield interpreter.get_tensor_details()

    batches = [floats(*shape) for shape in [(1, 3), (5, 3), (3, 3), (7, 3), (2, 3), (1, 2, 3)]]

    def results(litert):
        interpreter = opened(litert)
        for x in batches:
            interpreter.resize_tensor_input(INPUT, x.shape)
            interpreter.allocate_tensors()
            yield interpreter.get_output_details()[0]["shape"]
            yield invoked(interpreter, x)

    described_alike(details)
    agree(results)


def test_inner_tensors_are_kept_only_on_request():
    def program(litert):
        interpreter = allocated(litert, experimental_preserve_all_tensors=True)
        return invoked(interpreter, X), interpreter.get_tensor(HIDDEN)

    agree(program)
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        allocated(ours).get_tensor(HIDDEN)


def test_an_output_may_be_resized_along_with_the_input():
    x = floats(5, 3)

    def program(litert):
        interpreter = opened(litert)
        interpreter.resize_tensor_input(INPUT, [5, 3])
        interpreter.resize_tensor_input(OUTPUT, [5, 4])
        interpreter.allocate_tensors()
        yield invoked(interpreter, x)

    agree(program)


def streamed(litert, data, x):
    interpreter = allocated(litert, data)
    yield from (invoked(interpreter, x) for _ in range(3))
    interpreter.resize_tensor_input(0, x.shape)
    interpreter.allocate_tensors()  # Nothing has changed, so the state stays.
    yield invoked(interpreter, x)
    interpreter.reset_all_variables()
    yield invoked(interpreter, x)


@pytest.mark.parametrize("net", [lstm(), rnn()], ids=["lstm", "rnn"])
def test_state_lasts_until_it_is_reset(net):
    agree(lambda litert: streamed(litert, net.bytes(), net.arrays["t0"]))
    first, second, *_, last = streamed(ours, net.bytes(), net.arrays["t0"])
    assert not np.allclose(first, second) and np.array_equal(first, last)


def test_state_is_read_written_and_cleared_by_a_new_shape():
    net, state = rnn(), floats(2, 4)
    x = net.arrays["t0"]

    def program(litert):
        interpreter = allocated(litert, net.bytes())
        interpreter.set_tensor(1, state)
        yield from (invoked(interpreter, x), interpreter.get_tensor(1))
        interpreter.resize_tensor_input(0, [2, 1, 3])
        interpreter.allocate_tensors()
        yield invoked(interpreter, x[:, :1])

    agree(program)


def test_a_published_lstm_keeps_its_state():
    data, x = published("tflm_mnist_lstm_float").read_bytes(), floats(1, 28, 28) / 8
    agree(lambda litert: streamed(litert, data, x))


def test_signatures_run_their_own_subgraphs():
    data, longer = with_signatures().bytes(), floats(4, 3)

    def details(litert):
        interpreter = opened(litert, data)
        runner = interpreter.get_signature_runner("magnitude")
        runner(x=longer)
        listed = sorted(interpreter.get_signature_list().items())
        return listed, runner.get_input_details(), runner.get_output_details()

    def results(litert):
        runners = map(opened(litert, data).get_signature_runner, ["negate", "magnitude"])
        return [runner(x=x)["y"] for runner in runners for x in (X, longer)]

    described_alike(details)
    agree(results)


@pytest.mark.parametrize(
    "name", ["mlperf_tiny_kws_int8", "ssd_mobilenet_v1_coco_uint8", "tflm_mnist_lstm_float"]
)
def test_published_tensors_are_described_alike(name):
    def program(litert):
        interpreter = litert.Interpreter(model_path=published(name))
        yield from (interpreter.get_input_details(), interpreter.get_output_details())
        yield from (*interpreter.get_tensor_details(), interpreter.get_signature_list())

    described_alike(program)


def test_a_published_quantised_model_gives_the_integers_of_tflite_micro():
    data = published("mlperf_tiny_ad_int8").read_bytes()
    x = (floats(1, 640) * 30).astype(np.int8)
    (expected,) = micro(data, {"x": x})
    np.testing.assert_array_equal(invoked(allocated(ours, data), x), expected, strict=True)


@pytest.mark.seeds(2)
def test_a_quantised_lstm_keeps_its_state_as_tflite_micro_does(seed):
    draw, judge = drawn("UNIDIRECTIONAL_SEQUENCE_LSTM-lstm-int8", seed)
    (x,), (data, _, _) = draw.arrays.values(), draw.judged(judge)
    interpreter, reference = allocated(ours, data), runtime.Interpreter.from_bytes(data)
    for _ in range(3):
        reference.set_input(x, 0)
        reference.invoke()
        np.testing.assert_array_equal(invoked(interpreter, x), reference.get_output(0))


def _invoked_after_resizing(litert):
    interpreter = allocated(litert)
    interpreter.resize_tensor_input(INPUT, [1, 3])
    interpreter.invoke()


def _unknown_operator(litert):
    net = Net()
    net.op("Mystery", net.input(X), custom=b"\0")
    allocated(litert, net.bytes())


def _state_of_another_batch(litert):
    interpreter = opened(litert, rnn().bytes())
    interpreter.resize_tensor_input(0, [3, 5, 3])
    interpreter.allocate_tensors()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: x.Interpreter(), "exactly one"),
        (lambda x: x.Interpreter("absent.tflite"), "absent.tflite"),
        (lambda x: x.Interpreter(model_content=b"not a model at all"), "not a TFLite file"),
        (lambda x: opened(x, num_threads=0), "num_threads"),
        (lambda x: x.Interpreter(None, DENSE, experimental_op_resolver_type=7), "OpResolverType"),
        (lambda x: opened(x).invoke(), "allocate_tensors"),
        (lambda x: opened(x).set_tensor(INPUT, X), "allocate_tensors"),
        (lambda x: opened(x).get_tensor(OUTPUT), "allocate_tensors"),
        (lambda x: opened(x).resize_tensor_input(INPUT, [2, 4], strict=True), r"\[-1, 3\]"),
        (lambda x: opened(x).get_signature_runner(), "signatures are"),
        (lambda x: opened(x).get_tensor_details(1), "no subgraph 1"),
        (lambda x: allocated(x).set_tensor(INPUT, X.astype(float)), "not float64"),
        (lambda x: allocated(x).set_tensor(INPUT, X[:1]), r"shape \(1, 3\)"),
        (lambda x: allocated(x).get_tensor(99), "no tensor 99"),
        (lambda x: opened(x, with_signatures().bytes()).get_signature_runner("negate")(z=X), "'z'"),
        (_invoked_after_resizing, "allocate_tensors"),
        (_unknown_operator, "Mystery"),
        (_state_of_another_batch, "UNIDIRECTIONAL_SEQUENCE_RNN"),
    ],
)
def test_a_refusal_is_ours_and_of_the_type_that_litert_raises(program, message):
    with pytest.raises((ValueError, RuntimeError)) as expected:
        program(real)
    with pytest.raises(expected.type, match=message) as refusal:
        program(ours)
    assert isinstance(refusal.value, ek.Error)


@pytest.mark.parametrize("caught", [ValueError, OSError, ek.TargetError])
def test_a_delegate_fails_to_load_so_that_a_program_falls_back(caught):
    with pytest.raises(caught, match="libedgetpu"):
        ours.load_delegate("libedgetpu.so.1")
