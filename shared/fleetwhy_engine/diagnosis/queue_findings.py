"""Whether a team's limit, or room that is kept for another job, is what stops a request in one fleet."""

from collections import Counter

import numpy as np

from fleetwhy._schema.vocabulary import Reason
from fleetwhy_engine.diagnosis import obstacles
from fleetwhy_engine.diagnosis.holders import names_of
from fleetwhy_engine.inventory.nodes import Holder
from fleetwhy_engine.inventory.teams import gpus_held, limit_for
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.selection.assignments import fewest_gpus_on
from fleetwhy_engine.selection.candidate import Candidate
from fleetwhy_engine.selection.line import Allowance, Allowances, gpus_taken
from fleetwhy_engine.selection.selection import Selection


class QueueFindings:
    """`candidate` is the fleet as it would be with nobody ahead and none of the team's limit in use."""

    def __init__(self, selection: Selection, fleet: str) -> None:
        self._selection, self._fleet, self._pool = selection, fleet, selection.fit.pool
        self.team = selection.request.team or ""
        self._limit = limit_for(self.team, self._pool.team_limits.get(fleet, {}))
        self._used = 0 if self._limit is None else self._pool.team_gpus(fleet, self.team)
        self._unlimited = self._within_limit = self._only_here({})
        self._least = None if self._limit is None else _fewest_gpus(self._unlimited.candidates[0])
        self.is_over_limit = self._limit is not None and self._least is not None and self._least > self._limit
        if self._limit is not None and not self.is_over_limit:
            self._within_limit = self._only_here({fleet: Allowance(self._limit, self._limit)})
        self.candidate = self._within_limit.candidates[0]

    def _only_here(self, allowances: Allowances) -> Selection:
        selection = self._selection
        line = selection.line._replace(ahead=(), waits=True)
        request = selection.request._replace(fleets=(self._fleet,))
        return Selection(selection.inventory, request, selection.history, line=line, allowances=allowances)

    @lazy
    def would_start(self) -> bool:
        """Now, but for the team's other jobs and the jobs ahead."""
        return not self.is_over_limit and self._within_limit.choose() is not None

    @lazy
    def reason(self) -> Reason | None:
        if self.is_over_limit:
            return Reason.OVER_LIMIT
        if self._limit is not None and self._least is not None and self._least > max(self._limit - self._used, 0):
            return Reason.AT_LIMIT
        if not self.would_start:
            return None
        if self._used and self._only_here(self._selection.fit.allowances).choose() is None:
            return Reason.AT_LIMIT
        return Reason.QUEUED

    @lazy
    def rules_out_a_match(self) -> bool:
        """Some machines that suit it would give it more GPUs than the limit, though others would not."""
        return len(self._unlimited.candidates[0].rows) > len(self.candidate.rows) or self.rules_out_what_is_free

    @lazy
    def rules_out_what_is_free(self) -> bool:
        """For a request to which the queue gives no reason."""
        return self._limit is not None and self._unlimited.choose() is not None

    def obstacle(self) -> obstacles.Obstacle:
        if self.reason == Reason.QUEUED:
            (kept,) = (each for each in self._selection.line.ahead if each.fleet == self._fleet)
            names = [self._pool.nodes[row].spec.name for row in kept.rows]
            return obstacles.KeptForAnother(kept.name, names, kept.at, self._selection.line)
        assert self._limit is not None
        if self.reason == Reason.AT_LIMIT:
            return obstacles.TeamAtLimit(
                self.team, self._limit, self._used, self._least or 0, names_of(self.holders.values())
            )
        return obstacles.OverTeamLimit(self.team, self._limit, self._least if self.is_over_limit else None)

    @lazy
    def holders(self) -> dict[str, Holder]:
        """By id, the team's jobs that use up its limit, those with the most GPUs first."""
        if self.reason != Reason.AT_LIMIT:
            return {}
        pool, jobs, held = self._pool, dict[str, Holder](), Counter[str]()
        rows = pool.rows_of[self._fleet]
        for row in rows[~pool.idle[rows]].tolist():
            if pool.team_gpus_on(row, self.team):
                for holder in pool.holders(row):
                    if holder.team == self.team and (gpus := gpus_held(pool.table.shape(row), holder.share)):
                        jobs[key := holder.job_id or holder.name] = holder
                        held[key] += gpus
        return {key: jobs[key] for key, _ in held.most_common()}


def _fewest_gpus(candidate: Candidate) -> int | None:
    """That the request could hold here, whatever runs. None if the fleet neither has nor could launch a match."""
    if not candidate.eligible:
        return None
    fit, fewest = candidate.fit, 0
    for part, number in enumerate(fit.numbers):
        match, offers = fit.on_instances[part], candidate.matching_offers[part]
        there = np.sort(gpus_taken(match)[candidate.rows[match.fits[candidate.rows]]])[:number].tolist()
        if not fit.request.together:
            there = there[:1] * number
        new = [int(gpus_taken(candidate.on_offers[part])[offers].min())] * number if offers.any() else []
        if len(there) + len(new) < number:
            return None
        fewest += sum(sorted(there + new)[:number])
    is_exact = fit.request.together or len(fit.numbers) == 1
    if fit.total > 1 and is_exact and not any(offers.any() for offers in candidate.matching_offers):
        # The smallest instances may have room for only some of it, or be in different regions.
        return fewest_gpus_on(fit, candidate.name, candidate.rows) or fewest
    return fewest
