from dataclasses import replace
from random import Random

import numpy as np
import pytest

from queuetune.optimizer.evaluation.screening import Screen
from queuetune.optimizer.evaluation.sketches import sketch
from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.pareto import costs, lead
from queuetune.optimizer.space.drafts import Draft, Space
from queuetune.optimizer.space.starts import varied_configs
from queuetune.optimizer.space.variation import Variation
from queuetune.simulator.analysis.metrics import per_job
from queuetune.simulator.experiments.holdout import split
from queuetune.simulator.experiments.overtaking import guessed_errors
from queuetune.simulator.experiments.sampling import run_within, sample_weights
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.traces import generate, read_config, read_speedups, read_trace
from tests.support.searches import small_split


def test_a_job_is_charged_for_the_work_that_overtook_it():
    workload = Workload.from_columns([0, 1, 1.5], [1, 1, 1], duration=[2, 20, 3])
    simulator = Simulator(workload, Settings(gpus=1))
    run = simulator.run("greedy-srpt")
    assert run.finish.tolist() == [2, 25, 5]
    assert per_job(run, "prederr") == pytest.approx([0, 100 * 3 / 21, 0])
    assert guessed_errors(run, simulator.settings) == pytest.approx(per_job(run, "prederr"))


def test_sample_weights_undo_the_chances_and_keep_to_the_effort():
    rng = np.random.default_rng(0)
    errors, costs = rng.pareto(1.1, 5000), rng.uniform(1, 100, 5000)
    guesses = errors * rng.lognormal(0, 0.5, 5000)
    samples = [sample_weights(guesses, costs, costs.sum() / 20, (seed,)) for seed in range(40)]
    means = [np.average(errors, weights=weights) for weights in samples]
    assert np.mean(means) == pytest.approx(errors.mean(), rel=0.02)
    for weights in samples:
        assert weights.sum() == pytest.approx(5000)
        assert costs[weights > 0].sum() == pytest.approx(costs.sum() / 20, rel=0.2)


def test_a_stratified_sample_beats_a_plain_one_of_its_size(shared):
    philly = shared / "data/philly"
    trace = read_trace(philly / "0e4a51.csv", speedups=read_speedups(philly / "speedups.csv"))
    simulator = Simulator(trace.workload, Settings(gpus=64))
    config = read_config(philly / "configs/0e4a51-jct.json")
    errors, plain = per_job(simulator.run(config), "prederr"), simulator.run(config, False)
    ours, theirs = [], []
    for seed in range(20):
        evaluation = simulator.measure(run_within(simulator, plain, 1e5, seed=(seed,)).run)
        assert 0 < evaluation.predicted_jobs < len(errors) / 4
        ours.append(evaluation.metrics["avg_prederr"])
        theirs.append(np.random.default_rng(seed).choice(errors, evaluation.predicted_jobs).mean())
    misses = [np.abs(np.array(means) - errors.mean()).mean() for means in (ours, theirs)]
    assert 3 * misses[0] < misses[1]


def test_a_hint_at_the_cost_spares_a_run_and_a_wrong_one_changes_no_figure():
    simulator = small_split(jobs=600).search
    config = Config(queues=[{"weight": 4, "max_size": 3600}, {"weight": 1}])
    usual, hinted = (run_within(simulator, config, 1e9, likely_effort=x) for x in (np.inf, 0))
    assert hinted.effort == hinted.run.effort < usual.effort
    assert simulator.measure(hinted.run) == simulator.measure(usual.run)
    usual, hinted = (run_within(simulator, config, 1e4, likely_effort=x) for x in (np.inf, 0))
    assert hinted.effort == usual.effort + 3e4
    assert simulator.measure(hinted.run) == simulator.measure(usual.run)
    assert not simulator.measure(hinted.run).exact


def test_screening_picks_better_children_than_chance_does():
    parts, objectives = small_split(jobs=600), ("avg_jct", "avg_prederr")
    space = Space(parts.search, SearchOptions())
    variation = Variation(space, Random(0))

    def place(config):
        return costs(parts.search.evaluate(config), objectives)

    def child(parent):
        draft = Draft.of(parent)
        variation.mutate(draft)
        return space.build(draft)

    beaten = []
    for parent in varied_configs(space, 240, np.random.default_rng(0)):
        brood, rivals = tuple(child(parent) for _ in range(8)), place(parent)[None]
        chosen = Screen(brood, (parent, rivals[0]), rivals, objectives, 10**9, 0)(parts).config
        leads = {config: lead(place(config), rivals) for config in brood}
        beaten.append(np.mean([other > leads[chosen] + 1e-3 for other in leads.values()]))
    assert np.mean(beaten) < 0.15


def test_kept_sketches_change_neither_the_choice_nor_its_effort():
    workload = generate("training", jobs=200, gpus=32, load=1.2, seed=2)
    parts, objectives = split(workload, Settings(gpus=32), 0), ("avg_jct", "avg_prederr")
    parent, *brood = varied_configs(
        Space(parts.search, SearchOptions()), 9, np.random.default_rng(0)
    )
    rivals = costs(parts.search.evaluate(parent), objectives)[None]
    screen = Screen(tuple(brood), (parent, rivals[0]), rivals, objectives, 10**9, 0)
    first = screen(parts)
    assert sketch(parts.search, brood[0], objectives).run is None
    assert replace(screen(parts), seconds=first.seconds) == first
