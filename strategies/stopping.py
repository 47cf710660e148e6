"""Our stopping rule. The trials that went far show how far each step can be trusted.

At each milestone a trial faces two tests that the best trials so far would all have passed:

* Its **standing** among the trials that have got there must be about as good as theirs was, and
  need be the less good the worse that step has ordered the whole trials.
* Its **outlook**, at its present rate of gain, must come as near to winning as theirs did.

Nor may it merely follow a whole trial: see ``lookalikes``.

The constants were chosen by regret on tuning problems, and on curves made to mislead.
"""

import math
from typing import NamedTuple

import numpy as np

from grovetune.strategies.arrays import Array, evenly, smallest
from grovetune.strategies.curves import MILESTONES, Curves
from grovetune.strategies.history import History
from grovetune.strategies.lookalikes import followed_in_vain

LAST_CHANCE = 0.8  # of the length; after it, too little is left to save
FEWEST_OTHERS = 2
# The best whole trials are often tied but for luck. As they grow in number more of them set the
# bar, or it would admit only copies of whichever two happened to start quickly.
LEADERS, LEADING_SHARE, MOST_LEADERS = 2, 0.4, 8
MOST_OTHERS, MOST_JUDGES = 512, 64  # compared with at all, and by pairs

# At these levels of trust in a step, a trial may trail at least these shares of the others.
TRUSTS, SHARES = (-0.2, 0.5, 1.0), (1.0, 0.35, 0.1)
FIRST_TRUST = 0.5  # which counts as much as one whole trial
OUTLOOK_TRUST = 0.4  # with any less, curves cross too often to be extended
OUTLOOK_AFTER = 3  # milestones past the first rung
DOUBT = 2.0  # standard errors of a noisy curve

# These trials run to their end whatever they show. Were every slow starter stopped, none could
# ever prove the rule wrong.
FIRST_AUDITS, AUDIT_EVERY = (8, 32), 128
# Nor could a near miss, which is where the search goes. So once no trial has completed for so many
# lengths, and this share of all steps, the furthest one may trail so many times more others.
DRY_LENGTHS, DRY_SHARE, LENIENCE = 3, 0.25, 2.0

# A curve has diverged once it is this many times further from its best than values are large.
EXPLOSION = 1000.0


class Trailing(NamedTuple):
    share: float  # of the others that were ahead of it
    others: int
    allowed: float


class FallingShort(NamedTuple):
    column: int  # of the outcomes


class Following(NamedTuple):
    trial_id: int


def judge(
    history: History, trial_id: int, noise: float
) -> Trailing | Following | FallingShort | None:
    """Why a trial that has just reached a milestone should stop, if it should.

    ``noise`` is the scatter of the first objective from step to step.
    """
    curves, count = history.curves, history.objectives
    milestone = int(curves.reached[trial_id])
    length = curves.lengths_of(trial_id, curves.longest)
    due = milestone >= curves.first_rung and MILESTONES[milestone] <= LAST_CHANCE * length
    if not due or trial_id in FIRST_AUDITS or (trial_id + 1) % AUDIT_EVERY == 0:
        return None
    ids = np.flatnonzero(~np.isnan(curves.outcomes[:, milestone, 0]))
    ids = ids[ids != trial_id]
    whole = ids[curves.whole[ids]]
    # A constraint may be met, or even measured, only at the end.
    proven = whole[(curves.latest[whole, count:] <= 0).all(axis=1)] if history.constraints else ids
    if len(ids) < FEWEST_OTHERS or not len(proven):
        return None
    leaders = proven[_leaders(curves.latest[proven, :count], len(whole))]
    whole = evenly(whole, MOST_JUDGES)
    trust = _trust(curves.outcomes[whole, milestone, 0], curves.latest[whole, 0])
    own = curves.outcomes[trial_id, milestone].copy()
    own[0] -= DOUBT * noise / math.sqrt(MILESTONES[milestone])
    outcomes = curves.outcomes[:, milestone]
    trailing = _by_standing(own, outcomes[leaders], outcomes[ids], count, trust)
    near_miss = trailing and trailing.share <= LENIENCE * trailing.allowed
    if trailing and not (near_miss and _is_dry_spell(history, milestone)):
        return trailing
    if (other := followed_in_vain(history, trial_id)) is not None:
        return Following(other)
    if trust < OUTLOOK_TRUST or milestone < curves.first_rung + OUTLOOK_AFTER:
        return None
    short = _by_outlook(curves, trial_id, own, leaders, count)
    return short if short and not _is_dry_spell(history, milestone) else None


