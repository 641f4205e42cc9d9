import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.frontends.onnx_models import assert_same, ints, model, node, random, run_onnxruntime


def saved(path="out.npz"):
    with np.load(path) as archive:
        return dict(archive)


@pytest.mark.parametrize("arguments", ["net.onnx", "open.onnx", "open.onnx --shape x=1,3,4..16,8"])
def test_agrees_with_onnxruntime_and_compiles_once(cli, arguments):
    first, second = (cli(f"run {arguments} x.npy -o out.npz --json") for _ in range(2))
    assert first.json()["outputs"] == [{"name": "y", "dtype": "float32", "shape": [1, 4, 8, 8]}]
    assert "Compiling" in first.err
    assert (second.status, second.err) == (0, "")
    expected = run_onnxruntime(onnx.load("net.onnx"), {"x": np.load("x.npy")})
    assert_same(saved().values(), expected, atol=1e-4)


def test_inputs_that_decide_shapes_bring_one_compile(cli):
    feeds = {"x": random(2, 6), "shape": ints(4, 3)}
    onnx.save(model([node("Reshape", "x shape", "y")], feeds), "reshape.onnx")
    np.savez("feeds.npz", **feeds)
    runs = [cli("run reshape.onnx feeds.npz -o out.npz") for _ in range(2)]
    assert [(run.status, run.err.count("Compiling")) for run in runs] == [(0, 1), (0, 0)]


@pytest.mark.parametrize(
    "inputs",
    ["p.npy q=1.npy", "b=c=q=1.npy p.npy", "both.npz", "q=1.npy a=both.npz", "q=1.npy a=one.npz"],
)
def test_forms_of_input(cli, inputs):
    onnx.save(model([node("Sub", "a b=c", "y")], {"a": (2, 3), "b=c": (2, 3)}), "sub.onnx")
    p, q = random(2, 3), np.asfortranarray(random(2, 3, seed=1))
    np.save("p.npy", p)
    np.save("q=1.npy", q)
    np.savez("one.npz", p)
    np.savez_compressed("both.npz", **{"b=c": q, "a": p})
    assert cli(f"run sub.onnx {inputs} -o out.npz").status == 0
    np.testing.assert_array_equal(saved()["y"], p - q)


def test_any_output_name_survives(cli):
    names = ["file", "allow_pickle", "a/b:0", "../up", "[red]\x1b[2J"]
    nodes = [node("Neg", "x", name) for name in names]
    onnx.save(model(nodes, {"x": (1, 3, 8, 8)}, outputs=" ".join(names)), "names.onnx")
    result = cli("run names.onnx x.npy -o out.npz")
    assert list(saved()) == names
    assert r"[red]\x1b[2J" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx x.npy", "cannot read the model"),
        ("cut.onnx x.npy", "cut.onnx"),
        ("x.npy x.npy", "x.npy"),
        ("net.onnx", "no value was given for 'x'"),
        ("net.onnx absent.npy", "No such file"),
        ("net.onnx cut.npy", "cannot read the input 'cut.npy'"),
        ("net.onnx cut.npz", "cannot read the input 'cut.npz'"),
        ("net.onnx net.onnx", "neither a .npy nor a .npz"),
        ("net.onnx pickled.npy", "pickled"),
        ("net.onnx pickled.npz", "pickled"),
        ("net.onnx z=x.npy", "no input 'z'"),
        ("net.onnx x.npy x.npy", "no input is left"),
        ("net.onnx x=x.npy x=x.npy", "twice"),
        ("net.onnx double.npy", "must be float32, not float64"),
        ("net.onnx small.npy", "must have shape (1, 3, 8, 8)"),
        ("open.onnx small.npy", "must have shape"),
        ("open.onnx x.npy --shape x=1,3,3..9..3,8", "must have shape (1, 3, 3..9..3, 8)"),
        ("net.onnx x.npy --shape 1,3,8,8", "NAME=SIZES"),
        ("net.onnx x.npy --shape x=1,3,8x8", "'8x8'"),
        ("open.onnx x.npy --shape x=1,3,9..1,8", "'9..1'"),
        ("open.onnx x.npy --shape x=1,3,1..9..0,8", "'1..9..0'"),
        ("net.onnx x.npy --shape x=1 --shape x=1", "twice"),
        ("net.onnx x.npy --shape z=1", "no input 'z'"),
        ("net.onnx x.npy --threads 0", "threads"),
        ("net.onnx x.npy --target z80", "no target 'z80'"),
        ("net.onnx x.npy --precision fp8", "precision"),
    ],
)
def test_bad_input_is_refused_before_compiling(cli, arguments, message):
    x = np.load("x.npy")
    np.savez("x.npz", x=x)
    for whole in map(Path, ("net.onnx", "x.npy", "x.npz")):
        whole.with_stem("cut").write_bytes(whole.read_bytes()[:300])
    np.save("pickled.npy", np.array([{}]))
    np.savez("pickled.npz", x=np.array([{}]))
    np.save("double.npy", x.astype(np.float64))
    np.save("small.npy", x[0])
    assert message in cli(f"run {arguments} -o out.npz").refusal()
    assert not Path("out.npz").exists()


@pytest.mark.parametrize("output", ["absent/out.npz", ".", "x.npy/out.npz", "pipe"])
def test_unwritable_output_is_refused_before_compiling(cli, output):
    os.mkfifo("pipe")
    assert "cannot write" in cli(f"run net.onnx x.npy -o {output}").refusal()


def test_output_is_written_through_a_link(cli):
    Path("link.npz").symlink_to("out.npz")
    cli("run net.onnx x.npy -o link.npz")
    assert list(saved()) == ["y"]
