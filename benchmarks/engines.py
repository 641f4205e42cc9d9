"""Each peer at its best fair settings: fp32, static shapes, tuned for latency.

Peers are imported as they are loaded, so that a process holds only the one it times.
"""

import os
from collections.abc import Callable, Mapping
from importlib import metadata

import numpy as np
import onnx

from benchmarks import converting
from benchmarks.models import Model, Tensor

Tensors = Mapping[str, Tensor]
Run = Callable[[Tensors], Tensors]

SUBJECT = "edgekiln"
REFERENCES = {"onnx": "onnxruntime", "tflite": "litert"}
"""The engine that says what a model of each format should give."""
PEERS = ("onnxruntime", "litert", "openvino", "mnn", "ncnn")
ENGINES = (SUBJECT, *PEERS)
PACKAGES = {engine: engine for engine in ENGINES} | {"litert": "ai_edge_litert", "mnn": "MNN"}
TOLERANCE = 1e-3
_QUANTIZED_TOLERANCE = 32
"""In steps of an 8-bit output. A last-bit difference in an early layer grows to several."""
_ONLY_FORMAT = {"onnxruntime": "onnx", "litert": "tflite", "ncnn": "onnx"}


def load(peer: str, model: Model, threads: int) -> Run:
    loaders = _onnxruntime, _litert, _openvino, _mnn, _ncnn
    return dict(zip(PEERS, loaders, strict=True))[peer](model, threads)


def delegated(model: Model, threads: int, library: str) -> Run:
    """LiteRT with an external delegate."""
    return _litert(model, threads, library=library)


def exact_outputs(model: Model) -> Tensors:
    """Of a quantised model, by the reference kernels that edgekiln follows."""
    from tflite_micro.python.tflite_micro import runtime  # type: ignore[import-untyped]

    outputs = _litert(model, 1, "BUILTIN_REF")(model.inputs())
    ((name, _),), (x,) = outputs.items(), model.inputs().values()
    if x.dtype == np.uint8:  # tflite-micro lacks the legacy type.
        return outputs
    interpreter = runtime.Interpreter.from_file(str(model.path()))
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return {name: interpreter.get_output(0)}


def reads(engine: str, model: Model) -> bool:
    """Whether the engine, or its own converter, takes the model's format."""
    return _ONLY_FORMAT.get(engine, model.format) == model.format


def version(engine: str) -> str:
    if engine == SUBJECT:
        import edgekiln  # An editable install's metadata can be out of date.

        return edgekiln.__version__
    return metadata.version(PACKAGES[engine])


def disagreement(outputs: Tensors, expected: Tensors, steps: int = 0) -> str | None:
    """Say how outputs differ by over `TOLERANCE` of the largest float, or `steps` of an integer."""
    if list(outputs) != list(expected):
        return f"the outputs are {list(outputs)}, not {list(expected)}"
    for name, want in expected.items():
        got = outputs[name]
        if got.shape != want.shape:
            return f"{name!r} has shape {got.shape}, not {want.shape}"
        error = np.abs(got.astype(float) - want).max()
        limit = TOLERANCE * np.abs(want).max() if want.dtype.kind == "f" else steps
        if not error <= limit:  # Written so that NaN fails.
            return f"{name!r} is off by {error:.2g}, and the limit is {limit:.2g}"
    return None


def rough_disagreement(outputs: Tensors, expected: Tensors) -> str | None:
    """For a quantised classifier on kernels that round in their own way."""
    if fault := disagreement(outputs, expected, _QUANTIZED_TOLERANCE):
        return fault
    for name, want in expected.items():
        if want.flat[best := outputs[name].argmax()] != want.max():
            return f"{name!r} favours class {best}, not {want.argmax()}"
    return None


