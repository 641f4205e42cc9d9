"""What TFLite files hold besides operators, and what happens when they are damaged."""

import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import edgekiln as ek
from edgekiln import ir
from edgekiln.frontends import tflite
from tests.frontends import test_tflite_composites as composites
from tests.frontends import test_tflite_ops as singles
from tests.frontends.tflite_models import (
    RANDOM,
    Net,
    assert_same,
    check,
    floats,
    ints,
    litert,
    scaled,
    schema,
    single,
    table,
)

X = floats(3, 4)


def dense(weights):
    """`weights` makes them in the net that it is given."""
    net = Net()
    net.op("FULLY_CONNECTED", net.input(X), weights(net), None, FullyConnected={})
    return net


def test_half_precision_weights():
    check(dense(lambda net: net.op("DEQUANTIZE", floats(5, 4).astype(np.float16))))


@pytest.mark.parametrize("scales", [[0.5], [0.5, 0.25, 2.0, 1.0, 0.125]])
def test_int8_weights_are_dequantised(scales):
    stored = RANDOM.integers(-127, 128, (5, 4), np.int8)
    real = stored * np.float32(scales)[:, None]
    net = dense(lambda net: net.constant(stored, quantization=scaled(scales)))
    check(net, like=dense(lambda net: real))


def test_int4_weights_are_unpacked():
    packed = np.array([0x21, 0x8F], np.uint8)
    fields = {"type": schema.TensorType.INT4, "quantization": scaled([0.5])}
    net = dense(lambda net: net.constant(packed, (1, 4), **fields))
    check(net, like=dense(lambda net: np.float32([[0.5, 1, -0.5, -4]])))


def test_scales_follow_their_axis():
    def weights(net):
        quantization = scaled([0.5, 0.25, 2.0, 1.0], [1, -2, 3, 0], axis=1)
        stored = RANDOM.integers(-127, 128, (4, 4), np.int8)
        return net.op("DEQUANTIZE", net.constant(stored, quantization=quantization))

    check(dense(weights))


def sparse(net):
    """Three of the 2×2 blocks of a 6×4 matrix."""

    def full(size):
        return table("DimensionMetadata", denseSize=size)

    compressed = table(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=table("Int32Vector", values=[0, 1, 1, 3]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=table("Uint8Vector", values=[1, 0, 1]),
    )
    levels = [full(3), compressed, full(2), full(2)]
    layout = table(
        "SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1], dimMetadata=levels
    )
    return net.op("DENSIFY", net.constant(floats(12), (6, 4), sparsity=layout))


def test_sparse_weights():
    check(dense(sparse))


def test_a_quantised_input_keeps_its_scale_until_it_is_dequantised():
    net, quantization = Net(), scaled([0.5], [3])
    x = net.input(RANDOM.integers(0, 256, (2, 3), np.uint8), quantization=quantization)
    flat = net.op("RESHAPE", x, ints(6), gives="B")
    net.graph.tensors[flat].quantization = quantization
    check(net.returning(flat, net.op("DEQUANTIZE", flat)))


def test_every_refusal_is_listed_at_once():
    net = Net()
    stored = net.input(np.zeros(3, np.int8), quantization=scaled([0.5]))
    net.op("POW", stored, stored, gives="b")
    x = net.input(X)
    net.op("Mystery", x, custom=b"?")
    net.op("UNIQUE", x)
    net.op("MUL", x, x, Mul={"fusedActivationFunction": 5})
    net.op("TANH", x, Softmax={"beta": 2.0})
    with pytest.raises(ek.UnsupportedError) as caught:
        ek.compile(net.bytes())
    assert caught.value.refusals == (
        ("t1", "POW", "this operator is not supported for quantised data"),
        ("t3", "Mystery", "this custom operator is not supported"),
        ("t4", "UNIQUE", "this operator is not supported"),
        ("t5", "MUL", "the fused activation SIGN_BIT is not supported"),
        ("t6", "TANH", "its options are not supported"),
    )


def with_signatures():
    net = single("NEG", X)
    other = Net(net)
    other.op("ABS", other.input(X))
    net.model.signatureDefs = [
        table(
            "SignatureDef",
            signatureKey=key,
            subgraphIndex=index,
            inputs=[table("TensorMap", name="x", tensorIndex=0)],
            outputs=[table("TensorMap", name="y", tensorIndex=1)],
        )
        for index, key in enumerate(["negate", "magnitude"])
    ]
    return net


def test_a_signature_chooses_the_subgraph_and_the_names():
    data = with_signatures().bytes()
    assert_same(ek.compile(data).run({"t0": X}), {"t1": -X})
    assert_same(ek.compile(data, signature="negate").run({"x": X}), {"y": -X})
    assert_same(ek.compile(data, signature="magnitude").run({"x": X}), {"y": abs(X)})
    with pytest.raises(ek.InputError, match="its signatures are 'negate', 'magnitude'"):
        ek.compile(data, signature="other")
    with pytest.raises(ek.InputError, match="only TFLite"):
        ek.compile(b"", signature="negate")


def with_open_batch():
    """Flattens its input as Keras does, by way of its shape."""
    net = Net()
    x = net.input(floats(1, 4, 4, 2), shapeSignature=[-1, 4, 4, 2])
    shape = net.op("SHAPE", x, gives="i", Shape={"outType": 2})
    subscript = ints(0), ints(1), ints(1)
    batch = net.op(
        "STRIDED_SLICE", shape, *subscript, gives="i", StridedSlice={"shrinkAxisMask": 1}
    )
    flat = net.op("PACK", batch, np.int32(-1), gives="i", Pack={"valuesCount": 2})
    net.op("FULLY_CONNECTED", net.op("RESHAPE", x, flat), floats(3, 32), None, FullyConnected={})
    return net


@pytest.mark.parametrize("shapes", [None, {"t0": (range(1, 5), 4, 4, 2)}])
def test_open_dimensions(shapes):
    data = with_open_batch().bytes()
    model = ek.compile(data, shapes)
    for batch in 1, 3:
        arrays = {"t0": floats(batch, 4, 4, 2)}
        assert_same(model.run(arrays), litert(data, arrays))


def test_the_command_line_takes_signatures_and_stored_shapes(tmp_path):
    def inspect(net, *options):
        (tmp_path / "net.tflite").write_bytes(net.bytes())
        script = "import sys; sys.modules['onnx'] = None; from edgekiln.cli import main; main()"
        command = [sys.executable, "-c", script, "inspect", "net.tflite", "--json", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert '"name": "y"' in inspect(with_signatures(), "--signature", "magnitude")
    assert '"macs": 96' in inspect(with_open_batch())
    assert '"UNIQUE"' in inspect(single("UNIQUE", X))


def calling_itself():
    return single("STABLEHLO_COMPOSITE", X, StableHLOComposite={"decompositionSubgraphIndex": 0})


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (dense(lambda net: net.constant(floats(5, 4), (6, 4))), "80 bytes, but its shape needs 96"),
        (dense(lambda net: net.tensor("f", (5, 4))), "nothing computes 't1'"),
        (dense(lambda net: 9), "there is no tensor 9"),
        (dense(lambda net: floats(5, 5)), "cannot reshape"),
        (single("NEG", X, gives="i"), "it gives float32, not int32"),
        (single("NEG", X, X), "too many inputs"),
        (single("SOFTMAX", X, Pool2D={}), "the options of another operator"),
        (single("TILE", X, ints(1 << 30, 1 << 30)), "exceeds the limit"),
        (calling_itself(), "nest more than"),
    ],
)
def test_an_inconsistent_model_is_named(net, message):
    with pytest.raises(ek.ModelError, match=message):
        ek.compile(net.bytes())


