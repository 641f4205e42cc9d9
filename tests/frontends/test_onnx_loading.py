"""Reading models: their interface, their files, and what is said when something is wrong."""

from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from edgekiln.dtypes import DType
from edgekiln.errors import Error, ModelError, UnsupportedError
from edgekiln.frontends.model import DeclaredInput
from edgekiln.frontends.onnx import load
from tests.frontends.onnx_models import (
    assert_same,
    evaluate,
    floats,
    import_graph,
    ints,
    model,
    node,
    random,
    single,
)

MAP = (1, 2, 4, 4)


def refusals(proto):
    with pytest.raises(UnsupportedError) as caught:
        import_graph(proto)
    return {refusal.node: refusal.reason for refusal in caught.value.refusals}


def test_interface():
    inputs = {"x": ("batch", -1, "?", None, 3), "any": None, "w": (3,), "i": ints(1)}
    proto = model([node("Add", "x w", "y")], inputs, {"w": random(3)}, outputs="y i")
    loaded = load(proto.SerializeToString(), None)
    assert loaded.inputs == (
        DeclaredInput("x", DType.f32, ("batch", None, None, None, 3)),
        DeclaredInput("any", DType.f32, None),
        DeclaredInput("i", DType.i64, (1,)),
    )
    assert (loaded.output_names, loaded.external_files) == (("y", "i"), ())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\x1c\0\0\0TFL3\0\0", "TFLite"),
        (b'\x10\0\0\0\0\0\0\0{"a":1}', "safetensors"),
        (b"PK\x03\x04\0\0", "zip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"hello, world\n", "text"),
        (b"\xfe" * 20, "not an ONNX model"),
    ],
)
def test_other_files(data, message):
    with pytest.raises(ModelError, match=message):
        load(data, None)


def test_every_truncation_is_noticed():
    data = single("Add", (3,), random(3)).SerializeToString()
    for length in range(1, len(data)):
        with pytest.raises(ModelError, match="truncated"):
            load(data[:length], None)


def test_damage_never_escapes_as_another_exception():
    nodes = [
        node("Conv", "x w", "c", pads=[1] * 4, strides=[2, 1]),
        node("Resize", "c _ scales", "r", mode="linear"),
        node("Reshape", "r shape", "y"),
    ]
    constants = {"w": random(1, 2, 1, 1), "scales": floats(1, 1, 2, 1), "shape": ints(0, -1)}
    data = model(nodes, {"x": MAP}, constants).SerializeToString()
    for position in range(len(data)):
        for bit in 1, 4, 128:
            damaged = bytearray(data)
            damaged[position] ^= bit
            with suppress(Error):
                loaded = load(bytes(damaged), None)
                loaded.to_graph({x.name: MAP for x in loaded.inputs})


def test_unsorted_and_dead_nodes():
    nodes = [node("Neg", "a", "y"), node("Mystery", "nowhere", "dead"), node("Abs", "x", "a")]
    graph = import_graph(model(nodes, {"x": (2,)}))
    assert_same(evaluate(graph, {"x": floats(-1, 2)}), [floats(-1, -2)])


def test_a_deep_graph_in_reverse_order():
    nodes = [node("Neg", f"t{i}", f"t{i + 1}") for i in reversed(range(3000))]
    assert len(import_graph(model(nodes, {"t0": (2,)}, outputs="t3000")).nodes) == 3000


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Add", "x b", "y"), node("Neg", "y", "b")], "cycle"),
        ([node("Add", "x ghost", "y", name="sum")], "'sum' needs the tensor 'ghost'"),
        ([node("Neg", "x", "z")], "output needs the tensor 'y'"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "second time"),
    ],
)
def test_broken_wiring(nodes, message):
    with pytest.raises(ModelError, match=message):
        import_graph(model(nodes, {"x": (2,)}))


