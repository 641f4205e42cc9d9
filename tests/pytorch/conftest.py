import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def afresh():
    """No test sees another's graphs, and nothing is left to PyTorch unless a test expects it."""
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.filterwarnings("error", "edgekiln leaves")
        yield


@pytest.fixture
def builds(monkeypatch):
    """The shapes of each build that the back end starts."""
    from edgekiln.api.settled import Allowance

    seen, start = [], Allowance.start

    def counting(self, package, *rest):
        seen.append([x.shape for x in package.manifest.inputs])
        return start(self, package, *rest)

    monkeypatch.setattr(Allowance, "start", counting)
    return seen
