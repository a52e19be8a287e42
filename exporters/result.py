"""An export: its files, and everything that an operator should know before applying them."""

from typing import Literal

from queuetune.base.value import Value
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.model.config import ConfigFile
from queuetune.simulator.model.names import Estimates, ExportFormat, Mode, Target

_SIMULATED = (
    "Every figure here is simulated, today's too. None is from the record. They are of one replay, "
    "so they differ from the advice's means over several, most of all in tails and lost work."
)
_STAND_IN = "On a pool with no rules of its own, the baseline `{}` stands for today."
_SAMPLED = "~ marks a figure from a sample of the jobs, and ± its standard error."


class Step(Value):
    text: str
    command: str | None = None
    """To be run in the export's folder."""


CHECK = Step(
    text="Check the live settings, and read what would change. This changes nothing.",
    command="sh check.sh",
)


class Rollout(Value):
    """What putting a configuration on a scheduler means, in plain words."""

    how: tuple[str, ...]
    risks: tuple[str, ...]
    trial: tuple[Step, ...]
    """For an export made with --trial, which only logs."""
    apply: tuple[Step, ...]
    undo: tuple[Step, ...]


class Alternative(Value):
    """One way to put a configuration on Slurm, and how it did in simulation."""

    name: str
    evaluation: Evaluation
    chosen: bool


class Translation(Value):
    """A configuration in one scheduler's terms."""

    files: dict[str, str]
    """Each file's text by its name."""
    how: tuple[str, ...] = ()
    """How the scheduler applies the queues, in plain words."""
    checked: str = ""
    """What the model of the target was checked against."""
    untranslated: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    coexistence: str = ""
    """How the queues sit beside those that the site already has."""
    apply: tuple[Step, ...] = ()
    undo: tuple[Step, ...] = ()
    diff: str | None = None
    """What changes in the site's settings, or in its volcano-scheduler.conf."""


class Export(Translation):
    to: ExportFormat
    source: str
    """Such as `configuration 17 of study 2`."""
    mode: Mode
    estimates: Estimates
    config: ConfigFile
    """The configuration as the target applies it."""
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
    alerts: tuple[str, ...] = ()
    """The first of the warnings: that it is worse than today, and that it is ruled out."""
    not_modelled: tuple[str, ...] = ()
    """The site's settings that bear on waits, and that the figures leave out."""
    why_no_figures: str | None = None
    """There is no workload, or it does not say which of its jobs the export would route."""
    overlay: bool = False
    """Whether the queues add priority points to a site's own rules."""
    trial: bool = False
    today: Evaluation | None = None
    """The simulated figures of the cluster as it is."""
    today_holdout: Evaluation | None = None
    today_is: str | None = None
    """The baseline that stands for today, on a pool whose present rules are not known."""
    trust: Trust | None = None
    """How well the model matches the recorded waits. There is none without a workload."""

    @property
    def other_warnings(self) -> tuple[str, ...]:
        return self.warnings[len(self.alerts) :]

    @property
    def figure_notes(self) -> list[str]:
        """How far the figures can be relied on."""
        parts = [self.ideal, self.today, self.target, self.ideal_holdout, self.today_holdout]
        parts += [self.target_holdout, *(each.evaluation for each in self.alternatives)]
        sampled = any(part and not part.exact for part in parts)
        notes = [self.why_no_figures, _SIMULATED if self.today else ""]
        notes += [self.today_is and _STAND_IN.format(self.today_is), _SAMPLED if sampled else ""]
        return list(filter(None, [*notes, self.trust.summary if self.trust else "", self.checked]))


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