@pytest.mark.parametrize("opset", [5, 1000])
def test_unknown_opsets(opset):
    with pytest.raises(ModelError, match=f"opset {opset}"):
        import_graph(single("Relu", MAP, opset=opset))


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (single("Add", MAP), "input 1 is missing"),
        (single("Relu", MAP, random(1)), "too many inputs"),
        (single("Add", MAP, random(3)), "do not broadcast"),
        (single("Add", MAP, ints(3)), "element type"),
        (single("Concat", MAP), "'axis' is missing"),
        (single("Softmax", MAP, axis=1.0), "must be of type int"),
        (single("Softmax", MAP, axis=4), "no axis 4"),
        (single("Gather", MAP, ints(0, -3), axis=1), "index is out of range"),
        (single("Reshape", MAP, ints(-1, -1)), "ambiguous"),
        (single("Reshape", MAP, ints(5, -1)), "cannot reshape"),
        (single("Conv", MAP, random(1, 3, 1, 1)), "do not fit"),
        (single("Conv", MAP, random(1, 2, 1, 1), strides=[0, 1]), "strides"),
        (single("Conv", MAP, random(1, 2, 1, 1), auto_pad="SOME"), "auto_pad"),
        (single("Resize", MAP, None, floats(1, 1, np.nan, 1)), "scales"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_inconsistent_nodes_are_named(proto, message):
    with pytest.raises(ModelError, match=f"node 'it' .*{message}"):
        import_graph(proto)


def test_a_tensor_with_too_few_bytes():
    proto = single("Add", (3,), random(3))
    proto.graph.initializer[0].raw_data = bytes(8)
    with pytest.raises(ModelError, match=r"node 'it' .*'c0'.* has 8 bytes"):
        import_graph(proto)


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (single("Relu", MAP, slope=0.5), "attribute 'slope'"),
        (single("Cast", MAP, to=TensorProto.STRING), "string"),
        (single("Relu", MAP, outputs="y more"), "output 'more'"),
        (single("Dropout", MAP, np.float32(0.5), np.True_), "training"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_refusals_give_their_reason(proto, message):
    assert message in refusals(proto)["it"]


def troubled(shape):
    nodes = [
        node("Mystery", "x", "a", name="first"),
        node("Shape", "a", "s", name="innocent"),
        node("Reshape", "a s", "b", name="also innocent"),
        node("Resize", "b _ _ s", "c", name="downstream", sharpen=1),
        node("Relu", "c", "d", name="odd", slope=0.5),
        node("Relu", "d", "y", name="foreign", domain="com.example"),
        node("Reshape", "x sizes", "z", name="dynamic"),
    ]
    return model(nodes, {"x": shape, "sizes": ints(*[1] * 65)}, outputs="y z")


@pytest.mark.parametrize("shape", [MAP, ("n", 2, 4, 4)])
def test_all_unsupported_nodes_are_listed_on_loading(shape):
    with pytest.raises(UnsupportedError) as caught:
        load(troubled(shape).SerializeToString(), None)
    listed = [refusal.node for refusal in caught.value.refusals]
    assert listed == ["first", "downstream", "odd", "foreign", "dynamic"]


def test_nodes_that_only_a_branch_reads_are_checked():
    result = helper.make_empty_tensor_value_info("r")
    branch = helper.make_graph([node("Neg", "a", "r")], "branch", [], [result])
    nodes = [
        node("Mystery", "x", "a"),
        node("If", "x", "y", then_branch=branch, else_branch=branch),
    ]
    assert list(refusals(model(nodes, {"x": np.array(True)}))) == ["Mystery a"]


def test_inputs_that_are_not_numeric_tensors():
    proto = single("Identity", np.array(["text"], object))
    proto.graph.input.append(helper.make_tensor_sequence_value_info("many", TensorProto.FLOAT, []))
    assert list(refusals(proto)) == ["x", "many"]


@pytest.fixture
def external(tmp_path):
    """A model whose weights and shape lie in `data.bin`."""
    nodes = [node("Add", "x w", "a"), node("Reshape", "a shape", "y")]
    proto = model(nodes, {"x": (4,)}, {"w": floats(1, 2, 3, 4), "shape": ints(2, 2)})
    path = tmp_path / "model.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    return path.read_bytes()


def linked(root, folder, target):
    """Move `data.bin` to `target`, and leave a link to it in `folder`."""
    for each in root / folder, (root / target).parent:
        each.mkdir(parents=True, exist_ok=True)
    (root / folder / "data.bin").symlink_to((root / "data.bin").rename(root / target))
    return root / folder


@pytest.mark.parametrize(
    ("folder", "target"),
    [
        ("model", "model/weights/first"),
        ("hub/repo/snapshots/rev", "hub/repo/blobs/hash"),
        ("hub/repo/snapshots/rev/onnx", "hub/repo/blobs/hash"),
        ("hub/repo/snapshots/rev", "hub/blobs/ha/hash"),
    ],
)
def test_external_data_may_link_into_the_folder_or_a_hub_cache(external, tmp_path, folder, target):
    (alias := tmp_path / "alias").symlink_to(linked(tmp_path, folder, target))
    for each in tmp_path / folder, alias:
        loaded = load(external, each)
        assert loaded.external_files == ("data.bin",)
        result = evaluate(loaded.to_graph({"x": (4,)}), {"x": floats(0, 0, 0, 1)})
        assert_same(result, [floats([1, 2], [3, 5])])


@pytest.mark.parametrize(
    ("folder", "target"),
    [
        ("model", "private"),
        ("model", "model2/private"),
        ("repo/versions/rev", "repo/blobs/hash"),
        ("repo/snapshots/rev", "repo/private"),
    ],
)
def test_external_data_may_not_link_elsewhere(external, tmp_path, folder, target):
    with pytest.raises(ModelError, match="link to a file outside"):
        load(external, linked(tmp_path, folder, target))


def test_a_blobs_folder_may_not_link_elsewhere(external, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/blobs").symlink_to(tmp_path / "private")
    with pytest.raises(ModelError, match="link to a file outside"):
        load(external, linked(tmp_path, "repo/snapshots/rev", "repo/blobs/hash"))


def test_external_data_must_be_there(external, tmp_path):
    with pytest.raises(ModelError, match="from its folder"):
        load(external, None)
    (tmp_path / "data.bin").write_bytes(bytes(20))
    with pytest.raises(ModelError, match="truncated"):
        load(external, tmp_path)
    (tmp_path / "data.bin").unlink()
    with pytest.raises(ModelError, match="missing"):
        load(external, tmp_path)


def test_external_data_must_lie_inside_the_folder(external, tmp_path):
    folder = tmp_path / "inner"
    folder.mkdir()
    proto = onnx.load_from_string(external)
    for location in "../data.bin", str(tmp_path / "data.bin"), "..\\data.bin", "":
        for tensor in proto.graph.initializer:
            tensor.external_data[0].value = location
        with pytest.raises(ModelError, match="inside the model's folder"):
            load(proto.SerializeToString(), folder)
