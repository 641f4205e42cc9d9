"""The hub's ResNets, and the refusals on the way to them."""

from pathlib import Path

import huggingface_hub.constants
import onnx
import pytest

from benchmarks.models import imagenet_input
from edgekiln import hub
from edgekiln.data.images import load_photo
from edgekiln.errors import ModelError
from edgekiln.zoo import DEMO_PHOTO, resnet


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
