"""How this machine would run a target's code, known before anything is compiled."""

import shutil
import sys
from typing import Literal, NamedTuple

from edgekiln import host
from edgekiln.targets import Target


class Hosting(NamedTuple):
    way: Literal["native", "qemu", "no"]
    obstacle: str | None = None


def hosting(target: Target) -> Hosting:
    if target.architecture == "aarch64" != host.architecture():
        if sys.platform != "linux":
            return Hosting("no", "emulation needs Linux")
        if not (shutil.which("qemu-aarch64") or shutil.which("qemu-aarch64-static")):
            return Hosting("no", "it needs qemu-aarch64; install qemu-user")
        return Hosting("qemu")
    if not host.runs_native_code() or target.architecture != host.architecture():
        return Hosting("no", f"it needs 64-bit Linux on {target.architecture}")
    if missing := sorted(target.requires - host.features()):
        return Hosting("no", f"this CPU lacks {', '.join(missing)}")
    return Hosting("native")
