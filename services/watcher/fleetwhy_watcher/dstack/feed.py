"""Follows a dstack project by polling its server."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from urllib.parse import urlsplit
from uuid import UUID

import structlog

from fleetwhy._schema.base import MAX_NAME
from fleetwhy_watcher.dstack.api import DstackApi
from fleetwhy_watcher.dstack.polling import Poller
from fleetwhy_watcher.dstack.source import read_backend, read_volumes
from fleetwhy_watcher.dstack.telling import ID_PREFIX
from fleetwhy_watcher.dstack.tracking import News, Tracker
from fleetwhy_watcher.errors import Unreadable
from fleetwhy_watcher.following.feed import Follower, SeenJob
from fleetwhy_watcher.following.threads import in_a_thread

_SECOND_LOOK_SECONDS = 3
"""At a new run, which has mostly started by then, and so is never told as waiting."""

log = structlog.get_logger()


class DstackFeed:
    def __init__(self, api: DstackApi, interval: float, patience: float = 30) -> None:
        self.source = f"dstack {api.project} at {urlsplit(api.url).netloc}"[:MAX_NAME]
        self._api, self._interval, self._patience = api, interval, patience
        self._poller, self._tracker = Poller(api), Tracker(api.project)
        self._turn = asyncio.Lock()
        """The tracker is used in threads, by one at a time."""
        self._being_read: set[str] = set()
        self._at_fault: set[str] = set()
        self._offers_came = asyncio.Event()

    async def run(self, follower: Follower) -> None:
        starting, again_soon = set[str](), False
        async with asyncio.TaskGroup() as readers:
            while True:
                self._offers_came.clear()
                news = await self._tell(follower)
                if news:
                    for name in news.backends - self._being_read:
                        self._being_read.add(name)
                        readers.create_task(self._read_offers(name))
                earlier, starting = starting, {job.job_id for job in news.jobs if job.tentative} if news else set()
                again_soon = bool(starting - earlier) and not again_soon
                pause = min(self._interval, _SECOND_LOOK_SECONDS) if again_soon else self._interval
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._offers_came.wait()

    async def recall(self, job_id: str, name: str) -> SeenJob | None:
        try:
            run_id = UUID(job_id.removeprefix(ID_PREFIX))
        except ValueError:
            return None
        async with self._turn:
            if (run := await in_a_thread(partial(self._api.run, str(run_id)))) is None:
                return None
            if (job := await in_a_thread(partial(self._tracker.recall, run))) is None:
                raise Unreadable("dstack's fleets have not been read yet")
            return job

    def published(self, job: SeenJob) -> None:
        """Nothing is written to dstack."""

    async def _tell(self, follower: Follower) -> News | None:
        # A server that hangs must not leave old verdicts looking fresh until the request times out.
        overdue = f"it has not answered a poll within {self._patience}s"
        alarm = asyncio.get_running_loop().call_later(self._patience, follower.cannot_read, overdue)
        try:
            async with self._turn:
                news = await in_a_thread(self._poll)
        except Unreadable as error:
            follower.cannot_read(str(error))
            return None
        finally:
            alarm.cancel()
        for name in news.faults.keys() - self._at_fault:
            log.error("a run could not be explained", run=name, exc_info=news.faults[name])
        self._at_fault = set(news.faults)
        follower.see_fleets(news.fleets)
        for job in news.jobs:
            follower.see(job)
        follower.caught_up()
        return news

    def _poll(self) -> News:
        tracker = self._tracker
        names = self._api.backends()
        poll = self._poller.poll(tracker.live, datetime.now(UTC))
        wants_volumes = any(run.run_spec.settings.get("volumes") for run in poll.runs)
        tracker.catalogs.names = names
        tracker.catalogs.volumes = read_volumes(self._api)[0] if wants_volumes else None
        return tracker.take(poll)

    async def _read_offers(self, name: str) -> None:
        """Beside the polls, since a large cloud can take minutes."""
        asked_at = datetime.now(UTC)
        backend = await in_a_thread(partial(read_backend, self._api, name))
        log.debug("offers read", backend=name, offers=len(backend.offers or ()), error=backend.error)
        async with self._turn:
            self._tracker.catalogs.put(backend, asked_at, datetime.now(UTC))
            self._being_read.discard(name)
        self._offers_came.set()
