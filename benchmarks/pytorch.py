"""Time `torch.compile(backend="edgekiln")` beside eager PyTorch and Inductor, on hub models."""

import argparse
import statistics
import warnings
from functools import partial

import numpy as np

from benchmarks import report
from benchmarks.engines import SUBJECT, Run, Tensors, disagreement
from benchmarks.race import Entrant, race

PAGE = report.PAGE.with_name("pytorch.md")
MODELS = {
    "ResNet-50": ("AutoModelForImageClassification", "microsoft/resnet-50"),
    "DistilBERT": (
        "AutoModelForSequenceClassification",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
    "ViT-B/16": ("AutoModelForImageClassification", "google/vit-base-patch16-224"),
}
_TOKENS = 128
_PEERS = "eager", "Inductor", "Inductor, frozen"


def module(name: str):
    import transformers

    transformers.utils.logging.disable_progress_bar()
    kind, repository = MODELS[name]
    return getattr(transformers, kind).from_pretrained(repository).eval()


def inputs(name: str, tokens: int = _TOKENS) -> Tensors:
    random = np.random.default_rng(0)
    if "Image" in MODELS[name][0]:
        return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}
    mask = np.arange(tokens)[None] < tokens - tokens // 8
    return {"input_ids": random.integers(1000, 20000, (1, tokens)), "attention_mask": mask * 1}


def load(name: str, engine: str, threads: int) -> Run:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("error", "edgekiln leaves")
    model = module(name)
    if engine == "eager":  # Its faster layout. The compilers choose their own.
        model = model.to(memory_format=torch.channels_last)
    elif engine == SUBJECT:
        model = torch.compile(model, backend=SUBJECT, fullgraph=True)
    else:
        torch._inductor.config.freezing = "frozen" in engine
        model = torch.compile(model, fullgraph=True)

    def run(given: Tensors) -> Tensors:
        return {
            "logits": model(**{k: torch.from_numpy(x) for k, x in given.items()}).logits.numpy()
        }

    return run


def _row(name: str, threads: int, rounds: int) -> tuple[list[str], float]:
    given = inputs(name)
    check = partial(disagreement, expected=load(name, "eager", threads)(given))
    entrants = {x: Entrant(partial(load, name, x, threads), check) for x in (*_PEERS, SUBJECT)}
    results = race(entrants, given, rounds)
    if faults := [f"{engine}: {x.fault}" for engine, x in results.items() if x.fault]:
        raise SystemExit(f"error: {name} on {faults[0]}")
    lead = min(results[peer].over(results[SUBJECT]) for peer in _PEERS)
    times = (report.figure(x.ms) for x in results.values())
    return [name, str(threads), *times, f"{lead:.2f}×"], lead


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pytorch", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=[*MODELS], help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=9, help="default: %(default)s")
    add("--write", action="store_true", help=f"put the table in docs/{PAGE.name}")
    options = parser.parse_args()
    rows = [["Model", "Threads", *_PEERS, SUBJECT, "Lead"]]
    for threads in options.threads:
        found = [_row(name, threads, options.rounds) for name in options.models]
        mean = statistics.geometric_mean(lead for _, lead in found)
        total = ["Geometric mean", str(threads), *[""] * (len(_PEERS) + 1), f"**{mean:.2f}×**"]
        rows += report.shown([*(row for row, _ in found), total])
    import torch

    text = f"{report.table(rows)}\n\n{report.cpu()}; PyTorch {torch.__version__}."
    print(text)
    if options.write:
        report.write_section("pytorch", text, PAGE)


if __name__ == "__main__":
    main()
