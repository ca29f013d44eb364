"""Sizes, CPUs, counts, durations and ranges of them. Everything becomes an integer."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from fleetwhy._schema.base import shown

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

_NUMBER_AND_UNIT = re.compile(r"([0-9]{1,24}(?:\.[0-9]{0,24})?|\.[0-9]{1,24})\s*([A-Za-z]*)")


@dataclass(frozen=True, slots=True)
class Range:
    low: int = 0
    high: int | None = None

    @property
    def exact(self) -> bool:
        return self.low == self.high

    def exceeds(self, other: "Range") -> bool:
        """Whether every value of this range is above the other one."""
        return other.high is not None and self.low > other.high

    def written(self, write: Callable[[int], str] = str) -> str:
        if self.high is None:
            return f"{write(self.low)}.."
        if self.exact:
            return write(self.low)
        return f"{write(self.low) if self.low else ''}..{write(self.high)}"


@dataclass(frozen=True, eq=False)
class Scale:
    """How one kind of quantity is written. The unit "" is what a bare number means."""

    expected: str
    units: Mapping[str, int]
    written_in: tuple[str, ...]
    limit: int
    fractions: bool = True

    def read(self, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(f"expected {self.expected}, got {shown(value)}")
        return _read(self, value)

    def write(self, amount: int) -> str:
        """Exactly, in the largest unit that divides it."""
        for unit in self.written_in:
            whole, rest = divmod(amount, self.units[unit.lower()])
            if not rest:
                break
        return f"{whole}{unit}"

    def read_range(self, value: Any) -> Range:
        if isinstance(value, Range):
            return value
        if isinstance(value, dict) and value.keys() <= {"min", "max"}:
            low, high = value.get("min"), value.get("max")
        elif isinstance(value, str) and value.count("..") == 1 and "..." not in value:
            low, high = (end.strip() or None for end in value.split(".."))
        else:
            return Range(amount := self.read(value), amount)
        if low is None and high is None:
            raise ValueError("expected a range with at least one end, such as 2.., ..8 or 2..8")
        found = Range(0 if low is None else self.read(low), None if high is None else self.read(high))
        if found.exceeds(found):
            raise ValueError(f"expected the smaller end of the range first, got {shown(low)} before {shown(high)}")
        return found

    def write_range(self, amounts: Range) -> str:
        return amounts.written(self.write)


@lru_cache(maxsize=4096)
def _read(scale: Scale, value: str | float) -> int:
    found = _NUMBER_AND_UNIT.fullmatch(str(value).strip())
    if not found or found[2].lower() not in scale.units:
        raise ValueError(f"expected {scale.expected}, got {shown(value)}")
    amount = Decimal(found[1]) * scale.units[found[2].lower()]
    if amount > scale.limit:
        bare = f" (a bare number is in {scale.written_in[0]})" if scale is SIZE and not found[2] else ""
        raise ValueError(f"expected at most {scale.write(scale.limit)}, got {shown(value)}{bare}")
    if not scale.fractions and amount % 1:
        raise ValueError(f"expected {scale.expected}, got {shown(value)}")
    return math.ceil(amount)


_BINARY = {"k": KIB, "m": MIB, "g": GIB, "t": TIB}

# `G` and `M` alone are refused: they are decimal in Kubernetes and binary in Docker.
SIZE = Scale(
    "a size such as 16GB, 512MB or 2Gi",
    {"": GIB, "b": 1} | {prefix + end: size for prefix, size in _BINARY.items() for end in ("b", "i", "ib")},
    ("GB", "MB", "Ki", "B"),
    limit=1024 * TIB,
)
CPUS = Scale("a number of CPUs such as 4 or 500m", {"": 1000, "m": 1}, ("", "m"), limit=10**9)
# With these limits a GPU count times a size still fits in 64 bits.
GPUS = Scale("a whole number of GPUs", {"": 1}, ("",), limit=4096, fractions=False)
NODES = Scale("a whole number of nodes", {"": 1}, ("",), limit=100_000, fractions=False)
REPLICAS = Scale("a whole number of replicas", {"": 1}, ("",), limit=100_000, fractions=False)
SECONDS = Scale(
    "a duration such as 90s, 30m, 2h, 3d or 1w",
    {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800},
    ("d", "h", "m", "s"),
    limit=3650 * 86_400,
)


def show_size(size: int) -> str:
    """For people: GB where a decimal place says it all, else MiB, so that a small shortfall can be seen."""
    rounded = round(size / GIB, 1)
    if size >= 256 * GIB or (size >= GIB and abs(rounded * GIB - size) < KIB):
        return f"{rounded:.1f}".removesuffix(".0") + "GB"
    return f"{size // MIB} MiB" if size >= MIB or not size else f"{size} bytes"


def show_shortfall(size: int) -> str:
    """Rounded up, so that asking for this much less is enough."""
    step = MIB if size < 8 * GIB else GIB / 10
    return show_size(math.ceil(math.ceil(size / step) * step))


Size = Annotated[int, PlainValidator(SIZE.read), PlainSerializer(SIZE.write)]
Cpus = Annotated[int, PlainValidator(CPUS.read), PlainSerializer(CPUS.write)]
Duration = Annotated[int, PlainValidator(SECONDS.read), PlainSerializer(SECONDS.write)]


def _time_limit(value: object) -> int | None:
    """dstack writes none as `off` or a flag, and Slurm as 0."""
    return (
        None if isinstance(value, bool | None) or str(value).strip().lower() == "off" else SECONDS.read(value) or None
    )


TimeLimit = Annotated[int | None, PlainValidator(_time_limit), PlainSerializer(SECONDS.write, when_used="unless-none")]
SizeRange = Annotated[Range, PlainValidator(SIZE.read_range), PlainSerializer(SIZE.write_range)]
CpuRange = Annotated[Range, PlainValidator(CPUS.read_range), PlainSerializer(CPUS.write_range)]
GpuRange = Annotated[Range, PlainValidator(GPUS.read_range), PlainSerializer(GPUS.write_range)]
ReplicaRange = Annotated[Range, PlainValidator(REPLICAS.read_range), PlainSerializer(REPLICAS.write_range)]
NodeRange = Annotated[Range, PlainValidator(NODES.read_range), PlainSerializer(NODES.write_range)]
