"""Exports of stored and of given configurations, and the figures that they promise."""

import copy
import json
import re
from pathlib import Path

import pytest

from queuetune import advise, write_brief
from queuetune.base.errors import InputError
from queuetune.exporters.assemble import assemble
from queuetune.exporters.expectations import Subject
from queuetune.exporters.guide import figures_table
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.rollout import describe_rollout
from queuetune.optimizer.options import SearchOptions
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.targets import as_applied
from queuetune.simulator.model.workload import Workload
from queuetune.simulator.simulator import Simulator
from queuetune.storage.database import Database
from queuetune.traces import generate, write_trace
from queuetune.usecases.fronts.export import export, export_point, write_export
from queuetune.usecases.optimize import optimize
from tests.exporters.samples import OVERLAY, SITES, STOCK_CONF, THREE_QUEUES, exported
from tests.support.advisable import GPUS, in_batches

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WORKLOAD = generate("training", jobs=350, gpus=32, seed=2, limits=True)
TARGETS = ["volcano", "kueue", "slurm"]
SIZED = Config(queues=[{"weight": 3, "max_size": 200_000}, {"weight": 1}], min_efficiency=0.6)


def study(**settings):
    options = SearchOptions(evaluations=40, seed=1, allow_preemption=True)
    with Database(None) as db:
        return optimize(db, WORKLOAD, Settings(gpus=32, **settings), options)


@pytest.mark.parametrize("target", [None, *TARGETS])
def test_search_simulation_and_export_agree(cli, tmp_path, target):
    front = study(target=target)
    point = max(front.front, key=lambda point: len(point.config.queues))
    for to in {"json", target or "json"}:
        shown = cli("export", point.id, "--to", to, "--out", tmp_path / to, "--json").json
        assert shown["source"] == f"configuration {point.id} of study {front.study}"
        assert shown["target" if target else "ideal"]["metrics"] == point.metrics
        config = tmp_path / to / "config.json"
        again = cli("simulate", "--study", front.study, "--config", config, "--json").json
        assert (again["metrics"], again["holdout"]) == (point.metrics, point.holdout)
    for each in front.front if target else []:
        assert as_applied(each.config, target, each.config.mode) == each.config


def test_a_stored_export_is_the_same_every_time_and_shows_held_out_figures():
    point = study(mode="gang").front[0]
    with Database(None) as db:
        for to in TARGETS:
            result = export_point(db, point.id, to)
            assert result == export_point(db, point.id, to)
            assert result.ideal_holdout.metrics == point.holdout
            assert f"{to.title()}, held out" in result.files["README.md"]
            assert "Today, held out" in result.files["README.md"]


@pytest.mark.parametrize("mode", ["gang", "elastic"])
@pytest.mark.parametrize("to", TARGETS)
def test_the_figures_are_those_of_the_exported_configuration(to, mode):
    settings = Settings(gpus=32, mode=mode)
    result = export(SIZED, to, settings, WORKLOAD)
    written = Config.parse(json.loads(result.files["config.json"]))
    on_target = Simulator(WORKLOAD, settings.replace(mode=written.mode, target=to))
    assert result.target.metrics == on_target.evaluate(written).metrics
    assert result.ideal.metrics == Simulator(WORKLOAD, settings).evaluate(SIZED).metrics
    assert result.target.metrics != result.ideal.metrics
    made_rigid = mode == "elastic" and to != "volcano"
    assert any("never resizes" in note for note in result.untranslated) == made_rigid
    assert written.mode == ("gang" if made_rigid else mode)
    assert ("source only" in result.checked) == (to == "volcano")


@pytest.mark.parametrize(("mode", "baseline"), [("gang", "easy"), ("elastic", "fifo")])
def test_a_pools_figures_stand_beside_todays(mode, baseline):
    settings = Settings(gpus=32, mode=mode)
    result = export(SIZED, "volcano", settings, WORKLOAD)
    assert result.today.metrics == Simulator(WORKLOAD, settings).evaluate(baseline).metrics
    assert figures_table(result)[0] == ["", "Today", "Ideal WFQ", "Volcano"]
    assert f"`{baseline}` stands for today" in result.files["README.md"]


