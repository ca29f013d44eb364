"""The offers that could have completed a request in one fleet, sorted by why they did not."""

from collections.abc import Iterable

import numpy as np

from fleetwhy._schema.inventory import REMOTE
from fleetwhy._schema.results import Attempt
from fleetwhy._schema.vocabulary import Outcome
from fleetwhy_engine.columns import Flags, Integers, any_of
from fleetwhy_engine.constraints.backend import Backend
from fleetwhy_engine.inventory.machines import instance_type_of
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.selection.candidate import Candidate

SHORTAGES = frozenset({Outcome.NO_CAPACITY.value, Outcome.NO_QUOTA.value, Outcome.NO_BALANCE.value})
PASSING = frozenset({Outcome.NO_CAPACITY, Outcome.RATE_LIMITED, Outcome.PROVIDER_ERROR, Outcome.TIMEOUT})
LASTING = frozenset({Outcome.NO_QUOTA, Outcome.NO_BALANCE, Outcome.UNAUTHORIZED, Outcome.INVALID_REQUEST})


def each_once(attempts: Iterable[Attempt]) -> list[Attempt]:
    """One try can stand for many offers and fleets. By identity, since two tries can fail alike."""
    return list({id(attempt): attempt for attempt in attempts}.values())


class OfferFindings:
    """`instances` are the rows of the fleet's instances that match."""

    def __init__(self, candidate: Candidate, instances: Integers, *, can_grow: bool) -> None:
        self.candidate, self.fit, self.catalog = candidate, candidate.fit, candidate.fit.inventory.catalog
        self.in_reach = self.catalog.nothing
        """The matching offers whose launch is, or would be, all that the request lacks."""
        self.waiting_parts: set[int] = set()
        self.blocked: dict[tuple[str, str], int] = {}
        self.failures: list[Attempt] = []
        self.pauses: list[Attempt] = []
        self.causes: set[str] = set()
        self.usable = self.untried = 0
        if can_grow:
            self.in_reach = candidate.matching_offers[0] if self.fit.total == 1 else self._for_several(instances)
            if in_all := int(np.count_nonzero(self.in_reach)):
                self._sort(in_all)

    def _for_several(self, instances: Integers) -> Flags:
        """The offers of a part that can be had give no cause while another part cannot."""
        candidate, offers = self.candidate, self.catalog.nothing
        lacking_now = {each.location: each.lacking for each in candidate.assignments}
        for assignment, here in candidate.top_ups_if_emptied(instances, candidate.matching_offers):
            lacking = np.flatnonzero(lacking_now.get(assignment.location, self.fit.numbers)).tolist()
            stuck = [part for part in lacking if not (here[part] & candidate.untried).any()]
            for part in stuck or lacking:
                if here[part].any():
                    self.waiting_parts.add(part)
                    offers = offers | here[part]
        return offers

    def _sort(self, in_all: int) -> None:
        candidate, listed = self.candidate, self.in_reach
        # An offer that has failed counts by its failure, even if it has been listed as blocked since.
        if self.fit.history.failed and (failed := self._note_failures()):
            listed = listed.copy()
            listed[failed] = False
        for group, rows in self.catalog.blocked.items():
            if count := np.count_nonzero(listed & rows):
                self.blocked[group] = int(count)
                self.causes.add(group[1])
        self.usable = in_all - sum(self.blocked.values())
        if self.usable:
            now = [each for top_up in candidate.top_ups for each in top_up.offers]
            self.untried = int(np.count_nonzero(any_of(now) & self.in_reach)) if now else 0

    def _note_failures(self) -> list[int]:
        """Gives the offers that have failed."""
        failed_offers, usable = self.candidate.failed_offers, self.catalog.usable
        failed = [row for row in failed_offers if self.in_reach[row]]
        self.pauses = [why for why, rows in self.fit.failures.pauses if (self.in_reach & usable & rows).any()]
        self.failures = [*each_once(why for row in failed for why in failed_offers[row]), *self.pauses]
        self.causes.update(attempt.outcome for attempt in self.failures)
        return failed

    def will_pass(self, instances: Integers) -> bool:
        """Whether causes that end by themselves are enough in the way. With groups, each must have a way in."""
        if PASSING.isdisjoint(self.causes):
            return False
        if len(self.fit.numbers) == 1:
            return True
        candidate = self.candidate
        in_time = self.catalog.usable | self.catalog.blocked_by(Outcome.NO_CAPACITY)
        for row, attempts in candidate.failed_offers.items():
            in_time[row] = any(attempt.outcome in PASSING for attempt in attempts)
        for attempt, rows in self.fit.failures.pauses:
            if attempt.outcome not in PASSING:
                in_time &= ~rows
        return bool(candidate.top_ups_if_emptied(instances, [each & in_time for each in candidate.matching_offers]))

    @lazy
    def unread_backends(self) -> dict[str | None, str]:
        """Those that the fleet could launch from, with what is wrong. None stands for there being none at all."""
        candidate, backends = self.candidate, self.fit.inventory.backends
        if not candidate.launches:
            return {}
        wants = (candidate.offers.want, self.fit.request.parts[0].want)
        named = wants[0].get(Backend) or wants[1].get(Backend)
        if not named and not backends:
            return {None: "no backend has listed its offers"}
        problems: dict[str | None, str] = {}
        for name in named.names if named else backends:
            problem = backends[name].problem if name in backends else None if name == REMOTE else "was never listed"
            if problem and all(constraint.allows_backend(name) for want in wants for constraint in want.on_place):
                problems[name] = problem
        return problems

    def using_the_quota(self, lacking: int) -> list[int]:
        """Our own instances, of a type and region that quota blocks, that will be released once they are idle."""
        machines, blocked = self.catalog.machines, self.catalog.blocked_by(Outcome.NO_QUOTA)
        for row, attempts in self.candidate.failed_offers.items():
            blocked[row] |= any(attempt.outcome == Outcome.NO_QUOTA for attempt in attempts)
        blocked &= self.in_reach
        found = []
        for (location, instance_type), rows in self.fit.pool.to_be_released.items():
            alike = machines.in_location(location) & machines.among(instance_type_of, (instance_type,))
            if len(rows) >= lacking and (blocked & alike).any():
                found += rows
        return found
