"""The results of setting policies side by side."""

from pydantic import Field

from queuetune.base.value import Value
from queuetune.simulator.analysis.evaluation import Evaluation
from queuetune.simulator.analysis.gains import PairedGain
from queuetune.simulator.analysis.losers import GroupWait
from queuetune.simulator.analysis.trust import Trust
from queuetune.simulator.experiments.capacity import Capacity, NodesNeeded
from queuetune.simulator.model.settings import Settings
from queuetune.simulator.model.sites.site import Site


class SweepStep(Value):
    value: float
    results: dict[str, Evaluation]
    """By policy."""
    winner: str | None
    """The best policy among those that meet the stability constraint, if any does."""


class Sweep(Value):
    """The same comparison at several values of one factor."""

    factor: str
    label: str
    steps: list[SweepStep]

    @property
    def winner_changes(self) -> bool:
        return len({step.winner for step in self.steps}) > 1


class Waits(Value):
    """Seconds from submission to the first start."""

    mean: float
    percentiles: list[float]
    """The 0th to the 100th."""
    mean_by_width: dict[str, float]


class WaitCheck(Value):
    """Simulated waits beside the real scheduler's, over the jobs whose start was recorded."""

    jobs: int
    recorded: Waits
    simulated: dict[str, Waits]
    closest: str
    """Today's policy on a site. With none, the baseline whose percentiles lie nearest to the
    recorded ones, which may still be far: `trust` says how far."""


class WhatIf(Value):
    """A change or another site, against today on the same replicas of the history."""

    headline: str = ""
    """The outcome, for a person to read."""
    changes: str | None = None
    """What a change does. Null for another site."""
    goal: str
    """The mean wait, or in elastic mode the mean JCT. The groups below measure it too."""
    shut_out: int
    """How many of today's jobs could never start. Unless it is 0, no gain is measured."""
    gain: dict[str, PairedGain] = Field(default_factory=dict)
    users: tuple[GroupWait, ...] = ()
    """The worst ratio first; likewise the next two."""
    accounts: tuple[GroupWait, ...] = ()
    """Which are the teams."""
    sizes: tuple[GroupWait, ...] = ()
    notices: tuple[str, ...] = ()
    """What was assumed for this one."""


class Comparison(Value):
    settings: Settings
    jobs: int
    metric: str
    """What winners are chosen on."""
    current: str | None
    """The policy that stands for today's cluster."""
    results: dict[str, Evaluation]
    replicas: int
    """With what-ifs or a count of nodes, figures are means over this many copies of the history.
    Otherwise it is 1, and they are those of the history itself."""
    against: str
    """What `what_ifs` and `capacity` take for today: `current`, or else the usual baseline."""
    what_ifs: dict[str, WhatIf]
    """By their names in `results`."""
    nodes_needed: NodesNeeded | None
    capacity: Capacity | None
    """Given, like `nodes_needed`, if nodes were to be counted."""
    winner: str | None
    sweeps: list[Sweep]
    waits: WaitCheck | None
    trust: Trust
    other_sites: dict[str, Site]
    """The sites that are compared with that of `settings`, by their names in `results`."""
    notices: list[str]

    def shuts_out(self, name: str) -> bool:
        """Whether this row's figures leave out jobs that today's count."""
        return name in self.what_ifs and self.what_ifs[name].shut_out > 0

    @property
    def about_trust(self) -> str:
        if self.replicas == 1 or self.trust.log_error is None:
            return self.trust.summary
        return f"{self.trust.summary} Trust alone is from one replay, with the run times uncut."
