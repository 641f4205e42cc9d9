"""Finds this machine's GPU, through OpenCL or CUDA. A driver loads only when it is asked for."""

import os
from collections.abc import Collection
from importlib import import_module

from edgekiln.errors import TargetError
from edgekiln.gpus.device import Command, Copy, Device, Facts, Launch, Session

__all__ = ["APIS", "Command", "Copy", "Device", "Facts", "Launch", "Session", "find", "obstacle"]

APIS = {
    "opencl": "pyopencl is not installed; install edgekiln's `gpu` extra",
    "cuda": "NVIDIA's cuda-bindings are not installed; install edgekiln's `cuda` extra",
}
"""Each is a module here, and this is what to say if its bindings are missing."""

_found: dict[str, tuple[int, Device]] = {}


def find(api: str) -> Device:
    """Raises TargetError, which says what to install, if there is none."""
    if api not in _found:
        try:
            driver = import_module(f"{__name__}.{api}")
        except ModuleNotFoundError:
            raise TargetError(APIS[api]) from None
        except ImportError as fault:
            raise TargetError(f"the bindings for {api} cannot be loaded: {fault}") from None
        _found.setdefault(api, (os.getpid(), driver.find()))
    owner, device = _found[api]
    if owner != os.getpid():
        raise TargetError(
            "a GPU's driver does not survive a fork; start processes with the 'spawn' method"
        )
    return device


def obstacle(api: str, requires: Collection[str]) -> str | None:
    """What keeps code from running here. It may require a compute capability, such as `sm_70`."""
    try:
        facts = find(api).facts
    except TargetError as lack:
        return str(lack)
    if beyond := [x for x in requires if int(x.removeprefix("sm_")) > facts.capability]:
        return f"it needs {beyond[0]}, and {facts.name} is sm_{facts.capability}"
    return None
