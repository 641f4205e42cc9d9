"""The commands on a GPU, which is PoCL in CI, and on a machine without one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import edgekiln as ek
from edgekiln import gpus
from edgekiln.package import kiln
from edgekiln.zoo import DEMO_PHOTO, resnet
from tests.frontends.onnx_models import model, node, random
from tests.gpu.machines import need_opencl

WHOLLY = "--target opencl --without sharing"


@pytest.fixture
def ranked():
    nodes = [
        node("MatMul", "x w", "a", name="product"),
        node("TopK", "a k", "y i", name="best"),
    ]
    weights = {"w": random(16, 24), "k": np.int64([3])}
    onnx.save(model(nodes, {"x": (4, 16)}, weights), "ranked.onnx")


def test_inspect_shows_where_each_layer_runs_and_why(cli, ranked):
    report = cli(f"inspect ranked.onnx {WHOLLY} --json").json()
    devices = {(layer["name"], layer["device"]) for layer in report["layers"]}
    assert {("product", "opencl"), ("best", "cpu")} <= devices
    assert report["left_to_cpu"] == {"best": "the GPU has no kernel for sort"}
    assert "the GPU has no kernel for sort" in cli(f"inspect ranked.onnx {WHOLLY}").out


def test_inspect_prints_what_the_driver_gets(cli):
    assert "__kernel" in cli(f"inspect net.onnx {WHOLLY} --asm").out
    assert ".target sm_70" in cli("inspect net.onnx --target cuda --without sharing --asm").out


def test_inspect_prints_the_graph_of_the_gpus_turn_though_the_cpu_ends(cli, ranked):
    assert "product" in cli(f"inspect ranked.onnx {WHOLLY} --ir").out


def test_compare_and_bench(cli):
    need_opencl()
    report = cli(f"compare net.onnx --input x.npy {WHOLLY} --json").json()
    assert report["passed"] and {x["tensor"] for x in report["layers"]} == {"b", "y"}
    report = cli(f"bench net.onnx {WHOLLY} --json").json()
    assert report["gpu"] and report["peak_gmacs_per_second"] > 0
    assert all(x["ms"] > 0 and x["device"] == "opencl" for x in report["layers"])


def classifier():
    nodes = [node("ReduceMax", "x", "a", axes=[2, 3], keepdims=0), node("MatMul", "a w", "y")]
    return model(nodes, {"x": (1, 3, 224, 224)}, {"w": random(3, 1000)}, opset=13)


def test_stream_needs_no_mode(cli):
    need_opencl()
    onnx.save(classifier(), "classes.onnx")
    Path("photos").mkdir()
    shutil.copy(DEMO_PHOTO, "photos")
    result = cli("stream classes.onnx photos --recipe imagenet --target opencl")
    assert result.status == 0 and result.json()["frame"] == 0


def test_demo_times_a_gpu(cli, monkeypatch):
    need_opencl()
    monkeypatch.setattr(resnet, "build", lambda repository: classifier())
    monkeypatch.setattr(resnet, "class_names", lambda: ["cat"] * 1000)
    assert " ms on opencl" in cli("demo --target opencl").out


def test_tuning_records_name_the_device(cli):
    need_opencl()
    report = cli(f"tune net.onnx {WHOLLY} --budget 5 --tuning records.json --json").json()
    assert report["tried"] + report["untried"] > 0 and not report["wrong"]
    assert gpus.find("opencl").facts.name in Path("records.json").read_text()


def test_a_package_prefers_a_gpu_that_is_here(cli, ranked, monkeypatch):
    def chosen(**facts):
        monkeypatch.setattr(device, "facts", device.facts._replace(**facts))
        return cli("inspect all.kiln --json").json()["target"]

    need_opencl()
    device = gpus.find("opencl")
    wanted = "--target host --target opencl --target cuda --without sharing"
    assert cli(f"compile ranked.onnx {wanted} -o all.kiln").status == 0
    (builds,) = kiln.read(Path("all.kiln")).values()
    assert [x.manifest.target for x in builds[:2]] == ["opencl", "cuda"]
    assert chosen(is_emulated=True) != "opencl"
    assert chosen(is_emulated=False) == "opencl"
    x = {"x": random(4, 16)}
    ours, theirs = ek.load("all.kiln").run(x), ek.compile("ranked.onnx").run(x)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export net.onnx -o out --name net", "is a GPU"),
        ("run net.onnx x.npy -o y.npz --ram 1MiB", "is a GPU"),
        ("run net.onnx x.npy -o y.npz --precision bf16", "use 'fp16'"),
        ("bench net.onnx --mode throughput", "is a GPU"),
    ],
)
def test_what_is_only_for_cpus_is_refused(cli, line, cause):
    assert cause in cli(f"{line} --target opencl").refusal()


@pytest.mark.parametrize(
    ("target", "hidden", "settings", "advice"),
    [
        ("opencl", "pyopencl", {}, "`gpu` extra"),
        ("cuda", "cuda", {}, "`cuda` extra"),
        ("cuda", "", {"CUDA_VISIBLE_DEVICES": ""}, "install NVIDIA's driver"),
        ("opencl", "", {"POCL_DEVICES": "none", "OCL_ICD_VENDORS": "."}, "pocl-opencl-icd"),
        ("opencl", "", {"EDGEKILN_OPENCL_DEVICE": "Voodoo"}, "the OpenCL devices are"),
    ],
)
def test_a_missing_device_says_what_to_install(target, hidden, settings, advice):
    need_opencl()
    program = f"import sys; sys.modules[{hidden!r}] = None; from edgekiln.cli import main; main()"
    command = [
        sys.executable,
        "-c",
        program,
        "run",
        "net.onnx",
        "x.npy",
        "-oy.npz",
        "--target",
        target,
    ]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 2 and advice in done.stderr and len(done.stderr.splitlines()) == 1
