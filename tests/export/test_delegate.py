"""`export --delegate`, in the stock LiteRT interpreter."""

import copy
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

import edgekiln as ek
from benchmarks.emulated import board
from benchmarks.models import ALL_MODELS
from edgekiln import host, targets
from edgekiln.export import cpus
from tests.export import delegated, programs
from tests.export.delegated import MAP, ROWS, convolutions, interpreter, kernels, run
from tests.frontends import test_tflite_loading as loading
from tests.frontends import test_tflite_ops as operators
from tests.frontends.tflite_models import Net, assert_same, floats, ints, single
from tests.harness import need


def load(folder, **options):
    return load_delegate(str(Path(folder, "libnet.so").absolute()), options)


@pytest.fixture
def build(export):
    def built(net, options=""):
        Path("net.tflite").write_bytes(net.bytes())
        folder = f"out{len(built.reports)}"  # The loader keeps a library by its path.
        built.reports.append(export(f"net.tflite --delegate {options}", folder=folder))
        return load(folder)

    built.reports = []
    return built


def assert_identical(actual, expected):
    assert list(actual) == list(expected)
    for name, want in expected.items():
        np.testing.assert_array_equal(actual[name], want, strict=True)


def test_a_whole_model_gives_our_own_results(build, capfd):
    net = convolutions()
    it = interpreter(net, build(net), experimental_op_resolver_type=OpResolverType.AUTO)
    assert_identical(run(it, net.arrays), ek.compile(net.bytes(), threads=1).run(net.arrays))
    assert (kernels(it), build.reports[0]["taken"], os.listdir("out0")) == (1, 4, ["libnet.so"])
    assert "libnet.so" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("net", "parts", "left"),
    [
        (delegated.middle_is_foreign(), 2, "ATAN2"),
        (delegated.branches(), 2, "ATAN2"),
        (delegated.shared_weights(), 2, "ATAN2"),
        (delegated.shared_weights(litert_reads_them=True), 2, "ATAN2 ATAN2"),
        (delegated.weights_before_a_foreign_operator(), 1, "ATAN2"),
        (delegated.shape_from_another_part(), 2, "ATAN2"),
        (delegated.sized_by_data(), 1, "WHERE UNIQUE CAST NEG"),
        (delegated.refused_for_its_options(), 2, "TANH"),
        (delegated.custom(), 2, "AudioSpectrogram"),
        (delegated.recurrent(), 2, "UNIDIRECTIONAL_SEQUENCE_RNN"),
        (delegated.resource_variable(), 2, "VAR_HANDLE ASSIGN_VARIABLE READ_VARIABLE"),
        (delegated.loop(), 2, "WHILE LESS ADD"),
    ],
)
def test_a_split_model_agrees_with_litert_from_run_to_run(build, net, parts, left):
    delegate = build(net)
    assert [x["op"] for x in build.reports[0]["left"]] == left.split()
    assert kernels(interpreter(net, delegate)) == parts
    for rest in OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.AUTO:
        ours, plain = (
            interpreter(net, delegate, experimental_op_resolver_type=rest),
            interpreter(net),
        )
        for factor in 1, -0.5, 2:
            arrays = {name: x * np.float32(factor) for name, x in net.arrays.items()}
            assert_same(run(ours, arrays), run(plain, arrays))


def test_every_signature_is_compiled_unless_one_is_chosen(build):
    net = delegated.signatures()
    for options, parts in ("", 3), ("--signature twice", 2):
        ours = interpreter(net, build(net, options))
        assert build.reports[-1]["parts"] == parts
        for key in "plain", "twice":
            expected = interpreter(net).get_signature_runner(key)(x=ROWS)
            assert_same(ours.get_signature_runner(key)(x=ROWS), expected)
        # Only compiled code refuses another shape.
        with pytest.raises(RuntimeError, match=r"the shape that was compiled, \[4, 6\]"):
            ours.get_signature_runner("twice")(x=ROWS[:1])


def test_litert_parses_options_as_the_library_expects(build, full):
    """One model holds every case of the operator tests, or one of each kind that has options."""
    net, kinds = Net(), set()
    cases = operators.ELEMENTWISE, operators.WINDOWS, operators.REDUCTIONS, operators.MOVEMENT
    for case in (x.values[0] for group in cases for x in group):
        (operator,), (code,) = case.graph.operators, case.model.operatorCodes
        if full or (operator.builtinOptions and code.builtinCode not in kinds):
            kinds.add(code.builtinCode)
            delegated.merge(net, case)
    it = interpreter(net, build(net))
    assert kernels(it) == build.reports[0]["parts"] > 0
    assert_same(run(it, net.arrays), run(interpreter(net), net.arrays))


