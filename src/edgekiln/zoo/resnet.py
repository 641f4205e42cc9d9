"""ONNX graphs for the hub's ResNets, which are published as bare weights.

All are ResNet v1.5: a stage downsamples in its first 3×3 convolution. Depth and kind of block are
read off the weights, and nodes are named after timm's modules, such as `layer2.0.conv1`.
"""

import json
import re
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edgekiln import hub
from edgekiln.errors import ModelError

RESNET18 = "timm/resnet18.a1_in1k"
RESNET50 = "timm/resnet50.a1_in1k"
MICROSOFT_RESNET50 = "microsoft/resnet-50"
REPOS = (RESNET18, RESNET50, MICROSOFT_RESNET50)


def build(repo: str) -> onnx.ModelProto:
    """The model in one of `REPOS`, from `input` (1×3×224×224) to `logits` (1×1000)."""
    if repo not in REPOS:
        raise ModelError(f"{repo!r} is not a known ResNet; choose from {', '.join(REPOS)}")
    path = hub.download(repo, "model.safetensors")
    try:
        net = _Builder({_timm_name(name): array for name, array in load_file(path).items()})
    except (OSError, SafetensorError) as error:
        raise ModelError(f"cannot read {path} ({error}); delete it to fetch it again") from error

    x = net.add("Relu", "act1", net.conv_norm("conv1", "bn1", "input", stride=2))
    x = net.add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, 5):
        index = 0
        while net.has(f"layer{stage}.{index}.conv1"):
            stride = 2 if stage > 1 and index == 0 else 1
            x = net.residual_block(f"layer{stage}.{index}", x, stride)
            index += 1
    x = net.add("Flatten", "flatten", net.add("GlobalAveragePool", "global_pool", x))
    net.add("Gemm", "fc", x, *net.parameters("fc", "weight", "bias"), transB=1)
    net.nodes[-1].output[0] = "logits"

    graph = helper.make_graph(
        net.nodes,
        repo,
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 1000])],
        net.initializers,
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def class_names() -> list[str]:
    """ImageNet's classes in the order of the logits, each with its synonyms: `tabby, tabby cat`."""
    labels = json.loads(hub.download(MICROSOFT_RESNET50, "config.json").read_bytes())["id2label"]
    return [labels[str(index)] for index in range(len(labels))]


class _Builder:
    """Collects nodes, and the weights they use. A value has the name of the node that makes it."""

    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def has(self, module: str) -> bool:
        return f"{module}.weight" in self.weights

    def parameters(self, module: str, *fields: str) -> list[str]:
        names = [f"{module}.{field}" for field in fields]
        self.initializers += [numpy_helper.from_array(self.weights[name], name) for name in names]
        return names

    def add(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv_norm(self, conv: str, norm: str, x: str, stride: int) -> str:
        size = self.weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.add("Conv", conv, x, *self.parameters(conv, "weight"), **window)
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.add("BatchNormalization", norm, x, *statistics, epsilon=1e-5)

    def residual_block(self, block: str, x: str, stride: int) -> str:
        shortcut = x
        strides = (1, stride, 1) if self.has(f"{block}.conv3") else (stride, 1)
        for i, step in enumerate(strides, start=1):
            x = self.conv_norm(f"{block}.conv{i}", f"{block}.bn{i}", x, step)
            if i < len(strides):
                x = self.add("Relu", f"{block}.act{i}", x)
        if self.has(projection := f"{block}.downsample.0"):
            shortcut = self.conv_norm(projection, f"{block}.downsample.1", shortcut, stride)
        x = self.add("Add", f"{block}.add", x, shortcut)
        return self.add("Relu", f"{block}.act{len(strides)}", x)


def _timm_name(name: str) -> str:
    """Translate a parameter's name from transformers' scheme. timm's own pass unchanged."""
    name = re.sub(r"resnet\.encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name)
    name = name.replace("resnet.embedder.embedder", "layer.0")
    name = re.sub(r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    name = name.replace("shortcut.normalization", "downsample.1")
    return name.replace("classifier.1", "fc")
