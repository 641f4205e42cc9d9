"""`torch.compile` with our back end, against eager PyTorch."""

import copy
import gc
import subprocess
import sys
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from edgekiln.runtime.executable import Executable


def compiled(function, **options):
    return torch.compile(function, backend="edgekiln", **options)


def agree(function, *calls, **options):
    ours = compiled(function, **options)
    for arguments in calls:
        found, expected = ours(*arguments), function(*arguments)
        assert_close(found, expected, rtol=1e-4, atol=1e-4)
    return found, expected


def convnet():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers, nn.Upsample(scale_factor=2, mode="bilinear"))
    model[1].running_mean.normal_()
    return model.eval()


@pytest.mark.slow
def test_it_is_found_without_an_import():
    code = """if True:
        import sys, torch
        assert torch.compile(lambda x: x + 1, backend="edgekiln")(torch.ones(1)) == 2
        assert "llvmlite.binding" in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_one_build_serves_many_sizes(builds):
    sizes = [(2, 3, 20, 24), (3, 3, 31, 9), (4, 3, 8, 40)]
    agree(convnet(), *([torch.randn(size)] for size in sizes), dynamic=True)
    assert len(builds) == 1


def test_sizes_open_up_once_they_vary(builds):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    agree(layer, *([torch.randn(1, length, 16)] for length in (5, 7, 9, 2, 16, 40)))
    assert [isinstance(shapes[0][1], int) for shapes in builds] == [True, False, False]


def test_sizes_in_equal_ranges_may_still_differ():
    def function(x, y):
        return x.sum(0) + y.sum(0) * y.shape[0] ** 0.5

    agree(
        function,
        *([torch.randn(a, 3), torch.randn(b, 3)] for a, b in [(5, 6), (7, 5)]),
        dynamic=True,
    )


def test_a_growing_cache_needs_one_build(builds):
    def step(keys, values, x, mask):
        keys, values = torch.cat([keys, x], 2), torch.cat([values, x], 2)
        return F.scaled_dot_product_attention(x, keys, values, mask)

    shapes = ([(1, 2, n, 8), (1, 2, n, 8), (1, 2, 1, 8), (1, n + 1)] for n in range(4, 12))
    agree(step, *(list(map(torch.randn, each)) for each in shapes))
    assert len(builds) == 2  # The first call's sizes are taken for fixed.


def test_numbers_are_arguments_too():
    def function(x, count, factor):
        return x[:count] * factor + torch.arange(count)

    x = torch.randn(9)
    agree(function, (x, 2, 0.5), (x, 3, 1.5), (x, 5, -2.0), (x, 3, 4.0))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_memory_is_shared_in_either_layout(layout, monkeypatch):
    crossing, run = [], Executable.run

    def watching(self, inputs):
        outputs = run(self, inputs)
        crossing.extend([*inputs.values(), *outputs.values()])
        return outputs

    monkeypatch.setattr(Executable, "run", watching)
    x = torch.randn(2, 3, 8, 10).contiguous(memory_format=layout)
    found, expected = agree(convnet(), [x])
    assert found.stride() == expected.stride()
    assert all(array.flags.c_contiguous for array in crossing)
    assert [array.ctypes.data for array in crossing] == [x.data_ptr(), found.data_ptr()]


def test_inputs_may_have_any_strides():
    x = torch.randn(6, 8)
    agree(lambda x: x.exp().flatten(), [x[::2, 1::3]], [x.t()], [x[:1].expand(4, 8)], [x[:0]])


def test_reading_by_position_sees_pytorchs_memory():
    def function(x):
        return x.slice_scatter(x[:1] * 2, 0, 0, 1).as_strided((2, 2), (1, 2)) + 1

    with pytest.warns(UserWarning, match="as_strided"):
        agree(function, [torch.randn(6, 8)[1::2, 1::2]])


def test_channel_last_pooling_is_compiled():
    x = torch.randn(2, 4, 3, 3).contiguous(memory_format=torch.channels_last)
    agree(lambda x: F.adaptive_avg_pool2d(x, 1).flatten(1).exp(), [x])


def test_a_seed_gives_the_same_numbers():
    def function(x):
        torch.manual_seed(1)
        return torch.rand_like(x.exp()) - torch.rand(3)

    with pytest.warns(UserWarning, match="rand"):
        agree(function, [torch.randn(3)])


def test_attention_may_be_both_causal_and_masked():
    def function(x, mask):
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return fused(x, x, x, is_causal=True, attn_mask=mask)[0]

    agree(function, [torch.randn(1, 2, 5, 8), torch.randn(5, 5)])


def test_attention_is_compiled_where_gradients_are_possible():
    x = torch.randn(1, 2, 5, 8, requires_grad=True)
    with torch.enable_grad():
        results = agree(lambda x: F.scaled_dot_product_attention(x, x, x).tanh(), [x])
        assert_close(*(torch.autograd.grad(y.sum(), x) for y in results))


def test_floor_division_by_the_extremes():
    x, y = torch.tensor([[5.0], [-5.0]]), torch.tensor([torch.inf, -torch.inf, 0, 0.1])
    agree(lambda x, y: x // y, [x, y])


def test_views_stay_views_and_inputs_can_be_changed():
    def function(x, y):
        z = x * 2
        y.add_(1)
        return x.t()[1:], z, z[:, 1], y + x

    x, y = torch.randn(3, 4), torch.zeros(3, 4)
    expected = function(x, y.clone())
    found = compiled(function)(x, y)
    assert_close(found, expected)
    assert y.eq(1).all()
    assert found[0].data_ptr() == x[0, 1:].data_ptr()
    assert found[2].data_ptr() == found[1][0, 1:].data_ptr()


def test_missing_operators_run_in_pytorch_with_one_warning(builds):
    def function(x):
        values, order = torch.cummax(x.exp().t(), 0)
        y = torch.lgamma(values + 1).view(-1) + torch.lgamma(x.abs()).reshape(-1)
        return y.tanh(), order + x.shape[0]

    with pytest.warns(UserWarning, match="edgekiln leaves") as caught:
        agree(function, [torch.randn(3, 5)], [torch.randn(4, 6)], dynamic=True)
    (text,) = (str(x.message) for x in caught if "edgekiln" in str(x.message))
    assert (text.count("aten.lgamma"), text.count("aten.cummax")) == (1, 1)
    assert len(builds) == 3


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.bfloat16() * 2).float() + 1,
        lambda x: torch.fft.rfft(x * 2).abs() + 1,
        lambda x: x[x > 0].sum() + x,
        lambda x: torch.ones((x > 0).sum().item()).sum() + x,
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, [x + 1]) * 2,
    ],
)
def test_other_kinds_of_value_pass_through_pytorch(function):
    with pytest.warns(UserWarning, match="edgekiln leaves"):
        agree(function, [torch.randn(8)], [torch.randn(8)], fullgraph=True)


def test_changed_weights_are_noticed():
    model, x = nn.Linear(256, 8), torch.randn(2, 256)
    ours = compiled(model)
    changes = [
        lambda: None,
        lambda: model.weight[3, 3].add_(1),
        lambda: model.weight.data.mul_(2),
        lambda: model.bias.data[1].add_(1),
        lambda: setattr(model.weight, "data", torch.randn(8, 256)),
        lambda: setattr(model, "bias", nn.Parameter(torch.randn(8))),
        lambda: model.load_state_dict(nn.Linear(256, 8).state_dict()),
    ]
    for change in changes:
        change()
        for _ in range(10):  # So that they stay compiled in.
            assert_close(ours(x), model(x))


def test_modules_of_one_class_keep_their_own_weights(builds):
    class Block(nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh()

    blocks, x = [Block(4, 4) for _ in range(5)], torch.randn(2, 4)
    for block in blocks * 2:
        assert_close(compiled(block)(x), block(x))
    assert builds == [[(2, 4)]] * 5


class Table(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = nn.Buffer(torch.randn(300, 4))

    def forward(self, x):
        return self.rows * x


def test_a_buffer_made_in_inference_mode_is_watched_in_full():
    with torch.inference_mode():
        model, x = Table(), torch.randn(4)
        (ours := compiled(model))(x)
        model.rows[1, 1] = 5
        assert_close(ours(x), model(x))


def test_a_buffer_that_is_swapped_for_others_becomes_an_input(builds):
    model, x = Table(), torch.randn(4)
    ours = compiled(model)
    for rows in [torch.randn(300, 4) for _ in range(8)]:
        model.rows = rows
        assert_close(ours(x), model(x))
    assert len(builds) == 4


def test_a_dropped_model_is_freed():
    model = convnet()
    compiled(model)(torch.randn(1, 3, 8, 8))
    weights = weakref.ref(model[0].weight.untyped_storage())
    del model
    gc.collect()
    assert weights() is None


def test_training_is_right_and_settles_down(builds):
    model = nn.Sequential(nn.Linear(6, 8), nn.GELU(), nn.LayerNorm(8))
    twin, x = copy.deepcopy(model), torch.randn(4, 6)
    with torch.enable_grad():
        for each, run in (model, compiled(model)), (twin, twin):
            optimiser = torch.optim.SGD(each.parameters(), 0.1)
            for _ in range(8):
                optimiser.zero_grad()
                F.mse_loss(run(x), x[:, :1].expand(4, 8)).backward()
                optimiser.step()
    assert_close(model.state_dict(), twin.state_dict())
    assert len(builds) == 4


def test_inference_mode():
    with torch.inference_mode():
        agree(convnet(), [torch.randn(1, 3, 8, 8)])


def test_a_bad_index_raises_pytorchs_own_error():
    table = compiled(nn.Embedding(4, 2))
    with pytest.raises(IndexError):
        table(torch.tensor([1, 4]))


def test_what_pytorch_accepts_is_no_error():
    nothing = torch.zeros(3, dtype=torch.bool), torch.ones(0)
    agree(lambda x, mask, source: x.masked_scatter(mask, source), [torch.randn(3), *nothing])


def test_options_are_checked():
    agree(convnet(), [torch.randn(1, 3, 8, 8)], options={"threads": 1, "without": ["winograd"]})
    for options, words in ({"thread": 1}, "no option 'thread'"), ({"threads": 0}, "threads must"):
        with pytest.raises(Exception, match=words):
            compiled(torch.tanh, options=options)(torch.ones(2))


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_fused_transformer_layers(norm_first):
    options = {"activation": "gelu" if norm_first else "relu", "norm_first": norm_first}
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options).eval()
    padding, ahead = torch.arange(5) >= torch.tensor([[3], [5]]), torch.ones(5, 5).triu(1).bool()

    def function(x):
        masked = layer(x, ahead), layer(x, None, padding), layer(x, ahead, padding)
        return layer(x), masked, layer.self_attn(x, x, x, padding)

    agree(function, [torch.randn(2, 5, 16)])
