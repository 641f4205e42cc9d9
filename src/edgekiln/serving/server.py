"""The server. Its event loop only moves bytes, so that it answers for its health while busy."""

import asyncio
import hmac
import ipaddress
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from edgekiln.errors import Error, InputError
from edgekiln.serving import protocol
from edgekiln.serving.served import VERSION, Served
from edgekiln.wording import byte_size

try:
    import prometheus_client as prometheus
    from aiohttp import http, web
except ImportError:
    raise InputError("serving needs its extra: pip install 'edgekiln[serve]'") from None

_SECONDS_FOR_A_BODY = 60
_SECONDS_TO_SEND = 5  # For answers that are ready when it stops.
_BUCKETS = [scale * 10.0**power for power in range(-4, 2) for scale in (1, 2.5, 5)]

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Policy(NamedTuple):
    host: str
    port: int
    token: str | None
    most_bytes: int
    most_waiting: int


class _Refusal(Exception):
    def __init__(self, status: int, message: str, **headers: str) -> None:
        self.status, self.message = status, message
        self.headers = {name.replace("_", "-"): text for name, text in headers.items()}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def serve(
    models: Sequence[Served], policy: Policy, version: str, announce: Callable[[str], None]
) -> None:
    """Until SIGINT or SIGTERM. The requests in hand are answered, unless a second one comes."""

    async def until_stopped() -> None:
        stopped = asyncio.Event()
        runner = web.AppRunner(
            server.application(), logger=log, access_log=None, shutdown_timeout=_SECONDS_TO_SEND
        )
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
        await runner.setup()
        try:
            try:
                await (site := web.TCPSite(runner, policy.host, policy.port)).start()
            except (OSError, UnicodeError) as fault:
                reason = getattr(fault, "strerror", None) or fault
                raise InputError(
                    f"cannot listen on {policy.host}:{policy.port}: {reason}"
                ) from None
            host, port = runner.addresses[0][:2]
            announce(f"http://{f'[{host}]' if ':' in host else host}:{port}")
            await stopped.wait()
            stopped.clear()
            await site.stop()
            await server.drain(unless=stopped)  # The clean-up reads no more of any body.
        finally:
            await runner.cleanup()

    (log := logging.getLogger(__name__)).addFilter(_is_own_fault)
    lanes = max(model.lanes for model in models)
    with ThreadPoolExecutor(lanes, "edgekiln-lane") as threads:
        server = _Server(models, policy, version, threads, lanes)
        asyncio.run(until_stopped())


def _is_own_fault(record: logging.LogRecord) -> bool:
    """aiohttp reads on after an answer, and logs a body that it cannot decode as a crash."""
    fault = record.exc_info and record.exc_info[1]
    return not isinstance(fault, web.RequestPayloadError | http.HttpProcessingError)


class _Metrics:
    def __init__(self) -> None:
        registry = self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def seconds(name: str, about: str) -> prometheus.Histogram:
            return prometheus.Histogram(name, about, ["model"], registry=registry, buckets=_BUCKETS)

        self.requests = prometheus.Counter(
            "edgekiln_requests", "Requests for inference", ["model", "status"], registry=registry
        )
        self.whole = seconds("edgekiln_request_seconds", "From a request's headers to its answer")
        self.inference = seconds("edgekiln_inference_seconds", "In the model")
        self.in_hand = prometheus.Gauge(
            "edgekiln_requests_in_hand", "Arriving, waiting or running", registry=registry
        )


