import math

import numpy as np

from queuetune.optimizer.advice.wish import Wish
from queuetune.optimizer.evaluation.aiming import Aim
from queuetune.optimizer.evaluation.screening import Screen
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.model.config import Config
from tests.support.capped import bursts, settings_on, slurm

PARTS = split(bursts(days=18), settings_on(site := slurm(gpus=6)), 0.3)
RAISED = Config(site={"limits": {"user": {"jobs": 2 * site.limits.user.jobs}}})
SHUT_OUT = Config(site={"limits": {"user": {"jobs": 0}}})


def race(*candidates, to_beat=math.inf):
    simulator = PARTS.search
    wish = Wish.of_study(SearchOptions(), simulator.settings, simulator.evaluate("today").metrics)
    screen = Screen(candidates, None, np.zeros((0, 2)), ("avg_wait", "avg_schederr"), 10**9, 0)
    return Aim(screen, wish, to_beat)(PARTS)


def test_the_winner_of_a_heat_gets_the_figures_of_the_history_and_not_of_a_replica():
    made = race(Config.single_queue(), RAISED)
    assert made.config == RAISED
    assert made.evaluation.outlook < 0
    own = PARTS.search.evaluate(RAISED).metrics
    assert made.evaluation.metrics["avg_wait"] == own["avg_wait"]


def test_only_a_contender_runs_on_every_replica():
    contender, also_ran = race(RAISED), race(RAISED, to_beat=-10)
    assert also_ran.evaluation.metrics == contender.evaluation.metrics
    assert 1.5 < (contender.effort - also_ran.effort) / contender.plain_effort < 2.5


def test_a_change_that_shuts_jobs_out_loses_its_heat_and_is_unstable_alone():
    assert race(SHUT_OUT, RAISED).config == RAISED
    assert not race(SHUT_OUT).evaluation.verdict.feasible
