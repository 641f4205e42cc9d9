from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.files import CORPUS
from tests.frontends.onnx_models import random
from tests.harness import need
from tests.writer.round_trip import in_onnxruntime


def test_results_go_to_standard_output_and_progress_does_not(cli):
    np.save("data.npy", random(6, 3, 8, 8))
    status, out, err = cli("quantize net.onnx data.npy -o int8.onnx --report r.html --threads 1")
    assert status == 0 and Path("r.html").exists()
    assert "2 of 2 layers" in out and "6 calibration samples" in out and "Worst layers" in out
    assert "Compiling" in err and "Compiling" not in out
    assert cli("compare int8.onnx net.onnx --input x.npy --tolerance 0.1").status == 0


def test_a_quantised_model_and_missing_data_are_refused(cli):
    assert "nothing.npy" in cli("quantize net.onnx nothing.npy -o a.onnx").refusal()
    assert "one of the inputs" in cli("quantize net.onnx x.npy -o x.npy").refusal()
    assert cli("quantize open.onnx x.npy -o a.onnx --shape x=1,3,8,8 --threads 1").status == 0
    status, _, err = cli("quantize a.onnx x.npy -o b.onnx")
    assert status == 2 and "already quantised" in err and not Path("b.onnx").exists()


@pytest.mark.slow
def test_a_tflite_model_from_photos_warns_of_dark_ones_only(cli):
    need(CORPUS.is_dir(), f"the corpus is not at {CORPUS}")
    for number, path in enumerate(sorted(CORPUS.glob("coco/*.jpg"))):
        photo = Image.open(path).convert("RGB").resize((64, 48))
        dark = photo.point(lambda level: level // 2)
        for folder, image in [("like", photo), ("dark", dark)] if number % 2 else [("data", photo)]:
            Path(folder).mkdir(exist_ok=True)
            image.save(f"{folder}/{path.stem}.png")
    Path("plain.toml").write_text("version = 1\n")
    Path("labels.txt").write_text("3\n" * 23)
    source = str(CORPUS / "models" / "mlperf_tiny_resnet8_float.tflite")
    options = "data -o int8.onnx --recipe plain.toml --shape input_1=1,32,32,3 --threads 1 --eval"

    like = cli("quantize --json --labels labels.txt", source, *options.split(), "like").json()
    assert like["warnings"] == [] and like["int8_share"] == 1
    assert (like["score"]["metric"], like["score"]["samples"]) == ("top-1", 23)
    inputs = {"input_1": np.asarray(photo.resize((32, 32)), np.float32)[None]}
    assert in_onnxruntime("int8.onnx", inputs)["Identity"].shape == (1, 10)
    assert (
        "as with darker or flatter pictures"
        in cli("quantize", source, *options.split(), "dark").out
    )
