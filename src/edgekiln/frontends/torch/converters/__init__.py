"""Converters for the core ATen operators. Importing a module registers its own."""

from edgekiln.frontends.torch.converters import (  # noqa: F401
    arithmetic,
    attention,
    creating,
    indexing,
    layers,
    recurrent,
    reductions,
    shapes,
    sliding,
)
from edgekiln.frontends.torch.converters.registry import (
    find_converter,
    has_converter,
    name_of,
    supported_ops,
)
from edgekiln.frontends.torch.converters.resize import RESIZERS

__all__ = ["RESIZERS", "find_converter", "has_converter", "name_of", "supported_ops"]