def _onnxruntime(model: Model, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    frozen = converting.frozen(model).SerializeToString()
    session = ort.InferenceSession(frozen, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _litert(model: Model, threads: int, kernels: str = "AUTO", library: str | None = None) -> Run:
    """With XNNPACK, which it uses by default."""
    from ai_edge_litert.interpreter import (  # type: ignore[import-untyped]
        Interpreter,
        OpResolverType,
        load_delegate,
    )

    from benchmarks.dequantize import with_float_weights

    content = model.path().read_bytes()
    interpreter = Interpreter(
        model_content=content if model.is_quantized or library else with_float_weights(content),
        num_threads=threads,
        experimental_delegates=[load_delegate(library)] if library else None,
        experimental_op_resolver_type=OpResolverType[kernels],
    )
    interpreter.allocate_tensors()
    sources = {x["name"]: x["index"] for x in interpreter.get_input_details()}
    results = {y["name"]: y["index"] for y in interpreter.get_output_details()}
    is_stateful = any(op["op_name"].endswith("LSTM") for op in interpreter._get_ops_details())

    def run(inputs: Tensors) -> Tensors:
        if is_stateful:
            interpreter.reset_all_variables()
        for name, index in sources.items():
            interpreter.set_tensor(index, inputs[name])
        interpreter.invoke()
        return {name: interpreter.get_tensor(index) for name, index in results.items()}

    return run


def _openvino(model: Model, threads: int) -> Run:
    import openvino as ov  # type: ignore[import-untyped]

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 where the CPU has it.
        "INFERENCE_NUM_THREADS": threads,
    }
    core = ov.Core()
    if model.format == "onnx":
        frozen = converting.frozen(model)
        network = core.read_model(frozen.SerializeToString())
        names = [output.name for output in frozen.graph.output]
    else:
        network = core.read_model(model.path())
        network.reshape({name: list(shape) for name, shape in model.shapes.items()})
        names = [output.any_name for output in network.outputs]
    request = core.compile_model(network, "CPU", settings).create_infer_request()

    def run(inputs: Tensors) -> Tensors:
        results = request.infer(inputs, share_inputs=True, share_outputs=True)
        return dict(zip(names, results.values(), strict=True))

    return run


def _mnn(model: Model, threads: int) -> Run:
    import MNN  # type: ignore[import-untyped]

    (path,) = converting.for_mnn(model)
    interpreter = MNN.Interpreter(str(path))
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    sources = interpreter.getSessionInputAll(session)
    results = interpreter.getSessionOutputAll(session)

    def on_host(tensor):
        """A twin in plain memory, and an array that views it."""
        twin = MNN.Tensor(tensor.getShape(), tensor.getDataType(), tensor.getDimensionType())
        return twin, twin.getNumpyData()

    feeds = {name: on_host(tensor) for name, tensor in sources.items()}
    fetches = {name: on_host(tensor) for name, tensor in results.items()}

    def run(inputs: Tensors) -> Tensors:
        for name, (twin, array) in feeds.items():
            array[...] = inputs[name]
            sources[name].copyFrom(twin)
        interpreter.runSession(session)
        for name, (twin, _) in fetches.items():
            results[name].copyToHostTensor(twin)
        return {name: array for name, (_, array) in fetches.items()}

    return run


def _ncnn(model: Model, threads: int) -> Run:
    import ncnn  # type: ignore[import-untyped]

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    structure, weights = converting.for_ncnn(model)
    if net.load_param(str(structure)) or net.load_model(str(weights)):
        raise RuntimeError("it cannot load what pnnx wrote")
    names = [output.name for output in onnx.load(model.path()).graph.output]

    def run(inputs: Tensors) -> Tensors:
        # A Mat only views its array, and ncnn's integers have 32 bits.
        arrays = [x.astype(np.int32) if x.dtype == np.int64 else x for x in inputs.values()]
        with net.create_extractor() as extractor:
            for i, array in enumerate(arrays):
                extractor.input(f"in{i}", ncnn.Mat(array, batch_index=0).clone())
            outputs = {}
            for i, name in enumerate(names):
                status, result = extractor.extract(f"out{i}")
                if status:
                    raise RuntimeError(f"the run failed with status {status}")
                outputs[name] = result.numpy(batch_index=0)
            return outputs

    return run
