"""`edgekiln serve`."""

from typing import Annotated

from typer import Argument, Option

from edgekiln import __version__
from edgekiln.api.model import checked_mode
from edgekiln.api.settled import lanes_of
from edgekiln.cli import options
from edgekiln.cli.output import say
from edgekiln.forms import sizes


def serve(
    models: Annotated[
        list[str],
        Argument(
            metavar="MODEL...", help=f"Models ({options.FORMATS}), .kiln files, or hf:// ones."
        ),
    ],
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Where to listen; 0.0.0.0 is everywhere.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 takes any that is free.")
    ] = 8000,
    token: options.Token = None,
    max_request: Annotated[
        str, Option("--max-request", metavar="SIZE", help="The largest body of a request.")
    ] = "32MiB",
    max_queue: Annotated[
        int, Option("--max-queue", metavar="N", min=0, help="How many requests may wait.")
    ] = 32,
    mode: options.Mode = "latency",
    *,
    settings: options.Settings,
    name: options.Name = None,
) -> None:
    """Serve models over HTTP, by the Open Inference Protocol (KServe v2)."""
    from edgekiln.cli.engines import open_engines
    from edgekiln.serving import server
    from edgekiln.serving.served import Served

    token = options.checked_token(token)
    policy = server.Policy(host, port, token, sizes.in_bytes(max_request), max_queue)
    engines = open_engines(models, settings, name, checked_mode(mode))
    served = [Served(stem, engine.manifest, lanes_of(engine)) for stem, engine in engines.items()]

    def announce(url: str) -> None:
        say(f"Serving {', '.join(engines)} at {url}")
        if not (token or server.is_loopback(host)):
            say("Anyone who can reach it may use it; --token keeps them out.")

    server.serve(served, policy, __version__, announce)
