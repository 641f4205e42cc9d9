import json
from pathlib import Path

import pytest

import edgekiln as ek
from edgekiln import host
from edgekiln.api import records
from edgekiln.api.job import Job
from edgekiln.api.records import Machine
from tests.frontends.onnx_models import random, single

VERSION_1 = Path(__file__).with_name("version_1.json")
"""Never edit it: every release must open this file."""
PI = Machine("cortex-a76", "0x41 0xd0b", 4)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "records.json").write_text(VERSION_1.read_text())
    return tmp_path / "records.json"


def test_version_1_opens_for_its_own_machine_only():
    assert "4x24" in records.read(VERSION_1, PI).values()
    for other in ({"target": "cortex-a72"}, {"cpu": "0x41 0xd08"}, {"threads": 2}):
        assert records.read(VERSION_1, PI._replace(**other)) is None


def test_a_cross_compile_takes_the_answers_of_the_devices_cpu(monkeypatch):
    monkeypatch.setattr(host, "architecture", lambda: "x86_64")
    assert Job.of(b"", None, 4, "rpi5").tuned(VERSION_1).choices.answers
    with pytest.warns(UserWarning, match="no tuning records for cortex-a76 on any CPU with 2"):
        assert not Job.of(b"", None, 2, "rpi5").tuned(VERSION_1).choices.answers


def test_an_update_keeps_all_that_is_not_its_own(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"from a later release": [1]}))
    ours, theirs = records.read(path, PI)
    records.update(path, PI, [ours, "3×3"], {"3×3": "yes"})
    records.update(path, PI._replace(threads=1), [theirs], {"alone": "no"})
    assert records.read(path, PI) == {"3×3": "yes", theirs: "its answer"}
    assert records.read(path, PI._replace(threads=1)) == {"alone": "no"}
    assert records.load(path)["from a later release"] == [1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2, .* up to 1; upgrade edgekiln"),
        ('"version": 1', '"version": "1"', '"version" must be'),
        ("edgekiln tuning", "other", 'lack "format"'),
        ("]", "", "not valid JSON .*line 15"),
        ("[", "[" * 100_000, "not valid JSON"),
        ('"machines": [', '"machines": 1, "x": [', '"machines" must be a list'),
        ("[", "[null,", "machine 1 must be an object"),
        ('"threads": 4', '"threads": true', '"threads" of machine 1 must be a whole number'),
        ('"its answer"', "7", "the answer to 'a question of"),
    ],
    ids=range(9),
)
def test_damage_is_named_and_never_overwritten(path, old, new, message):
    path.write_text(text := path.read_text().replace(old, new, 1))
    with pytest.raises(ek.InputError, match=f"records.json.*{message}"):
        ek.compile(single("Relu", random(2)), tuning=path)
    with pytest.raises(ek.InputError):
        records.update(path, PI, [], {})
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"tuning": "missing.json"}, "cannot read the tuning records"),
        ({"tuning": True}, "takes the path"),
        ({"without": ["vinograd"]}, "no technique 'vinograd'; choose from winograd"),
        ({"without": 3}, "names of techniques"),
    ],
)
def test_bad_options(option, message):
    with pytest.raises(ek.InputError, match=message):
        ek.compile(single("Relu", random(2)), **option)
