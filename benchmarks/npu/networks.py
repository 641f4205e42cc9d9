"""Int8 networks with seeded weights, since no schedule depends on their values."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgekiln import npu_compiler
from edgekiln.api.job import Job
from edgekiln.backends.partition import Partition
from edgekiln.targets.npu import Npu

_STEP = np.float32(1 / 32)
_WEIGHT_SPREAD = 74  # Of uniform bytes.


class Network:
    """Builds a QDQ model. A map goes by its name, and the interface is int8 in NHWC."""

    def __init__(self, height: int, width: int, depth: int, seed: int = 0) -> None:
        self._random, self._shape = np.random.default_rng(seed), (1, height, width, depth)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._codes: dict[str, str] = {}
        self.depths: dict[str, int] = {}
        self._coding = self._constant(_STEP), self._constant(np.int8(-3))
        self.input = self._decoded(self._node("Transpose", "x", perm=(0, 3, 1, 2)), depth)

    def conv(self, x: str, depth: int, size=1, stride=1, *, relu=True, groups=1, dilation=1) -> str:
        shape = depth, self.depths[x] // groups, size, size
        step = np.float32(1.4 / _WEIGHT_SPREAD / np.sqrt(np.prod(shape[1:])))
        weights = self._weights(self._random.integers(-127, 128, shape, np.int8), step)
        bias = self._weights(self._random.integers(-999, 999, depth, np.int32), step * _STEP)
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "group": groups}
        y = self._node("Conv", x, weights, bias, pads=[size // 2 * dilation] * 4, **window)
        return self._coded(self._node("Relu", y) if relu else y, depth)

    def add(self, x: str, y: str) -> str:
        return self._coded(self._node("Relu", self._node("Add", x, y)), self.depths[x])

    def max_pool(self, x: str, size: int, stride: int) -> str:
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.apply("MaxPool", x, **window)

    def upsample(self, x: str) -> str:
        scales = self._constant(np.float32([1, 1, 2, 2]))
        manner = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.apply("Resize", x, "", scales, **manner)

    def concat(self, *maps: str) -> str:
        return self._coded(self._node("Concat", *maps, axis=1), sum(map(self.depths.get, maps)))

    def apply(self, op: str, x: str, *others: str, **attributes: object) -> str:
        return self._coded(self._node(op, x, *others, **attributes), self.depths[x])

    def finish(self, *results: str) -> bytes:
        names = [self._node("Transpose", self._codes[y], perm=(0, 2, 3, 1)) for y in results]
        outputs = [helper.make_tensor_value_info(y, TensorProto.INT8, None) for y in names]
        inputs = [helper.make_tensor_value_info("x", TensorProto.INT8, self._shape)]
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()

    def _node(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"{op.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _constant(self, data: np.ndarray | np.generic) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(data), name))
        return name

    def _weights(self, codes: np.ndarray, step: np.float32) -> str:
        return self._node("DequantizeLinear", self._constant(codes), self._constant(step))

    def _coded(self, x: str, depth: int) -> str:
        return self._decoded(self._node("QuantizeLinear", x, *self._coding), depth)

    def _decoded(self, codes: str, depth: int) -> str:
        x = self._node("DequantizeLinear", codes, *self._coding)
        self._codes[x], self.depths[x] = codes, depth
        return x


def resnet50_v1() -> bytes:
    """A stage's stride is on its first 1×1 convolution."""
    net = Network(224, 224, 3)
    x = net.max_pool(net.conv(net.input, 64, 7, 2), 3, 2)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            depth, stride = 64 << stage, 2 if stage and not block else 1
            shortcut = x if block else net.conv(x, 4 * depth, 1, stride, relu=False)
            y = net.conv(net.conv(x, depth, 1, stride), depth, 3)
            x = net.add(net.conv(y, 4 * depth, relu=False), shortcut)
    return net.finish(net.conv(net.apply("AveragePool", x, kernel_shape=[7, 7]), 1000, relu=False))


def shared_out(model: bytes, npu: Npu) -> Partition:
    """Wholly to the NPU, or else its figures would leave work out."""
    shares = npu_compiler.share_out(Job.of(model, None, 1, "host", rounding="tflite").graph(), npu)
    if shares.fallbacks:
        raise SystemExit(f"error: the CPU would run {shares.fallbacks}")
    return shares
