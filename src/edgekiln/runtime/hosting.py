"""Whether this machine runs some code, and how."""

import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from edgekiln import host


class Hosting(NamedTuple):
    way: Literal["native", "qemu", "no"]
    obstacle: str | None = None


def hosting(architecture: str, requires: Iterable[str]) -> Hosting:
    is_foreign = architecture != host.architecture()
    if is_foreign and architecture == "aarch64" and sys.platform == "linux":
        return (
            Hosting("qemu") if qemu() else Hosting("no", "it needs qemu-aarch64; install qemu-user")
        )
    if is_foreign or not host.runs_native_code():
        return Hosting("no", f"it needs 64-bit Linux on {architecture}, not {host.description()}")
    if missing := sorted(set(requires) - host.features()):
        return Hosting("no", f"this CPU lacks {', '.join(missing)}")
    return Hosting("native")


def qemu() -> str | None:
    import shutil  # Slow to import, and native runs never need it.

    return shutil.which("qemu-aarch64") or shutil.which("qemu-aarch64-static")
