"""Telling formats apart, models of two files, and the advice for files that are not read."""

import ast
import importlib.util
import json
import pickle
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgekiln as ek
from edgekiln import hub
from edgekiln.api.formats import Format
from edgekiln.api.source import Source
from edgekiln.cli import main
from edgekiln.errors import ModelError
from tests.api import models
from tests.frontends.onnx_models import run_onnxruntime
from tests.frontends.paddle_models import Pdmodel, assert_all_match, convnet, convnet_in_pir, random
from tests.harness import need

AWKWARD = 'it\'s a "model" $HOME'
ONNX = models.convnet().SerializeToString()


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, contents=b"\n\x10 some bytes"):
    """A list is the members of a zip archive."""
    (path := Path(name)).parent.mkdir(exist_ok=True)
    if isinstance(contents, bytes):
        path.write_bytes(contents)
        return path
    with zipfile.ZipFile(path, "w") as archive:
        for member in contents:
            archive.writestr(member, "")
    return path


def refusal(model):
    with pytest.raises(ModelError) as caught:
        ek.compile(model)
    return str(caught.value)


def check(model, program):
    assert_all_match(model.run(program.feeds).values(), program.evaluate())


@pytest.mark.parametrize(
    ("contents", "format"),
    [
        (ONNX, Format.ONNX),
        (b"\x1c\0\0\0TFL3", Format.TFLITE),
        (b'<?xml version="1.0"?><net>', Format.OPENVINO),
        (convnet().encoded(), Format.PADDLE),
        (convnet_in_pir().encoded(), Format.PADDLE),
        (["net/data/weights/weight_0", "net/data.pkl", "net/archive_format"], Format.TORCH),
    ],
    ids=["onnx", "tflite", "xml", "pdmodel", "json", "pt2"],
)
def test_contents_count_for_more_than_a_name(contents, format):
    for name in "model", "model.pb", "model.bin", "model.pt":
        assert Source.open(written(name, contents)).format == format
    assert Source.open(Path("model").read_bytes()).format == format


@pytest.mark.parametrize(
    ("suffix", "contents", "kind", "call"),
    [
        (".keras", ["config.json", "model.weights.h5"], "Keras", "load_model"),
        (".h5", b"\x89HDF\r\n\x1a\n", "Keras", "load_model"),
        (".mindir", b"\n\x050.1.1", "MindSpore", "convert_model"),
        (".ckpt", b"\n\x10 some bytes", "MindSpore checkpoint", "load_checkpoint"),
        (".pt", ["net/data.pkl", "net/constants.pkl"], "TorchScript", "torch.export.save"),
        (".pt", ["net/data.pkl"], "PyTorch checkpoint", "torch.export.save"),
        (".ckpt", ["net/data.pkl"], "PyTorch checkpoint", "torch.export.save"),
        (".bin", ["net/data.pkl"], "PyTorch checkpoint", "torch.export.save"),
        (".pth", pickle.dumps({}), "PyTorch checkpoint", "torch.export.save"),
        (".safetensors", b"\2\0\0\0\0\0\0\0{}", "PyTorch checkpoint", "load_file"),
        (".pdparams", pickle.dumps({}), "PaddlePaddle checkpoint", "paddle.jit.save"),
    ],
)
def test_other_files_get_the_code_that_converts_them(suffix, contents, kind, call):
    path = written(AWKWARD + suffix, contents)
    verdict, _, code = refusal(path).removeprefix(f"{path}: ").partition(": ")
    if code.startswith("python"):
        _, _, code = shlex.split(code)
    literals = [x.value for x in ast.walk(ast.parse(code)) if isinstance(x, ast.Constant)]
    assert kind in verdict and call in code and str(path) in literals


def test_tensorflow_gets_a_command():
    saved = written(f"{AWKWARD}/saved_model.pb", b"\x08\x01\x12\x00")
    start = ["python", "-m", "tf2onnx.convert"]
    for given in saved, saved.parent:
        command = shlex.split(refusal(given).rpartition(": ")[2])
        assert command == [*start, "--saved-model", AWKWARD, "--output", f"{AWKWARD}.onnx"]
    command = shlex.split(refusal(written("frozen.pb")).rpartition(": ")[2])
    assert command[:5] == [*start, "--graphdef", "frozen.pb"]


def test_mindspore_lite_is_sent_back_to_its_source():
    assert '"net.mindir", "net.onnx"' in refusal(written("net.ms", b"\x18\0\0\0MSL2"))


def test_archives_that_are_no_models_are_refused():
    archive = written("models.zip", ["net.onnx"])
    assert "unpack it" in refusal(archive)
    assert "cut short" in refusal(written("net.pt2", archive.read_bytes()[:50]))
    assert "Keras" in refusal(written("a.zip", ["model.weights.h5"]).read_bytes())


