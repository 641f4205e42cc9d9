"""What a program asks of the runtime as a whole."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from edgekiln.compat._errors import bad_value

CPU = "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, dict[str, Any]]]


def get_available_providers() -> list[str]:
    return [CPU]


def get_all_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect, as edgekiln keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect, as edgekiln keeps no log."""


def disable_telemetry_events() -> None:
    """Has no effect, as edgekiln sends none."""


def preload_dlls(*args: object, **kwargs: object) -> None:
    """Has no effect, as compiled code needs no libraries."""


def check_providers(providers: Providers | None, options: Sequence[object] | None) -> None:
    """Like a CPU build of onnxruntime, warn of the others and go on without them."""
    if isinstance(providers, str):
        providers = [providers]
    if providers and options and len(providers) != len(options):
        raise bad_value("providers and provider_options must have the same length")
    for provider in providers or ():
        name = provider[0] if isinstance(provider, tuple) and provider else provider
        if not isinstance(name, str):
            raise bad_value(f"a provider is a name, or a name with a dict, not {provider!r}")
        if name != CPU:
            warnings.warn(f"{name} is not available, so the model runs on the CPU", stacklevel=3)