def _flip_a_bit(net, buffer=3):
    net.model.buffers[buffer].data = data = net.model.buffers[buffer].data.copy()
    data[len(data) // 8 * 4] ^= 1


def _setting(path, value):
    def change(net):
        *steps, last = path.split()
        for step in steps:
            net = net[int(step)] if step.isdigit() else getattr(net, step)
        setattr(net, last, value)

    return change


_CONV = "graph operators 1 builtinOptions"
_CHANGES = [
    (_flip_a_bit, "tensor 5 of subgraph 0 differs in its contents"),
    (lambda net: _flip_a_bit(net, 1), "tensor 1 of subgraph 0 differs in its contents"),
    (_setting("graph tensors 5 quantization scale", [0.02]), "its quantisation"),
    (_setting("graph tensors 5 quantization zeroPoint", [1]), "its quantisation"),
    (_setting("graph tensors 0 shape", [1, 16, 32, 8]), "tensor 0 .* its shape"),
    (_setting("graph tensors 1 shape", [32, 9, 1, 8]), "tensor 1 .* its shape"),
    (_setting("graph tensors 5 type", 3), "its type"),
    (_setting(f"{_CONV} strideH", 2), "node 1 .* its options"),
    (_setting(f"{_CONV} padding", 1), "node 1 .* its options"),
    (_setting(f"{_CONV} dilationWFactor", 2), "node 1 .* its options"),
    (_setting(f"{_CONV} fusedActivationFunction", 0), "node 1 .* its options"),
    (_setting("graph operators 3 inputs", [4, 6, 3]), "node 3 .* its inputs or outputs"),
    (_setting("graph outputs", [8, 4]), "other outputs"),
    (lambda net: net.op("NEG", 8), "number of nodes"),
    (lambda net: (net.graph.operators.pop(), net.returning(4)), "number of nodes"),
]


def assert_declined(net, delegate, why, capfd):
    capfd.readouterr()
    it = interpreter(net, delegate)
    assert re.fullmatch(
        f"libnet.so leaves the model to LiteRT, as .*{why}.*\n", capfd.readouterr().err
    )
    assert kernels(it) == 0
    return it


@pytest.fixture
def capsys(capfd):
    """The library writes to the descriptor, and only one kind of capture can be in force."""
    return capfd


def test_another_model_is_declined_and_still_runs(build, capfd):
    delegate = build(convolutions())
    others = [(delegated.sized_by_data(), "another model"), (delegated.loop(), "another model")]
    for change, why in _CHANGES:
        change(net := convolutions())
        others.append((net, why))
    for net, why in others:
        it = assert_declined(net, delegate, why, capfd)
        arrays = {x["name"]: floats(*x["shape"]) for x in it.get_input_details()}
        assert_identical(run(it, arrays), run(interpreter(net), arrays))


@pytest.mark.parametrize(
    ("net", "change", "why"),
    [
        (delegated.branches(), _setting("model operatorCodes 0 builtinCode", 18), "its operator"),
        (delegated.custom(), lambda x: vars(x).update(vars(delegated.custom(3))), "its options"),
        (delegated.signatures(), _flip_a_bit, "of subgraph 1 differs in its contents"),
        (delegated.signatures(), delegated.drop_last_signature, "no subgraph 1"),
        (
            loading.dense(loading.sparse),
            _setting("graph tensors 1 sparsity blockMap", [1, 0]),
            "its contents",
        ),
    ],
)
def test_a_change_anywhere_is_seen(build, capfd, net, change, why):
    delegate = build(net)
    assert kernels(interpreter(net, delegate))
    change(other := copy.deepcopy(net))
    assert_declined(other, delegate, why, capfd)


def test_an_interpreter_that_groups_nodes_otherwise_is_declined(build, capfd):
    net = convolutions()
    it = interpreter(net, build(net), experimental_preserve_all_tensors=True)
    assert "set not to group nodes" in capfd.readouterr().err
    assert_same(run(it, net.arrays), run(interpreter(net), net.arrays))


def test_a_lesser_cpu_is_declined(build, capfd, monkeypatch):
    """No target is sure to be beyond this machine, so each feature's probe is made to miss."""
    missing = {"x86_64": "@has(1, 0, ECX, 16)", "aarch64": "HWCAP2(63)", "riscv64": "0"}
    probes = cpus._PROBES[host.architecture()]
    for feature in list(probes):
        monkeypatch.setitem(probes, feature, missing[host.architecture()])
    net = convolutions()
    it = assert_declined(net, build(net), "this CPU lacks instructions", capfd)
    assert_identical(run(it, net.arrays), run(interpreter(net), net.arrays))


@pytest.mark.parametrize("batch", [1, 3])
def test_only_the_compiled_shape_runs(build, batch):
    net = convolutions()
    it = interpreter(net, build(net, f"--shape t0={batch},32,32,8"))
    arrays = {"t0": floats(batch, *MAP.shape[1:])}
    for _ in range(2):
        it.resize_tensor_input(0, (2, *MAP.shape[1:]))
        with pytest.raises(RuntimeError, match=rf"was compiled, \[{batch}, 32, 32, 8\]"):
            it.allocate_tensors()
        with pytest.raises(RuntimeError):
            it.invoke()
        it.resize_tensor_input(0, arrays["t0"].shape)
        assert_identical(run(it, arrays), ek.compile(net.bytes(), threads=1).run(arrays))


def test_a_shape_that_was_folded_cannot_be_resized_either(build):
    net = delegated.shape_from_another_part()
    it = interpreter(net, build(net))
    it.resize_tensor_input(0, (12, 2))
    with pytest.raises(RuntimeError, match="the shape that was compiled"):
        it.allocate_tensors()


def test_bad_data_fails_the_run_with_its_node(build):
    net = Net()
    net.op("GATHER", ROWS, net.input(ints(0, 3)), Gather={})
    it = interpreter(net, build(net))
    with pytest.raises(RuntimeError, match=r"libnet\.so: .*'t2'"):
        run(it, {"t0": ints(0, 4)})
    assert_identical(run(it, net.arrays), {"t2": ROWS[[0, 3]]})


def _threads():
    return set(os.listdir("/proc/self/task"))


def _comes_true(condition, threads):
    deadline = time.monotonic() + 30
    while not condition(threads) and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition(threads)


def _are_asleep(threads):
    return all("(sleeping)" in Path("/proc/self/task", x, "status").read_text() for x in threads)


def test_workers_park_and_are_joined(build):
    net = convolutions()
    expected = ek.compile(net.bytes(), threads=3).run(net.arrays)
    build(net, "--threads 3")
    for options, count in ({}, 2), *(({"num_threads": x}, min(x, 3) - 1) for x in (1, 2, 99)):
        it, before = interpreter(net, load("out0", **options)), _threads()
        assert_identical(run(it, net.arrays), expected)
        workers = _threads() - before
        assert len(workers) == count
        assert _comes_true(_are_asleep, workers)
        assert_identical(run(it, net.arrays), expected)
        del it
        assert _comes_true(lambda threads: not threads & _threads(), workers)


def test_parts_of_different_widths_share_the_threads(build):
    net = delegated.wide_and_narrow()
    assert_same(
        run(interpreter(net, build(net, "--threads 3")), net.arrays),
        run(interpreter(net), net.arrays),
    )
    assert build.reports[0]["parts"] == 3


def test_interpreters_share_a_delegate_and_a_library(build):
    net = convolutions()
    shared, model = build(net, "--threads 3"), ek.compile(net.bytes(), threads=3)
    delegates = [shared] * 3 + [load("out0")]

    def repeat(delegate):
        it, arrays = (
            interpreter(net, delegate),
            {"t0": np.random.default_rng().random(MAP.shape, "f")},
        )
        expected = model.run(arrays)
        for _ in range(100):
            assert_identical(run(it, arrays), expected)

    with ThreadPoolExecutor(len(delegates)) as pool:
        list(pool.map(repeat, delegates))


def test_bad_options_are_refused_on_loading(build):
    build(single("NEG", ROWS))
    for settings, message in [
        ({"threads": 2}, "no option 'threads'"),
        *(({"num_threads": x}, f"from 1 up, not '{x}'") for x in ("0", "2x", "")),
    ]:
        with pytest.raises(ValueError, match=message):
            load("out0", **settings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("conv.onnx", "'conv.onnx' is not one"),
        ("net.tflite net.tflite", "one model, not 2"),
        ("net.tflite --recipe imagenet", "no --recipe"),
        *((f"net.tflite --target {x}", f"not {x}") for x in ("cortex-m4", "c", "ethos-u55-128")),
        ("net.tflite --shape t0=1..4,32,32,8", "not for a range"),
        ("net.tflite --shape t0=1,16,32,8", "must have shape"),
        ("net.tflite --shape x=1", "its inputs are 't0'"),
        ("net.tflite --signature x", "no signature 'x'"),
        ("foreign.tflite", "(ATAN2): this operator is not supported"),
    ],
)
def test_refusals(cli, line, message):
    Path("net.tflite").write_bytes(convolutions().bytes())
    Path("foreign.tflite").write_bytes(single("ATAN2", ROWS, ROWS).bytes())
    result = cli(f"export {line} -o out --name net --delegate")
    assert (result.status, message in result.err, Path("out").exists()) == (2, True, False)


