"""The shared option `--recipe`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.frontends.onnx_models import run_onnxruntime
from tests.recipes.kitchen import photo


@pytest.fixture(autouse=True)
def photos(workplace):
    Path("r.toml").write_text("version = 1\n[input]\nrange = [0, 1]")
    Image.fromarray(photo(8, 8)).save("a.PNG")
    Image.fromarray(photo(30, 20)).save("b.jpg")


def test_run_takes_photos_of_any_size_with_one_compile(cli):
    assert "Compiling" in cli("run net.onnx b.jpg --recipe r.toml -o out.npz").err
    assert cli("run net.onnx image=a.PNG --recipe r.toml -o out.npz")[::2] == (0, "")
    x = np.float32(photo(8, 8).transpose(2, 0, 1)[None] / 255)
    (expected,) = run_onnxruntime(onnx.load("net.onnx"), {"x": x})
    np.testing.assert_allclose(np.load("out.npz")["y"], expected, atol=1e-4)


def test_the_other_commands_take_a_recipe(cli):
    (image,) = cli("inspect open.onnx --shape x=1,3,8,8 --recipe r.toml --json").json()["inputs"]
    assert image == {"name": "image", "dtype": "uint8", "shape": [480, 640, 3]}
    assert cli("compare net.onnx --recipe r.toml --input a.PNG --json").json()["passed"]
    report = cli("bench net.onnx b.jpg --recipe r.toml --json").json()
    assert "recipe.resize" in {layer["name"] for layer in report["layers"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("b.jpg", "needs --recipe"),
        ("b.jpg --recipe yolo", "did you mean 'yolox'"),
        ("r.toml --recipe r.toml", "cannot read the image 'r.toml'"),
        ("x.npy --recipe r.toml", "'image' must be uint8"),
        ("b.jpg --recipe imagenet", "one score for each class"),
        ("b.jpg --recipe r.toml --shape image=8,8,3", "must have shape (8, 8, 3)"),
    ],
)
def test_mistakes_are_refused(cli, arguments, message):
    assert message in cli(f"run net.onnx {arguments} -o out.npz").refusal()
