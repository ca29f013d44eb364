"""The statements that every batch runs, as plain SQL: building one with SQLAlchemy costs more than running it."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

# SQLite limits the parameters of one statement.
_MOST_KEYS = 1000
# Up to so many rows or keys, PostgreSQL and its driver are quicker without arrays, above all for a very long text.
_FEW = 4
_ARRAY_OF: dict[type, str] = {str: "text[]", int: "bigint[]", float: "float8[]", bytes: "bytea[]"}


def sparse_index(table: str, column: str) -> sa.Index:
    """For a column that is mostly null, whose rows then cost the index nothing."""
    present = sa.text(f"{column} IS NOT NULL")
    return sa.Index(f"ix_{table}_{column}", column, sqlite_where=present, postgresql_where=present)


class OneRow:
    """A statement that gives exactly one. `?` stands for a parameter."""

    def __init__(self, statement: str) -> None:
        self._for_sqlite, self._for_postgresql = statement, statement.replace("?", "%s")

    def __call__(self, db: sa.Connection, *parameters: object) -> Sequence[Any]:
        is_postgresql = db.dialect.name == "postgresql"
        return db.exec_driver_sql(self._for_postgresql if is_postgresql else self._for_sqlite, parameters).one()


class Write:
    """Inserts whole rows, in the table's order of columns. One that exists is replaced, or has `adding` added to."""

    def __init__(self, table: sa.Table, *, adding: str | None = None) -> None:
        names = ", ".join(f'"{column.name}"' for column in table.c)
        changes = ", ".join(
            f'"{c.name}" = excluded."{c.name}"' + f' + {table.name}."{c.name}"' * (c.name == adding)
            for c in table.c
            if not c.primary_key
        )
        keys = ", ".join(f'"{column.name}"' for column in table.primary_key)
        statement = f"INSERT INTO {table.name} ({names}) {{}} ON CONFLICT ({keys}) DO UPDATE SET {changes}"
        arrays = ", ".join(f"%b::{_ARRAY_OF[column.type.python_type]}" for column in table.c)
        self._for_postgresql = statement.format(f"SELECT * FROM unnest({arrays})")
        row = f"({', '.join(['%s'] * len(table.c))})"
        self._for_few = {count: statement.format(f"VALUES {', '.join([row] * count)}") for count in range(1, _FEW + 1)}
        self._for_sqlite = statement.format(f"VALUES ({', '.join('?' * len(table.c))})")

    def __call__(self, db: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
        """No two rows may have the same key."""
        if not rows:
            return
        if db.dialect.name != "postgresql":
            db.exec_driver_sql(self._for_sqlite, list(rows))
        elif len(rows) <= _FEW:
            db.exec_driver_sql(self._for_few[len(rows)], tuple([value for row in rows for value in row]))
        else:
            # An array for each column is one statement, where a row at a time is hundreds.
            db.exec_driver_sql(self._for_postgresql, tuple(map(list, zip(*rows, strict=True))))


class ByKeys:
    """A SELECT or a DELETE that ends in a column to be matched against keys. `?` stands for a parameter."""

    def __init__(self, statement: str) -> None:
        self._statement = statement

    def __call__(self, db: sa.Connection, keys: Sequence[str], *parameters: object) -> list[sa.Row[Any]]:
        rows: list[sa.Row[Any]] = []
        is_postgresql = db.dialect.name == "postgresql"
        mark = "%s" if is_postgresql else "?"
        statement = self._statement.replace("?", mark)
        for start in range(0, len(keys), _MOST_KEYS):
            part = keys[start : start + _MOST_KEYS]
            if is_postgresql and len(part) > _FEW:
                result = db.exec_driver_sql(f"{statement} = ANY(%b::text[])", (*parameters, list(part)))
            else:
                result = db.exec_driver_sql(f"{statement} IN ({','.join([mark] * len(part))})", (*parameters, *part))
            rows += result if result.returns_rows else ()
        return rows
