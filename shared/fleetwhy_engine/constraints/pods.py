"""Every job takes the place of one pod, on an instance that has a limit on them."""

from dataclasses import dataclass
from typing import Self

from fleetwhy._schema.configuration import Configuration
from fleetwhy._schema.job import Job
from fleetwhy._schema.quantities import Range
from fleetwhy_engine.constraints.amounts import Amount
from fleetwhy_engine.constraints.base import Backends
from fleetwhy_engine.resources import PODS

_ONE = Range(1)


@dataclass(frozen=True)
class OnePod(Amount):
    name = "pods"

    @classmethod
    def written_in(cls, spec: Configuration, backends: Backends) -> Self | None:
        return cls.shared(PODS, _ONE) if isinstance(spec, Job) else None

    def label(self) -> None:
        return None
