"""Which answers a pass scores. A wrong guess costs another pass, and never changes the plan."""

import math
from collections.abc import Collection, Sequence

from stereonav.actions import Action
from stereonav.policy.tree import MOVES, Prefix, every_prefix, tokens_for

# A short pass is bound by reading the weights, which takes as long as this many more rows of a long one.
_SECOND_PASS_IN_ROWS = 135
_FORWARD_FIRST, _FORWARD_AGAIN = 0.6, 0.7
_TURN_AGAIN, _TURN_BACK = 0.45, 0.02


def _chance(before: Action | None, action: Action) -> float:
    if before in (None, Action.FORWARD):
        forward = _FORWARD_FIRST if before is None else _FORWARD_AGAIN
        return forward if action == Action.FORWARD else (1 - forward) / 2
    if action == Action.FORWARD:
        return 1 - _TURN_AGAIN - _TURN_BACK
    return _TURN_AGAIN if action == before else _TURN_BACK


def prior(prefix: Prefix) -> float:
    """How likely a plan is to start so. It leaves out stops, which only ever spare a pass."""
    return math.prod(map(_chance, (None, *prefix), prefix), start=1.0)


def _with_parents(prefix: Prefix) -> set[Prefix]:
    return {prefix[:length] for length in range(len(prefix) + 1)}


def _longest(plan: int) -> list[Prefix]:
    return [prefix for prefix in every_prefix(plan) if len(prefix) == plan - 1]


def draft(plan: int, rows: int, known: Prefix = ()) -> set[Prefix]:
    """The likeliest prefixes that continue `known` and fit in `rows` tokens.

    The next two actions are always covered, even in too few rows, so two passes settle a plan of four.
    """
    chosen = _with_parents(known) | {(*known, move) for move in MOVES if len(known) + 1 < plan}
    for prefix in sorted(_longest(plan), key=prior, reverse=True):
        if prefix[: len(known)] == known and tokens_for(more := chosen | _with_parents(prefix)) <= rows:
            chosen = more
    return chosen


def miss_probability(plan: int, prefixes: Collection[Prefix]) -> float:
    return math.fsum(prior(prefix) for prefix in _longest(plan) if prefix not in prefixes)


def choose_bucket(plan: int, text: int, buckets: Sequence[int]) -> tuple[int, float]:
    """The length to pad `text` rows to that is cheapest on average, and its chance of a second pass."""
    least = text + tokens_for(draft(plan, 0))
    misses = {rows: miss_probability(plan, draft(plan, rows - text)) for rows in buckets if rows >= least}
    return min(misses.items(), key=lambda each: each[0] + each[1] * _SECOND_PASS_IN_ROWS)
