"""A convolutional model as PyTorch calls, as one would deploy it: batch norms folded, channel-last.

It is made from the simplified graph, so both sides have the very same layers and weights.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from edgekiln import ops
from edgekiln.ir import Graph, Node, Value
from edgekiln.passes import SIMPLIFYING, run_passes

_FUNCTIONS = {"add": torch.add, "mul": torch.mul, "sub": torch.sub, "sigmoid": torch.sigmoid}


class Twin:
    """With `fuses`, cuDNN does a convolution's bias, residual and ReLU in one call."""

    def __init__(self, graph: Graph, device: str, dtype: torch.dtype, *, fuses: bool) -> None:
        self._graph = graph = run_passes(graph, SIMPLIFYING)
        self._users, self._dtype, self._fuses = graph.users(), dtype, fuses
        self._constants = {
            node.result: _laid_out(torch.from_numpy(np.array(data)).to(device, dtype))
            for node in graph.nodes
            if (data := node.results[0].constant) is not None
        }

    def __call__(self, image: torch.Tensor) -> list[torch.Tensor]:
        (first,) = self._graph.inputs
        known = {**self._constants, first: _laid_out(image, self._dtype)}

        def tensor(value: Value) -> torch.Tensor:
            if value not in known:
                known[value] = self._computed(value.producer, tensor)
            return known[value]

        return [tensor(value).float() for value in self._graph.outputs.values()]

    def _computed(self, node: Node, tensor: Callable[[Value], torch.Tensor]) -> torch.Tensor:
        x, *others = node.inputs
        match node.op:
            case ops.Map("add") if self._is_biased(node.result):
                return _convolve(functional.conv2d, x, tensor, tensor(others[0]).flatten())
            case ops.Map("add") if isinstance(x.op, ops.MatMul) and x.type.rank == 2:
                return torch.addmm(tensor(others[0]).flatten(), *map(tensor, x.operands))
            case ops.Map("max") if (low := _number(others[0])) is not None:
                fused = self._fused(x, tensor) if low == 0 and self._fuses else None
                return tensor(x).clamp_min(low) if fused is None else fused
            case ops.Map("min") if x.op == ops.Map("max"):
                return tensor(x.operands[0]).clamp(_number(x.operands[1]), _number(others[0]))
            case ops.Map(function) if function in _FUNCTIONS:
                return _FUNCTIONS[function](*map(tensor, node.inputs))
            case ops.Conv():
                return _convolve(functional.conv2d, node.result, tensor, None)
            case ops.Pool(kind="max", size=size, strides=strides, before=before):
                return functional.max_pool2d(tensor(x), size, strides, before)
            case ops.Pool(kind="sum", size=size) if size == x.shape[2:]:
                return tensor(x).sum((2, 3), keepdim=True)
            case ops.Reduce("sum", axes):
                return tensor(x).sum(axes, keepdim=True)
            case ops.MatMul():
                return tensor(x) @ tensor(others[0])
            case ops.Reshape():
                return tensor(x).reshape(node.result.shape)
            case ops.Transpose(order):
                return tensor(x).permute(order)
            case ops.Softmax(axis):
                return tensor(x).softmax(axis)
        raise NotImplementedError(f"no twin is made of {node.op}")

    def _is_biased(self, value: Value) -> bool:
        if value.op != ops.Map("add") or len(self._users[value.operands[0]]) > 1:
            return False
        product, bias = value.operands
        return isinstance(product.op, ops.Conv) and bias.constant is not None

    def _fused(self, x: Value, tensor: Callable[[Value], torch.Tensor]) -> torch.Tensor | None:
        if self._is_biased(x):
            bias = tensor(x.operands[1]).flatten()
            return _convolve(torch.cudnn_convolution_relu, x.operands[0], tensor, bias)
        for own, skip in (x.operands, x.operands[::-1]) if x.op == ops.Map("add") else ():
            if self._is_biased(own):
                product, bias = own.operands
                rest = tensor(skip), 1, tensor(bias).flatten()
                return _convolve(torch.cudnn_convolution_add_relu, product, tensor, *rest)
        return None


def _convolve(
    function: Callable[..., torch.Tensor],
    result: Value,
    tensor: Callable[[Value], torch.Tensor],
    *rest: object,
) -> torch.Tensor:
    op, (x, weights) = result.op, map(tensor, result.operands)
    padding = op.before
    if op.before != op.after:  # PyTorch pads both sides alike.
        (top, left), (bottom, right), padding = op.before, op.after, (0, 0)
        x = functional.pad(x, (left, right, top, bottom))
    return function(x, weights, *rest, op.strides, padding, op.dilations, op.groups)


def _number(value: Value) -> float | None:
    return data.item() if (data := value.constant) is not None and data.size == 1 else None


def _laid_out(x: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    order = torch.channels_last if x.ndim == 4 else torch.preserve_format
    return x.to(dtype or x.dtype, memory_format=order)
