"""One connection to RabbitMQ that survives any message, knows when it is blocked, and says why it ended.

All of it is done through aiormq's transport factory, so other connections in the same program are not affected.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast

import aio_pika
from aio_pika.abc import AbstractChannel
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError
from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
from pamqp import commands
from pamqp.constants import FRAME_HEARTBEAT, FRAME_METHOD
from yarl import URL

from fleetwhy._bus.addresses import Address
from fleetwhy._bus.alarms import Alarms
from fleetwhy._bus.base import BrokerError, Delivery, Stalled
from fleetwhy._bus.reader import Deliveries, FrameReader

_FAILURES = (AMQPError, ChannelInvalidStateError, OSError, RuntimeError)
_CHECK_SECONDS = 0.25
_CLOSING_SECONDS = 2
_SLOWEST_BYTES_A_SECOND = 100_000


class Connection(TransportFactory):
    def __init__(self, address: Address, alarms: Alarms, patience: float, on_failure: Callable[[], None]) -> None:
        self.address, self.name = address, f"RabbitMQ at {address.shown}"
        self.alarm: str | None = None
        self.unblocked = asyncio.Event()
        self.unblocked.set()
        self._alarms, self._patience, self._on_failure = alarms, patience, on_failure
        self._socket: asyncio.WriteTransport | None = None
        self._reader: FrameReader | None = None
        self._frames_heard = 0
        self._ended_by: str | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._inner = aio_pika.Connection(address.url)
        self._inner.kwargs["transport_factory"] = self

    async def open(self, patience: float) -> None:
        try:
            async with self.answering(patience=patience):
                await self._inner.connect()
        except BaseException:
            self._abort()
            await self.close()
            raise
        assert self._inner.transport
        self._inner.transport.connection.closing.add_done_callback(self._ended)

    async def create(self, url: URL, **options: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Called by aiormq."""
        factory = TLSTransportFactory() if url.scheme == "amqps" else TCPTransportFactory()
        reader, writer = await factory.create(url, **options)
        self._socket, self._reader = writer.transport, FrameReader(reader, self._hear)
        return cast(asyncio.StreamReader, self._reader), writer

    async def channel(self, *, confirms: bool = True) -> AbstractChannel:
        async with self.answering():
            return await self._inner.channel(publisher_confirms=confirms, on_return_raises=confirms)

    async def consume(self, channel: AbstractChannel, queue: str, deliver: Callable[[Delivery], None]) -> None:
        """The channel must have no other consumer."""
        assert self._reader
        underlay, by_channel = await channel.get_underlay_channel(), self._reader.by_channel
        by_channel[underlay.number] = deliveries = Deliveries(deliver)

        def forget(*_: object) -> None:
            # A later channel may have its number by now.
            if by_channel.get(underlay.number) is deliveries:
                del by_channel[underlay.number]

        channel.close_callbacks.add(forget)
        # aiormq is given no deliveries, but keeps the consumer, and hears if the broker cancels it.
        await underlay.basic_consume(queue, _never_called)

    def _hear(self, frame_type: int, payload: bytes) -> None:
        self._frames_heard += frame_type != FRAME_HEARTBEAT
        method = int.from_bytes(payload[:4]) if frame_type == FRAME_METHOD else None
        if method == commands.Connection.Blocked.index:
            reason = payload[5:].decode(errors="replace")
            self._set_alarm(f"{self.name} has a resource alarm ({reason}) and blocks publishing")
        elif method == commands.Connection.Unblocked.index:
            self._set_alarm(None)

    def _set_alarm(self, alarm: str | None) -> None:
        self.alarm = alarm
        (self.unblocked.clear if alarm else self.unblocked.set)()
        self._alarms.record(self, alarm)

    def _ended(self, closing: asyncio.Future[Any]) -> None:
        error = None if closing.cancelled() else closing.exception()
        # aiormq ends a connection whose heartbeats have stopped by cancelling its reader.
        self._ended_by = self._ended_by or (_text_of(error) if isinstance(error, Exception) else "heartbeats stopped")
        self._set_alarm(None)

    def explain(self, error: BaseException | None) -> str:
        """Once a connection has ended its calls only say that their channel is closed, so its own cause comes first."""
        own = _text_of(error) if isinstance(error, Exception) else "the channel closed"
        return f"{self.name}: {self._ended_by or own}"

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Gives every way in which aio-pika reports a lost connection as a BrokerError."""
        try:
            yield
        except BrokerError:
            raise
        except _FAILURES as error:
            self._on_failure()
            raise BrokerError(self.explain(error)) from error
        except asyncio.CancelledError:
            # aio-pika cancels the calls of a channel that drops, although nobody cancelled the caller.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._on_failure()
            raise BrokerError(self.explain(None)) from None

    @asynccontextmanager
    async def answering(
        self, sending_bytes: int = 0, *, patience: float | None = None, outlast_alarms: bool = False
    ) -> AsyncIterator[None]:
        """Raises Stalled if the broker answers nothing for too long, and otherwise acts as `errors` does."""
        loop, seconds = asyncio.get_running_loop(), patience or self._patience
        timer: asyncio.TimerHandle

        # Silence is counted in checks, so that time for which this process was busy is not held against the broker.
        def check(heard: int, silence: float) -> None:
            nonlocal timer
            silence = silence + _CHECK_SECONDS if heard == self._frames_heard else 0
            if self.alarm and outlast_alarms:
                silence = 0
            if silence < seconds + (0 if self.alarm else sending_bytes / _SLOWEST_BYTES_A_SECOND):
                timer = loop.call_later(_CHECK_SECONDS, check, self._frames_heard, silence)
            else:
                limit.reschedule(loop.time())

        with self.errors():
            timer = loop.call_later(_CHECK_SECONDS, check, self._frames_heard, 0)
            try:
                async with asyncio.timeout(None) as limit:
                    yield
            except TimeoutError:
                if not limit.expired():
                    raise
                if self.alarm:
                    raise Stalled(self.alarm) from None
                self._ended_by = self._ended_by or f"no answer within {seconds:g}s"
                self._on_failure()
                self._abort()
                raise Stalled(self.explain(None)) from None
            finally:
                timer.cancel()

    @asynccontextmanager
    async def publishing(self, what: str, size: int) -> AsyncIterator[None]:
        """As `answering`, and the error says what is known of the messages."""
        fate = f"{what} was not sent"
        try:
            async with self.answering(size):
                # Or a caller that tries again would pile up copies, which all arrive when the alarm clears.
                await self.unblocked.wait()
                fate = ""
                yield
        except Stalled as error:
            when = " when the alarm clears" if self.alarm else ""
            fate = fate or f"{what} is not confirmed, and may still be delivered{when}"
            raise Stalled(f"{error}; {fate}") from None

    async def close_channel(self, channel: AbstractChannel) -> None:
        await self._close_briefly(channel)

    async def close(self) -> None:
        self._ended_by = self._ended_by or "the connection is closed"
        try:
            if self.alarm:
                # The broker would not read a goodbye.
                self._abort()
            await self._close_briefly(self._inner)
        finally:
            self._abort()
            self._set_alarm(None)

    async def _close_briefly(self, closable: aio_pika.Connection | AbstractChannel) -> None:
        """Stops waiting without cancelling, since aiormq answers a cancelled close with a second one."""

        async def close() -> None:
            with suppress(*_FAILURES):
                await closable.close()

        self._closing.add(task := asyncio.create_task(close()))
        task.add_done_callback(self._closing.discard)
        await asyncio.wait([task], timeout=_CLOSING_SECONDS)

    def _abort(self) -> None:
        if self._socket and self._reader and not self._reader.abandoned:
            self._reader.abandoned = True
            # Python 3.11.2, which Debian 12 has, raises this for a TLS socket that both asyncio and aiormq have closed.
            with suppress(AttributeError):
                self._socket.abort()


async def _never_called(_: object) -> None:
    raise AssertionError("a delivery went past the frame reader")


def _text_of(error: Exception) -> str:
    return str(error) or type(error).__name__
