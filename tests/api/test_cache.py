import os
import subprocess
import sys

import onnx
import pytest

import edgekiln as ek
from edgekiln import compiler
from edgekiln.api import cache
from tests.api.models import answer, convnet
from tests.frontends.onnx_models import assert_same, random

X = random(1, 3, 40, 40)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEKILN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(folder, monkeypatch):
    """Whether `ek.compile` with these arguments really compiles. The result must be right."""
    calls, original = [], compiler.compile_graph
    monkeypatch.setattr(compiler, "compile_graph", lambda *a: calls.append(a) or original(*a))

    def compiles(source, proto=None, **options):
        calls.clear()
        outputs = ek.compile(source, **options).run({"x": X})
        assert_same(outputs.values(), answer(proto or source, X))
        return bool(calls)

    return compiles


def test_the_key_covers_model_options_target_and_compiler(compiles, monkeypatch):
    assert compiles(convnet(), threads=1)
    assert not compiles(convnet(), threads=1)
    assert compiles(convnet(seed=1), threads=1)
    assert compiles(convnet(), threads=2)
    assert compiles(convnet(), threads=1, shapes={"x": X.shape})
    with monkeypatch.context() as patch:
        patch.setattr("edgekiln.host.cache_sizes", lambda: {1: 4096, 2: 8192})
        assert compiles(convnet(), threads=1)
    monkeypatch.setattr(cache, "_compiler_digest", lambda: "another compiler")
    assert compiles(convnet(), threads=1)


def test_changed_external_data_is_noticed(compiles, tmp_path):
    path, models = tmp_path / "net.onnx", set()
    for seed in (1, 2):
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(convnet(seed=seed), path, save_as_external_data=True, location="data")
        models.add(path.read_bytes())
        assert compiles(path, convnet(seed=seed))
        assert not compiles(path, convnet(seed=seed))
    assert len(models) == 1, "only the data file changed"


def test_any_damage_is_a_miss_and_is_mended(compiles, folder):
    compiles(convnet())
    (entry,) = folder.iterdir()
    good = entry.read_bytes()
    places = [*range(0, 48, 5), *range(48, len(good), len(good) // 6)]
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in places]
    for damaged in [b"", good[:20], good[:-1], good + b"\0", *flipped]:
        entry.write_bytes(damaged)
        assert cache.get(entry.stem) is None
    assert compiles(convnet())
    assert entry.read_bytes() == good, "compiling is deterministic"


def test_a_cache_that_cannot_be_written_is_no_error(compiles, folder):
    folder.write_text("a file, where the folder should be")
    assert compiles(convnet())


def test_the_least_recently_used_entries_go_first(compiles, folder, monkeypatch):
    for seed in (0, 1):
        compiles(convnet(seed=seed))
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "_MOST_BYTES", 2.5 * entry.stat().st_size)
    assert not compiles(convnet(seed=0))
    assert compiles(convnet(seed=2))
    assert not compiles(convnet(seed=0))
    assert compiles(convnet(seed=1))


def test_concurrent_writers_leave_one_entry_that_loads_without_the_compiler(folder, tmp_path):
    onnx.save(convnet(), tmp_path / "net.onnx")
    script = """
import sys, numpy, edgekiln
outputs = edgekiln.compile(sys.argv[1]).run({"x": numpy.ones((1, 3, 40, 40), "f")})
print(outputs["mean"].sum())
print(sorted({"llvmlite.binding", "onnx", "edgekiln.ir"} & set(sys.modules)))
"""

    def start():
        command = [sys.executable, "-c", script, tmp_path / "net.onnx"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    writers = [start() for _ in range(4)]
    (total,) = {writer.communicate()[0].splitlines()[0] for writer in writers}
    assert len(list(folder.iterdir())) == 1
    assert start().communicate()[0].splitlines() == [total, "[]"]
