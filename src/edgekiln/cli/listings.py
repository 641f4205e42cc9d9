"""The compiler's intermediate forms, as text and as files."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from edgekiln.api.job import Job
from edgekiln.backends import cpu
from edgekiln.cli import progress
from edgekiln.compiler import compile_graph
from edgekiln.dtypes import Array
from edgekiln.files import check_writable, make_folder, writing
from edgekiln.ir import Graph, to_text


def listings(job: Job, forms: Collection[str], folder: Path | None) -> dict[str, str]:
    """The text of each of `forms` ("ir", "llvm", "asm"). Every pass is dumped into `folder`."""
    dump = _Dump(folder) if folder else None
    latest = job.graph()

    def after_pass(name: str, graph: Graph) -> None:
        nonlocal latest
        latest = graph
        if dump:
            dump.add(name, graph)  # At once, since dumps matter most when a later pass fails.

    with progress.stage(f"Tracing the compiler for {job.target.name}") as advance:
        after_pass("import", latest)
        program = compile_graph(
            latest,
            job.trusted_target(latest),
            job.threads,
            advance,
            after_pass,
            choices=job.choices,
        )
        turns = () if isinstance(program, cpu.Program) else program.graphs
        render = {
            "ir": lambda: "\n".join(to_text(graph, store={}) for graph in turns or [latest]),
            "llvm": program.source,
            "asm": program.assembly,
        }
        return {form: render[form]() for form in forms}


class _Dump:
    """Numbered graphs in a folder, with their large arrays in `store/` under their digests."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder / "store")
        check_writable(folder / "00-import.txt")
        self._folder = folder
        self._count = 0
        self._stored: set[str] = set()

    def add(self, name: str, graph: Graph) -> None:
        store: dict[str, Array] = {}
        text = to_text(graph, store)
        for digest in store.keys() - self._stored:
            with writing(self._folder / "store" / f"{digest}.npy") as file:
                np.save(file, store[digest], allow_pickle=False)
        with writing(self._folder / f"{self._count:02}-{name}.txt") as file:
            file.write(text.encode())
        self._stored.update(store)
        self._count += 1
