"""Launches that have failed, and the keys by which they are remembered. The keys are stored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from fleetwhy._schema.results import Attempt
from fleetwhy_engine.columns import Flags, Integers, integers
from fleetwhy_engine.inventory.catalog import Catalog
from fleetwhy_engine.inventory.machines import Location, backend_of
from fleetwhy_engine.inventory.nodes import NodeKey

_IN_ZONE = "/zone="


def region_key(backend: str, region: str) -> str:
    """Stands for all of a region's offers. It has no slash, which an offer's key has."""
    return f"{backend}@{region.lower().replace('/', '%2f')}"


def zone_key(offer_key: str, zone: str) -> str:
    """Stands for an offer in one of its zones."""
    return f"{offer_key}{_IN_ZONE}{zone.lower()}"


@dataclass(frozen=True)
class History:
    failed: Mapping[str, Attempt] = field(default_factory=dict)
    """By an offer's key, a zone's key, a region's key or a backend's name."""
    try_last: Sequence[str] = ()
    in_turn: bool = False
    """Those to try last go in the order given, and not by price."""
    spent: bool = False
    out_of_time: bool = False
    own: Collection[Attempt] = ()
    """Those of `failed` that were this job's own launches."""
    just_launched: Collection[NodeKey] = ()
    """Instances that have started for this job, by their launcher's word, which a snapshot may lag behind."""


NO_HISTORY = History()


class Failures:
    """A history, as rows of a catalog."""

    def __init__(self, history: History, catalog: Catalog) -> None:
        self._history, self._catalog = history, catalog
        self.of_offers: dict[int, Attempt] = {}
        self.in_zones: dict[int, dict[str, Attempt]] = {}
        self.pauses: list[tuple[Attempt, Flags]] = []
        """Each failure that stands for a whole backend or region, with the offers that it keeps from being tried."""
        for key, attempt in history.failed.items():
            self._add(key, attempt)
        self.untried = catalog.usable.copy() if history.failed else catalog.usable
        """Usable offers that have not failed, except perhaps in some of their zones."""
        for _, offers in self.pauses:
            self.untried &= ~offers
        if self.of_offers:
            self.untried[list(self.of_offers)] = False

    def _add(self, key: str, attempt: Attempt) -> None:
        machines = self._catalog.machines
        if "/" not in key:
            region = Location(attempt.backend, (attempt.region or "").lower())
            offers = machines.in_location(region) if "@" in key else machines.among(backend_of, (key,))
            self.pauses.append((attempt, offers))
            return
        offer_key, _, zone = key.partition(_IN_ZONE)
        if (row := self._catalog.keys.row_of(offer_key)) is None:
            return
        if zone:
            self.in_zones.setdefault(row, {})[zone] = attempt
        else:
            self.of_offers[row] = attempt

    def rows_to_try_last(self) -> Integers:
        keys = self._history.try_last
        rows = [row for key in keys if (row := self._catalog.keys.row_of(key)) is not None]
        return integers(rows if self._history.in_turn else sorted(rows))
