"""The formats that models come in, and how each is told from the others."""

import io
import re
from enum import Enum
from pathlib import Path

from edgekiln.api.contents import Contents
from edgekiln.errors import ModelError
from edgekiln.package import kiln


class Format(Enum):
    ONNX = "ONNX"
    TFLITE = "TFLite"
    OPENVINO = "OpenVINO IR"
    PADDLE = "PaddlePaddle"
    TORCH = "torch.export"

    @property
    def weights_suffix(self) -> str | None:
        """Of the file beside the model's own that holds its weights."""
        return {Format.OPENVINO: ".bin", Format.PADDLE: ".pdiparams"}.get(self)


SUFFIXES = {
    ".onnx": Format.ONNX,
    ".tflite": Format.TFLITE,
    ".xml": Format.OPENVINO,
    ".json": Format.PADDLE,
    ".pdmodel": Format.PADDLE,
    ".pt2": Format.TORCH,
}

# Protocol buffers have no mark, but writers put their fields in order: here a version and the next
# field's tag, and a first block whose number is 0 and whose parent is -1.
_MARKS = {
    Format.TFLITE: rb"....TFL3",
    Format.ONNX: rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]",
    Format.OPENVINO: rb"(\xef\xbb\xbf)?\s*<(\?xml|net)",
    Format.PADDLE: rb'\n.{1,5}\x08\x00\x10\xff{9}\x01|\s*\{\s*"base_code"',
}
_OPENINGS = {".xml": b"<net ", ".json": b'"base_code"'}
_OPENING_BYTES = 256


def recognise(contents: Contents, path: Path | None = None) -> Format:
    """By the first bytes where they tell, and by the name otherwise."""
    head, suffix = contents.head, path.suffix.lower() if path else ""
    if head.startswith(kiln.MAGIC):
        raise ModelError("this is compiled already; edgekiln.load opens a .kiln file")
    marked = next((x for x, mark in _MARKS.items() if re.match(mark, head, re.DOTALL)), None)
    if suffix == ".tflite" and marked != Format.TFLITE:
        raise ModelError("this is not a TFLite file, as it lacks the identifier TFL3")
    if marked:
        return marked
    members = _members(contents, path) if head.startswith(b"PK\3\4") else set()
    if "archive_format" in members:
        return Format.TORCH

    from edgekiln.api import conversions  # A model that can be read seldom gets this far.

    if advice := conversions.for_file(head, members, path):
        raise ModelError(advice)
    if members and suffix != ".pt2":
        raise ModelError("this is a zip archive, and no model; unpack it, and name the model in it")
    return SUFFIXES.get(suffix, Format.ONNX)


def _members(contents: Contents, path: Path | None) -> set[str]:
    """The names of an archive's files, without their folders."""
    import zipfile

    try:
        with zipfile.ZipFile(path if path and path.is_file() else io.BytesIO(contents.read())) as z:
            return {name.rpartition("/")[2] for name in z.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        raise ModelError("this zip archive is damaged or cut short") from None


def model_in(folder: Path) -> Path:
    """The file of the one model that a folder holds."""
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as fault:
        raise ModelError(f"cannot read this folder: {fault.strerror}") from None
    found = [path for path in files if _is_model(path)]
    # Paddle may write one model in both of its forms, beside one file of weights.
    found = [x for x in found if x.suffix != ".pdmodel" or x.with_suffix(".json") not in found]
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(path.name for path in found)
        raise ModelError(f"this folder holds several models, so name one of them: {names}")

    from edgekiln.api import conversions

    raise ModelError(conversions.for_folder(files) or "this is a folder that holds no model")


def _is_model(path: Path) -> bool:
    """Other things are kept as JSON and XML too, and a model's weights may be missing."""
    suffix = path.suffix.lower()
    if suffix not in _OPENINGS:
        return suffix in SUFFIXES
    if path.with_suffix(SUFFIXES[suffix].weights_suffix or suffix).exists():
        return True
    try:
        with path.open("rb") as file:
            return _OPENINGS[suffix] in file.read(_OPENING_BYTES)
    except OSError:
        return False
