import os
import signal
import subprocess
import sys

import onnx
import pytest

import edgekiln
from tests.frontends.onnx_models import model, node, random

COMMAND = [sys.executable, "-m", "edgekiln"]


def test_version(cli):
    assert cli("--version").out == f"edgekiln {edgekiln.__version__}\n"


def test_targets(cli):
    listed = {target["name"]: target for target in cli("targets --json").json()["targets"]}
    assert listed["cortex-a72"]["boards"] == ["rpi4"]
    assert listed["cortex-a72"]["routes"]["smlal"] == {"level": "emulator", "detail": "under QEMU"}
    reached = [listed[name]["level"] for name in ("x86-avx512", "rv64gcv", "x86-amx")]
    assert reached == ["hardware", "emulator", "meaning"]
    assert listed["x86-avx2"]["vector_bits"] == 256
    assert "(host)" in cli("targets").out


@pytest.mark.parametrize("line", ["--help", "run net.onnx x.npy -o out.npz"])
def test_help_and_cached_runs_load_no_compiler(cli, line):
    cli(line)
    command = [sys.executable, "-X", "importtime", "-m", "edgekiln", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "numpy" in imported
    assert not imported & {"onnx", "llvmlite.binding", "PIL", "edgekiln.ir"}


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "targets"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_interrupt_inside_native_code_is_quiet():
    product = model([node("MatMul", "x w", "y")], {"x": (1024, 512)}, {"w": random(512, 512)})
    onnx.save(product, "product.onnx")
    with subprocess.Popen(
        [*COMMAND, "bench", "product.onnx", "--threads", "1"],
        stderr=subprocess.PIPE,
        # A test run in the background would pass on its own indifference to the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(b"Profiling" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130


@pytest.mark.parametrize(
    "arguments", ["absent.jpg", "x.npy", "--save-model absent/m.onnx", "--threads 0"]
)
def test_demo_refuses_before_downloading(cli, arguments):
    assert cli(f"demo {arguments}").refusal()


@pytest.mark.slow
def test_demo_sees_a_cat(cli):
    report = cli("demo --save-model resnet.onnx --json").json()
    assert len(report["top"]) == 5
    assert "cat" in report["top"][0]["label"]
    assert onnx.load("resnet.onnx").graph.output[0].name == "logits"


def test_a_warning_is_one_plain_line():
    line = "-m edgekiln inspect net.onnx --target x86-sse4 --precision bf16"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert done.stderr.startswith("warning: x86-sse4 has no bf16") and ".py" not in done.stderr
