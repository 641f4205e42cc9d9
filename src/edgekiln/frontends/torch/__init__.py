"""The PyTorch front end, for graphs of ATen operators. It needs PyTorch, unlike the others."""

from importlib.util import find_spec

from edgekiln.errors import ModelError
from edgekiln.frontends.model import SourceModel


def load(data: bytes) -> SourceModel:
    """Read what `torch.export.save` wrote."""
    if not find_spec("torch"):
        raise ModelError("reading a torch.export program needs PyTorch: pip install torch")
    from edgekiln.frontends.torch import exported

    return exported.load(data)
