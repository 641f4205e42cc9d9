import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from edgekiln import ir
from tests.frontends.onnx_models import assert_same, evaluate, model, node, run_onnxruntime

MACS_PER_ROW = 8 * (8 * 27 + 4 * 8)


def test_report(cli):
    report = cli("inspect net.onnx --json").json()
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": [1, 3, 8, 8]}]
    assert report["macs"] == 8 * MACS_PER_ROW
    assert report["arena_bytes"] >= report["peak_live_bytes"] > 0
    assert report["weight_bytes"] >= 4 * (8 * 27 + 4 * 8)
    assert report["unsupported"] == []
    assert "largest live set" in cli("inspect net.onnx").out


def test_ranges(cli):
    report = cli("inspect open.onnx --shape x=1,3,4..16..4,8 --json").json()
    assert report["inputs"][0]["shape"] == [1, 3, "4..16..4", 8]
    assert report["outputs"][0]["shape"] == [1, 4, "4..16", 8]
    assert report["macs"] == 16 * MACS_PER_ROW


def test_open_dimensions_show_what_is_known(cli):
    result = cli("inspect open.onnx")
    assert result.status == 0
    assert "(1, 3, h, 8)" in result.out
    assert "--shape x=1,3,N,8" in result.out
    report = cli("inspect open.onnx --json").json()
    assert (report["open_inputs"], report["macs"]) == (["x"], None)
    assert "--shape" in cli("inspect open.onnx --asm").refusal()


def test_every_unsupported_node_is_listed(cli):
    nodes = [node("Odd", "x", "a", name="one"), node("Odder", "a", "y", name="two")]
    onnx.save(model(nodes, {"x": (2,)}), "odd.onnx")
    text, result = cli("inspect odd.onnx"), cli("inspect odd.onnx --json")
    assert text.status == result.status == 2
    assert all(word in text.out for word in ("one", "two", "float32"))
    assert [x["node"] for x in result.json()["unsupported"]] == ["one", "two"]
    assert result.json()["inputs"][0]["shape"] == [2]


@pytest.mark.parametrize(("form", "mark"), [("ir", "]@"), ("llvm", "define "), ("asm", "fmla")])
def test_listings(cli, form, mark):
    text = cli(f"inspect net.onnx --target rpi4 --{form}").out
    assert mark in text
    assert cli(f"inspect net.onnx --target rpi4 --{form} --json").json()[form] == text


def test_dumps_parse_back_and_mean_the_same(cli):
    assert cli("inspect net.onnx --dump passes").status == 0
    store = {path.stem: np.load(path) for path in Path("passes/store").iterdir()}
    first, *later = sorted(Path("passes").glob("*.txt"))
    assert first.name == "00-import.txt"
    assert later
    feeds = {"x": np.load("x.npy")}
    expected = run_onnxruntime(onnx.load("net.onnx"), feeds)
    for path in first, *later:
        assert_same(evaluate(ir.parse(path.read_text(), store), feeds), expected, atol=1e-4)
    assert "cannot write" in cli("inspect net.onnx --dump x.npy").refusal()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_names_are_shown_whole_and_as_text(cli, monkeypatch, is_terminal):
    name = "/backbone/stage2/stage2.0/[/bold]:smile:\x1b]0;title\a"
    onnx.save(model([node("Neg", "x", "y", name=name)], {"x": (2,)}), "named.onnx")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert (
        r"/backbone/stage2/stage2.0/[/bold]:smile:\x1b]0;title\x07" in cli("inspect named.onnx").out
    )
