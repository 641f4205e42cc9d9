"""Where the benchmarks keep their files, and how they write them."""

import os
from pathlib import Path

import platformdirs

ROOT = Path(__file__).resolve().parent.parent
CORPUS = Path(os.environ.get("EDGEKILN_CORPUS") or ROOT.parent / "shared" / "corpus")
CACHE = platformdirs.user_cache_path("edgekiln-benchmarks")


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part, however many writers there are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
