"""One suite holds both buses to the same behaviour."""

import asyncio
import json
import random
import time
from dataclasses import replace

import pytest

from fleetwhy import BrokerError
from fleetwhy._bus.amqp import AmqpBus
from fleetwhy._bus.base import PREFETCH, Message, message_of
from fleetwhy._bus.memory import MemoryBus
from fleetwhy._runtime.consumer import Consumer
from fleetwhy._runtime.database import Database
from fleetwhy._runtime.turns import Turns
from fleetwhy.events import JobSubmitted
from fleetwhy_cli.replay.settling import WatchedBus
from fleetwhy_selector.flow.turn import Policy
from fleetwhy_selector.service import Selector


@pytest.fixture(params=["memory", "rabbitmq"])
def bus(request):
    return MemoryBus() if request.param == "memory" else AmqpBus(request.getfixturevalue("broker"))


@pytest.fixture
async def connect(bus):
    links = []

    async def connect():
        links.append(await bus.connect())
        return links[-1]

    yield connect
    for link in links:
        await link.close()


def messages(count, key="main.job.submitted"):
    return [Message(key, str(number).encode(), f"{key}-{number}") for number in range(count)]


async def take(subscription, count):
    taken = []
    async with asyncio.timeout(30):
        while len(taken) < count:
            taken += await subscription.receive()
    return taken


async def test_what_is_published_before_anyone_consumes_arrives_in_order_a_prefetch_at_a_time(bus, connect):
    link, sent = await connect(), messages(PREFETCH + 10)
    assert await link.publish(sent) == []
    subscription = await link.subscribe(bus.topology.selector)
    first = await take(subscription, PREFETCH)
    assert len(first) == PREFETCH
    await subscription.acknowledge(first[-1], and_earlier=True)
    assert [each.message for each in first + await take(subscription, 10)] == sent


async def test_bodies_of_any_size_arrive_whole_on_two_subscriptions_of_one_link(bus, connect):
    link = await connect()
    subscriptions = [await link.subscribe(queue) for queue in (bus.topology.selector, bus.topology.reporter)]
    bodies = [random.Random(size).randbytes(size) for size in (0, 1, 131_064, 131_065, 0, 1_000_000, 7)]
    sent = [
        [Message(key, body, f"{key}-{number}") for number, body in enumerate(bodies)]
        for key in ("main.job.submitted", "main.job.decided")
    ]
    await link.publish([message for pair in zip(*sent, strict=True) for message in pair])
    assert [[each.message for each in await take(one, len(bodies))] for one in subscriptions] == sent


async def test_a_connection_that_hears_only_deliveries_is_not_taken_for_dead(broker):
    """RabbitMQ sends no heartbeat while it has other frames to send. Here aiormq waits 6 s for a frame."""
    bus = AmqpBus(f"{broker}?heartbeat=1")
    link = await bus.connect()
    try:
        subscription, until = await link.subscribe(bus.topology.selector), time.monotonic() + 9
        while time.monotonic() < until:
            await link.publish(sent := messages(1))
            (delivery,) = await take(subscription, 1)
            assert [delivery.message] == sent
            await subscription.acknowledge(delivery)
            await asyncio.sleep(0.05)
    finally:
        await link.close()


async def test_a_standby_gets_nothing_until_it_takes_over_and_then_keeps_the_order(bus, connect):
    active, standby = await connect(), await connect()
    first, second = await active.subscribe(bus.topology.selector), await standby.subscribe(bus.topology.selector)
    sent = messages(6)
    await standby.publish(sent[:4])
    taken = await take(first, 4)
    assert await second.receive(timeout=0) == []
    await first.acknowledge(taken[0])
    await active.close()
    await standby.publish(sent[4:])
    inherited = await take(second, 5)
    assert [each.message for each in inherited] == sent[1:]
    assert inherited[0].redelivered
    with pytest.raises(BrokerError):
        await first.receive()


async def test_a_launch_request_that_nobody_takes_comes_back_and_a_status_does_not(connect):
    launches = messages(2, "main.launch.requested.aws")
    assert await (await connect()).publish([*messages(1, "main.job.status"), *launches]) == launches


async def test_routing(bus, connect):
    link = await connect()
    reporter = await link.subscribe(bus.topology.reporter)
    reader = await link.subscribe(bus.topology.reader("one.job.status"))
    keys = ["two.job.status", "one.job.submitted", "one.job.decided", "one.selector.new.thing", "one.job.status"]
    await link.publish([message for key in keys for message in messages(1, key)])
    assert [each.message.key for each in await take(reporter, 2)] == keys[2:4]
    assert [each.message.key for each in await take(reader, 1)] == keys[4:]


async def test_a_parked_message_keeps_its_key_and_cause(bus, connect):
    link, parked = await connect(), Message("main.job.submitted", b"?", "id", {"fleetwhy-cause": "not JSON"})
    await link.publish([parked])
    assert [each.message for each in await take(await link.subscribe(bus.topology.parked), 1)] == [parked]


async def test_a_service_has_begun_to_publish_a_batch_before_it_asks_for_the_next(tmp_path):
    """`replay` takes a service that is waiting, with nothing in flight, to have finished."""
    bus, stop = WatchedBus(MemoryBus()), asyncio.Event()
    database = Database(f"sqlite:///{tmp_path}/selector.db")
    running = asyncio.create_task(Consumer(Selector(Policy()), bus, database, retention=60, timers=False).run(stop))
    in_flight = []

    class Watching(set):
        def discard(self, consumer):
            in_flight.append({queue for queue, _ in bus.in_flight})
            super().discard(consumer)

    bus.busy = Watching()
    await (await bus.connect()).publish([message_of("main", JobSubmitted(job_id="1", name="train"), "test")])
    while len(in_flight) < 2:
        bus.changed.clear()
        await bus.changed.wait()
    stop.set()
    await running
    database.close()
    assert in_flight[:2] == [{"fleetwhy.selector"}, {"fleetwhy.reporter"}]


async def test_a_project_overtakes_anothers_burst_and_all_is_acknowledged_once(bus, connect, tmp_path, monkeypatch):
    link, stop = await connect(), asyncio.Event()
    jobs = [("busy", str(n)) for n in range(200)] + [("other", "lone")]
    sent = [message_of(project, JobSubmitted(job_id=name, name=name), "test") for project, name in jobs]

    class OnceAllAreInHand(Turns):
        """Or a slow broker would leave nothing to overtake."""

        def take(self):
            return super().take() if self._turns or "other" in self._waiting else []

    monkeypatch.setattr("fleetwhy._runtime.consumer.Turns", OnceAllAreInHand)
    # Long messages are taken to be slow, so the busy project needs several turns on any machine.
    await link.publish([replace(m, content=m.content + b" " * 50_000) for m in sent])
    decided = await link.subscribe(bus.topology.reader("*.job.decided"))
    database = Database(f"sqlite:///{tmp_path}/selector.db")
    running = asyncio.create_task(Consumer(Selector(Policy()), bus, database, retention=60, timers=False).run(stop))
    names = []
    while len(names) < len(jobs):
        names += [json.loads(each.message.content)["data"]["name"] for each in await take(decided, 1)]
    stop.set()
    await running
    database.close()
    assert [name for name in names if name != "lone"] == [name for _, name in jobs[:-1]]
    assert names[-1] != "lone"
    await link.publish(last := messages(1))
    selector, left = await link.subscribe(bus.topology.selector), []
    while not left:
        left = [each.message for each in await take(selector, 1) if ".job." in each.message.key]
    assert left == last
