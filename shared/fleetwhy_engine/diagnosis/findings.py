"""What is true of one fleet for a request that it did not take, and the reason and outlook that follow."""

import numpy as np

from fleetwhy._schema.results import Attempt
from fleetwhy._schema.vocabulary import Outcome, Outlook, Reason
from fleetwhy_engine.columns import NO_ROWS, Integers
from fleetwhy_engine.diagnosis.instance_findings import InstanceFindings
from fleetwhy_engine.diagnosis.offer_findings import LASTING, PASSING, SHORTAGES, OfferFindings
from fleetwhy_engine.diagnosis.queue_findings import QueueFindings
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.selection.candidate import Candidate

NEAR = frozenset(
    {Reason.LAUNCH_FAILED, Reason.UNVERIFIED, Reason.NO_QUOTA, Reason.NO_BALANCE, Reason.NO_CAPACITY}
    | {Reason.AT_CAPACITY, Reason.INSTANCES_UNAVAILABLE, Reason.OVER_COMMITTED}
    | {Reason.OVER_LIMIT, Reason.AT_LIMIT, Reason.QUEUED}
)
_RECOGNISED = PASSING | LASTING


def reason_for(failed: Attempt) -> str:
    return failed.outcome if failed.outcome in SHORTAGES else Reason.LAUNCH_FAILED.value


