"""The hub's ResNets, the demo photo, and the refusals on the way to them."""

from pathlib import Path

import huggingface_hub.constants
import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image

from edgekiln import hub
from edgekiln.errors import InputError, ModelError
from edgekiln.zoo import resnet
from edgekiln.zoo.photos import DEMO_PHOTO, imagenet_input, load_photo


@pytest.mark.slow
@pytest.mark.parametrize("repo", resnet.REPOS)
def test_resnet_sees_a_cat(repo, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    model = resnet.build(repo)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (logits,) = session.run(["logits"], {"input": imagenet_input(load_photo(DEMO_PHOTO))})
    assert resnet.class_names()[logits.argmax()].endswith(" cat")


def test_unknown_resnet_is_refused():
    with pytest.raises(ModelError, match="choose from timm/resnet18"):
        resnet.build("timm/vgg16")


@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [("L", 100, 100), ("I;16", 100 << 8, 100), ("RGBA", (1, 2, 3, 0), 255)],
)
def test_any_photo_becomes_rgb(tmp_path, mode, colour, expected):
    Image.new(mode, (4, 4), colour).save(tmp_path / "photo.png")
    assert load_photo(tmp_path / "photo.png").getpixel((0, 0)) == (expected,) * 3


def test_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 30)).save(tmp_path / "photo.jpg", exif=exif)
    assert load_photo(tmp_path / "photo.jpg").size == (30, 40)


@pytest.mark.parametrize("size", [(1, 1), (1, 20_000), (640, 480)])
def test_imagenet_input_takes_any_size(size):
    x = imagenet_input(Image.new("RGB", size, "white"))
    assert (x.shape, x.dtype) == ((1, 3, 224, 224), np.float32)
    np.testing.assert_allclose(x[0, :, 0, 0], [2.2489, 2.4286, 2.64], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "No such file"), (b"meow", "not a known"), (DEMO_PHOTO.read_bytes()[:50_000], "trunc")],
    ids=["missing", "text", "cut short"],
)
def test_bad_photo_is_refused(tmp_path, content, reason):
    path = tmp_path / "photo.png"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"photo.png: .*{reason}"):
        load_photo(path)


@pytest.mark.parametrize("url", ["hf://", "hf://a/b", "hf://a//c", "hf://a/b/../c", "a/b/c"])
def test_malformed_url_is_refused(url):
    with pytest.raises(ModelError, match="hf://owner/repo/path"):
        hub.resolve(url)


@pytest.fixture
def hub_cache(tmp_path, monkeypatch) -> Path:
    """An empty local cache, in front of a hub that cannot be reached."""

    def unreachable(*args):
        raise ConnectionError("no route\nand a page of advice")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    return tmp_path


def test_failed_download_is_one_line(hub_cache):
    with pytest.raises(ModelError, match=r"^cannot download hf://a/b/net\.onnx: no route$"):
        hub.resolve("hf://a/b/net.onnx")


def test_cached_file_needs_no_network(hub_cache):
    repo, commit = hub_cache / "models--a--b", "0" * 40
    file = repo / "snapshots" / commit / "onnx" / "net.onnx"
    file.parent.mkdir(parents=True)
    file.touch()
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    assert hub.resolve("hf://a/b/onnx/net.onnx") == file
