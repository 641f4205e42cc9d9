"""ONNX's node conformance cases, as compiled code: `python -m benchmarks.conformance [PATTERN]`."""

import argparse
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests

import edgekiln as ek
from edgekiln import onnx_backend

_RANDOM_OPS = re.compile("Bernoulli|Multinomial|Random")
_SECONDS_FOR_A_CASE = 60


class Outcome(NamedTuple):
    case: str
    verdict: Literal["passed", "refused", "wrong"]
    """Any failure but a refusal counts as wrong, a crash included."""
    op: str = ""
    detail: str = ""


def plain_cases() -> list[TestCase]:
    """Those with only NumPy's own numeric types, and no randomness."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        cases = load_model_tests(kind="node")
    return [case for case in cases if _is_plain(case) and not _is_random(case)]


def _arrays(items: Iterable[Any]) -> list[Any]:
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in items]


def _is_plain(case: TestCase) -> bool:
    items = (x for data_set in case.data_sets or () for side in data_set for x in _arrays(side))
    return all(
        isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiub" and x.dtype.isbuiltin == 1
        for x in items
    )


def _is_random(case: TestCase) -> bool:
    assert case.model
    drops = "training_dropout" in case.name and "zero_ratio" not in case.name
    return drops or any(_RANDOM_OPS.match(node.op_type) for node in case.model.graph.node)


def judge(case: TestCase) -> Outcome:
    assert case.model
    try:
        model = onnx_backend.prepare(case.model, threads=1)
        for inputs, outputs in case.data_sets or ():
            for ours, theirs in zip(model.run(_arrays(inputs)), _arrays(outputs), strict=True):
                _compare(ours, np.asarray(theirs), case)
    except ek.UnsupportedError as error:
        return Outcome(case.name, "refused", *error.refusals[0][1:])
    except Exception as fault:
        text = " ".join(str(fault).split())
        if isinstance(fault, ek.ModelError) and "uses ONNX opset" in text:
            return Outcome(case.name, "refused", "opset", text)
        return Outcome(case.name, "wrong", type(fault).__name__, text)
    return Outcome(case.name, "passed")


def _compare(ours: Any, theirs: Any, case: TestCase) -> None:
    types = [f"{x.dtype}{list(x.shape)}" for x in (ours, theirs)]
    assert types[0] == types[1], " instead of ".join(types)
    if theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=case.atol)
    else:
        np.testing.assert_array_equal(ours, theirs)


def judge_apart(cases: Sequence[TestCase]) -> Iterator[Outcome]:
    """In a child process, which is replaced whenever a case crashes or hangs it."""
    context, done = get_context("fork"), 0
    while done < len(cases):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(cases[done:], sender), daemon=True)
        child.start()
        sender.close()
        try:
            while done < len(cases):
                yield receiver.recv()
                done += 1
        except EOFError:
            child.join()
            yield Outcome(cases[done].name, "wrong", "crash", f"exit status {child.exitcode}")
            done += 1


def _serve(cases: Sequence[TestCase], sender: Connection) -> None:
    for case in cases:
        signal.alarm(_SECONDS_FOR_A_CASE)
        sender.send(judge(case))


def _report(outcomes: Sequence[Outcome]) -> None:
    refused = defaultdict(list)
    for outcome in outcomes:
        if outcome.verdict == "refused":
            refused[outcome.op].append(outcome)
    for op, group in sorted(refused.items(), key=lambda item: -len(item[1])):
        print(f"refused {len(group):4} {op}")
        examples = {outcome.detail: outcome.case for outcome in group}
        for detail, case in list(examples.items())[:4]:
            print(f"{'':13}{case}: {detail[:160]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run one case in N")
    options = parser.parse_args()
    cases = [x for x in plain_cases() if re.search(options.pattern, x.name)][:: options.every]
    outcomes, start = [], time.monotonic()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["EDGEKILN_CACHE_DIR"] = cache
        for outcome in judge_apart(cases):
            outcomes.append(outcome)
            if outcome.verdict == "wrong":
                print(f"WRONG {outcome.case}: {outcome.op}: {outcome.detail[:300]}", flush=True)
    _report(outcomes)
    counts = Counter(outcome.verdict for outcome in outcomes)
    print(
        f"{len(cases)} cases in {time.monotonic() - start:.0f} s: {counts['passed']} passed, "
        f"{counts['refused']} refused, {counts['wrong']} wrong"
    )
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
