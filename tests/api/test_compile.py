import numpy as np
import onnx
import pytest

import edgekiln as ek
from edgekiln import host, hub
from tests.api.models import answer, convnet
from tests.frontends.onnx_models import assert_same, model, node, random

X = random(1, 3, 40, 40)


def check(compiled, proto, x=X):
    assert_same(compiled.run({"x": x}).values(), answer(proto, np.ascontiguousarray(x)))


@pytest.fixture(scope="module")
def compiled():
    return ek.compile(convnet())


def test_a_model_comes_as_a_path_bytes_or_a_proto(tmp_path):
    proto, path = convnet(), tmp_path / "net.onnx"
    onnx.save(proto, path)
    for source in (path, str(path), path.read_bytes(), proto):
        check(ek.compile(source), proto)


def test_a_hub_model_brings_its_external_data(tmp_path, monkeypatch):
    remote, local = tmp_path / "remote", tmp_path / "local"
    remote.mkdir(), local.mkdir()
    onnx.save(convnet(seed=5), remote / "net.onnx", save_as_external_data=True, location="net.data")

    def download(repo, filename):
        assert (repo, filename.rpartition("/")[0]) == ("owner/repo", "onnx")
        name = filename.rpartition("/")[2]
        return (remote / name).rename(local / name)

    monkeypatch.setattr(hub, "download", download)
    check(ek.compile("hf://owner/repo/onnx/net.onnx"), convnet(seed=5))


def test_outputs_keep_the_models_names_and_order_and_belong_to_the_caller(compiled):
    assert (compiled.input_names, compiled.output_names) == (("x",), ("y", "mean"))
    first = compiled.run({"x": X})
    kept = {name: array.copy() for name, array in first.items()}
    compiled.run({"x": -X})
    assert list(first) == ["y", "mean"]
    for name, array in first.items():
        assert array.flags.owndata and array.flags.writeable and array.flags.c_contiguous
        np.testing.assert_array_equal(array, kept[name])


def misaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[..., ::-1],
        random(1, 3, 80, 80)[..., ::2, ::2],
        np.broadcast_to(X[:, :1], X.shape),
        misaligned(X),
    ],
    ids=["fortran", "reversed", "strided", "broadcast", "misaligned"],
)
def test_arrays_in_any_memory_order(compiled, x):
    check(compiled, convnet(), x)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "no value was given for 'x'"),
        ({"image": X}, "no input 'image'; its inputs are 'x'"),
        ({"x": X, "extra": X}, "no input 'extra'"),
        (X, "must be a dict of arrays, not ndarray"),
        ([X], "must be a dict of arrays, not list"),
        ({"x": X.astype(np.float64)}, "'x' must be float32, not float64"),
        ({"x": X.astype(">f4")}, "'x' must be float32, not >f4"),
        ({"x": [[1.0], []]}, "'x' is not an array"),
        ({"x": X[0]}, r"'x' must have shape \(1, 3, 40, 40\), not \(3, 40, 40\)"),
    ],
)
def test_bad_inputs_are_named(compiled, inputs, message):
    with pytest.raises(ek.InputError, match=message):
        compiled.run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"image": (1, 3, 40, 40)}}, "no input 'image'"),
        ({"shapes": {"x": (1, 4, 40, 40)}}, r"must have shape \(1, 3, 40, 40\)"),
        ({"shapes": {"x": (1, 3, -1, 40)}}, "must list sizes"),
        ({"shapes": {"x": (1, 3, range(9, 2), 40)}}, "must list sizes"),
        ({"shapes": {"x": "1,3,40,40"}}, "must list sizes"),
        ({"shapes": (1, 3, 40, 40)}, "must map input names"),
        ({"threads": 0}, "threads must be"),
        ({"threads": 1.5}, "threads must be"),
        ({"target": "z80"}, "no target 'z80'; choose from host"),
        ({"precision": "fp8"}, "precision 'fp8'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ek.Error, match=message):
        ek.compile(convnet(), **options)


def test_bad_files_are_named(tmp_path):
    data = convnet().SerializeToString()
    files = {"empty": b"", "truncated": data[: len(data) // 2], "text": b"hello, world\n" * 9}
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    for path in [tmp_path, *(tmp_path / name for name in [*files, "missing"])]:
        with pytest.raises(ek.ModelError, match=path.name):
            ek.compile(path)
    with pytest.raises(ek.ModelError, match="not NoneType"):
        ek.compile(None)


@pytest.mark.parametrize("shape", [(4,), ("n",)])
def test_unsupported_nodes_are_listed_together_at_compile_time(shape):
    nodes = [
        node("Det", "x", "a", name="one"),
        node("Relu", "a", "b"),
        node("Shrink2", "b", "y", name="two"),
    ]
    with pytest.raises(ek.UnsupportedError, match=r"(?s)2 unsupported.*'one' \(Det\).*'two'"):
        ek.compile(model(nodes, {"x": shape}))


def test_open_dimensions_are_settled_by_each_run():
    proto = convnet(("batch", 3, "height", None))
    compiled = ek.compile(proto)
    for shape in [(1, 3, 9, 12), (2, 3, 5, 7), (1, 3, 9, 12)]:
        check(compiled, proto, random(*shape))
    with pytest.raises(ek.InputError, match=r"must have shape \(batch, 3, height, \?\)"):
        compiled.run({"x": random(1, 4, 9, 12)})


def test_one_compile_serves_a_range_of_heights(monkeypatch):
    proto = convnet((1, 3, "height", 20))
    compiled = ek.compile(proto, shapes={"x": (1, 3, range(6, 41, 2), 20)})
    monkeypatch.delattr("edgekiln.compiler.compile_graph")
    for height in (6, 18, 40):
        check(compiled, proto, random(1, 3, height, 20))
    for height in (4, 7, 42):
        with pytest.raises(ek.InputError, match=r"must have shape \(1, 3, 6\.\.40\.\.2, 20\)"):
            compiled.run({"x": random(1, 3, height, 20)})


def test_a_range_too_generous_to_plan_for_is_refused():
    sides = range(16, 2**20)
    with pytest.raises(ek.InputError, match=r"'x', f32\[1, 3, x_axis2, x_axis3\], can exceed"):
        ek.compile(convnet((1, 3, "h", "w")), shapes={"x": (1, 3, sides, sides)})


@pytest.mark.parametrize("names", [("n", "n"), ("unk1", "unk2"), (None, None)])
def test_inputs_that_share_a_dimension_must_agree(names):
    proto = model([node("Add", "a b", "y")], {"a": names[:1], "b": names[1:]})
    compiled = ek.compile(proto, shapes={"a": [range(1, 9)], "b": [range(1, 9)]})
    a, b = random(5), random(5, seed=1)
    np.testing.assert_array_equal(compiled.run({"a": a, "b": b})["y"], a + b)
    with pytest.raises(ek.InputError, match=r"'b' must have shape \(5,\), not \(4,\)"):
        compiled.run({"a": a, "b": b[:4]})


def test_a_cpu_that_lacks_the_targets_features_is_refused(monkeypatch):
    compiled = ek.compile(convnet())
    monkeypatch.setattr(host, "features", frozenset)
    with pytest.raises(ek.TargetError, match="this CPU lacks"):
        compiled.run({"x": X})


def test_other_systems_get_a_clear_error(monkeypatch):
    compiled = ek.compile(convnet())
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(ek.TargetError, match="needs 64-bit Linux"):
        compiled.run({"x": X})
    with pytest.raises(ek.TargetError, match="runs models on 64-bit Linux"):
        ek.compile(convnet())


def test_last_bits_are_kept_where_they_would_show():
    nodes = [
        node("ReduceMean", "ones", "mean"),
        node("Floor", "mean", "one"),
        node("Mul", "x scale", "scaled"),
        node("Sub", "scaled seven", "shifted"),
        node("Floor", "shifted", "zero"),
        node("Mul", "x minus_three", "low"),
        node("Softplus", "low", "tiny"),
    ]
    constants = {"scale": np.float32(0.7), "seven": np.float32(7), "minus_three": np.float32(-3)}
    compiled = ek.compile(model(nodes, {"ones": (41,), "x": (1,)}, constants, "one zero tiny"))
    outputs = compiled.run({"ones": np.ones(41, np.float32), "x": np.float32([10])})
    assert [y.item() for y in outputs.values()] == [1, 0, pytest.approx(np.exp(-30), 1e-6, 0)]