def test_a_file_that_only_claims_to_be_tflite(tmp_path):
    (tmp_path / "net.tflite").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ek.ModelError, match="not a TFLite file"):
        ek.compile(tmp_path / "net.tflite")


@pytest.fixture(scope="module")
def sound_files():
    cases = [*singles.ELEMENTWISE[-20:], *singles.WINDOWS, *singles.REDUCTIONS, *singles.MOVEMENT]
    larger = [
        *(composites.lstm("norm"), composites.counting_loop(np.int32(3)), composites.detector()),
        composites.rnn(),
        *(dense(sparse), with_signatures(), with_open_batch()),
    ]
    return [net.bytes() for net in [*(case.values[0] for case in cases), *larger * 10]]


def damaged(data, generator):
    if generator.random() < 0.05:
        return data[: generator.randrange(len(data))]
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 4])):
        if generator.random() < 0.5:
            data[generator.randrange(len(data))] = generator.randrange(256)
        else:
            word = generator.choice([-(2**31), -2, -1, 0, 1, 2, 3, 7, 1000, 2**31 - 1])
            start = 4 * generator.randrange(len(data) // 4)
            data[start : start + 4] = word.to_bytes(4, "little", signed=True)
    return bytes(data)


@pytest.mark.seeds(4)
def test_a_damaged_file_gives_a_valid_graph_or_a_refusal(sound_files, seed):
    generator = random.Random(seed)
    for _ in range(500):
        with suppress(ek.Error):
            model = tflite.load(damaged(generator.choice(sound_files), generator))
            ir.verify(model.to_graph({x.name: x.default for x in model.inputs}))


def test_the_listed_operators_are_the_supported_ones():
    page = (Path(__file__).parents[2] / "docs" / "tflite.md").read_text()
    listed = page.partition("## Operators\n\n")[2].partition(".\n")[0].replace(",", " ").split()
    assert [name.removesuffix("†") for name in listed] == tflite.supported_ops()
    assert [name[:-1] for name in listed if name.endswith("†")] == tflite.quantized_ops()
