"""The files in ../shared/data/imports, against their right answers."""

import json
from collections import Counter

import numpy as np
import pytest

from queuetune.base.errors import InputError
from queuetune.traces import ReadOptions, read_trace

CAUSES = {
    "ray_empty.txt": "listing is empty",
    "gcm_steps_only.txt": r"step \(10\).*sacct -a",
    "slurm2sql_cpu_only.txt": "AccountingStorageTRES",
    "sarc_slurm_23_2_6.json": "not ended.*--keep-running",
    "sarc_slurm_23_11_5.json": "not ended.*--keep-running",
    "openb_pod_list_multigpu20_head.csv": "submit time or the run time",
    "pollux_workload_1.csv": "no run time",
    "gavel_msr_51b7ef.trace": "training steps",
    "venus_cluster_gpu_number.csv": "cluster_log.csv",
    "troubleshoot_jobs_no_gpu.json": r"no GPU \(2\).*kubectl get",
    "default_table.txt": "AllocTRES.*sacct -a",
    "fixed_width_truncated.txt": "cut off.*sacct -a",
    "made_sacct_fixed_cut.txt": "cut off.*-P",
}
# The answers for a real Slurm's files leave these out, so they are counted from the files' rows.
_UNSCORED_JOBS = {"never started": 2, "no run time": 2, "not ended": 1}
SKIPPED = {
    "parsable2_duplicates.txt": _UNSCORED_JOBS,
    "parsable2_epoch.txt": _UNSCORED_JOBS,
    "parsable2_steps.txt": _UNSCORED_JOBS | {"step": 16},
}


@pytest.mark.parametrize("folder", ["pitfalls", "public", "slurm-22.05", "stand-ins"])
def test_every_entry_gives_its_answer_or_names_the_cause(shared, folder, subtests):
    home = shared / "data" / "imports" / folder
    entries = json.loads((home / "expected.json").read_text())
    assert entries
    for entry in entries:
        with subtests.test(entry["file"]):
            check(home / entry["file"], entry)


def check(path, entry):
    options = ReadOptions(columns=[entry.get("header", "")])
    if path.name == "gcm_invalid_utf8.txt":
        with pytest.raises(InputError, match="--encoding latin-1"):
            read_trace(path, options)
        options = options.replace(encoding="latin-1")
    if not entry["jobs"]:
        with pytest.raises(InputError, match=CAUSES[path.name]):
            read_trace(path, options)
        return
    trace = read_trace(path, options)
    assert_figures(trace, entry)
    summary = trace.summary()
    unscored = Counter(summary.skipped) + Counter({"not ended": summary.running_jobs})
    assert unscored == (entry["skipped"] if "skipped" in entry else SKIPPED[path.name])
    if "time_limits_seconds" in entry:
        limits = np.array(entry["time_limits_seconds"], dtype=float)
        np.testing.assert_array_equal(trace.workload.time_limit, limits)
    if "if_running_jobs_count" in entry:
        assert "97%" in " ".join(trace.notices)
        kept = read_trace(path, options.replace(keep_running=True))
        assert_figures(kept, entry["if_running_jobs_count"])


def assert_figures(trace, entry):
    summary = trace.summary()
    for name in ("jobs", "gpu_seconds", "span_seconds"):
        assert getattr(summary, name) == pytest.approx(entry[name], rel=1e-12), name
