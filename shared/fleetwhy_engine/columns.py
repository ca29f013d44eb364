"""Rows as NumPy columns, so that one test covers thousands of machines."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fleetwhy._schema.text import is_slip
from fleetwhy_engine.lazy import lazy

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

H = TypeVar("H", bound=Hashable)
K = TypeVar("K", bound=Hashable)
N = TypeVar("N", bound=np.generic)
Row = TypeVar("Row")
T = TypeVar("T")

NO_ROWS: Integers = np.zeros(0, dtype=np.int64)
_MOST_ANSWERS_KEPT = 512


def flags(values: Iterable[bool]) -> Flags:
    return np.fromiter(values, np.bool_)


def integers(values: Iterable[int]) -> Integers:
    return np.fromiter(values, np.int64)


def any_of(columns: Sequence[Flags]) -> Flags:
    return reduce(operator.or_, columns)


class Column(Generic[H]):
    """Each distinct value once, and which of them each row has. A test is run once for each value."""

    def __init__(self, values: Iterable[H]) -> None:
        positions: dict[H, int] = {}
        self.index = integers([positions.setdefault(value, len(positions)) for value in values])
        self.values = list(positions)

    @classmethod
    def of(cls, values: list[H], index: Integers) -> "Column[H]":
        """Without the values that no row has, and with the rest in the order in which the rows have them."""
        column: Column[H] = cls.__new__(cls)
        if len(values) == 1 and len(index):
            column.values, column.index = values, index
            return column
        first = np.full(len(values), len(index))
        np.minimum.at(first, index, np.arange(len(index)))
        order = first.argsort()
        column.values = [values[each] for each in order[first[order] < len(index)].tolist()]
        column.index = order.argsort().take(index)
        return column

    @classmethod
    def joined(cls, columns: Iterable["Column[H]"]) -> "Column[H]":
        positions: dict[H, int] = {}
        indexes = [
            integers(positions.setdefault(value, len(positions)) for value in column.values)[column.index]
            for column in columns
        ]
        joined: Column[H] = cls.__new__(cls)
        joined.values, joined.index = list(positions), np.concatenate([NO_ROWS, *indexes])
        return joined

    def __getitem__(self, row: int) -> H:
        return self.values[int(self.index[row])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self.values == other.values and np.array_equal(self.index, other.index)

    def taken(self, rows: Integers) -> "Column[H]":
        return Column.of(self.values, self.index[rows])

    def mapped(self, change: Callable[[H], K]) -> "Column[K]":
        changed = Column(map(change, self.values))
        changed.index = changed.index[self.index]
        return changed

    def where(self, test: Callable[[H], bool]) -> Flags:
        return flags(map(test, self.values))[self.index]


class Splice:
    """Makes one table's columns from another's, with some rows taken out and some put in.

    `removed` is in order. `before` has, for each new row in order, how many of the rows that stay precede it.
    """

    def __init__(self, size: int, removed: list[int], before: list[int]) -> None:
        self._removed, self._before = removed, before
        staying = np.delete(np.arange(size), removed) if removed else np.arange(size)
        self._source = np.insert(staying, before, np.arange(size, size + len(before))) if before else staying

    def arrays(self, old: NDArray[N], new: NDArray[N]) -> NDArray[N]:
        return np.concatenate((old, new)).take(self._source)

    def lists(self, old: Sequence[T], new: Sequence[T]) -> list[T]:
        rows = list(old)
        for row in reversed(self._removed):
            del rows[row]
        for added, (row, item) in enumerate(zip(self._before, new, strict=True)):
            rows.insert(row + added, item)
        return rows

    def columns(self, old: Column[H], new: Column[H]) -> Column[H]:
        if len(old.values) == 1 and new.values in (old.values, []):
            return Column.of(old.values if len(self._source) else [], np.zeros_like(self._source))
        return Column.joined((old, new)).taken(self._source)


class Table(Generic[Row]):
    """Rows that do not change. A column is named by the function that reads it, and built when first asked for."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._columns: dict[Callable[[Row], Any], Column[Any]] = {}
        self._answers: dict[Hashable, Any] = {}

    @lazy
    def every(self) -> Flags:
        every = np.ones(len(self.rows), dtype=np.bool_)
        every.setflags(write=False)
        return every

    def read(self, read: Callable[[Row], H]) -> Column[H]:
        """A column that is not kept."""
        return Column(map(read, self.rows))

    def column(self, read: Callable[[Row], H]) -> Column[H]:
        if read not in self._columns:
            self._columns[read] = self.read(read)
        column: Column[H] = self._columns[read]
        return column

    def remembered(self, question: Hashable, answer: Callable[[], T]) -> T:
        """Many jobs ask the same."""
        try:
            found: T = self._answers[question]
        except KeyError:
            if len(self._answers) >= _MOST_ANSWERS_KEPT:
                self._answers.clear()
            found = self._answers[question] = answer()
        return found

    def forget(self, but_for: tuple[type, ...]) -> None:
        """The answers to every question that is not of these types."""
        self._answers = {question: found for question, found in self._answers.items() if isinstance(question, but_for)}

    def among(self, read: Callable[[Row], str | None], words: tuple[str, ...]) -> Flags:
        """The rows whose text is one of these, in any case."""

        def answer() -> Flags:
            folded = {word.lower() for word in words}
            return self.column(read).where(lambda text: (text or "").lower() in folded)

        return self.remembered((read, words), answer)

    def one_slip_from(self, read: Callable[[Row], str | None], words: tuple[str, ...]) -> tuple[str, ...]:
        """What may have been meant by those of the first few words that no row has."""

        def answer() -> tuple[str, ...]:
            spellings = [text for text in self.column(read).values if text]
            known = {text.lower() for text in spellings}
            unknown = [word for word in words[:5] if word.lower() not in known]
            return tuple(text for word in unknown for text in spellings if is_slip(word, text))

        return self.remembered(("slips", read, words), answer)
