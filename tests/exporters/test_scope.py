"""An export's figures are those of the jobs that it routes, as it routes them."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.options import ExportOptions
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.traces import write_trace
from queuetune.usecases.fronts.export import export, export_point
from queuetune.usecases.optimize import optimize

SHORT_FIRST = Config(queues=[{"weight": 2, "max_size": 120}, {"weight": 1}], points=1000)
_QUEUE = {"name": "lab", "quotas": [{"flavour": "a100", "gpus": 1}]}
SITES = {
    "slurm": Site(gpus=1),
    "kueue": Site(scheduler="kueue", gpus=1, kueue={"queues": [_QUEUE]}),
    "volcano": Site(scheduler="volcano", gpus=1, volcano={"enqueue": False}),
}
# While the first job runs, a long one and then a short one arrive from `a`, and again from `b`.
PLACES = ["a", "a", "a", "b", "b"]
DURATIONS = [100, 600, 60, 900, 120]
ARRIVAL_ORDER, ALL_ROUTED = [0, 1, 2, 3, 4], [0, 2, 4, 1, 3]
ONLY = {"a": [0, 2, 1, 3, 4], "b": [0, 4, 3, 1, 2]}
# With no class, a job goes before the long ones on Kueue, and with them on Volcano.
ORDERS = {
    "slurm": ONLY,
    "kueue": {"a": [0, 2, 3, 4, 1], "b": [0, 4, 1, 2, 3]},
    "volcano": {"a": [0, 2, 1, 3, 4], "b": [0, 4, 1, 2, 3]},
}


def jobs(**columns):
    given = {"duration": DURATIONS, "time_limit": DURATIONS} | columns
    return Workload.from_columns(range(5), [1] * 5, **given)


def wait_in(order):
    starts = np.cumsum([0, *(DURATIONS[job] for job in order[:-1])])
    return pytest.approx(np.mean(starts - order))


def overlay(workload, site, config=SHORT_FIRST, **options):
    settings = Settings(site=site, estimates="limit")
    return export(config, site.scheduler, settings, workload, ExportOptions(**options))


def wait_of(result):
    return result.target.metrics["avg_wait"]


@pytest.mark.parametrize("place", ONLY)
@pytest.mark.parametrize("to", SITES)
def test_jobs_that_are_not_routed_get_no_points(to, place):
    column, option = ("partition", "partitions") if to == "slurm" else ("user", "namespaces")
    workload = jobs(**{column: PLACES})
    result = overlay(workload, SITES[to], **{option: [place]})
    assert wait_of(result) == wait_in(ORDERS[to][place])
    assert result.today.metrics["avg_wait"] == wait_in(ARRIVAL_ORDER)
    assert any("which this export does not route" in text for text in result.warnings)
    assert wait_of(overlay(workload, SITES[to], **{option: ["a", "b"]})) == wait_in(ALL_ROUTED)


def test_a_job_is_in_the_default_partition_or_in_all_that_it_names():
    site = Site(gpus=1, partitions={"a": {"default": True}, "b": {}})
    workload = jobs(partition=["", "", "a", "a,b", "a,b"])
    assert wait_of(overlay(workload, site, partitions=["a"])) == wait_in(ONLY["a"])


def test_a_job_without_a_limit_gets_no_points_outside_the_routed_partitions():
    workload = jobs(partition=PLACES, time_limit=[100, math.nan, math.nan, 900, 120])
    assert wait_of(overlay(workload, SITES["slurm"], partitions=["b"])) == wait_in(ONLY["b"])


def test_a_kueue_jobs_namespace_follows_from_its_local_queue():
    queue = _QUEUE | {"local_queues": ["a/one", "b/two"]}
    site = Site(scheduler="kueue", gpus=1, kueue={"queues": [queue]})
    workload = jobs(user=["ana"] * 5, account=["one"] * 3 + ["two"] * 2)
    assert wait_of(overlay(workload, site, namespaces=["b"])) == wait_in(ORDERS["kueue"]["b"])


def test_a_partition_that_nothing_knows_is_refused():
    workload = jobs(partition=PLACES)
    with pytest.raises(InputError, match="Choose from 'a', 'b'"):
        overlay(workload, SITES["slurm"], partitions=["c"])
    forced = overlay(workload, SITES["slurm"], partitions=["c"], force=True)
    assert wait_of(forced) == wait_in(ARRIVAL_ORDER)


@pytest.mark.parametrize(
    ("to", "options"),
    [
        ("slurm", {"partitions": ["a"]}),
        ("volcano", {"namespaces": ["a"]}),
        ("kueue", {"kinds": ["RayJob"]}),
    ],
)
def test_there_are_no_figures_if_the_history_cannot_tell_what_is_routed(to, options):
    result = overlay(jobs(), SITES[to], **options)
    assert (result.target, result.today) == (None, None)
    assert "does not say which" in result.why_no_figures
    assert "There are no figures for this export" in result.files["README.md"]


@pytest.mark.parametrize(("to", "option"), [("slurm", "partitions"), ("kueue", "namespaces")])
def test_queues_for_a_pool_have_figures_only_if_they_take_every_job(to, option):
    ids = [f"{place}/{number}" for number, place in enumerate(PLACES)]
    workload = jobs(partition=PLACES, user=PLACES, job_id=ids)

    def pool(**options):
        return export(SHORT_FIRST, to, Settings(gpus=1), workload, ExportOptions(**options))

    assert pool(**{option: ["a", "b"]}).target
    narrowed = pool(**{option: ["a"]})
    assert narrowed.target is None
    assert "2 of 5 jobs are in 'b'" in narrowed.why_no_figures
    # On Kubernetes they route only the namespace `default`, unless told otherwise.
    assert (pool().target is None) == (to == "kueue")


def test_jobs_in_whole_nodes_are_routed_by_all_of_their_gpus():
    site = Site(nodes=[{"gpus": 2, "partitions": ["a"]}], limits={"user": {"jobs": 1}})
    workload = jobs(user=["ana"] * 5)
    assert wait_of(overlay(workload, site)) == wait_in(ALL_ROUTED)
    assert wait_of(overlay(workload, site, whole_nodes=True)) == wait_in([0, 2, 1, 3, 4])


def test_a_deadline_stops_jobs_in_the_figures_too():
    workload = jobs(time_limit=[100, 150, 60, 900, 120])
    result = overlay(workload, SITES["kueue"], deadline=2)
    cut = np.array([100, 300, 60, 900, 120.0])
    expected = overlay(replace(workload, duration=cut, work=cut), SITES["kueue"])
    assert wait_of(result) == wait_of(expected)
    assert result.today.metrics["avg_wait"] == wait_in(ARRIVAL_ORDER)
    assert any("would stop 1 of the history's jobs" in text for text in result.warnings)


def test_a_stored_point_is_simulated_again_for_a_partition(cli):
    settings = Settings(site=SITES["slurm"], predict_on="limit")
    with Database(None) as db:
        front = optimize(db, jobs(partition=PLACES), settings, SearchOptions(evaluations=12))
        point = min(front.front, key=lambda each: each.metrics["avg_wait"])
        assert export_point(db, point.id, "slurm").target.metrics == point.metrics
    shown = cli("export", point.id, "--to", "slurm", "--partition", "b", "--json").json
    assert shown["target"]["metrics"]["avg_wait"] > point.metrics["avg_wait"]


@pytest.mark.parametrize("shared", [True, False])
def test_the_command_counts_other_partitions_unless_they_ran_elsewhere(cli, tmp_path, shared):
    starts = [0, 100, 700, 760, 1660] if shared else [0, 100, 700, 3, 903]
    write_trace(jobs(partition=PLACES, recorded_start=starts), tmp_path / "jobs.csv")
    (tmp_path / "config.json").write_text(json.dumps(SHORT_FIRST.to_dict()))
    (tmp_path / "site.yaml").write_text("version: 1\ngpus: 1\n")
    files = [tmp_path / "config.json", "--site", tmp_path / "site.yaml"]
    files += ["--trace", tmp_path / "jobs.csv"]
    shown = cli("export", *files, "--to", "slurm", "--partition", "b", "--json").json
    assert shown["target"]["metrics"]["avg_wait"] == (wait_in(ONLY["b"]) if shared else 899 / 2)