def test_slurms_figures_are_by_time_limits_whatever_the_queues_were_tuned_on():
    config, exact = SIZED.replace(slurm_mapping="priority"), Settings(gpus=32, estimates="exact")
    result = export(config, "slurm", exact.replace(mode="gang"), WORKLOAD)
    by_limits = exact.replace(mode="gang", estimates="limit", predict_on="exact", target="slurm")
    assert result.target.metrics == Simulator(WORKLOAD, by_limits).evaluate(result.config).metrics
    assert any("Slurm knows only time limits" in text for text in result.warnings)


def test_another_site_decides_which_jobs_without_gpus_compete():
    """Each job without GPUs takes all CPUs of the only node, just before a GPU job comes."""
    submit = [200 * pair + second for pair in range(60) for second in (0, 10)]
    columns = {"duration": [100, 20] * 60, "time_limit": [120] * 120, "cpus": [8, 1] * 60}
    jobs = Workload.from_columns(submit, [0, 1] * 60, **columns)
    plain, shared = (Site(nodes=[{"gpus": 4, **cpus}]) for cpus in ({}, {"cpus": 8}))
    with Database(None) as db:
        for own, other, wait in ((plain, shared, 90), (shared, plain, 0)):
            front = optimize(db, jobs, Settings(site=own), SearchOptions(evaluations=4, seed=1))
            result = export_point(db, front.front[0].id, "json", site=other)
            assert result.today.metrics["avg_wait"] == pytest.approx(wait)


@pytest.mark.parametrize(
    ("objectives", "mapping"),
    [(("avg_jct", "avg_fairness"), "priority"), (("avg_prederr", "p99_prederr"), "caps")],
)
def test_the_slurm_mapping_is_chosen_by_simulation(objectives, mapping):
    """Under priority, short jobs finish sooner, and spoil the predictions of the long ones."""
    short, long = range(0, 600, 15), range(10, 600, 200)
    durations = [60] * len(short) + [500] * len(long)
    workload = Workload.from_columns([*short, *long], [1] * len(durations), duration=durations)
    config = Config(queues=[{"weight": 2, "max_size": 60}, {"weight": 1}])
    settings = Settings(gpus=3).resolved(workload)
    subject = Subject("a test", config, settings, workload, objectives=objectives)
    result = assemble(subject, "slurm", ExportOptions())
    (chosen,) = [each for each in result.alternatives if each.chosen]
    assert len(result.alternatives) == 6
    assert result.config.slurm_mapping == mapping
    assert chosen.evaluation.metrics == result.target.metrics


def test_a_cap_that_shuts_a_job_out_is_never_chosen_and_is_warned_of_if_asked_for():
    workload = Workload.from_columns([0, 1], [1, 6], duration=[60, 600], job_id=["thin", "wide"])
    assert (
        export(THREE_QUEUES, "slurm", Settings(gpus=8), workload).config.slurm_mapping == "priority"
    )
    config = THREE_QUEUES.replace(slurm_mapping="caps")
    capped = export(config, "slurm", Settings(gpus=8), workload, ExportOptions(force=True))
    assert not capped.alternatives
    assert not capped.target.verdict.feasible
    assert (
        "1 of the workload's jobs could never start under these rules: 'wide'." in capped.warnings
    )


def test_a_configuration_that_is_ruled_out_only_on_the_held_out_jobs_needs_force():
    gpus = [1] * 199 + [6]
    workload = Workload.from_columns(range(0, 20_000, 100), gpus, duration=[60] * 199 + [600])
    config = THREE_QUEUES.replace(slurm_mapping="caps")
    subject = Subject("a test", config, Settings(gpus=8).resolved(workload), workload, holdout=0.5)
    with pytest.raises(InputError, match=r"ruled out on the held-out jobs.*--force"):
        assemble(subject, "slurm", ExportOptions())
    result = assemble(subject, "slurm", ExportOptions(force=True))
    assert result.target.verdict.feasible
    assert result.warnings[0].startswith(
        "Do not apply this configuration: it is ruled out on the held"
    )


def test_sampled_figures_show_their_standard_error(monkeypatch):
    monkeypatch.setattr("queuetune.simulator.experiments.budgets.USUAL", 60)
    workload = generate("training", jobs=1500, gpus=32, load=1.1, seed=2)
    result = export(SIZED, "kueue", Settings(gpus=32, mode="gang"), workload)
    cells = [cell for row in figures_table(result)[1] for cell in row[1:]]
    assert [cell for cell in cells if re.fullmatch(r"~.*% ±[\d.]+", cell)]
    assert "standard error" in result.files["README.md"]


