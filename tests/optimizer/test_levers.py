"""What a search may vary on a site, and what it tries first."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.parts import parts_of, size_of, smaller_changes
from queuetune.optimizer.space.drafts import Draft, Rule, Space
from queuetune.optimizer.space.genes import UnitGenes
from queuetune.optimizer.space.plain_moves import plain_moves
from queuetune.optimizer.space.variation import Variation
from queuetune.simulator.exportable import why_not_written
from queuetune.simulator.exportable.slurm import NO_LIMITS, why_not_value
from queuetune.simulator.exportable.teams import why_refused
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.simulator import Simulator
from tests.support.capped import HOUR, bursts, kueue, settings_of, simulator_on, slurm, volcano

EVERYTHING = "queues,caps,backfill,priority,quotas"
DAY = 24 * HOUR
BORROW, CAPABILITY = "kueue.queues.vision.quotas.gpu.borrow", "volcano.queues.vision.capability"
SITES = {
    "slurm": slurm(
        priority={"age": 1234, "fair_share": 4321},
        backfill={"window": 20 * DAY},
        accounts={"vision": {"shares": 2}, "speech": {"shares": "parent"}},
    ),
    "kueue": kueue(lend=3),
    "capacity": volcano(),
    "proportion": volcano("proportion"),
}


def space_on(site, jobs=None, **options):
    return Space(simulator_on(site, jobs), SearchOptions(**options))


def ranges(site, jobs=None, **options):
    return {lever.name: lever.values for lever in space_on(site, jobs, **options).levers.all}


def drawn(space, count=150):
    genes, rng = UnitGenes(space), np.random.default_rng(0)
    return [genes.decode({name: rng.random() for name in genes.names}) for _ in range(count)]


def bred(space, count=150):
    variation, configs = Variation(space, Random(0)), plain_moves(space)[:2]
    for _ in range(count):
        configs.append(variation.child(configs[-1], configs[len(configs) // 2]))
    return configs


def test_the_ranges_on_slurm():
    assert ranges(slurm()) == {
        "limits.user.jobs": (2, 4, 6, 8),
        "limits.user.gpus": (2, 4, 8, None),
        "backfill.reservations": (1, 4, 16, "all"),
        "backfill.window": (DAY, 1.5 * DAY, 2 * DAY),
        "priority.age": (500, 1000, 1500, 2000),
        "priority.fair_share": (500, 1000, 1500, 2000),
        "priority.size": (0, 200, 600, 2000),
    }


def test_a_borrowing_limit_may_be_lifted_and_a_capability_only_doubled():
    assert (ranges(kueue())[BORROW][-1], ranges(volcano())[CAPABILITY]) == (None, (2, 4, 6, 8))


def test_no_cap_is_tried_that_would_shut_a_job_out():
    jobs = bursts()
    wide = replace(jobs, gpus=np.where(jobs.gpus > 1, 5.0, 1))
    assert ranges(slurm(limits={"user": {"gpus": 6}}), wide)["limits.user.gpus"] == (6, 9, 12)


@pytest.mark.parametrize(
    ("site", "cap"), [(slurm(), "limits.user.jobs"), (kueue(), BORROW), (volcano(), CAPABILITY)]
)
def test_the_cap_that_made_jobs_wait_comes_first_and_is_raised_first(site, cap):
    space = space_on(site)
    first, *others = space.levers.all
    assert (first.name, first.at_cap > 0.9) == (cap, True)
    assert all(space.levers.genes[cap].odds > space.levers.genes[x.name].odds for x in others)
    alone, together, *_ = plain_moves(space)
    assert settings_of(alone) == settings_of(together) == {cap: first.values[-1]}
    assert (len(alone.queues), len(together.queues) > 1) == (1, True)


def test_a_cap_that_nobody_waited_at_is_not_raised_by_hand():
    moves = plain_moves(space_on(slurm(gpus=3)))
    assert (moves[0].site, len(moves[0].queues) > 1) == (None, True)
    assert {settings_of(move).get("limits.user.jobs") for move in moves} == {None, 2}
    assert any(move.queues[0].max_time == 2 * HOUR for move in moves)
    assert any(move.queues[-1].max_share for move in moves)


def test_a_pool_has_no_levers_and_no_plain_moves():
    space = Space(Simulator(bursts(), Settings(gpus=16, target="slurm")), SearchOptions())
    assert (space.levers.all, plain_moves(space)) == ([], [])


def test_a_fitted_site_keeps_its_weights_and_backfill():
    assert set(ranges(slurm(fitted={"until": 0}), vary=EVERYTHING)) == {
        "limits.user.jobs",
        "limits.user.gpus",
    }


@pytest.mark.parametrize(
    ("changes", "closed"),
    [
        ({"not_modelled": [f"{NO_LIMITS}."]}, "limits"),
        ({"backfill": {"enabled": False}}, "backfill"),
    ],
)
def test_what_would_do_nothing_on_the_real_site_is_not_varied(changes, closed):
    sections = {name.partition(".")[0] for name in ranges(slurm(**changes))}
    assert sections == {"limits", "backfill", "priority"} - {closed}


@pytest.mark.parametrize("name", SITES)
def test_every_change_keeps_the_rules_and_has_one_spelling(name):
    site, space = SITES[name], space_on(SITES[name], vary=EVERYTHING)
    genes = UnitGenes(space)
    for config in drawn(space) + bred(space):
        assert space.respelled(config) == config
        assert all(0 <= unit <= 1 for unit in genes.encode(config).values())
        assert why_refused(site, config.applied_to(site)) is None
        for place, value in (config.site or {}).items():
            assert (why_not_written(site, place), why_not_value(place, value)) == (None, None)


@pytest.mark.parametrize("name", SITES)
def test_both_engines_move_every_lever(name):
    space, draft, mutated = space_on(SITES[name]), Draft([Rule(1)]), set()
    variation, names = Variation(space, Random(0)), {lever.name for lever in space.levers.all}
    for _ in range(1000):
        variation.mutate(draft)
        mutated |= draft.scalars.keys()
    # Those of teams that never wait come up too seldom to count on.
    assert mutated >= {name for name in names if space.scalars[name].odds > 0.05}
    assert {path for config in drawn(space) for path in settings_of(config)} == names


def test_fair_share_keeps_half_of_its_part_and_points_stay_within_what_can_be_made_up():
    site, space = SITES["slurm"], space_on(SITES["slurm"])
    parts, strengths = [], []
    for config in drawn(space, 400):
        rule = config.applied_to(site).priority
        parts.append(rule.fair_share / sum(rule.weights.values()))
        strengths.append(config.points / min(rule.age + rule.fair_share, 5555))
    today = 4321 / 5555
    assert today / 2 <= min(parts) < 0.7 * today
    assert 0.9 < max(strengths) <= 1


def test_no_queue_outranks_a_priority_class_of_the_site():
    classes = [{"name": "urgent", "value": 500}, {"name": "spare", "value": -5}]
    site = kueue().replace(kueue=kueue().kueue.replace(priority_classes=classes))
    assert max(config.points for config in drawn(space_on(site), 20)) == 499


@pytest.mark.parametrize(
    ("name", "quotas"),
    [
        ("kueue", lambda site: [queue.quotas[0].gpus for queue in site.kueue.queues]),
        ("capacity", lambda site: [queue.deserved for queue in site.volcano.queues]),
    ],
)
def test_quotas_move_only_when_asked_for_and_keep_their_total(name, quotas):
    site = SITES[name]
    usual, asked = (
        {tuple(quotas(config.applied_to(site))) for config in drawn(space_on(site, vary=vary))}
        for vary in (None, "quotas")
    )
    assert usual == {tuple(quotas(site))}
    assert len(asked) > 3
    assert {sum(each) for each in asked} == {sum(quotas(site))}


def test_a_cap_that_many_users_inherit_moves_as_one():
    accounts = {
        "vision": {"users": {"ana": {"jobs": 4}}},
        "speech": {"users": {"bo": {"jobs": 4}}},
        "robots": {"users": {"cy": {"jobs": 4}, "di": {"jobs": 9}}},
        "idle": {"users": {f"u{n}": {"jobs": 4} for n in range(1100)}},
    }
    space = space_on(slurm(limits={}, accounts=accounts))
    raised = plain_moves(space)[0]
    assert settings_of(raised) == {"accounts.*.users.*.jobs": 8}
    assert [x.name for x in space.levers.all if "users" in x.name] == ["accounts.*.users.*.jobs"]
    assert (size_of(raised), len(parts_of(raised)), space.respelled(raised)) == (1, 1, raised)
    assert Config.parse(raised.to_dict()) == raised


@pytest.mark.parametrize(("given", "kept"), [(8, 8), (7, 7), (50, 8), (1, 2)])
def test_a_given_setting_is_kept_as_far_as_its_range_goes(given, kept):
    config = Config(site={"limits": {"user": {"jobs": given}}})
    assert settings_of(space_on(slurm()).respelled(config)) == {"limits.user.jobs": kept}
    assert space_on(slurm(), vary="queues").respelled(config).site is None


def test_time_limits_that_admit_the_same_jobs_are_one_configuration():
    space = space_on(slurm())
    first, other = (space.build(Draft([Rule(3, max_time=x * HOUR), Rule(1)])) for x in (2, 2.9))
    assert first == other
    assert [(queue.name, queue.max_time) for queue in first.queues] == [
        ("short", 2 * HOUR),
        ("jobs", None),
    ]
    queue = simulator_on(slurm()).run(first, False).queue
    assert ((queue == 0) == (bursts().time_limit <= 2 * HOUR)).all()
    assert "max_time" not in space_on(slurm(), size_only=True).bounds


def test_a_share_is_for_the_last_of_several_queues_and_never_shuts_a_job_out():
    def shares(site, rules, share):
        return [x.max_share for x in space_on(site).build(Draft(rules, max_share=share)).queues]

    two = [Rule(3, max_time=HOUR), Rule(1)]
    assert shares(slurm(), two, 0.9) == [None, 0.9]
    assert shares(slurm(), two[1:], 0.9) == [None]
    assert shares(slurm(gpus=3), two, 0.6) == shares(kueue(), two, 0.9) == [None, None]


@pytest.mark.parametrize(("cap", "share"), [(None, None), (15, None), (14, 0.9)])
def test_for_later_jobs_a_share_must_hold_the_widest_that_the_site_admits(cap, share):
    site = slurm(limits={"user": {"gpus": cap}})
    found = space_on(site).build(Draft([Rule(3, max_time=HOUR), Rule(1)], max_share=0.9))
    space = Space(simulator_on(site), SearchOptions(), for_later_jobs=True)
    assert found.queues[-1].max_share == 0.9
    assert [x.max_share for x in space.refusing_no_job(found).queues] == [None, share]


def test_for_later_jobs_a_pools_queues_get_no_caps():
    simulator = Simulator(bursts(), Settings(gpus=16, target="slurm"))
    draft = Draft([Rule(1, max_time=HOUR), Rule(1)], slurm_mapping="caps")
    found = Space(simulator, SearchOptions()).build(draft)
    safe = Space(simulator, SearchOptions(), for_later_jobs=True).refusing_no_job(found)
    assert (found.slurm_mapping, safe.slurm_mapping) == ("caps", "priority")


def test_each_smaller_change_lacks_one_thing():
    queues = [
        {"weight": 4, "max_time": HOUR, "max_gpus": 1},
        {"weight": 2, "max_size": 9000},
        {"weight": 1, "max_share": 0.9},
    ]
    site = {"limits": {"user": {"jobs": 8}}, "backfill": {"reservations": 1}}
    config = Config(mode="gang", queues=queues, points=500, site=site)
    parts = [(part.kind, size_of(part.without)) for part in parts_of(config)]
    assert size_of(config) == 5
    assert parts == [("queues", 2), ("share", 4), ("setting", 4), ("setting", 4)]
    smaller = set(smaller_changes(config))
    assert (len(smaller), config in smaller) == (9, False)
