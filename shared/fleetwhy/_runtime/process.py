"""A service as a process: its work, its HTTP server and its signals."""

import asyncio
import copy
import gc
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import structlog
import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from fleetwhy._bus.publisher import publish_batches_in_one_go
from fleetwhy._runtime.database import OUTAGES
from fleetwhy._runtime.http_limits import MOST_HEAD_BYTES, LimitedProtocol, LimitRequests
from fleetwhy._runtime.settings import ServedSettings
from fleetwhy._runtime.tls import Certificate, over_tls
from fleetwhy._runtime.tokens import RequireToken, SharedRoute, guarded, projects_of
from fleetwhy._schema.base import Unusable
from fleetwhy._schema.cardinality import OTHER

# asyncio accepts this many at a time before any is counted, and each takes a file descriptor.
_ACCEPTED_AT_ONCE = 16
_LISTEN_BACKLOG = 2048
OBJECTS_BETWEEN_COLLECTIONS = 50_000

log = structlog.get_logger()


class Service(Protocol):
    @property
    def registry(self) -> CollectorRegistry: ...

    @property
    def waiting_for(self) -> list[str]:
        """Empty when it is ready."""

    @property
    def alarm(self) -> str | None:
        """The broker's memory or disk alarm, if it has one."""

    async def run(self, stop: asyncio.Event) -> None: ...


def application(service: Service, routes: Sequence[Route] = ()) -> Starlette:
    async def healthz(_: Request) -> Response:
        return JSONResponse({"alive": True})

    async def readyz(_: Request) -> Response:
        waiting_for = service.waiting_for
        if alarm := service.alarm:
            return JSONResponse({"ready": False, "waiting_for": sorted({*waiting_for, "broker"}), "alarm": alarm}, 503)
        return JSONResponse({"ready": not waiting_for, "waiting_for": waiting_for}, 503 if waiting_for else 200)

    def metrics(request: Request) -> Response:
        projects = projects_of(request)
        collector = service.registry if projects is None else _OfProjects(service.registry, projects)
        return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)

    async def refuse(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        # An empty list or a zero here would be a lie.
        return JSONResponse({"error": "the database cannot be read"}, 503)

    own = [SharedRoute("/healthz", healthz), SharedRoute("/readyz", readyz), SharedRoute("/metrics", metrics)]
    return Starlette(
        routes=[guarded(route) for route in (*own, *routes)],
        exception_handlers=dict.fromkeys((HTTPException, *OUTAGES), refuse),
    )


class _OfProjects(Collector):
    """A sample with no project tells of them all, and so does that of the projects past the limit on labels."""

    def __init__(self, registry: CollectorRegistry, projects: frozenset[str]) -> None:
        self._registry, self._projects = registry, projects - {OTHER}

    def collect(self) -> Iterator[Metric]:
        for family in map(copy.copy, self._registry.collect()):
            family.samples = [each for each in family.samples if each.labels.get("project") in self._projects]
            if family.samples:
                yield family


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again after stopping, and the exit status would not be 0."""
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio took the same small number for the kernel's queue, where a connection costs us nothing.
        for listener in sockets or ():
            listener.listen(_LISTEN_BACKLOG)


async def serve(service: Service, settings: ServedSettings, routes: Sequence[Route] = ()) -> None:
    host, port = settings.http_host, settings.http_port
    certificate = settings.tls_cert and Certificate(settings.tls_cert, settings.tls_key or settings.tls_cert)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Unusable(f"cannot listen on {host}:{port} ({error.strerror}); set --http-port") from None
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    app: ASGIApp = application(service, routes)
    if tokens := settings.tokens:
        app = RequireToken(app, tokens)
    config = uvicorn.Config(
        LimitRequests(app),
        http=over_tls(certificate) if certificate else LimitedProtocol,
        ws="none",
        backlog=_ACCEPTED_AT_ONCE,
        h11_max_incomplete_event_size=MOST_HEAD_BYTES,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_graceful_shutdown=2,
    )
    server = _Server(config)
    log.info("listening", host=host, port=listener.getsockname()[1], scheme=settings.scheme)
    # A batch makes thousands of short-lived objects. By default they set off collections that walk the libraries
    # and the inventory again and again.
    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    publish_batches_in_one_go()
    async with asyncio.TaskGroup() as group:
        group.create_task(server.serve([listener]))
        await service.run(stop)
        server.should_exit = True
    log.info("stopped")
