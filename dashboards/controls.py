"""The names of the dashboard's controls, and what it has in place of each flag and command."""

import re
from collections.abc import Mapping
from typing import Any

from queuetune.base.words import capitalized

LABELS = {
    # How a file is read.
    "map": "Which column is what",
    "columns": "Column names",
    "date-order": "01/02/2025 is",
    "decimal": "Decimal mark",
    "encoding": "Text encoding",
    "gpus-per-node": "GPUs in a node",
    "gpu-resource": "Resources that are GPUs",
    "speedups": "Speed-up curves",
    "since": "Submitted since",
    "until": "Submitted before",
    "partition": "Partitions",
    "user": "Users",
    "account": "Accounts",
    "gpu-type": "GPU types",
    "source-cluster": "Source clusters",
    "first-jobs": "Only the first jobs",
    "keep-running": "Score jobs that had not ended",
    # A new study.
    "site": "Site",
    "gpus": "GPUs in the cluster",
    "target": "Scheduler",
    "vary": "The search may change",
    "mode": "Jobs are",
    "estimates": "The scheduler knows",
    "too-wide": "A job wider than the cluster",
    "evaluations": "Evaluations",
    "time-limit": "Time limit in seconds",
    "latest-jobs": "Only the latest jobs",
    "holdout": "Share of jobs held out",
    "installed": "Point that you have applied",
}
_SCHEDULERS = {name: name.title() for name in ("volcano", "kueue", "slurm")}
CHOICES = {
    "date-order": {"dmy": "1 February", "mdy": "January 2"},
    "decimal": {"point": "Point", "comma": "Comma"},
    "site": {
        "fit": "Fit its rules to the recorded waits",
        "file": "Read a site file",
        **{x: f"Read dumps of {x.title()}’s settings" for x in ("slurm", "kueue", "volcano")},
        "none": "None: one pool of GPUs",
    },
    "target": _SCHEDULERS,
    "mode": {"gang": "Gangs of a fixed size", "elastic": "Elastic"},
    "estimates": {
        "exact": "Exact run times",
        "limit": "Time limits",
        "history": "Earlier runs",
        "learned": "Learned run times",
        "noisy": "Noisy estimates",
    },
    "too-wide": {"drop": "Is dropped", "clip": "Is clipped"},
}
"""The options of those that are lists."""

# The fields that are most often mapped, which come first. The others are labelled by their names.
FIELD_LABELS = {
    "submit_time": "Submit time",
    "gpus": "GPUs",
    "duration": "Run time",
    "time_limit": "Time limit",
    "start_time": "Start time",
    "end_time": "End time",
}

_SITE_READ = r"`(?:queuetune )?site read"
# In this order. A flag in the new words is then named as any other is.
_PHRASES = {
    r"Then run `queuetune site read slurm [^`]*`, and search again with `--site [^`]*`": (
        "Then start a new study, and drop slurm.txt on its form"
    ),
    rf"{_SITE_READ} (\w+)` says how to dump them\. Then search again with `--site FILE`": (
        r"Start a new study with --site \1, which says how to dump them"
    ),
    rf"Give a job history here, and make a site of this with {_SITE_READ} [^`]*`": (
        "Choose a job history, and then give this under --site"
    ),
    rf"make a site file with {_SITE_READ} (\w+)`": r"use --site \1",
    rf"A site from {_SITE_READ}`": "A review on dumps of the scheduler's settings",
    rf"fitted \(--site fit\), or read with {_SITE_READ}`": "fitted, or read from its settings",
    rf"{_SITE_READ} (\w+)`": r"--site \1",
    rf"with {_SITE_READ}`": "under --site",
    r"Give (?:a )?--site\b(?: FILE or --site fit)?": "Choose a --site",
    r"Leave out --site to fit it from": "Use --site fit, which goes by",
    r"or leave out --site$": "or --site none",
    r", such as that of `--site fit`": ", such as a fitted one",
    r"or `site fit` a later --until": "or use --site none",
    r"(?:--map \w+=COLUMN ?)+(?=[.,]|$)": "--map",
    r" `queuetune compare --config` tries it on one\.": " A study finds its own.",
    r"`queuetune compare --nodes-for`": "A review",
    r"`queuetune optimize` and `advise` weigh": "A review's advice weighs",
    r"`queuetune optimize`": "a study",
    r"`queuetune advise`": "the advice",
    r"`query` and `advise`": "the study's page",
    r"Use `queuetune backtest`": "Use “Backtest predictions”, beside a workload",
    r", or see `simulate` for simulated ones": "",
    r" `queuetune inspect` suggests a size\.": "",
    r"`queuetune studies` lists them": "It may have been deleted",
    r"`queuetune studies` shows": "Its page shows",
    r"`queuetune show STUDY` lists a study's": "A study's page lists its points",
    r"(?:, as in)?: queuetune resume \d+ --[a-z-]+ \d+": ": press “Search further”.",
    r" Search again on the finished jobs with: queuetune retune \S+": "",
    r"List its jobs with: queuetune jobs \S+": "The cluster's page lists its jobs.",
    r"Set it up with: queuetune cluster \S+ --gpus N": "The Clusters page sets one up.",
    r"Give gpus \(--gpus N\)": "Give its number of GPUs",
}
PHRASES = [(re.compile(pattern), words) for pattern, words in _PHRASES.items()]


def field_label(field: str) -> str:
    words = field.replace("_", " ").replace("gpu", "GPU").replace("qos", "QOS")
    return FIELD_LABELS.get(field, capitalized(words))


def read_with(summary: Mapping[str, Any] | None) -> list[str]:
    """The options of a stored workload's reading, such as `Partitions: gpu`."""
    said = []
    for field, value in (summary or {}).get("read_with", {}).items():
        flag = field.replace("_", "-")
        flag = flag if flag in LABELS else flag.removesuffix("s")
        words = ", ".join(value) if isinstance(value, list) else str(value).removesuffix(".0")
        words = CHOICES.get(flag, {}).get(words, words)
        said.append(LABELS.get(flag, flag) + f": {words}" * (value is not True))
    return said
