"""Keeps the changes with which selection then succeeds. It runs at most `MOST_TRIALS` selections."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fleetwhy._schema.envelope import written
from fleetwhy._schema.inventory import Fleet
from fleetwhy._schema.job import Job
from fleetwhy._schema.newer_keys import STORED
from fleetwhy._schema.results import Fix
from fleetwhy_engine.fixes import ideas, queue_ideas
from fleetwhy_engine.fixes.changes import Change, merged
from fleetwhy_engine.request import request_of
from fleetwhy_engine.selection.selection import Selection
from fleetwhy_engine.wording.requests import outcome_of

MOST_FIXES = 3
MOST_TRIALS = 6
_MOST_CHANGES = 3


def nothing_to_find(selection: Selection) -> bool:
    """No usable offer and no ready instance: no change to a job can help."""
    return not selection.inventory.catalog.any_usable and not np.count_nonzero(selection.fit.pool.open)


def find_fixes(selection: Selection, job: Job, below_minimum: Collection[str] = ()) -> list[Fix]:
    """`below_minimum` names the fleets that have yet to launch their own instances."""
    if nothing_to_find(selection):
        return []
    inventory, line = selection.inventory, selection.line
    # A fix starts a new job, which has attempts to spend, but what has just failed is no way out.
    history = replace(selection.history, spent=False)
    # With offers left untried any change would seem to work, though only more attempts would reach them.
    cut_short = selection.history.spent and Selection(inventory, selection.request, history, line=line).choose()
    launches = ideas.more_attempts(selection, job) if cut_short else ideas.near_offers(selection, job, below_minimum)
    found = [*ideas.respelt_fleets(selection), *ideas.near_instances(selection, job), *launches]
    if line.ahead or selection.fit.allowances:
        found += [*queue_ideas.shorter(selection), *queue_ideas.higher_limit(selection)]
    found.sort(key=lambda idea: (idea.change.size, idea.price))
    fixes: list[Fix] = []
    working: list[Change] = []
    trials = 0
    for change, candidate, _ in found:
        if not 0 < len(change.touches) <= _MOST_CHANGES or any(done.touches <= change.touches for done in working):
            continue
        request, fleet, its_line = selection.request, None, line
        if change.job:
            changed = Job.model_validate(merged(written(job), change.job), context=STORED)
            request, its_line = request_of(changed, inventory.traits), line._replace(max_duration=changed.max_duration)
        if candidate and change.fleet:
            fleet = Fleet.model_validate(merged(written(candidate.spec), change.fleet))
        trial = Selection(inventory, request, history, instead=fleet, line=its_line)
        if request is selection.request:
            trial.fit.take_matches_from(selection.fit)
        if choice := trial.choose():
            working.append(change)
            text = f"{' and '.join(change.phrases)} ({outcome_of(choice, inventory)})"
            fixes.append(Fix(text=text, job=change.job or None, fleet=fleet and {"name": fleet.name, **change.fleet}))
        trials += 1
        if len(fixes) == MOST_FIXES or trials == MOST_TRIALS:
            break
    return fixes
