"""Deliveries are read as pamqp wrote them, and aiormq gets every other frame."""

import asyncio
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pamqp import frame
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.header import ContentHeader

from fleetwhy._bus.base import Delivery, Message
from fleetwhy._bus.reader import Deliveries, FrameReader

SHORT = st.text(st.characters(codec="utf-8"), max_size=20)
MESSAGES = st.builds(
    Message,
    SHORT,
    st.binary(max_size=30),
    SHORT,
    st.none() | st.dictionaries(SHORT.map("fleetwhy-".__add__), SHORT, min_size=1, max_size=3),
)
DELIVERIES = st.builds(Delivery, MESSAGES, st.booleans(), st.integers(1, 2**63 - 1))
LAST = frame.marshal(Basic.Ack(delivery_tag=1), 3)


def frames_of(delivery, channel):
    message, body = delivery.message, delivery.message.content
    method = Basic.Deliver("tag", delivery.receipt, delivery.redelivered, "fleetwhy", message.key)
    headers = {"count": 3, "other": "text", **(message.parked or {})}
    properties = Basic.Properties(content_type="text/plain", delivery_mode=2, message_id=message.id, headers=headers)
    parts = [ContentBody(body[start : start + 8]) for start in range(0, len(body), 8)]
    return [frame.marshal(each, channel) for each in (method, ContentHeader(0, len(body), properties), *parts)]


async def read(content, channels):
    """By channel, the deliveries that come before the first frame for aiormq; and that frame."""
    stream, delivered = asyncio.StreamReader(), {channel: [] for channel in channels}
    stream.feed_data(content)
    stream.feed_eof()
    reader = FrameReader(stream, lambda *_: None)
    reader.by_channel = {channel: Deliveries(each.append) for channel, each in delivered.items()}
    while True:
        start = await reader.readexactly(7)
        _, _, passed_on = frame.unmarshal(start + await reader.readexactly(int.from_bytes(start[3:]) + 1))
        if passed_on.name != "Heartbeat":
            return delivered, passed_on


@given(st.fixed_dictionaries({channel: st.lists(DELIVERIES, max_size=3) for channel in (1, 2)}), st.randoms())
def test_deliveries_are_whole_and_in_order_however_their_channels_interleave(sent, rng):
    unsent = {channel: [*chain(*(frames_of(each, channel) for each in its))] for channel, its in sent.items()}
    turns = [channel for channel, frames in unsent.items() for _ in frames]
    rng.shuffle(turns)
    content = b"".join(unsent[channel].pop(0) for channel in turns)
    delivered, passed_on = asyncio.run(read(content + LAST, sent))
    assert (delivered, passed_on.name) == (sent, "Basic.Ack")


async def test_a_consumers_other_frames_are_passed_on():
    delivery = Delivery(Message("main.job.submitted", b"{}", "1"), receipt=1)
    delivered, passed_on = await read(b"".join([*frames_of(delivery, 1), frame.marshal(Basic.Cancel("tag"), 1)]), [1])
    assert (delivered, passed_on.name) == ({1: [delivery]}, "Basic.Cancel")


async def test_a_frame_without_its_end_fails_the_connection():
    *whole, last = frames_of(Delivery(Message("main.job.submitted", b"{}", "1"), receipt=1), 1)
    with pytest.raises(ConnectionError, match="does not end"):
        await read(b"".join([*whole, last[:-1], b"\0", LAST]), [1])
