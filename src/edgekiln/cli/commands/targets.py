"""`edgekiln targets`."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from edgekiln.cli import options
from edgekiln.cli.output import print_json, say, table
from edgekiln.dtypes import DType
from edgekiln.errors import TargetError
from edgekiln.runtime.hosting import hosting
from edgekiln.targets import BOARDS, TARGETS, Target, detect_host, find, gpu, levels
from edgekiln.targets.npu import NPUS

_WAYS = {"native": "natively", "qemu": "under QEMU", "interpreter": "interpreted", "no": "no"}


@dataclass(frozen=True)
class _Entry:
    name: str
    architecture: str
    boards: list[str]
    vector_bits: int | None
    runs_here: str
    obstacle: str | None
    level: str
    """The least that any of its routes has reached."""
    routes: dict[str, levels.Proof]


def targets(json: options.Json = False) -> None:
    """List the targets and boards, and how far each is verified."""
    entries = [*map(_entry, [*TARGETS.values(), *map(find, gpu.TARGETS)]), *map(_npu_entry, NPUS)]
    try:
        host = detect_host().name
    except TargetError:
        host = None

    if json:
        print_json({"host": host, "targets": list(map(asdict, entries))})
        return
    rows = [
        (
            x.name + " (host)" * (x.name == host),
            ", ".join(x.boards) or "-",
            f"{x.vector_bits}-bit" if x.vector_bits else "-",
            _WAYS[x.runs_here],
            x.level,
            _by_place(x.routes),
        )
        for x in entries
    ]
    table(("Target", "Boards", "Vectors", "Runs here", "Level", "Routes"), rows)
    say()
    for x in entries:
        if x.obstacle:
            say(f"{x.name} cannot run here: {x.obstacle}.")
    say("A CPU's route that has never been executed must pass a self-check before it is used here.")
    say("No code has ever been executed on a real Arm or RISC-V chip, or on an NPU.")
    say("The opencl and cuda routes have not run on a GPU, so their speed is unknown.")


def _entry(target: Target) -> _Entry:
    (way, obstacle), routes = hosting(target), levels.routes(target)
    return _Entry(
        name=target.name,
        architecture=target.architecture,
        boards=[board for board, name in BOARDS.items() if name == target.name],
        vector_bits=8 * target.vector_bytes
        if target.lanes(DType.f32) > 1 and not target.gpu
        else None,
        runs_here=way,
        obstacle=obstacle,
        level=min((proof.level for proof in routes.values()), key=levels.ORDER.index),
        routes=routes,
    )


def _npu_entry(name: str) -> _Entry:
    proof = levels.Proof("meaning", "in edgekiln's own interpreter")
    return _Entry(name, "npu", [], None, "interpreter", None, proof.level, {"commands": proof})


def _by_place(routes: dict[str, levels.Proof]) -> str:
    groups = defaultdict(list)
    for name, proof in routes.items():
        groups[proof.detail].append(name)
    return "; ".join(f"{', '.join(names)} {detail}" for detail, names in groups.items())
