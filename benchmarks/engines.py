"""Each engine at its best fair settings: fp32, static shapes, tuned for latency.

Engines are imported as they are loaded, so that a process holds only the one it times.
"""

import os
from collections.abc import Callable, Mapping
from importlib import metadata

import numpy as np
import onnx

from benchmarks.models import Model, Tensor

Tensors = Mapping[str, Tensor]
Run = Callable[[Tensors], Tensors]

SUBJECT = "edgekiln"
REFERENCES = {"onnx": "onnxruntime", "tflite": "litert"}
"""The engine that says what a model of each format should give."""
PEERS = (*REFERENCES.values(), "openvino")
ENGINES = (SUBJECT, *PEERS)
PACKAGES = {engine: engine for engine in ENGINES} | {"litert": "ai_edge_litert"}
TOLERANCE = 1e-3


def load(engine: str, model: Model, threads: int, target: str = "host") -> Run:
    match engine:
        case "edgekiln":
            return _edgekiln(model, threads, target)
        case "onnxruntime":
            return _onnxruntime(model, threads)
        case "litert":
            return _litert(model, threads)
        case "openvino":
            return _openvino(model, threads)
    raise ValueError(f"unknown engine {engine!r}")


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
    if model.is_quantized:
        return engine in (SUBJECT, "litert")
    return engine == REFERENCES[model.format] or engine not in REFERENCES.values()


def version(engine: str) -> str:
    if engine == SUBJECT:
        import edgekiln  # An editable install's metadata can be out of date.

        return edgekiln.__version__
    return metadata.version(PACKAGES[engine])


def disagreement(outputs: Tensors, expected: Tensors) -> str | None:
    """Say how outputs differ, if at all for integers, or by `TOLERANCE` of the largest float."""
    if list(outputs) != list(expected):
        return f"the outputs are {list(outputs)}, not {list(expected)}"
    for name, want in expected.items():
        got = outputs[name]
        if got.shape != want.shape:
            return f"{name!r} has shape {got.shape}, not {want.shape}"
        error = np.abs(got.astype(float) - want).max()
        limit = TOLERANCE * np.abs(want).max() if want.dtype.kind == "f" else 0
        if not error <= limit:  # Written so that NaN fails.
            return f"{name!r} is off by {error:.2g}, and the limit is {limit:.2g}"
    return None


def _edgekiln(model: Model, threads: int, target: str) -> Run:
    import edgekiln

    return edgekiln.compile(model.path(), shapes=model.shapes, threads=threads, target=target).run


def _onnxruntime(model: Model, threads: int) -> Run:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # Errors only.
    frozen = _freeze(model).SerializeToString()
    session = ort.InferenceSession(frozen, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def _litert(model: Model, threads: int, kernels: str = "AUTO") -> Run:
    """With XNNPACK, which it uses by default."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType  # type: ignore[import-untyped]

    from benchmarks.dequantize import with_float_weights

    content = model.path().read_bytes()
    interpreter = Interpreter(
        model_content=content if model.is_quantized else with_float_weights(content),
        num_threads=threads,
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
        frozen = _freeze(model)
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


def _freeze(model: Model) -> onnx.ModelProto:
    """The model with only its true inputs, of fixed shapes.

    Old exporters list weights among the inputs, which stops onnxruntime from folding them.
    """
    proto = onnx.load(model.path())
    proto.ir_version = max(proto.ir_version, 4)  # The first that lets weights be left out.
    del proto.graph.input[:]
    for name, array in model.inputs().items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        proto.graph.input.append(
            onnx.helper.make_tensor_value_info(name, element_type, array.shape)
        )
    return proto
