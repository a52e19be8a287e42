"""The fixed vocabulary. It imports nothing heavy, so the command line can load it at once."""

from typing import Literal

MAX_GPUS = 1_000_000
MAX_CPUS = 1e9
MAX_MEMORY = 1e12
"""In MiB."""
MAX_SECONDS = 1e12
MAX_QUEUES = 64
MAX_POINTS = 1_000_000_000
FIRST_DATE, LAST_DATE = 3e8, 1e11
"""Times between these are dates. Outside them, a history has a clock of its own."""

Mode = Literal["elastic", "gang"]
Estimates = Literal["exact", "limit", "history", "noisy", "learned"]
NoiseModel = Literal["mean", "median"]
Backfill = Literal["none", "heads", "all"]
TooWide = Literal["error", "drop", "clip"]
Target = Literal["volcano", "kueue", "slurm"]
ExportFormat = Literal["json", "volcano", "kueue", "slurm"]
SlurmMapping = Literal["priority", "caps", "priority-caps"]

FACTORS = ("sigma", "restart-cost", "load", "gpus")
"""What a sweep can vary on any site."""
FIT = "fit"
"""Stands for a site that is fitted to the history on the way."""
NO_SITE = "none"
"""Stands for one pool, where a site would otherwise be fitted."""
USUAL_PREFIX = "wfq"
"""Starts the name of everything that an export creates."""
TODAY = "today"
"""The baseline that follows a site's own rules."""

# The first of each mode serves jobs in arrival order.
BASELINES: dict[Mode, tuple[str, ...]] = {
    "elastic": ("fifo", "tiresias", "fair", "themis", "afs"),
    "gang": ("fcfs", "easy", "saf", "greedy-srpt", "serverfilling-srpt", "serverfilling-area"),
}
