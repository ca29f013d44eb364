"""Stands between the socket and aiormq, and gives it only frames that pamqp can decode.

A delivery has been read by the time it is known to be safe, so it goes straight to its subscription. Having aiormq
read it again makes it cost five times as much.
"""

import asyncio
import struct
import time
from collections.abc import Callable

from pamqp.commands import Basic
from pamqp.constants import FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD
from pamqp.heartbeat import Heartbeat

from fleetwhy._bus import frames
from fleetwhy._bus.base import Delivery, Message

_FRAME_START = struct.Struct(">BHI")
_DELIVER = Basic.Deliver.index.to_bytes(4)
_SIGN_OF_LIFE_SECONDS = 0.5


class Deliveries:
    """Puts one channel's deliveries together. Each is a method, a content header, and its body in parts."""

    def __init__(self, deliver: Callable[[Delivery], None]) -> None:
        self._deliver = deliver
        self._method: frames.Deliver | None = None
        self._header = frames.ContentHeader(0, {}, None)
        self._body = bytearray()

    def takes(self, frame_type: int, payload: bytes) -> bool:
        """False for a frame that is no part of a delivery."""
        if frame_type == FRAME_METHOD and payload.startswith(_DELIVER):
            self._method = frames.read_deliver(payload)
            return True
        if self._method is None or frame_type not in (FRAME_HEADER, FRAME_BODY):
            return False
        if frame_type == FRAME_HEADER:
            self._header = frames.read_content_header(payload)
        else:
            self._body += payload
        if len(self._body) >= self._header.body_size:
            self._finish(self._method, self._header)
        return True

    def _finish(self, method: frames.Deliver, header: frames.ContentHeader) -> None:
        ours = {name: value for name, value in header.headers.items() if name.startswith("fleetwhy-")}
        message = Message(method.routing_key, bytes(self._body), header.message_id or "", ours or None)
        self._method, self._body = None, bytearray()
        self._deliver(Delivery(message, method.redelivered, method.delivery_tag))


class FrameReader:
    """As much of a StreamReader as aiormq uses."""

    def __init__(self, stream: asyncio.StreamReader, hear: Callable[[int, bytes], None]) -> None:
        self.abandoned = False
        self.by_channel: dict[int, Deliveries] = {}
        self._stream, self._hear = stream, hear
        self._unread = b""

    def at_eof(self) -> bool:
        # Never, so that a closed socket raises an error that says so.
        return False

    async def readexactly(self, count: int) -> bytes:
        while len(self._unread) < count:
            try:
                self._unread += await self._frame_for_aiormq()
            except asyncio.IncompleteReadError:
                if self.abandoned:
                    # aiormq would log our own hanging up as a fault, with a traceback.
                    raise asyncio.CancelledError from None
                raise
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken

    async def _frame_for_aiormq(self) -> bytes:
        until = time.monotonic() + _SIGN_OF_LIFE_SECONDS
        while time.monotonic() < until:
            start = await self._stream.readexactly(_FRAME_START.size)
            frame_type, channel, size = _FRAME_START.unpack(start)
            if frame_type > FRAME_HEARTBEAT:
                raise ConnectionError(f"what answers does not speak AMQP 0-9-1: it sent {start!r}")
            rest = await self._stream.readexactly(size + 1)
            if rest[-1] != FRAME_END:
                raise ConnectionError("a frame from the broker does not end as it should")
            payload, deliveries = rest[:-1], self.by_channel.get(channel)
            self._hear(frame_type, payload)
            if not (deliveries and deliveries.takes(frame_type, payload)):
                payload = frames.decodable(frame_type, payload)
                return _FRAME_START.pack(frame_type, channel, len(payload)) + payload + rest[-1:]
        # A broker that is delivering sends no heartbeats, and aiormq would take the connection for dead.
        return Heartbeat.marshal()
