"""What to tell someone whose file edgekiln cannot read: what it is, and how to convert it."""

import json
import shlex
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from edgekiln.api.formats import SUFFIXES


def for_file(head: bytes, members: Collection[str], path: Path | None) -> str | None:
    """`members` are those of a zip archive. None means that the file is of no kind known here."""
    if "model.weights.h5" in members:
        return _keras(path or Path("model.keras"))
    if "constants.pkl" in members:
        return _torchscript(path or Path("model.pt"))
    if "data.pkl" in members:
        return _torch_weights(path or Path("model.pt"))
    if head.startswith(b"\x89HDF"):
        return _keras(path or Path("model.h5"))
    if head[4:8] in (b"MSL1", b"MSL2"):
        return _mindspore_lite(path or Path("model.ms"))
    if path is None:
        return None
    if path.name in _SAVED_MODELS:
        return _saved_model(path.parent)
    advise = _BY_SUFFIX.get(path.suffix.lower())
    return advise(path) if advise else None


def for_folder(files: Sequence[Path]) -> str | None:
    """Of a folder without a model that can be read."""
    if saved := [path for path in files if path.name in _SAVED_MODELS]:
        return _saved_model(saved[0].parent)
    known = [path for path in files if path.suffix.lower() in _BY_SUFFIX]
    if len(known) != 1:
        return None
    return f"{known[0].name}: {_BY_SUFFIX[known[0].suffix.lower()](known[0])}"


def _saved_model(folder: Path) -> str:
    command = _tf2onnx("--saved-model", str(folder), "--output", f"{folder.resolve().name}.onnx")
    return _advice("a TensorFlow SavedModel", "convert it with", command)


def _graph_def(path: Path) -> str:
    ports = "--inputs", "INPUT:0", "--outputs", "OUTPUT:0"
    command = _tf2onnx("--graphdef", str(path), *ports, "--output", f"{path.stem}.onnx")
    how = "convert it, with its own nodes' names for INPUT and OUTPUT, by"
    return _advice("a frozen TensorFlow graph", how, command)


def _keras(path: Path) -> str:
    source, result = _literals(path, ".tflite")
    export = f'keras.saving.load_model({source}, compile=False).export({result}, format="litert")'
    return _advice("a Keras model", "convert it with", _python(f"import keras; {export}"))


def _mindir(path: Path) -> str:
    return _advice("a MindSpore model", "convert it with", _mindir_to_onnx(path))


def _mindspore_lite(path: Path) -> str:
    how = "nothing converts it back, so convert the .mindir that it was made from with"
    return _advice("a MindSpore Lite model", how, _mindir_to_onnx(path.with_suffix(".mindir")))


def _mindir_to_onnx(path: Path) -> str:
    source, result = _literals(path, ".onnx")
    return _python(f'import mindspore; mindspore.convert_model({source}, {result}, "ONNX")')


def _mindspore_weights(path: Path) -> str:
    source, result = _literals(path, "")
    code = (
        f"mindspore.load_checkpoint({source}, net); "
        f'mindspore.export(net, example, file_name={result}, file_format="ONNX")'
    )
    return _advice("a MindSpore checkpoint", _NEEDS_THE_NETWORK, code)


def _torchscript(path: Path) -> str:
    source, result = _literals(path, ".pt2")
    command = _python(
        "import torch; from torch._export.converter import TS2EPConverter as Converter; "
        f"program = Converter(torch.jit.load({source}).eval(), (torch.rand(1, 3, 224, 224),)); "
        f"torch.export.save(program.convert(), {result})"
    )
    return _advice("a TorchScript model", "convert it, with its own input's shape, by", command)


def _torch_weights(path: Path) -> str:
    source, result = _literals(path, ".pt2")
    load = "safetensors.torch.load_file" if path.suffix == ".safetensors" else "torch.load"
    code = (
        f"net.load_state_dict({load}({source})); "
        f"torch.export.save(torch.export.export(net.eval(), (example,)), {result})"
    )
    return _advice("a PyTorch checkpoint", _NEEDS_THE_NETWORK, code)


def _paddle_weights(path: Path) -> str:
    source, result = _literals(path, "")
    code = (
        f"net.set_state_dict(paddle.load({source})); net.eval(); "
        f"paddle.jit.save(net, {result}, [example])"
    )
    return _advice("a PaddlePaddle checkpoint", _NEEDS_THE_NETWORK, code)


def _weights(path: Path) -> str:
    """The second file of a format that has two."""
    suffixes = [x for x, format in SUFFIXES.items() if format.weights_suffix == path.suffix.lower()]
    models = [path.with_suffix(suffix) for suffix in suffixes]
    names = [model for model in models if model.exists()] or models
    choices = " or ".join(shlex.quote(str(name)) for name in names)
    return f"this holds only a model's weights; name the model's own file instead: {choices}"


def _advice(kind: str, how: str, command: str) -> str:
    return f"this is {kind}, which edgekiln does not read; {how}: {command}"


def _tf2onnx(*arguments: str) -> str:
    return shlex.join(["python", "-m", "tf2onnx.convert", *arguments])


def _python(code: str) -> str:
    return shlex.join(["python", "-c", code])


def _literals(path: Path, suffix: str) -> tuple[str, str]:
    """The file and its conversion, in double quotes, which a shell's single ones leave alone."""
    source, result = (json.dumps(x, ensure_ascii=False) for x in (str(path), path.stem + suffix))
    return source, result


_NEEDS_THE_NETWORK = "in the Python program that builds its network, with an example input, run"
_SAVED_MODELS = "saved_model.pb", "saved_model.pbtxt"
_BY_SUFFIX: dict[str, Callable[[Path], str]] = {
    ".pb": _graph_def,
    **dict.fromkeys((".keras", ".h5", ".hdf5"), _keras),
    ".mindir": _mindir,
    ".ms": _mindspore_lite,
    ".ckpt": _mindspore_weights,
    **dict.fromkeys((".pt", ".pth", ".safetensors"), _torch_weights),
    ".pdparams": _paddle_weights,
    **dict.fromkeys((".bin", ".pdiparams"), _weights),
}
