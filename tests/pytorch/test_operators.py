"""Converters against PyTorch, on the samples that it tests its own operators with."""

import random

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as trees

from edgekiln import UnsupportedError, ir
from edgekiln.frontends.torch.converters import supported_ops
from edgekiln.frontends.torch.decomposing import decompositions, keeping_resizes
from edgekiln.frontends.torch.model import Port, TorchModel
from tests.test_docs import DOCS

OPERATORS = """
    abs add addmm addr all amax aminmax any arange argmax argmin atan2 baddbmm
    bitwise_left_shift bitwise_not bitwise_xor cat ceil chunk clamp constant_pad_nd cumprod
    cumsum diagonal div.floor_rounding div.trunc_rounding einsum eq exp2 expand expm1 eye flip
    fmod full_like gather ge __getitem__ grid_sampler_3d index_add index_put index_select isinf
    isnan le lerp linalg.vector_norm log10 log_softmax logical_and logical_not logsumexp
    masked_fill masked_scatter masked_select matmul max.reduction_with_dim maximum mean
    min.reduction_no_dim native_group_norm native_layer_norm ne nonzero permute pow prod
    remainder repeat roll round rsqrt scatter scatter_add scatter_reduce.amax select
    select_scatter sign slice slice_scatter softmax sort split squeeze squeeze.multiple stack
    sum tile to tril trunc unfold var var_mean view where _upsample_bilinear2d_aa
"""
LAYERS = """
    adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d batch_norm conv1d conv2d
    conv3d conv_transpose1d conv_transpose2d elu embedding gelu glu grid_sample hardsigmoid
    hardswish hardtanh instance_norm interpolate.bicubic interpolate.bilinear interpolate.linear
    interpolate.nearest interpolate.nearest-exact interpolate.trilinear leaky_relu max_pool1d
    max_pool2d max_pool3d mish one_hot pad.constant pad.reflect pad.replicate pixel_shuffle
    prelu scaled_dot_product_attention silu softplus unfold
"""
NAMES = [*OPERATORS.split(), *(f"nn.functional.{name}" for name in LAYERS.split())]


@pytest.fixture(scope="module")
def catalogue():
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.full_name: info for info in op_db}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_operator(name, catalogue, full):
    counts = {torch.float32: 4, torch.int64: 1, torch.bool: 1}
    factor = 10 if full else 1
    outcomes = [x for dtype, n in counts.items() for x in sweep(catalogue[name], dtype, n * factor)]
    assert any(outcomes), "no sample was converted"


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_a_range_of_integers_is_converted_only_between_whole_numbers(dtype):
    def ranging(*bounds):
        return agrees(lambda: [torch.arange(*bounds, dtype=dtype)], [], bounds)

    assert ranging(-2.0, 7.0, 2.0) and not ranging(0.5, 4.7, 1.5)


def test_the_manual_lists_them():
    text = (DOCS / "pytorch.md").read_text().partition("## Operators")[2].partition("\n## ")[0]
    listed = text.split("```")[1].split()
    assert listed == sorted({name.removeprefix("prims.").split(".")[0] for name in supported_ops()})


def sweep(info, dtype, count):
    """For each of some samples, whether it is converted. One that is must be right."""
    torch.manual_seed(0)
    samples = (
        list(info.sample_inputs("cpu", dtype)) if dtype in info.supported_dtypes("cpu") else []
    )
    for sample in random.Random(0).sample(samples, min(count, len(samples))):
        leaves, tree = trees.tree_flatten((sample.input, sample.args, sample.kwargs))
        tensors = {i: x for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)}

        def function(*given, leaves=leaves, tree=tree, tensors=tensors):
            filled = {**dict(enumerate(leaves)), **dict(zip(tensors, given, strict=True))}
            x, rest, named = trees.tree_unflatten(filled.values(), tree)
            return trees.tree_leaves(info.op(x, *rest, **named))

        yield agrees(function, [x.clone() for x in tensors.values()], sample)


def agrees(function, tensors, sample):
    expected = function(*(x.clone() for x in tensors))
    try:
        with keeping_resizes(), torch._dispatch.python.enable_python_dispatcher():
            module = make_fx(torch.func.functionalize(function), decompositions(), "fake")(*tensors)
    except Exception:  # PyTorch cannot trace it.
        return False
    nodes = module.graph.find_nodes(op="placeholder")
    results = module.graph.output_node().args[0]
    if not all(isinstance(x, torch.fx.Node) for x in results):
        return False
    given = {x.name: Port(x) for x in nodes}
    model = TorchModel(module, given, {f"y{i}": Port(x) for i, x in enumerate(results)}, {})
    try:
        graph = model.to_graph({x.name: x.shape for x in model.inputs})
    except UnsupportedError:
        return False
    found = ir.evaluate(graph, [x.numpy() for x in tensors])
    found = [torch.from_numpy(np.array(x)) for x in found.values()]
    torch.testing.assert_close(
        found, expected, rtol=2e-4, atol=2e-4, equal_nan=True, msg=lambda x: f"{x}\n{sample}"
    )
    return True
