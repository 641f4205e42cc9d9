"""Generators for GPUs. Each writes the code of one work-item, for any renderer."""

from edgekiln.kernels.grid.contraction import ConvKernel, MatMulKernel
from edgekiln.kernels.grid.items import ItemsKernel
from edgekiln.kernels.grid.kernel import GridKernel
from edgekiln.kernels.grid.reducing import ReduceKernel, SoftmaxKernel
from edgekiln.kernels.grid.site import GridSite
from edgekiln.kernels.grid.sliding import DepthwiseKernel, PoolKernel
from edgekiln.ops import Conv, Fused, MatMul, Pool, Reduce, Softmax

__all__ = ["GridKernel", "GridSite", "generator_for"]


def generator_for(op: Fused) -> type[GridKernel]:
    if anchor := op.anchor:
        match anchor.op:
            case Conv(groups=groups) if groups > 1 and anchor.inputs[1].shape[1] == 1:
                return DepthwiseKernel
            case Conv():
                return ConvKernel
            case MatMul():
                return MatMulKernel
            case Pool():
                return PoolKernel
            case Reduce():
                return ReduceKernel
            case Softmax():
                return SoftmaxKernel
    return ItemsKernel
