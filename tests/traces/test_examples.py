import re
from pathlib import Path

import yaml

import queuetune
from queuetune.simulator.model.sites.site import Site
from queuetune.traces import builtin_speedups, read_config, read_speedups, read_trace
from queuetune.traces.cells.column_names import COLUMNS
from queuetune.traces.formats import pbs, ray_tasks
from queuetune.traces.formats.kubernetes import listing
from queuetune.traces.formats.lsf import bacct, bjobs
from queuetune.traces.formats.slurm import accounting

ROOT = Path(__file__).resolve().parents[2]


def test_the_docs_give_the_commands_that_refusals_give():
    page = (ROOT / "docs" / "history.md").read_text(encoding="utf-8")
    for reader in (accounting, bacct, bjobs, listing, pbs, ray_tasks):
        assert reader.EXPORT in page


def test_the_docs_name_every_column():
    page = (ROOT / "docs" / "history.md").read_text(encoding="utf-8")
    assert [name for name in COLUMNS if f"`{name}`" not in page] == []


def test_the_docs_name_every_field_that_people_write_in_a_site():
    page = (ROOT / "docs" / "site.md").read_text(encoding="utf-8")
    schema = Site.model_json_schema()
    ours = {
        "Fitted",
        "NearFit",
        "Installed",
        "InstalledQueue",
        "SiteInstallation",
        "ChangedSetting",
    }
    parts = [schema, *(part for name, part in schema["$defs"].items() if name not in ours)]
    fields = {name for part in parts for name in part.get("properties", ())}
    assert fields - set(re.findall(r"(\w+)[:`]", page)) == set()


def test_the_sites_in_the_docs_are_valid():
    page = (ROOT / "docs" / "site.md").read_text(encoding="utf-8")
    common, slurm, kueue, volcano = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    sites = [Site.parse(yaml.safe_load(text)) for text in (common + slurm, kueue, volcano)]
    assert [site.scheduler for site in sites] == ["slurm", "kueue", "volcano"]


def test_the_sacct_example_is_what_the_recommended_command_writes():
    path = ROOT / "examples" / "sacct.txt"
    header = path.read_text().partition("\n")[0]
    assert f"-o {header.replace('|', ',')} " in accounting.EXPORT
    assert read_trace(path).summary().peak_gpus == 32


def test_the_example_site_reproduces_the_example_history():
    site = queuetune.read_scheduler("slurm", [ROOT / "examples" / "slurm.txt"]).site
    report = queuetune.check_site(site, read_trace(ROOT / "examples" / "sacct.txt"))
    assert site.priority.fair_share > 0
    assert report.trust.log_error < 0.01


def test_the_other_examples_fit_together():
    curves = read_speedups(ROOT / "examples" / "speedups.csv")
    assert curves == builtin_speedups()
    summary = read_trace(ROOT / "examples" / "jobs.csv", speedups=curves).summary(gpus=32)
    assert (summary.skipped, summary.warnings) == ({}, ())
    assert read_config(ROOT / "examples" / "config.json").mode is None
