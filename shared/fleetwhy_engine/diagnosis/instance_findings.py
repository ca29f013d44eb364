"""A fleet's instances, sorted by what they are to a request that the fleet did not take."""

import numpy as np

from fleetwhy_engine.columns import NO_ROWS, Integers, any_of
from fleetwhy_engine.diagnosis.making_room import Clearing, by_preempting
from fleetwhy_engine.diagnosis.unstated import may_match
from fleetwhy_engine.inventory.withheld import Withheld
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.selection.assignments import Assignment, assign, assign_frugally
from fleetwhy_engine.selection.candidate import Candidate
from fleetwhy_engine.selection.line import gpus_taken


class InstanceFindings:
    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self.fit, self.pool = candidate, candidate.fit, candidate.fit.pool
        self.matching: Integers = NO_ROWS
        """Those that some part fits. Each of them is in `unread`, `serving` or `not_ready`."""
        self.over_committed = self.unread = self.serving = self.not_ready = NO_ROWS
        if len(candidate.rows):
            self._sort(candidate.rows)

    def _sort(self, rows: Integers) -> None:
        fit, pool = self.fit, self.pool
        self.matching = rows[fit.fits[rows]]
        if short := [match.over_committed for match in fit.on_instances if match.over_committed is not None]:
            self.over_committed = rows[any_of(short)[rows]]
        if not (len(self.matching) or len(self.over_committed)):
            return
        unread = pool.unread
        if any(pool.status_taints.values):
            # As with any taint that keeps the job off, what runs on such a node decides nothing.
            unread = unread & (fit.ready | ~pool.status_taints.where(bool))
        large_enough = np.concatenate((self.matching, self.over_committed))
        self.unread = large_enough[unread[large_enough]]
        known = self.matching[~unread[self.matching]]
        # A slot that is being launched for a job is held by that job.
        serving = fit.ready[known] | (pool.launching[known] & ~pool.idle[known])
        self.serving, self.not_ready = known[serving], known[~serving]

    def leave_out_slots(self) -> None:
        self.serving = self.serving[~self.pool.launching[self.serving]]

    @lazy
    def if_emptied(self) -> Assignment:
        """The most that the matching instances could take if they were idle and ready."""
        fit, nothing = self.fit, Assignment({}, self.fit.numbers)
        if not len(self.matching):
            return nothing
        if fit.total == 1:
            return Assignment({int(self.matching[0]): (1,)}, (0,))
        offers = self.candidate.matching_offers if self.candidate.vacant else None
        return min(assign(fit, self.matching, offers, emptied=True), key=lambda each: sum(each.lacking))

    @lazy
    def unmatched_parts(self) -> list[int]:
        """Those that no instance of the fleet fits."""
        if not len(self.matching):
            return list(range(len(self.fit.numbers)))
        return [part for part, match in enumerate(self.fit.on_instances) if not match.fits[self.matching].any()]

    def would_do(self, *groups: Integers) -> bool:
        """Whether the request would start if these instances were idle and ready."""
        if self.fit.total == 1:
            return any(map(len, groups))
        rows = np.concatenate(groups)
        return self._would_fit(rows) and self._keeps_to_its_limit(rows)

    def _would_fit(self, rows: Integers) -> bool:
        candidate = self.candidate
        offers = candidate.untried_offers if candidate.vacant else None
        assignments = assign(self.fit, rows, offers, emptied=True)
        if any(not any(each.lacking) for each in assignments):
            return True
        return offers is not None and any(each.assignment.loads for each in candidate.top_ups_of(assignments, offers))

    def _keeps_to_its_limit(self, rows: Integers) -> bool:
        """False only where no mix of these instances and launches could."""
        candidate, fit = self.candidate, self.fit
        if candidate.allowance is None or not (fit.request.together or len(fit.numbers) == 1):
            return True
        sizes = gpus_taken(fit.on_instances[0])
        for loads, _, location, _ in assign_frugally(fit, candidate.name, rows):
            held = [int(sizes[row]) for row, load in loads.items() for _ in range(sum(load))]
            if candidate.vacant:
                offers = any_of(candidate.untried_offers)
                offers = offers & fit.inventory.catalog.machines.in_location(location) if location else offers
                launches = min(candidate.vacant, fit.total) if fit.request.together else fit.total
                held += np.sort(gpus_taken(candidate.on_offers[0])[offers])[:1].tolist() * launches
            if len(held) >= fit.total and sum(sorted(held)[: fit.total]) <= candidate.allowance.in_all:
                return True
        return False

    @property
    def will_make_room(self) -> bool:
        """By themselves, or by what the request's scheduler does for it."""
        return self.candidate.size > 0 and bool(
            self.fits_once_jobs_end
            or self.fits_once_provisioned
            or (self.by_preempting and not self.not_modelled)
            or self.devices_are_coming
        )

    @property
    def are_in_doubt(self) -> bool:
        if not len(self.candidate.rows):
            return False
        return self.unread_usage_matters or bool(self.not_modelled) or self.search_was_cut_short

    @property
    def leave_it_open(self) -> bool:
        """Whether they may yet take it is not known."""
        return self.candidate.size > 0 and bool(
            self.are_in_doubt or self.readiness_matters or len(self.of_unknown_size) or len(self.of_unstated_gpu)
        )

    @property
    def fits_only_past_its_limit(self) -> bool:
        rows = self.matching
        return self.fit.total > 1 and bool(len(rows)) and self._would_fit(rows) and not self._keeps_to_its_limit(rows)

    @lazy
    def held(self) -> Integers:
        """Those of `serving` that have jobs on them, or that jobs elsewhere keep it off."""
        if not len(self.serving):
            return NO_ROWS
        free = self.pool.idle[self.serving]
        for match in self.fit.on_instances:
            if match.on_neighbours:
                free &= (match.fits_beside_jobs | ~match.fits)[self.serving]
        return self.serving[~free]

    @lazy
    def fits_once_jobs_end(self) -> bool:
        if not len(self.held):
            return False
        doubted = self.fit.doubted
        return self.would_do(self.serving) if doubted is None else self.would_do(self.held[~doubted[self.held]])

    @lazy
    def unread_usage_matters(self) -> bool:
        return bool(len(self.unread)) and self.would_do(self.serving, self.not_ready, self.unread)

    @lazy
    def readiness_matters(self) -> bool:
        return bool(len(self.not_ready)) and self.would_do(self.serving, self.not_ready)

    @property
    def fits_once_provisioned(self) -> bool:
        starting = self.not_ready[self.pool.provisioning[self.not_ready]] if len(self.not_ready) else NO_ROWS
        return bool(len(starting)) and self.would_do(self.serving, starting)

    @property
    def of_unknown_size(self) -> Integers:
        rows = self.candidate.rows
        return rows[self.pool.size_unknown[rows]] if len(rows) and self.pool.any_size_unknown else NO_ROWS

    @lazy
    def of_unstated_gpu(self) -> Integers:
        return may_match(self.candidate)

    @lazy
    def search_was_cut_short(self) -> bool:
        if len(self.fit.numbers) == 1:
            return False
        return not all(each.is_best for each in (self.if_emptied, *self.candidate.assignments))

    @lazy
    def room_in_doubt(self) -> Integers:
        """Those that have room by all that is modelled."""
        if self.fit.doubted is None:
            return NO_ROWS
        rows = self.candidate.rows
        return rows[self.fit.room_for(self.fit.on_instances[0])[rows]]

    @lazy
    def not_modelled(self) -> list[str]:
        """What may decide the answer, and is beyond the engine."""
        if (doubts := self.fit.request.doubts) is None:
            return []
        if not (len(self.serving) or len(self.room_in_doubt)):
            return list(doubts.everywhere) if self.by_preempting else []
        if self.fits_once_jobs_end and not len(self.room_in_doubt):
            return []
        by_node = dict(doubts.by_node)
        rows = self.room_in_doubt if len(self.room_in_doubt) else self.serving
        names = [self.pool.nodes[row].spec.name for row in rows.tolist()]
        return list(doubts.everywhere or dict.fromkeys(by_node[name] for name in names if name in by_node))

    @lazy
    def by_preempting(self) -> Clearing | None:
        """Where no wait would do, the steady holders that its scheduler would evict for it."""
        priority = self.fit.request.standing.preempts_below
        if priority is None or self.fit.total > 1 or len(self.serving):
            return None
        return self._by_preempting_now or by_preempting(self.fit, priority, jobs_gone=True, among=self.candidate.rows)

    @lazy
    def _by_preempting_now(self) -> Clearing | None:
        priority = self.fit.request.standing.preempts_below or 0
        return by_preempting(self.fit, priority, jobs_gone=False, among=self.candidate.rows)

    @property
    def preempts_only_after_jobs(self) -> bool:
        return self._by_preempting_now is None

    @lazy
    def withheld(self) -> dict[int, Withheld]:
        """By row, the accelerators that would be enough for the request if the node offered them."""
        if self.fit.request.doubts is None or self.fit.total > 1:
            return {}
        match, found = self.fit.on_instances[0], {}
        for resource, need in match.allocation.needs.items():
            if resource.is_accelerator and isinstance(need, int):
                for row, each in self.pool.withheld(resource).items():
                    is_ours = self.pool.nodes[row].fleet == self.candidate.name
                    if is_ours and each.offered < need and each.could_make_up(need):
                        found[row] = each
        return found

    @lazy
    def devices_are_coming(self) -> bool:
        coming = [row for row, each in self.withheld.items() if each.is_coming]
        return any(len(self.fit.on_instances[0].failed_by(row)) == 1 for row in coming)
