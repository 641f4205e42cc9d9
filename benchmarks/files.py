"""Where the benchmarks keep their files, and how they write them."""

import os
from pathlib import Path

import platformdirs

from edgekiln.files import atomic_write

ROOT = Path(__file__).resolve().parent.parent
CORPUS = Path(os.environ.get("EDGEKILN_CORPUS") or ROOT.parent / "shared" / "corpus")
CACHE = platformdirs.user_cache_path("edgekiln-benchmarks")


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content)
