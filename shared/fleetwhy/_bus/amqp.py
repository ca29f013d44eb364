"""The RabbitMQ bus.

It uses plain connections that the caller replaces, since a robust one can end up connected and consuming
nothing. Consumers have a connection of their own, since a memory alarm blocks one that publishes.
Messages go through aio-pika's underlying channel, which spares each of them a wrapper and a task.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import cast

import aiormq
from aio_pika.abc import AbstractChannel, AbstractQueue
from aiormq.exceptions import ChannelAccessRefused, ChannelNotFoundEntity

from fleetwhy._bus.addresses import Addresses
from fleetwhy._bus.alarms import Alarms
from fleetwhy._bus.base import PATIENCE, PREFETCH, Arrivals, BrokerError, Delivery, Message, QueueGone, Stalled
from fleetwhy._bus.cancelling import end_tasks
from fleetwhy._bus.connection import Connection
from fleetwhy._bus.publisher import Publisher
from fleetwhy._bus.topology import Queue, Topology

_SERVICE_PATIENCE_SECONDS = 20
_LEAST_SECONDS_TO_OPEN = 3
_PROBE_SECONDS = 1
_NODE_CHECK_SECONDS = 10


class AmqpBus:
    def __init__(self, url: str, topology: Topology | None = None, *, patience: float | None = None) -> None:
        """Without `patience`, in seconds, publishing waits for as long as an alarm lasts."""
        self._addresses = Addresses(url)
        self.topology = topology or Topology()
        self.patience = PATIENCE.get() or patience
        self.alarms = Alarms()

    async def connect(self) -> "_Link":
        connection = await self.open()
        try:
            async with connection.answering():
                channel = await self._declare_what_we_may(connection)
                return _Link(self, connection, cast(aiormq.Channel, await channel.get_underlay_channel()))
        except BaseException:
            await connection.close()
            raise

    async def _declare_what_we_may(self, connection: Connection) -> AbstractChannel:
        """To declare a queue takes the right to read it, which most roles should not have."""
        topology, channel = self.topology, await connection.channel()
        for queue in (None, topology.parked, topology.selector, topology.reporter):
            try:
                if queue is None:
                    await channel.declare_exchange(topology.exchange, "topic", durable=True)
                elif queue is topology.parked:
                    exchange = await channel.declare_exchange(queue.name, "fanout", durable=True)
                    await (await self.declare(channel, queue)).bind(exchange)
                else:
                    await self.declare(channel, queue)
            except ChannelAccessRefused:
                channel = await connection.channel()
        return channel

    async def open(self) -> Connection:
        """To the first node that answers. They share the time that one would have."""
        addresses, patience = self._addresses.in_turn(), self.patience or _SERVICE_PATIENCE_SECONDS
        share = min(patience, max(round(patience / len(addresses)), _LEAST_SECONDS_TO_OPEN))
        failures: list[BrokerError] = []
        for address in addresses:
            connection = Connection(address, self.alarms, patience, partial(self._addresses.try_last, address))
            try:
                await connection.open(share)
            except BrokerError as failure:
                failures.append(failure)
            else:
                return connection
        kind = Stalled if any(isinstance(each, Stalled) for each in failures) else BrokerError
        raise kind("; ".join(map(str, failures))) from failures[-1].__cause__

    def has_left(self, connection: Connection) -> bool:
        """Its node has failed another connection, so what it still answers may be out of date."""
        return self._addresses.in_turn()[0] != connection.address

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        connection = await self.open()
        try:
            with connection.errors():
                yield connection
        finally:
            await connection.close()

    async def watch_for_alarms(self, key: str) -> None:
        """Keeps `alarms` up to date until it is cancelled, since the broker tells a connection only as it publishes.

        The probe is rolled back and reaches no queue, so `key` can be any that this user may publish.
        """
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(BrokerError):
                async with self.connection() as connection:
                    channel = await (await connection.channel(confirms=False)).get_underlay_channel()
                    await channel.tx_select()
                    while not self.has_left(connection):
                        await channel.basic_publish(b"{}", exchange=self.topology.exchange, routing_key=key)
                        await channel.tx_rollback()
                        await asyncio.sleep(_PROBE_SECONDS)

    async def declare(self, channel: AbstractChannel, queue: Queue) -> AbstractQueue:
        declared = await channel.declare_queue(
            queue.name,
            durable=queue.durable,
            exclusive=not queue.durable,
            auto_delete=not queue.durable,
            arguments=dict(self.topology.arguments(queue)),
        )
        for key in queue.bindings:
            await declared.bind(self.topology.exchange, key)
        return declared

    async def depth(self, channel: AbstractChannel, queue: Queue) -> int:
        """Not counting what consumers have been given."""
        return (await channel.declare_queue(queue.name, passive=True)).declaration_result.message_count or 0

    async def delete(self) -> None:
        """Removes this topology from the broker."""
        topology = self.topology
        async with self.connection() as connection, connection.answering():
            channel = await connection.channel()
            for queue in (topology.selector, topology.reporter, topology.parked):
                await channel.queue_delete(queue.name)
            await channel.exchange_delete(topology.exchange)
            await channel.exchange_delete(topology.parked.name)


class _Subscription:
    def __init__(
        self,
        connection: Connection,
        channel: AbstractChannel,
        underlay: aiormq.abc.AbstractChannel,
        queue: Queue,
    ) -> None:
        self._connection, self._channel, self._underlay = connection, channel, underlay
        self.queue, self._arrivals = queue, Arrivals()

    async def start(self, bus: AmqpBus) -> None:
        connection, queue, lose = self._connection, self.queue, self._arrivals.lose
        gone = f"{connection.name}: stopped delivering from {queue.name}, which was deleted or is unavailable"
        self._channel.close_callbacks.add(lambda _, error: lose(f"{connection.explain(error)} (reading {queue.name})"))
        self._underlay.on_consumer_cancel_callbacks.add(lambda *_: lose(gone, QueueGone))
        await self._channel.set_qos(prefetch_count=PREFETCH)
        await bus.declare(self._channel, queue)
        await connection.consume(self._channel, queue.name, self._arrivals.put)

    async def receive(self, timeout: float | None = None) -> list[Delivery]:
        return await self._arrivals.take(timeout)

    @property
    def is_lost(self) -> bool:
        return self._arrivals.is_lost

    def lose(self, error: BrokerError) -> None:
        self._arrivals.lose(str(error), type(error))

    async def acknowledge(self, delivery: Delivery, *, and_earlier: bool = False) -> None:
        with self._connection.errors():
            await self._underlay.basic_ack(delivery.receipt, multiple=and_earlier)

    async def close(self) -> None:
        # Cancelling the consumer instead would let a standby overtake what is unacknowledged.
        self._arrivals.lose("the subscription is closed")
        await self._connection.close_channel(self._channel)


class _Link:
    def __init__(self, bus: AmqpBus, publishing: Connection, channel: aiormq.Channel) -> None:
        self._bus, self._publishing = bus, publishing
        self._publisher = Publisher(publishing, channel, bus.topology, patient=not bus.patience)
        self._consuming: Connection | None = None
        self._opening = asyncio.Lock()
        self._subscriptions: list[_Subscription] = []
        self._checking: asyncio.Task[None] | None = None

    async def publish(self, messages: Sequence[Message]) -> list[Message]:
        return await self._publisher.publish(messages)

    async def subscribe(self, queue: Queue) -> _Subscription:
        async with self._opening:
            self._consuming = self._consuming or await self._bus.open()
        async with self._consuming.answering():
            channel = await self._consuming.channel(confirms=False)
            underlay = await channel.get_underlay_channel()
            subscription = _Subscription(self._consuming, channel, underlay, queue)
            await subscription.start(self._bus)
        self._subscriptions.append(subscription)
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._keep_checking_the_node(self._consuming))
        return subscription

    async def _keep_checking_the_node(self, connection: Connection) -> None:
        """Once for all subscriptions, and in a task of its own, which no reader's time-out cancels."""
        while self._subscriptions:
            await asyncio.sleep(_NODE_CHECK_SECONDS)
            self._subscriptions = [each for each in self._subscriptions if not each.is_lost]
            try:
                if queue := next((each.queue for each in self._subscriptions if each.queue.bindings), None):
                    await self._bind_again(connection, queue)
            except BrokerError as error:
                for each in self._subscriptions:
                    each.lose(error)

    async def _bind_again(self, connection: Connection, queue: Queue) -> None:
        """A node that is cut off from its cluster looks like an empty queue. It answers all but a binding."""
        async with connection.answering():
            # A channel of its own, since a call that fails closes its channel.
            channel = await connection.channel(confirms=False)
            # The broker tells the consumer itself of a deleted queue.
            with suppress(ChannelNotFoundEntity):
                underlay = await channel.get_underlay_channel()
                await underlay.queue_bind(queue.name, self._bus.topology.exchange, queue.bindings[0])
        await connection.close_channel(channel)

    async def close(self) -> None:
        if self._checking:
            await end_tasks([self._checking])
        await asyncio.gather(*(each.close() for each in (self._consuming, self._publishing) if each))