def test_the_report_says_what_is_left_and_names_stay_text(cli):
    net = delegated.branches()
    net.op("GATHER", 0, net.input(ints(0)), Gather={})
    net.op('"*/ %n\\', 0, custom=b"?")
    for tensor in net.graph.tensors:
        tensor.name = '"*/ %s\n#error'
    Path("net.tflite").write_bytes(net.returning(5, 7, 8).bytes())
    result = cli("export net.tflite -o out --name net --delegate")
    assert re.search(r"ATAN2 +1 +this operator is not supported", result.out)
    assert "It takes 3 of 5 nodes, in 2 parts." in result.out
    assert kernels(interpreter(net, load("out"))) == 2


_IN_LITERT = """
import numpy as np
from ai_edge_litert.interpreter import Interpreter, load_delegate
it = Interpreter("net.tflite", experimental_delegates=[load_delegate("out/libnet.so")])
it.allocate_tensors()
it.set_tensor(0, np.load("x.npy"))
it.invoke()
np.save("y.npy", it.get_tensor(it.get_output_details()[0]["index"]))
"""


@pytest.mark.parametrize("name", ["x86-avx2", "cortex-a76", "android-arm64", "rv64gcv"])
def test_a_library_needs_only_the_c_library_of_its_system(export, name, full):
    net, target = convolutions(), targets.find(name)
    Path("net.tflite").write_bytes(net.bytes())
    export(f"net.tflite --delegate --target {name} --threads 2")
    elf = programs.tool("readelf", "-W", "-hdlV", "--dyn-syms", "out/libnet.so")
    machine = {"x86_64": "X86-64", "aarch64": "AArch64", "riscv64": "RISC-V"}[target.architecture]
    assert re.search(f"Machine:.*{machine}", elf)
    symbols = re.findall(r"GLOBAL +DEFAULT +(\w+) (\S+)", elf)
    exported = {symbol for section, symbol in symbols if section != "UND"}
    assert exported == {"tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"}
    assert "No version information" in elf
    assert "TEXTREL" not in elf
    assert "RWE" not in elf
    is_android = target.system == "android"
    needed = re.findall(r"Shared library: \[(.*)\]", elf)
    assert needed == (["libc.so"] if is_android else ["libc.so.6", "libpthread.so.0"])
    pages = [int(x, 16) for x in re.findall(r"^ +LOAD .* (0x\w+)$", elf, re.MULTILINE)]
    assert min(pages) >= (16384 if is_android else 4096)

    if full and name == "cortex-a76":  # In LiteRT's own wheel, which takes a minute to fetch.
        wheels = [f"{x}=={metadata.version(x)}" for x in ("ai-edge-litert", "numpy", "ml_dtypes")]
        np.save("x.npy", MAP)
        (expected,) = run(interpreter(net), net.arrays).values()
        for cpu in board.CPUS:
            status, printed = programs.run(*board.python(cpu, wheels), "-c", _IN_LITERT)
            assert (status, "this CPU lacks" in printed, "leaves" in printed) == (
                0,
                *[cpu != name] * 2,
            )
            assert_same({"y": np.load("y.npy")}, {"y": expected})


@pytest.mark.slow
def test_published_models_give_our_own_results(export, full):
    is_stateless = [x for x, y in ALL_MODELS.items() if y.format == "tflite" and "lstm" not in x]
    for name in is_stateless if full else ["mobilenet_v2_224_int8"]:
        model = ALL_MODELS[name]
        need(model.available, f"there is no {model.path()}")
        report = export(f"{model.path()} --delegate --threads 2", folder=name)
        it = Interpreter(str(model.path()), experimental_delegates=[load(name)])
        expected = ek.compile(model.path(), model.shapes, threads=2).run(model.inputs())
        assert_identical(run(it, model.inputs()), expected)
        assert (kernels(it), report["taken"]) == (1, report["nodes"])