@pytest.mark.parametrize("to", TARGETS)
def test_on_a_site_queues_for_a_pool_are_checked_before_anything_is_written(to):
    with pytest.raises(InputError, match=r"would harm this site.*--overlay"):
        exported(to, site=SITES[to], overlay=False)
    forced = exported(to, site=SITES[to], overlay=False, force=True)
    assert forced.files.keys() == exported(to).files.keys()
    assert len(forced.warnings) > len(exported(to).warnings)


@pytest.mark.parametrize("to", TARGETS)
def test_an_overlay_only_adds_to_the_sites_settings(to, tmp_path):
    result = exported(to, OVERLAY, site=SITES[to])
    signs = [line[0] for line in result.diff.splitlines()[3:]]
    assert (set(signs), signs.count("+")) == ({" ", "+"}, 4)
    for _ in range(2):
        write_export(result, tmp_path)
    rollout = describe_rollout(OVERLAY, to, Settings(site=SITES[to]))
    assert (rollout.apply, rollout.undo) == (result.apply, result.undo)
    assert set(rollout.risks) == set(result.warnings)
    with pytest.raises(InputError, match="The site runs"):
        exported("kueue" if to == "slurm" else "slurm", site=SITES[to])


CHANGE = {
    "queues": [{"weight": 4, "max_time": "2h"}, {"weight": 1, "max_share": 0.75}],
    "site": {"priority": {"age": 5000}, "backfill": {"enabled": False}},
}


def test_a_whole_change_goes_to_json_and_simulates_to_the_same_figures(cli, tmp_path):
    site = {"nodes": [{"count": 2, "gpus": 4}], "priority": {"age": 100, "fair_share": 1000}}
    for name, document in (("site", site), ("change", CHANGE)):
        (tmp_path / f"{name}.json").write_text(json.dumps({"version": 1, **document}))
    hours = [1, 3, 0.5, 4, 2] * 12
    runs = {"duration": [3000 * x for x in hours], "time_limit": [3600 * x for x in hours]}
    jobs = Workload.from_columns(range(0, 120_000, 2000), [1, 4, 2, 6] * 15, **runs)
    write_trace(jobs, trace := tmp_path / "jobs.csv")
    cluster = ("--site", tmp_path / "site.json", "--predict-on", "limit", "--json")
    command = ("export", tmp_path / "change.json", "--to", "json", "--out", tmp_path / "out")
    shown = cli(*command, "--trace", trace, *cluster).json

    file = tmp_path / "out" / "config.json"
    written = json.loads(file.read_text())
    assert written["site"] == CHANGE["site"]
    assert (written["queues"][0]["max_time"], written["queues"][1]["max_share"]) == (7200, 0.75)

    def simulated(change):
        file.write_text(json.dumps(change))
        return cli("simulate", trace, "--config", file, *cluster).json["metrics"]

    assert simulated(written) == shown["target"]["metrics"]
    for index, part in ((0, "max_time"), (1, "max_share")):
        lacking = copy.deepcopy(written)
        del lacking["queues"][index][part]
        assert simulated(lacking) != shown["target"]["metrics"], part
    assert simulated(written | {"site": None}) != shown["target"]["metrics"]


@pytest.mark.parametrize("to", TARGETS)
def test_what_a_scheduler_would_not_get_of_a_change_is_refused(to):
    with pytest.raises(InputError, match=r"'max_share', which only an overlay.*--to json"):
        exported(to, Config(queues=CHANGE["queues"]))
    change = {
        "slurm": {"limits": {"users": {"ana": {"gpus": 4}}}},
        "kueue": {"kueue": {"fair_sharing": True}},
        "volcano": {"volcano": {"reclaim": True}},
    }[to]
    with pytest.raises(InputError, match=rf"{next(iter(change))}\..* cannot be exported.*json"):
        exported(to, Config(site=change), site=SITES[to])
    with pytest.raises(InputError, match="only an overlay"):
        exported(to, Config(site=change), site=SITES[to], overlay=False, force=True)


