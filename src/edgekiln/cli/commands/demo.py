"""`edgekiln demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgekiln.analysis.timing import latency
from edgekiln.api.job import Job
from edgekiln.cli import options, progress, running
from edgekiln.cli.output import print_json, say, table
from edgekiln.files import check_writable, writing
from edgekiln.runtime.remote import Emulator
from edgekiln.wording import counted


def demo(
    photo: Annotated[
        Path | None, Argument(metavar="PHOTO", help="By default, a bundled photo of a cat.")
    ] = None,
    save_model: Annotated[
        Path | None, Option("--save-model", metavar="PATH", help="Keep the ONNX file.")
    ] = None,
    target: options.Target = "host",
    threads: options.Threads = None,
    precision: options.Precision = "fp32",
    json: options.Json = False,
) -> None:
    """Classify a photo with ResNet-50 from the Hugging Face hub."""
    from edgekiln.data.images import load_pixels
    from edgekiln.zoo import DEMO_PHOTO, resnet

    # An empty model stands in, so that bad options are refused before the download.
    running.require_runnable(Job.of(b"", None, threads, target, precision).target)
    photo = photo or DEMO_PHOTO
    pixels = load_pixels(photo)
    if save_model:
        check_writable(save_model)

    progress.note(f"Fetching {resnet.MICROSOFT_RESNET50} (100 MB, the first time only)")
    model = resnet.build(resnet.MICROSOFT_RESNET50).SerializeToString()
    labels = resnet.class_names()
    if save_model:
        with writing(save_model) as file:
            file.write(model)

    job = Job.of(model, None, threads, target, precision).with_recipe("imagenet").tuned()
    _, runner, inputs = running.Subject(job.for_any_image()).with_arrays({"image": pixels})
    progress.note("Running")
    results = runner.run(inputs)
    top = list(zip(results["classes"].tolist(), results["scores"].tolist(), strict=True))
    median_ms = None if isinstance(runner, Emulator) else 1e3 * latency(runner, inputs).median

    if json:
        print_json(
            {
                "photo": str(photo),
                "target": job.target.name,
                "threads": runner.manifest.threads,
                "median_ms": median_ms,
                "top": [{"class": i, "label": labels[i], "probability": p} for i, p in top],
            }
        )
        return
    table((">Probability", f"Class of {photo.name}"), [(f"{p:.1%}", labels[i]) for i, p in top])
    say()
    if median_ms is None:
        say(f"ResNet-50 ran on {job.target.name} under QEMU, where timing means nothing.")
    else:
        used = counted(runner.manifest.threads, "thread")
        say(f"Resizing and ResNet-50 take {median_ms:.1f} ms on {job.target.name} with {used}.")
