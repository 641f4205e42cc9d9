"""Programs saved by `torch.export`, against the modules that they came from."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import edgekiln as ek
from edgekiln import targets
from tests.harness import need_emulator


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


@pytest.fixture
def save(tmp_path):
    def save(module, x, open_axes=None):
        shapes = open_axes and (dict.fromkeys(open_axes, Dim.AUTO),)
        program = torch.export.export(module.eval(), (x,), dynamic_shapes=shapes)
        torch.export.save(program, tmp_path / "net.pt2")
        return tmp_path / "net.pt2"

    return save


def agree(model, module, x):
    found = model.run({"x": x.numpy()})
    expected = torch.utils._pytree.tree_leaves(module(x))
    torch.testing.assert_close(
        list(map(torch.from_numpy, found.values())), expected, rtol=1e-4, atol=1e-4
    )


def image_ops(x, conv, back, group, instance):
    y = conv(x)
    return {
        "resized": [F.interpolate(y, scale_factor=2.0, mode=m) for m in ("nearest", "bilinear")],
        "sized": F.interpolate(y, (7, 9), mode="bicubic", align_corners=True),
        "normed": instance(group(F.hardswish(back(y)))),
        "pooled": F.adaptive_avg_pool2d(F.pad(y, (1, 2, 0, 1), "reflect"), 1),
        "shuffled": F.pixel_shuffle(F.avg_pool2d(y, 3, 2, 1, ceil_mode=True), 2),
    }


def test_a_program_with_ranges(save):
    layers = nn.Conv2d(3, 8, 3), nn.ConvTranspose2d(8, 4, 3, 2, 1, 1)
    module = Function(image_ops, *layers, nn.GroupNorm(2, 4), nn.InstanceNorm2d(4, affine=True))
    path = save(module, torch.randn(2, 3, 12, 14), [0, 2])
    model = ek.compile(path, {"x": (range(1, 4), 3, range(8, 33), 14)})
    names = "resized_0", "resized_1", "sized", "normed", "pooled", "shuffled"
    assert model.output_names == names
    for shape in (1, 3, 8, 14), (3, 3, 21, 14):
        agree(model, module, torch.randn(shape))


def test_recurrent_networks(save):
    options = {"num_layers": 2, "bidirectional": True, "batch_first": True}
    layers = nn.LSTM(5, 6, **options), nn.GRU(5, 6), nn.RNN(5, 6, nonlinearity="relu", bias=False)
    module, x = Function(lambda x, *nets: [f(x) for f in nets], *layers), torch.randn(3, 4, 5)
    agree(ek.compile(save(module, x)), module, x)


def test_lengths_may_depend_on_the_data(save):
    module = Function(lambda x: (x[x > 0] * 2, x.nonzero(), x * x.max().item()))
    agree(ek.compile(save(module, torch.randn(3, 4))), module, torch.randn(3, 4).relu())


def test_it_reaches_other_targets(save):
    need_emulator(targets.find("cortex-a53"))
    module = Function(lambda x, layer: layer(x).softmax(-1), nn.Linear(5, 7))
    model = ek.compile(save(module, x := torch.randn(2, 5)), target="cortex-a53")
    assert model.output_names == ("output",)
    agree(model, module, x)


def test_shapes_that_tracing_ruled_out_are_refused(save):
    module = Function(lambda x: x + 1 if x.shape[0] % 2 == 0 else x - 1)
    path = save(module, torch.randn(4), [0])
    agree(ek.compile(path, {"x": [range(2, 20, 2)]}), module, torch.randn(6))
    with pytest.raises(ek.InputError, match=r"not exported for 'x' \(5,\)"):
        ek.compile(path).run({"x": np.zeros(5, np.float32)})
    with pytest.raises(ek.InputError, match="not exported for"):
        ek.compile(path, {"x": [range(2, 20)]})


def test_a_program_without_its_example_keeps_its_assumptions(tmp_path):
    module = Function(lambda x: x + 1 if x.shape[0] > 4 else x - 1)
    program = torch.export.export(module, (torch.randn(6),), dynamic_shapes=({0: Dim.AUTO},))
    program.example_inputs = None
    torch.export.save(program, path := tmp_path / "net.pt2")
    agree(model := ek.compile(path), module, torch.randn(7))
    with pytest.raises(ek.InputError, match="not exported for"):
        model.run({"x": np.zeros(3, np.float32)})


def test_one_size_may_follow_from_another(tmp_path):
    class Step(nn.Module):
        def forward(self, past, *, mask, twice):
            return F.pad(past, (0, 1)) * mask + twice.view(2, -1).mul(past).sum()

    def inputs(n):
        return {"past": torch.randn(n), "mask": torch.randn(n + 1), "twice": torch.randn(2 * n)}

    n, path = Dim("n", min=2, max=30), tmp_path / "net.pt2"
    shapes = {"past": {0: n}, "mask": {0: n + 1}, "twice": {0: 2 * n}}
    torch.export.save(torch.export.export(Step(), (), inputs(5), dynamic_shapes=shapes), path)
    ranges = {"past": [range(2, 9)], "mask": [range(3, 10)], "twice": [range(4, 17, 2)]}
    given = inputs(7)
    arrays = {name: x.numpy() for name, x in given.items()}
    for model in ek.compile(path, ranges), ek.compile(path):
        torch.testing.assert_close(torch.from_numpy(model.run(arrays)["output"]), Step()(**given))
        with pytest.raises(ek.InputError):
            model.run({**arrays, "mask": arrays["past"]})


def test_every_unsupported_node_is_listed(save):
    path = save(Function(lambda x: x.lgamma().exp().cummax(0)[0]), torch.randn(4))
    with pytest.raises(ek.UnsupportedError) as caught:
        ek.compile(path)
    assert [x.op for x in caught.value.refusals] == ["aten.lgamma", "aten.cummax"]


def test_state_is_refused(save):
    module = Function(lambda x, norm: norm.running_mean.add_(x) * 2, nn.BatchNorm1d(4))
    with pytest.raises(ek.UnsupportedError, match=r"running_mean.*keep no state"):
        ek.compile(save(module, torch.randn(4)))


def test_a_damaged_file_gets_one_message(save, capfd):
    data = (path := save(Function(torch.exp), torch.randn(4))).read_bytes()
    for damaged in data[:100], data[: len(data) // 2], data.replace(b'"graph"', b'"grape"'):
        path.write_bytes(damaged)
        with pytest.raises(ek.ModelError, match=r"net\.pt2"):
            ek.compile(path)
    assert "Traceback" not in capfd.readouterr().err


def test_an_operator_with_side_effects_is_refused_by_name(save):
    path = save(Function(torch.linalg.inv), torch.eye(3))
    with pytest.raises(ek.UnsupportedError, match=r"linalg_check_errors.*raise an error"):
        ek.compile(path)
