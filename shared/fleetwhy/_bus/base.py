"""What both buses offer."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from fleetwhy._bus.topology import Queue, Topology
from fleetwhy._schema.envelope import encode, routing_key
from fleetwhy._schema.events import Body

# A constant, because replicas that differ in prefetch overtake each other.
PREFETCH = 256
_TURNS_TO_ARRIVE = 4

PATIENCE: ContextVar[float | None] = ContextVar("patience", default=None)
"""A command's limit, in seconds, on a broker that is blocked or silent. It holds for every bus made within it."""


class BrokerError(ConnectionError):
    """The broker cannot be reached, dropped the connection or refused a message."""


class QueueGone(BrokerError):
    """A queue has been deleted, and what it held with it."""


class Stalled(BrokerError):
    """The broker is under an alarm or has stopped answering, and the time to wait for it has run out."""


@dataclass(frozen=True)
class Message:
    key: str
    content: bytes
    id: str
    parked: Mapping[str, str] | None = None
    """Headers that say why, for a message that goes to the parked queue."""


@dataclass(frozen=True)
class Delivery:
    message: Message
    redelivered: bool = False
    receipt: int = 0


def message_of(project: str, body: Body, source: str, event_id: str | None = None) -> Message:
    event_id = event_id or secrets.token_hex(16)
    content = encode(project, body.event, body, event_id=event_id, source=source, now=time.time())
    return Message(routing_key(project, body), content, event_id)


class Subscription(Protocol):
    async def receive(self, timeout: float | None = None) -> list[Delivery]:
        """All that is ready, in order. Waits for the first, and gives none on a time-out."""

    async def acknowledge(self, delivery: Delivery, *, and_earlier: bool = False) -> None: ...

    async def close(self) -> None:
        """What was not acknowledged goes back to the head of the queue."""


class Link(Protocol):
    """One connection. After a BrokerError it is closed and replaced, never repaired."""

    async def publish(self, messages: Sequence[Message]) -> list[Message]:
        """Waits until the broker has all of them. Gives back those that had to reach a queue and reached none."""

    async def subscribe(self, queue: Queue) -> Subscription: ...

    async def close(self) -> None: ...


class Bus(Protocol):
    @property
    def topology(self) -> Topology: ...

    async def connect(self) -> Link:
        """Also declares both services' queues, so that nothing published early is lost."""


class Arrivals:
    """Deliveries that a consumer has yet to take."""

    def __init__(self) -> None:
        self._ready: deque[Delivery] = deque()
        self._changed = asyncio.Event()
        self._lost: BrokerError | None = None

    def put(self, delivery: Delivery) -> None:
        self._ready.append(delivery)
        self._changed.set()

    @property
    def is_lost(self) -> bool:
        return self._lost is not None

    def lose(self, why: str, kind: type[BrokerError] = BrokerError) -> None:
        self._lost = self._lost or kind(why)
        self._changed.set()

    async def take(self, timeout: float | None) -> list[Delivery]:
        if not self._ready and not self._lost:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._changed.wait()
        # What is in the socket already takes a few turns of the loop to get here, and is ready too.
        arrived = 0
        while arrived < (arrived := len(self._ready)):
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)
        if self._lost:
            raise self._lost
        taken = list(self._ready)
        self._ready.clear()
        return taken
