"""`edgekiln serve` on loopback, with Triton's own client."""

import gzip
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import onnx
import pytest
from tritonclient import http as triton
from tritonclient.utils import InferenceServerException

import edgekiln as ek
from tests.cli.conftest import cli  # noqa: F401
from tests.frontends.onnx_models import model, node, random, run_onnxruntime
from tests.streaming import scenes

NET = model(
    [node("Conv", "x w", "y"), node("Add", "n n", "twice")],
    {"x": (1, 3, "h", 8), "n": np.int64([0, 0])},
    {"w": random(4, 3, 3, 3)},
    "y twice",
)
SECRET = {"Authorization": "Bearer s3cret"}


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "edgekiln", "serve", *map(str, arguments), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as child:
        try:
            address = child.stdout.readline().strip().rpartition("http://")[2]
            assert address.startswith("127.0.0.1:"), child.stderr.read()
            yield address
        finally:
            child.terminate()
        assert child.wait(60) == 0 and "Traceback" not in child.stderr.read()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    onnx.save(NET, folder / "net.onnx")
    scenes.write_detector(folder / "a finder.onnx")
    (folder / "r.toml").write_text(scenes.RECIPE + "output.labels = ['cat', 'dog', 'bird']")
    ek.compile(folder / "a finder.onnx", recipe=folder / "r.toml").save(folder / "finder.kiln")
    return folder


@pytest.fixture(scope="module")
def server(files):
    limits = "--max-queue", 2, "--max-request", "64KiB", "--shape", "x=1,3,3..64,8"
    with serving(files / "net.onnx", files / "finder.kiln", *limits) as address:
        yield address


def ask(address, path, body=None, headers=None):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def infer(client, seed, is_binary=True, **options):
    """Checks the answer for inputs that are this seed's own."""
    x = np.random.default_rng(seed).standard_normal((1, 3, 3 + seed % 60, 8), np.float32)
    arrays = {"x": x, "n": np.int64([seed, 2**60 + 1])}
    inputs = [
        triton.InferInput(name, list(array.shape), kind).set_data_from_numpy(array, is_binary)
        for (name, array), kind in zip(arrays.items(), ("FP32", "INT64"), strict=True)
    ]
    outputs = [triton.InferRequestedOutput("twice", is_binary), triton.InferRequestedOutput("y")]
    result = client.infer("net", inputs, outputs=outputs, request_id=str(seed), **options)
    assert result.get_response()["id"] == str(seed)
    assert result.as_numpy("twice").tolist() == [2 * seed, 2**61 + 2]
    np.testing.assert_allclose(result.as_numpy("y"), run_onnxruntime(NET, arrays)[0], atol=1e-4)


def test_health_metadata_inference_and_metrics(server):
    with triton.InferenceServerClient(server) as client:
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("a finder", "1") and not client.is_model_ready("absent")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        described = {"name": "x", "datatype": "FP32", "shape": [1, 3, -1, 8]}
        assert client.get_model_metadata("net")["inputs"][0] == described
        assert client.get_model_config("net")["input"][1]["data_type"] == "TYPE_INT64"
        assert {x["name"] for x in client.get_model_repository_index()} == {"net", "a finder"}
        infer(client, 1)
        infer(client, 2, is_binary=False)
        infer(client, 3, model_version="1", request_compression_algorithm="gzip")
        image = triton.InferInput("image", [32, 48, 3], "UINT8")
        found = client.infer("a finder", [image.set_data_from_numpy(scenes.frame(9))])
        assert found.as_numpy("boxes").tolist() == [[12, 8, 36, 24]]
    metrics = ask(server, "/metrics")[1].decode()
    assert 'edgekiln_requests_total{model="a finder",status="200"}' in metrics
    assert 'edgekiln_inference_seconds_count{model="net"}' in metrics


def test_each_of_32_clients_gets_its_own_answer_or_a_clear_refusal(server):
    def visitor(number):
        answered = 0
        with triton.InferenceServerClient(server) as client:
            for seed in range(number * 8, number * 8 + 8):
                try:
                    infer(client, seed)
                    answered += 1
                except InferenceServerException as refusal:
                    assert refusal.status() == "503" and "the queue is full" in refusal.message()
        return answered

    with ThreadPoolExecutor(32) as threads:
        assert sum(threads.map(visitor, range(32))) >= 3


def test_a_full_queue_refuses_at_once_and_recovers(server):
    host, port = server.split(":")
    stalled = [socket.create_connection((host, int(port))) for _ in range(3)]
    for each in stalled:
        each.sendall(
            b"POST /v2/models/net/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
        )

    def wait_for(count):
        deadline, line = time.monotonic() + 60, f"edgekiln_requests_in_hand {count}.0".encode()
        while line not in ask(server, "/metrics")[1]:
            assert time.monotonic() < deadline

    wait_for(3)
    assert ask(server, "/v2/models/net/infer", "{}")[0] == 503
    assert ask(server, "/v2/health/live")[0] == 200
    for each in stalled:
        each.close()
    wait_for(0)