def has_exploded(curves: Curves, trial_id: int, value: float) -> bool:
    own = curves.values_of(trial_id)
    if not len(own) or (rise := value - own.min()) <= EXPLOSION * abs(own[0]):
        return False
    # A reward may start near 0, so the others' values set the scale too.
    ids = np.flatnonzero(curves.reached >= 0)
    others = curves.latest[ids[ids != trial_id], 0]
    size = max(abs(own[0]), abs(own.min()), np.median(np.abs(others)) if len(others) else 1.0)
    return bool(rise > EXPLOSION * size > 0)


def _is_dry_spell(history: History, milestone: int) -> bool:
    curves, ids = history.curves, history.trial_ids
    whole = np.flatnonzero(curves.whole[ids])
    if not len(whole) or curves.reached[list(history.running)].max() > milestone:
        return False
    steps = np.where(np.isfinite(history.positions), history.positions, 0)
    spent = steps.sum() + len(whole) * curves.length
    return bool(steps[whole[-1] :].sum() >= max(DRY_LENGTHS * curves.length, DRY_SHARE * spent))


def _leaders(values: Array, whole: int) -> Array:
    if values.shape[1] == 1:
        return smallest(values[:, 0], int(np.clip(LEADING_SHARE * whole, LEADERS, MOST_LEADERS)))
    beaten = _beaten_by(values, values)
    return evenly(np.flatnonzero(beaten == beaten.min()), 2 * LEADERS * values.shape[1])


def _beaten_by(values: Array, judges: Array) -> Array:
    """By how many of a sample of the judges each row is dominated. NaN beats nobody."""
    no_worse, better = np.True_, np.False_
    for theirs, ours in zip(evenly(judges, MOST_JUDGES).T, values.T[..., None], strict=True):
        no_worse, better = no_worse & (theirs <= ours), better | (theirs < ours)
    return np.sum(no_worse & better, axis=1)


def _trust(early: Array, final: Array) -> float:
    """From -1 to 1: how well early values order whole trials, by pairs, weighed by their gaps."""
    gaps = final[:, None] - final
    if not (total := np.abs(gaps).sum()):
        return FIRST_TRUST
    agreement = (np.sign(early[:, None] - early) * gaps).sum() / total
    return agreement + (FIRST_TRUST - agreement) / len(final)


def _by_standing(
    own: Array, leaders: Array, others: Array, objectives: int, trust: float
) -> Trailing | None:
    # Trials that are further from feasible than the leaders were must not set the bar.
    bar = np.fmax(leaders[:, objectives:], 0).max(axis=0)
    others = others[~(others[:, objectives:] > bar).any(axis=1)]
    sample = evenly(others, MOST_OTHERS)[:, :objectives]
    values = np.vstack([own[:objectives], leaders[:, :objectives], sample])
    marks = values[:, 0] if objectives == 1 else _beaten_by(values, sample)
    ours, theirs, rest = np.split(marks, [1, 1 + len(leaders)])
    share = float((rest < ours).mean())
    allowed = float(max((rest <= theirs.max()).mean(), np.interp(trust, TRUSTS, SHARES)))
    return Trailing(share, len(others), allowed) if share > allowed else None


def _by_outlook(
    curves: Curves, trial_id: int, own: Array, leaders: Array, objectives: int
) -> FallingShort | None:
    """Each further doubling of the steps is taken to gain as much as the last one did."""
    milestone, ids = curves.reached[trial_id], np.append(trial_id, leaders)
    now, before = curves.outcomes[ids, milestone], curves.outcomes[ids, milestone - 2]
    doublings = np.log2(curves.lengths_of(ids, curves.longest) / MILESTONES[milestone])
    gains = np.maximum(before - now, 0) * doublings[:, None]
    ends = curves.latest[leaders]
    surprise = np.fmax.reduce((now - gains)[1:] - ends, axis=0, initial=0)
    outlook = own - gains[0] - surprise
    for column in objectives + np.flatnonzero(outlook[objectives:] > 0):
        return FallingShort(int(column))
    beaten = (ends[:, :objectives] < outlook[:objectives]).all(axis=1).any()
    return FallingShort(0) if beaten else None