def test_an_overlay_warns_where_a_higher_priority_evicts():
    site = SITES["volcano"]
    evicting = site.replace(volcano=site.volcano.replace(preempt=True))
    said = [" ".join(exported("volcano", site=each).warnings) for each in (site, evicting)]
    assert ["evicts running jobs" in text for text in said] == [False, True]


def test_jobs_that_no_queue_can_take_as_they_are_get_a_warning():
    workload = Workload.from_columns([0, 1], [0.5, 16], duration=[60, 60], job_id=["half", "huge"])
    warnings = export(SIZED, "kueue", Settings(gpus=8, mode="elastic"), workload).warnings
    assert any("never start on 8 GPUs" in each and "'huge'" in each for each in warnings)
    assert any("part of a GPU" in each for each in warnings)


def test_what_a_target_lacks_is_listed():
    queues = [{"weight": 999, "min_scaling": 0.9}, {"weight": 1}]
    config = Config(mode="gang", queues=queues, backfill="none", reclaim=True)
    lost = {to: " ".join(exported(to, config).untranslated) for to in TARGETS}
    elastic = exported("volcano", config.replace(mode="elastic"))
    assert sum("wfq-1 has a share of under one GPU" in each for each in elastic.warnings) == 1
    assert "wfq-1 from 0.1% to 12.5%" in lost["volcano"]
    assert [("backfill none" in lost[to]) for to in TARGETS] == [True, True, False]
    assert [("reclaim: " in lost[to]) for to in TARGETS] == [False, False, True]
    assert [("bounds are dropped" in lost[to]) for to in TARGETS] == [False, False, True]


@pytest.mark.parametrize("trial", [False, True])
@pytest.mark.parametrize("on_site", [False, True])
@pytest.mark.parametrize("to", TARGETS)
def test_every_undo_is_one_script(to, on_site, trial):
    result = exported(to, OVERLAY, site=SITES[to] if on_site else None, trial=trial)
    assert [step.command for step in result.undo] == ["sh uninstall.sh"]
    assert "uninstall.sh" in result.files


def test_a_slurm_pools_brief_names_the_one_undo_and_the_restart(tmp_path):
    settings = Settings(gpus=GPUS, target="slurm", predict_on="limit")
    options = SearchOptions(evaluations=12, objectives="avg_wait,avg_fairness")
    with Database(None) as db:
        advice = advise(db, optimize(db, in_batches(0), settings, options).study)
        brief = write_brief(db, advice, tmp_path / "brief.html").read_text()
        result = export_point(db, advice.point.id, "slurm")
    undo = re.search("Undo it</dt><dd>(.*?)</dd>", brief)[1]
    assert re.findall("<code>(.*?)</code>", undo) == [step.command for step in result.undo]
    assert "That includes slurm.conf" in result.undo[0].text
    assert "restart of slurmctld" in brief


def test_an_export_overwrites_an_earlier_one_and_nothing_else(tmp_path):
    (tmp_path / "job_submit.lua").write_text("-- ours")
    write_export(exported("json"), tmp_path)
    with pytest.raises(InputError, match="nothing was written"):
        write_export(exported("slurm"), tmp_path)
    assert (tmp_path / "job_submit.lua").read_text() == "-- ours"
    assert not (tmp_path / "README.md").exists()
    for prefix in ("old", "new"):
        for to in TARGETS:
            write_export(exported(to, prefix=prefix, volcano_conf=STOCK_CONF), tmp_path / "out")
    assert "new-0-narrow" in (tmp_path / "out" / "job_submit.lua").read_text()


def test_the_command_exports_a_file_with_or_without_a_trace(cli, tmp_path):
    command = ("export", EXAMPLES / "config.json", "--to", "kueue", "--out", tmp_path / "out")
    assert "--gpus" in cli(*command).err
    assert "no figures" in cli(*command, "--gpus", 32).out
    shown = cli(*command, "--gpus", 32, "--trace", EXAMPLES / "jobs.csv", "--namespace", "a,b").out
    assert ["Today", "Ideal", "WFQ", "Kueue"] in [line.split() for line in shown.splitlines()]
    assert "namespace: b" in (tmp_path / "out" / "queues.yaml").read_text()
    assert cli("export", 99, "--to", "json").code == 2
    assert "leave out" in cli("export", 1, "--to", "json", "--gpus", 8).err
