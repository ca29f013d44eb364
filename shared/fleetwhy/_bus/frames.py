"""Reads the frames from RabbitMQ that hold a publisher's bytes, or makes them safe for pamqp to decode.

The broker passes on whatever bytes a publisher put in a message's properties and routing key. pamqp raises on many of
them, such as a timestamp in microseconds, and aiormq then drops the connection, on every delivery. So a content header
is cut down to what we read, and in text each byte that is not UTF-8 becomes `?`.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from pamqp.commands import Basic, Channel, Connection
from pamqp.constants import FRAME_HEADER, FRAME_METHOD

_FLAGS = Basic.Properties.flags
# A content header's class, weight and body size come before its flags.
_BODY_SIZE_AT, _FLAGS_AT = 4, 12
# The properties up to the last that we read, in their order on the wire.
_PROPERTIES = (
    ("content_type", "shortstr"),
    ("content_encoding", "shortstr"),
    ("headers", "table"),
    ("delivery_mode", "octet"),
    ("priority", "octet"),
    ("correlation_id", "shortstr"),
    ("reply_to", "shortstr"),
    ("expiration", "shortstr"),
    ("message_id", "shortstr"),
)
_LENGTH_BYTES = {"octet": 0, "shortstr": 1, "table": 4}
_HEADERS_READ = (b"fleetwhy-", b"x-first-death-reason")
# The size of a table's value, by its type. The other types (S, x, A and F) begin with their length.
_VALUE_BYTES = {
    kind: size
    for kinds, size in ((b"V", 0), (b"tbB", 1), (b"su", 2), (b"Iif", 4), (b"D", 5), (b"lLdT", 8))
    for kind in kinds
}
# For each short string of a method that can hold a publisher's bytes, how many bytes of other arguments precede it.
_SHORT_STRINGS = {
    Basic.Deliver.index: (0, 9, 0),
    Basic.GetOk.index: (9, 0),
    Basic.Return.index: (2, 0, 0),
    Channel.Close.index: (2,),
    Connection.Close.index: (2,),
}


class Deliver(NamedTuple):
    delivery_tag: int
    redelivered: bool
    routing_key: str


class ContentHeader(NamedTuple):
    body_size: int
    headers: dict[str, str]
    message_id: str | None


def read_deliver(payload: bytes) -> Deliver:
    """Its arguments are the consumer tag, the delivery tag, a flag, the exchange and the routing key."""
    tag_at = 5 + payload[4]
    flag_at = tag_at + 8
    key_at = flag_at + 2 + payload[flag_at + 1]
    return Deliver(int.from_bytes(payload[tag_at:flag_at]), bool(payload[flag_at] & 1), _text(payload[key_at + 1 :]))


def read_content_header(payload: bytes) -> ContentHeader:
    at = _FLAGS_AT + 2
    flags, found = int.from_bytes(payload[_FLAGS_AT:at]), {}
    for name, kind in _PROPERTIES:
        if flags & _FLAGS[name]:
            start = at + _LENGTH_BYTES[kind]
            at = start + (1 if kind == "octet" else int.from_bytes(payload[at:start]))
            found[name] = payload[start:at]
    fields = _text_fields(found["headers"]) if "headers" in found else ()
    headers = {_text(name): _text(value) for name, value in fields if name.startswith(_HEADERS_READ)}
    message_id = _text(found["message_id"]) if "message_id" in found else None
    return ContentHeader(int.from_bytes(payload[_BODY_SIZE_AT:_FLAGS_AT]), headers, message_id)


def decodable(frame_type: int, payload: bytes) -> bytes:
    if frame_type == FRAME_HEADER:
        return _content_header(payload)
    return _method(payload) if frame_type == FRAME_METHOD else payload


def _utf8(text: bytes) -> bytes:
    """Of the same length, so that a routing key still fits when its message is parked."""
    return text.decode(errors="surrogateescape").encode(errors="replace")


def _text(content: bytes) -> str:
    return (content if content.isascii() else _utf8(content)).decode()


def _method(payload: bytes) -> bytes:
    at = 4
    for skipped in _SHORT_STRINGS.get(int.from_bytes(payload[:at]), ()):
        start = at + skipped + 1
        at = start + payload[start - 1]
        if not (text := payload[start:at]).isascii():
            payload = payload[:start] + _utf8(text) + payload[at:]
    return payload


def _content_header(payload: bytes) -> bytes:
    _, headers, message_id = read_content_header(payload)
    table = b"".join(_sized("B", name.encode()) + b"S" + _sized("I", value.encode()) for name, value in headers.items())
    kept = {"headers": _sized("I", table)} if table else {}
    if message_id is not None:
        kept["message_id"] = _sized("B", message_id.encode())
    return payload[:_FLAGS_AT] + sum(_FLAGS[name] for name in kept).to_bytes(2) + b"".join(kept.values())


def _text_fields(table: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Nested tables are stepped over, however deep they are."""
    at = 0
    while at < len(table) and (type_at := at + 1 + table[at]) < len(table):
        name, kind, start = table[at + 1 : type_at], table[type_at], type_at + 1
        size = _VALUE_BYTES.get(kind, 4 + int.from_bytes(table[start : start + 4]))
        at = start + size
        if kind == ord("S"):
            yield name, table[start + 4 : at]


def _sized(length_format: str, content: bytes) -> bytes:
    return struct.pack(f">{length_format}", len(content)) + content
