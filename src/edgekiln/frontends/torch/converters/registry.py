"""The table of converters, by the names of ATen operators and their overloads."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from edgekiln.frontends.refusal import Unsupported

Converter: TypeAlias = Callable[..., Any]
"""Takes the node and then all of its schema's arguments, and gives its results in core ops."""
_Own = TypeVar("_Own", bound=Converter)

_CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[_Own], _Own]:
    """Each of `names` lists operators as in "relu add.Tensor". No overload means the default."""

    def register(converter: _Own) -> _Own:
        _CONVERTERS.update(dict.fromkeys(" ".join(names).split(), converter))
        return converter

    return register


def name_of(target: Any) -> str:
    """As in "aten.add.Tensor", or "aten.relu" for a default overload."""
    if not hasattr(target, "overloadpacket"):
        return str(getattr(target, "__name__", target))
    return str(target).removesuffix(".default")


def has_converter(target: Any) -> bool:
    return hasattr(target, "overloadpacket") and _key(target) in _CONVERTERS


def find_converter(target: Any) -> Converter:
    if not has_converter(target):
        raise Unsupported("this operator is not supported")
    return _CONVERTERS[_key(target)]


def supported_ops() -> list[str]:
    return sorted(_CONVERTERS)


def _key(target: Any) -> str:
    return name_of(target).removeprefix("aten.")
