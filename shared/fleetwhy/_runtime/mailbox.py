"""A service's inbox, outbox and project locks."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from fleetwhy._bus.base import Message
from fleetwhy._runtime.statements import ByKeys, OneRow, Write


def digest(*parts: str | bytes) -> str:
    """A key of fixed length, whatever the publisher put in its parts."""
    contents = [part.encode(errors="replace") if isinstance(part, str) else part for part in parts]
    joined = b"".join([len(content).to_bytes(8) + content for content in contents])
    return hashlib.blake2b(joined, digest_size=16).hexdigest()


class Lock(NamedTuple):
    version: int
    """Tells a replica whether another has written."""
    stamp: int
    """The latest time that a writer has given, this one included."""
    previous: int
    """The stamp before this transaction."""
    notes: str | None
    """The service's own. They come with the lock, so that reading them costs a batch no statement."""


class Mailbox:
    def __init__(self, service: str, metadata: sa.MetaData) -> None:
        self.projects = sa.Table(
            f"{service}_projects",
            metadata,
            sa.Column("name", sa.Text, primary_key=True),
            sa.Column("version", sa.BigInteger, nullable=False),
            sa.Column("stamp", sa.BigInteger, nullable=False, server_default="0"),
            sa.Column("previous_stamp", sa.BigInteger, nullable=False, server_default="0"),
            sa.Column("notes", sa.Text),
        )
        self.inbox = sa.Table(
            f"{service}_inbox",
            metadata,
            sa.Column("key", sa.Text, primary_key=True),
            sa.Column("received_at", sa.Double, nullable=False, index=True),
        )
        self.outbox = sa.Table(
            f"{service}_outbox",
            metadata,
            sa.Column("id", sa.Text, primary_key=True),
            sa.Column("claimed_at", sa.Double, nullable=False),
            sa.Column("position", sa.Integer, nullable=False),
            sa.Column("key", sa.LargeBinary, nullable=False),
            sa.Column("content", sa.LargeBinary, nullable=False),
            sa.Column("parked", sa.Text),
        )
        self._lock = OneRow(
            f"INSERT INTO {service}_projects AS old (name, version, stamp) VALUES (?, 1, ?) "
            "ON CONFLICT (name) DO UPDATE SET version = old.version + 1, previous_stamp = old.stamp, "
            "stamp = CASE WHEN old.stamp < excluded.stamp THEN excluded.stamp ELSE old.stamp END "
            "RETURNING version, stamp, previous_stamp, notes"
        )
        self._seen = ByKeys(f"SELECT key FROM {service}_inbox WHERE key")
        self._drop = ByKeys(f"DELETE FROM {service}_outbox WHERE id")
        self._remember, self._enqueue = Write(self.inbox), Write(self.outbox)

    def lock(self, db: sa.Connection, project: str, stamp: int = 0) -> Lock:
        """Holds the project until the commit."""
        return Lock(*self._lock(db, project, stamp))

    def versions(self, db: sa.Connection, only: str | None = None) -> dict[str, int]:
        query = sa.select(self.projects.c.name, self.projects.c.version)
        rows = db.execute(query if only is None else query.where(self.projects.c.name == only))
        return {row.name: row.version for row in rows}

    def already_seen(self, db: sa.Connection, keys: Sequence[str]) -> set[str]:
        return {key for (key,) in self._seen(db, keys)}

    def remember(self, db: sa.Connection, keys: Sequence[str], now: float) -> None:
        self._remember(db, [(key, now) for key in set(keys)])

    def forget_before(self, db: sa.Connection, cutoff: float) -> None:
        db.execute(self.inbox.delete().where(self.inbox.c.received_at < cutoff))

    def enqueue(self, db: sa.Connection, messages: Sequence[Message], now: float) -> None:
        rows = [
            (
                each.id,
                now,
                position,
                each.key.encode(errors="replace"),
                each.content,
                each.parked and json.dumps(each.parked),
            )
            for position, each in enumerate(messages)
        ]
        self._enqueue(db, rows)

    def drop_sent(self, db: sa.Connection, ids: Sequence[str]) -> None:
        self._drop(db, ids)

    def backlog(self, db: sa.Connection) -> int:
        return db.execute(sa.select(sa.func.count()).select_from(self.outbox)).scalar_one()

    def has_abandoned(self, db: sa.Connection, cutoff: float) -> bool:
        return db.scalar(sa.select(self.outbox.c.id).where(self.outbox.c.claimed_at < cutoff).limit(1)) is not None

    def claim_abandoned(self, db: sa.Connection, cutoff: float, now: float) -> list[Message]:
        """Messages that a replica committed and then, it seems, did not live to publish."""
        outbox = self.outbox.c
        oldest = sa.select(self.outbox).where(outbox.claimed_at < cutoff).order_by(outbox.claimed_at, outbox.position)
        rows = db.execute(oldest.limit(1000).with_for_update(skip_locked=True)).all()
        db.execute(self.outbox.update().where(outbox.id.in_([row.id for row in rows])).values(claimed_at=now))
        return [Message(row.key.decode(), row.content, row.id, row.parked and json.loads(row.parked)) for row in rows]
