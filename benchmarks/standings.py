"""The results of a suite's races, as a table."""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks import report
from benchmarks.engines import PEERS, SUBJECT
from benchmarks.race import Result

LEAD = "Over the fastest"

_SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "Geometric mean": statistics.geometric_mean,
    "Minimum": min,
}


class Standing(NamedTuple):
    model: str
    threads: int
    macs: int
    results: dict[str, Result]

    def lead(self, peers: Sequence[str]) -> float | None:
        """edgekiln's speed over the fastest of those of these peers that were right."""
        times = [r.ms for name, r in self.results.items() if name in peers and not r.fault]
        return min(times) / self.results[SUBJECT].ms if times else None

    def time(self, engine: str) -> str:
        result = self.results.get(engine, Result())
        figure = report.figure(result.ms)
        return f"({figure})" if result.ms and result.fault else figure

    def share(self, peak: float) -> float:
        """Of what as many cores as threads could multiply in the time."""
        return self.macs / (self.results[SUBJECT].ms / 1e3 * peak * self.threads)


def table(standings: Sequence[Standing], baseline: str, peak: float) -> str:
    """`baseline` is the peer that gets a column of ratios to itself."""
    timed = {name for x in standings for name, result in x.results.items() if result.ms}
    engines = [engine for engine in (SUBJECT, *PEERS) if engine in timed]
    rivals = {LEAD: PEERS, f"Over {baseline}": [baseline]}
    rows = [["Model", "Threads", *engines, *rivals, "Of peak"]]
    for threads in dict.fromkeys(x.threads for x in standings):
        group = [x for x in standings if x.threads == threads]
        leads = [[x.lead(peers) for x in group] for peers in rivals.values()]
        for x, *ratios in zip(group, *leads, strict=True):
            cells = ["–" if ratio is None else f"{ratio:.2f}×" for ratio in ratios]
            times = map(x.time, engines)
            rows.append([x.model, str(threads), *times, *cells, f"{x.share(peak):.0%}"])
        for label, summarise in _SUMMARIES.items():
            cells = [f"**{summarise(ratios):.2f}×**" if all(ratios) else "" for ratios in leads]
            rows.append([f"**{label}**", str(threads), *[""] * len(engines), *cells, ""])
    return report.table(rows)