def test_weights_point_to_their_model():
    assert refusal(written("net.bin")).endswith("instead: net.xml")
    assert refusal(written("lone.pdiparams")).endswith("instead: lone.json or lone.pdmodel")
    convnet().save("my net")
    assert refusal("my net.pdiparams").endswith("instead: 'my net.pdmodel'")


def test_a_folder_stands_for_its_one_model():
    written("reader_v2.0/config.json", b"{}")
    assert "holds no model" in refusal("reader_v2.0")
    written("reader_v2.0/model.safetensors")
    assert "torch.export.save" in refusal("reader_v2.0")
    (program := convnet()).save("reader_v2.0/inference")
    check(ek.compile("reader_v2.0"), program)
    assert Source.open("reader_v2.0").name == "reader_v2.0"
    convnet_in_pir().save("reader_v2.0/inference")
    check(ek.compile("reader_v2.0"), program)
    written("reader_v2.0/other.onnx", ONNX)
    assert refusal("reader_v2.0").endswith("name one of them: inference.json, other.onnx")


@pytest.mark.parametrize("name", ["model.xml", "model.json"])
def test_a_folder_whose_model_lacks_its_weights_says_so(name):
    constant = '<layer id="0" name="c" type="Const" version="opset1"><data offset="0" size="4"/>'
    result = '<layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input>'
    xml = f"""<?xml version="1.0"?><net version="11"><layers>
        {constant}<output><port id="0"/></output></layer>{result}</layer></layers>
        <edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""
    written(f"saved/{name}", xml.encode() if name.endswith("xml") else convnet_in_pir().encoded())
    written("saved/labels.xml", b'<?xml version="1.0"?><network/>')
    written("saved/other.bin")
    assert refusal("saved").startswith(f"saved/{name}: its weights are missing")


def test_the_cache_tells_weights_apart():
    first, second = convnet(seed=1), convnet(seed=2)
    assert first.encoded() == second.encoded()
    Path("other").mkdir()
    check(ek.compile(first.save("net")), first)
    check(ek.compile(second.save("other/net")), second)
    check(ek.compile(second.save("net")), second)
    Path("net.pdiparams").unlink()
    assert "weights are missing" in refusal("net.pdmodel")


def test_a_hub_model_brings_its_weights(monkeypatch):
    Path("remote").mkdir()
    (program := convnet(seed=3)).save("remote/net")

    def download(repo, filename):
        assert (repo, Path(filename).parent.name) == ("owner/repo", "paddle")
        return Path(shutil.copy(Path("remote", Path(filename).name), "."))

    monkeypatch.setattr(hub, "download", download)
    check(ek.compile("hf://owner/repo/paddle/net.pdmodel"), program)


def test_a_pickle_holds_the_weights_of_a_model_that_is_yet_to_be_compiled():
    program = convnet(seed=4, shape=(-1, 3, 8, 8))
    data = pickle.dumps(ek.compile(program.save("net")))
    for path in Path().iterdir():
        path.unlink()
    check(pickle.loads(data), program)


def test_inspect_shows_the_ports_of_an_unsupported_model(capsys):
    p = Pdmodel()
    p.fetch(result := p.op("roi_align", X=p.input(random(2, 3), (-1, 3)))).save("net")
    with pytest.raises(SystemExit):
        main(["inspect", "net.pdmodel", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["inputs"] == [{"name": "x0", "dtype": "float32", "shape": [None, 3]}]
    assert [(x["node"], x["op"]) for x in report["unsupported"]] == [(result, "roi_align")]


def test_a_model_of_two_files_is_quantised():
    program = convnet()
    samples = [{"x0": random(2, 3, 8, 8, seed=seed)} for seed in range(8)]
    ek.quantize(program.save("net"), samples, "small.onnx")
    written = onnx.load("small.onnx")
    (actual,), (expected,) = run_onnxruntime(written, program.feeds), program.evaluate()
    assert "QuantizeLinear" in {node.op_type for node in written.graph.node}
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.only_full
def test_what_pytorch_itself_saves():
    need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    import torch

    net, example = torch.nn.Conv2d(3, 2, 1), torch.rand(1, 3, 224, 224)
    assert Source.open(torch.export.export(net, (example,))).format == Format.TORCH
    torch.save(net.state_dict(), "weights.pt")
    torch.jit.trace(net, example).save("traced.pt")
    for name in "weights", "traced":
        code = refusal(f"{name}.pt").split(": ", 2)[2]
        code = shlex.split(code)[2] if code.startswith("python") else code
        exec(code, {"torch": torch, "net": torch.nn.Conv2d(3, 2, 1), "example": example})
        assert Source.open(f"{name}.pt2").format == Format.TORCH
        assert torch.equal(torch.export.load(f"{name}.pt2").module()(example), net(example))
