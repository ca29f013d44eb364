"""What every constraint can do, and a want, which is the constraints on one machine.

A constraint is a frozen value. It tests machines, says what was wanted and found, and may propose how to relax it.
A subclass of `OnHardware` or `OnPlace` must write the abstract methods; the rest have defaults that do nothing.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fleetwhy._schema.configuration import Configuration
from fleetwhy_engine.allocation import Allocation, Need
from fleetwhy_engine.columns import Flags
from fleetwhy_engine.inventory.inventory import BackendTraits
from fleetwhy_engine.inventory.machines import Machine, Machines, ShapedMachines
from fleetwhy_engine.inventory.shapes import Shapes
from fleetwhy_engine.resources import Resource

NOT_STATED = "not stated"

Backends = Mapping[str, BackendTraits]
C = TypeVar("C", bound="Constraint")


class Relaxation(NamedTuple):
    """A new value for a key of a job or a fleet."""

    key: str
    value: Any
    phrase: str


class ResourceRelaxation(NamedTuple):
    """A new value for a key of a job's `resources`. The phrase is made from the value, and `note` is added to it."""

    key: str
    value: Any
    note: str = ""


class _Abstract(ABCMeta):
    """No class is registered as a constraint without inheriting, so `isinstance` need not take the slow way."""

    __instancecheck__ = type.__instancecheck__


@dataclass(frozen=True)
class Constraint(metaclass=_Abstract):
    name: ClassVar[str]
    """Its `constraint` in a mismatch."""
    fix_cost: ClassVar[int] = 0
    """Fixes are offered cheapest first: correcting a slip, then paying or moving, then running with less."""
    fleet_may_relax: ClassVar[bool] = False
    """Whether a fix may loosen it on a fleet too."""

    default: bool = field(default=False, kw_only=True)
    """Nobody wrote it."""

    @property
    def key(self) -> str:
        """No two constraints of a want share one."""
        return self.name

    @classmethod
    def written_in(cls, spec: Configuration, backends: Backends) -> Self | None:
        """What a job or a fleet asks of this kind, if anything. One that only an adapter makes needs none."""
        return None

    @classmethod
    @cache
    def shared(cls, *values: Hashable, default: bool = False) -> Self:
        """For one that nearly every job has, and that takes only a few values."""
        return cls(*values, default=default)

    @abstractmethod
    def wanted(self) -> str: ...

    @abstractmethod
    def found(self, allocation: Allocation, row: int) -> str:
        """What a machine that fails it has."""

    def hint(self, allocation: Allocation, row: int) -> str:
        """What to add to "wanted …, found …"."""
        return ""

    def describe(self, allocation: Allocation, row: int, whose: str) -> str:
        wanted = f"{self.wanted()} (a default)" if self.default else self.wanted()
        return f"{whose}{self.key} wanted {wanted}, found {self.found(allocation, row)}{self.hint(allocation, row)}"

    def remedy(self, allocation: Allocation, row: int, node: str) -> str | None:
        """For the owner of a pod that this alone keeps off the node."""
        return None

    def label(self) -> str | None:
        """Its part in a line that sums up the request."""
        return None if self.default else f"{self.key}={self.wanted()}"

    def warnings(self) -> tuple[str, ...]:
        return ()

    def conflict_with(self, pairing: "Pairing") -> str | None:
        """What the fleet launches, if that excludes this whatever the offers."""
        return None

    def allows_backend(self, name: str) -> bool:
        """False if no machine of that backend could meet it, so that it does not matter whether they were read."""
        return True

    def zones_on(self, machine: Machine) -> tuple[str, ...] | None:
        """The zones in which a launch of this offer meets it. None if any will do."""
        return None

    def within_zones(self, zones: tuple[str, ...]) -> Self:
        """The same, where only these zones may be used."""
        return self

    def unless_unstated(self) -> Self:
        """The same, but met by a machine of which the inventory does not say what it tests."""
        return self

    def loosest(self, table: ShapedMachines) -> Self | None:
        """As far as a fix may relax it. None if a fix can make it accept anything."""
        return self

    def relax(self, spec: Configuration, allocation: Allocation, row: int) -> Relaxation | ResourceRelaxation | None:
        """The smallest change after which it accepts this machine."""
        return None


@dataclass(frozen=True)
class OnHardware(Constraint):
    """It is tested once for each shape."""

    @abstractmethod
    def met_by(self, allocation: Allocation) -> Flags | None:
        """None if every shape meets it."""

    def needs(self, shapes: Shapes) -> tuple[Resource, Need] | None:
        """What the request takes of a machine on its account."""
        return None

    def gap(self, allocation: Allocation) -> NDArray[np.float64] | None:
        """How far off each shape is, from 0 to 1."""
        return None

    @property
    def is_about_gpus(self) -> bool:
        return False


@dataclass(frozen=True)
class OnPlace(Constraint):
    """It is about where a machine is, what it costs or how it is labelled. Its answer is remembered."""

    @abstractmethod
    def met_by(self, machines: Machines) -> Flags: ...


class Want:
    """The constraints that one machine must meet."""

    __slots__ = ("_by_key", "_hash", "constraints", "on_hardware", "on_place")

    def __init__(self, *constraints: Constraint | None) -> None:
        self.constraints = tuple(filter(None, constraints))
        self.on_hardware: list[OnHardware] = []
        self.on_place: list[OnPlace] = []
        self._by_key: dict[str, Constraint] = {}
        for each in self.constraints:
            self._by_key[each.key] = each
            if isinstance(each, OnHardware):
                self.on_hardware.append(each)
            if isinstance(each, OnPlace):
                self.on_place.append(each)
        self._hash: int | None = None

    def __iter__(self) -> Iterator[Constraint]:
        return iter(self.constraints)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Want) and self.constraints == other.constraints

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.constraints)
        return self._hash

    def __repr__(self) -> str:
        return f"Want{self.constraints}"

    def named(self, key: str) -> Constraint | None:
        return self._by_key.get(key)

    def get(self, kind: type[C]) -> C | None:
        found = self._by_key.get(kind.name)
        return found if isinstance(found, kind) else None


class Pairing(NamedTuple):
    """A job beside a fleet's own limits, which describe whole machines."""

    job: Want
    fleet: Want
    shared: bool
    """The job may take less than a whole machine."""
    by_request: bool
