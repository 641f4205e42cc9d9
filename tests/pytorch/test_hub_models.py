"""Published models, with nothing left to PyTorch."""

import io

import pytest
import torch

import edgekiln as ek
from benchmarks import pytorch as hub
from benchmarks.engines import disagreement

pytestmark = pytest.mark.slow


@pytest.mark.sample("DistilBERT")
@pytest.mark.parametrize("name", hub.MODELS)
def test_through_torch_compile(name, full):
    eager, ours = (hub.load(name, engine, 2) for engine in ("eager", "edgekiln"))
    for tokens in (16, 24, 40) if full else [16]:
        given = hub.inputs(name, tokens)
        assert disagreement(ours(given), eager(given)) is None


@pytest.mark.only_full
@pytest.mark.parametrize("name", hub.MODELS)
def test_through_torch_export(name):
    given, file = hub.inputs(name), io.BytesIO()
    tensors = {key: torch.from_numpy(x) for key, x in given.items()}
    torch.export.save(torch.export.export(hub.module(name), (), tensors), file)
    found = ek.compile(file.getvalue()).run(given)
    assert disagreement(found, hub.load(name, "eager", 2)(given)) is None
