"""An export: its files, and everything that an operator should know before applying them."""

from typing import Literal

from queuetune.base.value import Value
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.model.config import ConfigFile
from queuetune.simulator.model.names import Estimates, ExportFormat, Mode, Target


class Step(Value):
    text: str
    command: str | None = None
    """To be run in the export's folder."""


class Alternative(Value):
    """One way to put a configuration on Slurm, and how it did in simulation."""

    name: str
    evaluation: Evaluation
    chosen: bool


class Export(Value):
    to: ExportFormat
    source: str
    """Such as `configuration 17 of study 2`."""
    mode: Mode
    estimates: Estimates
    config: ConfigFile
    """The configuration as the target applies it."""
    files: dict[str, str]
    """Each file's text by its name."""
    objectives: tuple[str, ...] = ()
    ideal: Evaluation | None = None
    """The figures under ideal WFQ. There are none without a workload."""
    rules: Target | None = None
    """The scheduler exported to; for JSON, the one that the study searched for."""
    target: Evaluation | None = None
    """The figures under that scheduler's rules."""
    ideal_holdout: Evaluation | None = None
    target_holdout: Evaluation | None = None
    alternatives: tuple[Alternative, ...] = ()
    checked: str = ""
    """What the model of the target was checked against."""
    untranslated: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    coexistence: str = ""
    """How the queues sit beside those that the site already has."""
    apply: tuple[Step, ...] = ()
    undo: tuple[Step, ...] = ()
    diff: str | None = None
    """What changes in the site's volcano-scheduler.conf."""


class Finding(Value):
    line: int
    rule: str
    """What kind of thing is wrong, such as `unknown-switch` or `conflict`."""
    message: str
    spelling: str | None = None
    """The name that was most likely meant."""
    level: Literal["error", "notice"] = "error"


class VolcanoCheck(Value):
    findings: tuple[Finding, ...]
    notices: tuple[Finding, ...]
    """What may well be intended, such as a custom plugin."""