class Findings:
    def __init__(self, candidate: Candidate, queue: QueueFindings | None = None) -> None:
        self.candidate, self.fit, self.queue = candidate, candidate.fit, queue
        self.instances = InstanceFindings(candidate)
        # For several instances, room under the maximum is of use only if there is enough of it.
        self.can_grow = candidate.vacant > 0 and (self.fit.total == 1 or candidate.vacant >= self.launches_needed)
        self.offers = OfferFindings(candidate, self.instances.matching, can_grow=self.can_grow)
        if self.offers.failures:
            # Where launches fail, another job's slot is no sign that an instance will come.
            self.instances.leave_out_slots()

    @lazy
    def launches_needed(self) -> int:
        """Beside the fleet's own instances, were they all idle and ready."""
        return self._launches_for(self.instances.if_emptied.lacking)

    def _launches_for(self, lacking: tuple[int, ...]) -> int:
        if self.fit.request.together or self.fit.total == 1 or not self.candidate.launches:
            return sum(lacking)
        return self.candidate.orders.fewest_instances(lacking, self.candidate.matching_offers)

    @lazy
    def short_parts(self) -> list[int]:
        """Those that the fleet's own instances could never take all of, or else every part."""
        if len(self.fit.numbers) == 1:
            return [0]
        return np.flatnonzero(self.instances.if_emptied.lacking).tolist() or list(range(len(self.fit.numbers)))

    @lazy
    def unserved_parts(self) -> list[int]:
        """Those for which the fleet has too little hardware, and could launch none."""
        if len(self.fit.numbers) == 1:
            return [0]
        if not self.can_grow:
            return self.instances.unmatched_parts
        return [part for part in self.short_parts if not self.candidate.matching_offers[part].any()]

    @lazy
    def conflicting_parts(self) -> list[int]:
        return [part for part in self.short_parts if self.candidate.conflicts[part]] if self.candidate.launches else []

    @lazy
    def unread_backends(self) -> dict[str | None, str]:
        return {} if self.offers.unread_backends and self.conflicting_parts else self.offers.unread_backends

    def over_committed(self, part: int) -> tuple[Integers, Integers]:
        """The instances and the offers that are large enough for it, but not beside what the platform reserves."""
        candidate, instances, offers = self.candidate, self.instances.over_committed, NO_ROWS
        if len(instances) and (short := self.fit.on_instances[part].over_committed) is not None:
            instances = instances[short[instances]]
        may_be_short = self.can_grow and candidate.offers.sharing.reserved and not candidate.conflicts[part]
        if may_be_short and (short := candidate.on_offers[part].over_committed) is not None:
            offers = np.flatnonzero(short & candidate.offers.allowed)
        return instances, offers

    @property
    def _is_over_committed(self) -> bool:
        if not (len(self.instances.over_committed) or (self.can_grow and self.candidate.offers.sharing.reserved)):
            return False
        parts = self.unserved_parts
        return bool(parts) and all(any(map(len, self.over_committed(part))) for part in parts)

    @property
    def _is_too_small(self) -> bool:
        candidate = self.candidate
        if self.can_grow or self.fit.total == 1 or not any(self.instances.if_emptied.lacking):
            return False
        if len(self.instances.of_unstated_gpu):
            return False
        if not self.instances.unmatched_parts:
            return True
        on_offer = candidate.launches and all(each.any() for each in candidate.matching_offers)
        return on_offer and self._launches_for(self.fit.numbers) > (candidate.maximum or 0)

    @lazy
    def may_shrink(self) -> bool:
        """It is too full to launch for the request, and will in time let an instance go."""
        candidate, spec = self.candidate, self.candidate.spec
        if not (candidate.launches and candidate.size) or spec.nodes is None:
            return False
        if candidate.vacant >= self._launches_for(self.fit.numbers):
            return False
        to_spare = candidate.size - spec.nodes.low
        if spec.idle_duration == "off":
            to_spare = sum(node.releasing for node in self.fit.inventory.nodes[candidate.name].values())
        room_then = (candidate.maximum or 0) - candidate.size + to_spare
        if not self.fit.request.together and self.fit.total > 1:
            # The instances that go take their replicas' room with them.
            return to_spare > 0 and room_then >= self._launches_for(self.fit.numbers)
        return to_spare > 0 and room_then >= max(self.launches_needed, 1)

    @lazy
    def launches_once_shrunk(self) -> bool:
        if not self.may_shrink:
            return False
        usable, matching = self.fit.inventory.catalog.usable, self.candidate.matching_offers
        return all(np.count_nonzero(matching[part] & usable) for part in self.short_parts)

    @lazy
    def using_the_quota(self) -> list[int]:
        may_be_ours = Outcome.NO_QUOTA in self.offers.causes and self.fit.pool.to_be_released
        return self.offers.using_the_quota(self.launches_needed) if may_be_ours else []

    @lazy
    def reason(self) -> Reason:
        """The first that applies."""
        candidate, instances, offers, causes = self.candidate, self.instances, self.offers, self.offers.causes
        if candidate.unverified:
            return Reason.UNVERIFIED
        if candidate.needs_cluster:
            return Reason.NOT_A_CLUSTER
        if candidate.above_maximum or (self._is_too_small and not instances.search_was_cut_short):
            return Reason.FLEET_TOO_SMALL
        if offers.untried and not offers.failures and (self.queue is None or self.fit.history.spent):
            return Reason.NOT_TRIED
        if offers.failures and SHORTAGES.isdisjoint(attempt.outcome for attempt in offers.failures):
            return Reason.LAUNCH_FAILED
        if (self.can_grow and self.unread_backends) or instances.are_in_doubt:
            return Reason.UNVERIFIED
        if causes and SHORTAGES.isdisjoint(causes):
            # Only availabilities from a later release. They are not usable, and we do not know why.
            return Reason.UNVERIFIED
        if causes:
            return Reason(next(iter(causes))) if len(causes) == 1 else Reason.NO_CAPACITY
        if self.queue and self.queue.reason:
            return self.queue.reason
        if instances.fits_once_jobs_end or instances.by_preempting:
            return Reason.AT_CAPACITY
        if len(instances.of_unknown_size) or len(instances.of_unstated_gpu):
            return Reason.UNVERIFIED
        if instances.readiness_matters or instances.devices_are_coming:
            return Reason.INSTANCES_UNAVAILABLE
        if self.queue and (self.queue.rules_out_a_match or instances.fits_only_past_its_limit):
            return Reason.OVER_LIMIT
        if self._is_over_committed:
            return Reason.OVER_COMMITTED
        if not self.can_grow:
            return Reason.INSTANCES_MISMATCH if len(candidate.rows) else Reason.NO_INSTANCES
        return Reason.FLEET_MISMATCH if self.conflicting_parts else Reason.NO_MATCHING_OFFERS

    @lazy
    def outlook(self) -> Outlook:
        instances, offers = self.instances, self.offers
        if not self.candidate.eligible:
            return "unknown" if self.candidate.unverified else "permanent"
        if self.queue and self.queue.is_over_limit:
            # A backend that could not be read may have smaller machines.
            return "unknown" if self.can_grow and self.unread_backends else "permanent"
        if (
            (self.queue and self.queue.would_start)
            or offers.will_pass(instances.serving)
            or instances.will_make_room
            or self.launches_once_shrunk
            or self.using_the_quota
        ):
            return "transient"
        if (
            offers.untried
            or not _RECOGNISED.issuperset(offers.causes)
            or instances.leave_it_open
            or ((self.can_grow or self.may_shrink) and self.unread_backends)
        ):
            return "unknown"
        return "permanent"
