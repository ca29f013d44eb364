"""Clauses about offers and launches."""

from collections import defaultdict

from fleetwhy._schema.results import Attempt
from fleetwhy._schema.text import counted, listing
from fleetwhy._schema.vocabulary import LAUNCHER_SILENT, NO_LAUNCHER, REMOVED_EARLY, Outcome
from fleetwhy_engine.diagnosis.obstacles import BlockedOffers, LaunchFailures, UnreadBackends

_BLOCKED_BY = {
    Outcome.NO_QUOTA.value: "blocked by quota",
    Outcome.NO_BALANCE.value: "blocked by the account's balance",
    Outcome.NO_CAPACITY.value: "out of stock",
}
_FAILED_WITH = {
    Outcome.NO_CAPACITY.value: "out of stock",
    Outcome.NO_QUOTA.value: "over quota",
    Outcome.NO_BALANCE.value: "balance too low",
    Outcome.RATE_LIMITED.value: "throttled",
    Outcome.UNAUTHORIZED.value: "not authorized",
    Outcome.INVALID_REQUEST.value: "request refused",
    Outcome.PROVIDER_ERROR.value: "provider or network fault",
    Outcome.TIMEOUT.value: "timed out",
    Outcome.UNKNOWN.value: "error not recognised",
}
_LONGEST_ERROR = 160
_MOST_ERRORS_OF_A_KIND = 3


def blocked(obstacle: BlockedOffers) -> str:
    total = sum(obstacle.by_backend_and_cause.values()) + obstacle.usable
    by_cause: dict[str, dict[str, int]] = {}
    for (backend, cause), count in sorted(obstacle.by_backend_and_cause.items()):
        by_cause.setdefault(cause, {})[backend] = count
    parts = [(sum(counts.values()), _blocked_by(cause), listing([*counts])) for cause, counts in by_cause.items()]
    if parts[0][0] == total:
        subject = "the only matching offer is" if total == 1 else f"all {total:,} matching offers are"
        return f"{subject} {parts[0][1]} at {parts[0][2]}"
    each = [f"{count:,} {'is' if count == 1 else 'are'} {how} at {where}" for count, how, where in parts]
    return f"of {counted(total, 'matching offer')}, {listing(each, len(each))}"


def _blocked_by(cause: str) -> str:
    return _BLOCKED_BY.get(cause) or f"marked `{cause}`, which this release does not know,"


def failures(obstacle: LaunchFailures) -> str:
    """Repeats are folded, and every outcome keeps a place however rare it is."""
    ours = [attempt for attempt in obstacle.attempts if attempt.code in (NO_LAUNCHER, LAUNCHER_SILENT)]
    throttled = [each for each in obstacle.pauses if each.outcome == Outcome.RATE_LIMITED and each.region]
    tried = [attempt for attempt in obstacle.attempts if attempt not in ours and attempt not in throttled]
    clauses = []
    if tries := len(tried) + sum(each in obstacle.own for each in throttled):
        limit = " (limit reached)" if obstacle.limit_reached else ""
        offers = counted(obstacle.usable, "offer")
        # An offer may be tried in each of its zones.
        made = f"tried {tries} of {offers}" if tries <= obstacle.usable else f"made {tries} attempts on {offers}"
        clauses.append(made + limit)
    by_outcome: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for attempt in sorted(tried, key=_place):
        by_outcome[attempt.outcome][attempt.code or attempt.error or ""].append(attempt)
    for outcome, by_error in sorted(by_outcome.items(), key=lambda item: (-sum(map(len, item[1].values())), item[0])):
        groups = sorted(by_error.values(), key=len, reverse=True)
        errors = [f"{listing([_place(each) for each in group], 1)}: {_quoted(group[0])}" for group in groups]
        if (rest := len(errors) - _MOST_ERRORS_OF_A_KIND) > 0:
            errors[_MOST_ERRORS_OF_A_KIND:] = [f"and {counted(rest, 'other error')}"]
        how = "lost" if all(group[0].code == REMOVED_EARLY for group in groups) else _FAILED_WITH.get(outcome, outcome)
        clauses.append(f"{sum(map(len, groups))} {how} ({'; '.join(errors)})")
    if throttled:
        regions = listing(sorted(f"{each.backend} {each.region}" for each in throttled))
        clauses.append(f"launches in {regions} are paused, as they were throttled ({_quoted(throttled[0])})")
    return "; ".join([*clauses, *dict.fromkeys(_shortened(attempt.error or "") for attempt in ours)])


def _place(attempt: Attempt) -> str:
    return (
        " ".join(filter(None, (attempt.availability_zone or attempt.region, attempt.instance_type))) or attempt.backend
    )


def _quoted(attempt: Attempt) -> str:
    """A code that we recognised says enough, unless the provider's words say what to correct."""
    if attempt.code and attempt.outcome in (Outcome.NO_CAPACITY, Outcome.RATE_LIMITED) and not attempt.code.isdigit():
        return _shortened(attempt.code)
    return _shortened(attempt.error or "no error text")


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_ERROR else f"{line[: _LONGEST_ERROR - 3]}..."


def unread_backends(obstacle: UnreadBackends) -> str:
    clauses = []
    for name, problem in obstacle.problems.items():
        hint = f" (did you mean {obstacle.meant[name]}?)" if name and name in obstacle.meant else ""
        clauses.append(f"backend {name} {problem}{hint}" if name else problem)
    return "; ".join(clauses)