def request(outputs=(), **changes):
    x = {"name": "x", "datatype": "FP32", "shape": [1, 3, 3, 8], "data": [0] * 72}
    n = {"name": "n", "datatype": "INT64", "shape": [2], "data": [1, 2], **changes}
    return json.dumps({"inputs": [x, n], "outputs": list(outputs)})


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        ("{", {}, 400, "not valid JSON"),
        ("[" * 60000, {}, 400, "not valid JSON"),
        ("[]", {}, 400, "a JSON object with 'inputs'"),
        (request(data=[1, 2.5]), {}, 400, "must all be INT64"),
        (request(data=[1, 2**63]), {}, 400, "do not all fit"),
        (request(data=[1]), {}, 400, "has 2 elements, and its data 1"),
        (request(datatype="INT32"), {}, 400, "must be int64, not int32"),
        (request(datatype="BYTES"), {}, 400, "must be one of"),
        (request(shape=[-1]), {}, 400, "a list of sizes"),
        (request(shape=[2, 1]), {}, 400, "must have shape (2,)"),
        (request(name="x"), {}, 400, "a name twice"),
        (request(name="m"), {}, 400, "no input 'm'"),
        (request(parameters={"binary_data_size": 16}), {}, 400, "needs 16 bytes"),
        (request(parameters={"binary_data_size": 3}), {}, 400, "is 16 bytes, not 3"),
        (request([{"name": "z"}]), {}, 400, "no output 'z'"),
        (request([{"name": "y", "parameters": {"classification": 2}}]), {}, 400, "not supported"),
        (request(), {"Inference-Header-Content-Length": "99999"}, 400, "a number up to"),
        (request() + "ab", {"Inference-Header-Content-Length": len(request())}, 400, "no tensor's"),
        (" " * 3_000_000, {}, 413, "at most 64.0 KiB"),
        (gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"}, 413, "at most 64.0 KiB"),
        (b"not compressed", {"Content-Encoding": "gzip"}, 400, "cannot read the body"),
        (request(), {"Host": "example.test"}, 403, "only as localhost"),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_refusals_are_json(server, body, headers, status, message):
    answer = ask(server, "/v2/models/net/infer", body, headers)
    assert answer[0] == status and message in json.loads(answer[1])["error"]


def test_what_is_not_there(server):
    assert b"this server has 'a finder', 'net'" in ask(server, "/v2/models/absent")[1]
    for path in "/v2/models/net/versions/2", "/v1":
        status, body = ask(server, path)
        assert status == 404 and json.loads(body)["error"]
    assert ask(server, "/v1", b"not compressed", {"Content-Encoding": "gzip"})[0] == 404


def test_a_token_and_a_remote_stream(files, cli, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    scenes.write_folder(Path("photos"), range(10, 200, 10))
    with serving(files / "finder.kiln", "--token", "s3cret", "--max-queue", 0) as address:
        assert ask(address, "/v2/health/ready")[0] == ask(address, "/v2", None, SECRET)[0] == 200
        for headers in {}, {"Authorization": "Bearer s3crét"}, {"Authorization": "s3cret"}:
            assert ask(address, "/metrics", None, headers)[0] == 401
        line = f"stream --remote http://{address}"
        assert "401" in cli(line, "a finder", "photos").refusal()
        assert "no model 'net'" in cli(f"{line} --token s3cret net photos").refusal()
        remote = cli(f"{line} --token s3cret", "a finder", "photos")
    local = cli("stream", str(files / "finder.kiln"), "photos")
    found = [
        [json.loads(x)["detections"] for x in each.out.splitlines()] for each in (remote, local)
    ]
    assert found[0] == found[1] and len(found[0]) == 19 and found[0][0][0]["label"] == "dog"
    assert "cannot reach" in cli(line, "a finder", "photos").refusal()


def test_a_request_that_is_still_arriving_is_answered_before_it_stops(files):
    image = {"name": "image", "shape": [1, 1, 3], "datatype": "UINT8", "data": [9, 9, 9]}
    body = json.dumps({"inputs": [image]}).encode()

    def finish(address, connection):
        host, port = address.split(":")
        with suppress(ConnectionError):
            while True:  # Until it listens no more.
                socket.create_connection((host, port)).close()
                time.sleep(0.02)
        connection.send(body[10:])
        with closing(connection):
            return connection.getresponse().status

    with ThreadPoolExecutor(1) as later, serving(files / "finder.kiln") as address:
        connection = HTTPConnection(address, timeout=30)
        length = {"Content-Length": str(len(body))}
        connection.request("POST", "/v2/models/a%20finder/infer", body[:10], length)
        while b"in_hand 1.0" not in ask(address, "/metrics")[1]:
            time.sleep(0.02)
        status = later.submit(finish, address, connection)
    assert status.result() == 200


def test_an_empty_token_is_refused(files, cli, monkeypatch):  # noqa: F811
    monkeypatch.setenv("EDGEKILN_TOKEN", "")
    assert "a token is one or more" in cli("serve", str(files / "finder.kiln")).refusal()
