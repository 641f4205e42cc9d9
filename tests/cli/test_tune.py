from pathlib import Path

import pytest

from edgekiln import targets, tuner
from edgekiln.api import cache, records
from edgekiln.api.job import Job

MACHINE = records.Machine.running(targets.find("host"), 1)


def kernels(cli, options=""):
    report = cli(f"inspect net.onnx --threads 1 --json {options}").json()
    return [layer["kernel"] for layer in report["layers"]]


@pytest.fixture
def any_change_wins(monkeypatch):
    """A layer is twice as fast with any other kernel, and the clock runs out after one step."""
    usual, seen = [], set()

    def layers(self, build, inputs):
        seen.add(build)
        usual[:] = usual or [layer.kernel for layer in build.layers]
        return [0.02 if layer.kernel in usual else 0.01 for layer in build.layers]

    monkeypatch.setattr(tuner.Stopwatch, "layers", layers)
    monkeypatch.setattr(tuner.Stopwatch, "whole", lambda *a, **k: sum(layers(*a, **k)))
    monkeypatch.setattr(tuner.Stopwatch, "now", lambda self: 1000 * (len(seen) > 1))


def test_later_compiles_pick_the_answers_up(cli, any_change_wins, monkeypatch):
    untuned = kernels(cli)
    report = cli("tune net.onnx --threads 1 --json").json()
    assert report["speedup"] == report["untuned_ms"] / report["tuned_ms"] > 1
    assert (Path(report["records"]), report["wrong"]) == (records.default_path(), {})
    monkeypatch.setattr(cache, "_MOST_BYTES", 0)
    assert kernels(cli) != untuned == kernels(cli, "--without tuning")
    assert records.read(records.default_path(), MACHINE) == report["answers"]


def test_a_named_file_serves_only_those_who_name_it(cli, any_change_wins):
    untuned = kernels(cli)
    assert "times as fast" in cli("tune open.onnx x.npy --threads 1 --tuning mine.json").out
    assert kernels(cli) == untuned != kernels(cli, "--tuning mine.json")
    assert cli("compare net.onnx --threads 1 --tuning mine.json").status == 0


def test_stale_answers_are_ignored(cli):
    job = Job.of("net.onnx", None, 1, "host")
    job.compile()
    stale = dict.fromkeys([*job.choices.asked, "retired"], "99x99")
    records.update(Path("old.json"), MACHINE, [], stale)
    assert len(stale) > 1
    assert kernels(cli, "--tuning old.json") == kernels(cli)


def test_a_technique_is_left_out_of_listings_too(cli):
    assert "prefetch" in cli("inspect net.onnx --llvm --without winograd").out
    assert (
        "prefetch" not in cli("inspect net.onnx --llvm --without winograd --without prefetch").out
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx --budget 0", "--budget must be"),
        ("net.onnx --budget nan", "--budget must be"),
        ("net.onnx --tuning nowhere/t.json", "cannot write"),
        ("net.onnx --tuning x.npy", "tuning records"),
        ("net.onnx --without speed", "no technique"),
        ("open.onnx", "--shape x=1,3,N,8"),
    ],
)
def test_refusals_come_before_the_search(cli, arguments, message):
    assert message in cli(f"tune {arguments}").refusal()


def test_an_emulator_is_not_timed(cli, emulator):
    assert "run tune on the device" in cli("tune net.onnx --target rpi5").refusal()
