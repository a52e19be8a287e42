"""What an export refuses, what it says first, and what it does not claim to know."""

import json

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.exporters.options import ExportOptions
from queuetune.exporters.rollout import describe_rollout
from queuetune.simulator.model.config import Config
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site
from queuetune.simulator.model.workload import Workload
from queuetune.storage.database import Database
from queuetune.traces import write_trace
from queuetune.usecases.fronts.export import export, export_point, write_export
from tests.exporters.samples import OVERLAY, exported
from tests.exporters.test_scope import SHORT_FIRST, SITES, jobs
from tests.support.studies import STARVING, figures, finished_study

LONG_FIRST = Config(queues=[{"weight": 1, "max_size": 120}, {"weight": 2}], points=1000)
FINE, STARVED = figures(avg_jct=1), figures(STARVING, avg_jct=1)


@pytest.mark.parametrize("to", SITES)
@pytest.mark.parametrize("parts", [([STARVED], [FINE]), ([FINE], [STARVED])])
def test_a_point_that_its_study_rules_out_needs_force(cli, tmp_path, parts, to):
    with Database(None) as db:
        finished_study(db, *parts)
        with pytest.raises(InputError, match=r"8-GPU jobs starve.*--force"):
            export_point(db, 1, to, site=SITES[to])
        assert export_point(db, 1, to, ExportOptions(trial=True)).alerts
    command = ("export", 1, "--to", to, "--out", tmp_path / "out")
    assert cli(*command).code == 2
    assert not (tmp_path / "out").exists()
    for _ in range(2):
        assert cli(*command, "--force").out.startswith("Do not apply this configuration")
    assert (tmp_path / "out" / "install.sh").exists()
    as_json = cli("export", 1, "--to", "json", "--site", "none")
    assert as_json.json["queues"]
    assert "Do not apply" in as_json.err


def test_arrival_order_needs_force_where_only_backfill_keeps_up():
    """Wide and narrow jobs take turns, so that without backfill half of the GPUs stand idle."""
    submit = np.arange(800) * 40
    alternating = Workload.from_columns(submit, [1, 2] * 400, duration=[100, 20] * 400)
    strict = Config.single_queue("gang", "none")
    with pytest.raises(InputError, match=r"that today's policy does not.*--force"):
        export(strict, "kueue", Settings(gpus=2), alternating)
    forced = export(strict, "kueue", Settings(gpus=2), alternating, ExportOptions(force=True))
    assert forced.target.verdict.feasible


@pytest.mark.parametrize("to", SITES)
def test_an_overlay_that_is_worse_than_today_says_that_first(tmp_path, to):
    worse, better = (
        export(config, to, Settings(site=SITES[to]), jobs()) for config in (LONG_FIRST, SHORT_FIRST)
    )
    assert worse.warnings[0] == (
        "Worse than today: the simulated average wait is 13m 30s against 10m 42s."
    )
    assert worse.files["README.md"].splitlines()[2].startswith("**Worse than today:**")
    assert "orse than today" not in better.files["README.md"]
    for result in (worse, better):
        write_export(result, tmp_path)


def test_the_command_says_first_that_a_pools_queues_are_worse_than_backfill(cli, tmp_path):
    write_trace(jobs(), tmp_path / "jobs.csv")
    (tmp_path / "config.json").write_text(
        json.dumps(LONG_FIRST.replace(slurm_mapping="priority").to_dict())
    )
    files = (tmp_path / "config.json", "--trace", tmp_path / "jobs.csv")
    first = cli("export", *files, "--gpus", 1, "--to", "slurm").out.splitlines()[0]
    assert first.startswith("Worse than today")
    assert "`easy` stands for today" in first


def test_a_fitted_sites_weights_and_backfill_are_not_shown_as_the_real_ones():
    rules = {"priority": {"age": 123, "fair_share": 321}, "backfill": {"enabled": False}}
    read, fitted = Site(gpus=8, **rules), Site(gpus=8, fitted={"until": 0}, **rules)
    claims = (
        "PriorityWeightAge=123",
        "sched/builtin",
        "which give up to 444",
        "your own factors give",
    )
    for site, expected in ((read, True), (fitted, False)):
        config = OVERLAY.replace(points=5000)
        files = exported("slurm", config, site=site).files
        text = " ".join((files["README.md"] + files["site.diff"]).split())
        assert [claim in text for claim in claims] == [expected] * len(claims)
    assert "444" not in " ".join(describe_rollout(OVERLAY, "slurm", Settings(site=fitted)).how)


def test_what_the_site_leaves_out_goes_with_its_exports(cli, tmp_path):
    site = Site(gpus=8, not_modelled=["Preemption by QOS <b>x</b>\n# \x1b[2J"])
    (tmp_path / "site.json").write_text(site.model_dump_json(exclude_defaults=False))
    (tmp_path / "config.json").write_text(json.dumps(OVERLAY.to_dict()))
    files = (tmp_path / "config.json", "--site", tmp_path / "site.json", "--out", tmp_path / "out")
    shown = cli("export", *files, "--to", "slurm").out
    guide = (tmp_path / "out" / "README.md").read_text()
    assert "Not modelled:\n- Preemption by QOS" in shown
    assert "## Not modelled\n\n- Preemption by QOS &lt;b>x&lt;/b> # " in guide
    assert "\x1b" not in shown + guide
    assert exported("json", site=site).not_modelled == site.not_modelled
