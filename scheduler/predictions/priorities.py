"""Priorities, on a watched scheduler's own scale, for the jobs that it has given none.

A site's rule cannot give them: it lacks the users who have no jobs here, and all older usage. So
the rule only says how such a job differs from waiting ones, whose real priorities are known.
"""

from dataclasses import replace

import numpy as np

from queuetune.base.arrays import Flags, Floats, Ints
from queuetune.scheduler.backlog import Rows, in_line
from queuetune.scheduler.predictions.present import Present
from queuetune.scheduler.predictions.requests import Requests
from queuetune.simulator.estimates.record import code, codes, groups
from queuetune.simulator.model.sites.team_rules import own_priority

_BY_CLASS = ("kueue", "volcano")


def on_one_scale(present: Present, requests: Requests) -> Present:
    """Either every job has a real scheduler's priority, or none has."""
    spec, count = present.spec, len(present.rows)
    lacking = np.isnan(present.rows["priority"])
    if lacking.all() or not (lacking.any() or len(present.expected)):
        return present
    jobs = np.concatenate([present.rows, present.expected])
    # That of a running job is as old as its start.
    known = ~np.isnan(jobs["priority"]) & ~jobs["running"]
    if not known.any():
        jobs["priority"] = np.nan
    else:
        if spec.watched in _BY_CLASS or spec.rules.scheduler in _BY_CLASS:
            guess = _by_class(present, jobs, known)
        elif any(spec.rules.priority.weights.values()):
            guess = _by_factors(present, requests, jobs, known)
        else:
            guess = _by_user(jobs, known)
        jobs["priority"] = np.where(np.isnan(jobs["priority"]), guess, jobs["priority"])
    return replace(present, rows=in_line(jobs[:count]), expected=jobs[count:])


def _by_class(present: Present, jobs: Rows, known: Flags) -> Floats:
    """That of the waiting jobs of its priority class."""
    site, classes = present.spec.rules, [job.qos for job in present.specs_of(jobs["id"])]
    guess = _lowest(groups(codes(classes)), jobs["priority"], known)
    for at in np.flatnonzero(np.isnan(guess)):
        listed = site.scheduler in _BY_CLASS and own_priority(site, classes[at], np.nan)
        guess[at] = listed or 0
    return guess


def _by_user(jobs: Rows, known: Flags) -> Floats:
    """With no rule to go by: behind its user's jobs, unless all jobs go in order of arrival."""
    real = jobs["priority"][known]
    if (np.diff(real[np.lexsort((-real, jobs["submitted"][known]))]) <= 0).all():
        return np.full(len(jobs), real.min())
    own = _lowest(groups(jobs["entry"]["user"]), jobs["priority"], known)
    return np.where(np.isnan(own), real.min(), own)


def _by_factors(present: Present, requests: Requests, jobs: Rows, known: Flags) -> Floats:
    spec, rule, request = present.spec, present.spec.rules.priority, requests.of(jobs)
    standings = requests.futures().standings(requests.usage)
    payer, modelled = standings.association[request], standings.fair_share[request]
    fixed = standings.fixed[request]
    if len(spec.in_force.queues) > 1:
        fixed = fixed + np.array(spec.in_force.queue_points(spec.rules))[jobs["queue"]]
    age = np.maximum(present.now - jobs["entry"]["submit"], 0) * np.isfinite(jobs["released"])
    # Real priorities stand still in a play, so a later job loses what the others gain meanwhile.
    age[len(present.rows) :] = present.now - present.expected["not_before"]
    points = fixed + rule.age * np.clip(age / rule.max_age, -1, 1)
    # What remains is its user's fair share, and all that the site does not know of.
    rest = jobs["priority"] - points
    payers, first = np.unique(payer[known], return_index=True)
    usual = _medians(payer[known], rest[known])
    guess = _among(modelled[known][first], usual, modelled, rule.fair_share)
    guess[jobs["entry"]["user"] == code("")] = np.sort(usual)[(len(usual) - 1) // 2]
    place = np.minimum(np.searchsorted(payers, payer), len(payers) - 1)
    guess = np.where(payers[place] == payer, usual[place], guess)
    alike = _lowest(groups(payer, fixed), rest, known)
    # Rounding must not lift it above a job that is just like it.
    return np.asarray(np.floor(np.where(np.isnan(alike), guess, alike) + points + 1e-6))


def _among(modelled: Floats, real: Floats, own: Floats, most: float) -> Floats:
    """Fair shares that take the same places among some users' real ones as among their modelled."""
    modelled, real = np.sort(modelled), np.sort(real)
    beyond = own - np.clip(own, modelled[0], modelled[-1])
    found = np.interp(own, modelled, real) + beyond
    first, stop = np.searchsorted(modelled, own), np.searchsorted(modelled, own, "right")
    found = np.where(first < stop, real[np.maximum(first + stop - 1, 0) // 2], found)
    return np.minimum(found, most) if real[-1] <= most else found


def _lowest(group: Ints, values: Floats, known: Flags) -> Floats:
    """For each job, among the known values of its group. NaN if there is none."""
    found = np.full(group.max() + 1, np.nan)
    np.fmin.at(found, group[known], values[known])
    return found[group]


def _medians(group: Ints, values: Floats) -> Floats:
    """Of each group that has some, ascending. Of two in the middle, the lower."""
    counts = np.unique(group, return_counts=True)[1]
    return values[np.lexsort((values, group))][np.cumsum(counts) - counts // 2 - 1]