class _Server:
    def __init__(
        self,
        models: Sequence[Served],
        policy: Policy,
        version: str,
        threads: ThreadPoolExecutor,
        lanes: int,
    ) -> None:
        self._models = {model.name: model for model in models}
        self._policy, self._version, self._threads, self._lanes = policy, version, threads, lanes
        self._in_hand, self._is_draining, self._metrics = 0, False, _Metrics()
        self._metrics.in_hand.set_function(lambda: self._in_hand)

    def application(self) -> web.Application:
        def answering(answer: Callable[[web.Request], object]) -> _Handler:
            async def handle(request: web.Request) -> web.Response:
                return web.json_response(answer(request))

            return handle

        extensions = ["binary_tensor_data", "model_configuration"]
        about = {"name": "edgekiln", "version": self._version, "extensions": extensions}
        index = [{"name": name, "version": VERSION, "state": "READY"} for name in self._models]
        app = web.Application(middlewares=[self._guarded], client_max_size=self._policy.most_bytes)
        add = app.router
        add.add_get("/v2", answering(lambda _: about))
        add.add_get("/v2/health/live", answering(lambda _: {"live": True}))
        add.add_get("/v2/health/ready", answering(lambda _: {"ready": True}))
        add.add_post("/v2/repository/index", answering(lambda _: index))
        add.add_get("/metrics", self._report)
        for path in "/v2/models/{name:[^/]+}", "/v2/models/{name:[^/]+}/versions/{version}":
            add.add_get(path, answering(lambda x: self._model(x).metadata))
            add.add_get(
                f"{path}/ready", answering(lambda x: {"name": self._model(x).name, "ready": True})
            )
            add.add_get(f"{path}/config", answering(lambda x: self._model(x).configuration()))
            add.add_post(f"{path}/infer", self._infer)
        return app

    async def drain(self, unless: asyncio.Event) -> None:
        self._is_draining = True
        while self._in_hand and not unless.is_set():
            await asyncio.sleep(0.02)

    @web.middleware
    async def _guarded(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        """Every refusal is JSON, as the protocol has it."""
        try:
            self._admit(request)
            return await handler(request)
        except _Refusal as refusal:
            status, message, headers = refusal.status, refusal.message, refusal.headers
        except web.HTTPError as fault:
            status, message, headers = (
                fault.status,
                f"{fault.reason}: {request.method} {request.path}",
                {},
            )
        return web.json_response({"error": message}, status=status, headers=headers)

    def _admit(self, request: web.Request) -> None:
        token = self._policy.token
        if token and not request.path.startswith("/v2/health/"):
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            is_right = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
            if scheme.lower() != "bearer" or not is_right:
                message = "this server needs its token, as `Authorization: Bearer TOKEN`"
                raise _Refusal(401, message, WWW_Authenticate="Bearer")
        elif not token and is_loopback(self._policy.host):
            # Any web page could otherwise reach it, by giving its own name this address.
            host = request.host if request.host.endswith("]") else request.host.rsplit(":", 1)[0]
            if not is_loopback(host.strip("[]")):
                raise _Refusal(403, "without a token, this server answers only as localhost")

    def _model(self, request: web.Request) -> Served:
        name, number = request.match_info["name"], request.match_info.get("version", VERSION)
        if name not in self._models:
            known = ", ".join(map(repr, self._models))
            raise _Refusal(404, f"there is no model {name!r}; this server has {known}")
        if number != VERSION:
            raise _Refusal(404, f"the model {name!r} has only version {VERSION}")
        return self._models[name]

    async def _infer(self, request: web.Request) -> web.Response:
        model, start, metrics = self._model(request), time.perf_counter(), self._metrics
        try:
            answer, seconds = await self._answer(model, request)
        except _Refusal as refusal:
            metrics.requests.labels(model.name, refusal.status).inc()
            raise
        metrics.requests.labels(model.name, 200).inc()
        metrics.inference.labels(model.name).observe(seconds)
        metrics.whole.labels(model.name).observe(time.perf_counter() - start)
        return web.Response(body=answer.body, headers=answer.headers)

    async def _answer(self, model: Served, request: web.Request) -> tuple[protocol.Message, float]:
        """A request counts from before its body is read, which bounds the memory that all take."""
        if (request.content_length or 0) > self._policy.most_bytes:
            raise self._too_large()
        if self._is_draining:
            raise _Refusal(503, "the server is stopping")
        if self._in_hand >= self._lanes + self._policy.most_waiting:
            message = f"the queue is full, with {self._in_hand} requests in hand; try again"
            raise _Refusal(503, message, Retry_After="1")
        self._in_hand += 1
        try:
            arguments = await self._body(request), request.headers.get(protocol.JSON_LENGTH)
            return await asyncio.wrap_future(self._threads.submit(model.infer, *arguments))
        except InputError as fault:
            raise _Refusal(400, str(fault)) from None
        except (Error, MemoryError) as fault:
            logging.getLogger(__name__).error("%s failed: %r", model.name, fault)
            raise _Refusal(500, str(fault) or "there is not enough memory") from None
        finally:
            self._in_hand -= 1

    async def _body(self, request: web.Request) -> bytes:
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                return await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise self._too_large() from None
        except TimeoutError:
            raise _Refusal(408, f"the body took over {_SECONDS_FOR_A_BODY} s to arrive") from None
        except (web.RequestPayloadError, ConnectionError) as fault:
            raise _Refusal(400, f"cannot read the body: {fault}") from None

    def _too_large(self) -> _Refusal:
        return _Refusal(413, f"a request may have at most {byte_size(self._policy.most_bytes)}")

    async def _report(self, request: web.Request) -> web.Response:
        text = prometheus.generate_latest(self._metrics.registry)
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4"})
